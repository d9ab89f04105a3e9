"""The small convex problems behind the learned combiners, solved from Gram matrices that are built in chunks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from scipy.linalg.lapack import dtrtrs
from scipy.optimize import nnls
from threadpoolctl import ThreadpoolController

from ensemblekit._data.outputs import (
    per_row,
)
from ensemblekit._utils.arrays import Array, batch_slices

CHUNK_CELLS = 2**16
GRAM_CELLS = 2**19
JITTER = 1e-10  # lets duplicated members share their weight evenly
NEWTON_STEPS, STALE = 50, 30
STEP_LENGTHS = 0.5 ** np.arange(20)


_thread_pools = cache(ThreadpoolController)  # finding the libraries takes milliseconds


def one_thread() -> AbstractContextManager[object]:
    """For many small solves in a row: NumPy's and SciPy's BLAS threads wait on each other, and triple the time."""
    return _thread_pools().limit(limits=1, user_api="blas")


def chunks(values: Array) -> Iterator[slice]:
    """Slices of the rows of a (members, rows, ...) array, so that temporaries stay small."""
    return batch_slices(values.shape[1], max(256, CHUNK_CELLS // values[:, 0].size))


def gram(values: Array, weights: Array) -> Array:
    """The weighted sums of products of the members of a (members, rows, ...) array."""
    equal = (weights == weights[0]).all()
    if not equal and values.size > GRAM_CELLS and (half := len(weights) // 2):  # so that no large copy is made
        return gram(values[:, :half], weights[:half]) + gram(values[:, half:], weights[half:])
    flat = (values if equal else values * per_row(np.sqrt(weights), values)).reshape(len(values), -1)
    flat = flat.astype(float, copy=False)
    return flat @ flat.T * (weights[0] if equal else 1)


def square_root(matrix: Array) -> tuple[Array, Array]:
    """An upper triangle R and scales s such that the matrix is (R s)'(R s), even if it is singular."""
    scales = np.sqrt(matrix.diagonal())
    if not (sound := scales > 1e-100).all():
        scales[~sound] = JITTER * scales[sound].min(initial=1.0)
    scaled = matrix / (scales[:, None] * scales)
    scaled.flat[:: len(scaled) + 1] += JITTER
    return np.linalg.cholesky(scaled).T, scales


def nonnegative_least_squares(design: Array, target: Array) -> Array:
    return nnls(design, target, maxiter=30 * design.shape[1])[0]


def solve_nonnegative(matrix: Array, vector: Array, n_free: int = 0) -> Array:
    """Minimise ``x'Ax / 2 - b'x`` where all but the first `n_free` entries of x are at least 0."""
    root, scales = square_root(matrix)
    target = dtrtrs(root, vector / scales, trans=1)[0]  # solve_triangular's checks take longer than this does
    free, bound = slice(n_free), slice(n_free, None)
    solution = np.zeros(len(vector))
    if n_free < len(vector):
        solution[bound] = nonnegative_least_squares(root[bound, bound], target[bound])
    if n_free:
        solution[free] = dtrtrs(root[free, free], (target - root @ solution)[free])[0]
    return solution / scales


def solve_on_simplex(matrix: Array) -> Array:
    """Minimise ``w'Gw`` over non-negative w that sum to 1.

    >>> solve_on_simplex(np.diag([1.0, 3.0])).round(3)
    array([0.75, 0.25])
    """
    weights = solve_nonnegative(matrix, np.ones(len(matrix)))
    return weights / weights.sum()
