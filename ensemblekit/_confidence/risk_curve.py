"""`RiskCurve`: which rows may be answered, if the error among the answered rows must stay under a limit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, chdtri

from ensemblekit._confidence.sample_size import effective_sample_size, kish_sample_size
from ensemblekit._utils.arrays import Array

N_THRESHOLDS = 100
# One early mistake would end a single sequence of tests, so a new one starts at each of these shares of the rows.
START_SHARES = np.array([0.04, 0.15, 0.5, 1.0])
# The significance level of each sequence. The rest of the promised 10% allows for the ranking of the rows having been
# fitted on the same rows.
ALPHA = 0.02
MIN_MISTAKES = 5  # to estimate how mistakes cluster
MIN_ROWS = 20  # to bound the mean of losses that have no upper limit


@dataclass(frozen=True, eq=False)
class RiskCurve:
    """For each threshold on certainty, the smallest error limit at which the rows that reach it are answered.

    A row's *certainty* is its confidence, or for regression its negated expected error. Thresholds are tested in a
    fixed sequence, highest first. A sequence that reaches the start of the next one adds its significance level to
    that one's (Angelopoulos et al., Learn then Test, 2021).
    """

    thresholds: Array
    risks: Array

    @classmethod
    def fit(cls, certainty: Array, errors: Array, weights: Array, clusters: Array | None, measure: str) -> "RiskCurve":
        """`measure` is "error rate" for errors of 0 or 1, and "mae" or "rmse" for absolute errors."""
        order = np.argsort(-certainty)
        certainty = certainty[order]
        weights = weights[order]
        losses = errors[order]
        if measure == "rmse":
            losses = losses**2
        thresholds, sizes = quantile_thresholds(certainty, N_THRESHOLDS)
        starts = np.searchsorted(sizes, START_SHARES * len(certainty))

        def sum_to_threshold(values: Array) -> Array:
            return values.cumsum()[sizes - 1]

        total_weight = sum_to_threshold(weights)
        mean = sum_to_threshold(weights * losses) / total_weight
        mean_square = sum_to_threshold(weights * losses**2) / total_weight
        n_effective = total_weight**2 / sum_to_threshold(weights**2)
        if clusters is not None:
            n_effective *= _cluster_discount(certainty, losses, weights, clusters[order], sizes[starts])

        risks = np.full(len(sizes), np.inf)
        for number, start in enumerate(starts):
            n_starts_passed = np.searchsorted(starts[number:], np.arange(start, len(sizes)), side="right")
            alpha = ALPHA * n_starts_passed
            if measure == "error rate":
                bounds = rate_upper_bound(mean[start:], n_effective[start:], alpha)
            else:
                bounds = _mean_upper_bound(mean[start:], mean_square[start:], n_effective[start:], alpha)
            risks[start:] = np.minimum(risks[start:], np.maximum.accumulate(bounds))
        risks = np.minimum.accumulate(risks[::-1])[::-1]
        if measure == "rmse":
            risks = np.sqrt(risks)
        return cls(np.append(thresholds[:-1], -np.inf), risks)

    def risk(self, certainty: Array) -> Array:
        return self.risks[np.searchsorted(-self.thresholds, -certainty)]


def quantile_thresholds(descending: Array, n_thresholds: int) -> tuple[Array, Array]:
    """Thresholds that cut the values into equal shares, and how many values reach each. Ties stay together.

    >>> quantile_thresholds(np.array([9, 7, 7, 1]), 4)
    (array([9, 7, 1]), array([1, 3, 4]))
    """
    positions = (np.arange(1, n_thresholds + 1) * len(descending) - 1) // n_thresholds
    thresholds = np.unique(descending[positions])[::-1]
    return thresholds, np.searchsorted(-descending, -thresholds, side="right")


def rate_upper_bound(rate: Array, n_rows: Array, alpha: Array | float) -> Array:
    """Clopper and Pearson's upper bound, which the true rate exceeds with probability `alpha`.

    >>> rate_upper_bound(np.array([0.0]), np.array([100]), 0.05).round(4)  # the "rule of three"
    array([0.0295])
    """
    rate = np.clip(rate, 0, 1)
    return np.where(rate == 1, 1.0, betaincinv(rate * n_rows + 1, (1 - rate) * n_rows, 1 - alpha))


def _mean_upper_bound(mean: Array, mean_square: Array, n_rows: Array, alpha: Array) -> Array:
    """Losses are skewed, so their mean is taken as a scaled chi-square (Satterthwaite, 1946) and not as normal."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        dof = 2 * (n_rows - 1) * mean**2 / (mean_square - mean**2)
        losses_vary = (dof > 0) & (dof < 1e12)
        bounds = np.where(losses_vary, mean * dof / chdtri(dof, 1 - alpha), mean)
    return np.where(n_rows < MIN_ROWS, np.inf, bounds)


def _cluster_discount(certainty: Array, losses: Array, weights: Array, clusters: Array, sizes: Array) -> float:
    """The factor by which clustered errors reduce the sample size: the smallest found among the first `sizes` rows."""
    samples = [losses[:size] for size in sizes if np.count_nonzero(losses[:size]) >= MIN_MISTAKES]
    if not samples:  # with too few mistakes, assume that they cluster as the certainty does
        samples = [certainty]
    factors = []
    for values in samples:
        rows = slice(len(values))
        n_effective = effective_sample_size(values, weights[rows], clusters[rows], 2 * ALPHA)
        factors.append(n_effective / kish_sample_size(weights[rows]))
    return min(factors)
