"""Telling a plot's own table from anything else."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import pandas as pd
from matplotlib.axes import Axes

Plot = TypeVar("Plot", bound=Callable[..., Axes])


def takes(*columns: str) -> Callable[[Plot], Plot]:
    """The plot needs these columns of the table from the function of its name."""

    def decorate(plot: Plot) -> Plot:
        @wraps(plot)
        def checked(table: Any, *args: Any, **kwargs: Any) -> Axes:
            if not isinstance(table, pd.DataFrame):
                fault = f"not a {type(table).__name__}"
            elif lacking := [column for column in columns if column not in table]:
                fault = f"but this one lacks the column {lacking[0]!r}"
            else:
                return plot(table, *args, **kwargs)
            raise ValueError(f"This plot takes the table from ek.{plot.__name__}(...), {fault}.")

        return cast(Plot, checked)

    return decorate
