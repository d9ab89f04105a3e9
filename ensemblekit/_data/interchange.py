"""Frames and series of other libraries, such as polars and pyarrow, through narwhals."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd


def is_foreign(values: Any) -> bool:
    """Whether this is a frame or a series of a library other than pandas. It has names, but no index."""
    if isinstance(values, pd.DataFrame | pd.Series | np.ndarray | list | tuple | dict | None):
        return False
    wrapped = _wrap(values)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(f"A {type(values).__name__} holds a query and no rows yet. Run it first, as with .collect().")
    return isinstance(wrapped, nw.DataFrame | nw.Series)


def _wrap(values: Any) -> Any:
    arrow = nw.dependencies.get_pyarrow()  # narwhals takes only its chunked types
    if arrow is not None and isinstance(values, arrow.Array):
        values = arrow.chunked_array([values])
    elif arrow is not None and isinstance(values, arrow.RecordBatch):
        values = arrow.table(values)
    return nw.from_native(values, allow_series=True, pass_through=True)


def to_pandas(values: Any) -> Any:
    """Another library's frame or series as pandas', numbered from 0. Anything else as it is."""
    if not is_foreign(values):
        return values
    converted = _wrap(values).to_pandas().reset_index(drop=True)
    if isinstance(converted, pd.Series) and converted.name == "":
        return converted.rename(None)
    return converted


def is_polars(values: Any) -> bool:
    return nw.dependencies.is_polars_dataframe(values) or nw.dependencies.is_polars_series(values)


def column_names(X: Any) -> pd.Index | None:
    """The names of a frame's columns. None if X is no frame."""
    if isinstance(X, pd.DataFrame):
        return X.columns
    if is_foreign(X) and len(getattr(X, "shape", ())) == 2:
        return pd.Index(_wrap(X).columns)
    return None


def like(frame: Any, example: Any) -> Any:
    """The frame in the library of `example`, which is pandas or polars."""
    if not is_polars(example):
        return to_pandas(frame)
    if is_polars(frame):
        return frame
    return nw.get_native_namespace(example).from_pandas(to_pandas(frame))
