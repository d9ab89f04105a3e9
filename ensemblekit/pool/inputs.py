"""The user's features, target, groups and row weights: checked, and lined up row by row."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import _safe_indexing

from ensemblekit.columns import Array, Rows, code_type
from ensemblekit.pool.sources import Sources, joined
from ensemblekit.wording import count, listing

MAX_CLASSES = 1000
ROWS_TO_SHOW_A_CLASS = 10  # with fewer, y and a member may each lack a class by chance


def is_pandas(values: Any) -> bool:
    return isinstance(values, pd.Series | pd.DataFrame)


def as_table(X: Any, y: Any = None) -> Any:
    """X as given, unless its rows could not be picked that way. A dict of sources is joined, on the rows of y."""
    if sparse.issparse(X):
        return X if X.format in ("csr", "csc") else X.tocsr()
    if isinstance(X, Mapping | Sources):
        return joined(X, y)
    if hasattr(X, "__array__") and not hasattr(X, "__getitem__"):
        return np.asarray(X)
    if isinstance(X, str) or not hasattr(X, "__len__"):
        raise TypeError(f"X must hold a row for each case (a DataFrame, an array or a list), not a {type(X).__name__}.")
    return X


def copy_of(X: Any) -> Any:
    """Nested fits and refits come later, and must not see edits made to the user's table meanwhile."""
    return X.copy() if hasattr(X, "copy") else X


def outline_of(X: Any) -> Any:
    """What `arranged_like` reads of a table: its column names, and none of its rows."""
    if isinstance(X, Sources):
        return X.outline()
    return pd.DataFrame(columns=X.columns) if isinstance(X, pd.DataFrame) else None


def arranged_like(trained: Any, X: Any) -> Any:
    """New rows with the columns that training had, in its order: LightGBM, for one, goes by position."""
    if isinstance(trained, Sources) and isinstance(X, Sources):
        known = trained.outline()
        return X.edited(lambda name, table: arranged_like(known[name], table) if name in known.names else table)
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


def without_gaps(values: pd.Series, name: str, index: pd.Index) -> Array:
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


def checked_weights(weights: pd.Series | None, index: pd.Index) -> Array | None:
    if weights is None:
        return None
    array = as_numbers(without_gaps(weights, "sample_weight", index), "sample_weight")
    if (array < 0).any():
        raise ValueError(f"sample_weight is negative in rows {listing(index[array < 0])}. Use 0 to ignore a row.")
    if not array.any():
        raise ValueError("Every sample weight is zero. At least one row needs a positive weight.")
    return array


def sorted_classes(labels: Any, n_rows: int) -> Array:
    """The distinct labels, in order."""
    distinct = pd.Series(pd.unique(np.asarray(labels))).infer_objects().to_numpy()
    if distinct.dtype.kind == "f" and (distinct % 1).any():
        raise ValueError(
            f"Unknown label type: continuous. Values such as {listing(distinct[distinct % 1 != 0], 3)} are not "
            "classes: treat the task as regression."
        )
    if len(distinct) > MAX_CLASSES:
        raise ValueError(
            f"The target has {len(distinct):,} distinct values, past the limit of {MAX_CLASSES:,} classes; their "
            f"probabilities would need {8e-9 * len(distinct) * n_rows:,.2f} GB a member. If it is a quantity, treat "
            "the task as regression."
        )
    try:
        return np.sort(distinct)
    except TypeError:
        raise ValueError(f"The labels mix types ({listing(distinct, 8)}). Give them all as one type.") from None


def refuse_recoded(theirs: list[Any], ours: list[Any], n_rows: int, owner: str, way_out: str) -> None:
    """As many classes as y has, but other ones, are its own in another coding: 0 and 1 for 1 and 2, or a typo."""
    if len(theirs) == len(ours) > 1 and set(theirs) != set(ours) and n_rows >= ROWS_TO_SHOW_A_CLASS * len(ours):
        raise ValueError(f"{owner} has the classes {listing(theirs, 10)}, but y has {listing(ours, 10)}. {way_out}")


def counting_range(values: Array) -> int:
    """The largest value plus 1 if all are integers from 0 up, or else a huge number."""
    if values.dtype.kind not in "iu" or not values.dtype.isnative or not len(values):
        return 2**64
    largest = int(values.view(f"u{values.itemsize}").max())  # one pass: read as unsigned, negatives come last
    return largest + 1 if largest <= np.iinfo(values.dtype).max else 2**64


def encode(labels: Any, classes: Array, owner: str) -> Array:
    """Labels as compact class positions, -1 where missing."""
    labels = np.asarray(labels)
    if labels.shape == (1,) and pd.notna(label := labels.item()) and label in (known := classes.tolist()):
        return np.array([known.index(label)], code_type(len(classes)))  # serving one row should not wait for pandas
    counting = classes.dtype.kind in "iu" and np.array_equal(classes, np.arange(len(classes)))
    if counting and counting_range(labels) <= len(classes):
        return labels.astype(code_type(len(classes)))
    codes, distinct = pd.factorize(labels)
    position = {label: i for i, label in enumerate(classes.tolist())}
    if strange := [label for label in distinct.tolist() if label not in position]:
        raise ValueError(
            f"{owner} has the labels {listing(strange)}, which are not among the classes {listing(classes, 10)}. "
            "Spell the labels alike everywhere."
        )
    return np.array([*(position[label] for label in distinct.tolist()), -1], code_type(len(classes)))[codes]
