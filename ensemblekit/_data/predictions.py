"""The members' columns, and the shapes in which combiners read them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ensemblekit._data.outputs import (
    LABELS,
    NUMBERS,
    PROBABILITIES,
    OutputKind,
    as_codes,
    as_supports,
    code_type,
    kind_of,
    presence,
)
from ensemblekit._utils.arrays import ALL, Array, Rows, select_rows


@dataclass(frozen=True, eq=False)
class Predictions:
    """A read-only column for each member, so that selecting and joining members copies nothing.

    `n_classes` is 0 for regression. `margins` holds the decision function of members that give hard labels and have
    one; only `features` reads it.
    """

    columns: Mapping[str, Array]
    n_classes: int
    margins: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for column in (*self.columns.values(), *self.margins.values()):
            column.flags.writeable = False

    @classmethod
    def of(cls, outputs: Mapping[str, tuple[Array, Array | None]], n_classes: int) -> "Predictions":
        """From each member's (column, margins)."""
        margins = {name: margin for name, (_, margin) in outputs.items() if margin is not None}
        return cls({name: column for name, (column, _) in outputs.items()}, n_classes, margins)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.columns.values())))

    @cached_property
    def kind(self) -> OutputKind:
        """Numbers, labels if every member gives labels, or else probabilities."""
        if not self.n_classes:
            return NUMBERS
        if all(kind_of(column) is LABELS for column in self.columns.values()):
            return LABELS
        return PROBABILITIES

    @property
    def width(self) -> int:
        """How many floats one member's support for one row takes."""
        return max(self.n_classes, 1)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in (*self.columns.values(), *self.margins.values()))

    @cached_property
    def present(self) -> Array:
        """Booleans of shape (members, rows)."""
        present = np.empty((len(self.columns), self.n_rows), bool)
        for number, column in enumerate(self.columns.values()):
            present[number] = presence(column)
        present.flags.writeable = False
        return present

    @cached_property
    def covered(self) -> Array:
        """Which rows have a member."""
        return np.logical_or.reduce(self.present)

    @cached_property
    def complete(self) -> bool:
        """Whether the members all predict the same rows."""
        return bool((self.present == self.covered).all())

    def present_on(self, rows: Rows) -> Array:
        """A copy of `present` for some rows."""
        return self.present[:, rows].copy() if isinstance(rows, slice) else self.present.take(rows, axis=1)

    def select(self, names: Iterable[str]) -> "Predictions":
        if (names := list(names)) == self.names:
            return self
        columns = {name: self.columns[name] for name in names}
        some = Predictions(columns, self.n_classes, {n: m for n, m in self.margins.items() if n in columns})
        if "present" in vars(self):  # finding it again would read every column
            places = {name: place for place, name in enumerate(self.columns)}
            vars(some)["present"] = self.present[[places[name] for name in columns]]
            some.present.flags.writeable = False
        return some

    def join(self, other: "Predictions") -> "Predictions":
        return Predictions({**self.columns, **other.columns}, self.n_classes, {**self.margins, **other.margins})

    def supports(self, rows: Rows = ALL, members: Array | None = None) -> Array:
        """New floats of shape (members, rows) or (members, rows, classes); labels are one-hot and absent is NaN.

        With `members`, a mask, the others are absent throughout.
        """
        shape = (len(self.columns), self._count(rows), *([self.n_classes] if self.n_classes else []))
        stacked = np.empty(shape)
        for number, column in enumerate(self.columns.values()):
            if members is not None and not members[number]:
                stacked[number] = np.nan
            elif kind_of(column) is LABELS:
                np.take(self._one_hot, column[rows], axis=0, out=stacked[number], mode="wrap")
            elif isinstance(rows, slice):
                stacked[number] = column[rows]
            else:  # only the default mode would write to a buffer first
                np.take(column, rows, axis=0, out=stacked[number], mode="wrap")
        return stacked

    def true_class_proba(self, rows: Rows, y: Array) -> Array:
        """New floats of shape (members, rows): the supports for the classes `y` of these rows; absent is NaN."""
        chances, places = np.empty((len(self.columns), len(y))), np.arange(self.n_rows)[rows] * self.n_classes + y
        for own, column in zip(chances, self.columns.values()):
            if kind_of(column) is LABELS:
                own[:] = self._one_hot[column[rows], y]
            else:
                np.take(column, places, out=own, mode="wrap")
        return chances

    def codes(self, rows: Rows = ALL) -> Array:
        """New class positions of shape (members, rows); absent is -1."""
        return np.array([as_codes(select_rows(c, rows)) for c in self.columns.values()], code_type(self.n_classes))

    def features(self, rows: Rows, supports: Array) -> Array:
        """What scikit-learn's stackers feed their final estimator, from these rows' `supports`, none absent."""
        blocks = []
        for (name, column), filled in zip(self.columns.items(), supports):
            if name in self.margins:
                blocks.append(np.nan_to_num(self.margins[name][rows]))
            elif kind_of(column) is LABELS:
                blocks.append(as_codes(filled))
            else:
                blocks.append(filled[:, 1] if self.n_classes == 2 else filled)
        return np.column_stack(blocks).astype(float, copy=False)

    @cached_property
    def _one_hot(self) -> Array:
        """The supports of each code, and last those of -1."""
        return as_supports(np.append(np.arange(self.n_classes), -1), self.n_classes)

    def _count(self, rows: Rows) -> int:
        return len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
