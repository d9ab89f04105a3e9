"""Rows and columns of X, whatever kind of table it is."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from ensemblekit._data.sources import Sources, join_sources
from ensemblekit._utils.arrays import Array, Rows
from ensemblekit._utils.messages import listing
from ensemblekit._utils.types import Matrix

Features: TypeAlias = Matrix | Mapping[Any, Any] | Sources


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


def is_pandas(values: Any) -> bool:
    return isinstance(values, pd.Series | pd.DataFrame)


def as_table(X: Any, y: Any = None) -> Any:
    """X as given, unless its rows could not be picked that way. A dict of sources is joined, on the rows of y."""
    if sparse.issparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    if isinstance(X, Mapping | Sources):
        return join_sources(X, y)
    if hasattr(X, "__array__") and not hasattr(X, "__getitem__"):
        return np.asarray(X)
    if isinstance(X, str) or not hasattr(X, "__len__"):
        raise TypeError(f"X must hold a row for each case (a DataFrame, an array or a list), not a {type(X).__name__}.")
    return X


def copy_table(X: Any) -> Any:
    """Nested fits and refits come later, and must not see edits made to the user's table meanwhile."""
    return X.copy() if hasattr(X, "copy") else X


def schema_of(X: Any) -> Any:
    """What `align_columns` reads of a table: its column names, and none of its rows."""
    if isinstance(X, Sources):
        return X._schema()
    return pd.DataFrame(columns=X.columns) if isinstance(X, pd.DataFrame) else None


def align_columns(trained: Any, X: Any) -> Any:
    """New rows with the columns that training had, in its order: LightGBM, for one, goes by position."""
    if isinstance(trained, Sources) and isinstance(X, Sources):
        known = trained._schema()
        return X._edited(lambda name, table: align_columns(known[name], table) if name in known.names else table)
    if not (isinstance(trained, pd.DataFrame) and isinstance(X, pd.DataFrame)) or X.columns.equals(trained.columns):
        return X
    if not (lacking := [name for name in trained.columns if name not in X.columns]):
        return X[trained.columns] if X.columns.is_unique else X
    if X.shape[1] == trained.shape[1]:  # with another width, a member that needs those columns will say so
        others = [name for name in X.columns if name not in trained.columns]
        raise ValueError(f"The new X has the columns {listing(others)} in place of {listing(lacking)}. Rename them.")
    return X


def count_rows(X: Any) -> int:
    shape = getattr(X, "shape", None)
    return len(X if hasattr(X, "__len__") else np.asarray(X)) if shape is None else shape[0]


def index_of(X: Any) -> pd.Index:
    return X.index if is_pandas(X) or isinstance(X, Sources) else pd.RangeIndex(count_rows(X))


def take_rows(X: Any, rows: Rows) -> Any:
    """Rows by position, in the type of X."""
    if X is None:
        return None
    if isinstance(X, np.ndarray | Sources):
        return X[rows]
    return X.iloc[rows] if isinstance(rows, slice) and is_pandas(X) else _safe_indexing(X, rows)


def same_values(a: Any, b: Any) -> bool:
    """Whether two tables, or two optional arrays, hold the same."""
    if a is b or a is None or b is None:
        return a is b
    if isinstance(a, Sources) or isinstance(b, Sources):
        return type(a) is type(b) and set(a.names) == set(b.names) and all(same_values(a[n], b[n]) for n in a.names)
    if sparse.issparse(a) or sparse.issparse(b):
        return sparse.issparse(a) and sparse.issparse(b) and a.shape == b.shape and (a != b).nnz == 0
    if hasattr(a, "equals"):
        return bool(a.equals(b))
    a, b = np.asarray(a), np.asarray(b)
    return np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")
