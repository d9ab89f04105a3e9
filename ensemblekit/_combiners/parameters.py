"""Checks on the built-in combiners' parameters."""

import numpy as np


def check_positive(**params: float) -> None:
    for name, value in params.items():
        if not value > 0:
            raise ValueError(f"{name} must be above 0, not {value!r}.")


def check_counts(**params: int) -> None:
    for name, value in params.items():
        if not isinstance(value, int | np.integer) or value < 1:
            raise ValueError(f"{name} must be a whole number, at least 1, not {value!r}.")
