"""The models that `auto` fits to class probabilities and to votes."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from ensemblekit._combiners.auto.nystroem import NystroemKernel
from ensemblekit._combiners.auto.training_data import TrainingData
from ensemblekit._combiners.solvers.chunking import gram
from ensemblekit._combiners.solvers.least_squares import whitening
from ensemblekit._combiners.solvers.leave_one_out import LeaveOneOut
from ensemblekit._combiners.solvers.logistic import (
    CrossEntropy,
    fit_logistic,
    shared_curvature,
    softmax,
    softmax_in_place,
    uncertain_rows,
)
from ensemblekit._combiners.stack import SMOOTHING, smoothed_log
from ensemblekit._utils.arrays import ALL, Array, Rows, batch_slices, weighted_sum

# Ridge penalties: the precisions of Gaussian priors on the coefficients of each kind of feature.
RULE_PENALTY = 5.0
LOG_PENALTY = 15.0  # logs range several times as widely as probabilities
PROBA_PENALTY = 0.3
INTERCEPT_PENALTY = 5.0
KERNEL_PENALTY = 0.2
VOTE_PENALTY = 2.0

N_RULES = 2  # the sum rule and the product rule
PRODUCT_FLOOR = 1e-6
PRODUCT_SIZE = 50  # the product of this many floors does not underflow
KERNEL_WIDTH = 2.0
MIN_LOG_VARIANCE = 0.05  # near-constant members vary by the luck of their fit, which the kernel must not magnify
MAX_KERNEL_STEPS = 25
PRECONDITIONER_ROWS = 2_000
MIN_VOTE = 1e-6  # a voter that is alone on a row still decides it


class ClassificationStacks:
    """Two stacks that start from the weighted mean's logits.

    The linear one adds, with non-negative weights, the members' probabilities, their logs, and the product rule, which
    is exact for independent views (Kittler et al., 1998). The non-linear one allows negative weights, and adds kernel
    logistic regression on all the log probabilities, so one class's probability can count for another class.

    `linear_fit` and `unconstrained_fit` are each a pair of coefficients and intercepts.
    """

    def fit(self, imputed: Array, blended: Array, data: TrainingData) -> Callable[[LeaveOneOut | None], list[Array]]:
        """The result gives the two stacks' columns for these rows: as they were fitted, or with each left out."""
        n_members = len(imputed)
        self.log_prior = np.log(data.class_prior)
        features = self._features(imputed, blended)
        prior = np.zeros(len(features))
        prior[0] = 1  # the weighted mean alone
        penalty = np.full(len(features), LOG_PENALTY)
        penalty[:N_RULES] = RULE_PENALTY
        n_linear = N_RULES + 2 * n_members
        penalty[N_RULES + n_members : n_linear] = PROBA_PENALTY

        linear = slice(n_linear)
        self.linear_fit = fit_logistic(
            features[linear], data.y, data.weights, prior[linear], penalty[linear], INTERCEPT_PENALTY, nonnegative=True
        )
        self.unconstrained_fit = fit_logistic(
            features, data.y, data.weights, prior, penalty, INTERCEPT_PENALTY, start=self.linear_fit
        )
        self.kernel = NystroemKernel(KERNEL_WIDTH)
        kernel_features = self.kernel.fit_transform(_kernel_points(features, n_members), MIN_LOG_VARIANCE)
        logits = _logits(features, *self.unconstrained_fit)
        loss = CrossEntropy(data.y, data.weights, len(logits))
        coefficients = _fit_correction(kernel_features, logits, loss)
        self.kernel.set_coefficients(coefficients)
        linear_logits = _logits(features, *self.linear_fit)
        nonlinear_logits = logits + (kernel_features @ coefficients).T

        def shifts(leave_out: LeaveOneOut, used: Rows, fitted: Array) -> Array:
            penalties = np.append(np.full(len(logits), INTERCEPT_PENALTY), penalty[used])
            return leave_out.of_logistic(features[used], penalties, loss, fitted)

        def own_columns(leave_out: LeaveOneOut | None) -> list[Array]:
            first = linear_logits
            second = nonlinear_logits
            if leave_out is not None:
                first = first + shifts(leave_out, np.flatnonzero(self.linear_fit[0] > 0), first)
                second = second + leave_out.of_multinomial(kernel_features.T, KERNEL_PENALTY, loss, second)
                second += shifts(leave_out, ALL, logits)
            return [softmax(first.T), softmax(second.T)]

        return own_columns

    def predict(self, imputed: Array, blended: Array) -> tuple[Array, Array]:
        """The columns of the linear and the non-linear stack."""
        features = self._features(imputed, blended)
        correction = self.kernel.predict(_kernel_points(features, len(imputed)))
        linear_logits = _logits(features, *self.linear_fit)
        nonlinear_logits = _logits(features, *self.unconstrained_fit) + correction.T
        return softmax_in_place(linear_logits).T, softmax_in_place(nonlinear_logits).T

    def _features(self, imputed: Array, blended: Array) -> Array:
        """An array of shape (features, classes, rows).

        First come the logs of the two rules, then blocks of one feature a member: log(p), p and log(1 - p). Two classes
        need no third block, because log(1 - p) is the other class's log(p).
        """
        n_members, n_rows, n_classes = imputed.shape
        n_blocks = 3 if n_classes > 2 else 2
        features = np.empty((N_RULES + n_blocks * n_members, n_classes, n_rows))
        blocks = features[N_RULES:].reshape(n_blocks, n_members, n_classes, n_rows)
        proba = blocks[1]
        proba[:] = imputed.transpose(0, 2, 1)
        features[0] = np.log(blended.T + 1e-4)
        features[1] = -(n_members - 1) * self.log_prior[:, None]
        floored = np.add(proba, PRODUCT_FLOOR, out=blocks[0])  # borrows the block, to save memory
        for members in batch_slices(n_members, PRODUCT_SIZE):
            features[1] += np.log(floored[members].prod(axis=0))
        smoothed_log(proba, out=blocks[0])
        if n_blocks == 3:
            np.subtract(1 + SMOOTHING, proba, out=blocks[2])
            np.log(blocks[2], out=blocks[2])
        return features


def _kernel_points(features: Array, n_members: int) -> Array:
    """The members' log probabilities, of shape (rows, members * classes)."""
    logs = features[N_RULES : N_RULES + n_members]
    return logs.reshape(-1, features.shape[2]).T


def _logits(features: Array, coefficients: Array, intercepts: Array) -> Array:
    return weighted_sum(coefficients, features[: len(coefficients)]) + intercepts[:, None]


def _fit_correction(kernel_features: Array, logits: Array, cross_entropy: CrossEntropy) -> Array:
    """Penalised multinomial regression on features of shape (rows, features), on top of (classes, rows) logits."""
    basis, scales = _preconditioner(kernel_features, softmax_in_place(logits.copy()), cross_entropy.weights)

    def coefficients_of(scaled: Array) -> Array:
        return basis @ (scaled.reshape(scales.shape) * scales)

    def objective(scaled: Array) -> tuple[float, Array]:
        coefficients = coefficients_of(scaled)
        loss, errors, _ = cross_entropy(np.add(logits, (kernel_features @ coefficients).T, order="C"))
        shrinkage = KERNEL_PENALTY * coefficients
        gradient = kernel_features.T @ errors.T + shrinkage  # BLAS is quicker with the wide side first
        return loss + np.vdot(shrinkage, coefficients) / 2, (basis.T @ gradient * scales).ravel()

    options = {"maxiter": MAX_KERNEL_STEPS, "ftol": 1e-4}
    result = minimize(objective, np.zeros(scales.size), jac=True, method="L-BFGS-B", options=options)
    return coefficients_of(result.x)


def _preconditioner(kernel_features: Array, proba: Array, weights: Array) -> tuple[Array, Array]:
    """A basis for the coefficients, and their scales in each class, in which L-BFGS needs few steps."""
    rows, weights = uncertain_rows(proba, weights, PRECONDITIONER_ROWS)
    if rows is not None:
        kernel_features = kernel_features[rows]
        proba = proba[:, rows]
    ridge = KERNEL_PENALTY * np.eye(kernel_features.shape[1])
    basis = whitening(gram(kernel_features.T, weights * shared_curvature(proba)) + ridge)
    curvatures = (proba * (1 - proba) * weights) @ (kernel_features @ basis) ** 2
    curvatures += KERNEL_PENALTY * np.einsum("fb,fb->b", basis, basis)
    return basis, curvatures.T**-0.5


class WeightedVote:
    """A weighted vote of one-hot labels, whose tallies are logits.

    For independent voters the weights tend to the log odds of being right, which are optimal (Nitzan and Paroush,
    1982). Voters that copy each other share one such weight. `data` holds the voters in the mask `members`.
    """

    def __init__(self, data: TrainingData, members: Array) -> None:
        votes = np.fmax(data.predictions.transpose(0, 2, 1), 0, order="C")  # an absent member's NaN becomes no vote
        equal_weights = np.full(len(votes), 1 / len(votes))
        no_intercepts = 1e12
        weights, _ = fit_logistic(
            votes, data.y, data.weights, equal_weights, VOTE_PENALTY, intercept_penalty=no_intercepts, nonnegative=True
        )
        self.weights = np.full(len(members), MIN_VOTE)
        self.weights[members] = np.maximum(weights, MIN_VOTE)

    def predict(self, votes: Array) -> Array:
        return softmax(weighted_sum(self.weights, np.fmax(votes, 0)))
