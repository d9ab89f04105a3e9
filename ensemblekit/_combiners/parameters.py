"""Checks on the parameters that users give to combiners."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing, unknown


def check_positive(**params: float) -> None:
    for name, value in params.items():
        if not value > 0:
            raise ValueError(f"{name} must be above 0, not {value!r}.")


def check_counts(**params: int) -> None:
    for name, value in params.items():
        if not isinstance(value, int | np.integer) or value < 1:
            raise ValueError(f"{name} must be a whole number, at least 1, not {value!r}.")


def normalise_weights(weights: Any, names: list[str]) -> Array:
    """The user's weights for the members, given by name or in order, as an array that sums to 1."""
    if weights is None:
        return np.full(len(names), 1 / len(names))
    if isinstance(weights, Mapping | pd.Series):
        weights = _in_member_order(weights, names)
    array = np.array(weights, dtype=float)
    if array.shape != (len(names),):
        raise ValueError(f"There are {array.size} weights for {len(names)} members ({listing(names)}). Give one each.")
    invalid = [name for name, weight in zip(names, array) if not 0 <= weight < np.inf]
    if invalid:
        raise ValueError(f"The weights of {listing(invalid)} are negative or not finite. Use 0 to leave a member out.")
    if not array.any():
        raise ValueError("The weights are all zero. At least one member needs a positive weight.")
    return array / array.sum()


def _in_member_order(weights: Mapping[Any, float] | pd.Series, names: list[str]) -> list[float]:
    by_name = {str(name): weight for name, weight in weights.items()}
    unexpected = [name for name in by_name if name not in names]
    if unexpected:
        raise ValueError(f"In weights: {unknown('member', unexpected[0], names)}")
    missing = [name for name in names if name not in by_name]
    if missing:
        raise ValueError(f"weights has none for {listing(missing)}. Give every member one; 0 leaves it out.")
    return [by_name[name] for name in names]
