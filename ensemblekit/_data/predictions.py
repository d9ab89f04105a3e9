"""The members' columns, and the shapes in which combiners read them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ensemblekit._data.lazy_columns import LazyColumns
from ensemblekit._data.outputs import (
    LABELS,
    NUMBERS,
    PROBABILITIES,
    OutputKind,
    as_codes,
    as_supports,
    code_type,
    column_shape,
    decisions_of,
    is_compact,
    kind_of,
    presence,
)
from ensemblekit._utils.arrays import ALL, Array, Rows, select_rows, take


@dataclass(frozen=True, eq=False)
class Predictions:
    """A read-only column for each member, so that selecting and joining members copies nothing.

    `n_classes` is 0 for regression. `margins` holds what some members give besides their column. Beside labels it is
    the decision function, which `features` reads. Beside probabilities it is the codes of the member's own `predict`,
    which `decisions` reads.

    Columns of float32 stay so in `stored`, and everything else gives them as float64. So `columns[name]` may be a new
    array: use `read` for some of its rows.
    """

    columns: Mapping[str, Array]
    n_classes: int
    margins: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for column in (*self.stored.values(), *self.margins.values()):
            column.flags.writeable = False
        if self.stored is self.columns and any(map(is_compact, self.stored.values())):
            object.__setattr__(self, "columns", LazyColumns(self.columns))

    @classmethod
    def of(cls, outputs: Mapping[str, tuple[Array, Array | None]], n_classes: int) -> "Predictions":
        """From each member's (column, margins)."""
        columns = {name: column for name, (column, _) in outputs.items()}
        margins = {name: margin for name, (_, margin) in outputs.items() if margin is not None}
        return cls(columns, n_classes, margins)

    @property
    def stored(self) -> Mapping[str, Array]:
        """The columns as they lie in memory, for saving them or passing them on."""
        return self.columns.stored if isinstance(self.columns, LazyColumns) else self.columns

    def read(self, name: str, rows: Rows) -> Array:
        """Some rows of a member's column."""
        if isinstance(self.columns, LazyColumns):
            return self.columns.read(name, rows)
        return select_rows(self.columns[name], rows)

    def converted(self, convert: Callable[[Array], Array]) -> "Predictions":
        """With a function of each row's supports in their place. It is applied to whatever is read."""
        columns = LazyColumns(self.stored, lambda column: convert(as_supports(column, self.n_classes)))
        converted = Predictions(columns, self.n_classes)
        vars(converted)["present"] = self.present
        return converted

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.stored.values())))

    @cached_property
    def kind(self) -> OutputKind:
        """Numbers, labels if every member gives labels, or else probabilities."""
        if not self.n_classes:
            return NUMBERS
        if all(kind_of(self.read(name, slice(0))) is LABELS for name in self.columns):
            return LABELS
        return PROBABILITIES

    @property
    def width(self) -> int:
        """How many floats one member's support for one row takes."""
        return max(self.n_classes, 1)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in (*self.stored.values(), *self.margins.values()))

    @cached_property
    def present(self) -> Array:
        """Booleans of shape (members, rows)."""
        present = np.empty((len(self.columns), self.n_rows), bool)
        for number, column in enumerate(self.stored.values()):
            present[number] = presence(column)
        present.flags.writeable = False
        return present

    @cached_property
    def covered(self) -> Array:
        """Which rows at least one member predicts."""
        return np.logical_or.reduce(self.present)

    @cached_property
    def complete(self) -> bool:
        """Whether the members all predict the same rows."""
        return bool((self.present == self.covered).all())

    @cached_property
    def largest(self) -> dict[str, float]:
        """The largest absolute value of each member of numbers."""
        return {
            name: float(max(np.fmax.reduce(column, initial=0), -np.fmin.reduce(column, initial=0)))
            for name, column in self.stored.items()
        }

    def present_on(self, rows: Rows) -> Array:
        """A copy of `present` for some rows."""
        if isinstance(rows, slice):
            return self.present[:, rows].copy()
        if self._all_present:  # filling is many times as quick as gathering
            return np.ones((len(self.columns), len(rows)), bool)
        return self.present.take(rows, axis=1)

    def select(self, names: Iterable[str]) -> "Predictions":
        names = list(names)
        if names == self.names:
            return self
        columns: Mapping[str, Array] = {name: self.stored[name] for name in names}
        if isinstance(self.columns, LazyColumns):
            columns = LazyColumns(columns, self.columns.convert)
        margins = {name: margin for name, margin in self.margins.items() if name in columns}
        selected = Predictions(columns, self.n_classes, margins)
        if "present" in vars(self):  # pass the cached value on, as computing it reads every column
            position_of = {name: position for position, name in enumerate(self.columns)}
            vars(selected)["present"] = self.present[[position_of[name] for name in columns]]
            selected.present.flags.writeable = False
        return selected

    def join(self, other: "Predictions") -> "Predictions":
        return Predictions({**self.stored, **other.stored}, self.n_classes, {**self.margins, **other.margins})

    def supports(self, rows: Rows = ALL, members: Array | None = None, names: Collection[str] | None = None) -> Array:
        """New floats of shape (members, rows) or (members, rows, classes); labels are one-hot and absent is NaN.

        `members` is a boolean mask: the members that it leaves out are absent on every row. With `names`, the result
        has only those members.
        """
        if names is None:
            names = self.columns
        shape = column_shape(self._count_rows(rows), self.n_classes)
        stacked = np.empty((len(names), *shape))
        stored = self.stored
        is_lazy = stored is not self.columns
        for number, name in enumerate(names):
            column = stored[name]
            if members is not None and not members[number]:
                stacked[number] = np.nan
            elif is_lazy:
                stacked[number] = as_supports(self.read(name, rows), self.n_classes)
            elif kind_of(column) is LABELS:
                np.take(self._one_hot, column[rows], axis=0, out=stacked[number], mode="wrap")
            elif isinstance(rows, slice):
                stacked[number] = column[rows]
            else:  # "wrap" writes straight to `out`, where the default mode uses a buffer
                np.take(column, rows, axis=0, out=stacked[number], mode="wrap")
        return stacked

    def true_class_proba(self, rows: Rows, y: Array) -> Array:
        """New floats of shape (members, rows): the supports for the classes `y` of these rows; absent is NaN."""
        proba = np.empty((len(self.columns), len(y)))
        flat_positions = np.arange(self.n_rows)[rows] * self.n_classes + y
        for member_proba, column in zip(proba, self.columns.values()):
            if kind_of(column) is LABELS:
                member_proba[:] = self._one_hot[column[rows], y]
            else:
                np.take(column, flat_positions, out=member_proba, mode="wrap")
        return proba

    def codes(self, rows: Rows = ALL) -> Array:
        """The members' `decisions`, as a new array of shape (members, rows)."""
        return np.array([self.decisions(name, rows) for name in self.columns], code_type(self.n_classes))

    def decisions(self, name: str, rows: Rows = ALL) -> Array:
        """The class positions that a member itself predicts; absent is -1."""
        if name in self._all_decisions:
            return select_rows(self._all_decisions[name], rows)
        codes = decisions_of(self.read(name, rows), take(self.margins.get(name), rows))
        if rows is ALL:  # they are small, slow to find in probabilities, and read by many questions
            codes.flags.writeable = False
            self._all_decisions[name] = codes
        return codes

    def column_for(self, name: str, needs: OutputKind) -> Array:
        """What a metric with these needs scores a member by."""
        if needs is LABELS and name in self.margins:
            return self.decisions(name)
        return self.columns[name]

    def overrules(self, name: str) -> bool:
        """Whether a member's own label is not always its likeliest class, as with a tuned threshold."""
        return name in self.margins and bool((self.decisions(name) != as_codes(self.columns[name])).any())

    def features(self, rows: Rows, supports: Array) -> Array:
        """A meta-learner's input as in scikit-learn's stacking, from these rows' `supports` with no missing values."""
        blocks = []
        for (name, column), filled in zip(self.stored.items(), supports):
            if name in self.margins and kind_of(column) is LABELS:
                blocks.append(np.nan_to_num(self.margins[name][rows]))
            elif kind_of(column) is LABELS:
                blocks.append(as_codes(filled))
            elif self.n_classes == 2:
                blocks.append(filled[:, 1])
            else:
                blocks.append(filled)
        return np.column_stack(blocks).astype(float, copy=False)

    @cached_property
    def _all_present(self) -> bool:
        return bool(self.present.all())

    @cached_property
    def _all_decisions(self) -> dict[str, Array]:
        return {}

    @cached_property
    def _one_hot(self) -> Array:
        """The supports of each code. The last row is NaN, for the code -1."""
        return as_supports(np.append(np.arange(self.n_classes), -1), self.n_classes)

    def _count_rows(self, rows: Rows) -> int:
        if isinstance(rows, slice):
            return len(range(self.n_rows)[rows])
        return len(rows)
