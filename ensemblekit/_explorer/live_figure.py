"""A figure that follows some controls."""

from collections.abc import Callable
from html import escape
from io import BytesIO
from typing import Any

import ipywidgets as widgets
from matplotlib.figure import Figure


def png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 1})
    return buffer.getvalue()


class LiveFigure(widgets.VBox):
    """Controls above a figure that is drawn again whenever one of them moves.

    Parameters
    ----------
    draw
        Called with empty Axes and each control's value by name. It returns a sentence with the figure's key number,
        which is shown beneath it and is also the widget's repr. An error is shown in its place.
    **controls
        Widgets, or the shorthands of `ipywidgets.interact`: a (low, high) pair, a list of choices or a bool.

    Examples
    --------
    >>> live = LiveFigure(lambda ax, voters: f"a majority is {voters // 2 + 1}", voters=(1, 21, 2))
    >>> live.controls["voters"].value = 5
    >>> live
    a majority is 3
    """

    def __init__(self, draw: Callable[..., str], **controls: Any) -> None:
        self.draw, self.caption = draw, ""
        self.controls = {
            name: given if isinstance(given, widgets.Widget) else widgets.interactive.widget_from_abbrev(given)
            for name, given in controls.items()
        }
        self._figure = Figure(figsize=(6.4, 3.6), layout="constrained")
        self._image = widgets.Image(layout={"max_width": "640px", "width": "100%"})
        self._text = widgets.HTML()
        for name, control in self.controls.items():
            control.description = control.description or name
            control.style.description_width = "initial"
            control.observe(self._redraw, "value")
        row = widgets.HBox(list(self.controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([row, self._image, self._text])
        self._redraw()

    def _redraw(self, change: Any = None) -> None:
        self._figure.clear()
        try:
            values = {name: control.value for name, control in self.controls.items()}
            self.caption = str(self.draw(self._figure.add_subplot(), **values))
            self._image.value = png(self._figure)
        except Exception as error:  # JupyterLab would only log an error in a callback
            self.caption = f"{type(error).__name__}: {error}"
        self._text.value = escape(self.caption)

    def __repr__(self) -> str:
        return self.caption
