"""The plots of `ek.pairwise` and `ek.diversity`."""

from __future__ import annotations

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from scipy.cluster.hierarchy import leaves_list, linkage

from ensemblekit._utils.arrays import Array
from ensemblekit.plot._decorator import table_plot
from ensemblekit.plot._labels import as_labels
from ensemblekit.plot._point_labels import label_points
from ensemblekit.plot._style import (
    BLUE,
    DARK,
    ORANGE,
    POINTS_PER_INCH,
    RED,
    format_as_percent,
    legend_above,
    styled_axes,
)

DISTANCE_MEASURES = ("disagreement", "label_disagreement")  # the other measures are similarities
MAX_ANNOTATED_MEMBERS = 8  # up to here, the heatmap's cells show their values
MAX_LABELLED_MEMBERS = 20
MAX_LABELLED_PAIRS = 5


def _check_is_square(table: object) -> None:
    if not isinstance(table, pd.DataFrame) or table.empty or not table.index.equals(table.columns):
        raise ValueError("This plot takes a table from ek.pairwise, with the same members as rows and as columns.")


def _holds_distances(table: pd.DataFrame) -> bool:
    return table.attrs.get("measure") in DISTANCE_MEASURES


def _distances(table: pd.DataFrame) -> Array:
    """The distance between each two members. An undefined pair gets the largest distance."""
    squared = table.to_numpy(float)
    if not _holds_distances(table):
        diagonal = squared.diagonal()
        squared = (diagonal + diagonal[:, None]) / 2 - squared
    largest = np.nanmax(squared, initial=0) or 1
    squared = np.where(np.isnan(squared), largest, squared)
    off_diagonal = 1 - np.eye(len(table))
    return np.sqrt(np.maximum(squared, 0) * off_diagonal)


def _member_scores(table: pd.DataFrame) -> Array | None:
    """Each member's accuracy or RMSE, or None if the pool has no target."""
    scores = table.attrs.get("scores")
    if scores is None:
        return None
    return np.array([scores.get(name, np.nan) for name in table.index])


@table_plot(check=_check_is_square)
def pairwise(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot a clustered heatmap of how similar the members are.

    Similar members are next to each other, and their cells are darker. The diagonal and undefined pairs are blank.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.pairwise`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.pairwise : Computes the table.
    member_map : The same table as a map of points.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=300)
    >>> pool = ek.Pool.from_predictions({name: y + rng.normal(size=300) for name in "abc"}, y)
    >>> ax = ek.plot.pairwise(ek.pairwise(pool))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['b', 'a', 'c']
    """
    n_members = len(table)
    order = _cluster_order(table)
    values = table.to_numpy(float)[np.ix_(order, order)]
    np.fill_diagonal(values, np.nan)

    height = min(3.4 + 0.14 * n_members, 11)
    ax = styled_axes(ax, width=height + 1.4, height=height)
    colour_map = "viridis" if _holds_distances(table) else "viridis_r"
    image = ax.imshow(values, colour_map, aspect="auto", interpolation="nearest")
    colour_bar = ax.figure.colorbar(image, ax=ax, label=table.attrs.get("title"))
    colour_bar.outline.set_visible(False)
    _label_heatmap(ax, table.index[order])
    ax.spines[:].set_visible(False)
    if n_members <= MAX_ANNOTATED_MEMBERS:
        _write_values(ax, image, values)
    return ax


def _cluster_order(table: pd.DataFrame) -> Array:
    """The members' positions, in an order that puts similar members together."""
    n_members = len(table)
    if n_members == 1:
        return np.zeros(1, int)
    condensed = _distances(table)[np.triu_indices(n_members, 1)]
    return leaves_list(linkage(condensed, "average", optimal_ordering=n_members <= 200))


def _label_heatmap(ax: Axes, names: pd.Index) -> None:
    """Name as many members on both axes as there is room for."""
    height = ax.get_window_extent().height * POINTS_PER_INCH / ax.figure.dpi
    max_ticks = max(int(height / 6), 1)
    ticks = np.arange(0, len(names), math.ceil(len(names) / max_ticks))
    labels = as_labels(names[ticks], max_length=24)
    size = min(10, 0.8 * height / len(ticks))
    rotation = 40 if len(names) <= 15 else 90
    ax.set_yticks(ticks, labels, fontsize=size)
    ax.set_xticks(ticks, labels, fontsize=size, rotation=rotation, ha="right", va="center", rotation_mode="anchor")
    ax.tick_params(length=0, pad=6)


def _write_values(ax: Axes, image: AxesImage, values: Array) -> None:
    for row, column in np.argwhere(~np.isnan(values)).tolist():
        value = values[row, column]
        green = image.cmap(image.norm(value))[1]  # in viridis, it grows with the brightness
        colour = "black" if green > 0.6 else "white"
        ax.text(column, row, f"{value:.2f}", color=colour, ha="center", va="center", size="small", in_layout=False)


@table_plot(check=_check_is_square)
def kappa_error(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot a kappa-error diagram: the agreement and the mean error of each pair of members.

    The diagram is from Margineantu and Dietterich (1997). The pairs that no other pair beats in both diversity and
    error (the Pareto front) are marked, and up to five of them are named.

    Parameters
    ----------
    table : DataFrame
        The result of ``ek.pairwise(pool, "kappa")``, or of any other measure. The pool needs the target.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.pairwise : Computes the table.
    member_map : A point for each member instead of each pair.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=300)
    >>> pool = ek.Pool.from_predictions({name: 0.2 * y + 0.8 * rng.random(300) for name in "abc"}, y)
    >>> ax = ek.plot.kappa_error(ek.pairwise(pool, "kappa"))
    >>> ax.lines[0].get_xdata().round(2).tolist()  # the kappa of each pair
    [0.1, 0.07, 0.03]
    """
    values = table.to_numpy(float)
    scores = _member_scores(table)
    if scores is None:
        raise ValueError("The members' errors are unknown. Give ek.pairwise a pool that has the truth.")
    if table.attrs["metric"] == "accuracy":
        errors = 1 - scores
        error_name = "error rate"
    else:
        errors = scores
        error_name = "RMSE"
    first, second = np.nonzero(np.triu(~np.isnan(values), 1))
    x = values[first, second]
    y = (errors[first] + errors[second]) / 2
    front = _pareto_front(similarity=-x if _holds_distances(table) else x, error=y)

    ax = styled_axes(ax)
    ax.plot(x, y, "o", color=BLUE, markersize=5 if len(x) < 200 else 2, alpha=0.5, label="pair of members")
    ax.plot(x[front], y[front], "D:", color=RED, markersize=5, label="none is both more diverse and more accurate")
    ax.set(xlabel=table.attrs.get("title"), ylabel=f"The pair's mean {error_name}")
    legend_above(ax, fontsize="small")
    ax.margins(0.15, 0.12)

    step = max(math.ceil(len(front) / MAX_LABELLED_PAIRS), 1)
    names = as_labels(table.index, max_length=16)
    labels = {pair: f"{names[first[pair]]} + {names[second[pair]]}" for pair in front[::step]}
    label_points(ax, np.column_stack([x, y]), labels)
    return ax


def _pareto_front(similarity: Array, error: Array) -> Array:
    """The positions of the points that have a lower error than every less similar point."""
    order = np.lexsort((error, similarity))
    lowest_before = np.minimum.accumulate(np.append(np.inf, error[order]))[:-1]
    return order[error[order] < lowest_before]


@table_plot(check=_check_is_square)
def member_map(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the members as points on a map, with similar members close together.

    The positions come from classical multidimensional scaling. Darker points score better, if the pool has the target.
    Up to 20 members are named, the best first.

    Parameters
    ----------
    table : DataFrame
        The result of `ek.pairwise`.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.pairwise : Computes the table.
    pairwise : The same table as a heatmap.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=300)
    >>> pool = ek.Pool.from_predictions({name: y + rng.normal(size=300) for name in "abc"}, y)
    >>> ax = ek.plot.member_map(ek.pairwise(pool))
    >>> sorted(text.get_text() for text in ax.texts)
    ['a', 'b', 'c']
    """
    points = _classical_scaling(_distances(table))
    scores = _member_scores(table)
    ax = styled_axes(ax, height=4.2)
    if scores is None:
        ax.scatter(points[:, 0], points[:, 1], s=60, color=BLUE)
        best_first = np.arange(len(table))
    elif table.attrs["metric"] == "accuracy":
        _scatter_by_score(ax, points, scores, colour_map="viridis_r", score_name="Accuracy")
        best_first = np.argsort(-scores, kind="stable")
    else:
        _scatter_by_score(ax, points, scores, colour_map="viridis", score_name="RMSE")
        best_first = np.argsort(scores, kind="stable")

    half_width = 0.62 * (np.ptp(points, axis=0).max() or 1)
    x, y = (points.min(axis=0) + points.max(axis=0)) / 2
    ax.set(xlim=(x - half_width, x + half_width), ylim=(y - half_width, y + half_width), xticks=[], yticks=[])
    ax.set_xlabel(f"Close points are alike by: {table.attrs.get('title', 'the table')}", fontsize="small")
    names = as_labels(table.index, max_length=24)
    labels = {member: names[member] for member in best_first[:MAX_LABELLED_MEMBERS].tolist()}
    label_points(ax, points, labels, radius=3.5)
    return ax


def _classical_scaling(distances: Array) -> Array:
    """Points of shape (members, 2) whose distances are close to the given ones."""
    n_members = len(distances)
    squared = distances**2
    gram = (squared.mean(axis=0) + squared.mean(axis=1)[:, None] - squared - squared.mean()) / 2
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    coordinates = eigenvectors * np.sqrt(eigenvalues.clip(0))
    points = np.zeros((n_members, 2))
    points[:, :n_members] = coordinates[:, ::-1][:, :2]  # the largest eigenvalues come last
    # An eigenvector's sign is arbitrary. Fixing it gives the same map on every machine.
    extremes = points[np.abs(points).argmax(axis=0), [0, 1]]
    return points * np.where(extremes < 0, -1, 1)


def _scatter_by_score(ax: Axes, points: Array, scores: Array, colour_map: str, score_name: str) -> None:
    dots = ax.scatter(points[:, 0], points[:, 1], s=60, c=scores, cmap=colour_map, edgecolors=DARK)
    colour_bar = ax.figure.colorbar(dots, ax=ax, label=score_name)
    colour_bar.outline.set_visible(False)


def _check_has_histogram(table: object) -> None:
    if "shares" not in getattr(table, "attrs", {}):
        raise ValueError("This plot takes the result of ek.diversity, for a pool that has the truth.")


@table_plot(check=_check_has_histogram)
def diversity(table: pd.Series, ax: Axes | None = None) -> Axes:
    """Plot a histogram of how difficult the rows are for the members.

    For classes, a row's difficulty is the share of members that are wrong on it. If every member predicts every row,
    a line shows independent members of the same accuracies. For regression, it is the members' RMSE on the row.

    Parameters
    ----------
    table : Series
        The result of `ek.diversity`, for a pool that has the target.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default a new figure is made.

    Returns
    -------
    matplotlib.axes.Axes
        The axes with the plot.

    See Also
    --------
    ensemblekit.diversity : Computes the table.
    pairwise : The similarity of each two members.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.integers(2, size=300)
    >>> pool = ek.Pool.from_predictions({name: 0.2 * y + 0.8 * rng.random(300) for name in "abc"}, y)
    >>> ax = ek.plot.diversity(ek.diversity(pool))
    >>> ax.patches[0].get_data().values.round(2).tolist()  # the shares of rows where 0, 1, 2 and 3 members are wrong
    [0.26, 0.45, 0.25, 0.04]
    """
    edges = np.array(table.attrs["edges"])
    ax = styled_axes(ax)
    ax.stairs(table.attrs["shares"], edges, fill=True, color=BLUE, alpha=0.8, label="these members")
    if "independent" in table.attrs:
        centres = (edges[1:] + edges[:-1]) / 2
        ax.plot(centres, table.attrs["independent"], "o-", color=ORANGE, markersize=4, label="if independent")
        ax.legend(frameon=False)
    if table.attrs["task"] == "classification":
        format_as_percent(ax.xaxis)
        ax.set_xlabel("Share of the members that are wrong on a row")
    else:
        ax.set_xlabel("Root mean squared error of the members on a row")
    format_as_percent(ax.yaxis)
    ax.set_ylabel("Share of rows")
    return ax
