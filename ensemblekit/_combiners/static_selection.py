"""Choosing and weighting members by their own scores."""

from collections import Counter
from collections.abc import Iterable
from functools import cache, cmp_to_key
from itertools import repeat
from zlib import crc32

import numpy as np

from ensemblekit._combiners.parameters import check_counts, check_positive
from ensemblekit._combiners.voting import WeightedMean, inverse_weights, mean, mean_by_row, mean_or_vote
from ensemblekit._data.outputs import as_supports
from ensemblekit._metrics.definitions import Metric
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array


def rank_members(predictions: Array, present: Array, evaluator: ScoreEvaluator) -> Array:
    """The members' positions, best first. Two members are compared on the rows that they share."""
    packed = np.packbits(present, axis=1)

    @cache
    def loss_on(member: int, shared: bytes) -> float:
        rows = np.unpackbits(np.frombuffer(shared, np.uint8), count=present.shape[1]).view(bool)
        score = evaluator.score(predictions[member], rows)
        return np.inf if np.isnan(score) else -evaluator.metric.sign * score

    def loss(member: int, shared: Array) -> float:  # the members of one view have the same rows, so few sets recur
        return loss_on(member, shared.tobytes())

    losses = [loss(member, rows) for member, rows in enumerate(packed)]
    tied = Counter(losses)  # a checksum settles equal scores whatever the members' order
    own = [
        (value, tied[value] > 1 and crc32(as_supports(member, evaluator.metric.n_classes).tobytes()))
        for value, member in zip(losses, predictions)
    ]
    order = sorted(range(len(own)), key=own.__getitem__)
    if (present == present[0]).all():
        return np.array(order)

    def duel(first: int, second: int) -> int:
        shared = packed[first] & packed[second]
        a, b = (loss(first, shared), loss(second, shared)) if shared.any() else (own[first][0], own[second][0])
        return int(a > b) - int(a < b)

    return np.array(sorted(order, key=cmp_to_key(duel)))


@combiners.register("best", takes_codes=True)
class Best:
    """The single best member by the metric, or where it is absent the next best: what an ensemble has to beat.

    Van der Laan et al. (2007) call it the discrete super learner.
    """

    only_scores = True

    def fit(
        self,
        predictions: Array,
        y: Array,
        present: Array,
        metric: Metric,
        sample_weight: Array | None = None,
        folds: Array | None = None,
    ) -> None:
        self.order_ = rank_members(predictions, present, ScoreEvaluator(metric, y, sample_weight, folds))
        self.used_ = np.arange(len(predictions)) == self.order_[0]
        self.weights_ = self.used_.astype(float)

    def combine(self, predictions: Array, present: Array, n_classes: int = 0) -> Array:
        column = predictions[self.order_[0]].copy()
        gaps = np.flatnonzero(~present[self.order_[0]])
        column[gaps] = predictions[self.order_[present[:, gaps][self.order_].argmax(axis=0)], gaps]
        return as_supports(column, n_classes)


@combiners.register("top_k")
class TopK:
    """The plain mean of the `k` best members by the metric (N-best selection; Partridge and Yates, 1996).

    On a row where all of them are absent, the best `k` of the others stand in.
    """

    only_scores = True

    def __init__(self, k: int = 3) -> None:
        check_counts(k=k)
        self.k = k

    def fit(
        self,
        predictions: Array,
        y: Array,
        present: Array,
        metric: Metric,
        sample_weight: Array | None = None,
        folds: Array | None = None,
    ) -> None:
        self.order_ = rank_members(predictions, present, ScoreEvaluator(metric, y, sample_weight, folds))
        self.used_ = np.argsort(self.order_) < self.k
        self.weights_ = self.used_ / self.used_.sum()

    def combine(self, predictions: Array, present: Array) -> Array:
        if present[self.used_].any(axis=0).all():
            return mean(predictions, self.weights_, present)
        places = present[self.order_].cumsum(axis=0)[np.argsort(self.order_)]
        chosen = np.where(present[self.used_].any(axis=0), self.used_[:, None], places <= self.k)
        return mean_by_row(predictions, chosen, present)


@combiners.register("score_weighted", takes_codes=True)
class ScoreWeighted(WeightedMean):
    """Weights from each member's own score: how far it falls short of a perfect one, to the power of `-power`.

    With RMSE the default gives the inverse-variance weights of Bates and Granger (1969). It is blind to members that
    repeat each other. A member that is sometimes absent is judged against the plain mean on its own rows, so that
    easy rows do not flatter it.
    """

    only_scores = True

    def __init__(self, power: float = 2.0) -> None:
        check_positive(power=power)
        self.power = power

    def fit(
        self,
        predictions: Array,
        y: Array,
        present: Array,
        metric: Metric,
        sample_weight: Array | None = None,
        folds: Array | None = None,
    ) -> None:
        evaluator = ScoreEvaluator(metric, y, sample_weight, folds)
        perfect = evaluator.score(y)

        def shortfalls(columns: Iterable[Array]) -> Array:
            return np.array([abs(perfect - evaluator.score(column, rows)) for column, rows in zip(columns, present)])

        errors = shortfalls(predictions)
        if not present.all():
            difficulty = shortfalls(repeat(mean_or_vote(predictions, None, present, metric.n_classes)))
            slack = 1e-9 * np.fmax.reduce(errors) or 1.0  # the mean may be perfect on a member's rows
            errors = (errors + slack) / (difficulty + slack)
        weights = inverse_weights(np.where(np.isnan(errors), np.inf, errors), self.power)
        self.weights_ = weights / weights.sum()
