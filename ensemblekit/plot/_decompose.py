"""The plots of `ek.decompose`."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ensemblekit.plot._style import BLUE, DARK, GREEN, GREY, ORANGE, axes, legend_above

TERMS = {
    "loss": ("loss", DARK, "-"),
    "noise": ("noise", GREY, ":"),
    "bias": ("bias", ORANGE, "--"),
    "bias_and_noise": ("bias and noise", ORANGE, "--"),
    "variance": ("variance", BLUE, "-."),
    "diversity": ("diversity (subtracted)", GREEN, "-"),
}
LOSS_NAMES = {"squared": "Squared loss", "log": "Log loss", "zero_one": "Error rate"}


def _by_size(ax: Axes, label: str) -> Axes:
    ax.set(xlabel="Members", ylabel=label)
    ax.set_ylim(bottom=min(0, ax.dataLim.y0 * 1.1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return legend_above(ax, 3)


def decompose(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The loss and its terms against the number of members; bars if the table has just one size."""
    if "diversity" not in getattr(table, "columns", []):
        raise ValueError("This plot takes a table from ek.decompose. For one size, select table.loc[[size]].")
    ax, label = axes(ax), LOSS_NAMES.get(table.attrs.get("metric", ""), "Loss")
    terms = {column: style for column, style in TERMS.items() if column in table}
    if len(table) == 1:
        names, colours, _ = zip(*terms.values())
        ax.bar_label(ax.bar(names, table[list(terms)].iloc[0], color=colours), fmt="%.3g")
        ax.set_ylabel(label)
        return ax
    for column, (name, colour, line) in terms.items():
        ax.plot(table.index, table[column], line, color=colour, label=name, linewidth=2.5 if column == "loss" else 1.5)
    return _by_size(ax, label)


def variance(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """For copies of one model: the variance of their mean, measured and predicted, above the floor that remains."""
    if "predicted_variance" not in getattr(table, "columns", []):
        raise ValueError("This plot takes the table of ek.decompose for copies of one model, such as ek.bag(...).")
    ax = axes(ax)
    ax.plot(table.index, table["measured_variance"], "o", color=BLUE, markersize=4, label="measured")
    ax.plot(table.index, table["predicted_variance"], color=ORANGE, label="ρs² + (1 − ρ)s² / M")
    if "rho" in table.attrs:
        floor, rho = table.attrs["training_variance"], table.attrs["rho"]
        ax.axhline(floor, color=DARK, linestyle=":", label=f"floor (ρ = {rho:.2f})")
    return _by_size(ax, "Variance of the members' mean")
