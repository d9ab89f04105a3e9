"""`RowFeatures`: what is known about each row without its target, such as how much the members agree on it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ensemblekit._blend.blend import Blend
from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES, kind_of, zero_rows
from ensemblekit._data.predictions import Predictions
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, Rows, floored_log, select_rows

TIE_BREAK = 1e-6
MAX_DEVIATION = 1e50  # of a diverged member; its fourth power does not overflow


@dataclass(frozen=True)
class RowFeatures:
    """The inputs of a `ConfidenceModel`, for rows that each have at least one member.

    Attributes
    ----------
    prediction
        The blend's class positions or numbers.
    n_members, pattern
        How many members are present, and the key from `pattern_keys` that says which.
    statistics
        For regression, the members' ``spread``. For classification, the blend's ``support`` for its prediction and
        its ``margin`` over the next class; the members' ``mean_support`` for that prediction and their ``agreement``
        with it; and the ``entropy`` of their mean.
    nonconformity
        For classification, how implausible each class is, of shape (rows, classes).
    """

    prediction: Array
    n_members: Array
    pattern: Array
    statistics: dict[str, Array]
    nonconformity: Array | None = None

    def __getitem__(self, rows: Rows) -> "RowFeatures":
        statistics = {name: values[rows] for name, values in self.statistics.items()}
        nonconformity = None
        if self.nonconformity is not None:
            nonconformity = select_rows(self.nonconformity, rows)
        return RowFeatures(self.prediction[rows], self.n_members[rows], self.pattern[rows], statistics, nonconformity)


def row_features(
    blend: Blend, predictions: Predictions, rows: Rows, present: Array, column: Array, prediction: Array
) -> RowFeatures:
    """The features of some `rows` of the members' `predictions`.

    The other arrays hold just those rows: which members count, the blend's supports or numbers, and its prediction.
    """
    n_members = present.sum(axis=0)
    members = _present_columns(predictions, rows, present)
    if predictions.kind is NUMBERS:
        statistics = {"spread": _spread(members, n_members, prediction)}
        nonconformity = None
    else:
        mean = _mean_supports(members, n_members, predictions.n_classes)
        statistics = {
            "support": take_class(column, prediction),
            "margin": _margin(column, prediction),
            "mean_support": take_class(mean, prediction),
            "agreement": _n_agreeing(predictions, rows, present, prediction) / n_members,
            "entropy": entropy(mean),
        }
        # Votes often tie, and ties make sets larger, so the members' mean breaks them.
        nonconformity = -(column + TIE_BREAK * mean)

    if blend.pool.out_of_bag:  # who is present there is random, and new rows have every member
        n_members = np.ones_like(n_members)
        pattern = np.zeros(len(prediction), np.uint64)
    else:
        pattern = pattern_keys(present)
    return RowFeatures(prediction, n_members, pattern, statistics, nonconformity)


def _spread(members: Iterator[tuple[Array, Array]], n_members: Array, prediction: Array) -> Array:
    """The members' standard deviation."""
    sums, squares = np.zeros((2, len(prediction)))
    for column, is_present in members:
        # Measured from the prediction, so that a target near 1e9 keeps its precision.
        deviation = _zero_where_absent((column - prediction).clip(-MAX_DEVIATION, MAX_DEVIATION), is_present)
        sums += deviation
        squares += deviation**2
    variance = squares / n_members - (sums / n_members) ** 2
    return np.sqrt(np.maximum(variance, 0))


def _n_agreeing(predictions: Predictions, rows: Rows, present: Array, prediction: Array) -> Array:
    """How many members themselves predict the same class as the blend."""
    n_agreeing = np.zeros(len(prediction))
    for name, is_present in zip(predictions.names, present):
        if is_present.any():
            n_agreeing += is_present & (predictions.decisions(name, rows) == prediction)
    return n_agreeing


def _mean_supports(members: Iterator[tuple[Array, Array]], n_members: Array, n_classes: int) -> Array:
    sums = np.zeros((len(n_members), n_classes))
    first_cells = np.arange(len(n_members)) * n_classes
    for column, is_present in members:
        if kind_of(column) is LABELS:
            np.add.at(sums.reshape(-1), first_cells + column, is_present.astype(float))
        else:
            sums += _zero_where_absent(column, is_present)
    return sums / n_members[:, None]


def _margin(supports: Array, prediction: Array) -> Array:
    if supports.shape[1] == 1:
        return supports[:, 0]
    other_classes = supports.T.copy()  # reductions along short rows are slow
    other_classes[prediction, np.arange(len(prediction))] = -np.inf
    return take_class(supports, prediction) - other_classes.max(axis=0)


def take_class(by_class: Array, classes: Array) -> Array:
    """Each row's value for one class."""
    return by_class[np.arange(len(classes)), classes]


def member_predictions(blend: Blend, pool: Pool) -> Predictions:
    """A pool's predictions, in the blend's order of members."""
    return pool._predictions.select(blend._fitted.names)


def counted_members(present: Array, active: Array) -> Array:
    """Which members count on each row: the `active` ones that are present or, if none is, the others that are."""
    if active.all():
        return present
    no_active_member = ~present[active].any(axis=0)
    return present & (active[:, None] | no_active_member)


def pattern_keys(present: Array) -> Array:
    """A hash of which members are present on each row. Unlike a running number, it is the same in every batch."""
    # Saved files hold these keys, so every later release must give the same ones. NumPy promises never to change the
    # raw stream of a seeded PCG64, which it does not promise for the methods of Generator.
    salts = np.random.PCG64(0).random_raw(len(present))
    keys = np.zeros(present.shape[1], np.uint64)
    for salt, is_present in zip(salts, present):
        if is_present.all():
            keys += salt
        else:
            keys += salt * is_present
    return keys


def entropy(supports: Array) -> Array:
    """Each row's entropy, in bits.

    >>> entropy(np.array([[0.5, 0.5], [1.0, 0.0]]))
    array([1., 0.])
    """
    return 0.0 - np.einsum("rc,rc->r", supports, floored_log(supports, 1e-300)) / np.log(2)  # never -0.0


def mean_entropy(predictions: Predictions, rows: Rows, present: Array) -> Array:
    """The mean of the members' entropies. A hard label has an entropy of 0."""
    total = np.zeros(present.shape[1])
    for column, is_present in _present_columns(predictions, rows, present):
        if kind_of(column) is not LABELS:
            total += _zero_where_absent(entropy(column), is_present)
    return total / present.sum(axis=0)


def _present_columns(predictions: Predictions, rows: Rows, present: Array) -> Iterator[tuple[Array, Array]]:
    """For each member that is present on any of these rows: its column on them, and where it is present."""
    for name, is_present in zip(predictions.names, present):
        if is_present.any():
            yield predictions.read(name, rows), is_present


def _zero_where_absent(column: Array, is_present: Array) -> Array:
    if is_present.all():
        return column
    if kind_of(column) is PROBABILITIES:
        return zero_rows(column.copy(), ~is_present)
    return np.where(is_present, column, 0)
