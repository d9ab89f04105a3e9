"""Select or mask columns of any kind of table, and find the rows in which all values are missing."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemblekit._data.interchange import is_polars, like, to_pandas
from ensemblekit._data.sources import Sources
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, unknown


def resolve_columns(X: Any, columns: Any) -> list[Any]:
    """A selection as a list of keys: names of sources, labels of a DataFrame's columns, or positions in an array."""
    resolve = _resolve_in_sources if isinstance(X, Sources) else _resolve_in_table
    keys = resolve(to_pandas(X), columns)
    if not keys:
        raise ValueError(f"The view selects no column with {columns!r}. Name at least one.")
    return list(dict.fromkeys(keys))


def _resolve_in_sources(X: Sources, columns: Any) -> list[Any]:
    if callable(columns) or isinstance(columns, slice):
        return _resolve_in_table(X.to_frame(), columns)
    keys = _as_list(columns)
    if all(key in X.names for key in keys):
        return keys
    known = pd.Index([*X.names, *X[:0].to_frame()]).unique()
    if _is_mask(keys):
        return _apply_mask(known, keys)
    for key in keys:
        if key not in known:
            raise ValueError(unknown("source or column", key, known))
    return keys


def _resolve_in_table(X: Any, columns: Any) -> list[Any]:
    known = _column_keys(X)
    if callable(columns):
        columns = columns(X)
    if isinstance(columns, slice):
        if isinstance(columns.start, str) or isinstance(columns.stop, str):
            columns = known.slice_indexer(columns.start, columns.stop)
        return list(known[columns])
    keys = _as_list(columns)
    if _is_mask(keys):
        return _apply_mask(known, keys)
    has_names = isinstance(X, pd.DataFrame)
    integers_are_names = has_names and known.inferred_type == "integer"
    if not integers_are_names and all(_is_position(key, len(known)) for key in keys):
        return list(known[keys])
    for key in keys:
        if key in known:
            continue
        if has_names:
            raise ValueError(unknown("column", key, known))
        raise ValueError(f"X has no column {key!r}: it has no names, and {count(len(known), 'column')} from 0.")
    return keys


def _column_keys(X: Any) -> pd.Index:
    if isinstance(X, pd.DataFrame):
        return X.columns
    shape = X.shape if hasattr(X, "shape") else np.shape(X[:1])
    if len(shape) < 2:
        raise ValueError("X has one value a row, so there are no columns to choose. Leave out columns=.")
    return pd.RangeIndex(shape[1])


def _as_list(columns: Any) -> list[Any]:
    if isinstance(columns, set | frozenset):
        return sorted(columns)
    if pd.api.types.is_list_like(columns):
        return list(columns)
    return [columns]


def _is_position(key: Any, n_columns: int) -> bool:
    return isinstance(key, Integral) and -n_columns <= int(key) < n_columns


def _is_mask(keys: list[Any]) -> bool:
    return len(keys) > 0 and all(isinstance(key, bool | np.bool_) for key in keys)


def _apply_mask(known: pd.Index, mask: list[Any]) -> list[Any]:
    if len(mask) != len(known):
        raise ValueError(f"The mask has {count(len(mask), 'value')}, but X has {count(len(known), 'column')}.")
    return list(known[mask])


def select_columns(X: Any, keys: list[Any] | None) -> Any:
    """The resolved columns. A single source keeps the type in which it was given."""
    if keys is None:
        return X
    if isinstance(X, pd.DataFrame) or is_polars(X):
        return X[keys]
    if isinstance(X, Sources):
        if not all(key in X.names for key in keys):
            return X.to_frame()[keys]
        if len(keys) == 1:
            return X[keys[0]]
        return X.select(keys)
    if not hasattr(X, "shape"):
        X = np.asarray(X)
    return X[:, keys]


def mask_columns(X: Any, keys: list[Any]) -> Any:
    """X as if the resolved columns had not been measured: NaN, or zeros in a sparse matrix."""
    if not keys:
        return X
    if is_polars(X):
        return like(mask_columns(to_pandas(X), keys), X)
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        X[keys] = np.nan
        return X
    if isinstance(X, Sources):
        return _mask_sources(X, keys)
    kept = ~np.isin(np.arange(np.shape(X)[1]), keys)
    if sparse.issparse(X):
        return X @ sparse.diags(kept.astype(float))
    is_numeric = np.asarray(X).dtype.kind in "biuf"
    X = np.array(X, float if is_numeric else object)
    X[:, ~kept] = np.nan
    return X


def _mask_sources(X: Sources, keys: list[Any]) -> Sources:
    def mask_frame(name: Any, frame: pd.DataFrame) -> pd.DataFrame:
        return mask_columns(frame, [column for column in frame if column in keys or f"{name}.{column}" in keys])

    whole_sources = [key for key in keys if key in X.names]
    return X._masked(whole_sources)._map_frames(mask_frame)


def is_missing(values: pd.Series) -> Array:
    """Which values are missing: NaN, None or text of nothing but spaces."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        missing_categories = is_missing(values.cat.categories.to_series())
        return np.append(missing_categories, True)[values.cat.codes]  # NaN has the code -1
    missing = values.isna().to_numpy()
    if values.dtype.kind in "OU":
        blank = [isinstance(value, str) and not value.strip() for value in values.tolist()]
        return missing | np.array(blank, bool)
    return missing


def has_values(X: Any) -> Array:
    """Which rows hold anything. In a sparse matrix all do: its zeros are values."""
    X = to_pandas(X)
    if isinstance(X, Sources):
        found = np.zeros(len(X), bool)
        for name in X.names:
            rows = np.flatnonzero(X.covers(name) & ~found)
            found[rows] = has_values(X[rows][name])
        return found
    if sparse.issparse(X):
        return np.ones(X.shape[0], bool)
    if isinstance(X, pd.DataFrame):
        found = np.zeros(len(X), bool)
        for _, column in X.items():
            found |= ~is_missing(column)
            if found.all():
                break
        return found
    if not isinstance(X, np.ndarray):
        X = pd.Series(X)
        if len(X) and np.ndim(X.iloc[0]) == 1:  # a list of rows
            return has_values(pd.DataFrame(X.tolist()))
        return ~is_missing(X)
    flat = X.reshape(len(X), int(np.prod(X.shape[1:])))
    if X.dtype.kind in "OU":
        return has_values(pd.DataFrame(flat))
    return ~pd.isna(flat).all(axis=1)
