"""What all plots share: axes, colours and labels."""

import zlib
from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# Okabe and Ito's palette, which people with any common colour blindness tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW = PALETTE = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
    "#B8A800",
)
GREY, DARK = "#999999", "#444444"
LONGEST_LABEL = 32


def colour_of(member: Any) -> str:
    """A member's colour. It follows from the name, so it is the same in every plot; label the marks too."""
    return PALETTE[zlib.crc32(str(member).encode()) % len(PALETTE)]


def plain(text: Any, longest: int = LONGEST_LABEL) -> str:
    r"""Users' text as a label: shortened in the middle, and never read as mathematics.

    >>> plain("$x_$")
    '\\$x_\\$'
    """
    text = str(text)
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"
    return text.replace("$", r"\$")


def axes(ax: Axes | None = None, width: float = 6.4, height: float = 3.6) -> Axes:
    """The user's axes, or new ones, without the top and right spines."""
    if ax is None:
        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def row_axes(ax: Axes | None, names: Iterable[Any]) -> Axes:
    """Axes with a labelled row for each name, the first on top; new ones grow with the number of rows."""
    labels = [plain(name) for name in names]
    ax = axes(ax, height=1.3 + 0.24 * len(labels))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return ax
