"""A regularised linear stack with one weight for each member."""

import numpy as np

from ensemblekit._combiners.diverged import usual_limits, wild_numbers
from ensemblekit._combiners.solvers.chunking import gram, row_chunks
from ensemblekit._combiners.solvers.least_squares import solve_nonnegative
from ensemblekit._combiners.solvers.logistic import fit_logistic, softmax
from ensemblekit._combiners.solvers.quantile import quantile_ridge, weighted_quantile
from ensemblekit._combiners.solvers.subsampling import stratified_subsample
from ensemblekit._data.outputs import PROBABILITIES, kind_of_stack
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, weighted_sum

SMOOTHING = 1e-3  # trees and neighbours give probabilities of exactly 0
# The size of a sample that is enough to learn one weight for each member.
MAX_CELLS = 25_000_000
MIN_SAMPLE_ROWS = 10_000
QUANTILE_ROUNDS = 20


def smoothed_log(proba: Array, out: Array | None = None) -> Array:
    """Log probabilities that stay finite."""
    smoothed = np.add(proba, SMOOTHING, out=out)
    return np.log(smoothed, out=smoothed)


@combiners.register("stack")
class Stack:
    """Linear stacking: a ridge or logistic meta-learner, shrunk towards the plain mean.

    The meta-learner is fitted to the out-of-fold predictions of the base learners (Wolpert, 1992; Breiman, 1996). It is
    ridge regression on their numbers, or logistic regression on their log probabilities, with an intercept. Weights
    may be negative, and need not sum to 1. Under the pinball metric it is quantile regression.

    An absent member is imputed with the mean of those present. So is a wild number, which lies more than ten times the
    target's range from the member's median. If members times rows times classes exceed 25 million, it learns from a
    sample of the rows.

    Parameters
    ----------
    alpha : float, default=1.0
        The strength of the shrinkage towards equal weights, 0 or more. For regression it is in units of the squared
        error of the plain mean, so it does not depend on the target's scale.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Each member's coefficient, shown as ``blend.weights``.
    intercept_ : float or ndarray of shape (n_classes,)
        The constant that is added to the prediction, or to each class's logit.

    See Also
    --------
    ensemblekit.blend : Also takes any scikit-learn estimator as the meta-learner.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> members = {"a": [1.0, 2.0, 3.0, 5.0], "b": [1.0, 0.0, 1.0, 0.0]}
    >>> pool = ek.Pool.from_predictions(members, y=[1.5, 4.5, 5.5, 10.5])
    >>> ek.blend(pool, "stack", alpha=0).weights.round(3).to_dict()
    {'a': 2.0, 'b': -1.0}
    """

    uses_all = True
    skips_diverged = True
    limits_: Array | None = None  # the lowest and highest number of each member that is not wild

    def __init__(self, alpha: float = 1.0) -> None:
        if not 0 <= alpha < np.inf:
            raise ValueError(f"alpha must be 0 or more, not {alpha}.")
        self.alpha = alpha

    def draw_rows(
        self, y: Array, present: Array, sample_weight: Array | None, n_classes: int
    ) -> tuple[Array, Array] | None:
        size = len(y)
        if n_classes:
            size = max(MAX_CELLS // (len(present) * n_classes), MIN_SAMPLE_ROWS)
        return stratified_subsample(size, y, present, sample_weight, n_classes)

    def fit(
        self,
        predictions: Array,
        y: Array,
        sample_weight: Array | None = None,
        overwrite: bool = False,
        chances: Array | None = None,
        target_quantile: float | None = None,
    ) -> None:
        if chances is not None:
            sample_weight = 1 / chances if sample_weight is None else sample_weight / chances
        row_weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        if not overwrite:  # both fits work in place
            predictions = predictions.copy()
        equal_weights = np.full(len(predictions), 1 / len(predictions))
        if kind_of_stack(predictions) is PROBABILITIES:
            self._fit_logistic(predictions, y, row_weights, equal_weights)
        else:
            self.limits_ = usual_limits(predictions, y)
            predictions = _impute_wild(predictions, self.limits_)
            if target_quantile is None:
                self._fit_ridge(predictions, y, row_weights, equal_weights)
            else:
                self._fit_quantile(predictions, y, row_weights, equal_weights, target_quantile)

    def _fit_logistic(self, predictions: Array, y: Array, row_weights: Array, prior: Array) -> None:
        n_members, n_rows, n_classes = predictions.shape
        features = predictions.reshape(n_members, n_classes, n_rows)  # the same memory, filled in member by member
        for member_features, proba in zip(features, predictions):
            smoothed_log(proba.T, out=member_features)
        alpha = max(self.alpha, 1e-6)  # the classes may be separable
        self.weights_, self.intercept_ = fit_logistic(
            features, y, row_weights, prior, penalty=alpha, intercept_penalty=alpha, tolerance=1e-6
        )

    def _fit_ridge(self, predictions: Array, y: Array, row_weights: Array, prior: Array) -> None:
        n_members, n_rows = predictions.shape
        member_means = predictions @ row_weights / n_rows
        y_mean = y @ row_weights / n_rows
        predictions -= member_means[:, None]
        residuals = y - y_mean - prior @ predictions
        mean_squared_error = row_weights @ residuals**2 / n_rows
        products = self.alpha * mean_squared_error * np.eye(n_members)
        for rows in row_chunks(predictions):
            products += gram(predictions[:, rows], row_weights[rows])
        correction = solve_nonnegative(products, predictions @ (row_weights * residuals), n_free=n_members)
        self.weights_ = prior + correction
        self.intercept_ = y_mean - self.weights_ @ member_means

    def _fit_quantile(self, predictions: Array, y: Array, row_weights: Array, prior: Array, quantile: float) -> None:
        residuals = y - prior @ predictions
        residuals -= weighted_quantile(residuals, row_weights, quantile)
        spread = np.sqrt(row_weights @ residuals**2 / len(y)) or 1.0
        centred = predictions - predictions.mean(axis=1, keepdims=True)
        features = np.vstack([np.ones(len(y)), centred / spread])
        penalty = np.full(len(features), max(self.alpha, 1e-6))
        penalty[0] = 1e-6
        coefficients = quantile_ridge(features, residuals / spread, row_weights, penalty, quantile, QUANTILE_ROUNDS)
        self.weights_ = prior + coefficients[1:]
        self.intercept_ = np.array(weighted_quantile(y - self.weights_ @ predictions, row_weights, quantile))

    def combine(self, predictions: Array) -> Array:
        if kind_of_stack(predictions) is PROBABILITIES:
            return softmax(weighted_sum(self.weights_, smoothed_log(predictions)) + self.intercept_)
        if self.limits_ is not None:
            predictions = _impute_wild(predictions, self.limits_)
        return self.weights_ @ predictions + self.intercept_


def _impute_wild(predictions: Array, limits: Array) -> Array:
    """Replace wild numbers by the mean of the row's others."""
    wild = wild_numbers(predictions, limits)
    if not wild.any():
        return predictions
    return np.where(wild, predictions.mean(axis=0, where=~wild), predictions)
