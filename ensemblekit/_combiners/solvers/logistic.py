"""Penalised multinomial logistic regression."""

import numpy as np

from ensemblekit._combiners.solvers.least_squares import (
    CHUNK_CELLS,
    JITTER,
    NEWTON_STEPS,
    STALE,
    STEP_LENGTHS,
    solve_nonnegative,
)
from ensemblekit._combiners.solvers.subsampling import systematic_sample
from ensemblekit._utils.arrays import Array, batch_slices, floored_log

CURVATURE_CELLS = 20_000  # rows times classes behind a Hessian; the gradient always reads every row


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
        rows, counts = systematic_sample(weights * doubt, size)
        weights = counts / doubt[rows] * (weights @ doubt / size)
    else:
        rows = np.arange(n_rows)
    hessian = np.zeros((n_classes + len(features),) * 2)
    across, among = hessian[n_classes:, :n_classes], hessian[n_classes:, n_classes:]
    for chunk in batch_slices(len(rows), max(32, 2 * CHUNK_CELLS // features[:, 0].size)):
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
