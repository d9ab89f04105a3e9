"""NumPy helpers."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from math import prod
from typing import TypeVar

import numpy as np

Array = np.ndarray
Rows = Array | slice
ALL = slice(None)
Result = TypeVar("Result")


def select_rows(column: Array, rows: Rows) -> Array:
    """A column at a slice or some positions. `take` is several times as fast as indexing when the rows are short."""
    if isinstance(rows, slice):
        return column[rows]
    return column.take(rows, axis=0)


def batch_slices(length: int, size: int) -> Iterator[slice]:
    """Consecutive slices of about this size that cover the length."""
    size = max(size, 1)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def sample_rows(n_rows: int, limit: int) -> Rows:
    """All rows, or a reproducible sample of `limit` rows if there are more."""
    if n_rows <= limit:
        return ALL
    return np.sort(np.random.default_rng(0).choice(n_rows, limit, replace=False))


def take(values: Array | None, rows: Rows) -> Array | None:
    """Some rows of an optional array."""
    if values is None:
        return None
    return values[rows]


def weighted_sum(weights: Array, values: Array) -> Array:
    """The weighted sum over the first axis of `values`. For small arrays it is faster than `np.tensordot`."""
    flat = values.reshape(len(values), prod(values.shape[1:]))
    return (weights @ flat).reshape(weights.shape[:-1] + values.shape[1:])


def floored_log(values: Array, floor: float) -> Array:
    """Logarithms that stay finite at 0."""
    floored: Array = np.maximum(values, floor)
    return np.log(floored, out=floored)


def pattern_ids(present: Array) -> Array:
    """A number for each row, shared by the rows on which the same members are present."""
    packed = np.ascontiguousarray(np.packbits(present, axis=0).T)
    patterns = packed.view(f"V{packed.shape[1]}")[:, 0]  # each row's bytes as one value, which sorts faster
    return np.unique(patterns, return_inverse=True)[1]


def cached_by_rows(function: Callable[[Array], Result], size: int | None = 8) -> Callable[[Array], Result]:
    """A function of a mask of rows that keeps its last results. The members of one view have the same rows."""

    @lru_cache(size)
    def of_packed(packed: bytes, n_rows: int) -> Result:
        return function(np.unpackbits(np.frombuffer(packed, np.uint8), count=n_rows).view(bool))

    return lambda rows: of_packed(np.packbits(rows).tobytes(), len(rows))
