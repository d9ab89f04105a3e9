"""Weights found by search, for any metric: greedy ensemble selection and hill climbing."""

from collections.abc import Sequence
from functools import cache, cached_property
from hashlib import sha1

import numpy as np

from ensemblekit._combiners.greedy_scoring import make_mixture
from ensemblekit._combiners.greedy_scoring.any_metric import Mixture, as_probabilities
from ensemblekit._combiners.parameters import check_counts
from ensemblekit._combiners.protocol import fill_absent
from ensemblekit._combiners.voting import WeightedMean
from ensemblekit._data.outputs import PROBABILITIES, as_supports, kind_of
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._metrics.metric import Metric
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, weighted_sum

LOSS_RTOL = 1e-11  # a smaller relative difference between two losses is rounding error
BOUND_MARGIN = 1e-10  # more than a tie, and than the rounding error of a bound
MAX_UNCOVERED = 0.05  # the share of rows that may be left to the plain mean
MIN_COVER = 0.5  # of the most uncovered rows that any member predicts
STEP_SHARES = np.array([0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01])  # of the total weight after a step of hill climbing


def _is_lowest(values: Array) -> Array:
    lowest = values.min()
    if not np.isfinite(lowest):
        return values == lowest
    return values <= lowest + LOSS_RTOL * abs(lowest)


def _improves(loss: float, best_loss: float, tolerance: float = LOSS_RTOL) -> bool:
    return np.isfinite(loss) and loss < best_loss - tolerance * abs(loss)


class MemberSelector:
    """Finds the best member to add to a mixture, independently of the members' order.

    A tie goes to the member with least weight. That lets a vote move on when one member outvotes any other, so that no
    single step changes the score. Further ties go to the member that is best alone, and then by a hash of the
    predictions. Of identical members only the first is used. Members marked in `excluded` are never chosen.

    On a row that no chosen member predicts, the mixture is the plain mean of the others. That often beats any one
    member, so the most absent member would win and no second would join it. So the first choices must cover the rows.
    """

    def __init__(self, mixture: Mixture) -> None:
        self.mixture = mixture
        self.never_present: Array = ~np.logical_or.reduce(mixture.present, axis=1)
        self.excluded = np.zeros_like(self.never_present)
        self.uncovered: Array = mixture.present.sum(axis=0) > 1 if not mixture.complete else np.zeros(0, bool)
        self.fingerprint = cache(lambda member: sha1(mixture.predictions[member].tobytes()).digest())

    def __call__(self, step: float) -> tuple[int, float]:
        """The member, and the loss if it gets `step` more weight."""
        weights = self.mixture.weights
        allowed = np.flatnonzero(~self.excluded)
        if not self.covers_rows():
            n_covered = np.count_nonzero(self.mixture.present[allowed] & self.uncovered, axis=1)
            allowed = allowed[n_covered >= MIN_COVER * n_covered.max()]
        losses = self._losses_of_contenders(step, allowed)
        tied = allowed[_is_lowest(losses[allowed])]
        if len(tied) > 1:
            first_copies = {self.fingerprint(member): member for member in tied[::-1]}
            tied = np.array([first_copies[fingerprint] for fingerprint in sorted(first_copies)])
            tied = tied[_is_lowest(weights[tied])]
        if len(tied) > 1:
            tied = tied[_is_lowest(self.single_losses[tied])]
        return tied[0], losses[tied[0]]

    def covers_rows(self) -> bool:
        """Whether few rows are left to a plain mean of several members."""
        if self.uncovered.sum() > MAX_UNCOVERED * self.mixture.n_rows:
            self.uncovered &= ~self.mixture.present[self.mixture.weights != 0].any(axis=0)
        return bool(self.uncovered.sum() <= MAX_UNCOVERED * self.mixture.n_rows)

    def best_member_and_step(self, steps: Sequence[float]) -> tuple[int, float, float]:
        """The best member, step and loss over all these steps. Of equally good steps the first wins."""
        members, losses = zip(*[self(step) for step in steps])
        best = int(_is_lowest(np.array(losses)).argmax())
        return members[best], steps[best], losses[best]

    @cached_property
    def single_losses(self) -> Array:
        """Each member's loss alone. A first round that needs no bounds has them already."""
        mixture = self.mixture
        empty = make_mixture(mixture.predictions, mixture.present, mixture.evaluator, mixture.signed)
        return np.where(self.never_present, np.inf, empty.losses(1.0))

    def _losses_of_contenders(self, step: float, allowed: Array) -> Array:
        """The losses, with infinity for members whose lower bound shows that they neither win nor tie."""
        bounds = self.mixture.lower_bounds(step)
        if bounds is None:
            losses = np.where(self.never_present, np.inf, self.mixture.losses(step))
            if not self.mixture.weights.any():
                self.single_losses = losses
            return losses
        allowed = allowed[~self.never_present[allowed]]
        losses = np.full(len(bounds), np.inf)
        limit = np.inf
        for member in allowed[np.argsort(bounds[allowed])]:
            if bounds[member] > limit:
                break
            (losses[member],) = self.mixture.losses_of(slice(member, member + 1), step)
            limit = min(limit, losses[member] + BOUND_MARGIN * (1 + abs(losses[member])))
        return losses


@combiners.register("greedy", takes_codes=True)
class Greedy(WeightedMean):
    """Greedy ensemble selection: add, again and again, the member that most improves the mean.

    This is the forward selection of Caruana et al. (2004), and works for any metric. A member may be added several
    times, so its weight is its share of the picks. The result is the mean after the best round, which need not be the
    last. Hard labels are combined by a weighted vote. Under a metric such as F1, candidates are scored with the
    threshold or class factors that suit the plain mean, and the decision is tuned again for the result. If members are
    absent, the first picks are among those that cover many rows.

    Parameters
    ----------
    rounds : int, default=50
        How many times to add a member.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Each member's share of the picks, shown as ``blend.weights``.
    used_ : ndarray of bool of shape (n_members,)
        The members that were picked. Only these are refitted.

    See Also
    --------
    ensemblekit.prune : Find the fewest members that score about as well as all of them.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"low": [0.5, 1.5], "high": [4.5, 5.5], "far": [9.5, 9.5]}, y=[1.5, 2.5])
    >>> ek.blend(pool, "greedy").weights.to_dict()
    {'low': 0.75, 'high': 0.25, 'far': 0.0}
    """

    only_scores = True
    reads_in_blocks = True

    def __init__(self, rounds: int = 50) -> None:
        check_counts(rounds=rounds)
        self.rounds = rounds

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
        mixture = make_mixture(predictions, present, evaluator)
        selector = MemberSelector(mixture)
        best_loss = np.inf
        best_weights = np.ones(len(predictions))
        for _ in range(self.rounds if len(predictions) > 1 else 0):
            member, loss = selector(1.0)
            mixture.add(member, 1.0)
            if selector.covers_rows() and _improves(loss, best_loss):
                best_loss = loss
                best_weights = mixture.weights.copy()
        self.weights_ = best_weights / best_weights.sum()


@combiners.register("hill_climb", takes_codes=True)
class HillClimb(WeightedMean):
    """Hill climbing: from the best member, mix in the member and share that improve the metric most.

    This is Caruana et al.'s (2004) forward selection with a search over the size of each step, from 1% to 50%. It
    works for any metric, and stops when no step improves it.

    Parameters
    ----------
    negative : bool, default=False
        Whether a share may be negative, to cancel an error that members have in common. The weights still sum to 1.
        An absent member is then imputed with the mean of those present, and probabilities are kept 1e-6 from 0 and 1.
    rounds : int, default=50
        The most steps to take after the first member.
    tolerance : float, default=1e-5
        Stop when a step improves the score by less than this share of it.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Each member's weight, shown as ``blend.weights``.
    imputes_ : bool
        Whether absent members were imputed in fitting. If so, every member is used.
    used_ : ndarray of bool of shape (n_members,)
        The members that are needed to predict. Only these are refitted.

    See Also
    --------
    ensemblekit.compare : Compare it with ``"greedy"``, whose steps all have the same size.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"high": [2.5, 3.5], "higher": [4.5, 5.5]}, y=[1.5, 2.5])
    >>> ek.blend(pool, "hill_climb", negative=True).weights.round(2).to_dict()
    {'high': 1.5, 'higher': -0.5}
    """

    only_scores = True
    reads_in_blocks = True

    def __init__(self, negative: bool = False, rounds: int = 50, tolerance: float = 1e-5) -> None:
        if not tolerance >= 0:
            raise ValueError(f"tolerance must be 0 or more, not {tolerance!r}.")
        check_counts(rounds=rounds)
        self.negative = negative
        self.rounds = rounds
        self.tolerance = tolerance
        self.only_scores = not negative  # negative weights need every class, to bring the sum back to 1

    def fit(
        self,
        predictions: Array,
        y: Array,
        present: Array,
        metric: Metric,
        sample_weight: Array | None = None,
        folds: Array | None = None,
    ) -> None:
        if self.negative:
            predictions = as_supports(np.asarray(predictions), metric.n_classes)
        self.imputes_ = self.negative and not present.all()
        if self.imputes_:  # weights of both signs can sum to 0 over the members present
            predictions = fill_absent(predictions.copy(), present)
            present = np.ones_like(present)
        evaluator = ScoreEvaluator(metric, y, sample_weight, folds)
        self.weights_ = self._climb(make_mixture(predictions, present, evaluator, signed=self.negative))

    def _climb(self, mixture: Mixture) -> Array:
        shares = STEP_SHARES
        if self.negative:
            shares = np.concatenate([STEP_SHARES, -STEP_SHARES])
        selector = MemberSelector(mixture)
        member, best_loss = selector(1.0)
        mixture.add(member, 1.0)
        for _ in range(self.rounds):
            steps = mixture.weights.sum() * shares / (1 - shares)
            member, step, loss = selector.best_member_and_step(list(steps))
            if selector.covers_rows() and not _improves(loss, best_loss, max(self.tolerance, LOSS_RTOL)):
                break
            best_loss = loss
            mixture.add(member, step)
        if not (np.isfinite(best_loss) and selector.covers_rows()):  # the metric may be undefined on these rows
            return np.full(mixture.n_members, 1 / mixture.n_members)
        return mixture.weights / mixture.weights.sum()

    @property
    def used_(self) -> Array:
        return (self.weights_ != 0) | self.imputes_

    def combine(self, predictions: Array, present: Array | None = None, n_classes: int = 0) -> Array:
        if not self.negative:
            return super().combine(predictions, present, n_classes)
        predictions = as_supports(predictions, n_classes)
        if present is not None and not present.all():
            predictions = fill_absent(predictions.copy(), present)
        combined = weighted_sum(self.weights_, predictions)
        if kind_of(combined) is PROBABILITIES:
            return as_probabilities(combined)
        return combined
