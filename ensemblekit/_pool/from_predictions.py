"""Turning predictions that were made elsewhere into columns."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.alignment import positions_in
from ensemblekit._data.classes import encode_labels
from ensemblekit._data.frames import is_pandas
from ensemblekit._data.outputs import scatter
from ensemblekit._data.validation import as_numbers
from ensemblekit._plugins.traits import TASKS
from ensemblekit._pool.task_inference import (
    distinct_labels,
    find_classes,
    guess_task,
    has_class_columns,
    is_probability,
    is_whole,
    spelling,
)
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing, unknown

SUM_TOLERANCE = 0.05  # probabilities that were rounded when saved


def named_predictions(predictions: Any) -> dict[str, Any]:
    """Each member's values as a Series, a DataFrame or an array, from a dict or a table with a column a member."""
    if isinstance(predictions, pd.DataFrame):
        if predictions.columns.has_duplicates:
            raise ValueError(
                f"Several members are named {listing(predictions.columns[predictions.columns.duplicated()])}."
            )
        predictions = {name: predictions[name] for name in predictions.columns.unique(level=0)}
    if not isinstance(predictions, Mapping) or not predictions:
        raise TypeError('Give the predictions by member, such as {"a": first, "b": second}.')
    members = {}
    for name, values in predictions.items():
        if isinstance(values, list | tuple | np.ma.MaskedArray):  # None and masked cells become NaN
            values = (pd.DataFrame if np.ndim(values[:1]) == 2 else pd.Series)(values).to_numpy()
        elif not is_pandas(values):
            values = np.asarray(values)
        if values.ndim == 2 and values.shape[1] == 1:
            values = values.iloc[:, 0] if is_pandas(values) else values[:, 0]
        if values.ndim not in (1, 2) or not len(values):
            raise ValueError(f"Member {name!r} has shape {values.shape}. Give (rows,) or (rows, classes).")
        members[str(name)] = values
    if len(members) < len(predictions):
        raise ValueError(f"The members' names ({listing(predictions, 10)}) must differ as text.")
    return members


def _flat(values: Any) -> Array:
    """One value a row, as numbers if that is what they are."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufU":
        return np.asarray(values)
    series = pd.Series(values, dtype=values.dtype, copy=False)  # or else pandas would convert text, and back
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    if pd.api.types.infer_dtype(series) in ("integer", "floating", "mixed-integer-float", "integer-na", "empty"):
        return (
            series.astype("Float64").to_numpy(float, na_value=np.nan)
            if series.hasnans
            else pd.to_numeric(series).to_numpy()
        )
    return series.to_numpy()


def _refuse_rows(bad: Array, index: pd.Index, owner: str, problem: str) -> None:
    if bad.any():
        raise ValueError(f"{owner}, {count(int(bad.sum()), 'row')} ({listing(index[bad])}): {problem}")


def _class_columns(values: Any, classes: Array, owner: str) -> Array:
    if isinstance(values, pd.DataFrame):
        # Exact names first: two classes may differ only in case.
        for spell in (str, spelling):
            have, want = [spell(c) for c in values.columns], [spell(c) for c in classes.tolist()]
            distinct = len(set(have)) == len(have) and len(set(want)) == len(want)
            if distinct and set(have) <= set(want) and (has_class_columns(values) or len(have) == len(want)):
                supports = np.zeros((len(values), len(classes)))
                supports[:, [want.index(name) for name in have]] = values.to_numpy(float, na_value=np.nan)
                supports[values.isna().all(axis=1).to_numpy()] = np.nan
                return supports
    if has_class_columns(values) or values.shape[1] != len(classes):
        columns = listing(values.columns, 10) if has_class_columns(values) else count(values.shape[1], "column")
        raise ValueError(
            f"{owner} has {columns}, but the classes are {listing(classes, 10)}. Give it a column for each class, "
            "or list them all in classes=."
        )
    return as_numbers(np.asarray(values), owner)


def _checked_supports(supports: Array, index: pd.Index, owner: str) -> Array:
    totals = supports @ np.ones(supports.shape[1])
    doubtful = ~(np.abs(totals - 1) <= 1e-6)
    if np.fmin.reduce(supports, axis=None) < 0:
        doubtful |= (supports < 0).any(axis=1)
    if len(rows := np.flatnonzero(doubtful)) and not np.isnan(some := supports[rows]).all():
        totals, index = totals[rows], index[rows]
        _refuse_rows(np.isinf(some).any(axis=1), index, owner, "infinity is no probability. Use NaN for absent.")
        _refuse_rows(np.isnan(totals) & ~np.isnan(some).all(axis=1), index, owner, "give all classes, or NaN for all.")
        _refuse_rows(
            (np.abs(totals - 1) > SUM_TOLERANCE) | (some < 0).any(axis=1),
            index,
            owner,
            "these are not probabilities that sum to 1. Normalise scores; for several targets, make a pool each.",
        )
        supports[rows] = some / totals[:, None]
    return supports


def _column(values: Any, classes: Array | None, index: pd.Index, owner: str, room: Iterator[Array]) -> Array:
    """A copy of the values as a column. Floats go to the next place in `room`."""
    if classes is None:
        if values.ndim == 2:
            raise ValueError(f"{owner} has shape {values.shape}, but regression takes one number a row.")
        numbers = next(room)
        numbers[:] = as_numbers(values, owner)
        _refuse_rows(np.isinf(numbers), index, owner, "infinity is no prediction. Use NaN for absent.")
        return numbers
    if values.ndim == 2:
        given, supports = _class_columns(values, classes, owner), next(room)
        supports[:] = given
        return _checked_supports(supports, index, owner)
    if is_whole(values) and not (
        values.dtype.kind == "f"
        and is_probability(values)
        and not set(distinct_labels(values)) <= set(classes.tolist())
    ):
        return encode_labels(values, classes, owner)
    if len(classes) != 2:
        raise ValueError(
            f"{owner} has one probability a row, but there are {len(classes)} classes. Give a column each."
        )
    if not is_probability(values):
        outside = (values < 0) | (values > 1)
        advice = 'a probability lies between 0 and 1. Convert scores first, or pass task="regression".'
        _refuse_rows(outside, index, owner, advice)
    supports = next(room)
    supports[:, 1] = values
    np.subtract(1, supports[:, 1], out=supports[:, 0])
    return supports


def names_class(heading: Any, label: Any) -> bool:
    """Whether a column is headed by this class, as in 'bad' or 'prob_bad'. Numbers may be mere positions."""
    if not isinstance(heading, str):
        return False
    bare = re.sub(r"^[.]?(p|prob[a-z]*|pred[a-z]*)[ _.(:]+|[)]$", "", spelling(heading))
    return not bare.isdigit() and spelling(label) in (bare, spelling(heading))


def _refuse_upside_down(values: Array, heading: Any, classes: Array, y: Array | None, owner: str) -> None:
    """One probability is that of the last of two classes, so it must not seem to speak of the first."""
    first, last = classes.tolist()
    if names_class(heading, first) and not names_class(heading, last):
        raise ValueError(
            f"{owner} gives the probability of {first!r}, but a single probability is that of the last class, "
            f"{last!r}. Give that one or both, or pass classes={[last, first]!r}."
        )
    if y is None and first == 1 and (values == 1).all():
        raise ValueError(
            f"{owner} gives only 1.0, which could be the label {first!r} or the probability of {last!r}. Give labels "
            "as integers, or a column for each class."
        )


def _room(n_members: int, n_rows: int, classes: Array | None) -> Iterator[Array]:
    """Places for columns of floats, cut from one block on first need: the system maps that far faster than many."""
    yield from np.empty((n_members, n_rows) if classes is None else (n_members, n_rows, len(classes)))


def parse_members(
    members: dict[str, Any], index: pd.Index, y: Array | None, classes: Any, task: str | None
) -> tuple[dict[str, Array], Array | None, bool]:
    """Each member's column, the classes (None for regression) and whether the classes have names."""
    if task not in (None, *TASKS):
        raise ValueError(unknown("task", task, TASKS))
    if task == "regression" and classes is not None:
        raise ValueError("Regression has no classes. Leave out task or classes.")
    plain = {name: _flat(values) if values.ndim == 1 else values for name, values in members.items()}
    named = True
    if classes is not None:
        classes = pd.Series(list(classes)).to_numpy()
        if len(set(classes)) != len(classes) or not len(classes):
            raise ValueError(f"classes must list each class once, but is {listing(classes, 10)}.")
    elif (task or guess_task(plain, y)) == "classification":
        classes, named = find_classes(plain, y, len(index))
    columns, room = {}, _room(len(members), len(index), classes)
    for name, values in members.items():
        owner = f"Member {name!r}"
        if classes is not None and len(classes) == 2 and values.ndim == 1 and values.dtype.kind == "f":
            heading = getattr(values, "name", name)
            _refuse_upside_down(plain[name], None if heading == name else heading, classes, y, owner)
        if (rows := positions_in(index, values, owner)) is None:
            columns[name] = _column(plain[name], classes, index, owner, room)
        else:
            _refuse_rows(rows < 0, values.index, owner, "y has no such row. Give both the same index.")
            apart = _room(1, len(rows), classes)
            columns[name] = scatter([(rows, _column(plain[name], classes, values.index, owner, apart))], len(index))
    return columns, classes, named
