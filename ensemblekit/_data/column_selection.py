"""Columns of any kind of table: choosing them, and telling where a row has none of them."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemblekit._data.sources import Sources
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, unknown


def resolve_columns(X: Any, columns: Any) -> list[Any]:
    """A selection as a list of keys: names of sources, labels of a DataFrame's columns, or positions in an array."""
    if isinstance(X, Sources):
        if callable(columns) or isinstance(columns, slice):
            return resolve_columns(X.to_frame(), columns)
        keys = _listed(columns)
        if all(key in X.names for key in keys):
            return _some(keys, columns)
        known = pd.Index([*X.names, *X[:0].to_frame()]).unique()
    elif isinstance(X, pd.DataFrame):
        known = X.columns
    elif len(shape := X.shape if hasattr(X, "shape") else np.shape(X[:1])) < 2:
        raise ValueError("X has one value a row, so there are no columns to choose. Leave out columns=.")
    else:
        known = pd.RangeIndex(shape[1])
    chosen = columns(X) if callable(columns) else columns
    if isinstance(chosen, slice):
        by_name = isinstance(chosen.start, str) or isinstance(chosen.stop, str)
        return _some(list(known[known.slice_indexer(chosen.start, chosen.stop) if by_name else chosen]), columns)
    keys = _listed(chosen)
    if keys and all(isinstance(key, bool | np.bool_) for key in keys):
        if len(keys) != len(known):
            raise ValueError(f"The mask has {count(len(keys), 'value')}, but X has {count(len(known), 'column')}.")
        return _some(list(known[keys]), columns)
    by_position = not isinstance(X, Sources) and (known.inferred_type != "integer" or not isinstance(X, pd.DataFrame))
    if by_position and all(isinstance(key, Integral) and -len(known) <= int(key) < len(known) for key in keys):
        return _some(list(known[keys]), columns)
    for key in (key for key in keys if key not in known):
        if not isinstance(X, Sources | pd.DataFrame):
            raise ValueError(f"X has no column {key!r}: it has no names, and {count(len(known), 'column')} from 0.")
        raise ValueError(unknown("source or column" if isinstance(X, Sources) else "column", key, known))
    return _some(keys, columns)


def _listed(columns: Any) -> list[Any]:
    if isinstance(columns, set | frozenset):
        return sorted(columns)
    return list(columns) if pd.api.types.is_list_like(columns) else [columns]


def _some(keys: list[Any], columns: Any) -> list[Any]:
    if not keys:
        raise ValueError(f"The view selects no column with {columns!r}. Name at least one.")
    return list(dict.fromkeys(keys))


def select_columns(X: Any, keys: list[Any] | None) -> Any:
    """The resolved columns. One source comes as it was given."""
    if keys is None:
        return X
    if isinstance(X, pd.DataFrame):
        return X[keys]
    if not isinstance(X, Sources):
        return (X if hasattr(X, "shape") else np.asarray(X))[:, keys]
    if not all(key in X.names for key in keys):
        return X.to_frame()[keys]
    return X[keys[0]] if len(keys) == 1 else X.select(keys)


def mask_columns(X: Any, keys: list[Any]) -> Any:
    """X as if the resolved columns had not been measured: NaN, or zeros in a sparse matrix."""
    if not keys:
        return X
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        X[keys] = np.nan
        return X
    if isinstance(X, Sources):
        X = X._without(key for key in keys if key in X.names)
        return X._edited(
            lambda name, table: mask_columns(table, [c for c in table if c in keys or f"{name}.{c}" in keys])
        )
    kept = ~np.isin(np.arange(np.shape(X)[1]), keys)
    if sparse.issparse(X):
        return X @ sparse.diags(kept.astype(float))
    X = np.array(X, float if np.asarray(X).dtype.kind in "biuf" else object)
    X[:, ~kept] = np.nan
    return X


def is_missing(values: pd.Series) -> Array:
    """Which values are missing: NaN, None or text of nothing but spaces."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return np.append(is_missing(values.cat.categories.to_series()), True)[values.cat.codes]
    missing = values.isna().to_numpy()
    if values.dtype.kind in "OU":
        return missing | np.array([isinstance(v, str) and not v.strip() for v in values.tolist()], bool)
    return missing


def has_values(X: Any) -> Array:
    """Which rows hold anything. In a sparse matrix all do: its zeros are values."""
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
            if (found := found | ~is_missing(column)).all():
                break
        return found
    if not isinstance(X, np.ndarray):
        X = pd.Series(X)
        return ~is_missing(X) if len(X) == 0 or np.ndim(X.iloc[0]) != 1 else has_values(pd.DataFrame(X.tolist()))
    flat = X.reshape(len(X), int(np.prod(X.shape[1:])))
    return has_values(pd.DataFrame(flat)) if X.dtype.kind in "OU" else ~pd.isna(flat).all(axis=1)
