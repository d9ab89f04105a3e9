"""The decorator of every plot: it checks the table before drawing, and adds fallback fonts afterwards."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import pandas as pd
from matplotlib.axes import Axes

from ensemblekit.plot._fonts import add_fallback_fonts

Plot = TypeVar("Plot", bound=Callable[..., Axes])


def table_plot(*columns: str, check: Callable[[Any], None] | None = None) -> Callable[[Plot], Plot]:
    """Decorate a plot whose table is a DataFrame with these columns, or else whatever passes `check`."""

    def decorate(plot: Plot) -> Plot:
        @wraps(plot)
        def wrapper(table: Any, *args: Any, **kwargs: Any) -> Axes:
            if check is None:
                _check_columns(table, columns, plot.__name__)
            else:
                check(table)
            ax = plot(table, *args, **kwargs)
            add_fallback_fonts(ax)
            return ax

        return cast(Plot, wrapper)

    return decorate


def _check_columns(table: Any, columns: tuple[str, ...], plot_name: str) -> None:
    expected = f"This plot takes the table from ek.{plot_name}(...)"
    if not isinstance(table, pd.DataFrame):
        raise ValueError(f"{expected}, not a {type(table).__name__}.")
    missing = [column for column in columns if column not in table]
    if missing:
        raise ValueError(f"{expected}, but this one lacks the column {missing[0]!r}.")
