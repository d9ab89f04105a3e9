"""The user's features, target, groups and row weights: checked, and lined up row by row."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning

from ensemblekit._data.frames import (
    count_rows,
    is_pandas,
)
from ensemblekit._data.sources import Sources
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing


def check_per_row(values: Any, name: str) -> None:
    """Refuse a column's name, a number or a splitter where its values belong."""
    if isinstance(values, str) or not (hasattr(values, "__len__") or hasattr(values, "__array__")):
        raise TypeError(f"{name} must hold a value for each row, such as a column of a table, but is {values!r}.")


def shared_index(**inputs: Any) -> pd.Index:
    """The index of inputs that are matched by position, refusing those that say otherwise themselves."""
    given = {name: values for name, values in inputs.items() if values is not None}
    first, n_rows = next(iter(given)), count_rows(next(iter(given.values())))
    for name, values in given.items():
        check_per_row(values, name)
        if count_rows(values) != n_rows:
            raise ValueError(
                f"{first} has {count(n_rows, 'row')} but {name} has {count_rows(values):,}: inconsistent numbers of "
                "samples. Give each the same rows."
            )
    indexes = [(name, v.index) for name, v in given.items() if is_pandas(v) or isinstance(v, Sources)]
    for position, (name, index) in enumerate(indexes):
        for earlier, other in indexes[:position]:
            if not index.equals(other) and _same_labels(index, other):
                raise ValueError(
                    f"{earlier} and {name} have the same index in another order, so matching them by position would "
                    f"mix up the rows. Align them with {name}.loc[{earlier}.index]."
                )
    return indexes[0][1] if indexes else pd.RangeIndex(n_rows)


def _same_labels(first: pd.Index, second: pd.Index) -> bool:
    return first.nlevels == second.nlevels and bool(first.isin(second).all() and second.isin(first).all())


def as_vector(values: Any, name: str) -> pd.Series | None:
    """One value a row, or None. The index is only meaningful if `values` had one."""
    if values is None:
        return None
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        series = pd.Series(values.to_flat_index() if isinstance(values, pd.MultiIndex) else values)
        return series.infer_objects() if series.dtype == object else series
    check_per_row(values, name)
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim == 2 and array.shape[1] == 1:
        if name == "y":
            message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
        return values.iloc[:, 0] if isinstance(values, pd.DataFrame) else as_vector(array[:, 0], name)
    if array.ndim != 1:
        advice = " A pool has one target: make a pool for each." if name == "y" else ""
        raise ValueError(f"{name} should be a 1d array with a value for each row, but has shape {array.shape}.{advice}")
    return pd.Series(array).infer_objects()


def check_no_missing(values: pd.Series, name: str, index: pd.Index) -> Array:
    """A read-only copy of the values, none of them missing or infinite."""
    array = values.to_numpy(copy=True)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} holds complex numbers.")
    gaps = ~np.isfinite(array) if array.dtype.kind == "f" else pd.isna(array)
    if gaps.any():
        raise ValueError(
            f"{name} contains NaN or infinity in {count(int(gaps.sum()), 'row')} ({listing(index[gaps])}). "
            "Drop those rows or fill them in."
        )
    array.flags.writeable = False
    return array


def as_numbers(values: Array, name: str) -> Array:
    if values.dtype.kind in "mM":
        raise ValueError(f"{name} holds times. Give numbers in a unit of your choice, such as .dt.total_seconds().")
    try:
        return values.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, but holds {listing(pd.unique(values), 3)}.") from error


def check_sample_weight(weights: pd.Series | None, index: pd.Index) -> Array | None:
    if weights is None:
        return None
    array = as_numbers(check_no_missing(weights, "sample_weight", index), "sample_weight")
    if (array < 0).any():
        raise ValueError(f"sample_weight is negative in rows {listing(index[array < 0])}. Use 0 to ignore a row.")
    if not array.any():
        raise ValueError("Every sample weight is zero. At least one row needs a positive weight.")
    return array
