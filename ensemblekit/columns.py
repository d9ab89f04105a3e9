"""One predictor's output over some rows: a *column*.

A column is one of three arrays: numbers (rows,), class supports (rows, classes), or class positions (rows,) in a
small integer type, called codes. An absent row is NaN, or -1 among codes.
"""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

Array = np.ndarray
Rows = Array | slice
ALL = slice(None)


def is_codes(column: Array) -> bool:
    return column.dtype.kind == "i"


def code_type(n_classes: int) -> np.dtype:
    """The smallest integer type that holds every class position, and -1."""
    return np.min_scalar_type(-max(n_classes, 1))


def presence(column: Array) -> Array:
    """Which rows the column predicts."""
    if is_codes(column):
        return column >= 0
    return ~np.isnan(column if column.ndim == 1 else column[:, 0])


def as_codes(column: Array) -> Array:
    """The predicted class positions; of equal supports the first class wins."""
    if is_codes(column):
        return column
    winners = column[:, 1] > column[:, 0] if column.shape[1] == 2 else column.argmax(axis=1)
    return np.where(presence(column), winners, -1).astype(code_type(column.shape[1]))


def as_supports(column: Array, n_classes: int) -> Array:
    """Floats as they are, and codes one-hot."""
    if not is_codes(column):
        return column
    supports = (column[..., None] == np.arange(n_classes)).astype(float)
    supports[column < 0] = np.nan
    return supports


def absent_like(column: Array, n_rows: int) -> Array:
    """A column of the same kind that predicts no row."""
    return np.full((n_rows, *column.shape[1:]), -1 if is_codes(column) else np.nan, column.dtype)


def scatter(pieces: Sequence[tuple[Rows, Array]], n_rows: int) -> Array:
    """Put each piece at its rows; the other rows are absent."""
    column = absent_like(pieces[0][1], n_rows)
    for rows, piece in pieces:
        column[rows] = piece
    return column


def average(columns: list[Array], n_classes: int) -> Array:
    """The mean of the columns present on each row; of codes, the most frequent."""
    if len(columns) == 1:
        return columns[0]
    total = sum(np.nan_to_num(as_supports(column, n_classes)) for column in columns)
    counts = np.sum([presence(column) for column in columns], axis=0)
    with np.errstate(invalid="ignore"):
        mean = (np.transpose(total) / counts).T
    return as_codes(mean) if is_codes(columns[0]) else mean


def rows_of(column: Array, rows: Rows) -> Array:
    """A column at a slice or some positions. `take` is several times as fast as indexing when the rows are short."""
    return column[rows] if isinstance(rows, slice) else column.take(rows, axis=0)


def spans(length: int, size: int) -> Iterator[slice]:
    """Consecutive slices of about this size that cover the length."""
    size = max(size, 1)
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def some_rows(n_rows: int, limit: int) -> Rows:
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


def true_chances(supports: Array, y: Array) -> Array:
    """Each member's support for the true class, from (members, rows, classes)."""
    flat = supports.reshape(len(supports), -1)
    return flat if supports.shape[2] == 1 else flat.take(np.arange(len(y)) * supports.shape[2] + y, axis=1)
