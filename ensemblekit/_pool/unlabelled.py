"""Probabilities that do not say which class they are of: a lone one, or columns without headings."""

import re
from typing import Any

import numpy as np

from ensemblekit._data.outputs import presence
from ensemblekit._data.positive import STANDARD_ERRORS, ranks_below_chance
from ensemblekit._data.target import TargetEncoding
from ensemblekit._pool.task_inference import normalise_label
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing

# What stands around a class in headings such as 'prob_bad', '.pred_bad' and 'P(bad)'.
PROBABILITY_AFFIXES = re.compile(r"^[.]?(p|prob[a-z]*|pred[a-z]*)[ _.(:]+|[)]$")
MIN_ROWS = 20
MAX_ROWS = 2000  # enough to tell a reading that is clearly wrong


def heading_names_class(heading: Any, label: Any) -> bool:
    """Whether a column's heading names this class, as 'bad' or 'prob_bad' do. A number may be just a position."""
    if not isinstance(heading, str):
        return False
    heading = normalise_label(heading)
    stem = PROBABILITY_AFFIXES.sub("", heading)
    return not stem.isdigit() and normalise_label(label) in (stem, heading)


def class_named_by(heading: Any, labels: list[Any]) -> int | None:
    """The position of the one class that the heading names, if there is one."""
    named = [position for position, label in enumerate(labels) if heading_names_class(heading, label)]
    return named[0] if len(named) == 1 else None


def check_lone_probability(values: Array, heading: Any, encoding: TargetEncoding, has_target: bool, owner: str) -> None:
    """Refuse a single probability that seems to be about the other class, or to be a label."""
    assert encoding.classes is not None
    labels = encoding.classes.tolist()
    assumed = labels[encoding.lone]
    other = labels[1 - encoding.lone]
    if class_named_by(heading, labels) == 1 - encoding.lone:
        role = "positive" if encoding.positive_given else "last"
        raise ValueError(
            f"{owner} gives the probability of {other!r}, but a single probability is that of the {role} class, "
            f"{assumed!r}. Give that one or both, or pass positive={other!r}."
        )
    if not has_target and other == 1 and (values == 1).all():
        raise ValueError(
            f"{owner} gives only 1.0, which could be the label {other!r} or the probability of {assumed!r}. Give "
            "labels as integers, or a column for each class."
        )


def check_not_upside_down(columns: dict[str, Array], target: Array, encoding: TargetEncoding) -> None:
    """Refuse these columns, made of single probabilities, if they all rank clearly worse than chance."""
    if not columns:
        return
    assert encoding.classes is not None
    is_assumed = target == encoding.lone
    rows = [_spread(np.flatnonzero(mask)) for mask in (is_assumed, ~is_assumed)]
    if not all(ranks_below_chance(*(column[part, encoding.lone] for part in rows)) for column in columns.values()):
        return
    labels = encoding.classes.tolist()
    assumed = labels[encoding.lone]
    other = labels[1 - encoding.lone]
    raise ValueError(
        f"Read as the probability of {assumed!r}, the predictions of {listing(columns)} rank clearly worse than "
        f"chance. If they are of {other!r}, pass positive={other!r}. If not, give a column for each class."
    )


def _spread(rows: Array) -> Array:
    return rows[:: len(rows) // MAX_ROWS + 1]


def check_columns_are_sorted(column: Array, target: Array, encoding: TargetEncoding, owner: str) -> None:
    """Refuse columns that were read in sorted order, if they fit the target clearly better in its own order."""
    assert encoding.classes is not None
    rows = _spread(np.flatnonzero(presence(column)))
    if len(rows) < MIN_ROWS:
        return
    y = target[rows]
    centred = column[rows] - column[rows].mean(axis=0)  # so that the classes' shares alone decide nothing
    gains = centred[np.arange(len(y)), encoding.column_positions[y]] - centred[np.arange(len(y)), y]
    if gains.mean() > STANDARD_ERRORS * np.sqrt(gains.var(ddof=1) / len(gains)):
        raise ValueError(
            f"{owner} has columns without headings, which are read in sorted order, as predict_proba gives them. They "
            f"fit y clearly better in its own order. If that is theirs, pass classes={encoding.classes.tolist()!r}."
        )
