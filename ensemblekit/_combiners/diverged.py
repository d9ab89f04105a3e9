"""Finding the members whose training diverged, as at too high a learning rate, and single wild numbers.

A tiny weight on huge noise can fit the training rows a little. The refit then diverges in another way, and the same
weight ruins the blend. So the combiners that learn weights do not read such members.
"""

from math import ceil

import numpy as np

from ensemblekit._data.predictions import Predictions
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import ALL, Array, Rows

WILD_RANGES = 10  # a number is wild if it is off by this many times the target's range
MAX_WILD_SHARE = 0.05  # of a member's rows; one fold in ten is more
MAX_ROWS = 1_000
LIMIT_ROWS = 100  # enough for a median and deciles
MAX_NUMBER = 1e150  # sums of the squares of larger ones overflow
# A member in other units is off too, but a line through it explains nearly as much as the best of the others does.
MIN_RELATIVE_FIT = 0.8


def sound_members(pool: Pool, predictions: Predictions, rows: Rows) -> list[str]:
    """Those that a fit on these rows may read. It never reads one that the fit on the whole pool leaves out."""
    in_pool = diverged_members(pool)
    names = [name for name in pool.names if name not in in_pool]
    if rows is ALL and predictions is pool._predictions and not in_pool:
        return names
    on_rows = _often_wild(pool, predictions.select(names), rows)
    return [name for name in names if name not in on_rows]


def diverged_members(pool: Pool) -> set[str]:
    """Those that are often wild, or ever too large to square. If all members are, none is singled out."""
    predictions = pool._predictions
    diverged = _often_wild(pool, predictions, ALL)
    if not predictions.n_classes:
        diverged |= {name for name, largest in predictions.largest.items() if largest > MAX_NUMBER}
    return diverged if len(diverged) < len(pool.names) else set()


def _often_wild(pool: Pool, predictions: Predictions, rows: Rows) -> set[str]:
    if predictions.n_classes or pool._target is None:
        return set()
    positions = np.arange(predictions.n_rows)[rows][pool._usable[rows]]
    if not len(positions):
        return set()
    reach = WILD_RANGES * np.ptp(pool._target[positions])
    sample = positions[:: ceil(len(positions) / MAX_ROWS)]
    y = pool._target[sample]
    values = predictions.supports(sample)
    present = ~np.isnan(values)
    n_wild = np.count_nonzero(np.abs(values - y) > reach, axis=1)
    is_off = n_wild > np.maximum(MAX_WILD_SHARE * present.sum(axis=1), 1)
    if not reach or not is_off.any() or not present[~is_off].any():
        return set()

    explained = _squared_correlations(values, y, present)
    is_diverged = is_off & (explained <= MIN_RELATIVE_FIT * np.quantile(explained[~is_off], 0.9))
    return {name for name, diverged in zip(predictions.names, is_diverged) if diverged}


def usual_limits(predictions: Array, y: Array) -> Array:
    """Each member's lowest and highest number that is not wild, of shape (2, members, 1). NaN is no limit.

    A member in other units than the target is judged by its own spread.
    """
    sample = np.sort(predictions[:, :: 1 + len(y) // LIMIT_ROWS])  # the absent come last
    n_present = np.count_nonzero(~np.isnan(sample), axis=1)[:, None]
    low, median, high = np.take_along_axis(sample, np.rint([0.1, 0.5, 0.9] * (n_present - 1)).astype(int), axis=1).T
    reach = WILD_RANGES * np.maximum(np.ptp(y), high - low)
    return np.array([median - reach, median + reach])[..., None]


def wild_numbers(predictions: Array, limits: Array) -> Array:
    """A mask of those beyond the limits. A row on which all members present extrapolate has none."""
    low, high = limits
    wild = (predictions < low) | (predictions > high)
    if wild.any():
        wild &= ~(wild | np.isnan(predictions)).all(axis=0)
    return wild


def _squared_correlations(values: Array, y: Array, present: Array) -> Array:
    """Of each member with the target, on the rows where it is present."""
    counts = np.maximum(present.sum(axis=1, keepdims=True), 1)
    unit_vectors = []
    for side in (np.where(present, values, 0), present * y):
        side /= np.abs(side).max(axis=1, keepdims=True) + 1e-300  # squares would overflow
        centred = present * (side - side.sum(axis=1, keepdims=True) / counts)
        unit_vectors.append(centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-300))
    return np.einsum("mr,mr->m", *unit_vectors) ** 2
