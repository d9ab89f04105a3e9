"""Factors on the probabilities of more than two classes."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ensemblekit._utils.arrays import Array

# The grids that are searched.
LOG_FACTORS = np.linspace(-4, 4, 11)
POWERS = np.linspace(-1, 1.5, 26)

MAX_TUNED_CLASSES = 10
MIN_RELATIVE_GAIN = 0.02


def tune_class_factors(loss: Callable[[Array], float], frequencies: Array, n_rows: int) -> Array:
    """A factor for each class's probability. `loss` is that of the labels which some factors give.

    The classes get a power of their inverse frequencies, which at 1 is the best rule for balanced accuracy. A single
    class's factor then changes only for a clear gain.
    """

    def line_search(start: Array, direction: Array, grid: Array, smoothing: float) -> Array:
        losses = np.array([loss(np.exp(start + length * direction)) for length in grid])
        return start + direction * _best_on_grid(losses, grid, smoothing)

    n_classes = len(frequencies)
    rarities = -np.log(np.where(frequencies > 0, frequencies / frequencies.max(), 1))
    log_factors = line_search(np.zeros(n_classes), rarities, POWERS, smoothing=1.5)
    if n_classes <= MAX_TUNED_CLASSES:
        min_gain = max(MIN_RELATIVE_GAIN, n_rows**-0.5)
        for direction in np.eye(n_classes):
            candidate = line_search(log_factors, direction, LOG_FACTORS, smoothing=0.5)
            current_loss = loss(np.exp(log_factors))
            if current_loss - loss(np.exp(candidate)) > min_gain * abs(current_loss):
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
