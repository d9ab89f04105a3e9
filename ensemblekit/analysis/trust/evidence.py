"""What is known about each row before its truth: the blend's answer, and how the members behind it stand."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from ensemblekit.columns import Array, Rows, as_codes, as_supports, is_codes, take
from ensemblekit.pool.predictions import Predictions

TIE_BREAK = 1e-6


@dataclass(frozen=True)
class Evidence:
    """An entry for each row, none without a member.

    `answer` holds class positions or numbers, and `pattern` a key shared by rows with the same members. Regression
    has `spread`; classes have the blend's `supports`, the members' plain mean (`consensus`) and `agreement`.
    """

    answer: Array
    members: Array
    pattern: Array
    spread: Array | None = None
    supports: Array | None = None
    consensus: Array | None = None
    agreement: Array | None = None

    @classmethod
    def of(cls, predictions: Predictions, rows: Rows, present: Array, column: Array, answer: Array) -> "Evidence":
        """For some rows of `predictions`, to which the other arguments are already cut."""
        members, pattern = present.sum(axis=0), pattern_keys(present)
        speaking = [(own, here) for own, here in zip(predictions.columns.values(), present) if here.any()]
        total, tally = np.zeros(column.shape), np.zeros(len(answer))
        for own, here in speaking:
            own = _cut(own, rows)
            if predictions.n_classes:
                total += _where(here, as_supports(own, predictions.n_classes))
                tally += here & (as_codes(own) == answer)
            else:  # measured from the answer, so that a target near 1e9 keeps its precision
                gap = _where(here, own - answer)
                total += gap
                tally += gap**2
        if predictions.n_classes:
            return cls(answer, members, pattern, None, column, total / members[:, None], tally / members)
        return cls(answer, members, pattern, np.sqrt(np.maximum(tally / members - (total / members) ** 2, 0)))

    def __getitem__(self, rows: Rows) -> "Evidence":
        return Evidence(**{name: take(values, rows) for name, values in vars(self).items()})  # type: ignore[arg-type]

    @property
    def oddness(self) -> Array:
        """How implausible each class is. The members' mean breaks ties, which votes have and which inflate sets."""
        assert self.supports is not None and self.consensus is not None
        return -(self.supports + TIE_BREAK * self.consensus)

    @property
    def margin(self) -> Array:
        """The lead of the predicted class over the next."""
        assert self.supports is not None
        if self.supports.shape[1] == 1:
            return self.supports[:, 0]
        rivals = self.supports.T.copy()  # reductions along short rows are slow
        rivals[self.answer, np.arange(len(self.answer))] = -np.inf
        return pick(self.supports, self.answer) - rivals.max(axis=0)


def pick(by_class: Array, classes: Array) -> Array:
    """Each row's value for one class."""
    return by_class[np.arange(len(classes)), classes]


def voices(predictions: Predictions, rows: Rows, heard: Array) -> Array:
    """Which of the members `heard` are present on each row or, if none is, which others stood in."""
    present = predictions.present[:, rows]
    return present if heard.all() else present & (heard[:, None] | ~present[heard].any(axis=0))


def pattern_keys(present: Array) -> Array:
    """A hash of each row's members. Unlike a running number, it is the same in every batch."""
    salts = np.random.default_rng(0).integers(2**64, size=len(present), dtype=np.uint64)
    keys = np.zeros(present.shape[1], np.uint64)
    for salt, here in zip(salts, present):
        keys += salt if here.all() else salt * here
    return keys


def entropy(supports: Array) -> Array:
    """In bits.

    >>> entropy(np.array([[0.5, 0.5], [1.0, 0.0]]))
    array([1., 0.])
    """
    return entr(supports) @ np.full(supports.shape[1], 1 / np.log(2))


def mean_entropy(predictions: Predictions, rows: Rows, present: Array) -> Array:
    """The doubt that the members have each by themselves. A bare label has none."""
    total = np.zeros(present.shape[1])
    for own, here in zip(predictions.columns.values(), present):
        if here.any() and not is_codes(own):
            total += _where(here, entropy(_cut(own, rows)))
    return total / present.sum(axis=0)


def _cut(column: Array, rows: Rows) -> Array:
    return column[rows] if isinstance(rows, slice) else column.take(rows, axis=0)


def _where(here: Array, values: Array) -> Array:
    return values if here.all() else np.where(here if values.ndim == 1 else here[:, None], values, 0)
