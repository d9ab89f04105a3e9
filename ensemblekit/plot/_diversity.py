"""The plots of `ek.pairwise` and `ek.diversity`."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import leaves_list, linkage

from ensemblekit._utils.arrays import Array
from ensemblekit.plot._style import BLUE, DARK, GREY, ORANGE, RED, axes, in_percent, legend_above, plain_labels

DISTANCES = ("disagreement", "label_disagreement")
MOST_FIGURES = 8  # members up to which the heatmap's cells show their values
MOST_NAMED_POINTS = 20
ENDS_AT_TICK: dict[str, Any] = {"ha": "right", "va": "center", "rotation_mode": "anchor"}


def _square(table: pd.DataFrame) -> Array:
    if not isinstance(table, pd.DataFrame) or table.empty or not table.index.equals(table.columns):
        raise ValueError("This plot takes a table from ek.pairwise, with the same members as rows and as columns.")
    return table.to_numpy(float)


def _distances(table: pd.DataFrame) -> Array:
    """How far apart each two members are; an undefined pair is as far apart as any."""
    values = _square(table)
    own = values.diagonal()
    squares = values if table.attrs.get("measure") in DISTANCES else (own + own[:, None]) / 2 - values
    squares = np.where(np.isnan(squares), np.nanmax(squares, initial=0) or 1, squares)
    return np.sqrt(np.maximum(squares, 0) * (1 - np.eye(len(values))))


def _scores(table: pd.DataFrame) -> Array | None:
    scores = table.attrs.get("scores")
    return None if scores is None else np.array([scores.get(name, np.nan) for name in table.index])


def _name_points(ax: Axes, points: Array, names: dict[int, str], radius: float = 2) -> None:
    """Label some of the points, each in the nearest place that covers no point or label, if there is one."""
    (left, right), (low, high) = ax.get_xlim(), ax.get_ylim()
    size = np.array(ax.get_window_extent().size) * 72 / ax.figure.dpi
    places = (points - [left, low]) / [right - left, high - low] * size
    taken = np.hstack([places - radius, places + radius])  # boxes: left, bottom, right, top
    waiting = dict(names)
    for shift, side in product(sorted(range(-40, 41, 5), key=abs), (1, -1)):  # no label takes another's nearer place
        for point, name in list(waiting.items()):
            (x, y), width = places[point], 5.4 * len(name)
            start = x + 7 if side > 0 else x - 7 - width
            box = np.array([start, y + shift - 4.9, start + width, y + shift + 4.9])
            covers = ((taken[:, :2] < box[2:]) & (taken[:, 2:] > box[:2])).all(axis=1).any()
            if not covers and (box[:2] > 0).all() and (box[2:] < size).all():
                taken = np.vstack([taken, box])
                line = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "relpos": (side < 0, 0.5), "shrinkA": 0}
                style: dict[str, Any] = {"ha": "left" if side > 0 else "right", "va": "center", "fontsize": "small"}
                style |= {"textcoords": "offset points", "in_layout": False, "arrowprops": line if shift else None}
                ax.annotate(name, points[point], (7 * side, shift), **style)
                del waiting[point]


def pairwise(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A heatmap with alike members next to each other, and darker. The diagonal and undefined pairs are blank."""
    values, n = _square(table), len(table)
    condensed = _distances(table)[np.triu_indices(n, 1)]
    order = leaves_list(linkage(condensed, "average", optimal_ordering=n <= 200)) if n > 1 else np.zeros(1, int)
    values = np.where(np.eye(n, dtype=bool), np.nan, values[np.ix_(order, order)])
    side = min(3.4 + 0.14 * n, 11)
    ax = axes(ax, side + 1.4, side)
    colours = "viridis" if table.attrs.get("measure") in DISTANCES else "viridis_r"
    image = ax.imshow(values, colours, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label=table.attrs.get("title")).outline.set_visible(False)
    room = ax.get_window_extent().height * 72 / ax.figure.dpi
    ticks = np.arange(0, n, -(-n // max(int(room / 6), 1)))
    names, size = plain_labels(table.index[order[ticks]], 24), min(10, 0.8 * room / len(ticks))
    ax.set_yticks(ticks, names, fontsize=size)
    ax.set_xticks(ticks, names, fontsize=size, rotation=40 if n <= 15 else 90, **ENDS_AT_TICK)
    ax.tick_params(length=0, pad=6)
    ax.spines[:].set_visible(False)
    if n <= MOST_FIGURES:
        for row, column in np.argwhere(~np.isnan(values)).tolist():
            value = values[row, column]
            ink = "black" if image.cmap(image.norm(value))[1] > 0.6 else "white"
            ax.text(column, row, f"{value:.2f}", color=ink, ha="center", va="center", size="small", in_layout=False)
    return ax


def kappa_error(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """A point for each pair: how far its labels agree, and its mean error (Margineantu and Dietterich, 1997).

    It takes ``ek.pairwise(pool, "kappa")``, or any other measure for the horizontal axis. The pairs that no other
    beats on both counts are marked and named.
    """
    values, scores = _square(table), _scores(table)
    if scores is None:
        raise ValueError("The members' errors are unknown. Give ek.pairwise a pool that has the truth.")
    accuracy = table.attrs["metric"] == "accuracy"
    first, second = np.nonzero(np.triu(~np.isnan(values), 1))
    errors = 1 - scores if accuracy else scores
    x, y = values[first, second], (errors[first] + errors[second]) / 2
    order = np.lexsort((y, -x if table.attrs.get("measure") in DISTANCES else x))
    front = order[y[order] < np.minimum.accumulate(np.append(np.inf, y[order]))[:-1]]
    ax = axes(ax)
    ax.plot(x, y, "o", color=BLUE, markersize=5 if len(x) < 200 else 2, alpha=0.5, label="pair of members")
    ax.plot(x[front], y[front], "D:", color=RED, markersize=5, label="none is both more diverse and more accurate")
    ax.set(xlabel=table.attrs.get("title"), ylabel=f"The pair's mean {'error rate' if accuracy else 'RMSE'}")
    legend_above(ax, fontsize="small")
    ax.margins(0.15, 0.12)
    named = front[:: -(-len(front) // 5) or 1]
    labels = plain_labels(table.index, 16)
    names = {k: f"{labels[first[k]]} + {labels[second[k]]}" for k in named}
    _name_points(ax, np.column_stack([x, y]), names)
    return ax


def member_map(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The members as points, alike ones close together (classical scaling), and darker the better they score."""
    squares, scores = _distances(table) ** 2, _scores(table)
    sizes, directions = np.linalg.eigh(
        (squares.mean(axis=0) + squares.mean(axis=1)[:, None] - squares - squares.mean()) / 2
    )
    points = np.zeros((len(table), 2))
    points[:, : len(table)] = (directions * np.sqrt(sizes.clip(0)))[:, :-3:-1]
    points *= np.where(points[np.abs(points).argmax(axis=0), [0, 1]] < 0, -1, 1)  # the same way up on any machine
    ax, order = axes(ax, height=4.2), np.arange(len(table))
    if scores is None:
        ax.scatter(points[:, 0], points[:, 1], s=60, color=BLUE)
    else:
        accuracy = table.attrs["metric"] == "accuracy"
        order = np.argsort(-scores if accuracy else scores, kind="stable")
        dots = ax.scatter(
            points[:, 0], points[:, 1], s=60, c=scores, cmap="viridis_r" if accuracy else "viridis", edgecolors=DARK
        )
        ax.figure.colorbar(dots, ax=ax, label="Accuracy" if accuracy else "RMSE").outline.set_visible(False)
    reach = 0.62 * (np.ptp(points, axis=0).max() or 1)
    x, y = (points.min(axis=0) + points.max(axis=0)) / 2
    ax.set(xlim=(x - reach, x + reach), ylim=(y - reach, y + reach), xticks=[], yticks=[])
    ax.set_xlabel(f"Close points are alike by: {table.attrs.get('title', 'the table')}", fontsize="small")
    labels = plain_labels(table.index, 24)
    _name_points(ax, points, {k: labels[k] for k in order[:MOST_NAMED_POINTS].tolist()}, radius=3.5)
    return ax


def diversity(table: pd.Series, ax: Axes | None = None) -> Axes:
    """How hard the rows are: the share of members that are wrong on each, or for regression their typical error.

    For classes, with every member on every row, a line shows independent members of the same accuracies.
    """
    if "shares" not in getattr(table, "attrs", {}):
        raise ValueError("This plot takes the result of ek.diversity, for a pool that has the truth.")
    edges, shares = np.array(table.attrs["edges"]), table.attrs["shares"]
    centres, ax = (edges[1:] + edges[:-1]) / 2, axes(ax)
    ax.stairs(shares, edges, fill=True, color=BLUE, alpha=0.8, label="these members")
    if "independent" in table.attrs:
        ax.plot(centres, table.attrs["independent"], "o-", color=ORANGE, markersize=4, label="if independent")
        ax.legend(frameon=False)
    if table.attrs["task"] == "classification":
        in_percent(ax.xaxis)
        ax.set_xlabel("Share of the members that are wrong on a row")
    else:
        ax.set_xlabel("Root mean squared error of the members on a row")
    in_percent(ax.yaxis)
    ax.set_ylabel("Share of rows")
    return ax
