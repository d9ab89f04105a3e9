"""What all plots share: axes, colours and labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import AutoLocator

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
_colours: dict[str, str] = {}


def colour_of(name: Any, beside: Iterable[Any] = ()) -> str:
    """The colour that stands for a member in every plot of this session, and that your own plots can share.

    A new name gets the colour given out least, if possible none of the colours that it first appears `beside`.

    >>> colour_of("forest") == colour_of("forest") != colour_of("boosting", beside=[colour_of("forest")])
    True
    """
    if str(name) not in _colours:
        taken, given = list(beside), Counter(_colours.values())
        _colours[str(name)] = min(PALETTE, key=lambda colour: (taken.count(colour), given[colour]))
    return _colours[str(name)]


def plain(text: Any, longest: int = LONGEST_LABEL) -> str:
    r"""Users' text as a label: shortened in the middle, and never read as mathematics.

    >>> plain("$x_$")
    '\\$x_\\$'
    """
    text = str(text)
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-(longest // 2 - 1) :]}"
    return text.replace("$", r"\$")


def plain_labels(names: Iterable[Any], longest: int = LONGEST_LABEL) -> list[str]:
    """As `plain`, but names that would then look alike show the place where they part.

    >>> plain_labels([f"boosting_pipeline_depth={depth}_with_target_encoding" for depth in (3, 12)], 24)
    ['boosti…depth=3_with_tar…', 'boosti…depth=12_with_ta…']
    """
    texts, alike, part = [str(name) for name in names], defaultdict(set), longest // 4
    for text in texts:
        alike[plain(text, longest)].add(text)
    shared = {label: _shared_start(twins) for label, twins in alike.items() if len(twins) > 1}

    def label(text: str) -> str:
        if (start := shared.get(plain(text, longest))) is not None:
            rest = text[start - part :]
            text = f"{text[:part]}…{rest}"
            text = text if len(text) <= longest else f"{text[: longest - 1]}…"
        return plain(text, longest)

    return list(map(label, texts))


def _shared_start(texts: set[str]) -> int:
    return next(place for place, letters in enumerate(zip_longest(*texts)) if len(set(letters)) > 1)


def axes(ax: Axes | None = None, width: float = 6.4, height: float = 3.6) -> Axes:
    """The user's axes, or new ones, without the top and right spines."""
    if ax is None:
        import matplotlib.pyplot as plt  # the report and the explorer bring their own figures

        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(locator := axis.get_major_locator(), AutoLocator):
            locator.set_params(nbins=5, min_n_ticks=3)  # with more, long numbers run into each other
    return ax


def in_percent(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda share, _: f"{round(100 * share, 8) + 0:g}%")


def row_axes(
    ax: Axes | None, names: Iterable[Any], counts: Iterable[float] | None = None, longest: int = LONGEST_LABEL
) -> Axes:
    """Axes with a row for each name and any count, the first on top; new ones grow with the rows and their labels."""
    labels = plain_labels(names, longest)
    if counts is not None:
        labels = [f"{label} ({number:,.12g})" for label, number in zip(labels, counts)]
    ax = axes(ax, max(6.4, 5.2 + 0.085 * max(map(len, labels), default=0)), 1.3 + 0.24 * len(labels))
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return ax


def legend_above(ax: Axes, ncols: int = 4, **style: Any) -> Axes:
    """The legend, if there is anything to name, where it covers no data."""
    if ax.get_legend_handles_labels()[0]:
        spacing = {"borderaxespad": 0, "columnspacing": 1, "handlelength": 1.6, "handletextpad": 0.4}
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=ncols, frameon=False, **spacing, **style)
    return ax
