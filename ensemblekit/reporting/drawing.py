"""Plots as SVG within a page: sharp, in the page's own ink, and with text that stays text."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from io import StringIO
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox, BboxTransformFrom, Transform

from ensemblekit.plot.style import DARK

WIDTH, HEIGHT = 4.8, 2.8
PIXELS_PER_INCH = 100
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "ensemblekit", "font.size": 9}
NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])


@dataclass(frozen=True)
class Drawing:
    """A finished plot. `place` takes a point of its data to shares of its width and height."""

    svg: str
    width: float
    place: Transform

    def html(self, point: tuple[float, float] | None = None) -> str:
        """The plot, with a dot laid over a point: moving that draws nothing anew."""
        dot = ""
        if point is not None:
            left, bottom = self.place.transform(point)
            dot = f'<span class="ek-dot" style="left:{left:.2%};bottom:{bottom:.2%}"></span>'
        return f'<div class="ek-plot" style="max-width:{self.width * PIXELS_PER_INCH:.0f}px">{self.svg}{dot}</div>'


def height_of(rows: int) -> float:
    """Inches for a plot with so many labelled rows."""
    return 0.8 + 0.2 * max(rows, 3)


def draw(plot: Callable[..., Axes], table: Any, about: str, height: float = HEIGHT, width: float = WIDTH) -> Drawing:
    """Draw a table with a function of `ek.plot`. `about` describes it to those who cannot see it."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")  # the browser has the fonts
        figure = Figure(figsize=(width, height), layout="constrained")
        ax = plot(table, figure.add_subplot())
        for text in ax.texts if ax.images else []:
            if text.get_color() in ("black", DARK):  # it lies on an image, whose colours follow no theme
                text.set_color("#111111")
        figure.savefig(buffer := StringIO(), format="svg", transparent=True, metadata=NO_METADATA)
        ink = figure.get_tightbbox(bbox_extra_artists=[*figure.get_default_bbox_extra_artists(), ax.xaxis.label])
        box = Bbox.union([figure.bbox_inches, ink])  # long names push the legend or the label over the edge
    svg, view = buffer.getvalue(), 72 * np.array([box.x0, height - box.y1, box.width, box.height])
    body = re.sub(r"<[^>]*>", _themed, svg[svg.index("</defs>") + len("</defs>") :])
    opening = f'<svg viewBox="{" ".join(f"{x:.1f}" for x in view)}" role="img" aria-label="{escape(about)}">'
    place: Any = (ax.transData + figure.dpi_scale_trans.inverted() + BboxTransformFrom(box)).frozen()
    return Drawing(opening + body, box.width, place)


def _themed(tag: re.Match[str]) -> str:
    """A tag in the page's ink, and without the group names that every plot would repeat."""
    return re.sub(r'(?<=^<g) id="[^"]*"', "", tag[0]).replace("#000000", "currentColor").replace(DARK, "var(--ek-soft)")
