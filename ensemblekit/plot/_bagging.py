"""The plots of `ek.size_curve`, `ek.column_importance` and `ek.jackknife_variance`."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ensemblekit.plot._decorator import table_plot
from ensemblekit.plot._labels import as_label, metric_label
from ensemblekit.plot._style import BLUE, DARK, GREY, PALETTE, REFERENCE_LINE, colour_of, row_axes, styled_axes

MAX_POINTS = 300
MAX_MARKERS = 12
LINE_STYLES = ("-", "--", "-.")  # they tell apart curves of the same colour


@table_plot("score", "rows")
def size_curve(table: pd.DataFrame, ax: Axes | None = None, label: str | None = None) -> Axes:
    """Plot the held-out score against the number of members or boosting rounds.

    It shows when more members stop helping. The curve is dotted while some rows have no prediction yet, as happens
    with out-of-bag predictions. Several curves can share the same axes.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.size_curve`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    label : str, optional
        The curve's name in the legend. A label has the same colour in every plot.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.size_curve : Computes the table.
    colour_of : The colour of a label.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> pool = ek.cross_fit(ek.bag(Ridge(), 10), X, y, cv="oob")
    >>> ax = ek.plot.size_curve(ek.size_curve(pool), label="bagged ridge")
    >>> ax.get_ylabel()
    'Held-out rmse'
    """
    ax = styled_axes(ax)
    used_colours = [line.get_color() for line in ax.lines if line.get_linestyle() in LINE_STYLES]
    if label:
        colour = colour_of(label, beside=used_colours)
        label = as_label(label)
    else:
        colour = min(PALETTE, key=used_colours.count)
    line_style = LINE_STYLES[used_colours.count(colour) % len(LINE_STYLES)]

    sizes = table.index.to_numpy()
    scores = table["score"].to_numpy(float)
    covers_all_rows = table["rows"].to_numpy() >= 0.99 * table["rows"].max()
    start = int(np.argmax(covers_all_rows))
    marker = "o" if len(sizes) <= MAX_MARKERS else ""
    ax.plot(sizes[: start + 1], scores[: start + 1], ":", color=colour)
    ax.plot(sizes[start:], scores[start:], line_style, marker=marker, color=colour, label=label)

    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if sizes[-1] <= 2000 else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set(xlabel="Members or rounds", ylabel=f"Held-out {metric_label(table)}")
    if label:
        ax.legend(frameon=False)
    return ax


@table_plot("importance", "low", "high")
def column_importance(table: pd.DataFrame, ax: Axes | None = None, most: int = 30) -> Axes:
    """Plot the permutation importance of each feature, with its 95% interval.

    A feature is blue if its whole interval is above 0, and grey otherwise.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.column_importance`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    most : int, default=30
        How many features to show, from the top of the table.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.column_importance : Computes the table.
    contributions : The importance of members instead of features.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> pool = ek.cross_fit(ek.bag(Ridge(), 10), X, y, cv="oob")
    >>> ax = ek.plot.column_importance(ek.column_importance(pool), most=3)
    >>> ax.get_title("left")
    'The first 3 of 10 columns'
    """
    shown = table.iloc[:most]
    rows = np.arange(len(shown))
    colours = np.where(shown["low"] > 0, BLUE, GREY).tolist()
    ax = row_axes(ax, shown.index)
    ax.axvline(0, **REFERENCE_LINE)
    ax.hlines(rows, shown["low"], shown["high"], colours)
    ax.scatter(shown["importance"], rows, s=25, c=colours, zorder=3)
    ax.set_xlabel(f"Worsening of {metric_label(table, default='the score')} when shuffled, with 95% interval")
    if len(shown) < len(table):
        ax.set_title(f"The first {len(shown)} of {len(table):,} columns", loc="left", fontsize="medium")
    return ax


@table_plot("prediction", "variance", "reliable")
def jackknife_variance(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot a bagged model's sorted predictions, with their uncertainty.

    Each has a line of one standard error to each side. Of more than 300 rows, an evenly spaced selection is shown.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.jackknife_variance`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.jackknife_variance : Computes the table.
    intervals : Prediction intervals, which also include the noise of the target.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> pool = ek.cross_fit(ek.bag(Ridge(), 100), X[:20], y[:20], cv="oob")
    >>> ax = ek.plot.jackknife_variance(ek.jackknife_variance(pool, X[20:30]))
    >>> ax.get_legend_handles_labels()[1]
    ['± 1 standard error', 'prediction']
    """
    ordered = table.dropna().sort_values("prediction")
    n_shown = min(len(ordered), MAX_POINTS)
    ranks = np.unique(np.linspace(0, len(ordered) - 1, n_shown).astype(int))
    shown = ordered.iloc[ranks]
    predictions = shown["prediction"].to_numpy()
    standard_errors = np.sqrt(shown["variance"].to_numpy())
    low = predictions - standard_errors
    high = predictions + standard_errors

    ax = styled_axes(ax)
    for reliable, colour, label in [(True, BLUE, "± 1 standard error"), (False, GREY, "too few members to tell")]:
        rows = shown["reliable"].to_numpy() == reliable
        if rows.any():
            ax.vlines(ranks[rows], low[rows], high[rows], colour, label=label, linewidth=1)
    ax.plot(ranks, predictions, ".", color=DARK, markersize=3, label="prediction")
    ax.set(xlabel="Rows, by prediction", ylabel="Prediction")
    ax.legend(frameon=False, loc="upper left")
    return ax
