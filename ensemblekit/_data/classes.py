"""Class labels, and their positions."""

from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.outputs import code_type
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing

MAX_CLASSES = 1000
MIN_ROWS_PER_CLASS = 10  # with fewer, y and a member may each lack a class by chance
_NOT_POSITIONS = 2**64  # larger than any number of classes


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


def check_same_coding(member_classes: list[Any], y_classes: list[Any], n_rows: int, owner: str, advice: str) -> None:
    """Refuse as many classes as y has under other names: they are another coding (0, 1 for 1, 2), or a typo."""
    if len(member_classes) != len(y_classes) or len(y_classes) < 2:
        return
    if set(member_classes) != set(y_classes) and n_rows >= MIN_ROWS_PER_CLASS * len(y_classes):
        raise ValueError(
            f"{owner} has the classes {listing(member_classes, 10)}, but y has {listing(y_classes, 10)}. {advice}"
        )


def counting_range(values: Array) -> int:
    """The largest value plus 1 if all are integers from 0 up, or else a huge number."""
    if values.dtype.kind not in "iu" or not values.dtype.isnative or not len(values):
        return _NOT_POSITIONS
    largest = int(values.view(f"u{values.itemsize}").max())  # one pass: read as unsigned, negatives come last
    if largest > np.iinfo(values.dtype).max:
        return _NOT_POSITIONS
    return largest + 1


def encode_labels(labels: Any, classes: Array, owner: str) -> Array:
    """Labels as compact class positions, -1 where missing."""
    labels = np.asarray(labels)
    dtype = code_type(len(classes))
    if labels.shape == (1,):  # pandas would slow down the prediction of a single row
        label = labels.item()
        known = classes.tolist()
        if pd.notna(label) and label in known:
            return np.array([known.index(label)], dtype)
    classes_are_positions = classes.dtype.kind in "iu" and np.array_equal(classes, np.arange(len(classes)))
    if classes_are_positions and counting_range(labels) <= len(classes):
        return labels.astype(dtype)

    codes, distinct = pd.factorize(labels)
    position_of = {label: position for position, label in enumerate(classes.tolist())}
    unknown_labels = [label for label in distinct.tolist() if label not in position_of]
    if unknown_labels:
        raise ValueError(
            f"{owner} has the labels {listing(unknown_labels)}, which are not among the classes "
            f"{listing(classes, 10)}. Spell the labels alike everywhere."
        )
    positions = [position_of[label] for label in distinct.tolist()]
    return np.array([*positions, -1], dtype)[codes]  # a missing label has the code -1, which picks the last item
