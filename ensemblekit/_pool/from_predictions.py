"""Making a pool of predictions that were made elsewhere."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ensemblekit._data.alignment import align_rows, common_index, positions_in
from ensemblekit._data.classes import encode_labels
from ensemblekit._data.frames import as_table, copy_table, is_pandas
from ensemblekit._data.outputs import column_shape, scatter
from ensemblekit._data.predictions import Predictions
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
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing

if TYPE_CHECKING:
    from ensemblekit._pool.pool import Pool

SUM_TOLERANCE = 0.05  # probabilities may have been rounded when they were saved
NUMERIC_INFERRED_TYPES = ("integer", "floating", "mixed-integer-float", "integer-na", "empty")
# What stands around a class in headings such as 'prob_bad', '.pred_bad' and 'P(bad)'.
PROBABILITY_AFFIXES = re.compile(r"^[.]?(p|prob[a-z]*|pred[a-z]*)[ _.(:]+|[)]$")


def pool_from_predictions(
    cls: type[Pool],
    predictions: Any,
    y: Any,
    row_metadata: dict[str, Any],
    *,
    classes: Any,
    task: str | None,
    ordered: bool,
) -> Pool:
    """The body of `Pool.from_predictions`. `row_metadata` holds its folds, groups, sample_weight and X."""
    members = _by_member(predictions)
    index = common_index(members, y, row_metadata)
    y_series = as_vector(align_rows(y, index, "y"), "y")
    fold_names = as_vector(align_rows(row_metadata["folds"], index, "folds"), "folds")
    groups = align_rows(row_metadata["groups"], index, "groups")
    sample_weight = align_rows(row_metadata["sample_weight"], index, "sample_weight")
    data = check_row_data(index, y_series, groups, sample_weight)

    if task is None and y_series is not None and isinstance(y_series.dtype, pd.CategoricalDtype):
        task = "classification"
    member_values = {name: _as_plain_values(values) for name, values in members.items()}
    classes, named = resolve_classes(member_values, data.y, classes, task, n_rows=len(index))
    encoding = TargetEncoding.of(y_series, classes, named)
    columns = _aligned_columns(members, member_values, index, encoding, has_target=data.y is not None)

    folds = check_no_missing(fold_names, "folds", index)
    if folds is not None:
        folds = fold_numbers(folds, data.groups, ordered)
    if ordered:
        check_dates(index, folds)
    X = row_metadata["X"]
    if X is not None:
        X = as_table(X, index.to_series())
        X = copy_table(align_rows(X, index, "X"))
    return cls(
        _predictions=Predictions(columns, encoding.n_classes),
        index=index,
        _encoding=encoding,
        _target=encoding.encode(data.y),
        folds=folds,
        groups=data.groups,
        sample_weight=data.sample_weight,
        X=X,
        ordered=ordered,
    )


def _by_member(predictions: Any) -> dict[str, Any]:
    """Each member's values as a Series, a DataFrame or an array, from a dict or a table with a column a member."""
    if isinstance(predictions, pd.DataFrame):
        if predictions.columns.has_duplicates:
            repeated = predictions.columns[predictions.columns.duplicated()]
            raise ValueError(f"Several members are named {listing(repeated)}.")
        predictions = {name: predictions[name] for name in predictions.columns.unique(level=0)}
    if not isinstance(predictions, Mapping) or not predictions:
        raise TypeError('Give the predictions by member, such as {"a": first, "b": second}.')
    members = {str(name): _check_shape(values, name) for name, values in predictions.items()}
    if len(members) < len(predictions):
        raise ValueError(f"The members' names ({listing(predictions, 10)}) must differ as text.")
    return members


def _check_shape(values: Any, name: Any) -> Any:
    """One member's values as an array or a pandas object, of shape (rows,) or (rows, classes)."""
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
    members: dict[str, Any], member_values: dict[str, Any], index: pd.Index, encoding: TargetEncoding, has_target: bool
) -> dict[str, Array]:
    """Each member's column, on the pool's rows. `members` gives their indexes and headings."""
    classes = encoding.classes
    buffers = _buffers(len(members), len(index), encoding.n_classes)
    columns = {}
    for name, given in members.items():
        values = member_values[name]
        owner = f"Member {name!r}"
        if classes is not None and len(classes) == 2 and given.ndim == 1 and given.dtype.kind == "f":
            heading = getattr(given, "name", None)
            if heading == name:  # it names the member, and not a class
                heading = None
            _check_is_last_class(values, heading, classes, has_target, owner)
        rows = positions_in(index, given, owner)
        if rows is None:
            columns[name] = _as_column(values, classes, index, owner, buffers)
        else:
            _refuse_rows(rows < 0, given.index, owner, "y has no such row. Give both the same index.")
            column = _as_column(values, classes, given.index, owner, _buffers(1, len(rows), encoding.n_classes))
            columns[name] = scatter([(rows, column)], len(index))
    return columns


def _buffers(n_members: int, n_rows: int, n_classes: int) -> Iterator[Array]:
    """Empty columns of floats, allocated on first need as one block, which is much faster than many small ones."""
    yield from np.empty((n_members, *column_shape(n_rows, n_classes)))


def _refuse_rows(bad: Array, index: pd.Index, owner: str, problem: str) -> None:
    if bad.any():
        raise ValueError(f"{owner}, {count(int(bad.sum()), 'row')} ({listing(index[bad])}): {problem}")


def _as_column(values: Any, classes: Array | None, index: pd.Index, owner: str, buffers: Iterator[Array]) -> Array:
    """A copy of the values as a column. Floats are written to the next of the `buffers`."""
    if classes is None:
        if values.ndim == 2:
            raise ValueError(f"{owner} has shape {values.shape}, but regression takes one number a row.")
        numbers = next(buffers)
        numbers[:] = as_numbers(values, owner)
        _refuse_rows(np.isinf(numbers), index, owner, "infinity is no prediction. Use NaN for absent.")
        return numbers
    if values.ndim == 2:
        in_class_order = _class_columns(values, classes, owner)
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
    proba[:, 1] = values
    np.subtract(1, proba[:, 1], out=proba[:, 0])
    return proba


def _holds_labels(values: Array, classes: Array) -> bool:
    """Whether the values are labels. Floats that are all 0 or 1 are a probability, unless those are classes."""
    if not could_be_labels(values):
        return False
    if values.dtype.kind == "f" and could_be_probability(values):
        return set(distinct_labels(values)) <= set(classes.tolist())
    return True


def _class_columns(values: Any, classes: Array, owner: str) -> Array:
    """A table of probabilities as an array with a column for each class, in the order of `classes`."""
    if isinstance(values, pd.DataFrame):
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
    else:
        return as_numbers(np.asarray(values), owner)
    raise ValueError(
        f"{owner} has {found}, but the classes are {listing(classes, 10)}. Give it a column for each class, "
        "or list them all in classes=."
    )


def _match_headings(table: pd.DataFrame, classes: Array) -> list[int] | None:
    """The position in `classes` of each column's heading, or None if the headings are not classes."""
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


def heading_names_class(heading: Any, label: Any) -> bool:
    """Whether a column's heading names this class, as 'bad' or 'prob_bad' do. A number may be just a position."""
    if not isinstance(heading, str):
        return False
    heading = normalise_label(heading)
    stem = PROBABILITY_AFFIXES.sub("", heading)
    return not stem.isdigit() and normalise_label(label) in (stem, heading)


def _check_is_last_class(values: Array, heading: Any, classes: Array, has_target: bool, owner: str) -> None:
    """A single probability is that of the last of two classes. Refuse one that seems to be about the first."""
    first, last = classes.tolist()
    if heading_names_class(heading, first) and not heading_names_class(heading, last):
        raise ValueError(
            f"{owner} gives the probability of {first!r}, but a single probability is that of the last class, "
            f"{last!r}. Give that one or both, or pass classes={[last, first]!r}."
        )
    if not has_target and first == 1 and (values == 1).all():
        raise ValueError(
            f"{owner} gives only 1.0, which could be the label {first!r} or the probability of {last!r}. Give labels "
            "as integers, or a column for each class."
        )
