"""The plots of the tables about views."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap

from ensemblekit.plot.importance import contributions
from ensemblekit.plot.style import BLUE, DARK, GREY, ORANGE, axes, plain, row_axes

SHADES = LinearSegmentedColormap.from_list("presence", ["#F0F0F0", BLUE])
MAX_STRIPES = 2000
MAX_LABELS = 12


def view_presence(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A stripe for each view, dark on the rows that have it; or, for a table by label, each label's share."""
    by_row = all(dtype.kind == "b" for dtype in table.dtypes)
    shares = table.to_numpy(float).T
    names = [f"{plain(view, 24)} ({share:.0%})" for view, share in zip(table, shares.mean(axis=1))]
    ax = row_axes(ax, table.columns)
    if len(table) > MAX_STRIPES:
        starts = np.linspace(0, len(table), MAX_STRIPES + 1).astype(int)
        shares = np.add.reduceat(shares, starts[:-1], axis=1) / np.diff(starts)
    extent = (-0.5, len(table) - 0.5, len(shares) - 0.5, -0.5)
    ax.imshow(shares, SHADES, vmin=0, vmax=1, aspect="auto", interpolation="nearest", extent=extent)
    ax.hlines(np.arange(len(shares) - 1) + 0.5, *extent[:2], "white", linewidth=2)
    if by_row:
        ax.set_yticks(range(len(names)), names)
        ax.set_xlabel("Rows, in order (dark: has the view)")
        return ax
    ax.set_xlabel(f"Share of rows that have the view, by {plain(table.index.name or 'label')}")
    if len(table) <= MAX_LABELS:
        tilt: dict[str, Any] = {"rotation": 30, "ha": "right"} if len(table) > 5 else {}
        ax.set_xticks(range(len(table)), [plain(label, 16) for label in table.index], **tilt)
        for (row, place), share in np.ndenumerate(shares):
            ax.text(place, row, f"{share:.0%}", ha="center", va="center", color="white" if share > 0.6 else DARK)
    return ax


def view_patterns(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each pattern's score with its interval, beside the prior's and the early-fusion baseline's."""
    ax = row_axes(ax, table.index)
    ax.set_yticks(range(len(table)), [f"{plain(name, 40)} ({rows:,})" for name, rows in table["rows"].items()])
    _scores(ax, table, table["score_low"], table["score_high"])
    ax.set_xlabel(f"Held-out {_metric(table)}, with 95% interval")
    ax.set_ylabel("Views present (rows)")
    return ax


def view_loss(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The score with each view lost, and the interval of its difference from losing nothing."""
    ax = row_axes(ax, table.index)
    margin = table["gain_high"] - table["gain"]
    if "nothing" in table.index:
        ax.axvline(table.loc[["nothing"], "score"].iloc[0], color=DARK, linewidth=0.8, linestyle=":")
    _scores(ax, table, table["score"] - margin, table["score"] + margin)
    ax.set_xlabel(f"Held-out {_metric(table)}, with the change's 95% interval")
    ax.set_ylabel("Lost at prediction time")
    return ax


def view_contributions(table: pd.DataFrame, ax: Axes | None = None, column: str = "gain") -> Axes:
    """What each view adds to all the others, with its interval; or another column, as in `contributions`."""
    return contributions(table, ax, column)


def view_subsets(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The score that each cost buys, labelled with the views that it adds (+) and gives up (−)."""
    ax = axes(ax)
    cost, score = table.index.to_numpy(float), table["score"].to_numpy(float)
    margin = np.nan_to_num((table["gain_high"] - table["gain"]).to_numpy(float), posinf=0)
    ax.plot(cost, score, "-", color=BLUE, drawstyle="steps-post", linewidth=0.8)
    ax.errorbar(cost, score, margin, fmt="o", color=BLUE, label="best for the cost")
    if "score_of_all" in table.attrs:
        ax.axhline(table.attrs["score_of_all"], color=DARK, linewidth=0.8, linestyle=":", label="every view")
    before: tuple[str, ...] = ()
    reach, last = np.ptp(cost) if len(cost) else 0, -np.inf
    for x, y, views in zip(cost, score, table["views"]):
        if x - last >= reach / 30:  # a label that would cover the one before is left out
            changes = [f"+{v}" for v in views if v not in before] + [f"−{v}" for v in before if v not in views]
            label = plain(" ".join(changes) or "no view", 36)
            ax.annotate(label, (x, y), (5, 5), textcoords="offset points", fontsize="small", rotation=35, color=DARK)
            before, last = views, x
    ax.set_xlim(-0.04 * (reach or 1), 1.2 * (reach or 1))  # room for the last label
    ax.margins(y=0.15)
    ax.set(xlabel="Cost", ylabel=f"Held-out {_metric(table)}")
    _legend(ax)
    return ax


def _metric(table: pd.DataFrame) -> str:
    return plain(table.attrs.get("metric", "score"))


def _scores(ax: Axes, table: pd.DataFrame, low: pd.Series, high: pd.Series) -> None:
    marks = {"score": ("fused", BLUE, "o"), "early": ("early fusion", ORANGE, "D"), "prior": ("no view", GREY, "x")}
    for layer, (column, (label, colour, marker)) in enumerate(marks.items()):
        if column in table:
            values = table[column].to_numpy(float)
            ax.plot(values, range(len(table)), marker, color=colour, label=label, markersize=6, zorder=5 - layer)
    _intervals(ax, low, high)
    _legend(ax)


def _intervals(ax: Axes, low: pd.Series, high: pd.Series) -> None:
    """Lines that run off the edge where a few rows make them far wider than the marks are apart."""
    left, right = ax.get_xlim()
    ends = np.clip([low.to_numpy(float), high.to_numpy(float)], left - (right - left) / 2, right + (right - left) / 2)
    ax.hlines(range(len(low)), ends[0], ends[1], BLUE)


def _legend(ax: Axes) -> None:
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False, borderaxespad=0, handletextpad=0.3)
