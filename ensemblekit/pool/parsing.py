"""Predictions made elsewhere: line up their rows, tell their task, and turn each into a column."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit.columns import Array, scatter
from ensemblekit.pool.inputs import (
    as_numbers,
    check_per_row,
    count_rows,
    counting_range,
    encode,
    is_pandas,
    refuse_recoded,
    sorted_classes,
    take_rows,
)
from ensemblekit.registry import TASKS
from ensemblekit.wording import count, listing, unknown

MAX_GUESSED_CLASSES = 20  # more whole numbers than this may well be counts
FIRST_ROWS = 4096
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


def common_index(members: dict[str, Any], y: Any, beside: dict[str, Any]) -> pd.Index:
    """The pool's rows: those of y if it has an index, or else all that some member predicts."""
    indexes = [values.index for values in members.values() if is_pandas(values)]
    if is_pandas(y):
        return y.index
    if not indexes:
        given = [values.index for values in beside.values() if is_pandas(values)]
        return given[0] if given else pd.RangeIndex(len(next(iter(members.values())) if y is None else y))
    if all(index.equals(indexes[0]) for index in indexes):
        return indexes[0]
    for name, values in {"y": y, **beside, **{f"Member {n!r}": v for n, v in members.items()}}.items():
        if values is not None and not is_pandas(values):
            raise ValueError(
                f"{name} has no index, and the members' rows differ, so its rows cannot be matched with theirs. "
                "Give it as a pandas object with an index."
            )
    return indexes[0].append(indexes[1:]).unique()


def positions_in(index: pd.Index, values: Any, owner: str) -> Array | None:
    """Where the rows of `values` belong in the pool; None if they are in place."""
    if not is_pandas(values):
        check_per_row(values, owner)
        if count_rows(values) != len(index):
            raise ValueError(
                f"{owner} has {count(count_rows(values), 'row')} but the pool has {len(index):,}. Give every row "
                "(a member may give NaN), or a pandas object with an index."
            )
        return None
    if values.index.equals(index):
        return None
    for labels in (values.index, index):
        if labels.has_duplicates:
            raise ValueError(
                f"{owner} cannot be aligned: the index repeats {listing(labels[labels.duplicated()].unique())}. "
                "Give each row its own label."
            )
    return index.get_indexer(values.index)


def aligned(values: Any, index: pd.Index, owner: str) -> Any:
    """Something that every row has (folds, groups, weights, features), in the pool's order."""
    if values is None or positions_in(index, values, owner) is None:
        return values
    found = values.index.get_indexer(index)
    if (found < 0).any():
        raise ValueError(f"{owner} lacks the rows {listing(index[found < 0])}. Give it the members' index.")
    return take_rows(values, found)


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


def _is_numeric(values: Array) -> bool:
    return values.dtype.kind in "iuf"


def _is_whole(values: Array) -> bool:
    """Whether the values could be labels. The first rows settle it for almost any probabilities."""
    return values.dtype.kind != "f" or not any((np.floor(part) < part).any() for part in (values[:64], values))


def _is_probability(values: Array) -> bool:
    return _is_numeric(values) and not (np.fmin.reduce(values) < 0 or np.fmax.reduce(values) > 1)


def _distinct(values: Array) -> Array:
    if (size := counting_range(values)) < 2**16:
        early = np.bincount(values[:FIRST_ROWS].astype(np.intp), minlength=size)  # they often hold every label
        return np.flatnonzero(early if early.all() else np.bincount(values.astype(np.intp, copy=False)))
    distinct = pd.unique(values)
    distinct = distinct[~pd.isna(distinct)]
    return (
        distinct.astype(int)
        if distinct.dtype.kind == "f" and (np.abs(distinct) < 2**53).all() and _is_whole(distinct)
        else distinct
    )


def _guess_task(members: dict[str, Any], y: Array | None) -> str:
    flat = list(members.values())
    if any(v.ndim == 2 or not _is_numeric(v) for v in flat) or (y is not None and not _is_numeric(y)):
        return "classification"
    if y is not None and not _is_whole(y):
        return "regression"
    whole = [_is_whole(v) for v in flat]
    rows = slice(None if y is None else FIRST_ROWS)  # with classes, a later row out of range is refused by name
    plausible = all(labels or _is_probability(v[rows]) for labels, v in zip(whole, flat))
    if y is None:
        if not plausible:
            return "regression"
    elif (n_values := len(_distinct(y))) > 2 and not all(whole):
        return "regression"
    elif plausible and n_values <= MAX_GUESSED_CLASSES:
        return "classification"
    raise ValueError(
        'These predictions could be classes or quantities. Pass task="classification" or task="regression".'
    )


def _spelling(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label).strip().casefold()


def _has_class_columns(values: Any) -> bool:
    return isinstance(values, pd.DataFrame) and not values.columns.equals(pd.RangeIndex(values.shape[1]))


def _find_classes(members: dict[str, Any], y: Array | None, n_rows: int) -> tuple[Array, bool]:
    """Every label that is mentioned, and whether any is: without one, the classes are mere positions."""
    labels = [] if y is None else sorted_classes(y, n_rows).tolist()
    flat = [values for values in members.values() if values.ndim == 1]
    in_y, way_out = list(labels), "Spell them alike, or if these are further classes, list them all in classes=."
    for name, values in members.items():
        if _has_class_columns(values):
            known = {_spelling(label) for label in labels}
            new = [column for column in values.columns if _spelling(column) not in known]
            if labels and len(new) == values.shape[1]:
                raise ValueError(
                    f"The columns of member {name!r} ({listing(new)}) are not the classes ({listing(labels)}). "
                    "Name each column for its class."
                )
            theirs, ours = [*map(_spelling, values.columns)], [*map(_spelling, in_y)]
            refuse_recoded(theirs, ours, n_rows, f"Member {name!r}", way_out)
            whole = labels and isinstance(labels[0], int)
            labels += [int(column) if whole and str(column).strip().isdigit() else column for column in new]
        elif values.ndim == 1 and _is_whole(values):
            new = [label for label in _distinct(values).tolist() if label not in labels]
            if len(labels) == 2 and values.dtype.kind == "f" and _is_probability(values):
                continue  # a probability that happens to be all 0 and 1
            if (new and labels and isinstance(new[0], str) != isinstance(labels[0], str)) or (
                {_spelling(label) for label in new} & {_spelling(label) for label in labels}
            ):
                encode(values, sorted_classes(pd.Series(labels), n_rows), f"Member {name!r}")
            if new:
                refuse_recoded(_distinct(values).tolist(), in_y, n_rows, f"Member {name!r}", way_out)
            labels = sorted_classes(pd.Series(labels + new), n_rows).tolist() if new else labels
    widths = [v.shape[1] for v in members.values() if v.ndim == 2] + [2 for v in flat if not _is_whole(v)]
    width = max(widths, default=2)
    if len(labels) < width and all(type(label) in (int, float) and 0 <= label < width for label in labels):
        return np.arange(width), bool(labels)
    if labels and set(map(type, labels)) == {bool}:
        labels = [False, True]
    return sorted_classes(pd.Series(labels), n_rows), True


def _refuse_rows(bad: Array, index: pd.Index, owner: str, problem: str) -> None:
    if bad.any():
        raise ValueError(f"{owner}, {count(int(bad.sum()), 'row')} ({listing(index[bad])}): {problem}")


def _class_columns(values: Any, classes: Array, owner: str) -> Array:
    if isinstance(values, pd.DataFrame):
        # Exact names first: two classes may differ only in case.
        for spell in (str, _spelling):
            have, want = [spell(c) for c in values.columns], [spell(c) for c in classes.tolist()]
            distinct = len(set(have)) == len(have) and len(set(want)) == len(want)
            if distinct and set(have) <= set(want) and (_has_class_columns(values) or len(have) == len(want)):
                supports = np.zeros((len(values), len(classes)))
                supports[:, [want.index(name) for name in have]] = values.to_numpy(float, na_value=np.nan)
                supports[values.isna().all(axis=1).to_numpy()] = np.nan
                return supports
    if _has_class_columns(values) or values.shape[1] != len(classes):
        columns = listing(values.columns, 10) if _has_class_columns(values) else count(values.shape[1], "column")
        raise ValueError(
            f"{owner} has {columns}, but the classes are {listing(classes, 10)}. Give it a column for each class, "
            "or list them all in classes=."
        )
    return as_numbers(np.asarray(values), owner)


def _checked_supports(supports: Array, index: pd.Index, owner: str) -> Array:
    totals = supports @ np.ones(supports.shape[1])
    off = np.abs(totals - 1)
    if not off.max() <= 1e-6 or supports.min() < 0:
        absent = np.isnan(totals)
        _refuse_rows(np.isinf(supports).any(axis=1), index, owner, "infinity is no probability. Use NaN for absent.")
        _refuse_rows(absent & ~np.isnan(supports).all(axis=1), index, owner, "give all classes, or NaN for all.")
        _refuse_rows(
            (off > SUM_TOLERANCE) | (supports < 0).any(axis=1),
            index,
            owner,
            "these are not probabilities that sum to 1. Normalise scores; for several targets, make a pool each.",
        )
        if (off > 1e-6).any():
            supports /= totals[:, None]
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
    if _is_whole(values) and not (
        values.dtype.kind == "f" and _is_probability(values) and not set(_distinct(values)) <= set(classes.tolist())
    ):
        return encode(values, classes, owner)
    if len(classes) != 2:
        raise ValueError(
            f"{owner} has one probability a row, but there are {len(classes)} classes. Give a column each."
        )
    if not _is_probability(values):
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
    bare = re.sub(r"^[.]?(p|prob[a-z]*|pred[a-z]*)[ _.(:]+|[)]$", "", _spelling(heading))
    return not bare.isdigit() and _spelling(label) in (bare, _spelling(heading))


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
    elif (task or _guess_task(plain, y)) == "classification":
        classes, named = _find_classes(plain, y, len(index))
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
