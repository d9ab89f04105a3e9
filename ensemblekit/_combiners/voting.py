"""Weighted means and votes, and the base class of combiners that learn a weight for each member."""

from __future__ import annotations

import numpy as np

from ensemblekit._data.outputs import LABELS, PROBABILITIES, kind_of_stack, true_class_proba, zero_rows
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, weighted_sum

MAX_CLASSES_TO_SCAN = 30  # up to here, one pass for each class is quicker than a look-up for each vote


@combiners.register("mean", takes_codes=True)
def mean(predictions: Array, weights: Array | None = None, present: Array | None = None, n_classes: int = 0) -> Array:
    """The weighted mean of the members present, also called soft voting.

    Use it when the members are about equally good, or when there are too few rows to learn weights from. It is the
    sum rule of Kittler et al. (1998).

    Parameters
    ----------
    predictions : ndarray of shape (members, rows) or (members, rows, classes)
        The members' numbers or probabilities. A blend passes them.
    weights : ndarray of shape (members,), optional
        The members' weights, equal by default. `ek.blend` also takes a list, or a dict by member.
    present : ndarray of shape (members, rows), optional
        Which members predict which rows. By default, all do. A blend passes it.
    n_classes : int, default=0
        With a number of classes, integers are class positions, and their mean is each class's share of the vote.

    Returns
    -------
    ndarray of shape (rows,) or (rows, classes)
        The mean of each row.

    See Also
    --------
    vote : Count the members' labels.
    median : Resist members that are sometimes far off.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"a": [0.1], "b": [0.2], "c": [0.6]}, task="classification")
    >>> ek.blend(pool, "mean", weights=[1, 1, 3]).predict_proba().round(2)
          0     1
    0  0.58  0.42
    """
    if n_classes and kind_of_stack(predictions) is LABELS:
        return _mean_of_codes(predictions, weights, present, n_classes)
    if weights is None:
        weights = np.ones(len(predictions))
    if not weights.all():
        return _mean_of_used(predictions, weights, present)
    if (weights == weights[0]).all():  # so that the mean of 7, 4 and 4 is exactly 5
        weights = np.ones(len(weights))
    if present is None or present.all():
        return weighted_sum(weights, predictions) / weights.sum()
    totals = weighted_sum(weights, zero_absent(predictions, present))
    with np.errstate(invalid="ignore"):
        return (totals.T / (weights @ present)).T


def _mean_of_used(predictions: Array, weights: Array, present: Array | None) -> Array:
    """The mean without the members of weight 0. On a row that has only such members, it is their plain mean."""
    used = weights != 0
    if present is None:
        return mean(predictions[used], weights[used])
    result = mean(predictions[used], weights[used], present[used])
    uncovered = ~present[used].any(axis=0)
    if uncovered.any():
        result[uncovered] = mean(predictions[:, uncovered], present=present[:, uncovered])
    return result


@combiners.register("vote", tasks="classification", takes_codes=True)
def vote(
    predictions: Array,
    weights: Array | None = None,
    present: Array | None = None,
    n_classes: int = 0,
    decisions: Array | None = None,
) -> Array:
    """Each class's share of the members' weighted votes, also called hard or majority voting.

    Use it when the members give only labels (Kuncheva, Combining Pattern Classifiers, ch. 4). In a blend, a tie goes to
    the class with the highest mean probability, if members give one, and then to the first class.

    Parameters
    ----------
    predictions : ndarray of shape (members, rows) or (members, rows, classes)
        The members' class positions, with -1 for absent, or their probabilities.
    weights : ndarray of shape (members,), optional
        The members' weights, equal by default. `ek.blend` also takes a list, or a dict by member.
    present : ndarray of shape (members, rows), optional
        Which members predict which rows. By default, all do. A blend passes it.
    n_classes : int, default=0
        The number of classes. With 0, it is read from the predictions.
    decisions : ndarray of shape (members, rows), optional
        The class positions from each member's own ``predict``, by default its likeliest class. A blend passes them.

    Returns
    -------
    ndarray of shape (rows, classes)
        The shares of the vote, which sum to 1 on each row.

    See Also
    --------
    mean : Average the members' probabilities.
    borda : Use each member's whole ranking of the classes.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"a": ["cat"], "b": ["cat"], "c": ["dog"]})
    >>> ek.blend(pool, "vote", weights=[1, 1, 3]).predict_proba().round(2)
       cat  dog
    0  0.4  0.6
    """
    codes = predictions
    if kind_of_stack(predictions) is PROBABILITIES:
        n_classes = predictions.shape[2]
        codes = predictions.argmax(axis=2) if decisions is None else decisions
    if not n_classes:
        n_classes = int(codes.max()) + 1
    if present is not None and not present.all():
        codes = np.where(present, codes, -1)

    if weights is not None and np.ptp(weights) != 0:
        tallies = _add_up_votes(codes, weights, n_classes)
    elif n_classes > MAX_CLASSES_TO_SCAN:
        tallies = _add_up_votes(codes, np.ones(len(codes)), n_classes)
    else:
        tallies = _count_votes(codes, n_classes)
    shares = tallies.astype(float, copy=False)
    shares /= tallies.sum(axis=0, dtype=tallies.dtype).astype(float)
    return shares.T


def _count_votes(codes: Array, n_classes: int) -> Array:
    """How many members vote for each class, of shape (classes, rows), in the smallest integers that hold it."""
    dtype = np.min_scalar_type(len(codes))
    return np.array([(codes == code).view(np.uint8).sum(axis=0, dtype=dtype) for code in range(n_classes)])


def _add_up_votes(codes: Array, weights: Array, n_classes: int) -> Array:
    """The total weight of the members that vote for each class, of shape (classes, rows)."""
    n_rows = codes.shape[1]
    rows = np.arange(n_rows)
    tallies = np.zeros((n_classes + 1, n_rows))  # a spare last class takes the absent members' -1
    for member_codes, weight in zip(codes, weights):
        np.add.at(tallies.reshape(-1), member_codes * np.intp(n_rows) + rows, weight)
    return tallies[:-1]


def _mean_of_codes(predictions: Array, weights: Array | None, present: Array | None, n_classes: int) -> Array:
    with np.errstate(invalid="ignore"):
        shares = vote(predictions, weights, present, n_classes)
    uncovered = np.isnan(shares[:, 0])  # the rows that have only members of weight 0
    if uncovered.any():
        shares[uncovered] = vote(predictions[:, uncovered], n_classes=n_classes)
    return shares


def mean_by_row(predictions: Array, weights: Array, present: Array) -> Array:
    """The mean under weights of shape (members, rows). Where no member present has any weight, it is the plain mean."""
    weights = np.where(present, weights, 0.0)
    weights += present & ~weights.any(axis=0)
    weights /= weights.sum(axis=0)
    return np.einsum("mr,mr...->r...", weights, zero_absent(predictions, present))


def zero_absent(predictions: Array, present: Array) -> Array:
    """The predictions with 0 for absent members, ready to be summed."""
    if present.all():
        return predictions
    if kind_of_stack(predictions) is not PROBABILITIES:
        return np.where(present, predictions, 0)
    return zero_rows(predictions.copy(), ~present)


def squared_errors(predictions: Array, y: Array, present: Array) -> Array:
    """Each member's squared error on each row (the Brier score, for classes), and 0 where it is absent."""
    if kind_of_stack(predictions) is not PROBABILITIES:
        return zero_absent((predictions - y) ** 2, present)
    squared_norms = np.einsum("mrc,mrc->mr", predictions, predictions)
    brier = np.maximum(squared_norms - 2 * true_class_proba(predictions, y) + 1, 0)
    return zero_absent(brier, present)


def inverse_weights(errors: Array, power: float) -> Array:
    """`errors ** -power`, scaled so that the best member has 1. Perfect members take all the weight."""
    lowest = errors.min(axis=0)
    return np.divide(lowest, errors, out=np.ones(errors.shape), where=errors > lowest) ** power


class WeightedMean:
    """A learned combiner whose `fit` sets `weights_`, none negative. Members of weight 0 are not refitted."""

    skips_diverged = True
    weights_: Array

    @property
    def used_(self) -> Array:
        """A mask of the members that have any weight."""
        return self.weights_ != 0

    def combine(self, predictions: Array, present: Array | None = None, n_classes: int = 0) -> Array:
        return mean(predictions, self.weights_, present, n_classes)
