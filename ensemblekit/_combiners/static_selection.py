"""Combiners that select or weight the members by their individual scores, in the same way for every row."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cache, cmp_to_key
from itertools import repeat
from zlib import crc32

import numpy as np

from ensemblekit._combiners.parameters import check_counts, check_positive
from ensemblekit._combiners.voting import WeightedMean, inverse_weights, mean, mean_by_row
from ensemblekit._data.outputs import as_supports
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._metrics.metric import Metric
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array


def rank_members(predictions: Array, present: Array, evaluator: ScoreEvaluator) -> Array:
    """The members' positions, best first. Two members are compared on the rows that they share."""
    n_members, n_rows = present.shape
    packed_rows = np.packbits(present, axis=1)

    @cache  # the members of one view have the same rows, so the same few sets of rows come again and again
    def loss(member: int, packed: bytes) -> float:
        rows = np.unpackbits(np.frombuffer(packed, np.uint8), count=n_rows).view(bool)
        return evaluator.loss(predictions[member], rows)

    losses = [loss(member, packed_rows[member].tobytes()) for member in range(n_members)]
    loss_counts = Counter(losses)

    def sort_key(member: int) -> tuple[float, int]:
        checksum = 0
        if loss_counts[losses[member]] > 1:  # a checksum breaks a tie whatever the members' order
            checksum = crc32(as_supports(predictions[member], evaluator.metric.n_classes).tobytes())
        return losses[member], checksum

    def compare_pair(first: int, second: int) -> int:
        shared = packed_rows[first] & packed_rows[second]
        if shared.any():
            first_loss = loss(first, shared.tobytes())
            second_loss = loss(second, shared.tobytes())
        else:
            first_loss = losses[first]
            second_loss = losses[second]
        return int(first_loss > second_loss) - int(first_loss < second_loss)

    order = sorted(range(n_members), key=sort_key)
    if not (present == present[0]).all():
        order.sort(key=cmp_to_key(compare_pair))
    return np.array(order)


@combiners.register("best", takes_codes=True)
class Best:
    """The single best member by the metric, which is what an ensemble has to beat.

    Where that member is absent, the next best one predicts. Van der Laan et al. (2007) call this the discrete super
    learner.

    Attributes
    ----------
    order_ : ndarray of shape (members,)
        The members' positions, best first.
    used_ : ndarray of shape (members,)
        True for the best member.
    weights_ : ndarray of shape (members,)
        1 for the best member, and 0 for the others.

    See Also
    --------
    top_k : Average the few best members.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> predictions = {"a": [1.6, 2.4, 3.6], "b": [1.3, 2.7, 3.3], "c": [1.9, 2.9, 3.9]}
    >>> pool = ek.Pool.from_predictions(predictions, y=[1.5, 2.5, 3.5])
    >>> ek.blend(pool, "best").weights.to_dict()
    {'a': 1.0, 'b': 0.0, 'c': 0.0}
    """

    only_scores = True
    scores_alone = True
    reads_in_blocks = True
    skips_diverged = True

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
        return as_supports(self._pick(predictions, present), n_classes)

    def decide(self, supports: Array, present: Array, decisions: Array) -> Array:
        # What the member itself predicts, so that a vote of its copies cannot beat it.
        return self._pick(decisions, present)

    def _pick(self, predictions: Array, present: Array) -> Array:
        best = self.order_[0]
        column = predictions[best].copy()
        absent_rows = np.flatnonzero(~present[best])
        first_present = present[:, absent_rows][self.order_].argmax(axis=0)
        column[absent_rows] = predictions[self.order_[first_present], absent_rows]
        return column


@combiners.register("top_k")
class TopK:
    """The plain mean of the `k` best members by the metric.

    Use it when a few members stand out, and there are too few rows to learn weights from (N-best selection; Partridge
    and Yates, 1996). On a row where all `k` are absent, it takes the best `k` of the others.

    Parameters
    ----------
    k : int, default=3
        How many members to average.

    Attributes
    ----------
    order_ : ndarray of shape (members,)
        The members' positions, best first.
    used_ : ndarray of shape (members,)
        True for the `k` best members.
    weights_ : ndarray of shape (members,)
        Equal weights for those members, and 0 for the others.

    See Also
    --------
    best : Take only the best member.
    greedy : Select the members that do best together.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> predictions = {"a": [1.6, 2.4, 3.6], "b": [1.3, 2.7, 3.3], "c": [1.9, 2.9, 3.9]}
    >>> pool = ek.Pool.from_predictions(predictions, y=[1.5, 2.5, 3.5])
    >>> ek.blend(pool, "top_k", k=2).weights.to_dict()
    {'a': 0.5, 'b': 0.5, 'c': 0.0}
    """

    only_scores = True
    scores_alone = True
    reads_in_blocks = True
    skips_diverged = True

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
        covered = present[self.used_].any(axis=0)
        if covered.all():
            return mean(predictions, self.weights_, present)
        rank_among_present = present[self.order_].cumsum(axis=0)[np.argsort(self.order_)]
        selected = np.where(covered, self.used_[:, None], rank_among_present <= self.k)
        return mean_by_row(predictions, selected, present)


@combiners.register("score_weighted", takes_codes=True)
class ScoreWeighted(WeightedMean):
    """A weighted mean in which members with a better score get more weight.

    Use it when the members differ in quality and make independent errors. It does not notice members that repeat each
    other. A member that is sometimes absent is measured against the plain mean on the same rows, so that it gains
    nothing from having easy rows.

    Parameters
    ----------
    power : float, default=2.0
        A weight is the member's distance from a perfect score, to the power of ``-power``. With RMSE, the default
        gives the inverse-variance weights of Bates and Granger (1969).

    Attributes
    ----------
    weights_ : ndarray of shape (members,)
        The members' weights, which sum to 1.

    See Also
    --------
    simplex : Find the weights that do best together.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> predictions = {"a": [1.6, 2.4, 3.6], "b": [1.3, 2.7, 3.3], "c": [1.9, 2.9, 3.9]}
    >>> pool = ek.Pool.from_predictions(predictions, y=[1.5, 2.5, 3.5])
    >>> ek.blend(pool, "score_weighted").weights.round(2).to_dict()
    {'a': 0.76, 'b': 0.19, 'c': 0.05}
    """

    only_scores = True
    scores_alone = True
    reads_in_blocks = True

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
        perfect = evaluator.loss(y)
        if perfect == np.inf and not metric.n_classes:  # a count of 0 is outside the domain of a deviance
            perfect = evaluator.loss(np.where(y == 0, np.finfo(float).tiny, y))

        def errors_on_member_rows(columns: Iterable[Array]) -> Array:
            errors = np.array([abs(perfect - evaluator.loss(column, rows)) for column, rows in zip(columns, present)])
            return np.where(errors < np.inf, errors, np.nan)

        errors = errors_on_member_rows(predictions)
        if not present.all():
            plain_mean = mean(predictions, None, present, metric.n_classes)
            baseline_errors = errors_on_member_rows(repeat(plain_mean))
            smoothing = 1e-9 * np.fmax.reduce(errors)  # the mean may be perfect on a member's rows
            if smoothing == 0:
                smoothing = 1.0
            errors = (errors + smoothing) / (baseline_errors + smoothing)
        weights = inverse_weights(np.where(np.isnan(errors), np.inf, errors), self.power)
        self.weights_ = weights / weights.sum()
