"""Class labels, and their positions."""

from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.outputs import code_type
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing

MAX_CLASSES = 1000
ROWS_TO_SHOW_A_CLASS = 10  # with fewer, y and a member may each lack a class by chance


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


def check_same_coding(theirs: list[Any], ours: list[Any], n_rows: int, owner: str, way_out: str) -> None:
    """As many classes as y has, but other ones, are its own in another coding: 0 and 1 for 1 and 2, or a typo."""
    if len(theirs) == len(ours) > 1 and set(theirs) != set(ours) and n_rows >= ROWS_TO_SHOW_A_CLASS * len(ours):
        raise ValueError(f"{owner} has the classes {listing(theirs, 10)}, but y has {listing(ours, 10)}. {way_out}")


def counting_range(values: Array) -> int:
    """The largest value plus 1 if all are integers from 0 up, or else a huge number."""
    if values.dtype.kind not in "iu" or not values.dtype.isnative or not len(values):
        return 2**64
    largest = int(values.view(f"u{values.itemsize}").max())  # one pass: read as unsigned, negatives come last
    return largest + 1 if largest <= np.iinfo(values.dtype).max else 2**64


def encode_labels(labels: Any, classes: Array, owner: str) -> Array:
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
