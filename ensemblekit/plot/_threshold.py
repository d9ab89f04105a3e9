"""The plot of a metric against the threshold."""

from __future__ import annotations

import pandas as pd
from matplotlib.axes import Axes

from ensemblekit.plot._decorator import table_plot
from ensemblekit.plot._labels import as_label
from ensemblekit.plot._style import BLUE, GREEN, ORANGE, RED, legend_above, styled_axes

SHARES = {"precision": ORANGE, "recall": GREEN}


@table_plot("score", "precision", "recall")
def threshold_curve(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot a metric against the threshold on the positive class, with precision and recall.

    The blend's own threshold is marked. A metric in other units than these two, such as a cost, gets the left axis to
    itself.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.threshold_curve`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.threshold_curve : Computes the table.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"a": [0.1, 0.2, 0.4, 0.8]}, y=["no", "yes", "no", "yes"])
    >>> ax = ek.plot.threshold_curve(ek.threshold_curve(ek.blend(pool, "mean", threshold=0.3)))
    >>> ax.get_xlabel()
    'Threshold on the probability of class yes'
    """
    ax = styled_axes(ax)
    metric = as_label(table.attrs.get("metric", "score"))
    ax.plot(table.index, table["score"], color=BLUE, linewidth=2, label=metric, zorder=3)
    ax.set_ylabel(metric)

    share_ax = ax
    if table["score"].abs().max() > 1 or metric == "cost":
        share_ax = ax.twinx()
        share_ax.spines["top"].set_visible(False)
        share_ax.set(ylabel="Precision and recall", ylim=(0, 1.02))
    for name, colour in SHARES.items():
        if name != metric:
            share_ax.plot(table.index, table[name], color=colour, linewidth=1, linestyle="--")
            ax.plot([], [], color=colour, linewidth=1, linestyle="--", label=name)  # one legend serves both axes

    threshold = table.attrs.get("threshold")
    if threshold in table.index:
        ax.axvline(threshold, color=RED, linewidth=0.8)
        ax.plot(threshold, table["score"].loc[threshold], "o", color=RED, zorder=4, label=f"threshold {threshold:.3g}")
    positive = as_label(f"class {table.attrs['positive']}" if "positive" in table.attrs else "the positive class")
    ax.set_xlabel(f"Threshold on the {table.attrs.get('support', 'probability')} of {positive}")
    ax.margins(x=0.01)
    legend_above(ax)
    return ax
