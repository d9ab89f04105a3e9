"""Telling the task and the classes from predictions that were made elsewhere."""

from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.classes import check_same_coding, counting_range, encode_labels, sorted_classes
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing

MAX_GUESSED_CLASSES = 20  # more whole numbers than this may well be counts
FIRST_ROWS = 4096


def _is_numeric(values: Array) -> bool:
    return values.dtype.kind in "iuf"


def is_whole(values: Array) -> bool:
    """Whether the values could be labels. The first rows settle it for almost any probabilities."""
    return values.dtype.kind != "f" or not any((np.floor(part) < part).any() for part in (values[:64], values))


def is_probability(values: Array) -> bool:
    return _is_numeric(values) and not (np.fmin.reduce(values) < 0 or np.fmax.reduce(values) > 1)


def distinct_labels(values: Array) -> Array:
    if (size := counting_range(values)) < 2**16:
        early = np.bincount(values[:FIRST_ROWS].astype(np.intp), minlength=size)  # they often hold every label
        return np.flatnonzero(early if early.all() else np.bincount(values.astype(np.intp, copy=False)))
    distinct = pd.unique(values)
    distinct = distinct[~pd.isna(distinct)]
    return (
        distinct.astype(int)
        if distinct.dtype.kind == "f" and (np.abs(distinct) < 2**53).all() and is_whole(distinct)
        else distinct
    )


def guess_task(members: dict[str, Any], y: Array | None) -> str:
    flat = list(members.values())
    if any(v.ndim == 2 or not _is_numeric(v) for v in flat) or (y is not None and not _is_numeric(y)):
        return "classification"
    if y is not None and not is_whole(y):
        return "regression"
    whole = [is_whole(v) for v in flat]
    rows = slice(None if y is None else FIRST_ROWS)  # with classes, a later row out of range is refused by name
    plausible = all(labels or is_probability(v[rows]) for labels, v in zip(whole, flat))
    if y is None:
        if not plausible:
            return "regression"
    elif (n_values := len(distinct_labels(y))) > 2 and not all(whole):
        return "regression"
    elif plausible and n_values <= MAX_GUESSED_CLASSES:
        return "classification"
    raise ValueError(
        'These predictions could be classes or quantities. Pass task="classification" or task="regression".'
    )


def spelling(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label).strip().casefold()


def has_class_columns(values: Any) -> bool:
    return isinstance(values, pd.DataFrame) and not values.columns.equals(pd.RangeIndex(values.shape[1]))


def find_classes(members: dict[str, Any], y: Array | None, n_rows: int) -> tuple[Array, bool]:
    """Every label that is mentioned, and whether any is: without one, the classes are mere positions."""
    labels = [] if y is None else sorted_classes(y, n_rows).tolist()
    flat = [values for values in members.values() if values.ndim == 1]
    in_y, way_out = list(labels), "Spell them alike, or if these are further classes, list them all in classes=."
    for name, values in members.items():
        if has_class_columns(values):
            known = {spelling(label) for label in labels}
            new = [column for column in values.columns if spelling(column) not in known]
            if labels and len(new) == values.shape[1]:
                raise ValueError(
                    f"The columns of member {name!r} ({listing(new)}) are not the classes ({listing(labels)}). "
                    "Name each column for its class."
                )
            theirs, ours = [*map(spelling, values.columns)], [*map(spelling, in_y)]
            check_same_coding(theirs, ours, n_rows, f"Member {name!r}", way_out)
            whole = labels and isinstance(labels[0], int)
            labels += [int(column) if whole and str(column).strip().isdigit() else column for column in new]
        elif values.ndim == 1 and is_whole(values):
            new = [label for label in distinct_labels(values).tolist() if label not in labels]
            if len(labels) == 2 and values.dtype.kind == "f" and is_probability(values):
                continue  # a probability that happens to be all 0 and 1
            if (new and labels and isinstance(new[0], str) != isinstance(labels[0], str)) or (
                {spelling(label) for label in new} & {spelling(label) for label in labels}
            ):
                encode_labels(values, sorted_classes(pd.Series(labels), n_rows), f"Member {name!r}")
            if new:
                check_same_coding(distinct_labels(values).tolist(), in_y, n_rows, f"Member {name!r}", way_out)
            labels = sorted_classes(pd.Series(labels + new), n_rows).tolist() if new else labels
    widths = [v.shape[1] for v in members.values() if v.ndim == 2] + [2 for v in flat if not is_whole(v)]
    width = max(widths, default=2)
    if len(labels) < width and all(type(label) in (int, float) and 0 <= label < width for label in labels):
        return np.arange(width), bool(labels)
    if labels and set(map(type, labels)) == {bool}:
        labels = [False, True]
    return sorted_classes(pd.Series(labels), n_rows), True
