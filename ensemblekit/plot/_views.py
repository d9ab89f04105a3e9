"""The plots of the tables about views: groups of features, such as the modalities of multimodal data."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from ensemblekit._analysis.views.layout import describe_views
from ensemblekit._utils.arrays import Array
from ensemblekit.plot._contributions import contributions
from ensemblekit.plot._decorator import table_plot
from ensemblekit.plot._labels import as_label, as_labels, metric_label
from ensemblekit.plot._style import BLUE, DARK, GREY, ORANGE, REFERENCE_LINE, legend_above, row_axes

PRESENCE_COLOURS = LinearSegmentedColormap.from_list("presence", ["#F0F0F0", BLUE])
MAX_IMAGE_WIDTH = 2000  # more rows are averaged in blocks
MAX_LABELS = 12
SCORE_MARKERS = {  # label, colour, shape and z-order
    "score": ("fused", BLUE, "o", 5),
    "early": ("early fusion", ORANGE, "D", 4),
    "prior": ("no view", GREY, "x", 3),
}


@table_plot()
def view_presence(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot which rows have which views, to see where modalities are missing.

    Each view is a stripe, which is blue on the rows that have the view. A table that was made with ``by=`` shows the
    share of such rows for each label.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.view_presence`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.view_presence : Computes the table.
    view_patterns : The score on the rows that have each combination of views.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=300)
    >>> text, image = y + rng.normal(size=(2, 300))  # the predictions from each view
    >>> image[:100] = np.nan
    >>> pool = ek.Pool.from_predictions({"text": text, "image": image}, y)
    >>> ax = ek.plot.view_presence(ek.view_presence(pool))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['text (300)', 'image (200)']
    """
    by_row = all(dtype.kind == "b" for dtype in table.dtypes)
    shares = table.to_numpy(float).T
    ax = row_axes(ax, table.columns, counts=shares.sum(axis=1) if by_row else None)
    if len(table) > MAX_IMAGE_WIDTH:
        edges = np.linspace(0, len(table), MAX_IMAGE_WIDTH + 1).astype(int)
        shares = np.add.reduceat(shares, edges[:-1], axis=1) / np.diff(edges)
    n_views = len(shares)
    right = len(table) - 0.5
    extent = (-0.5, right, n_views - 0.5, -0.5)
    ax.imshow(shares, PRESENCE_COLOURS, vmin=0, vmax=1, aspect="auto", interpolation="nearest", extent=extent)
    ax.hlines(np.arange(n_views - 1) + 0.5, -0.5, right, "white", linewidth=2)
    if by_row:
        ax.set_xlabel("Rows, in order (blue: has the view)")
        return ax
    ax.set_xlabel(f"Share of rows that have the view, by {as_label(table.index.name or 'label')}")
    if len(table) <= MAX_LABELS:
        _write_shares(ax, table.index, shares)
    return ax


def _write_shares(ax: Axes, labels: pd.Index, shares: Array) -> None:
    tilt: dict[str, Any] = {}
    if len(labels) > 5:
        tilt = {"rotation": 30, "ha": "right"}
    ax.set_xticks(range(len(labels)), as_labels(labels, max_length=16), **tilt)
    for (row, column), share in np.ndenumerate(shares):
        colour = "white" if share > 0.6 else DARK
        ax.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour)


@table_plot("rows", "score", "score_low", "score_high")
def view_patterns(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the held-out score for each combination of views that rows have.

    Each score has its 95% interval. Beside it are the baselines in the table: a prediction that uses no view, and early
    fusion, which is one model of all features.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.view_patterns`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.view_patterns : Computes the table.
    view_presence : Which rows have which views.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=300)
    >>> text, image = y + rng.normal(size=(2, 300))  # the predictions from each view
    >>> image[:100] = np.nan
    >>> pool = ek.Pool.from_predictions({"text": text, "image": image}, y)
    >>> ax = ek.plot.view_patterns(ek.view_patterns(pool, "mean"))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['all views (200)', 'text (100)']
    """
    ax = row_axes(ax, table.index, counts=table["rows"], max_length=40)
    _draw_scores(ax, table, table["score_low"], table["score_high"])
    ax.set_xlabel(f"Held-out {metric_label(table)}, with 95% interval")
    ax.set_ylabel("Views present (rows)")
    return ax


@table_plot("score", "gain", "gain_high")
def view_loss(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the held-out score when each view is missing at prediction time.

    The lines are 95% intervals of the difference from the score with every view.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.view_loss`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.view_loss : Computes the table.
    view_contributions : The effect of leaving a view out of training too.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=300)
    >>> text, image = y + rng.normal(size=(2, 300))  # the predictions from each view
    >>> image[:100] = np.nan
    >>> pool = ek.Pool.from_predictions({"text": text, "image": image}, y)
    >>> ax = ek.plot.view_loss(ek.view_loss(pool, "mean"))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['nothing', 'image', 'text']
    """
    ax = row_axes(ax, table.index)
    _draw_against_all_views(ax, table)
    ax.set_ylabel("Lost at prediction time")
    return ax


@table_plot()
def view_contributions(table: pd.DataFrame, ax: Axes | None = None, column: str = "gain") -> Axes:
    """Plot what each view adds to all the other views.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.view_contributions`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.
    column : {"gain", "shapley", "share", "weight", "score"}, default="gain"
        The column to plot, as in `contributions`. Gains have their 95% interval.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.view_contributions : Computes the table.
    contributions : The same plot for members.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=300)
    >>> text, image = y + rng.normal(size=(2, 300))  # the predictions from each view
    >>> image[:100] = np.nan
    >>> pool = ek.Pool.from_predictions({"text": text, "image": image}, y)
    >>> ax = ek.plot.view_contributions(ek.view_contributions(pool, "mean"))
    >>> ax.get_xlabel()
    'Gain in rmse from keeping the view, with 95% interval'
    """
    ax = contributions(table, ax, column)
    ax.set_xlabel(ax.get_xlabel().replace("member", "view"))
    return ax


@table_plot("views", "score", "gain", "gain_high")
def view_subsets(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the held-out score of the best subset of views at each cost.

    The lines are 95% intervals of the difference from the score with every view.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.view_subsets`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.view_subsets : Computes the table.
    view_contributions : What each view adds to the others.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=300)
    >>> text, image = y + rng.normal(size=(2, 300))  # the predictions from each view
    >>> image[:100] = np.nan
    >>> pool = ek.Pool.from_predictions({"text": text, "image": image}, y)
    >>> table = ek.view_subsets(pool, costs={"text": 1, "image": 5}, combiner="mean")
    >>> ax = ek.plot.view_subsets(table)
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['no view (0)', 'text (1)', 'image (5)', 'all views (6)']
    """
    all_views = table.attrs.get("views")
    if not all_views:
        all_views = list(dict.fromkeys(view for subset in table["views"] for view in subset))
    names = [describe_views(subset, all_views) for subset in table["views"]]
    ax = row_axes(ax, names, counts=table.index, max_length=44)
    _draw_against_all_views(ax, table)
    ax.set_ylabel("Best views (cost)")
    return ax


def _draw_against_all_views(ax: Axes, table: pd.DataFrame) -> None:
    if "score_of_all" in table.attrs:
        ax.axvline(table.attrs["score_of_all"], **REFERENCE_LINE, label="every view")
    margin = table["gain_high"] - table["gain"]
    _draw_scores(ax, table, table["score"] - margin, table["score"] + margin)
    ax.set_xlabel(f"Held-out {metric_label(table)}, with the gap's 95% interval")


def _draw_scores(ax: Axes, table: pd.DataFrame, low: pd.Series, high: pd.Series) -> None:
    rows = range(len(table))
    for column, (label, colour, marker, zorder) in SCORE_MARKERS.items():
        if column in table:
            ax.plot(table[column].to_numpy(float), rows, marker, color=colour, label=label, markersize=6, zorder=zorder)
    # An interval from a few rows can be so wide that it would squeeze the markers together, so it is cut off.
    left, right = ax.get_xlim()
    overhang = (right - left) / 2
    starts, ends = np.clip([low.to_numpy(float), high.to_numpy(float)], left - overhang, right + overhang)
    ax.hlines(rows, starts, ends, BLUE)
    legend_above(ax)
