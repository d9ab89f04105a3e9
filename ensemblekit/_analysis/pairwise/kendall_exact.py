"""Kendall's concordant minus discordant pairs of rows, counted by a merge sort made of NumPy's vectorised sorts."""

from math import ceil

import numpy as np

from ensemblekit._utils.arrays import Array

BLOCK_SIZE = 64  # within blocks this short, comparing all pairs is quicker than merging


def untied_pairs(ranks: Array, weights: Array | None) -> float:
    """The weight of the pairs of rows that differ in rank. A pair's weight is the product of its rows' weights."""
    sizes = np.bincount(ranks, weights).astype(float)
    return float(sizes @ (sizes.sum() - sizes)) / 2


def concordance(a: Array, b: Array, weights: Array | None, untied_sum: float) -> float:
    """The weight of the concordant pairs of rows minus that of the discordant ones, from dense ranks (0, 1, 2, ...).

    `untied_sum` is the sum of `untied_pairs` for a and for b.

    >>> concordance(np.array([0, 1, 2, 3]), np.array([0, 2, 1, 3]), None, 6 + 6)  # 5 concordant and 1 discordant
    4.0
    """
    keys = a.astype(np.int64) << 32 | b  # these sort by a, and then by b
    if weights is None:
        keys.sort()
    else:
        order = keys.argsort()
        keys = keys[order]
        weights = weights[order]
    joint_ranks = np.concatenate([[0], np.cumsum(keys[1:] != keys[:-1])])
    untied_in_both = untied_sum - untied_pairs(joint_ranks, weights)
    discordant = _inversions(keys.astype(np.int32), weights)  # the low 32 bits are b
    return untied_in_both - 2 * discordant


def _inversions(ranks: Array, weights: Array | None) -> float:
    """The weight of the pairs in which the earlier row has the higher rank."""
    n_rows = len(ranks)
    # Pad to a power of two with the highest rank, which adds no inversion.
    padding = (0, max(BLOCK_SIZE, 1 << (n_rows - 1).bit_length()) - n_rows)
    keys = 2 * np.pad(ranks, padding, constant_values=ranks.max())  # the last bit will mark the later half of a block
    if weights is not None:
        weights = np.pad(weights, padding)

    total = _inversions_within_blocks(keys, weights, n_rows)
    half = BLOCK_SIZE
    while half < n_rows:
        blocks = _as_blocks(keys, 2 * half, n_rows)
        blocks[:, half:] |= 1
        if weights is None:
            total += _merge(blocks)
        else:
            total += _merge_weighted(blocks, _as_blocks(weights, 2 * half, n_rows))
        blocks &= ~1
        half *= 2
    return float(total)


def _as_blocks(values: Array, size: int, n_rows: int) -> Array:
    """A view of shape (blocks, size), without the blocks that are all padding."""
    return values.reshape(-1, size)[: ceil(n_rows / size)]


def _inversions_within_blocks(keys: Array, weights: Array | None, n_rows: int) -> float:
    """Compare all pairs of positions, in all blocks of `BLOCK_SIZE` at once."""
    keys = _as_blocks(keys, BLOCK_SIZE, n_rows).T.copy()
    if weights is not None:
        weights = _as_blocks(weights, BLOCK_SIZE, n_rows).T.copy()
    total = 0.0
    for position in range(1, BLOCK_SIZE):
        inverted = keys[:position] > keys[position]
        if weights is None:
            total += np.count_nonzero(inverted)
        else:
            total += np.einsum("pb,pb->b", inverted, weights[:position]) @ weights[position]
    return total


def _merge(blocks: Array) -> float:
    """Sort each block in place, and count the inversions between its halves.

    Each inversion moves a row of the later half one position forward.
    """
    n_blocks, size = blocks.shape
    half = size // 2
    position_sum_before = n_blocks * half * (3 * half - 1) // 2
    blocks.sort()
    position_sum_after = (blocks & 1).sum(axis=0, dtype=np.int32) @ np.arange(size)
    return position_sum_before - position_sum_after


def _merge_weighted(blocks: Array, weights: Array) -> float:
    """Sort each block and its weights in place, and sum the weight of the inversions between its halves."""
    weights[:] = np.take_along_axis(weights, blocks.argsort(), axis=1)
    blocks.sort()
    later_half = weights * (blocks & 1)
    return np.vdot(weights - later_half, later_half.cumsum(axis=1))
