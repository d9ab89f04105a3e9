"""NumPy helpers."""

from collections.abc import Iterator
from math import prod

import numpy as np

Array = np.ndarray
Rows = Array | slice
ALL = slice(None)


def select_rows(column: Array, rows: Rows) -> Array:
    """A column at a slice or some positions. `take` is several times as fast as indexing when the rows are short."""
    return column[rows] if isinstance(rows, slice) else column.take(rows, axis=0)


def batch_slices(length: int, size: int) -> Iterator[slice]:
    """Consecutive slices of about this size that cover the length."""
    size = max(size, 1)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def sample_rows(n_rows: int, limit: int) -> Rows:
    """All rows, or past the limit a seeded sample of them."""
    return ALL if n_rows <= limit else np.sort(np.random.default_rng(0).choice(n_rows, limit, replace=False))


def take(values: Array | None, rows: Rows) -> Array | None:
    """Some rows of an optional array."""
    return None if values is None else values[rows]


def weighted_sum(weights: Array, values: Array) -> Array:
    """Over the first axis of `values`: `np.tensordot`, without an overhead that small pools would feel."""
    return (weights @ values.reshape(len(values), prod(values.shape[1:]))).reshape(
        weights.shape[:-1] + values.shape[1:]
    )


def floored_log(values: Array, floor: float) -> Array:
    """Logarithms that stay finite at 0."""
    floored: Array = np.maximum(values, floor)
    return np.log(floored)


def pattern_ids(present: Array) -> Array:
    """A number for each row, shared by the rows that have the same members."""
    packed = np.ascontiguousarray(np.packbits(present, axis=0).T)
    return np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)[1]
