"""The plot of `ek.compare`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ensemblekit.plot._style import BLUE, DARK, GREY, RED, legend_above, plain, row_axes
from ensemblekit.plot._validation import takes

MARKS = {
    "better": (BLUE, ">"),
    "unclear": (DARK, "o"),
    "worse": (RED, "<"),
    "reference": (DARK, "d"),
    "member": (GREY, "s"),
}


@takes("kind", "gain", "gain_low", "gain_high", "verdict")
def compare(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Each row's gain over the reference, with its interval.

    Members that lose by far more than any combiner differs are drawn at the edge, with their gain in figures.
    """
    ax = row_axes(ax, table.index)
    gain, low, high = (table[column].to_numpy(float) for column in ("gain", "gain_low", "gain_high"))
    metric, against = table.attrs.get("metric", "score"), table.attrs.get("against", "the reference")
    kinds = table["verdict"].mask(table.index == against, "reference").where(table["kind"] == "combiner", "member")
    ends = np.concatenate([low, high, gain])
    finite = np.isfinite(ends)
    reach = np.abs(ends[finite & np.tile(kinds != "member", 3)]).max(initial=0)
    left, right = ends[finite].min(initial=0), ends[finite].max(initial=0)
    left = max(left, -4 * reach) if reach else left
    pad = 0.05 * (right - left) or 1.0
    ax.set_xlim(left - pad, right + pad)
    ax.axvline(0, color=DARK, linewidth=0.8, linestyle=":")
    for kind, (colour, marker) in MARKS.items():
        if len(rows := np.flatnonzero((kinds == kind) & (gain >= left))):
            ax.hlines(rows, np.maximum(low[rows], left - pad), np.minimum(high[rows], right + pad), colour)
            ax.plot(gain[rows], rows, marker, color=colour, label=kind, markersize=5 if marker in "sd" else 7)
    for row in np.flatnonzero(gain < left):
        ax.text(left - pad / 2, float(row), f"← {gain[row]:.3g}", color=DARK, va="center", fontsize="small")
    ax.set_xlabel(f"Gain in {plain(metric)} over {plain(against)}, with 95% interval")
    return legend_above(ax, len(MARKS))
