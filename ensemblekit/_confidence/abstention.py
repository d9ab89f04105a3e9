"""Which rows may be answered, if the error among them must stay under a limit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, chdtri

from ensemblekit._confidence.sample_size import effective_sample_size, kish
from ensemblekit._utils.arrays import Array, take

STEPS = 100
# One early mistake would end a single sequence of tests, so a new one starts at each of these shares of the rows.
STARTS = np.array([0.04, 0.15, 0.5, 1.0])
# Each start has this chance of a false pass. The rest of the promised 10% covers the ranking being learned here too.
CHANCE = 0.02
FEWEST_MISTAKES = 5  # to tell how mistakes cluster
FEWEST_ROWS = 20  # to bound a mean that has no limit


@dataclass(frozen=True, eq=False)
class RiskCurve:
    """For thresholds on trust, highest first, the smallest error limit at which rows that reach them are answered.

    Thresholds are tested in a fixed sequence, and a sequence that reaches the next start adds its chance to that
    one's (Angelopoulos et al., Learn then Test, 2021).
    """

    thresholds: Array
    risks: Array

    @classmethod
    def learn(cls, trust: Array, errors: Array, weights: Array, units: Array | None, measure: str) -> "RiskCurve":
        """`measure` is "error rate" for errors of 0 or 1, and "mae" or "rmse" for absolute errors."""
        order = np.argsort(-trust)
        trust, weights, units = trust[order], weights[order], take(units, order)
        losses = errors[order] ** (2 if measure == "rmse" else 1)
        thresholds, sizes = cuts(trust, STEPS)
        starts = np.searchsorted(sizes, STARTS * len(trust))

        total = weights.cumsum()[sizes - 1]
        mean, square = ((weights * power).cumsum()[sizes - 1] / total for power in (losses, losses**2))
        rows = total**2 / (weights**2).cumsum()[sizes - 1] * _worth(trust, losses, weights, units, sizes[starts])

        risks = np.full(len(sizes), np.inf)
        for number, start in enumerate(starts):
            chance = CHANCE * np.searchsorted(starts[number:], np.arange(start, len(sizes)), side="right")
            if measure == "error rate":
                bounds = highest_rate(mean[start:], rows[start:], chance)
            else:
                bounds = _highest_mean(mean[start:], square[start:], rows[start:], chance)
            risks[start:] = np.minimum(risks[start:], np.maximum.accumulate(bounds))
        risks = np.minimum.accumulate(risks[::-1])[::-1]
        return cls(np.append(thresholds[:-1], -np.inf), np.sqrt(risks) if measure == "rmse" else risks)

    def __call__(self, trust: Array) -> Array:
        return self.risks[np.searchsorted(-self.thresholds, -trust)]


def cuts(descending: Array, steps: int) -> tuple[Array, Array]:
    """Up to `steps` thresholds that let in equal shares of the values, and how many reach each. Ties stay together.

    >>> cuts(np.array([9, 7, 7, 1]), 4)
    (array([9, 7, 1]), array([1, 3, 4]))
    """
    places = (np.arange(1, steps + 1) * len(descending) - 1) // steps
    thresholds = np.unique(descending[places])[::-1]
    return thresholds, np.searchsorted(-descending, -thresholds, side="right")


def highest_rate(rate: Array, rows: Array, chance: Array | float) -> Array:
    """Clopper and Pearson's upper bound, which the true rate exceeds with this chance.

    >>> highest_rate(np.array([0.0]), np.array([100]), 0.05).round(4)  # the "rule of three"
    array([0.0295])
    """
    rate = np.clip(rate, 0, 1)
    return np.where(rate == 1, 1.0, betaincinv(rate * rows + 1, (1 - rate) * rows, 1 - chance))


def _highest_mean(mean: Array, square: Array, rows: Array, chance: Array) -> Array:
    """Losses are skewed, so their mean is taken as a scaled chi-square (Satterthwaite, 1946) and not as normal."""
    with np.errstate(divide="ignore", invalid="ignore"):
        freedom = 2 * (rows - 1) * mean**2 / (square - mean**2)
        bounds = np.where((freedom > 0) & (freedom < 1e12), mean * freedom / chdtri(freedom, 1 - chance), mean)
    return np.where(rows < FEWEST_ROWS, np.inf, bounds)


def _worth(trust: Array, losses: Array, weights: Array, units: Array | None, sizes: Array) -> float:
    """What a row counts for when rows of one unit err together: the least found among the first `sizes` rows."""
    if units is None:
        return 1.0
    telling = [losses[:size] for size in sizes if np.count_nonzero(losses[:size]) >= FEWEST_MISTAKES] or [trust]
    return min(
        effective_sample_size(values, weights[: len(values)], units[: len(values)], 2 * CHANCE)
        / kish(weights[: len(values)])
        for values in telling
    )
