"""What is known about each row before its truth: the blend's answer, and how the members behind it stand."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from ensemblekit._data.outputs import (
    LABELS,
    as_codes,
    kind_of,
)
from ensemblekit._data.predictions import Predictions
from ensemblekit._utils.arrays import Array, Rows, select_rows

TIE_BREAK = 1e-6


@dataclass(frozen=True)
class Evidence:
    """An entry for each row, none without a member.

    `answer` holds class positions or numbers, and `pattern` a key shared by rows with the same members. The `signs`
    are by name. Regression has ``spread``. Classes have the blend's ``support`` for its answer and its ``margin`` over
    the next, the members' mean support for it (``consensus``), their ``agreement`` and the ``entropy`` of their mean;
    and `oddness`, how implausible each class is.
    """

    answer: Array
    members: Array
    pattern: Array
    signs: dict[str, Array]
    oddness: Array | None = None

    @classmethod
    def of(cls, predictions: Predictions, rows: Rows, present: Array, column: Array, answer: Array) -> "Evidence":
        """For some rows of `predictions`, to which the other arguments are already cut."""
        members, pattern = present.sum(axis=0), pattern_keys(present)
        total, tally = np.zeros(column.shape), np.zeros(len(answer))
        for own, here in _speaking(predictions, rows, present):
            if not predictions.n_classes:  # measured from the answer, so that a target near 1e9 keeps its precision
                gap = _where(here, own - answer)
                total += gap
                tally += gap**2
                continue
            tally += here & (as_codes(own) == answer)
            if kind_of(own) is LABELS:
                total[here, own[here]] += 1
            else:
                total += _where(here, own)
        if not predictions.n_classes:
            spread = np.sqrt(np.maximum(tally / members - (total / members) ** 2, 0))
            return cls(answer, members, pattern, {"spread": spread})
        mean = total / members[:, None]
        signs = {
            "support": pick(column, answer),
            "margin": _margin(column, answer),
            "consensus": pick(mean, answer),
            "agreement": tally / members,
            "entropy": entropy(mean),
        }
        # The members' mean breaks ties, which votes have and which inflate sets.
        return cls(answer, members, pattern, signs, -(column + TIE_BREAK * mean))

    def __getitem__(self, rows: Rows) -> "Evidence":
        signs = {name: values[rows] for name, values in self.signs.items()}
        oddness = None if self.oddness is None else select_rows(self.oddness, rows)
        return Evidence(self.answer[rows], self.members[rows], self.pattern[rows], signs, oddness)


def _margin(supports: Array, answer: Array) -> Array:
    if supports.shape[1] == 1:
        return supports[:, 0]
    rivals = supports.T.copy()  # reductions along short rows are slow
    rivals[answer, np.arange(len(answer))] = -np.inf
    return pick(supports, answer) - rivals.max(axis=0)


def pick(by_class: Array, classes: Array) -> Array:
    """Each row's value for one class."""
    return by_class[np.arange(len(classes)), classes]


def voices(present: Array, heard: Array) -> Array:
    """Which of the members `heard` are present on each row or, if none is, which others stood in."""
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
    for own, here in _speaking(predictions, rows, present):
        if kind_of(own) is not LABELS:
            total += _where(here, entropy(own))
    return total / present.sum(axis=0)


def _speaking(predictions: Predictions, rows: Rows, present: Array) -> Iterator[tuple[Array, Array]]:
    """Each member that has a say: its column on these rows, and where it is present."""
    return ((select_rows(own, rows), here) for own, here in zip(predictions.columns.values(), present) if here.any())


def _where(here: Array, values: Array) -> Array:
    return values if here.all() else np.where(here if values.ndim == 1 else here[:, None], values, 0)
