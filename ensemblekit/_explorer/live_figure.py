"""`LiveFigure`: a figure that is redrawn when a control moves."""

from __future__ import annotations

from collections.abc import Callable
from html import escape
from io import BytesIO

import ipywidgets as widgets
from matplotlib.figure import Figure


def to_png(figure: Figure) -> bytes:
    buffer = BytesIO()
    figure.savefig(buffer, format="png", pil_kwargs={"compress_level": 1})
    return buffer.getvalue()


def _as_widget(control: object) -> widgets.Widget:
    if isinstance(control, widgets.Widget):
        return control
    return widgets.interactive.widget_from_abbrev(control)


class LiveFigure(widgets.VBox):
    """An interactive figure for notebooks, which is redrawn whenever one of its controls moves.

    It is like `ipywidgets.interact`, but it reuses one figure, and its repr is a sentence that a saved notebook keeps.

    Parameters
    ----------
    draw : callable
        Called as ``draw(ax, **values)``, with empty Axes and each control's value. It returns a sentence with the
        figure's key number, which becomes the caption. If it raises an error, that is shown instead.
    **controls : ipywidgets.Widget, tuple, list or bool
        Widgets, or the shorthands of `ipywidgets.interact`: a (low, high) pair, a list of choices or a bool.

    Attributes
    ----------
    controls : dict of str to ipywidgets.Widget
        The controls by name. Setting a control's ``value`` is the same as moving it.
    caption : str
        The sentence under the figure, which is also the repr.

    See Also
    --------
    explore : A ready-made app for a pool.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> def draw(ax, voters):
    ...     majority = voters // 2 + 1
    ...     ax.bar(["voters", "majority"], [voters, majority])
    ...     return f"a majority is {majority}"
    >>> live = ek.LiveFigure(draw, voters=(1, 21, 2))
    >>> live.controls["voters"].value = 5
    >>> live
    a majority is 3
    """

    def __init__(self, draw: Callable[..., str], **controls: widgets.Widget | tuple | list | bool) -> None:
        self.draw = draw
        self.caption = ""
        self.controls = {name: _as_widget(control) for name, control in controls.items()}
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

    def _redraw(self, change: object = None) -> None:
        self._figure.clear()
        try:
            values = {name: control.value for name, control in self.controls.items()}
            self.caption = str(self.draw(self._figure.add_subplot(), **values))
            self._image.value = to_png(self._figure)
        except Exception as error:  # JupyterLab would only log an error in a callback
            self.caption = f"{type(error).__name__}: {error}"
        self._text.value = escape(self.caption)

    def __repr__(self) -> str:
        return self.caption
