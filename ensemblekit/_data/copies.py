"""Copies of tables that share nothing that can be edited, down to the lists and dicts in their cells."""

from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.sources import Sources

OBJECT = np.dtype(object)
IMMUTABLE_CELLS = {str, bytes, int, float, bool, type(None), type(pd.NA), type(pd.NaT), pd.Timestamp}


def copy_cells(X: Any) -> Any:
    """Finish a copy whose cells may still be the original's, such as some rows taken by position."""
    if type(X) in (list, tuple):
        return type(X)(map(_copy_cell, X))
    if isinstance(X, Sources):
        X._values = {name: copy_cells(values) for name, values in X._values.items()}
    elif isinstance(X, pd.DataFrame):
        for position, dtype in enumerate(X.dtypes.values):
            if dtype.kind == "O" and dtype == OBJECT and _has_mutable_cells(X.iloc[:, position].to_numpy()):
                X.isetitem(position, copy_cells(X.iloc[:, position]))
    elif isinstance(X, pd.Series) and _has_mutable_cells(X):
        return pd.Series(copy_cells(X.to_numpy()), index=X.index, name=X.name, dtype=object)
    elif isinstance(X, np.ndarray) and _has_mutable_cells(X):
        return np.frompyfunc(_copy_cell, 1, 1)(X)
    return X


def _has_mutable_cells(values: Any) -> bool:
    return values.dtype == OBJECT and not set(map(type, np.asarray(values).flat)) <= IMMUTABLE_CELLS


def _copy_cell(cell: Any) -> Any:
    if type(cell) in IMMUTABLE_CELLS:
        return cell
    if type(cell) is list and set(map(type, cell)) <= IMMUTABLE_CELLS:  # many times as fast as deepcopy
        return cell.copy()
    try:
        return deepcopy(cell)
    except TypeError:  # a handle, such as an open file
        return cell
