"""The columns of whatever X is."""

from typing import Any

import numpy as np
import pandas as pd

from ensemblekit.columns import Array


def count_columns(X: Any) -> int:
    shape = X.shape if hasattr(X, "shape") else (len(X), *np.shape(X[0])) if isinstance(X, list | tuple) else ()
    if len(shape) < 2:
        raise ValueError(
            f"X is a {type(X).__name__} without columns to sample. Sample rows only, or make the bag's input a table."
        )
    return shape[1]


def take_columns(X: Any, columns: Array | None) -> Any:
    """Columns by position, in the type of X; None is all."""
    if columns is None:
        return X
    if isinstance(X, pd.DataFrame):
        return X.take(columns, axis=1)
    return [[row[column] for column in columns] for row in X] if isinstance(X, list | tuple) else X[:, columns]
