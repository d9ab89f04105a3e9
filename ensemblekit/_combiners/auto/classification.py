"""The models that `auto` fits to class probabilities and to votes."""

import numpy as np
from scipy.optimize import minimize

from ensemblekit._combiners.auto.nystroem import NystroemKernel
from ensemblekit._combiners.auto.training_data import TrainingData
from ensemblekit._combiners.solvers.logistic import cross_entropy, fit_logistic, softmax
from ensemblekit._combiners.stack import SMOOTHING, evidence
from ensemblekit._utils.arrays import Array, weighted_sum

# Precisions of Gaussian priors. Logs range several times as widely as probabilities, so they are held more tightly.
ON_RULES, ON_LOGS, ON_PROBABILITIES, ON_INTERCEPTS, ON_KERNEL = 1.0, 30.0, 0.5, 5.0, 0.3
N_RULES = 2  # the sum rule and the product rule come before the members' own features
PRODUCT_FLOOR, FACTORS = 1e-6, 50  # the product of this many floors is still a normal float
KERNEL_WIDTH = 2.0
KERNEL_STEPS = 25
ON_VOTES = 2.0


class ClassificationStacks:
    """Two stacks that start from the weighted mean's logits.

    The linear one adds the members' probabilities and their logs with non-negative weights, and the product rule, which
    is exact for independent views (Kittler et al., 1998).
    The non-linear one allows negative weights, and adds kernel logistic regression on all
    the log probabilities, which can learn that one class's probability tells of another.
    """

    def __init__(self, filled: Array, mixed: Array, lesson: TrainingData) -> None:
        self.log_prior = np.log(lesson.class_prior)
        features, y, weights = self._features(filled, mixed), lesson.y, lesson.weights
        n_members, linear = len(filled), slice(N_RULES + 2 * len(filled))
        prior = (np.arange(len(features)) == 0).astype(float)
        penalty = np.repeat([ON_RULES, ON_LOGS, ON_PROBABILITIES, ON_LOGS], [N_RULES, *[n_members] * 3])[: len(prior)]
        self.linear_fit = fit_logistic(
            features[linear], y, weights, prior[linear], penalty[linear], ON_INTERCEPTS, True
        )
        self.unconstrained_fit = fit_logistic(
            features, y, weights, prior, penalty, ON_INTERCEPTS, start=self.linear_fit
        )
        self.kernel = NystroemKernel(KERNEL_WIDTH)
        bumps = self.kernel.fit_transform(_points(features, n_members))
        self.kernel.keep(_fit_correction(bumps, _logits(features, *self.unconstrained_fit), y, weights))

    def _features(self, filled: Array, mixed: Array) -> Array:
        against = filled.shape[2] > 2  # with two classes, log(1 - p) is the other class's log
        features = np.empty((N_RULES + (2 + against) * len(filled), *mixed.shape))
        own = features[N_RULES:].reshape(-1, *filled.shape)
        features[0] = np.log(mixed + 1e-4)
        np.add(filled, PRODUCT_FLOOR, out=own[0])
        products = [own[0, start : start + FACTORS].prod(axis=0) for start in range(0, len(filled), FACTORS)]
        features[1] = np.log(products).sum(axis=0) - (len(filled) - 1) * self.log_prior
        own[1] = filled
        evidence(filled, out=own[0])
        if against:
            np.subtract(1 + SMOOTHING, filled, out=own[2])
            np.log(own[2], out=own[2])
        return features

    def predict(self, filled: Array, mixed: Array) -> tuple[Array, Array]:
        features = self._features(filled, mixed)
        correction = self.kernel.predict(_points(features, len(filled)))
        return softmax(_logits(features, *self.linear_fit)), softmax(
            _logits(features, *self.unconstrained_fit) + correction
        )


def _points(features: Array, n_members: int) -> Array:
    return features[N_RULES : N_RULES + n_members].transpose(1, 0, 2).reshape(features.shape[1], -1)


def _logits(features: Array, coefficients: Array, intercepts: Array) -> Array:
    return weighted_sum(coefficients, features[: len(coefficients)]) + intercepts


def _fit_correction(bumps: Array, logits: Array, y: Array, weights: Array) -> Array:
    """Penalised multinomial regression on `bumps`, on top of given logits."""
    probabilities = softmax(logits)
    scales = ((bumps**2).T @ (probabilities * (1 - probabilities) * weights[:, None]) + ON_KERNEL) ** -0.5

    def objective(scaled: Array) -> tuple[float, Array]:  # scaled by the curvature, L-BFGS needs few steps
        coefficients = scaled.reshape(scales.shape) * scales
        loss, errors, _ = cross_entropy(logits + bumps @ coefficients, y, weights)
        gradient = (errors.T @ bumps).T + ON_KERNEL * coefficients
        return loss + ON_KERNEL * np.sum(coefficients**2) / 2, (gradient * scales).ravel()

    options = {"maxiter": KERNEL_STEPS, "ftol": 1e-4}
    result = minimize(objective, np.zeros(scales.size), jac=True, method="L-BFGS-B", options=options)
    return result.x.reshape(scales.shape) * scales


class WeightedVote:
    """A weighted vote whose tallies are logits. For independent voters the weights tend to the log odds of being
    right, which are optimal (Nitzan and Paroush, 1982); voters that copy each other share one such weight.
    """

    def __init__(self, lesson: TrainingData) -> None:
        votes = np.fmax(lesson.predictions, 0)
        even = np.full(len(votes), 1 / len(votes))
        weights, _ = fit_logistic(votes, lesson.y, lesson.weights, even, ON_VOTES, 1e12, nonnegative=True)
        self.weights = np.maximum(weights, 1e-6)  # a voter who is alone on a row still decides it

    def predict(self, votes: Array) -> Array:
        return softmax(weighted_sum(self.weights, np.fmax(votes, 0)))
