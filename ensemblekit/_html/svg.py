"""Plots as SVG within a page: sharp, in the page's own ink, and with text that stays text."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from io import StringIO
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox, BboxTransformFrom, Transform

from ensemblekit.plot._style import DARK

WIDTH, HEIGHT = 3.4, 2.1  # of the axes, in inches; their labels take what they need around them
MARGIN = 10  # of canvas, which is cut off again
POINTS, PIXELS, IMAGE_DOTS = 72, 100, 144  # to an inch
STYLE = {
    "svg.fonttype": "none",
    "font.size": 9,
    "figure.facecolor": "none",
    "axes.facecolor": "none",
    "axes.titley": 1,  # or else the labels are measured once more, to place a title
}
NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


@dataclass(frozen=True)
class Drawing:
    """A finished plot, `width` pixels wide. `place` takes a point of its data to shares of its width and height."""

    svg: str
    width: float
    place: Transform

    def html(self, point: tuple[float, float] | None = None) -> str:
        """The plot, with a dot laid over a point: moving that draws nothing anew."""
        dot = ""
        if point is not None:
            left, bottom = self.place.transform(point)
            dot = f'<span class="ek-dot" style="left:{left:.2%};bottom:{bottom:.2%}"></span>'
        return f'<div class="ek-plot" style="--ek-width:{self.width:.0f}px">{self.svg}{dot}</div>'


def height_of(rows: int) -> float:
    """Inches for a plot with so many labelled rows."""
    return 0.24 * max(rows, 3)


def draw(plot: Callable[..., Axes], table: Any, about: str, height: float = HEIGHT) -> Drawing:
    """Draw a table with a function of `ek.plot`. `about` describes it to those who cannot see it.

    The picture grows to hold its labels. Shrinking the axes instead would take a layout engine, and twice the time.
    """
    # Plots on one page must not share the names of their clips, which a browser ignores in a hidden tab.
    with matplotlib.style.context(["default", STYLE, {"svg.hashsalt": f"{about} {height}"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")  # the browser has the fonts
        across, up = WIDTH + 2 * MARGIN, height + 2 * MARGIN
        figure, inked = Figure((across, up), dpi=IMAGE_DOTS), list[Bbox]()
        ax = plot(table, figure.add_axes((MARGIN / across, MARGIN / up, WIDTH / across, height / up)))
        for text in ax.texts if ax.images else []:
            if text.get_color() in ("black", DARK):  # it lies on an image, whose colours follow no theme
                text.set_color("#111111")
        canvas = FigureCanvasSVG(figure)
        canvas.mpl_connect("draw_event", lambda event: inked.append(_ink(figure, event.renderer)))  # type: ignore[attr-defined]
        canvas.print_svg(buffer := StringIO(), metadata=NO_METADATA)
    svg, (box,), figure.dpi = buffer.getvalue(), inked, POINTS  # the unit of the SVG, and so of the box
    view = " ".join(f"{x:.1f}" for x in (box.x0, POINTS * up - box.y1, box.width, box.height))
    body = re.sub(r"<[^>]*>", _themed, svg[svg.index("</defs>") + len("</defs>") :])
    opening = f'<svg viewBox="{view}" role="img" aria-label="{escape(about)}">'
    place: Any = (ax.transData + BboxTransformFrom(box)).frozen()
    return Drawing(opening + body, box.width * PIXELS / POINTS, place)


def _ink(figure: Figure, renderer: RendererBase) -> Bbox:
    """The box around the axes, their labels and their legends."""
    parts = [part for ax in figure.axes for part in (ax.patch, ax.xaxis, ax.yaxis, ax.get_legend()) if part]
    return Bbox.union([box for part in parts if (box := part.get_tightbbox(renderer))]).padded(4)


def _themed(tag: re.Match[str]) -> str:
    """A tag in the page's ink, and without the group names that every plot would repeat."""
    return re.sub(r'(?<=^<g) id="[^"]*"', "", tag[0]).replace("#000000", "currentColor").replace(DARK, "var(--ek-soft)")
