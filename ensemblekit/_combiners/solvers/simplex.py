"""The weights on the simplex whose mean has the least log loss, squared error or absolute error."""

from functools import reduce
from typing import Literal

import numpy as np
from scipy.special import xlogy

from ensemblekit._combiners.solvers.chunking import CHUNK_CELLS, gram, row_chunks
from ensemblekit._combiners.solvers.least_squares import inverse, solve_on_simplex
from ensemblekit._combiners.solvers.leave_one_out import LeaveOneOut
from ensemblekit._combiners.solvers.newton import MAX_NEWTON_STEPS, STEP_LENGTHS
from ensemblekit._combiners.solvers.subsampling import systematic_sample
from ensemblekit._combiners.voting import inverse_weights, mean
from ensemblekit._data.outputs import PROBABILITIES, kind_of_stack, per_row, true_class_proba
from ensemblekit._metrics.definitions import FLOOR
from ensemblekit._utils.arrays import ALL, Array, Rows, floored_log, take

Loss = Literal["log", "squared", "absolute"]
# The built-in metrics that this solver minimises, and the loss of one row under each.
LOSS_OF_METRIC: dict[str | None, Loss] = {
    "log_loss": "log",
    "mae": "absolute",
    "rmse": "squared",
    "r2": "squared",
    "brier": "squared",
}
WARM_START_ROWS = 10_000
MIN_PROBA = 1e-8  # keeps the derivatives of the log loss finite


class _Objective:
    """The mean loss of a weighted mean of the members present, and its quadratic approximation."""

    def __init__(self, predictions: Array, y: Array, present: Array, row_weights: Array, loss: Loss) -> None:
        self.present = present
        self.complete = bool(present.all())
        self.loss = loss
        self.is_quadratic = self.complete and loss == "squared"
        self.row_weights = row_weights / row_weights.sum()
        self.sampled_hessian: Array | None = None
        self.values = predictions
        self.target = y
        if loss == "log":
            self.values = true_class_proba(predictions, y)
        elif kind_of_stack(predictions) is PROBABILITIES:
            n_classes = predictions.shape[2]
            if n_classes == 2:
                self.values = predictions[..., 1]
            else:
                self.target = np.eye(n_classes)[y]

    def _losses(self, values: Array, rows: Rows = ALL) -> Array:
        if self.loss == "log":
            return -floored_log(values, FLOOR)
        errors = values - self.target[rows]
        return errors**2 / 2 if self.loss == "squared" else np.abs(errors)

    def column_loss(self, column: Array, rows: Rows = ALL) -> float:
        return float((self.row_weights[rows] @ self._losses(column, rows)).sum())

    def member_losses(self) -> Array:
        """Each member's mean loss on the rows where it is present."""
        if self.values.size <= CHUNK_CELLS:
            losses = self._losses(self.values).reshape(*self.present.shape, -1).sum(axis=2)
            if self.complete:
                return np.maximum(losses @ self.row_weights, 0)
            totals = np.where(self.present, losses, 0) @ self.row_weights
            return np.fmax(totals / (self.present @ self.row_weights), 0)
        return np.array([self._member_loss(member) for member in range(len(self.values))])

    def _member_loss(self, member: int) -> float:
        rows = ALL if self.complete else self.present[member]
        total = self.column_loss(self.values[member, rows], rows)
        return max(0.0, total / self.row_weights[rows].sum())

    def blend(self, weights: Array) -> Array:
        if self.complete and kind_of_stack(self.values) is not PROBABILITIES:
            return weights @ self.values
        means = [mean(self.values[:, rows], weights, self.present[:, rows]) for rows in row_chunks(self.values)]
        return np.concatenate(means)

    def error_gram(self) -> Array:
        chunks = row_chunks(self.values)
        grams = (gram(self.values[:, rows] - self.target[rows], self.row_weights[rows]) for rows in chunks)
        return reduce(np.add, grams)

    def log_loss_hessian(self, weights: Array) -> Array:
        return gram(self.values / np.maximum(self.blend(weights), MIN_PROBA), self.row_weights)

    def quadratic_form(self, weights: Array, blended: Array, current_loss: float) -> Array:
        """G such that, for v on the simplex near `weights`, the loss is a constant plus ``v'Gv / 2``."""
        if self.sampled_hessian is not None:
            gradient = 1 - self.values @ (self.row_weights / np.maximum(blended, MIN_PROBA))
            centring = np.eye(len(weights)) - weights[:, None]
            form = centring.T @ self.sampled_hessian @ centring + gradient + gradient[:, None] + 1
            if np.linalg.eigvalsh(form)[0] > 0:
                return form
            self.sampled_hessian = None  # the sample missed rows that matter
        residuals, curvature = self.residuals_and_curvature(blended, current_loss)
        form = np.zeros((len(weights), len(weights)))
        for rows in row_chunks(self.values):
            slopes = self.slopes(weights, blended, rows)
            slopes += residuals[rows]
            form += gram(slopes, self.row_weights[rows] * curvature[rows])
        return form

    def slopes(self, weights: Array, blended: Array, rows: Rows = ALL) -> Array:
        """The derivatives of the blend in each member's weight."""
        slopes = self.values[:, rows] - blended[rows]
        if self.complete:
            return slopes
        present = self.present[:, rows]
        return np.where(per_row(present, slopes), slopes / per_row(weights @ present, slopes), 0)

    def loss_per_nat(self, best_loss: float) -> float:
        """How much loss equals one unit of log-likelihood, if errors are normal (squared) or Laplace (absolute)."""
        return {"log": 1, "squared": 2 * best_loss, "absolute": best_loss}[self.loss]

    def residuals_and_curvature(self, blended: Array, current_loss: float) -> tuple[Array, Array]:
        """Each row's residual and weight in the least-squares problem that approximates the loss."""
        if self.loss == "log":
            return -blended, np.maximum(blended, MIN_PROBA) ** -2.0
        residuals = blended - self.target
        if self.loss == "squared":
            return residuals, np.ones(len(blended))
        min_residual = 1e-4 * abs(current_loss) + 1e-100
        return residuals, 1 / np.maximum(abs(residuals), min_residual)


def simplex_weights(
    predictions: Array,
    y: Array,
    present: Array,
    row_weights: Array,
    loss: Loss,
    shrinkage: float = 0.0,
    tolerance: float = 1e-7,
    prior: Array | None = None,
) -> Array:
    """The weights, summing to 1, with which the mean of the members present has the least loss.

    Each Gauss-Newton step is a least-squares problem on the simplex, solved exactly from its Gram matrix; squared
    loss with no member absent needs one step. `shrinkage` adds that multiple of the weights' Kullback-Leibler
    divergence from equal ones to the negative log-likelihood of a row. That spreads weight over members that are about
    equally good, and leaves a poor member almost none. Positive `prior` weights take the place of the equal ones.
    """
    seen = np.logical_or.reduce(present, axis=1)
    if not seen.all():
        weights = np.zeros(len(present))
        weights[seen] = simplex_weights(
            predictions[seen], y, present[seen], row_weights, loss, shrinkage, tolerance, take(prior, seen)
        )
        return weights
    if loss != "squared" and not shrinkage and len(y) > 2 * WARM_START_ROWS and present.all():
        return _minimise_with_warm_start(predictions, y, present, row_weights, loss, tolerance)
    objective = _Objective(predictions, y, present, row_weights, loss)
    if objective.is_quadratic and not shrinkage:
        return solve_on_simplex(objective.error_gram())

    member_losses = objective.member_losses()
    best_loss = member_losses.min()
    start = inverse_weights(member_losses, 1)
    if not objective.complete:  # any member may be the only one on some row
        start = np.maximum(start, 1e-10)
    start = start / start.sum()
    if len(start) == 1 or (objective.complete and best_loss == 0):
        return start
    return _minimise(objective, start, shrinkage * objective.loss_per_nat(best_loss), tolerance, prior)


def left_out_weights(
    predictions: Array,
    y: Array,
    present: Array,
    row_weights: Array,
    loss: Loss,
    shrinkage: float,
    weights: Array,
    leave_out: LeaveOneOut,
) -> Array:
    """From these `simplex_weights`, those that each row would get if it were left out, of shape (members, rows).

    It is for the log loss, or the squared error of numbers. The step is in the weights' logarithms, so none reaches 0.
    """
    objective = _Objective(predictions, y, present, row_weights, loss)
    penalty = shrinkage * objective.loss_per_nat(objective.member_losses().min())
    if not penalty:  # a member is perfect, and would be without any row
        return np.broadcast_to(weights[:, None], present.shape)
    blended = objective.blend(weights)
    residuals, curvature = objective.residuals_and_curvature(blended, 0)
    curvature *= objective.row_weights
    roots = np.sqrt(np.maximum(weights, 1e-100))[:, None]
    slopes = roots * objective.slopes(weights, blended)
    errors = curvature * residuals
    steps = inverse(gram(slopes, curvature) + penalty * np.eye(len(weights))) @ leave_out.totals(slopes * errors)
    shifts = np.einsum("mr,mr->r", slopes, steps)
    steps *= leave_out.lengths(curvature * shifts**2, errors * shifts) / roots
    return weights[:, None] * np.exp(steps - steps.max(axis=0))


def _minimise_with_warm_start(
    predictions: Array, y: Array, present: Array, row_weights: Array, loss: Loss, tolerance: float
) -> Array:
    """Take the first steps on a sample of the rows, and the last steps on all of them."""
    n_members = len(predictions)
    rows, counts = systematic_sample(row_weights, WARM_START_ROWS)
    on_sample = _Objective(predictions.take(rows, axis=1), y[rows], present.take(rows, axis=1), counts, loss)
    objective = _Objective(predictions, y, present, row_weights, loss)
    start = _minimise(on_sample, np.full(n_members, 1 / n_members), penalty=0, tolerance=1e-3)
    if loss == "log":  # the gradient stays exact, and so does the optimum
        objective.sampled_hessian = on_sample.log_loss_hessian(start)
    return _minimise(objective, 0.999 * start + 0.001 / n_members, penalty=0, tolerance=tolerance)


def _minimise(
    objective: _Objective, weights: Array, penalty: float, tolerance: float, prior: Array | None = None
) -> Array:
    """Gauss-Newton steps from `weights`. `penalty` multiplies their divergence from `prior`, or from equal weights."""
    inverse_prior = len(weights) if prior is None else prior.sum() / prior
    lengths = STEP_LENGTHS
    if penalty or not objective.complete:
        # A weight must not reach 0 under a logarithm, or if its member may be the only one on a row.
        lengths = STEP_LENGTHS * 0.9

    def evaluate(candidate: Array) -> tuple[float, Array]:
        blended = objective.blend(candidate)
        divergence = xlogy(candidate, candidate * inverse_prior).sum()
        return objective.column_loss(blended) + penalty * divergence, blended

    loss, blended = evaluate(weights)
    for step in range(MAX_NEWTON_STEPS):
        if step == 0 or not objective.is_quadratic:
            form = objective.quadratic_form(weights, blended, loss)
        optimum = solve_on_simplex(form + penalty * _divergence_form(weights, inverse_prior))
        if objective.sampled_hessian is not None:
            expected_gain = (weights - optimum) @ form @ (weights + optimum) / 2
            if expected_gain <= tolerance * loss:  # too little to pay for another pass over many rows
                break
        previous_loss = loss
        for length in lengths:
            candidate = (1 - length) * weights + length * optimum
            new_loss, new_blended = evaluate(candidate)
            if new_loss <= loss:
                weights = candidate
                loss = new_loss
                blended = new_blended
                break
        if previous_loss - loss <= tolerance * loss:
            break
    return weights


def _divergence_form(weights: Array, inverse_prior: Array | int) -> Array:
    """G such that, on the simplex near `weights`, the divergence from the prior is a constant plus ``v'Gv / 2``."""
    weights = np.maximum(weights, 1e-100)
    logs = np.log(weights * inverse_prior)
    offsets = weights * (1 - logs + weights @ logs)
    slopes = np.eye(len(weights)) - offsets[:, None]
    return (slopes.T / weights) @ slopes
