"""The plots of the rows of `ek.confidence`."""

from __future__ import annotations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ensemblekit.plot._decorator import table_plot
from ensemblekit.plot._labels import as_label
from ensemblekit.plot._style import BLUE, DARK, RED, SKY, legend_above, row_axes, styled_axes

MAX_INTERVALS = 300
N_BINS = 25


@table_plot("prediction")
def confidence(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot a histogram of the confidence, with right and wrong predictions apart.

    For regression, it draws the plot of `intervals`.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.confidence`. Without the target, all rows have one colour.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.confidence : Computes the table.
    reliability : Whether the confidence is calibrated.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=300)
    >>> pool = ek.Pool.from_predictions({name: 0.2 * y + 0.8 * rng.random(300) for name in "abc"}, y)
    >>> ax = ek.plot.confidence(ek.confidence(ek.blend(pool, "mean")))
    >>> ax.get_legend_handles_labels()[1]
    ['right', 'wrong']
    """
    if "low" in table:
        return intervals(table, ax)
    ax = styled_axes(ax)
    values = table["confidence"].to_numpy()
    predicted = ~np.isnan(values)
    lowest_edge = np.floor(values[predicted].min(initial=0.9) * 10) / 10
    edges = np.linspace(lowest_edge, 1, N_BINS + 1)
    counts, _ = np.histogram(values[predicted], edges)
    if "correct" in table:
        wrong = ~table["correct"].to_numpy(bool, na_value=True)
        wrong_counts, _ = np.histogram(values[predicted & wrong], edges)
        ax.stairs(counts, edges, baseline=wrong_counts, fill=True, color=SKY, label="right")
        ax.stairs(wrong_counts, edges, fill=True, color=RED, label="wrong")
        legend_above(ax)
    else:
        ax.stairs(counts, edges, fill=True, color=SKY)
    ax.set(xlabel="Confidence", ylabel="Rows")
    return ax


def _check_has_intervals(table: object) -> None:
    if not {"prediction", "low"} <= set(getattr(table, "columns", [])):
        raise ValueError("Intervals come from ek.confidence of a regression blend. For classes, see ek.plot.coverage.")


@table_plot(check=_check_has_intervals)
def intervals(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot conformal prediction intervals and the true values, sorted by prediction.

    Of more than 300 rows, an evenly spaced selection is shown.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.confidence` for a regression blend.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.confidence : Computes the table.
    coverage : How often the intervals hold the true value.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=300)
    >>> pool = ek.Pool.from_predictions({name: y + rng.normal(size=300) for name in "abc"}, y)
    >>> ax = ek.plot.intervals(ek.confidence(ek.blend(pool, "mean"), coverage=0.8))
    >>> ax.get_legend_handles_labels()[1]
    ['80% interval', 'prediction', 'truth', 'missed']
    """
    order = np.argsort(table["prediction"].to_numpy())
    has_interval = table["low"].notna().to_numpy()
    order = order[has_interval[order]]
    ranks = np.linspace(0, len(order) - 1, min(len(order), MAX_INTERVALS)).astype(int)
    shown = table.iloc[order[ranks]]
    x = np.arange(len(shown))
    finite = np.isfinite(shown["low"].to_numpy())
    label = _interval_label(table)
    if not finite.all():
        label += " (infinite ones are not drawn)"

    ax = styled_axes(ax)
    ax.vlines(x[finite], shown["low"][finite], shown["high"][finite], SKY, linewidth=1, alpha=0.5, label=label)
    ax.plot(x, shown["prediction"], color=BLUE, label="prediction")
    if "covered" in shown:
        covered = shown["covered"].to_numpy(bool, na_value=True)
        ax.plot(x[covered], shown["truth"][covered], ".", color=DARK, markersize=3, label="truth")
        ax.plot(x[~covered], shown["truth"][~covered], "x", color=RED, markersize=4, label="missed")
    which_rows = "Rows"
    if len(shown) < len(order):
        which_rows = f"{len(shown)} of {len(order):,} rows"
    ax.set(xlabel=f"{which_rows}, in order of prediction", ylabel="Target", xticks=[])
    legend_above(ax)
    return ax


@table_plot("prediction", "truth")
def mistakes(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the most confident mistakes.

    For classes, each has a bar of its confidence. For regression, each has its interval, prediction and true value.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.mistakes`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.mistakes : Computes the table.
    confidence : The confidence of all rows.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=300)
    >>> pool = ek.Pool.from_predictions({name: 0.2 * y + 0.8 * rng.random(300) for name in "abc"}, y)
    >>> rows = ek.confidence(ek.blend(pool, "mean"))
    >>> ax = ek.plot.mistakes(ek.mistakes(rows, n=2))
    >>> [text.get_text() for text in ax.texts]
    ['said 1, was 0', 'said 0, was 1']
    """
    rows = np.arange(len(table))
    ax = row_axes(ax, table.index if len(table) else ["no mistakes"])
    ax.set_ylabel("Row")
    if "low" in table:
        ax.hlines(rows, table["low"], table["high"], SKY, linewidth=3, label=_interval_label(table))
        ax.plot(table["prediction"], rows, "o", color=BLUE, label="prediction")
        ax.plot(table["truth"], rows, "x", color=RED, label="truth")
        ax.set_xlabel("Target")
        legend_above(ax)
        return ax
    ax.barh(rows, table["confidence"], color=SKY)
    for row, prediction, truth in zip(rows, table["prediction"], table["truth"]):
        text = f"said {as_label(prediction, max_length=20)}, was {as_label(truth, max_length=20)}"
        ax.text(0.01, float(row), text, va="center", fontsize="small")
    ax.set(xlabel="Confidence in the wrong class", xlim=(0, 1))
    return ax


def _interval_label(table: pd.DataFrame) -> str:
    coverage = table.attrs.get("coverage")
    if coverage is None:
        return "interval"
    return f"{100 * coverage:g}% interval"
