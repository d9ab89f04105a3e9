"""Kendall's concordant less discordant pairs of rows, counted by merging with NumPy's vectorised sorts."""

import numpy as np

from ensemblekit._utils.arrays import Array

BLOCK = 64  # within blocks this short, comparing all pairs is quicker than merging


def untied(levels: Array, weights: Array | None) -> float:
    """The weight of the pairs of rows that differ in level. A pair weighs the product of its rows' weights."""
    sizes = np.bincount(levels, weights).astype(float)
    return float(sizes @ (sizes.sum() - sizes)) / 2


def concordance(a: Array, b: Array, weights: Array | None, both_untied: float) -> float:
    """The weight of the pairs that two arrays of levels (0, 1, 2, ...) order alike, less that of those they reverse.

    `both_untied` is the sum of `untied` for a and for b.

    >>> concordance(np.array([0, 1, 2, 3]), np.array([0, 2, 1, 3]), None, 6 + 6)  # 5 alike and 1 reversed
    4.0
    """
    keys = a.astype(np.int64) << 32 | b
    if weights is None:
        keys.sort()
    else:
        order = keys.argsort()
        keys, weights = keys[order], weights[order]
    joint = np.concatenate([[0], np.cumsum(keys[1:] != keys[:-1])])
    return both_untied - untied(joint, weights) - 2 * _inversions(keys.astype(np.int32), weights)


def _inversions(levels: Array, weights: Array | None) -> float:
    """The weight of the pairs in which the earlier row has the higher level."""
    n_rows = len(levels)
    padding = (0, max(BLOCK, 1 << (n_rows - 1).bit_length()) - n_rows)
    keys = 2 * np.pad(levels, padding, constant_values=levels.max())  # the last bit will mark the later half
    masses = None if weights is None else np.pad(weights, padding)

    def blocks(values: Array, size: int) -> Array:
        return values.reshape(-1, size)[: -(-n_rows // size)]

    total, places = 0.0, blocks(keys, BLOCK).T.copy()
    of_places = None if masses is None else blocks(masses, BLOCK).T.copy()
    for place in range(1, BLOCK):
        higher = places[:place] > places[place]
        if of_places is None:
            total += np.count_nonzero(higher)
        else:
            total += np.einsum("pb,pb->b", higher, of_places[:place]) @ of_places[place]
    half = BLOCK
    while half < n_rows:
        merged = blocks(keys, 2 * half)
        merged[:, half:] |= 1
        if masses is None:
            merged.sort()  # each inversion moves a row of the later half one place forward
            unmoved = len(merged) * half * (3 * half - 1) // 2
            total += unmoved - (merged & 1).sum(axis=0, dtype=np.int32) @ np.arange(2 * half)
        else:
            own = blocks(masses, 2 * half)
            own[:] = np.take_along_axis(own, merged.argsort(), axis=1)
            merged.sort()
            later = own * (merged & 1)
            total += np.vdot(own - later, later.cumsum(axis=1))
        merged &= ~1
        half *= 2
    return float(total)
