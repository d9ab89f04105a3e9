"""The small convex problems behind the learned combiners, solved from Gram matrices that are built in chunks."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from scipy.linalg.lapack import dtrtrs
from scipy.optimize import nnls
from threadpoolctl import ThreadpoolController

from ensemblekit.columns import Array, floored_log, spans

CHUNK_CELLS = 2**16
GRAM_CELLS = 2**19
JITTER = 1e-10  # lets duplicated members share their weight evenly
CURVATURE_CELLS = 20_000  # rows times classes behind a Hessian; the gradient always reads every row
NEWTON_STEPS, STALE = 50, 30
STEP_LENGTHS = 0.5 ** np.arange(20)


_thread_pools = cache(ThreadpoolController)  # finding the libraries takes milliseconds


def one_thread() -> AbstractContextManager[object]:
    """For many small solves in a row: NumPy's and SciPy's BLAS threads wait on each other, and triple the time."""
    return _thread_pools().limit(limits=1, user_api="blas")


def chunks(values: Array) -> Iterator[slice]:
    """Slices of the rows of a (members, rows, ...) array, so that temporaries stay small."""
    return spans(values.shape[1], max(256, CHUNK_CELLS // values[:, 0].size))


def gram(values: Array, weights: Array) -> Array:
    """The weighted sums of products of the members of a (members, rows, ...) array."""
    equal = (weights == weights[0]).all()
    if not equal and values.size > GRAM_CELLS and (half := len(weights) // 2):  # so that no large copy is made
        return gram(values[:, :half], weights[:half]) + gram(values[:, half:], weights[half:])
    flat = (values if equal else values * per_row(np.sqrt(weights), values)).reshape(len(values), -1)
    flat = flat.astype(float, copy=False)
    return flat @ flat.T * (weights[0] if equal else 1)


def per_row(factors: Array, values: Array) -> Array:
    """Factors that end in an axis of rows, shaped to multiply a (members, rows, ...) array."""
    return factors if values.ndim == 2 else factors[..., None]


def draw_evenly(weights: Array, size: int) -> tuple[Array, Array]:
    """At most `size` rows, drawn systematically in proportion to their weights, and how often each was drawn."""
    totals = np.cumsum(weights)
    return np.unique(np.searchsorted(totals, (np.arange(size) + 0.5) / size * totals[-1]), return_counts=True)


def draw_sparing(
    size: int, y: Array, present: Array, sample_weight: Array | None, n_classes: int
) -> tuple[Array, Array] | None:
    """About `size` of more rows, sparing rare classes and rarely present members, with the chance that each had."""
    if len(y) <= size:
        return None
    weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.max()
    chances = weights * (size / weights.sum())
    if n_classes:
        chances = np.maximum(chances, size / (4 * n_classes) / np.bincount(y)[y])
    for there in present[~present.all(axis=1)]:
        chances = np.maximum(chances, there * (size / (4 * len(present)) / max(there.sum(), 1)))
    rows = np.flatnonzero(np.random.default_rng(0).random(len(y)) < chances)
    return rows, np.minimum(chances[rows], 1)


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


def softmax(logits: Array) -> Array:
    """Probabilities from (..., classes) logits."""
    by_class = np.array(logits.T, order="C")  # reductions along short rows are slow
    by_class -= by_class.max(axis=0)
    np.exp(by_class, out=by_class)
    by_class /= by_class.sum(axis=0)
    return by_class.T


def cross_entropy(logits: Array, y: Array, weights: Array) -> tuple[float, Array, Array]:
    """The summed log loss, its gradient in the logits, and the probabilities."""
    probabilities, truth = softmax(logits), (np.arange(len(y)), y)
    gradient = probabilities * weights[:, None]
    gradient[truth] -= weights
    return -weights @ floored_log(probabilities[truth], 1e-300), gradient, probabilities


def _curvature(features: Array, probabilities: Array, weights: Array) -> Array:
    """The Hessian of the log loss in the intercepts and the features' weights."""
    n_rows, n_classes = probabilities.shape
    if n_rows > (size := max(CURVATURE_CELLS // n_classes, 20 * len(features))):
        doubt = np.maximum(1 - np.einsum("rc,rc->r", probabilities, probabilities), JITTER)
        rows, counts = draw_evenly(weights * doubt, size)
        weights = counts / doubt[rows] * (weights @ doubt / size)
    else:
        rows = np.arange(n_rows)
    hessian = np.zeros((n_classes + len(features),) * 2)
    across, among = hessian[n_classes:, :n_classes], hessian[n_classes:, n_classes:]
    for chunk in spans(len(rows), max(32, 2 * CHUNK_CELLS // features[:, 0].size)):
        values, chances = features.take(rows[chunk], axis=1), probabilities[rows[chunk]]
        masses = chances.T * weights[chunk]
        hessian[:n_classes, :n_classes] += np.diag(masses.sum(axis=1)) - masses @ chances
        if n_classes == 2:  # only the difference between the two classes' features counts
            flat, spreads = values[..., 1] - values[..., 0], masses[0] * chances[:, 1]
            across += np.outer(flat @ spreads, [-1, 1])
            flat *= np.sqrt(spreads)
        else:
            by_class = np.array(values.transpose(0, 2, 1), order="C")
            by_class -= np.einsum("fcr,cr->fr", by_class, np.ascontiguousarray(chances.T))[:, None]
            across += np.einsum("fcr,cr->fc", by_class, np.ascontiguousarray(masses))
            by_class *= np.sqrt(masses, order="C")
            flat = by_class.reshape(len(features), -1)
        among += flat @ flat.T
    hessian[:n_classes, n_classes:] = across.T
    return hessian


def fit_logistic(
    features: Array,
    y: Array,
    weights: Array,
    prior: Array,
    penalty: Array | float,
    intercept_penalty: float,
    nonnegative: bool = False,
    tolerance: float = 1e-3,
    start: tuple[Array, Array] | None = None,
) -> tuple[Array, Array]:
    """The coefficients and intercepts of a conditional logit model (McFadden, 1974), by projected Newton steps.

    `features` is (features, rows, classes), and each has one coefficient for all classes. The summed log loss is
    penalised by ``penalty * (coefficients - prior)**2 / 2``, and likewise for the intercepts around 0. It stops when
    a step gains less than the share `tolerance` of that sum. `start` is the fit of a model with the first features.
    """
    n_features, n_rows, n_classes = features.shape
    flat = features.reshape(n_features, -1)
    centre = np.concatenate([np.zeros(n_classes), prior])
    penalties = np.concatenate([np.full(n_classes, intercept_penalty), np.broadcast_to(penalty, n_features)])

    def evaluate(theta: Array) -> tuple[float, Array, Array]:
        logits = (theta[n_classes:] @ flat).reshape(n_rows, n_classes) + theta[:n_classes]
        loss, errors, probabilities = cross_entropy(logits, y, weights)
        return loss + penalties @ (theta - centre) ** 2 / 2, errors, probabilities

    theta = centre if start is None else np.concatenate([start[1], start[0], prior[len(start[0]) :]])
    (loss, errors, probabilities), before = evaluate(theta), np.inf
    for _ in range(NEWTON_STEPS):
        gradient = np.concatenate([errors.sum(axis=0), flat @ errors.ravel()]) + penalties * (theta - centre)
        if before - loss > STALE * tolerance * loss:  # after a short step, the last curvature still serves
            hessian = _curvature(features, probabilities, weights) + np.diag(penalties)
        step = solve_nonnegative(hessian, hessian @ theta - gradient, n_classes if nonnegative else len(theta)) - theta
        before = loss
        for length in STEP_LENGTHS:
            if (trial := evaluate(theta + length * step))[0] <= loss:
                theta, (loss, errors, probabilities) = theta + length * step, trial
                break
        if before - loss <= tolerance * loss:
            break
    return theta[n_classes:], theta[:n_classes]
