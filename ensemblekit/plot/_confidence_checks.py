"""The plots of the tables that check `ek.confidence` against the target."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ensemblekit.plot._decorator import table_plot
from ensemblekit.plot._labels import as_label
from ensemblekit.plot._style import (
    BLUE,
    DARK,
    GREY,
    RED,
    REFERENCE_LINE,
    SKY,
    format_as_percent,
    legend_above,
    row_axes,
    styled_axes,
)

MAX_SUBGROUPS = 30
ERROR_NAMES = {"error rate": "Error rate", "rmse": "RMSE", "mae": "MAE"}


@table_plot("confidence", "accuracy", "low", "high")
def reliability(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot a reliability diagram (calibration curve): accuracy against confidence.

    Points under the diagonal are overconfident. Each accuracy has its 95% interval.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.reliability`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.reliability : Computes the table.
    confidence : How many rows have each confidence.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=300)
    >>> pool = ek.Pool.from_predictions({name: 0.2 * y + 0.8 * rng.random(300) for name in "abc"}, y)
    >>> rows = ek.confidence(ek.blend(pool, "mean"))
    >>> ax = ek.plot.reliability(ek.reliability(rows, bins=3))
    >>> ax.lines[-1].get_ydata().round(2).tolist()  # the accuracy in each bin
    [0.66, 0.76, 0.99]
    """
    label = "seen, with 95% interval"
    calibration_error = table.attrs.get("calibration_error")
    if calibration_error is not None:
        label += f" (error {calibration_error:.3f})"
    start = min(table["confidence"].min(), table["accuracy"].min())

    ax = styled_axes(ax)
    ax.plot([start, 1], [start, 1], **REFERENCE_LINE, label="calibrated")
    ax.vlines(table["confidence"], table["low"], table["high"], BLUE, linewidth=1)
    ax.plot(table["confidence"], table["accuracy"], "o-", color=BLUE, markersize=4, label=label)
    ax.set(xlabel="Confidence", ylabel="Accuracy")
    legend_above(ax)
    return ax


@table_plot("confidence", "accuracy", "low", "high", "rows")
def agreement(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the accuracy and the confidence against the share of members that agree with the blend.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.agreement`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.agreement : Computes the table.
    reliability : Accuracy against confidence.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=300)
    >>> pool = ek.Pool.from_predictions({name: 0.2 * y + 0.8 * rng.random(300) for name in "abc"}, y)
    >>> rows = ek.confidence(ek.blend(pool, "mean"))
    >>> ax = ek.plot.agreement(ek.agreement(rows))
    >>> [round(float(bar.get_height()), 2) for bar in ax.patches]
    [0.78, 0.78, 0.86]
    """
    tick_labels = []
    for share, n_rows in zip(table.index, table["rows"]):
        level = "alone" if np.isnan(share) else f"{share:.0%}"
        tick_labels.append(f"{level}\n{n_rows:,}")
    x = np.arange(len(table))

    ax = styled_axes(ax)
    ax.bar(x, table["accuracy"], color=SKY, label="accuracy, with 95% interval")
    ax.vlines(x, table["low"], table["high"], DARK, linewidth=1)
    ax.plot(x + 0.2, table["confidence"], "D", color=RED, markersize=5, label="confidence")
    ax.set_xticks(x, tick_labels, fontsize="small")
    ax.set(xlabel="Members that agree with the blend, and rows", ylabel="Accuracy", ylim=(0, 1.02))
    legend_above(ax)
    return ax


@table_plot("coverage", "low", "high", "rows")
def coverage(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the coverage of conformal prediction sets or intervals in each subgroup of rows.

    A subgroup is red if its whole 95% interval is below the requested coverage. Of more than 30 subgroups, the largest
    are shown.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.coverage`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.coverage : Computes the table.
    intervals : The intervals of single rows.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=300)
    >>> pool = ek.Pool.from_predictions({name: 0.2 * y + 0.8 * rng.random(300) for name in "abc"}, y)
    >>> rows = ek.confidence(ek.blend(pool, "mean"))
    >>> ax = ek.plot.coverage(ek.coverage(rows, by="class"))
    >>> ax.lines[0].get_xdata().round(2).tolist()  # the coverage of each class
    [0.91, 0.89]
    """
    largest = np.argsort(-table["rows"].to_numpy(), kind="stable")[:MAX_SUBGROUPS]
    shown = table.iloc[np.sort(largest)]
    rows = np.arange(len(shown))
    requested = table.attrs.get("coverage")
    too_low = shown["high"].to_numpy() < (requested or 0)

    ax = row_axes(ax, shown.index, counts=shown["rows"], max_length=40)
    for selected, colour, marker, label in [(~too_low, BLUE, "o", "seen"), (too_low, RED, "<", "too low")]:
        if selected.any():
            ax.hlines(rows[selected], shown["low"][selected], shown["high"][selected], colour)
            ax.plot(shown["coverage"][selected], rows[selected], marker, color=colour, label=label)
    if requested is not None:
        ax.axvline(requested, **REFERENCE_LINE, label="asked for")
    ylabel = f"{as_label(table.index.name)} (rows)"
    if len(shown) < len(table):
        ylabel += f", {len(shown)} of {len(table):,}"
    ax.set(xlabel="Coverage, with 95% interval", ylabel=ylabel)
    format_as_percent(ax.xaxis)
    legend_above(ax)
    return ax


@table_plot("answered", "error")
def risk_coverage(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the error on the answered rows against the share of rows that are answered.

    It shows what the blend gains by abstaining on uncertain rows (selective prediction). If `ek.confidence` was given
    a ``max_error``, that limit and its result are marked.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.risk_coverage`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.risk_coverage : Computes the table.
    mistakes : The most confident mistakes.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=300)
    >>> pool = ek.Pool.from_predictions({name: 0.2 * y + 0.8 * rng.random(300) for name in "abc"}, y)
    >>> rows = ek.confidence(ek.blend(pool, "mean"))
    >>> ax = ek.plot.risk_coverage(ek.risk_coverage(rows))
    >>> ax.get_ylabel()
    'Error rate among them'
    """
    ax = styled_axes(ax)
    marker = "o" if len(table) < 20 else ""
    ax.plot(table["answered"], table["error"], color=BLUE, marker=marker, label="surest first")
    ax.axhline(table["error"].iloc[-1], color=GREY, linewidth=0.8, label="all rows")
    max_error = table.attrs.get("max_error")
    if max_error is not None:
        ax.axhline(max_error, **REFERENCE_LINE, label="max_error")
    if "chosen" in table.attrs:
        ax.plot(*table.attrs["chosen"], "o", color=RED, label="answered")
    measure = table.attrs.get("measure", "error rate")
    ax.set(xlabel="Rows answered", ylabel=f"{ERROR_NAMES[measure]} among them", xlim=(0, 1.02), ylim=(0, None))
    format_as_percent(ax.xaxis)
    if measure == "error rate":
        format_as_percent(ax.yaxis)
    legend_above(ax)
    return ax
