"""The panel with a checkbox and a weight slider for each member."""

import re
from collections.abc import Callable
from html import escape

import ipywidgets as widgets

MAX_ROWS = 60  # a browser takes seconds to lay out hundreds of sliders


def _escape_description(text: str) -> str:
    """HTML for a widget's description. MathJax finds no formula whose delimiters are in tags of their own."""
    return re.sub(r"[$\\@]", lambda sign: f"<span>&#{ord(sign[0])};</span>", escape(text))


def _panel_rows(names: list[str]) -> list[tuple[str, list[str]]]:
    """The label and the members of each row. In a long list, the last members share one row."""
    if len(names) <= MAX_ROWS:
        return [(name, [name]) for name in names]
    rest = names[MAX_ROWS - 1 :]
    return [*_panel_rows(names[: MAX_ROWS - 1]), (f"the other {len(rest):,}", rest)]


class MemberPanel(widgets.VBox):
    """`ticks` holds the checkboxes and `weights` the sliders, by member name."""

    def __init__(self, names: list[str], on_change: Callable[[], None]) -> None:
        self.ticks: dict[str, widgets.Checkbox] = {}
        self.weights: dict[str, widgets.FloatSlider] = {}
        self._on_change = on_change
        self._muted = False
        cells = []
        layout = widgets.Layout(width="auto", height="24px", margin="0")
        for label, members in _panel_rows(names):
            tick = widgets.Checkbox(
                value=True,
                description=_escape_description(label),
                description_allow_html=True,
                tooltip=label,
                indent=False,
                layout=layout,
            )
            weight = widgets.FloatSlider(value=1, max=3, step=0.05, tooltip=f"The weight of {label}", layout=layout)
            for control in (tick, weight):
                control.observe(self._control_moved, "value")
            self.ticks |= dict.fromkeys(members, tick)
            self.weights |= dict.fromkeys(members, weight)
            cells += [tick, weight]
        self.reset = widgets.Button(description="Reset", tooltip="Tick every member, with equal weights")
        self.clear = widgets.Button(description="None", tooltip="Untick every member")
        self.reset.on_click(lambda _: self._set_all(ticked=True))
        self.clear.on_click(lambda _: self._set_all(ticked=False))
        top = widgets.HBox([widgets.HTML("<b>Members and weights</b>"), self.clear, self.reset]).add_class("ek-top")
        super().__init__([top, widgets.GridBox(cells).add_class("ek-grid")])
        self.add_class("ek-members")

    def ticked_weights(self) -> dict[str, float]:
        """The ticked members' weights, rounded to remove the floating-point error of a slider's steps."""
        return {name: round(self.weights[name].value, 6) for name, tick in self.ticks.items() if tick.value}

    def allow_weights(self, allowed: bool) -> None:
        for name, weight in self.weights.items():
            weight.disabled = not (allowed and self.ticks[name].value)

    def _set_all(self, ticked: bool) -> None:
        self._muted = True
        for name, tick in self.ticks.items():
            tick.value = ticked
            self.weights[name].value = 1
        self._muted = False
        self._on_change()

    def _control_moved(self, change: object) -> None:
        if not self._muted:
            self._on_change()
