"""Ridge regression for the pinball loss."""

import numpy as np

from ensemblekit._combiners.solvers.chunking import gram
from ensemblekit._utils.arrays import Array


def quantile_ridge(
    features: Array, target: Array, weights: Array, penalty: Array, quantile: float, rounds: int
) -> Array:
    """Coefficients for features of shape (features, rows), by iteratively reweighted least squares.

    Small errors count as squared, so it comes near the quantile without meeting it exactly.
    """
    robust_weights = weights
    for _ in range(rounds):
        products = gram(features, robust_weights)
        coefficients = np.linalg.solve(products + np.diag(penalty), features @ (robust_weights * target))
        residuals = target - coefficients @ features
        errors = np.abs(residuals) + 1e-100
        relative_errors = errors / np.average(errors, weights=weights)
        slopes = np.where(residuals > 0, quantile, 1 - quantile)
        robust_weights = weights * slopes / np.maximum(relative_errors, 0.1)
    return coefficients


def weighted_quantile(values: Array, weights: Array, quantile: float) -> float:
    """The constant with the least pinball loss."""
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(cumulative, quantile * cumulative[-1])]])
