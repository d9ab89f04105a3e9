"""Labels for the points of a scatter plot, placed so that they do not overlap."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes

from ensemblekit._utils.arrays import Array
from ensemblekit.plot._style import GREY, POINTS_PER_INCH

# Lengths are in typographic points. A box is (left, bottom, right, top).
CHARACTER_WIDTH = 5.4
HALF_HEIGHT = 4.9
GAP = 7  # between a point and its label
SHIFTS = sorted(range(-40, 41, 5), key=abs)  # up or down, the nearest first
RIGHT = 1
LEFT = -1


def label_points(ax: Axes, points: Array, labels: dict[int, str], radius: float = 2) -> None:
    """Label the points at some positions, each in the nearest free place. A label that finds none is left out."""
    lower, upper = np.transpose([ax.get_xlim(), ax.get_ylim()])
    axes_size = np.array(ax.get_window_extent().size) * POINTS_PER_INCH / ax.figure.dpi
    centres = (points - lower) / (upper - lower) * axes_size
    occupied = np.hstack([centres - radius, centres + radius])
    unplaced = dict(labels)
    # Every label tries the near places before any label tries a far one.
    for shift, side in product(SHIFTS, (RIGHT, LEFT)):
        for position, label in list(unplaced.items()):
            box = _label_box(centres[position], label, side, shift)
            if _is_free(box, occupied, axes_size):
                occupied = np.vstack([occupied, box])
                _annotate(ax, points[position], label, side, shift)
                del unplaced[position]


def _label_box(centre: Array, label: str, side: int, shift: int) -> Array:
    x, y = centre
    width = CHARACTER_WIDTH * len(label)
    left = x + GAP if side == RIGHT else x - GAP - width
    return np.array([left, y + shift - HALF_HEIGHT, left + width, y + shift + HALF_HEIGHT])


def _is_free(box: Array, occupied: Array, axes_size: Array) -> bool:
    overlaps = ((occupied[:, :2] < box[2:]) & (occupied[:, 2:] > box[:2])).all(axis=1)
    inside_axes = (box[:2] > 0).all() and (box[2:] < axes_size).all()
    return bool(inside_axes and not overlaps.any())


def _annotate(ax: Axes, point: Array, label: str, side: int, shift: int) -> None:
    connector = None
    if shift:
        connector = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "relpos": (side == LEFT, 0.5), "shrinkA": 0}
    ax.annotate(
        label,
        xy=(point[0], point[1]),
        xytext=(GAP * side, shift),
        textcoords="offset points",
        ha="left" if side == RIGHT else "right",
        va="center",
        fontsize="small",
        in_layout=False,
        arrowprops=connector,
    )
