"""Weighted means with the best weights: on the simplex, or by non-negative least squares."""

import numpy as np

from ensemblekit._combiners.solvers.chunking import gram, row_chunks
from ensemblekit._combiners.solvers.least_squares import nonnegative_least_squares, scaled_cholesky
from ensemblekit._combiners.solvers.local_search import column_loss, search_simplex
from ensemblekit._combiners.solvers.simplex import LOSS_OF_METRIC, simplex_weights
from ensemblekit._combiners.solvers.subsampling import stratified_subsample
from ensemblekit._combiners.voting import WeightedMean, mean
from ensemblekit._data.lazy_stack import for_rereading
from ensemblekit._data.outputs import PROBABILITIES, kind_of_stack, per_row
from ensemblekit._metrics.metric import Metric
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array

SEARCH_ROWS = 20_000
IMPUTATION_PASSES = 3
IMPUTATION_CHUNKS = 64


@combiners.register("simplex")
class Simplex(WeightedMean):
    """The weighted mean whose weights, non-negative and summing to 1, are best for the metric.

    This is stacking with constrained weights (Breiman, 1996); for classes, it is soft voting with learned weights.

    Log loss, the Brier score, and squared and absolute error are minimised by Newton steps. Other metrics start from
    the weights for squared error and search locally, on about 20,000 rows at most. Where members are absent, the
    weights of those present are rescaled, both in fitting and in predicting.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Each member's weight, shown as ``blend.weights``.
    used_ : ndarray of bool of shape (n_members,)
        The members whose weight is not 0. Only these are refitted.

    See Also
    --------
    ensemblekit.compare : Test whether it beats the plain mean and the best member.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"high": [1.5, 2.5], "low": [-2.5, -1.5]}, y=[0.5, 1.5])
    >>> ek.blend(pool, "simplex").weights.round(3).to_dict()
    {'high': 0.75, 'low': 0.25}
    """

    only_scores = True
    reads_in_blocks = True

    def draw_rows(
        self, y: Array, present: Array, sample_weight: Array | None, metric: Metric, n_classes: int
    ) -> tuple[Array, Array] | None:
        if metric.built_in in LOSS_OF_METRIC:
            return None
        return stratified_subsample(SEARCH_ROWS, y, present, sample_weight, n_classes)

    def fit(
        self,
        predictions: Array,
        y: Array,
        present: Array,
        metric: Metric,
        sample_weight: Array | None = None,
        chances: Array | None = None,
    ) -> None:
        row_weights = np.ones(len(y)) if sample_weight is None else sample_weight
        # With so few classes the solver would read the whole of a lazy stack in every step.
        predictions = np.asarray(predictions) if metric.n_classes <= 2 else for_rereading(predictions)
        if chances is not None:
            row_weights = row_weights / chances
        if metric.built_in in LOSS_OF_METRIC:
            self.weights_ = simplex_weights(predictions, y, present, row_weights, LOSS_OF_METRIC[metric.built_in])
        else:
            start = simplex_weights(predictions, y, present, row_weights, "squared")
            loss = column_loss(y, row_weights, metric, user_weighted=sample_weight is not None)
            self.weights_ = search_simplex(predictions, present, start, loss)


@combiners.register("nnls")
class NonNegativeLeastSquares(WeightedMean):
    """The super learner: weights by non-negative least squares, without an intercept.

    This is the meta-learner of van der Laan, Polley and Hubbard (2007). For classes it fits the probabilities to the
    one-hot target. In fitting, an absent member is imputed with the weighted mean of those present, which is what the
    blend will predict.

    Parameters
    ----------
    normalise : bool, default=True
        Whether to scale the weights to sum to 1, as the SuperLearner package does.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        Each member's weight, shown as ``blend.weights``.
    used_ : ndarray of bool of shape (n_members,)
        The members whose weight is not 0. Only these are refitted.

    See Also
    --------
    ensemblekit.compare : Compare it with ``"simplex"``, which fits its weights to the metric.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"a": [0.5, 0.0], "b": [0.0, 0.5]}, y=[1.5, 0.5])
    >>> ek.blend(pool, "nnls", normalise=False).weights.round(3).to_dict()
    {'a': 3.0, 'b': 1.0}
    """

    reads_in_blocks = True

    def __init__(self, normalise: bool = True) -> None:
        self.normalise = normalise

    def fit(self, predictions: Array, y: Array, present: Array, sample_weight: Array | None = None) -> None:
        row_weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        target = y
        if kind_of_stack(predictions) is PROBABILITIES:
            target = np.eye(predictions.shape[2])[y]
        seen = present.any(axis=1)
        weights = seen / seen.sum()
        for chunks in _passes(predictions, present):
            # The Gram matrix of the target and the errors keeps its precision where that of the predictions would not.
            products = np.zeros((1 + seen.sum(), 1 + seen.sum()))
            for rows in chunks:
                values = _impute(predictions[seen, rows], present[seen, rows], weights[seen])
                products += gram(np.concatenate([target[None, rows], values - target[rows]]), row_weights[rows])
            triangle, scales = scaled_cholesky(products)
            root = triangle * scales
            solution = nonnegative_least_squares(design=root[:, :1] + root[:, 1:], target=root[:, 0])
            if solution.any():
                weights[seen] = solution
        if self.normalise:
            weights /= weights.sum()
        self.weights_ = weights

    def combine(self, predictions: Array, present: Array | None = None, n_classes: int = 0) -> Array:
        weighted_mean = super().combine(predictions, present, n_classes)
        if self.normalise:
            return weighted_mean
        return weighted_mean * self.weights_.sum()


def _passes(predictions: Array, present: Array) -> list[list[slice]]:
    """The chunks of rows that each pass reads. Early passes over a part of them find the weights to impute with."""
    chunks = list(row_chunks(predictions))
    if present.all():
        return [chunks]
    stride = max(len(chunks) // IMPUTATION_CHUNKS, 1)
    return [chunks[::stride]] * IMPUTATION_PASSES + [chunks]


def _impute(predictions: Array, present: Array, weights: Array) -> Array:
    if present.all():
        return predictions
    return np.where(per_row(present, predictions), predictions, mean(predictions, weights, present))
