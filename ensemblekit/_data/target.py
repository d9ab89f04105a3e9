"""Encoding the user's target as class positions or floats, and decoding predictions."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.classes import encode_labels, sorted_classes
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
    there are two classes, by default the last, and otherwise None.
    """

    classes: Array | None
    name: Hashable = None
    categories: pd.CategoricalDtype | None = None
    named: bool = True
    positive: int | None = None

    def __post_init__(self) -> None:
        if self.positive is None and self.n_classes == 2:
            object.__setattr__(self, "positive", 1)
        if self.classes is not None:
            object.__setattr__(self, "classes", self.classes.copy())  # the array may belong to a fitted estimator
            self.classes.flags.writeable = False

    @classmethod
    def of(cls, y: pd.Series | None, classes: Array | None, named: bool = True) -> "TargetEncoding":
        """The encoding that gives predictions the name and dtype of y."""
        if y is None:
            return cls(classes, named=named)
        if classes is not None and isinstance(y.dtype, pd.CategoricalDtype) and set(classes) <= set(y.dtype.categories):
            return cls(classes, name=y.name, categories=y.dtype)
        return cls(classes, name=y.name)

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
