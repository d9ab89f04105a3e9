"""Last adjustments for metrics that the layers do not minimise themselves."""

from collections.abc import Callable

import numpy as np
from scipy.ndimage import gaussian_filter1d

from ensemblekit._utils.arrays import Array

LOG_FACTORS = np.linspace(-8, 8, 81)
POWERS = np.linspace(-0.5, 1.5, 21)
QUANTILES = np.linspace(0.025, 0.975, 39)
MOST_CLASSES_TUNED = 10
CLEAR_GAIN = 0.02


def _least(losses: list[float], grid: Array, smoothing: float) -> float:
    """Where the smoothed losses are least, nearest to 0 in a tie. Smoothing passes over dips that a few rows make."""
    values: Array = np.array(losses)
    if not (finite := np.isfinite(values)).any():
        return 0.0
    values[~finite] = values[finite].max()
    smooth = gaussian_filter1d(values, smoothing, mode="nearest")
    best = grid[smooth <= smooth.min() + 1e-9 * abs(smooth.min())]
    return float(best[np.abs(best).argmin()])


def class_factors(probabilities: Array, frequencies: Array, loss: Callable[[Array], float]) -> Array:
    """A factor for each class's probability, such that the largest product gives the labels with least loss.

    Two classes have one threshold to tune (Lipton et al., 2014). More get a power of their inverse frequencies,
    which at 1 is the best rule for balanced accuracy; a class's own factor then changes only for a clear gain.
    """

    def loss_at(logs: Array) -> float:
        return loss((probabilities * np.exp(logs)).argmax(axis=1))

    def along(start: Array, direction: Array, grid: Array, smoothing: float) -> Array:
        return start + direction * _least([loss_at(start + t * direction) for t in grid], grid, smoothing)

    logs, classes = np.zeros(len(frequencies)), np.eye(len(frequencies))
    if len(logs) == 2:
        return np.exp(along(logs, classes[1], LOG_FACTORS, 1.5))
    logs = along(logs, -np.log(np.where(frequencies > 0, frequencies, frequencies.max())), POWERS, 1.5)
    for direction in classes if len(logs) <= MOST_CLASSES_TUNED else ():
        trial, before = along(logs, direction, LOG_FACTORS[20:61:4], 0.5), loss_at(logs)
        if before - loss_at(trial) > max(CLEAR_GAIN, len(probabilities) ** -0.5) * abs(before):
            logs = trial
    return np.exp(logs - logs.min())


def shift(numbers: Array, y: Array, loss: Callable[[Array], float]) -> float:
    """The constant to add for a loss that may be lopsided, such as the pinball loss."""
    grid: list[float] = np.quantile(y - numbers, QUANTILES).tolist()
    return min(sorted([0.0, *grid], key=abs), key=lambda constant: loss(numbers + constant))
