"""Small least-squares problems with constraints, solved from their Gram matrices."""

import numpy as np
from scipy.linalg.lapack import dtrtri, dtrtrs
from scipy.optimize import nnls

from ensemblekit._utils.arrays import Array

JITTER = 1e-10  # added to the diagonal, so that duplicated members share their weight evenly


def scaled_cholesky(matrix: Array) -> tuple[Array, Array]:
    """An upper triangle R and scales s such that the matrix is (R s)'(R s), even if it is singular."""
    scales = np.sqrt(matrix.diagonal())
    nonzero = scales > 1e-100
    if not nonzero.all():
        scales[~nonzero] = JITTER * scales[nonzero].min(initial=1.0)
    scaled = matrix / (scales[:, None] * scales)
    scaled.flat[:: len(scaled) + 1] += JITTER
    return np.linalg.cholesky(scaled).T, scales


def whitening(matrix: Array) -> Array:
    """T such that ``T'AT`` is the identity, for a Gram matrix A, even if it is singular."""
    triangle, scales = scaled_cholesky(matrix)
    factor, _ = dtrtri(triangle)
    return factor / scales[:, None]


def inverse(matrix: Array) -> Array:
    """Of a Gram matrix, even if it is singular."""
    factor = whitening(matrix)
    return factor @ factor.T


def nonnegative_least_squares(design: Array, target: Array) -> Array:
    solution, _ = nnls(design, target, maxiter=30 * design.shape[1])
    return solution


def solve_nonnegative(matrix: Array, vector: Array, n_free: int = 0) -> Array:
    """Minimise ``x'Ax / 2 - b'x`` where all but the first `n_free` entries of x are at least 0."""
    triangle, scales = scaled_cholesky(matrix)
    target, _ = dtrtrs(triangle, vector / scales, trans=1)  # solve_triangular's checks take longer than this does
    free = slice(n_free)
    bounded = slice(n_free, None)
    solution = np.zeros(len(vector))
    if n_free < len(vector):
        solution[bounded] = nonnegative_least_squares(triangle[bounded, bounded], target[bounded])
    if n_free:
        remainder = target - triangle @ solution
        solution[free], _ = dtrtrs(triangle[free, free], remainder[free])
    return solution / scales


def solve_on_simplex(matrix: Array) -> Array:
    """Minimise ``w'Gw`` over non-negative w that sum to 1.

    >>> solve_on_simplex(np.diag([1.0, 3.0])).round(3)
    array([0.75, 0.25])
    """
    weights = solve_nonnegative(matrix, np.ones(len(matrix)))
    return weights / weights.sum()
