"""Sums of logarithms over many rows: exactly, and as an upper bound that takes no logarithm for each member."""

from math import ceil

import numpy as np

from ensemblekit._utils.arrays import Array, batch_slices

PRODUCT_SIZE = 16  # the product of this many probabilities at the floor does not underflow
BLOCK_ROWS = 512  # float32 adds up only these, which limits its rounding error
ROUNDING = (BLOCK_ROWS + 8) * 2.0**-24  # the most that a block's sum is off, relative to its terms' sizes
BLOCKS_AT_ONCE = 4  # few enough to stay in the processor's cache
# An earlier sum of squares is used again at this share of its due, less what the rows below that share may lack.
SHARE = 0.8
MAX_SHORTFALL = 0.15


def sum_of_logs(values: Array) -> Array:
    """Along the last axis. It takes the logarithms of products, which is much faster."""
    n_whole = values.shape[-1] // PRODUCT_SIZE * PRODUCT_SIZE
    products = values[..., :n_whole].reshape(*values.shape[:-1], PRODUCT_SIZE, -1).prod(axis=-2)
    return np.log(products).sum(axis=-1) + np.log(values[..., n_whole:]).sum(axis=-1)


class LogBound:
    """An upper bound on each member's weighted mean of ``log(base + proba)``, for any positive `base`.

    Let d be the member's deviation from the mean of the members on a row, x that mean plus the base, and h the highest
    of them plus the base. Then ``log(x + d) <= log(x) + d / x - d**2 / (2 * x * h)``, so products with tables of d and
    d**2 bound all members at once. The bound tightens as the base grows.
    """

    def __init__(self, proba: Array, row_weights: Array) -> None:
        n_members, n_rows = proba.shape
        self.row_weights = row_weights
        self.centre, self.highest, lowest = np.empty((3, n_rows))
        blocks = list(batch_slices(n_rows, BLOCK_ROWS))
        self.deviations = np.zeros((len(blocks), n_members, BLOCK_ROWS), np.float32)
        for block, rows in zip(self.deviations, blocks):
            values = proba[:, rows].copy()
            self.centre[rows] = np.add.reduce(values) / n_members
            self.highest[rows] = np.maximum.reduce(values)
            lowest[rows] = np.minimum.reduce(values)
            values -= self.centre[rows]
            block[:, : rows.stop - rows.start] = values
        self.reach = np.maximum(self.highest - self.centre, self.centre - lowest)
        self.squared_reach = self.reach**2
        self.earlier_curvatures: Array | None = None
        self.square_sums = np.zeros(n_members)

    def mean_logs(self, base: Array) -> Array:
        centre = base + self.centre
        slopes = self.row_weights / centre
        linear_terms = _row_sums(self.deviations, _in_blocks(slopes)) + ROUNDING * (slopes @ self.reach)
        square_terms = self._square_terms(slopes / (base + self.highest)) / 2
        return self.row_weights @ np.log(centre, out=centre) + linear_terms - square_terms

    def _square_terms(self, curvatures: Array) -> Array:
        """No more than each member's sum of d**2 times these. They change slowly, so one sum serves for some rounds."""
        if self.earlier_curvatures is not None:
            share = SHARE * curvatures.sum() / self.earlier_curvatures.sum()
            shortfalls = share * self.earlier_curvatures
            shortfalls -= curvatures
            shortfall = np.maximum(shortfalls, 0, out=shortfalls) @ self.squared_reach
            if shortfall < MAX_SHORTFALL * share * self.square_sums.mean():
                return share * self.square_sums - shortfall
        self.earlier_curvatures = curvatures
        factors = _in_blocks(curvatures)
        chunks = batch_slices(len(factors), BLOCKS_AT_ONCE)
        sums = [_row_sums(np.square(self.deviations[blocks]), factors[blocks]) for blocks in chunks]
        self.square_sums = np.sum(sums, axis=0) * (1 - ROUNDING)
        return self.square_sums


def _in_blocks(factors: Array) -> Array:
    """As float32 of shape (blocks, rows), filled up with zeros."""
    padded = np.zeros((ceil(len(factors) / BLOCK_ROWS), BLOCK_ROWS), np.float32)
    padded.reshape(-1)[: len(factors)] = factors
    return padded


def _row_sums(table: Array, factors: Array) -> Array:
    """Each member's sum of its values times the rows' factors, from a table of shape (blocks, members, rows)."""
    return np.vecdot(table, factors[:, None]).sum(axis=0, dtype=float)
