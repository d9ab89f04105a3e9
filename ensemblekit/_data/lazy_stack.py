"""The members' supports as combiners get them, without holding them all at once."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ensemblekit._data.outputs import as_supports, column_shape
from ensemblekit._data.predictions import Predictions
from ensemblekit._utils.arrays import ALL, Array, Rows

MIN_CELLS = 2**21  # a smaller stack is not worth reading in blocks


def read_stack(predictions: Predictions, rows: Rows) -> Any:
    """`predictions.supports(rows)`, or a `LazyStack` if that is large."""
    stack = LazyStack(predictions, rows)  # type: ignore[abstract]  # ufuncs read it through __array__
    return stack if stack.size > MIN_CELLS else predictions.supports(rows)


def outgrows_pool(stack: Any) -> bool:
    """Whether it is lazy, and as an array would be larger than the columns as stored, such as float32 or labels."""
    return isinstance(stack, LazyStack) and stack.nbytes > stack._predictions.nbytes


def for_rereading(stack: Any) -> Any:
    """An array, which is quicker to read many times, unless that `outgrows_pool`."""
    return stack if outgrows_pool(stack) else np.asarray(stack)


class LazyStack(NDArrayOperatorsMixin):
    """Stands for `predictions.supports(rows)`. Indexing it by ``[members]`` or ``[members, rows]`` reads only those.

    So do iterating over it and `take`. Any other use as an array reads all of it, every time.
    """

    dtype = np.dtype(float)

    def __init__(self, predictions: Predictions, rows: Rows) -> None:
        self._predictions = predictions
        self._names = np.array(predictions.names, object)
        self._positions = np.arange(predictions.n_rows)[rows]
        self._has_all_rows = rows is ALL
        self.shape = (len(self._names), *column_shape(len(self._positions), predictions.n_classes))
        self.ndim = len(self.shape)
        self.size = int(np.prod(self.shape))
        self.nbytes = self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[member] for member in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self[:].astype(dtype or float, copy=False)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self[:], name)

    def __getitem__(self, key: Any) -> Array:
        if not isinstance(key, tuple):
            key = key, ALL
        if not _is_block(key):
            return self[:][key]
        members, rows = key
        if isinstance(rows, Integral):
            return self[members, rows : rows + 1 or None].squeeze(axis=np.ndim(self._names[members]))
        if not (self._has_all_rows and isinstance(rows, slice)):
            rows = self._positions[rows]
        names = self._names[members]
        if isinstance(names, str):
            return as_supports(self._predictions.read(names, rows), self._predictions.n_classes)
        return self._predictions.supports(rows, names=names)

    def take(self, positions: Array, axis: int | None = None) -> Array:
        if axis not in (0, 1):
            return self[:].take(positions, axis)
        return self[(ALL,) * axis + (positions,)]


def _is_block(key: tuple[Any, ...]) -> bool:
    """Whether the key selects members and rows independently. Two arrays would select pairs."""
    if len(key) != 2 or any(index is None or index is Ellipsis for index in key):
        return False
    return sum(np.ndim(index) for index in key if not isinstance(index, slice)) <= 1
