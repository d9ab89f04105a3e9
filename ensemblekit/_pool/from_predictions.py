"""Making a pool of predictions that were made elsewhere."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ensemblekit._data.alignment import align_rows, common_index, positions_in
from ensemblekit._data.classes import encode_labels
from ensemblekit._data.frames import as_table, copy_table, is_pandas
from ensemblekit._data.interchange import column_names, is_foreign, to_pandas
from ensemblekit._data.outputs import LABELS, PROBABILITIES, column_shape, kind_of, scatter
from ensemblekit._data.predictions import Predictions
from ensemblekit._data.safe_splits import groups_for_predictions
from ensemblekit._data.splits import check_dates, fold_numbers
from ensemblekit._data.target import TargetEncoding
from ensemblekit._data.validation import as_numbers, as_vector, check_no_missing, check_row_data
from ensemblekit._pool.task_inference import (
    could_be_labels,
    could_be_probability,
    distinct_labels,
    has_class_columns,
    normalise_label,
    resolve_classes,
)
from ensemblekit._pool.unlabelled import (
    check_columns_are_sorted,
    check_lone_probability,
    check_not_upside_down,
    class_named_by,
)
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.limits import check_member_count
from ensemblekit._utils.messages import count, listing

if TYPE_CHECKING:
    from ensemblekit._pool.pool import Pool

SUM_TOLERANCE = 0.05  # probabilities may have been rounded when they were saved
NUMERIC_INFERRED_TYPES = ("integer", "floating", "mixed-integer-float", "integer-na", "empty")


def pool_from_predictions(
    cls: type[Pool],
    predictions: Any,
    y: Any,
    row_metadata: dict[str, Any],
    classes: Any,
    task: str | None,
    ordered: bool,
    positive: Any,
) -> Pool:
    """The body of `Pool.from_predictions`. `row_metadata` holds its folds, groups, sample_weight and X."""
    members = by_member(predictions)
    index = common_index(members, y, row_metadata)
    members = {name: _with_index(values, index, name) for name, values in members.items()}
    y_series = as_vector(align_rows(y, index, "y"), "y")
    fold_names = as_vector(align_rows(row_metadata["folds"], index, "folds"), "folds")
    groups = align_rows(row_metadata["groups"], index, "groups")
    sample_weight = align_rows(row_metadata["sample_weight"], index, "sample_weight")
    data = check_row_data(index, y_series, groups, sample_weight)

    is_categorical = y_series is not None and isinstance(y_series.dtype, pd.CategoricalDtype)
    if task is None and (is_categorical or positive is not None):
        task = "classification"
    member_values = {name: _as_plain_values(values) for name, values in members.items()}
    keep_order = classes is not None
    classes, named = resolve_classes(member_values, data.y, classes, task, n_rows=len(index))
    if not named and positive not in (None, 0, 1):
        raise ValueError(f"Nothing names the classes, so {positive!r} is not among them. Give both with classes=.")
    encoding = TargetEncoding.of(y_series, classes, named, positive, keep_order)
    read = Predictions(_aligned_columns(members, member_values, index, encoding), encoding.n_classes)
    target = encoding.encode(data.y)
    encoding = _check_unlabelled(members, member_values, read.columns, target, encoding)

    folds = check_no_missing(fold_names, "folds", index)
    if folds is not None:
        folds = fold_numbers(folds, data.groups, ordered)
    if ordered:
        check_dates(index, folds)
    X = row_metadata["X"]
    if X is not None:
        X = as_table(X, index.to_series())
        X = copy_table(align_rows(X, index, "X"))
    joined = None
    note = ""
    if target is not None and not ordered:
        joined, note = groups_for_predictions(read, X, target, data.groups, folds)
    return cls(
        _predictions=read,
        index=index,
        _encoding=encoding,
        _target=target,
        folds=folds,
        groups=data.groups if joined is None else joined,
        sample_weight=data.sample_weight,
        X=X,
        ordered=ordered,
        _split_note=note,
        _groups_hold_copies=joined is not None,
        _given_groups=None if joined is None else data.groups,
    )


def read_columns(
    members: dict[str, Any], index: pd.Index, encoding: TargetEncoding, target: Array | None
) -> Predictions:
    """The values from `by_member` as predictions of rows whose classes are settled."""
    member_values = {name: _as_plain_values(values) for name, values in members.items()}
    read = Predictions(_aligned_columns(members, member_values, index, encoding), encoding.n_classes)
    _check_unlabelled(members, member_values, read.columns, target, encoding)
    return read


def by_member(predictions: Any) -> dict[str, Any]:
    """Each member's values as a Series, a DataFrame or an array, from a dict or a table with a column a member."""
    if isinstance(predictions, pd.DataFrame):
        check_member_count(len(predictions.columns.unique(level=0)))
        if predictions.columns.has_duplicates:
            repeated = predictions.columns[predictions.columns.duplicated()]
            raise ValueError(f"Several members are named {listing(repeated)}.")
        predictions = {name: predictions[name] for name in predictions.columns.unique(level=0)}
    else:
        names = column_names(predictions)
        if names is not None:
            check_member_count(len(names))
            predictions = {name: predictions[name] for name in names}
    if not isinstance(predictions, Mapping) or not predictions:
        raise TypeError('Give the predictions by member, such as {"a": first, "b": second}.')
    check_member_count(len(predictions))
    members = {str(name): _check_shape(values, name) for name, values in predictions.items()}
    if len(members) < len(predictions):
        raise ValueError(f"The members' names ({listing(predictions, 10)}) must differ as text.")
    return members


def _with_index(values: Any, index: pd.Index, name: str) -> Any:
    """A frame or series of polars or pyarrow as pandas'. It has no index, so it is matched by position."""
    if not is_foreign(values):
        return values
    positions_in(index, values, f"Member {name!r}")
    return _check_shape(to_pandas(values).set_axis(index), name)


def _check_shape(values: Any, name: Any) -> Any:
    """One member's values as an array or a pandas object, of shape (rows,) or (rows, classes)."""
    if is_foreign(values):
        return values
    if isinstance(values, list | tuple | np.ma.MaskedArray):  # pandas turns None and masked cells into NaN
        container = pd.DataFrame if np.ndim(values[:1]) == 2 else pd.Series
        values = container(values).to_numpy()
    elif not is_pandas(values):
        values = np.asarray(values)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values.iloc[:, 0] if is_pandas(values) else values[:, 0]
    if values.ndim not in (1, 2) or not len(values):
        raise ValueError(f"Member {name!r} has shape {values.shape}. Give (rows,) or (rows, classes).")
    return values


def _as_plain_values(values: Any) -> Any:
    """One value a row as a NumPy array, numeric if the values are numbers. A table stays as it is."""
    if values.ndim == 2:
        return values
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufU":
        return np.asarray(values)
    series = pd.Series(values, dtype=values.dtype, copy=False)  # without dtype, pandas would convert text and back
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    if pd.api.types.infer_dtype(series) not in NUMERIC_INFERRED_TYPES:
        return series.to_numpy()
    if series.hasnans:
        return series.astype("Float64").to_numpy(float, na_value=np.nan)
    return pd.to_numeric(series).to_numpy()


def _aligned_columns(
    members: dict[str, Any], member_values: dict[str, Any], index: pd.Index, encoding: TargetEncoding
) -> dict[str, Array]:
    """Each member's column, on the pool's rows. `members` gives their indexes and headings."""
    compact = {name for name, values in member_values.items() if _is_float32(values)}
    buffers = _buffers(len(members) - len(compact), len(index), encoding.n_classes)
    columns = {}
    for name, given in members.items():
        values = member_values[name]
        owner = f"Member {name!r}"
        rows = positions_in(index, given, owner)
        if rows is None:
            own_buffers = _buffers(1, len(index), encoding.n_classes) if name in compact else buffers
            columns[name] = _as_column(values, encoding, index, owner, own_buffers)
        else:
            _refuse_rows(rows < 0, given.index, owner, "y has no such row. Give both the same index.")
            column = _as_column(values, encoding, given.index, owner, _buffers(1, len(rows), encoding.n_classes))
            columns[name] = scatter([(rows, column)], len(index))
        if name in compact:
            columns[name] = _narrowed(columns[name])
    return columns


def _is_float32(values: Any) -> bool:
    dtypes = values.dtypes if isinstance(values, pd.DataFrame) else [values.dtype]
    return all(dtype == np.float32 for dtype in dtypes)


def _narrowed(column: Array) -> Array:
    """The column as float32 if that loses nothing. It may once rows were rescaled, or the other class worked out."""
    if kind_of(column) is LABELS:
        return column
    narrow = column.astype(np.float32)
    return narrow if ((narrow == column) | np.isnan(column)).all() else column


def _check_unlabelled(
    members: dict[str, Any],
    member_values: dict[str, Any],
    columns: Mapping[str, Array],
    target: Array | None,
    encoding: TargetEncoding,
) -> TargetEncoding:
    """Refuse probabilities that seem to be of other classes, and note the members whose class was only assumed."""
    if encoding.classes is None:
        return encoding
    lone_columns = {}
    assumed = []
    for name, values in member_values.items():
        owner = f"Member {name!r}"
        if values.ndim == 2:
            if encoding.sorted_columns and target is not None and _match_headings(values, encoding.classes) is None:
                check_columns_are_sorted(columns[name], target, encoding, owner)
        elif encoding.n_classes == 2 and values.dtype.kind == "f":
            heading = getattr(members[name], "name", None)
            if heading == name:  # it names the member, and not a class
                heading = None
            check_lone_probability(values, heading, encoding, target is not None, owner)
            if kind_of(columns[name]) is PROBABILITIES:
                lone_columns[name] = columns[name]
                if not encoding.positive_given and class_named_by(heading, encoding.classes.tolist()) is None:
                    assumed.append(name)
    if target is not None:
        check_not_upside_down(lone_columns, target, encoding)
    return replace(encoding, lone_members=tuple(assumed))


def _buffers(n_members: int, n_rows: int, n_classes: int) -> Iterator[Array]:
    """Empty columns of floats, allocated on first need as one block, which is much faster than many small ones."""
    yield from np.empty((n_members, *column_shape(n_rows, n_classes)))


def _refuse_rows(bad: Array, index: pd.Index, owner: str, problem: str) -> None:
    if bad.any():
        raise ValueError(f"{owner}, {count(int(bad.sum()), 'row')} ({listing(index[bad])}): {problem}")


def _as_column(values: Any, encoding: TargetEncoding, index: pd.Index, owner: str, buffers: Iterator[Array]) -> Array:
    """A copy of the values as a column. Floats are written to the next of the `buffers`."""
    classes = encoding.classes
    if classes is None:
        if values.ndim == 2:
            raise ValueError(f"{owner} has shape {values.shape}, but regression takes one number a row.")
        numbers = next(buffers)
        numbers[:] = as_numbers(values, owner)
        _refuse_rows(np.isinf(numbers), index, owner, "infinity is no prediction. Use NaN for absent.")
        return numbers
    if values.ndim == 2:
        in_class_order = _class_columns(values, classes, owner, encoding.sorted_columns)
        proba = next(buffers)
        proba[:] = in_class_order
        _normalise_proba(proba, index, owner)
        return proba
    if _holds_labels(values, classes):
        return encode_labels(values, classes, owner)
    if len(classes) != 2:
        raise ValueError(
            f"{owner} has one probability a row, but there are {len(classes)} classes. Give a column each."
        )
    if not could_be_probability(values):
        outside = (values < 0) | (values > 1)
        advice = 'a probability lies between 0 and 1. Convert scores first, or pass task="regression".'
        _refuse_rows(outside, index, owner, advice)
    proba = next(buffers)
    proba[:, encoding.lone] = values
    np.subtract(1, proba[:, encoding.lone], out=proba[:, 1 - encoding.lone])
    return proba


def _holds_labels(values: Array, classes: Array) -> bool:
    """Whether the values are labels. Floats that are all 0 or 1 are a probability, unless those are classes."""
    if not could_be_labels(values):
        return False
    if values.dtype.kind == "f" and could_be_probability(values):
        return set(distinct_labels(values)) <= set(classes.tolist())
    return True


def _class_columns(values: Any, classes: Array, owner: str, sorted_columns: bool) -> Array:
    """A table of probabilities as an array with a column for each class, in the order of `classes`."""
    positions = _match_headings(values, classes)
    if positions is not None:
        proba = np.zeros((len(values), len(classes)))
        proba[:, positions] = values.to_numpy(float, na_value=np.nan)
        proba[values.isna().all(axis=1).to_numpy()] = np.nan
        return proba
    if has_class_columns(values):
        found = listing(values.columns, 10)
    elif values.shape[1] != len(classes):
        found = count(values.shape[1], "column")
    elif sorted_columns:
        return as_numbers(np.asarray(values), owner)[:, classes.argsort().argsort()]
    else:
        return as_numbers(np.asarray(values), owner)
    raise ValueError(
        f"{owner} has {found}, but the classes are {listing(classes, 10)}. Give it a column for each class, "
        "or list them all in classes=."
    )


def _match_headings(table: Any, classes: Array) -> list[int] | None:
    """The position in `classes` of each column's heading, or None if the headings are not classes."""
    if not isinstance(table, pd.DataFrame):
        return None
    if not has_class_columns(table) and table.shape[1] != len(classes):
        return None
    for as_text in (str, normalise_label):  # exact names first: two classes may differ only in case
        headings = [as_text(heading) for heading in table.columns]
        labels = [as_text(label) for label in classes.tolist()]
        distinct = len(set(headings)) == len(headings) and len(set(labels)) == len(labels)
        if distinct and set(headings) <= set(labels):
            return [labels.index(heading) for heading in headings]
    return None


def _normalise_proba(proba: Array, index: pd.Index, owner: str) -> None:
    """Rescale, in place, the rows that sum to nearly 1. Refuse rows that are neither probabilities nor absent."""
    totals = proba @ np.ones(proba.shape[1])
    suspect = ~(np.abs(totals - 1) <= 1e-6)  # this includes NaN
    if np.fmin.reduce(proba, axis=None) < 0:
        suspect |= (proba < 0).any(axis=1)
    rows = np.flatnonzero(suspect)
    values = proba[rows]
    if np.isnan(values).all():
        return
    totals = totals[rows]
    index = index[rows]
    _refuse_rows(np.isinf(values).any(axis=1), index, owner, "infinity is no probability. Use NaN for absent.")
    partly_missing = np.isnan(totals) & ~np.isnan(values).all(axis=1)
    _refuse_rows(partly_missing, index, owner, "give all classes, or NaN for all.")
    invalid = (np.abs(totals - 1) > SUM_TOLERANCE) | (values < 0).any(axis=1)
    advice = "these are not probabilities that sum to 1. Normalise scores; for several targets, make a pool each."
    _refuse_rows(invalid, index, owner, advice)
    proba[rows] = values / totals[:, None]
