"""Finding the weights on the simplex whose mean has the least loss."""

from collections.abc import Callable
from functools import reduce
from typing import Literal

import numpy as np
from scipy.special import xlogy

from ensemblekit._combiners.solvers.least_squares import (
    JITTER,
    NEWTON_STEPS,
    STEP_LENGTHS,
    chunks,
    gram,
    solve_on_simplex,
)
from ensemblekit._combiners.solvers.subsampling import systematic_sample
from ensemblekit._combiners.voting import inverse_weights, mean, zero_absent
from ensemblekit._data.outputs import per_row, true_class_proba
from ensemblekit._metrics.definitions import FLOOR, Metric
from ensemblekit._utils.arrays import ALL, Array, Rows, floored_log, weighted_sum

Loss = Literal["log", "squared", "absolute"]
LOSSES: dict[str | None, Loss] = {"log_loss": "log", "mae": "absolute"}
LOSSES |= dict.fromkeys(["rmse", "r2", "brier"], "squared")
SEARCH_STEPS = (0.5, 0.5, 0.25, 0.25, 0.1, 0.1, 0.04)
WARM_UP_ROWS = 10_000


def simplex_weights(
    predictions: Array,
    y: Array,
    present: Array,
    row_weights: Array,
    loss: Loss,
    shrinkage: float = 0.0,
    tolerance: float = 1e-7,
) -> Array:
    """The weights, summing to 1, with which the mean of the members present has the least loss.

    Each Gauss-Newton step is a least-squares problem on the simplex, solved exactly from its Gram matrix; squared
    loss with nobody absent needs one step. `shrinkage` adds that multiple of the weights' Kullback-Leibler divergence
    from equal ones to the negative log-likelihood of a row. That spreads weight over members that are about as good,
    and leaves a poor member next to none.
    """
    if not (seen := present.any(axis=1)).all():
        weights = np.zeros(len(present))
        weights[seen] = simplex_weights(predictions[seen], y, present[seen], row_weights, loss, shrinkage, tolerance)
        return weights
    sample = None
    if loss != "squared" and not shrinkage and len(y) > 2 * WARM_UP_ROWS and present.all():
        rows, counts = systematic_sample(row_weights, WARM_UP_ROWS)
        sample = _WeightedMean(predictions.take(rows, axis=1), y[rows], present[:, rows], counts, loss)
    problem = _WeightedMean(predictions, y, present, row_weights, loss)
    if problem.quadratic and not shrinkage:
        return solve_on_simplex(problem.gram_of_errors())
    if sample is not None:  # it takes the first steps
        start = _descend(sample, np.full(len(present), 1 / len(present)), 0, 1e-3)
        if loss == "log":
            problem.borrow_curvature(sample, start)
        return _descend(problem, 0.999 * start + 0.001 / len(start), 0, tolerance)
    own = np.array([problem.of_member(member) for member in range(len(predictions))])
    merit = inverse_weights(own, 1) if problem.complete else np.maximum(inverse_weights(own, 1), JITTER)
    if len(own) == 1 or (problem.complete and own.min() == 0):
        return merit / merit.sum()
    nat = {"log": 1, "squared": 2 * own.min(), "absolute": own.min()}[loss]
    return _descend(problem, merit / merit.sum(), shrinkage * nat, tolerance)


def _descend(problem: "_WeightedMean", weights: Array, penalty: float, tolerance: float) -> Array:
    # A weight must not reach 0 under a logarithm, or if its member may be all that a row has.
    lengths = STEP_LENGTHS * (1 if problem.complete and not penalty else 0.9)

    def evaluate(trial: Array) -> tuple[float, Array]:
        blended = problem.blend(trial)
        return problem.of_column(blended) + penalty * xlogy(trial, trial * len(trial)).sum(), blended

    value, blended = evaluate(weights)
    for step in range(NEWTON_STEPS):
        if step == 0 or not problem.quadratic:
            products = problem.gram(weights, blended, value)
        goal, before = solve_on_simplex(products + penalty * _divergence_gram(weights)), value
        if problem.curvature is not None and (weights - goal) @ products @ (weights + goal) / 2 <= tolerance * value:
            break  # trying so short a step is not worth another pass over many rows
        for length in lengths:
            if (trial := evaluate(moved := (1 - length) * weights + length * goal))[0] <= value:
                weights, (value, blended) = moved, trial
                break
        if before - value <= tolerance * value:
            break
    return weights


def _divergence_gram(weights: Array) -> Array:
    """G such that, on the simplex near `weights`, the divergence from equal weights is a constant plus ``v'Gv / 2``."""
    weights = np.maximum(weights, 1e-100)
    logs = np.log(weights)
    slopes = np.eye(len(weights)) - (weights * (1 - logs + weights @ logs))[:, None]
    return (slopes.T / weights) @ slopes


class _WeightedMean:
    """The mean loss of a weighted mean of the members present, and its quadratic approximation."""

    def __init__(self, predictions: Array, y: Array, present: Array, row_weights: Array, loss: Loss) -> None:
        self.present, self.complete, self.loss = present, bool(present.all()), loss
        self.quadratic = self.complete and loss == "squared"
        self.shares = row_weights / row_weights.sum()
        self.values, self.truth = predictions, y
        self.curvature: Array | None = None
        if loss == "log":  # only the chance of the true class counts
            self.values = true_class_proba(predictions, y)
        elif predictions.ndim == 3 and predictions.shape[2] == 2:
            self.values = predictions[..., 1]
        elif predictions.ndim == 3:
            self.truth = np.eye(predictions.shape[2])[y]

    def of_column(self, column: Array, rows: Array | slice = slice(None)) -> float:
        if self.loss == "log":
            losses = -floored_log(column, FLOOR)
        else:
            errors = column - self.truth[rows]
            losses = errors**2 / 2 if self.loss == "squared" else np.abs(errors)
        return float(np.sum(self.shares[rows] @ losses))

    def of_member(self, member: int) -> float:
        rows = slice(None) if self.complete else self.present[member]
        return max(0.0, self.of_column(self.values[member, rows], rows) / self.shares[rows].sum())

    def blend(self, weights: Array) -> Array:
        if self.complete and self.values.ndim == 2:
            return weights @ self.values
        return np.concatenate([mean(self.values[:, c], weights, self.present[:, c]) for c in chunks(self.values)])

    def gram_of_errors(self) -> Array:
        return reduce(np.add, (gram(self.values[:, c] - self.truth[c], self.shares[c]) for c in chunks(self.values)))

    def borrow_curvature(self, sample: "_WeightedMean", weights: Array) -> None:
        """Take the log loss's Hessian from a sample, once. The gradient stays exact, and so does the optimum."""
        self.curvature = gram(sample.values / np.maximum(sample.blend(weights), 1e-8), sample.shares)

    def gram(self, weights: Array, blended: Array, value: float) -> Array:
        """G such that, for v on the simplex near `weights`, the loss is a constant plus ``v'Gv / 2``."""
        if self.curvature is not None:
            slope = 1 - self.values @ (self.shares / np.maximum(blended, 1e-8))
            centring = np.eye(len(weights)) - weights[:, None]
            total = centring.T @ self.curvature @ centring + slope + slope[:, None] + 1
            if np.linalg.eigvalsh(total)[0] > 0:
                return total
            self.curvature = None  # the sample missed rows that matter
        if self.loss == "log":
            residuals, curvature = -blended, np.maximum(blended, 1e-8) ** -2.0
        else:
            residuals, curvature = blended - self.truth, np.ones(len(blended))
        if self.loss == "absolute":
            curvature = 1 / np.maximum(abs(residuals), 1e-4 * abs(value) + 1e-100)
        total = np.zeros((len(weights), len(weights)))
        for chunk in chunks(self.values):
            slopes = self.values[:, chunk] - blended[chunk]
            if not self.complete:
                present = self.present[:, chunk]
                slopes = np.where(per_row(present, slopes), slopes / per_row(weights @ present, slopes), 0)
            slopes += residuals[chunk]
            total += gram(slopes, self.shares[chunk] * curvature[chunk])
        return total


def loss_on(y: Array, weights: Array, metric: Metric, weighted: bool) -> Callable[[Array], float]:
    """A column's loss on a sample of rows. `weighted` says whether the user gave weights, or only sampling did."""
    rows: Rows = ALL
    used: Array | None = weights
    if not weighted and not metric.built_in:  # a scorer may take no weights, so rows are repeated instead
        rows, used = np.repeat(*systematic_sample(weights, len(y))), None

    def loss(column: Array) -> float:
        try:
            return metric.loss(y[rows], column[rows], used)
        except ValueError:  # a trial may leave the metric's domain, as a negative number does under a logarithm
            return np.inf

    return loss


def search_simplex(predictions: Array, present: Array, weights: Array, loss: Callable[[Array], float]) -> Array:
    """Improve the weights for any loss of their mean, by ever shorter moves towards and away from each member."""
    values, plain = zero_absent(predictions, present), mean(predictions, None, present)
    least = 0 if values.ndim == 3 else -np.inf  # taking a member out must not round a probability below 0

    def loss_of(total: Array, masses: Array) -> float:
        masses = per_row(masses, values)
        return loss(np.divide(total, masses, out=plain.copy(), where=masses > JITTER))

    total, masses = weighted_sum(weights, values), weights @ present
    best = loss_of(total, masses)
    for step in SEARCH_STEPS:
        for member in np.argsort(-weights, kind="stable"):
            for change in (step / (1 - step), -min(step, weights[member])):
                trial = weights + change * (np.arange(len(weights)) == member)
                if change and trial.any():
                    value = loss_of((total + change * values[member]).clip(least), masses + change * present[member])
                    if value < best - 1e-12 * abs(value):
                        weights, best = trial / trial.sum(), value
                        total, masses = weighted_sum(weights, values), weights @ present
    return weights
