"""Phrases that error messages and reprs share."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice
from typing import Any

import numpy as np


def listing(items: Iterable[Any], most: int = 5) -> str:
    """The first few items, quoted.

    >>> listing("abc", most=2)
    "'a', 'b', ..."
    """
    first = [item.item() if isinstance(item, np.generic) else item for item in islice(items, most + 1)]
    shown = [repr(item) for item in first[:most]]
    if len(first) > most:
        shown.append("...")
    return ", ".join(shown)


def unknown(what: str, name: Any, known: Iterable[Any]) -> str:
    """Say that a name is not known, with the nearest one that is.

    >>> unknown("metric", "rsme", ["mae", "rmse"])
    "Unknown metric 'rsme'. Did you mean 'rmse'? Choose from 'mae', 'rmse'."
    """
    names = [str(item) for item in known]
    nearest = get_close_matches(str(name), names, n=1)
    sentences = [f"Unknown {what} {name!r}."]
    if nearest:
        sentences.append(f"Did you mean {nearest[0]!r}?")
    sentences.append(f"Choose from {listing(names, most=40)}.")
    return " ".join(sentences)


def count(number: int, noun: str) -> str:
    """A number with its noun.

    >>> count(1, "row"), count(2000, "class")
    ('1 row', '2,000 classes')
    """
    if number == 1:
        return f"{number:,} {noun}"
    if noun.endswith("s"):
        return f"{number:,} {noun}es"
    return f"{number:,} {noun}s"


class UnknownNameError(KeyError, ValueError):
    """A failed look-up by name, such as of a member or a plugin."""

    __str__ = ValueError.__str__  # KeyError would print the sentence in quotes
