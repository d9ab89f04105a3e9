"""A mixture of experts whose experts are the members."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from ensemblekit._combiners.feature_space import FeatureSpace
from ensemblekit._combiners.parameters import check_counts, check_positive
from ensemblekit._combiners.solvers.logistic import softmax
from ensemblekit._combiners.voting import mean_by_row, zero_absent
from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import true_class_proba
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, sample_rows

MAX_STEPS = 100
SMOOTHING = 1e-3  # a row that every member rules out must not sway the gate without limit
INTERCEPT = 10.0  # a large constant feature is hardly shrunk, so weak members can be dropped everywhere


@combiners.register("gated")
class Gated:
    """A softmax gate, linear in the features, gives each row its own weights (Jacobs et al., 1991).

    The members stay as they are. The gate minimises the mixture's log loss or squared error on at most `max_rows` of
    the pool's rows. `alpha` shrinks it towards weights that are the same everywhere.
    """

    def __init__(self, alpha: float = 10.0, max_rows: int = 20_000) -> None:
        check_positive(alpha=alpha)
        check_counts(max_rows=max_rows)
        self.alpha, self.max_rows = alpha, max_rows

    def fit(self, predictions: Array, y: Array, X: Any, present: Array, sample_weight: Array | None = None) -> None:
        rows = sample_rows(len(y), self.max_rows)
        predictions, y, X, present = predictions[:, rows], y[rows], take_rows(X, rows), present[:, rows]
        weights = np.ones(len(y)) if sample_weight is None else sample_weight[rows] / sample_weight[rows].mean()
        self.feature_space_ = FeatureSpace(X)
        points, shut = self._points(X), np.where(present, 0, -np.inf)
        if predictions.ndim == 2:
            outcomes = zero_absent(predictions - y, present)
            outcomes /= np.sqrt(np.mean(outcomes**2)) or 1
        else:
            outcomes = zero_absent(true_class_proba(predictions, y), present)
        outcomes, loss = np.ascontiguousarray(outcomes), _gaussian_loss if predictions.ndim == 2 else _log_loss
        units = np.sqrt(np.mean(points**2, axis=1) + self.alpha / len(y))  # the search is quickest on one scale

        def objective(theta: Array) -> tuple[float, Array]:
            slopes = theta.reshape(len(present), -1) / units
            gate = softmax((slopes @ points + shut).T).T
            mixed = np.einsum("mr,mr->r", gate, outcomes)
            value, pull = loss(mixed, weights)
            gate *= outcomes - mixed
            gradient = (gate @ (points * pull).T + self.alpha * slopes) / units
            return (value + self.alpha * np.sum(slopes**2) / 2) / len(y), gradient.ravel() / len(y)

        start = np.zeros(len(present) * len(points))
        found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": MAX_STEPS, "ftol": 1e-7})
        self.coef_ = found.x.reshape(len(present), -1) / units

    def combine(self, predictions: Array, X: Any, present: Array) -> Array:
        gate = softmax(np.where(present, self.coef_ @ self._points(X), -np.inf).T).T
        return mean_by_row(predictions, gate, present)

    def describe(self) -> str:
        return "Each row's weights come from a gate on its features."

    def _points(self, X: Any) -> Array:
        points = self.feature_space_(X)
        return np.vstack([points.T, np.full(len(points), INTERCEPT)])


def _log_loss(chances: Array, weights: Array) -> tuple[float, Array]:
    """The summed loss of the true classes' probabilities, and its slope on each row."""
    return -weights @ np.log(chances + SMOOTHING), -weights / (chances + SMOOTHING)


def _gaussian_loss(errors: Array, weights: Array) -> tuple[float, Array]:
    """The same for errors of unknown variance, so that `alpha` means the same in any unit."""
    variance = weights @ errors**2 / len(errors) + 1e-12
    return len(errors) * np.log(variance) / 2, weights * errors / variance
