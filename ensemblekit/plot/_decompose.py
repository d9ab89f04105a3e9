"""The plots of `ek.decompose`."""

from __future__ import annotations

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ensemblekit.plot._decorator import table_plot
from ensemblekit.plot._style import BLUE, DARK, GREEN, GREY, ORANGE, legend_above, styled_axes

TERMS = {  # label, colour, line style and line width
    "loss": ("loss", DARK, "-", 2.5),
    "noise": ("noise", GREY, ":", 1.5),
    "bias": ("bias", ORANGE, "--", 1.5),
    "bias_and_noise": ("bias and noise", ORANGE, "--", 1.5),
    "variance": ("variance", BLUE, "-.", 1.5),
    "diversity": ("diversity (subtracted)", GREEN, "-", 1.5),
}
LOSS_NAMES = {"squared": "Squared loss", "log": "Log loss", "zero_one": "Error rate"}


def _check_has_terms(table: object) -> None:
    if "diversity" not in getattr(table, "columns", []):
        raise ValueError("This plot takes a table from ek.decompose. For one size, select table.loc[[size]].")


def _check_has_variances(table: object) -> None:
    if "predicted_variance" not in getattr(table, "columns", []):
        raise ValueError("This plot takes the table of ek.decompose for copies of one model, such as ek.bag(...).")


@table_plot(check=_check_has_terms)
def decompose(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the loss and its bias, variance and diversity terms against the number of members.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.decompose`. A table of one size, such as ``table.loc[[10]]``, is drawn as bars.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.decompose : Computes the table.
    variance : How the variance of a bagged model falls as members are added.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ax = ek.plot.decompose(ek.decompose(ek.bag(Ridge(), 3), X, y, rounds=3))
    >>> ax.get_legend_handles_labels()[1]
    ['loss', 'bias and noise', 'variance', 'diversity (subtracted)']
    """
    ax = styled_axes(ax)
    loss_name = LOSS_NAMES.get(table.attrs.get("metric", ""), "Loss")
    terms = {column: style for column, style in TERMS.items() if column in table}
    if len(table) == 1:
        labels, colours, _, _ = zip(*terms.values())
        bars = ax.bar(labels, table[list(terms)].iloc[0], color=colours)
        ax.bar_label(bars, fmt="%.3g")
        ax.set_ylabel(loss_name)
        return ax
    for column, (label, colour, line_style, line_width) in terms.items():
        ax.plot(table.index, table[column], line_style, color=colour, label=label, linewidth=line_width)
    _finish_size_axes(ax, ylabel=loss_name)
    return ax


@table_plot(check=_check_has_variances)
def variance(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot how the variance of a bagged model falls as members are added.

    Points are the measured variance of the mean of M members. The curve is the variance that is predicted from one
    member's variance s² and the members' correlation ρ. The dotted line is the floor that more members cannot lower.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.decompose` for copies of one model, such as those of `ek.bag`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.decompose : Computes the table.
    decompose : All terms of the loss.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> X, y = load_diabetes(return_X_y=True)
    >>> ax = ek.plot.variance(ek.decompose(ek.bag(Ridge(), 3), X, y, rounds=3))
    >>> ax.get_ylabel()
    "Variance of the members' mean"
    """
    ax = styled_axes(ax)
    ax.plot(table.index, table["measured_variance"], "o", color=BLUE, markersize=4, label="measured")
    ax.plot(table.index, table["predicted_variance"], color=ORANGE, label="ρs² + (1 − ρ)s² / M")
    if "rho" in table.attrs:
        label = f"floor (ρ = {table.attrs['rho']:.2f})"
        ax.axhline(table.attrs["training_variance"], color=DARK, linestyle=":", label=label)
    _finish_size_axes(ax, ylabel="Variance of the members' mean")
    return ax


def _finish_size_axes(ax: Axes, ylabel: str) -> None:
    ax.set(xlabel="Members", ylabel=ylabel)
    ax.set_ylim(bottom=min(0, ax.dataLim.y0 * 1.1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_above(ax, ncols=3)
