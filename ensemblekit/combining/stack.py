"""A regularised linear stack with one weight for each member."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ensemblekit.columns import Array
from ensemblekit.registry import combiners

SMOOTHING = 1e-3  # trees and neighbours give exact zeros


def _evidence(supports: Array) -> Array:
    return np.log(supports + SMOOTHING)


@combiners.register("stack")
class Stack:
    """Linear stacking (Wolpert, 1992; Breiman, 1996), with the weights shrunk towards the plain mean's.

    Ridge regression on the members' numbers, or logistic regression on their log probabilities. Weights may be
    negative. `alpha` is the strength of the shrinkage, in rows.
    """

    def __init__(self, alpha: float = 1.0) -> None:
        self.alpha = alpha

    def fit(self, predictions: Array, y: Array, sample_weight: Array | None = None) -> None:
        rows = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        even = np.full(len(predictions), 1 / len(predictions))
        if predictions.ndim == 2:
            centres, level = predictions @ rows / len(y), y @ rows / len(y)
            predictions -= centres[:, None]
            residuals = y - level - even @ predictions
            penalty = self.alpha * (rows @ residuals**2 / len(y)) * np.eye(len(even))
            gram = (predictions * rows) @ predictions.T
            self.weights_ = even + np.linalg.lstsq(gram + penalty, predictions @ (rows * residuals))[0]
            self.intercept_ = level - self.weights_ @ centres
            return
        evidence, truth = _evidence(predictions), np.eye(predictions.shape[2])[y]
        start = np.concatenate([even, np.zeros(predictions.shape[2])])

        def objective(theta: Array) -> tuple[float, Array]:
            logs = log_softmax(np.tensordot(theta[: len(even)], evidence, 1) + theta[len(even) :], axis=1)
            errors, shift = (np.exp(logs) - truth) * rows[:, None], theta - start
            gradient = np.concatenate([np.tensordot(evidence, errors, 2), errors.sum(axis=0)]) + self.alpha * shift
            return (self.alpha * shift @ shift / 2 - rows @ logs[np.arange(len(y)), y]) / len(y), gradient / len(y)

        theta = minimize(objective, start, jac=True, method="L-BFGS-B").x
        self.weights_, self.intercept_ = theta[: len(even)], theta[len(even) :]

    def combine(self, predictions: Array) -> Array:
        if predictions.ndim == 2:
            return self.weights_ @ predictions + self.intercept_
        return softmax(np.tensordot(self.weights_, _evidence(predictions), 1) + self.intercept_, axis=1)
