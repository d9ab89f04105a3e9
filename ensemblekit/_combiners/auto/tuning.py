"""Last adjustments for metrics that the layers do not minimise themselves."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ensemblekit._combiners.solvers.local_search import ColumnLoss
from ensemblekit._utils.arrays import Array

# The grids that are searched.
LOG_FACTORS = np.linspace(-8, 8, 81)
COARSE_LOG_FACTORS = LOG_FACTORS[20:61:4]  # from -4 to 4
POWERS = np.linspace(-0.5, 1.5, 21)
QUANTILES = np.linspace(0.025, 0.975, 39)

MAX_TUNED_CLASSES = 10
MIN_RELATIVE_GAIN = 0.02


def tune_class_factors(proba: Array, frequencies: Array, loss: ColumnLoss) -> Array:
    """A factor for each class's probability, such that the largest product gives the labels with least loss.

    Two classes have one threshold to tune (Lipton et al., 2014). More get a power of their inverse frequencies,
    which at 1 is the best rule for balanced accuracy; a single class's factor then changes only for a clear gain.
    """

    def loss_at(log_factors: Array) -> float:
        return loss((proba * np.exp(log_factors)).argmax(axis=1))

    def line_search(start: Array, direction: Array, grid: Array, smoothing: float) -> Array:
        losses = np.array([loss_at(start + length * direction) for length in grid])
        return start + direction * _best_on_grid(losses, grid, smoothing)

    n_classes = len(frequencies)
    log_factors = np.zeros(n_classes)
    class_directions = np.eye(n_classes)
    if n_classes == 2:
        return np.exp(line_search(log_factors, class_directions[1], LOG_FACTORS, smoothing=1.5))

    frequencies = np.where(frequencies > 0, frequencies, frequencies.max())
    log_factors = line_search(log_factors, -np.log(frequencies), POWERS, smoothing=1.5)
    if n_classes <= MAX_TUNED_CLASSES:
        min_gain = max(MIN_RELATIVE_GAIN, len(proba) ** -0.5)
        for direction in class_directions:
            candidate = line_search(log_factors, direction, COARSE_LOG_FACTORS, smoothing=0.5)
            current_loss = loss_at(log_factors)
            if current_loss - loss_at(candidate) > min_gain * abs(current_loss):
                log_factors = candidate
    return np.exp(log_factors - log_factors.min())


def _best_on_grid(losses: Array, grid: Array, smoothing: float) -> float:
    """Where the smoothed losses are least, nearest to 0 in a tie. Smoothing hides dips that only a few rows make."""
    finite = np.isfinite(losses)
    if not finite.any():
        return 0.0
    losses = np.where(finite, losses, losses[finite].max())
    smoothed = gaussian_filter1d(losses, smoothing, mode="nearest")
    lowest = smoothed.min()
    best = grid[smoothed <= lowest + 1e-9 * abs(lowest)]
    return float(best[np.abs(best).argmin()])


def tune_shift(column: Array, y: Array, loss: ColumnLoss) -> float:
    """The constant to add for a loss that may be asymmetric, such as the pinball loss. In a tie, the smallest."""
    quantiles: list[float] = np.quantile(y - column, QUANTILES).tolist()
    shifts = sorted([0.0, *quantiles], key=abs)
    return min(shifts, key=lambda shift: loss(column + shift))
