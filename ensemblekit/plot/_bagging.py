"""The plots of `ek.size_curve`, `ek.column_importance` and `ek.jackknife_variance`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from ensemblekit.plot._style import BLUE, DARK, GREY, PALETTE, axes, colour_of, plain, row_axes
from ensemblekit.plot._validation import takes

MOST_POINTS = 300
DASHES = ("-", "--", "-.")  # for curves of one colour, once the palette has run out


@takes("score", "rows")
def size_curve(table: pd.DataFrame, ax: Axes | None = None, label: str | None = None) -> Axes:
    """The score by number of members; dotted while some rows have none.

    Curves can share axes. A `label` names one, and gives it the same colour in every plot (`colour_of`).
    """
    ax = axes(ax)
    taken = [line.get_color() for line in ax.lines if line.get_linestyle() in DASHES]
    colour = colour_of(label, taken) if label else min(PALETTE, key=taken.count)
    dashes = DASHES[taken.count(colour) % len(DASHES)]
    size, score = table.index.to_numpy(), table["score"].to_numpy(float)
    first = int(np.argmax(table["rows"].to_numpy() >= 0.99 * table["rows"].max()))
    ax.plot(size[: first + 1], score[: first + 1], ":", color=colour)
    marker = "o" if len(size) <= 12 else ""
    ax.plot(size[first:], score[first:], dashes, marker=marker, color=colour, label=label and plain(label))
    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if size[-1] <= 2000 else (1,)))
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
    ax.set(xlabel="Members or rounds", ylabel=f"Held-out {plain(table.attrs.get('metric', 'score'))}")
    if label:
        ax.legend(frameon=False)
    return ax


@takes("importance", "low", "high")
def column_importance(table: pd.DataFrame, ax: Axes | None = None, most: int = 30) -> Axes:
    """The importance of the first `most` columns, with its interval; grey where that includes 0."""
    shown = table.iloc[:most]
    ax, rows = row_axes(ax, shown.index), np.arange(len(shown))
    colours = np.where(shown["low"] > 0, BLUE, GREY).tolist()
    ax.axvline(0, color=DARK, linewidth=0.8, linestyle=":")
    ax.hlines(rows, shown["low"], shown["high"], colours)
    ax.scatter(shown["importance"], rows, 25, colours, zorder=3)
    ax.set_xlabel(f"Worsening of {plain(table.attrs.get('metric', 'the score'))} when shuffled, with 95% interval")
    if len(shown) < len(table):
        ax.set_title(f"The first {len(shown)} of {len(table):,} columns", loc="left", fontsize="medium")
    return ax


@takes("prediction", "variance", "reliable")
def jackknife_variance(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The predictions in order, each with a standard error to either side. Of many rows, an even selection."""
    ax, ordered = axes(ax), table.dropna().sort_values("prediction")
    ranks = np.unique(np.linspace(0, len(ordered) - 1, min(len(ordered), MOST_POINTS)).astype(int))
    shown = ordered.iloc[ranks]
    centre, reach = shown["prediction"].to_numpy(), np.sqrt(shown["variance"].to_numpy())
    for reliable, colour, label in [(True, BLUE, "± 1 standard error"), (False, GREY, "too few members to tell")]:
        if (rows := shown["reliable"].to_numpy() == reliable).any():
            ax.vlines(ranks[rows], (centre - reach)[rows], (centre + reach)[rows], colour, label=label, linewidth=1)
    ax.plot(ranks, centre, ".", color=DARK, markersize=3, label="prediction")
    ax.set(xlabel="Rows, by prediction", ylabel="Prediction")
    ax.legend(frameon=False, loc="upper left")
    return ax
