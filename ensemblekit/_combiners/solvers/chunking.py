"""Reading a large stack of predictions in chunks of rows, so that temporary arrays stay small."""

from collections.abc import Iterator

import numpy as np

from ensemblekit._data.outputs import per_row
from ensemblekit._utils.arrays import Array, batch_slices

CHUNK_CELLS = 2**16
MIN_CHUNK_ROWS = 256
MAX_GRAM_CELLS = 2**19


def row_chunks(values: Array) -> Iterator[slice]:
    """Slices of the rows of a (members, rows, ...) array."""
    cells_per_row = values[:, 0].size
    return batch_slices(values.shape[1], max(MIN_CHUNK_ROWS, CHUNK_CELLS // cells_per_row))


def gram(values: Array, weights: Array) -> Array:
    """The Gram matrix of the members of a (members, rows, ...) array, with a weight for each row."""
    if (weights == weights[0]).all():
        return _unweighted_gram(values) * weights[0]
    if values.size > MAX_GRAM_CELLS and len(weights) > 1:  # weighting makes a copy, so do it in halves
        half = len(weights) // 2
        return gram(values[:, :half], weights[:half]) + gram(values[:, half:], weights[half:])
    return _unweighted_gram(values * per_row(np.sqrt(weights), values))


def _unweighted_gram(values: Array) -> Array:
    flat = values.reshape(len(values), -1).astype(float, copy=False)
    return flat @ flat.T
