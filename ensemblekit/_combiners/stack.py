"""A regularised linear stack with one weight for each member."""

import numpy as np

from ensemblekit._combiners.solvers.least_squares import chunks, gram, solve_nonnegative
from ensemblekit._combiners.solvers.logistic import fit_logistic, softmax
from ensemblekit._combiners.solvers.subsampling import stratified_subsample
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, weighted_sum

SMOOTHING = 1e-3  # trees and neighbours give exact zeros
MOST_CELLS, FEWEST_ROWS = 25_000_000, 10_000  # ample for one weight a member


def evidence(supports: Array, out: Array | None = None) -> Array:
    """Log probabilities that stay finite."""
    smoothed = np.add(supports, SMOOTHING, out=out)
    return np.log(smoothed, out=smoothed)


@combiners.register("stack")
class Stack:
    """Linear stacking (Wolpert, 1992; Breiman, 1996), with the weights shrunk towards the plain mean's.

    Ridge regression on the members' numbers, or logistic regression on their log probabilities, with an intercept.
    Weights may be negative. An absent member counts as the mean of those present. Where members times rows times
    classes pass 25 million, it learns from a sample of the rows.

    Parameters
    ----------
    alpha
        The strength of the shrinkage. For numbers it is in units of the squared error of the plain mean, so it does
        not depend on the target's scale.

    Examples
    --------
    >>> stack = Stack(alpha=0)
    >>> stack.fit(np.array([[1.0, 2, 3, 5], [1, 0, 1, 0]]), np.array([1.0, 4, 5, 10]))
    >>> stack.weights_.round(3)
    array([ 2., -1.])
    """

    uses_all = True

    def __init__(self, alpha: float = 1.0) -> None:
        if not 0 <= alpha < np.inf:
            raise ValueError(f"alpha must be 0 or more, not {alpha}.")
        self.alpha = alpha

    def draw_rows(
        self, y: Array, present: Array, sample_weight: Array | None, n_classes: int
    ) -> tuple[Array, Array] | None:
        size = max(MOST_CELLS // (len(present) * n_classes), FEWEST_ROWS) if n_classes else len(y)
        return stratified_subsample(size, y, present, sample_weight, n_classes)

    def fit(
        self,
        predictions: Array,
        y: Array,
        sample_weight: Array | None = None,
        overwrite: bool = False,
        chances: Array | None = None,
    ) -> None:
        if chances is not None:
            sample_weight = (1 if sample_weight is None else sample_weight) / chances
        predictions = predictions if overwrite else predictions.copy()
        rows = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        even = np.full(len(predictions), 1 / len(predictions))
        if predictions.ndim == 3:
            features, alpha = evidence(predictions, out=predictions), max(self.alpha, 1e-6)  # classes may be separable
            self.weights_, self.intercept_ = fit_logistic(features, y, rows, even, alpha, alpha, tolerance=1e-6)
            return
        centres, level = predictions @ rows / len(y), y @ rows / len(y)
        predictions -= centres[:, None]
        residuals = y - level - even @ predictions
        penalty = self.alpha * (rows @ residuals**2 / len(y)) * np.eye(len(even))
        products = sum((gram(predictions[:, chunk], rows[chunk]) for chunk in chunks(predictions)), penalty)
        self.weights_ = even + solve_nonnegative(products, predictions @ (rows * residuals), n_free=len(even))
        self.intercept_ = level - self.weights_ @ centres

    def combine(self, predictions: Array) -> Array:
        if predictions.ndim == 2:
            return self.weights_ @ predictions + self.intercept_
        return softmax(weighted_sum(self.weights_, evidence(predictions)) + self.intercept_)
