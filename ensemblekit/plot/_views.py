"""The plots of the tables about views."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from ensemblekit._analysis.views.layout import in_words
from ensemblekit.plot._contributions import contributions
from ensemblekit.plot._style import BLUE, DARK, GREY, ORANGE, legend_above, plain, plain_labels, row_axes
from ensemblekit.plot._validation import takes

SHADES = LinearSegmentedColormap.from_list("presence", ["#F0F0F0", BLUE])
MAX_STRIPES = 2000
MAX_LABELS = 12


@takes()
def view_presence(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A stripe for each view, dark on the rows that have it; or, for a table by label, each label's share."""
    by_row = all(dtype.kind == "b" for dtype in table.dtypes)
    shares = table.to_numpy(float).T
    ax = row_axes(ax, table.columns, shares.sum(axis=1) if by_row else None)
    if len(table) > MAX_STRIPES:
        starts = np.linspace(0, len(table), MAX_STRIPES + 1).astype(int)
        shares = np.add.reduceat(shares, starts[:-1], axis=1) / np.diff(starts)
    extent = (-0.5, len(table) - 0.5, len(shares) - 0.5, -0.5)
    ax.imshow(shares, SHADES, vmin=0, vmax=1, aspect="auto", interpolation="nearest", extent=extent)
    ax.hlines(np.arange(len(shares) - 1) + 0.5, *extent[:2], "white", linewidth=2)
    if by_row:
        ax.set_xlabel("Rows, in order (blue: has the view)")
        return ax
    ax.set_xlabel(f"Share of rows that have the view, by {plain(table.index.name or 'label')}")
    if len(table) <= MAX_LABELS:
        tilt: dict[str, Any] = {"rotation": 30, "ha": "right"} if len(table) > 5 else {}
        ax.set_xticks(range(len(table)), plain_labels(table.index, 16), **tilt)
        for (row, place), share in np.ndenumerate(shares):
            ax.text(place, row, f"{share:.0%}", ha="center", va="center", color="white" if share > 0.6 else DARK)
    return ax


@takes("rows", "score", "score_low", "score_high")
def view_patterns(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each pattern's score with its interval, beside the prior's and the early-fusion baseline's."""
    ax = row_axes(ax, table.index, table["rows"], longest=40)
    _scores(ax, table, table["score_low"], table["score_high"])
    ax.set_xlabel(f"Held-out {_metric(table)}, with 95% interval")
    ax.set_ylabel("Views present (rows)")
    return ax


@takes("score", "gain", "gain_high")
def view_loss(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The score with each view lost, and the interval of its difference from losing nothing."""
    ax = row_axes(ax, table.index)
    _against_all(ax, table)
    ax.set_ylabel("Lost at prediction time")
    return ax


@takes()
def view_contributions(table: pd.DataFrame, ax: Axes | None = None, column: str = "gain") -> Axes:
    """What each view adds to all the others, with its interval; or another column, as in `contributions`."""
    ax = contributions(table, ax, column)
    ax.set_xlabel(ax.get_xlabel().replace("member", "view"))
    return ax


@takes("views", "score", "gain", "gain_high")
def view_subsets(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The score that each cost buys, and the interval of its difference from having every view."""
    everything = table.attrs.get("views") or list(dict.fromkeys(view for views in table["views"] for view in views))
    ax = row_axes(ax, [in_words(views, everything) for views in table["views"]], table.index, longest=44)
    _against_all(ax, table)
    ax.set_ylabel("Best views (cost)")
    return ax


def _against_all(ax: Axes, table: pd.DataFrame) -> None:
    if "score_of_all" in table.attrs:
        ax.axvline(table.attrs["score_of_all"], color=DARK, linewidth=0.8, linestyle=":", label="every view")
    margin = table["gain_high"] - table["gain"]
    _scores(ax, table, table["score"] - margin, table["score"] + margin)
    ax.set_xlabel(f"Held-out {_metric(table)}, with the gap's 95% interval")


def _metric(table: pd.DataFrame) -> str:
    return plain(table.attrs.get("metric", "score"))


def _scores(ax: Axes, table: pd.DataFrame, low: pd.Series, high: pd.Series) -> None:
    marks = {"score": ("fused", BLUE, "o"), "early": ("early fusion", ORANGE, "D"), "prior": ("no view", GREY, "x")}
    for layer, (column, (label, colour, marker)) in enumerate(marks.items()):
        if column in table:
            values = table[column].to_numpy(float)
            ax.plot(values, range(len(table)), marker, color=colour, label=label, markersize=6, zorder=5 - layer)
    _intervals(ax, low, high)
    legend_above(ax)


def _intervals(ax: Axes, low: pd.Series, high: pd.Series) -> None:
    """Lines that run off the edge where a few rows make them far wider than the marks are apart."""
    left, right = ax.get_xlim()
    ends = np.clip([low.to_numpy(float), high.to_numpy(float)], left - (right - left) / 2, right + (right - left) / 2)
    ax.hlines(range(len(low)), ends[0], ends[1], BLUE)
