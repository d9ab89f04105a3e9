"""Encoding the user's target as class positions or floats, and decoding predictions."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.classes import encode_labels, sorted_classes
from ensemblekit._data.positive import default_positive, given_positive
from ensemblekit._data.validation import as_numbers
from ensemblekit._utils.arrays import Array


def encode_target(y: Array, classes: Array | None) -> Array:
    """The position of each label in `classes`, or floats if there are no classes."""
    if classes is None:
        return as_numbers(y, "For regression, y")
    return encode_labels(y, classes, "y").astype(np.intp)


def extend_classes(classes: Array, *, in_model: set[Any], in_y: set[Any], n_rows: int) -> Array:
    """The classes of a fitted model and of y together. `classes` is one of the two, and is kept if it lacks none.

    Labels with nothing in common are a mistake and not further classes. They are not added, so encoding them fails.
    """
    union = in_model | in_y
    if in_model.isdisjoint(in_y) or len(union) == len(classes):
        return classes
    return sorted_classes(list(union), n_rows)


@dataclass(frozen=True, eq=False)
class TargetEncoding:
    """The target's classes, name and categorical dtype.

    `named` is false if the classes are only column positions. `positive` is the position of the positive class where
    there are two classes, by default the last, and otherwise None. `sorted_columns` says that `classes` were put in
    the target's order, which columns without headings do not follow. `lone_members` gave a single probability that
    was taken to be of the last class, as nothing said which it is of.
    """

    classes: Array | None
    name: Hashable = None
    categories: pd.CategoricalDtype | None = None
    named: bool = True
    positive: int | None = None
    positive_given: bool = False
    sorted_columns: bool = False
    lone_members: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.positive is None and self.n_classes == 2:
            object.__setattr__(self, "positive", 1)
        if self.classes is not None:
            object.__setattr__(self, "classes", self.classes.copy())  # the array may belong to a fitted estimator
            self.classes.flags.writeable = False

    @classmethod
    def of(
        cls,
        y: pd.Series | None,
        classes: Array | None,
        named: bool = True,
        positive: Any = None,
        keep_order: bool = False,
    ) -> "TargetEncoding":
        """The encoding that gives predictions the name and dtype of y. `positive` is a label.

        The sorted `classes` take the order of an ordered y, unless `keep_order` says that the user chose theirs.
        """
        encoding = cls(classes, None if y is None else y.name, named=named)
        dtype = getattr(y, "dtype", None)
        if classes is not None and isinstance(dtype, pd.CategoricalDtype) and set(classes) <= set(dtype.categories):
            encoding = replace(encoding, categories=dtype)
            if dtype.ordered and not encoding.ordered and not keep_order:
                classes = classes[np.argsort(dtype.categories.get_indexer(classes))]
                encoding = replace(encoding, classes=classes, sorted_columns=True)
        if positive is not None:
            return replace(encoding, positive=given_positive(positive, classes), positive_given=True)
        if classes is None or len(classes) != 2 or encoding.ordered:
            return encoding
        return replace(encoding, positive=default_positive(classes, None if y is None else y.to_numpy()))

    @property
    def lone(self) -> int:
        """The position of the class that a single probability is of."""
        return self.positive if self.positive_given and self.positive is not None else 1

    @property
    def column_positions(self) -> Array:
        """The position in `classes` of each column of probabilities that has no heading."""
        if self.classes is not None and self.sorted_columns:
            return np.argsort(self.classes)
        return np.arange(self.n_classes)

    def join(self, other: "TargetEncoding") -> "TargetEncoding":
        """The encoding of two pools with these classes. A positive class that was given beats one that was chosen."""
        if self.positive_given and other.positive_given and self.positive != other.positive:
            raise ValueError("The pools have different positive classes. Make both with the same positive=.")
        joined = replace(self, lone_members=self.lone_members + other.lone_members)
        if other.positive_given:
            return replace(joined, positive=other.positive, positive_given=True)
        return joined

    @property
    def n_classes(self) -> int:
        """The number of classes, or 0 for regression."""
        return 0 if self.classes is None else len(self.classes)

    @property
    def ordered(self) -> bool:
        """Whether the target is an ordered categorical, and `classes` run from its lowest to its highest."""
        if self.classes is None or self.categories is None or not self.categories.ordered:
            return False
        return bool((np.diff(self.categories.categories.get_indexer(self.classes)) > 0).all())

    def encode(self, y: Array | None) -> Array | None:
        """Labels as class positions, or numbers as floats. None stays None."""
        if y is None:
            return None
        return encode_target(y, self.classes)

    def values(self, column: Array) -> Any:
        """Class positions as labels, or a copy of numbers; NaN where absent."""
        if self.classes is None:
            return np.array(column)
        if self.categories is not None:
            positions = np.append(self.categories.categories.get_indexer(self.classes), -1)
            return pd.Categorical.from_codes(positions[column], dtype=self.categories)
        if (column < 0).any():
            return pd.api.extensions.take(self.classes, column.astype(np.intp), allow_fill=True)
        return self.classes[column]

    def series(self, column: Array, index: pd.Index) -> pd.Series:
        return pd.Series(self.values(column), index, name=self.name, copy=False)

    def frame(self, supports: Array, index: pd.Index, copy: bool) -> pd.DataFrame:
        """A column for each class. It remembers which of them `write_predictions` takes for a single probability."""
        frame = pd.DataFrame(supports, index=index, columns=self.classes, copy=copy)
        if self.positive_given:
            frame.attrs["given_positive"] = frame.columns.tolist()[self.lone]
        return frame
