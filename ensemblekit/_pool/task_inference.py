"""Inferring the task and the classes from predictions that were made elsewhere."""

from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.classes import check_same_coding, counting_range, encode_labels, sorted_classes
from ensemblekit._members.tasks import MAX_GUESSED_CLASSES
from ensemblekit._plugins.traits import TASKS
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing, unknown

MAX_COUNTED_LABEL = 2**16  # below this, np.bincount finds the labels faster than hashing does
FIRST_ROWS = 4096
SPELLING_ADVICE = "Spell them alike, or if these are further classes, list them all in classes=."


def check_task(task: str | None) -> None:
    if task not in (None, *TASKS):
        raise ValueError(unknown("task", task, TASKS))


def resolve_classes(
    members: dict[str, Any], y: Array | None, classes: Any, task: str | None, n_rows: int
) -> tuple[Array | None, bool]:
    """The classes, given or inferred (None for regression), and whether they are labels and not just positions."""
    check_task(task)
    if classes is not None:
        if task == "regression":
            raise ValueError("Regression has no classes. Leave out task or classes.")
        classes = pd.Series(list(classes)).to_numpy()
        if len(set(classes)) != len(classes) or not len(classes):
            raise ValueError(f"classes must list each class once, but is {listing(classes, 10)}.")
        return classes, True
    if task is None:
        task = _infer_task(list(members.values()), y)
    if task == "regression":
        return None, True
    return _infer_classes(members, y, n_rows)


def _is_numeric(values: Array) -> bool:
    return values.dtype.kind in "iuf"


def could_be_labels(values: Array) -> bool:
    """Whether no value has a fractional part."""
    if values.dtype.kind != "f":
        return True
    # The first rows settle it for almost any probabilities.
    return not any((np.floor(part) < part).any() for part in (values[:64], values))


def could_be_probability(values: Array) -> bool:
    """Whether the values are numbers from 0 to 1, or NaN."""
    return _is_numeric(values) and not (np.fmin.reduce(values) < 0 or np.fmax.reduce(values) > 1)


def distinct_labels(values: Array) -> Array:
    """The values that occur, without NaN. Whole floats become integers."""
    size = counting_range(values)
    if size < MAX_COUNTED_LABEL:
        counts = np.bincount(values[:FIRST_ROWS].astype(np.intp), minlength=size)  # they often hold every label
        if not counts.all():
            counts = np.bincount(values.astype(np.intp, copy=False))
        return np.flatnonzero(counts)
    distinct = pd.unique(values)
    distinct = distinct[~pd.isna(distinct)]
    if distinct.dtype.kind == "f" and float(np.abs(distinct).max(initial=0)) < 2**53 and could_be_labels(distinct):
        return distinct.astype(int)
    return distinct


def normalise_label(label: Any) -> str:
    """A label as text, so that 'Yes' matches ' yes' and 1.0 matches '1'."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return str(label).strip().casefold()


def has_class_columns(values: Any) -> bool:
    """Whether this is a DataFrame whose columns have names, and not the default 0, 1, 2, ..."""
    return isinstance(values, pd.DataFrame) and not values.columns.equals(pd.RangeIndex(values.shape[1]))


def _infer_task(members: list[Any], y: Array | None) -> str:
    if any(values.ndim == 2 or not _is_numeric(values) for values in members):
        return "classification"
    if y is not None and not _is_numeric(y):
        return "classification"
    if y is not None and not could_be_labels(y):
        return "regression"

    fractional = [values for values in members if not could_be_labels(values)]
    if y is None:
        if not all(could_be_probability(values) for values in fractional):
            return "regression"
    else:
        n_labels = len(distinct_labels(y))
        if fractional and n_labels > 2:
            return "regression"
        # The first rows are enough: a later value outside 0 to 1 gets an error that names its row.
        if n_labels <= MAX_GUESSED_CLASSES and all(could_be_probability(values[:FIRST_ROWS]) for values in fractional):
            return "classification"
    raise ValueError(
        'These predictions could be classes or quantities. Pass task="classification" or task="regression".'
    )


def _infer_classes(members: dict[str, Any], y: Array | None, n_rows: int) -> tuple[Array, bool]:
    """Every label that occurs, and whether any does: without one, the classes are only column positions."""
    y_labels = []
    if y is not None:
        y_labels = sorted_classes(y, n_rows).tolist()
    labels = y_labels
    for name, values in members.items():
        if has_class_columns(values):
            labels = _add_headings(labels, values, name, y_labels, n_rows)
        elif values.ndim == 1 and could_be_labels(values):
            labels = _add_predicted_labels(labels, values, name, y_labels, n_rows)

    n_columns = _count_proba_columns(members)
    are_positions = all(type(label) in (int, float) and 0 <= label < n_columns for label in labels)
    if are_positions and len(labels) < n_columns:
        return np.arange(n_columns), bool(labels)
    if set(map(type, labels)) == {bool}:
        labels = [False, True]
    return sorted_classes(pd.Series(labels), n_rows), True


def _add_headings(labels: list[Any], table: pd.DataFrame, name: str, y_labels: list[Any], n_rows: int) -> list[Any]:
    """The labels, and any more that head a member's columns of probabilities."""
    known = {normalise_label(label) for label in labels}
    new = [heading for heading in table.columns if normalise_label(heading) not in known]
    if labels and len(new) == table.shape[1]:
        raise ValueError(
            f"The columns of member {name!r} ({listing(new)}) are not the classes ({listing(labels)}). "
            "Name each column for its class."
        )
    in_table = [normalise_label(heading) for heading in table.columns]
    in_y = [normalise_label(label) for label in y_labels]
    check_same_coding(in_table, in_y, n_rows, f"Member {name!r}", SPELLING_ADVICE)
    if labels and isinstance(labels[0], int):  # headings read from a file are text
        new = [int(heading) if str(heading).strip().isdigit() else heading for heading in new]
    return labels + new


def _add_predicted_labels(labels: list[Any], values: Array, name: str, y_labels: list[Any], n_rows: int) -> list[Any]:
    """The labels, and any more that a member predicts."""
    if len(labels) == 2 and values.dtype.kind == "f" and could_be_probability(values):
        return labels  # a probability that happens to be all 0 and 1
    predicted = distinct_labels(values).tolist()
    new = [label for label in predicted if label not in labels]
    if not new:
        return labels
    owner = f"Member {name!r}"
    other_type = bool(labels) and isinstance(new[0], str) != isinstance(labels[0], str)
    other_spelling = set(map(normalise_label, new)) & set(map(normalise_label, labels))
    if other_type or other_spelling:
        encode_labels(values, sorted_classes(pd.Series(labels), n_rows), owner)  # raises, naming the unknown labels
    check_same_coding(predicted, y_labels, n_rows, owner, SPELLING_ADVICE)
    return sorted_classes(pd.Series(labels + new), n_rows).tolist()


def _count_proba_columns(members: dict[str, Any]) -> int:
    """The most classes that a member gives probabilities of. It is 2 if no member gives any."""
    widths = []
    for values in members.values():
        if values.ndim == 2:
            widths.append(values.shape[1])
        elif not could_be_labels(values):
            widths.append(2)
    return max(widths, default=2)
