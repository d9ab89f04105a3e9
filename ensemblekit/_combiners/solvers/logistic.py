"""Penalised multinomial logistic regression.

It has its own Newton solver because SciPy's L-BFGS-B takes 20% to 40% longer for `stack` and `confidence`. Arrays
have their classes before their rows, as NumPy is slow along a short last axis.
"""

import numpy as np

from ensemblekit._combiners.solvers.least_squares import solve_nonnegative
from ensemblekit._combiners.solvers.newton import MAX_NEWTON_STEPS, STEP_LENGTHS
from ensemblekit._combiners.solvers.subsampling import systematic_sample
from ensemblekit._utils.arrays import Array, batch_slices, floored_log

HESSIAN_SAMPLE_CELLS = 20_000  # rows times classes that a Hessian reads; the gradient always reads every row
HESSIAN_CHUNK_CELLS = 2**17
WARM_START_CELLS = 50_000
SMALL_GAIN = 30  # in tolerances: after a step that gains less, the last Hessian is used again


def softmax(logits: Array) -> Array:
    """Probabilities from (..., classes) logits."""
    return softmax_in_place(np.array(logits.T, order="C")).T


def softmax_in_place(logits: Array) -> Array:
    """Turn (classes, ...) logits into probabilities."""
    logits -= np.maximum.reduce(logits)
    np.exp(logits, out=logits)
    logits /= np.add.reduce(logits)
    return logits


class CrossEntropy:
    """The summed log loss of one target, as a function of (classes, rows) logits."""

    def __init__(self, y: Array, weights: Array, n_classes: int) -> None:
        self.weights = weights
        self.true_cells = y * np.intp(len(y)) + np.arange(len(y))
        self.weighted_truth = np.zeros((n_classes, len(y)))
        self.weighted_truth.put(self.true_cells, weights)

    def __call__(self, logits: Array) -> tuple[float, Array, Array]:
        """The loss, its gradient in the logits, and the probabilities, which overwrite the logits."""
        proba = softmax_in_place(logits)
        gradient = proba * self.weights
        gradient -= self.weighted_truth
        loss = -(self.weights @ floored_log(proba.take(self.true_cells), 1e-300))
        return loss, gradient, proba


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

    `features` is (features, classes, rows), and each has one coefficient for all classes. The summed log loss is
    penalised by ``penalty * (coefficients - prior)**2 / 2``, and likewise for the intercepts around 0. It stops when
    a step gains less than the share `tolerance` of that sum. `start` is the fit of a model with the first features.
    """
    n_features, n_classes, n_rows = features.shape
    flat = features.reshape(n_features, -1)
    # A vector of parameters holds the intercepts, and then the coefficients.
    prior_params = np.concatenate([np.zeros(n_classes), prior])
    penalties = np.concatenate([np.full(n_classes, intercept_penalty), np.broadcast_to(penalty, n_features)])
    n_free = n_classes if nonnegative else len(prior_params)

    cross_entropy = CrossEntropy(y, weights, n_classes)

    def evaluate(params: Array) -> tuple[float, Array, Array]:
        logits = (params[n_classes:] @ flat).reshape(n_classes, n_rows)
        logits += params[:n_classes, None]
        loss, errors, proba = cross_entropy(logits)
        return loss + penalties @ (params - prior_params) ** 2 / 2, errors, proba

    params = prior_params
    n_first = max(WARM_START_CELLS // n_classes, 20 * n_features)
    if start is None and n_rows > 4 * n_first:  # the first steps need only a sample
        rows, counts = systematic_sample(weights, n_first)
        sample = features.take(rows, axis=2), y[rows], counts * weights.mean()
        start = fit_logistic(*sample, prior, penalty, intercept_penalty, nonnegative)
    if start is not None:
        coefficients, intercepts = start
        params = np.concatenate([intercepts, coefficients, prior[len(coefficients) :]])
    loss, errors, proba = evaluate(params)
    previous_loss = np.inf
    for _ in range(MAX_NEWTON_STEPS):
        gradient = np.concatenate([errors.sum(axis=1), flat @ errors.ravel()])
        gradient += penalties * (params - prior_params)
        if previous_loss - loss > SMALL_GAIN * tolerance * loss:
            hessian = log_loss_hessian(features, proba, weights) + np.diag(penalties)
        step = solve_nonnegative(hessian, hessian @ params - gradient, n_free) - params
        previous_loss = loss
        for length in STEP_LENGTHS:
            candidate = params + length * step
            new_loss, new_errors, new_proba = evaluate(candidate)
            if new_loss <= loss:
                params = candidate
                loss = new_loss
                errors = new_errors
                proba = new_proba
                break
        if previous_loss - loss <= tolerance * loss:
            break
    return params[n_classes:], params[:n_classes]


def shared_curvature(proba: Array) -> Array:
    """One curvature of each row's log loss, to stand for all directions of its logits. For two classes it is exact.

    With more, that along the row's own errors is too high for rows that confuse other classes, and the mean over all
    directions is too low. This is their geometric mean.
    """
    squares = np.einsum("cr,cr->r", proba, proba)
    cubes = np.einsum("cr,cr,cr->r", proba, proba, proba)
    return np.sqrt(np.maximum(squares - 2 * cubes + squares**2, 0) / max(len(proba) - 1, 1))


def uncertain_rows(proba: Array, weights: Array, size: int) -> tuple[Array | None, Array]:
    """A sample to compute a Hessian from, None for all rows, and its weights. It prefers uncertain rows."""
    if len(weights) <= size:
        return None, weights
    impurity = np.maximum(1 - np.einsum("cr,cr->r", proba, proba), 1e-10)
    rows, counts = systematic_sample(weights * impurity, size)
    return rows, counts / impurity[rows] * (weights @ impurity / size)


def log_loss_hessian(features: Array, proba: Array, weights: Array) -> Array:
    """The Hessian of the log loss in the intercepts and the coefficients."""
    n_features, n_classes, _ = features.shape
    rows, weights = uncertain_rows(proba, weights, max(HESSIAN_SAMPLE_CELLS // n_classes, 20 * n_features))
    hessian = np.zeros((n_classes + n_features, n_classes + n_features))
    intercept_block = hessian[:n_classes, :n_classes]
    cross_block = hessian[n_classes:, :n_classes]
    feature_block = hessian[n_classes:, n_classes:]
    chunk_rows = max(32, HESSIAN_CHUNK_CELLS // (max(n_features, 1) * n_classes))
    for chunk in batch_slices(len(weights), chunk_rows):
        values = features[..., chunk] if rows is None else features.take(rows[chunk], axis=2)
        chunk_proba = proba[:, chunk] if rows is None else proba.take(rows[chunk], axis=1)
        weighted_proba = chunk_proba * weights[chunk]
        intercept_block += np.diag(weighted_proba.sum(axis=1)) - weighted_proba @ chunk_proba.T
        if n_classes == 2:  # only the difference between the two classes' features counts
            design = values[:, 1] - values[:, 0]
            variances = weighted_proba[0] * chunk_proba[1]
            cross_block += np.outer(design @ variances, [-1, 1])
            design *= np.sqrt(variances)
        else:
            centred = values - np.einsum("fcr,cr->fr", values, chunk_proba)[:, None]
            cross_block += np.vecdot(centred, weighted_proba)
            centred *= np.sqrt(weighted_proba)
            design = centred.reshape(n_features, chunk_proba.size)
        feature_block += design @ design.T
    hessian[:n_classes, n_classes:] = cross_block.T
    return hessian
