"""The plots of `ek.confidence` and of the tables that check it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ensemblekit.plot._style import BLUE, DARK, GREY, RED, SKY, axes, in_percent, legend_above, plain, row_axes
from ensemblekit.plot._validation import takes

MOST_INTERVALS = 300
MOST_KINDS = 30
GUIDE: dict[str, Any] = {"color": DARK, "linewidth": 0.8, "linestyle": ":"}
MEASURES = {"error rate": "Error rate", "rmse": "RMSE", "mae": "MAE"}


@takes("prediction")
def confidence(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """How the confidence is spread over the rows, right and wrong ones apart; for regression, `intervals`."""
    if "low" in table:
        return intervals(table, ax)
    ax, values = axes(ax), table["confidence"].to_numpy()
    known = ~np.isnan(values)
    edges = np.linspace(np.floor(values[known].min(initial=0.9) * 10) / 10, 1, 26)
    everything = np.histogram(values[known], edges)[0]
    if "correct" in table:
        wrong = np.histogram(values[known & ~table["correct"].to_numpy(bool, na_value=True)], edges)[0]
        ax.stairs(everything, edges, baseline=wrong, fill=True, color=SKY, label="right")
        ax.stairs(wrong, edges, fill=True, color=RED, label="wrong")
        legend_above(ax)
    else:
        ax.stairs(everything, edges, fill=True, color=SKY)
    ax.set(xlabel="Confidence", ylabel="Rows")
    return ax


def intervals(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Regression intervals in the order of their predictions, with the truth; of many rows, an even sample."""
    if not {"prediction", "low"} <= set(getattr(table, "columns", [])):
        raise ValueError("Intervals come from ek.confidence of a regression blend. For classes, see ek.plot.coverage.")
    ax, order = axes(ax), np.argsort(table["prediction"].to_numpy())
    order = order[table["low"].notna().to_numpy()[order]]
    rows = table.iloc[order[np.linspace(0, len(order) - 1, min(len(order), MOST_INTERVALS)).astype(int)]]
    places, finite = np.arange(len(rows)), np.isfinite(rows["low"].to_numpy())
    label = _asked(table, "interval") + ("" if finite.all() else " (infinite ones are not drawn)")
    ax.vlines(places[finite], rows["low"][finite], rows["high"][finite], SKY, linewidth=1, alpha=0.5, label=label)
    ax.plot(places, rows["prediction"], color=BLUE, label="prediction")
    if "covered" in rows:
        inside = rows["covered"].to_numpy(bool, na_value=True)
        ax.plot(places[inside], rows["truth"][inside], ".", color=DARK, markersize=3, label="truth")
        ax.plot(places[~inside], rows["truth"][~inside], "x", color=RED, markersize=4, label="missed")
    sample = "Rows" if len(rows) == len(order) else f"{len(rows)} of {len(order):,} rows"
    ax.set(xlabel=f"{sample}, in order of prediction", ylabel="Target", xticks=[])
    return legend_above(ax)


@takes("confidence", "accuracy", "low", "high")
def reliability(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Accuracy against confidence. Points under the diagonal are overconfident."""
    ax = axes(ax)
    start = min(table["confidence"].min(), table["accuracy"].min())
    ax.plot([start, 1], [start, 1], **GUIDE, label="calibrated")
    ax.vlines(table["confidence"], table["low"], table["high"], BLUE, linewidth=1)
    error = table.attrs.get("calibration_error")
    label = "seen, with 95% interval" + ("" if error is None else f" (error {error:.3f})")
    ax.plot(table["confidence"], table["accuracy"], "o-", color=BLUE, markersize=4, label=label)
    ax.set(xlabel="Confidence", ylabel="Accuracy")
    return legend_above(ax)


@takes("confidence", "accuracy", "low", "high", "rows")
def agreement(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Accuracy at each level of agreement, beside the confidence that was given there."""
    ax, places = axes(ax), np.arange(len(table))
    ax.bar(places, table["accuracy"], color=SKY, label="accuracy, with 95% interval")
    ax.vlines(places, table["low"], table["high"], DARK, linewidth=1)
    ax.plot(places + 0.2, table["confidence"], "D", color=RED, markersize=5, label="confidence")
    levels = ["alone" if np.isnan(level) else f"{level:.0%}" for level in table.index]
    ax.set_xticks(places, [f"{level}\n{rows:,}" for level, rows in zip(levels, table["rows"])], fontsize="small")
    ax.set(xlabel="Members that agree with the blend, and rows", ylabel="Accuracy", ylim=(0, 1.02))
    return legend_above(ax)


@takes("coverage", "low", "high", "rows")
def coverage(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The coverage of each kind of row, against that asked for; of many kinds, the most common."""
    rows = table.iloc[np.sort(np.argsort(-table["rows"].to_numpy(), kind="stable")[:MOST_KINDS])]
    ax, places = row_axes(ax, rows.index, rows["rows"], longest=40), np.arange(len(rows))
    asked = table.attrs.get("coverage")
    short = rows["high"].to_numpy() < (asked or 0)
    for chosen, colour, marker, label in ((~short, BLUE, "o", "seen"), (short, RED, "<", "too low")):
        if chosen.any():
            ax.hlines(places[chosen], rows["low"][chosen], rows["high"][chosen], colour)
            ax.plot(rows["coverage"][chosen], places[chosen], marker, color=colour, label=label)
    if asked is not None:
        ax.axvline(asked, **GUIDE, label="asked for")
    some = "" if len(rows) == len(table) else f", {len(rows)} of {len(table):,}"
    ax.set(xlabel="Coverage, with 95% interval", ylabel=f"{plain(table.index.name)} (rows){some}")
    in_percent(ax.xaxis)
    return legend_above(ax)


@takes("answered", "error")
def risk_coverage(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The error among the answered rows against their share, with any `max_error` and where it led."""
    ax = axes(ax)
    ax.plot(table["answered"], table["error"], color=BLUE, marker="o" if len(table) < 20 else "", label="surest first")
    ax.axhline(table["error"].iloc[-1], color=GREY, linewidth=0.8, label="all rows")
    if (limit := table.attrs.get("max_error")) is not None:
        ax.axhline(limit, **GUIDE, label="max_error")
    if "chosen" in table.attrs:
        ax.plot(*table.attrs["chosen"], "o", color=RED, label="answered")
    measure = MEASURES[table.attrs.get("measure", "error rate")]
    ax.set(xlabel="Rows answered", ylabel=f"{measure} among them", xlim=(0, 1.02), ylim=(0, None))
    in_percent(ax.xaxis, *[ax.yaxis] * (measure == "Error rate"))
    return legend_above(ax)


@takes("prediction", "truth")
def mistakes(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each mistake's confidence; for regression, its interval and the truth."""
    places = np.arange(len(table))
    ax = row_axes(ax, table.index if len(table) else ["no mistakes"])
    ax.set_ylabel("Row")
    if "low" in table:
        ax.hlines(places, table["low"], table["high"], SKY, linewidth=3, label=_asked(table, "interval"))
        ax.plot(table["prediction"], places, "o", color=BLUE, label="prediction")
        ax.plot(table["truth"], places, "x", color=RED, label="truth")
        ax.set_xlabel("Target")
        return legend_above(ax)
    ax.barh(places, table["confidence"], color=SKY)
    for place, said, truth in zip(places, table["prediction"], table["truth"]):
        ax.text(0.01, float(place), f"said {plain(said, 20)}, was {plain(truth, 20)}", va="center", fontsize="small")
    ax.set(xlabel="Confidence in the wrong class", xlim=(0, 1))
    return ax


def _asked(table: pd.DataFrame, noun: str) -> str:
    return noun if table.attrs.get("coverage") is None else f"{100 * table.attrs['coverage']:g}% {noun}"
