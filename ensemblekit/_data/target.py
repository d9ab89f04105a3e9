"""The way between the user's target and the kit's class positions or numbers."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.classes import encode_labels
from ensemblekit._data.validation import as_numbers
from ensemblekit._utils.arrays import Array


def encode_target(y: Array, classes: Array | None) -> Array:
    return as_numbers(y, "For regression, y") if classes is None else encode_labels(y, classes, "y").astype(np.intp)


@dataclass(frozen=True, eq=False)
class TargetEncoding:
    """How the user writes the target. `named` is false if the classes are mere column positions."""

    classes: Array | None
    name: Hashable = None
    categories: pd.CategoricalDtype | None = None
    named: bool = True

    def __post_init__(self) -> None:
        if self.classes is not None:
            object.__setattr__(self, "classes", self.classes.copy())  # they may be a fitted estimator's own
            self.classes.flags.writeable = False

    @classmethod
    def of(cls, y: pd.Series | None, classes: Array | None, named: bool = True) -> "TargetEncoding":
        if y is None:
            return cls(classes, named=named)
        categorical = isinstance(y.dtype, pd.CategoricalDtype) and classes is not None
        return cls(classes, y.name, y.dtype if categorical and set(classes) <= set(y.dtype.categories) else None)  # type: ignore[arg-type]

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
