"""Choosing members by their own scores."""

from functools import cmp_to_key

import numpy as np

from ensemblekit.columns import Array
from ensemblekit.metrics import Metric
from ensemblekit.registry import combiners
from ensemblekit.scoring import Judge


def rank_members(predictions: Array, present: Array, judge: Judge) -> Array:
    """The members' positions, best first. Two members are compared on the rows that they share."""

    def loss(member: int, rows: Array) -> float:
        score = judge.score(predictions[member], rows)
        return np.inf if np.isnan(score) else -judge.metric.sign * score

    def fingerprint(member: int) -> bytes:  # settles equal scores whatever the members' order
        return predictions[member, :1000].tobytes()

    own = [(loss(member, rows), fingerprint(member)) for member, rows in enumerate(present)]
    order = sorted(range(len(own)), key=own.__getitem__)
    if (present == present[0]).all():
        return np.array(order)

    def duel(first: int, second: int) -> int:
        shared = present[first] & present[second]
        a, b = (loss(first, shared), loss(second, shared)) if shared.any() else (own[first][0], own[second][0])
        return int(a > b) - int(a < b)

    return np.array(sorted(order, key=cmp_to_key(duel)))


@combiners.register("best")
class Best:
    """The single best member by the metric, or where it is absent the next best: what an ensemble has to beat.

    Van der Laan et al. (2007) call it the discrete super learner.
    """

    def fit(
        self,
        predictions: Array,
        y: Array,
        present: Array,
        metric: Metric,
        sample_weight: Array | None = None,
        folds: Array | None = None,
    ) -> None:
        self.order_ = rank_members(predictions, present, Judge(metric, y, sample_weight, folds))
        self.used_ = np.arange(len(predictions)) == self.order_[0]
        self.weights_ = self.used_.astype(float)

    def combine(self, predictions: Array, present: Array) -> Array:
        if present[self.order_[0]].all():
            return predictions[self.order_[0]]
        return predictions[self.order_[present[self.order_].argmax(axis=0)], np.arange(present.shape[1])]
