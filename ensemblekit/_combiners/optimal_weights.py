"""Weighted means with the best weights: on the simplex, or by non-negative least squares."""

import numpy as np

from ensemblekit._combiners.solvers.least_squares import chunks, gram, nonnegative_least_squares, square_root
from ensemblekit._combiners.solvers.simplex import LOSSES, loss_on, search_simplex, simplex_weights
from ensemblekit._combiners.solvers.subsampling import stratified_subsample
from ensemblekit._combiners.voting import WeightedMean, mean
from ensemblekit._data.outputs import per_row
from ensemblekit._metrics.definitions import Metric
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array

SEARCH_ROWS = 20_000
REFILLS, REFILL_CHUNKS = 3, 64


@combiners.register("simplex")
class Simplex(WeightedMean):
    """The weighted mean whose weights, non-negative and summing to 1, are best for the metric (Breiman, 1996).

    Log loss, the Brier score, and squared and absolute error are minimised by Newton steps. Other metrics start from
    the weights for squared error and search locally, on about 20,000 rows at most. Where members are absent, the
    weights of those present are rescaled, in learning too.

    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"high": [1.5, 2.5], "low": [-2.5, -1.5]}, [0.5, 1.5])
    >>> ek.blend(pool, "simplex").weights.round(3).to_dict()
    {'high': 0.75, 'low': 0.25}
    """

    only_scores = True

    def draw_rows(
        self, y: Array, present: Array, sample_weight: Array | None, metric: Metric, n_classes: int
    ) -> tuple[Array, Array] | None:
        return (
            None
            if metric.built_in in LOSSES
            else stratified_subsample(SEARCH_ROWS, y, present, sample_weight, n_classes)
        )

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
        if chances is not None:
            row_weights = row_weights / chances
        self.weights_ = simplex_weights(predictions, y, present, row_weights, LOSSES.get(metric.built_in, "squared"))
        if metric.built_in not in LOSSES:
            loss = loss_on(y, row_weights, metric, weighted=sample_weight is not None)
            self.weights_ = search_simplex(predictions, present, self.weights_, loss)


@combiners.register("nnls")
class NonNegativeLeastSquares(WeightedMean):
    """The super learner (van der Laan, Polley and Hubbard, 2007): non-negative least squares, without an intercept.

    For classes it fits the probabilities to the one-hot truth. In learning, an absent member counts as the weighted
    mean of those present, which is what the blend will predict.

    Parameters
    ----------
    normalise
        Scale the weights to sum to 1, as the SuperLearner package does.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"a": [0.5, 0.0], "b": [0.0, 0.5]}, [1.5, 0.5])
    >>> ek.blend(pool, "nnls", normalise=False).weights.round(3).to_dict()
    {'a': 3.0, 'b': 1.0}
    """

    def __init__(self, normalise: bool = True) -> None:
        self.normalise = normalise

    def fit(self, predictions: Array, y: Array, present: Array, sample_weight: Array | None = None) -> None:
        row_weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        truth = y if predictions.ndim == 2 else np.eye(predictions.shape[2])[y]
        seen = present.any(axis=1)
        weights = seen / seen.sum()
        parts = list(chunks(predictions))
        some = parts[:: max(len(parts) // REFILL_CHUNKS, 1)]  # enough to tell what to fill the gaps with
        for read in [some] * (0 if present.all() else REFILLS) + [parts]:
            # The products of the truth and the errors keep their precision where those of the predictions would not.
            products = np.zeros((1 + seen.sum(), 1 + seen.sum()))
            for chunk in read:
                values, there = predictions[seen, chunk], present[seen, chunk]
                if not there.all():
                    values = np.where(per_row(there, values), values, mean(values, weights[seen], there))
                products += gram(np.concatenate([truth[None, chunk], values - truth[chunk]]), row_weights[chunk])
            root = np.multiply(*square_root(products))
            if (solution := nonnegative_least_squares(root[:, :1] + root[:, 1:], root[:, 0])).any():
                weights[seen] = solution
        self.weights_ = weights / weights.sum() if self.normalise else weights

    def combine(self, predictions: Array, present: Array | None = None, n_classes: int = 0) -> Array:
        return super().combine(predictions, present, n_classes) * (1 if self.normalise else self.weights_.sum())
