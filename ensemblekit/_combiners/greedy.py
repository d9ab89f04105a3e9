"""Weights found by search, for any metric: greedy ensemble selection and hill climbing."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha1

import numpy as np

from ensemblekit._combiners.greedy_scoring import mixture_for
from ensemblekit._combiners.greedy_scoring.any_metric import Mixture, as_probabilities
from ensemblekit._combiners.parameters import check_counts
from ensemblekit._combiners.protocol import fill_absent
from ensemblekit._combiners.voting import WeightedMean
from ensemblekit._data.outputs import (
    LABELS,
    as_supports,
    kind_of_stack,
)
from ensemblekit._metrics.definitions import Metric
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, weighted_sum

SAME = 1e-11  # losses this close, in proportion, differ by rounding
SHARES = (0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01)


def _lowest(losses: Array) -> Array:
    least = losses.min()
    return losses <= least + SAME * abs(least) if np.isfinite(least) else losses == least


def _improves(loss: float, best: float, tolerance: float = SAME) -> bool:
    return loss < best - tolerance * abs(loss) if np.isfinite(loss) else False


class MemberSelector:
    """Finds a mixture's best next member, whatever the members' order.

    A tie goes to the member with least weight, which gets votes off the plateau where one member outvotes any other;
    then to the one that is best alone; then by the predictions themselves. Of identical members only the first is used.
    """

    def __init__(self, mixture: Mixture) -> None:
        self.mixture, self.idle = mixture, ~mixture.present.any(axis=1)
        self.barred = np.zeros_like(self.idle)
        self.alone = np.where(self.idle, np.inf, mixture.losses(1.0))
        self.fingerprint = cache(lambda member: sha1(mixture.predictions[member].tobytes()).digest())

    def __call__(self, step: float) -> tuple[int, float]:
        """The member, and the loss if it gets `step` more weight."""
        weights = self.mixture.weights
        losses = np.where(self.idle, np.inf, self.mixture.losses(step)) if weights.any() else self.alone
        allowed = np.flatnonzero(~self.barred)
        tied = allowed[_lowest(losses[allowed])]
        if len(tied) > 1:
            firsts = {self.fingerprint(member): member for member in tied[::-1]}
            tied = np.array([firsts[fingerprint] for fingerprint in sorted(firsts)])
            tied = tied[_lowest(weights[tied])]
            tied = tied[_lowest(self.alone[tied])]
        return tied[0], losses[tied[0]]

    def with_step(self, steps: Sequence[float]) -> tuple[int, float, float]:
        """The member, the best of these steps for it (of equals the first), and the loss."""
        members, losses = zip(*map(self, steps))
        best = int(_lowest(np.array(losses)).argmax())
        return members[best], steps[best], losses[best]


@combiners.register("greedy", takes_codes=True)
class Greedy(WeightedMean):
    """Add, `rounds` times, the member that most improves the mean, and keep the best prefix (Caruana et al., 2004).

    Members may be added again, so a member's weight is its share of the picks. Hard labels are weighted votes.

    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"low": [0.5, 1.5], "high": [4.5, 5.5], "far": [9.5, 9.5]}, y=[1.5, 2.5])
    >>> ek.blend(pool, "greedy").weights.to_dict()
    {'low': 0.75, 'high': 0.25, 'far': 0.0}
    """

    only_scores = True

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
        mixture = mixture_for(predictions, present, ScoreEvaluator(metric, y, sample_weight, folds))
        choose, best, kept = MemberSelector(mixture), np.inf, np.ones(len(predictions))
        for _ in range(self.rounds):
            member, loss = choose(1.0)
            mixture.add(member, 1.0)
            if _improves(loss, best):
                best, kept = loss, mixture.weights.copy()
        self.weights_ = kept / kept.sum()


@combiners.register("hill_climb", takes_codes=True)
class HillClimb(WeightedMean):
    """From the best member, mix in whichever member and share of it improves the metric most, until none does.

    This is Caruana et al.'s (2004) forward selection with a search over the size of each step, from 1% to 50%.

    Parameters
    ----------
    negative
        Whether a share may be negative, to cancel an error that members have in common. The weights still sum to 1.
        An absent member then counts as the mean of those present, and probabilities are kept 1e-6 from 0 and 1.
    rounds
        The most steps to take after the first member.
    tolerance
        Stop when a step improves the score by less than this share of it.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"high": [2.5, 3.5], "higher": [4.5, 5.5]}, y=[1.5, 2.5])
    >>> ek.blend(pool, "hill_climb", negative=True).weights.round(2).to_dict()
    {'high': 1.5, 'higher': -0.5}
    """

    def __init__(self, negative: bool = False, rounds: int = 50, tolerance: float = 1e-5) -> None:
        if not tolerance >= 0:
            raise ValueError(f"tolerance must be 0 or more, not {tolerance!r}.")
        check_counts(rounds=rounds)
        self.negative, self.rounds, self.tolerance = negative, rounds, tolerance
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
        if self.negative and kind_of_stack(predictions) is LABELS:
            predictions = as_supports(predictions, metric.n_classes)
        self.imputes_ = self.negative and not present.all()
        if self.imputes_:  # weights of both signs can sum to nothing over the members present
            predictions, present = fill_absent(predictions.copy(), present), np.ones_like(present)
        mixture = mixture_for(predictions, present, ScoreEvaluator(metric, y, sample_weight, folds), self.negative)
        choose = MemberSelector(mixture)
        member, best = choose(1.0)
        mixture.add(member, 1.0)
        shares = np.array([*SHARES, *(-share for share in SHARES if self.negative)])
        for _ in range(self.rounds):
            member, step, loss = choose.with_step(list(mixture.weights.sum() * shares / (1 - shares)))
            if not _improves(loss, best, max(self.tolerance, SAME)):
                break
            best = loss
            mixture.add(member, step)
        self.weights_ = (
            mixture.weights / mixture.weights.sum() if np.isfinite(best) else np.full(len(present), 1 / len(present))
        )

    @property
    def used_(self) -> Array:
        return (self.weights_ != 0) | self.imputes_

    def combine(self, predictions: Array, present: Array | None = None, n_classes: int = 0) -> Array:
        if not self.negative:
            return super().combine(predictions, present, n_classes)
        predictions = as_supports(predictions, n_classes)
        filled = predictions if present is None or present.all() else fill_absent(predictions.copy(), present)
        combined = weighted_sum(self.weights_, filled)
        return combined if combined.ndim == 1 else as_probabilities(combined)
