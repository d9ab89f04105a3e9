"""Choosing the positive one of two classes."""

from numbers import Number
from typing import Any

import numpy as np

from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing

POSITIVE_WORDS = {"yes", "y", "true", "t", "positive", "pos", "1", "+"}


def given_positive(positive: Any, classes: Array | None) -> int:
    """The position of the class that the user named."""
    if classes is None:
        raise ValueError(f"positive={positive!r} names a class, but this is regression. Leave it out.")
    labels = classes.tolist()
    if len(labels) != 2:
        raise ValueError(
            f"positive={positive!r} names one of two classes, but the target has {count(len(labels), 'class')} "
            f"({listing(labels, 10)}). Leave it out, or make the target binary."
        )
    if np.ndim(positive) or positive not in labels:
        raise ValueError(f"The positive class {positive!r} is unknown. Give {labels[0]!r} or {labels[1]!r}.")
    return labels.index(positive)


def default_positive(classes: Array, y: Array | None) -> int:
    """Of two classes without an order: the last number or boolean, else a word such as yes, else the rarer one.

    >>> default_positive(np.array(["died", "survived"]), np.array(["died", "survived", "survived"]))
    0
    """
    labels = classes.tolist()
    if all(isinstance(label, Number | np.bool_) for label in labels):
        return 1
    is_word = [str(label).strip().casefold() in POSITIVE_WORDS for label in labels]
    if sum(is_word) == 1:
        return is_word.index(True)
    if y is None:
        return 1
    first_is_rarer = 2 * np.count_nonzero(y == labels[0]) < len(y)
    return 0 if first_is_rarer else 1
