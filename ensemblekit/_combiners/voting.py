"""Weighted means and votes, and the base of combiners that learn a weight for each member."""

import numpy as np

from ensemblekit._data.outputs import (
    LABELS,
    kind_of_stack,
    true_class_proba,
)
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, weighted_sum

FEW_CLASSES = 30  # up to here, a pass for each class is quicker than a look-up for each vote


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
    if (weights == weights[0]).all():  # so that the mean of 7, 4 and 4 is exactly 5
        weights = np.ones(len(weights))
    if present is None or present.all():
        return weighted_sum(weights, predictions) / weights.sum()
    totals = weighted_sum(weights, zero_absent(predictions, present))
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
    if (equal := np.ptp(weights) == 0) and n_classes <= FEW_CLASSES:
        small = np.min_scalar_type(n_members)
        tallies = np.array([(predictions == c).view(np.uint8).sum(axis=0, dtype=small) for c in range(n_classes)])
    else:  # a spare last class takes the absent members' -1
        tallies, rows = np.zeros((n_classes + 1, n_rows)), np.arange(n_rows)
        for codes, weight in zip(predictions, np.ones(n_members) if equal else weights):
            np.add.at(tallies.reshape(-1), codes * np.intp(n_rows) + rows, weight)
        tallies = tallies[:-1]
    shares = tallies.astype(float, copy=False)
    shares /= tallies.sum(axis=0, dtype=tallies.dtype).astype(float)
    return shares.T


def mean_or_vote(predictions: Array, weights: Array | None, present: Array | None, n_classes: int) -> Array:
    """`mean`, for combiners that take codes too."""
    if not (n_classes and kind_of_stack(predictions) is LABELS):
        return mean(predictions, weights, present)
    with np.errstate(invalid="ignore"):
        shares = vote(predictions, weights, present, n_classes)
    if (orphans := np.isnan(shares[:, 0])).any():
        shares[orphans] = vote(predictions[:, orphans], n_classes=n_classes)
    return shares


def mean_by_row(predictions: Array, weights: Array, present: Array) -> Array:
    """The mean under weights of shape (members, rows); the plain mean on rows where no member present has any."""
    weights = np.where(present, weights, 0.0)
    weights += present & ~weights.any(axis=0)
    weights /= weights.sum(axis=0)
    return np.einsum("mr,mr...->r...", weights, zero_absent(predictions, present))


def zero_absent(predictions: Array, present: Array) -> Array:
    """The predictions with 0 for absent members, ready to be summed."""
    if present.all():
        return predictions
    if predictions.ndim == 2:
        return np.where(present, predictions, 0)
    values = predictions.copy()
    values[~present] = 0
    return values


def squared_errors(predictions: Array, y: Array, present: Array) -> Array:
    """Each member's squared error on each row (Brier's, for classes), and 0 where it is absent."""
    if predictions.ndim == 2:
        return zero_absent((predictions - y) ** 2, present)
    squares = np.einsum("mrc,mrc->mr", predictions, predictions)
    return zero_absent(np.maximum(squares - 2 * true_class_proba(predictions, y) + 1, 0), present)


def inverse_weights(errors: Array, power: float) -> Array:
    """`errors ** -power`, scaled so that the best member has 1. Perfect members take all the weight."""
    least = errors.min(axis=0)
    return np.divide(least, errors, out=np.ones(errors.shape), where=errors > least) ** power


class WeightedMean:
    """A learned combiner whose `fit` sets `weights_`, none negative. Members of weight 0 are not refitted."""

    weights_: Array

    @property
    def used_(self) -> Array:
        return self.weights_ != 0

    def combine(self, predictions: Array, present: Array | None = None, n_classes: int = 0) -> Array:
        return mean_or_vote(predictions, self.weights_, present, n_classes)
