"""The plots of `ek.contributions` and `ek.prune`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ensemblekit._utils.messages import count, unknown
from ensemblekit.plot._style import BLUE, DARK, GREY, ORANGE, RED, axes, legend_above, plain, row_axes
from ensemblekit.plot._validation import takes

MOST_ROWS = 30
CAPTIONS = {
    "gain": "Gain in {} from keeping the member, with 95% interval",
    "shapley": "Shapley value: part of the gain in {} over a constant",
    "share": "Share of the gain in {} over a constant",
    "weight": "Weight in the blend",
    "score": "The member's own {}",
}


@takes()
def contributions(table: pd.DataFrame, ax: Axes | None = None, column: str = "gain") -> Axes:
    """One column for each member: ``gain`` with its interval, ``shapley``, ``share``, ``weight`` or ``score``.

    Sampled Shapley values have a line of one standard error each way. Of many members the first and last 15 are shown.
    """
    if column not in CAPTIONS:
        raise ValueError(unknown("column", column, CAPTIONS))
    if column not in table or table[column].isna().all():
        raise ValueError(f"The table has no values of {column!r}. Plot another column, such as 'gain'.")
    hidden = len(table) - MOST_ROWS
    shown = table.iloc[np.r_[: MOST_ROWS // 2, -MOST_ROWS // 2 : 0]] if hidden > 0 else table
    ax = row_axes(ax, shown.index)
    values, rows = shown[column].to_numpy(float), np.arange(len(shown))
    if column == "gain":
        low, high = shown["gain_low"].to_numpy(float), shown["gain_high"].to_numpy(float)
        kinds = np.select([low > 0, high < 0], ["helps", "hurts"], "unclear")
        for kind, colour, marker in [("helps", BLUE, ">"), ("unclear", DARK, "o"), ("hurts", RED, "<")]:
            if (these := kinds == kind).any():
                ax.hlines(rows[these], low[these], high[these], colour)
                ax.plot(values[these], rows[these], marker, color=colour, label=kind)
        legend_above(ax)
    elif column == "score":
        ax.plot(values, rows, "s", color=GREY)
    else:
        ax.barh(rows, values, 0.6, color=[RED if value < 0 else BLUE for value in values])
        if column == "shapley":
            ax.hlines(rows, values - shown["shapley_error"], values + shown["shapley_error"], DARK)
    if column != "score":
        ax.axvline(0, color=DARK, linewidth=0.8, linestyle=":")
    if hidden > 0:
        ax.axhline(MOST_ROWS / 2 - 0.5, color=GREY, linewidth=0.8, linestyle="--")
        ax.set_ylabel(f"{count(hidden, 'member')} in the middle not shown")
    ax.set_xlabel(CAPTIONS[column].format(plain(table.attrs.get("metric", "score"))))
    return ax


@takes("score", "gain", "standard_error", "chosen")
def prune(table: pd.DataFrame, ax: Axes | None = None, x: str = "members") -> Axes:
    """The held-out score against ``members`` or ``seconds``, with the standard error of its gap to the best."""
    if x not in ("members", "seconds"):
        raise ValueError(unknown("x", x, ["members", "seconds"]))
    if x == "seconds" and table["seconds"].isna().all():
        raise ValueError(
            "The members' prediction times are unknown, as they have no models. Pass seconds= to ek.prune."
        )
    ax = axes(ax)
    places = table.index.to_numpy() if x == "members" else 1000 * table["seconds"].to_numpy(float)
    scores, errors, chosen = (table[name].to_numpy() for name in ("score", "standard_error", "chosen"))
    ax.axhline(scores[table["gain"].argmax()], color=DARK, linewidth=0.8, linestyle=":", label="best")
    ax.vlines(places, scores - errors, scores + errors, BLUE, linewidth=1, label="± 1 standard error")
    ax.plot(places, scores, "o-", color=BLUE, markersize=4)
    if chosen.any():
        label = f"keep {count(int(table.index[chosen][0]), 'member')}"
        ax.plot(places[chosen], scores[chosen], "o", color=ORANGE, fillstyle="none", ms=13, mew=2, label=label)
    if x == "members":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        reach, last = 0.03 * np.nanmax(places), -np.inf
        for size, place, score in zip(table.index, places, scores):
            if place - last > reach:  # sizes that cost next to nothing more would be written over each other
                ax.annotate(str(size), (place, score), (6, 6), textcoords="offset points", color=DARK, size="small")
                last = place
    ax.set_xlabel("Members" if x == "members" else "Milliseconds to predict 1,000 rows (figures count the members)")
    ax.set_ylabel(f"Held-out {plain(table.attrs.get('metric', 'score'))}")
    return legend_above(ax)
