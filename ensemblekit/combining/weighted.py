"""Weighted means and votes, and the base of combiners that learn a weight for each member."""

import numpy as np

from ensemblekit.columns import Array
from ensemblekit.registry import combiners


@combiners.register("mean")
def mean(predictions: Array, weights: Array | None = None, present: Array | None = None) -> Array:
    """The weighted mean of the members present: the sum rule of Kittler et al. (1998), or soft voting.

    >>> mean(np.array([[[0.9, 0.1]], [[0.8, 0.2]], [[0.4, 0.6]]]), weights=np.array([0.2, 0.2, 0.6]))
    array([[0.58, 0.42]])
    """
    weights = np.ones(len(predictions)) if weights is None else weights
    if not (used := weights != 0).all():
        result = mean(predictions[used], weights[used], None if present is None else present[used])
        if present is not None and (orphans := ~present[used].any(axis=0)).any():
            result[orphans] = mean(predictions[:, orphans], None, present[:, orphans])
        return result
    if present is None or present.all():
        return np.tensordot(weights / weights.sum(), predictions, 1)
    totals = np.tensordot(
        weights, np.where(present if predictions.ndim == 2 else present[..., None], predictions, 0), 1
    )
    with np.errstate(invalid="ignore"):
        return (totals.T / (weights @ present)).T


@combiners.register("vote", tasks="classification", takes_codes=True)
def vote(predictions: Array, weights: Array | None = None, present: Array | None = None, n_classes: int = 0) -> Array:
    """Each class's share of the members' weighted votes (Kuncheva, Combining Pattern Classifiers, ch. 4).

    A tie goes to the class with the highest mean probability, where members give one, and then to the first class.

    >>> vote(np.array([[[0.9, 0.1]], [[0.8, 0.2]], [[0.4, 0.6]]]), weights=np.array([0.2, 0.2, 0.6]))
    array([[0.4, 0.6]])
    """
    if predictions.ndim == 3:
        n_classes, predictions = predictions.shape[2], predictions.argmax(axis=2)
    n_members, n_rows = predictions.shape
    n_classes = n_classes or int(predictions.max()) + 1
    weights = np.ones(n_members) if weights is None else weights
    if present is not None and not present.all():
        predictions = np.where(present, predictions, -1)
    # One count of (row, class) pairs, with a spare place in each row for the absent members' -1.
    places = (predictions + np.arange(1, n_rows * (n_classes + 1), n_classes + 1)).ravel()
    each = None if np.ptp(weights) == 0 else np.repeat(weights, n_rows)
    tallies = np.bincount(places, each, n_rows * (n_classes + 1)).reshape(n_rows, -1)[:, 1:]
    return tallies / (tallies @ np.ones(n_classes))[:, None]


class Weighted:
    """A learned combiner whose `fit` sets `weights_`, none negative. Members of weight 0 are not refitted."""

    weights_: Array

    @property
    def used_(self) -> Array:
        return self.weights_ != 0

    def combine(self, predictions: Array, present: Array | None = None) -> Array:
        return mean(predictions, self.weights_, present)
