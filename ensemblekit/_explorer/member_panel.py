"""A tick and a weight for each member."""

import re
from collections.abc import Callable
from html import escape

import ipywidgets as widgets

MOST_ROWS = 60  # a browser takes seconds to lay out hundreds of sliders


def as_label(text: str) -> str:
    """HTML for a description. MathJax reads those, but finds no formula whose signs stand in tags of their own."""
    return re.sub(r"[$\\@]", lambda sign: f"<span>&#{ord(sign[0])};</span>", escape(text))


class MemberPanel(widgets.VBox):
    """`ticks` and `weights` hold the controls by name. In a long list, the last members share one row."""

    def __init__(self, names: list[str], changed: Callable[[], None]) -> None:
        self.ticks, self.weights = dict[str, widgets.Checkbox](), dict[str, widgets.FloatSlider]()
        self._changed, self._muted = changed, False
        alone = names if len(names) <= MOST_ROWS else names[: MOST_ROWS - 1]
        rows = [(name, [name]) for name in alone]
        if rest := names[len(alone) :]:
            rows.append((f"the other {len(rest):,}", rest))
        cells, layout = [], widgets.Layout(width="auto", height="24px", margin="0")
        for label, members in rows:
            tick = widgets.Checkbox(
                True,
                description=as_label(label),
                description_allow_html=True,
                tooltip=label,
                indent=False,
                layout=layout,
            )
            weight = widgets.FloatSlider(1, max=3, step=0.05, tooltip=f"The weight of {label}", layout=layout)
            for control in (tick, weight):
                control.observe(self._moved, "value")
            self.ticks |= dict.fromkeys(members, tick)
            self.weights |= dict.fromkeys(members, weight)
            cells += [tick, weight]
        self.reset = widgets.Button(description="Reset", tooltip="Tick every member, with equal weights")
        self.clear = widgets.Button(description="None", tooltip="Untick every member")
        self.reset.on_click(lambda _: self._set_all(True))
        self.clear.on_click(lambda _: self._set_all(False))
        top = widgets.HBox([widgets.HTML("<b>Members and weights</b>"), self.clear, self.reset]).add_class("ek-top")
        super().__init__([top, widgets.GridBox(cells).add_class("ek-grid")])
        self.add_class("ek-members")

    def chosen(self) -> dict[str, float]:
        """The ticked members' weights, without the noise of a slider's steps."""
        return {name: round(self.weights[name].value, 6) for name, tick in self.ticks.items() if tick.value}

    def allow_weights(self, allowed: bool) -> None:
        for name, weight in self.weights.items():
            weight.disabled = not (allowed and self.ticks[name].value)

    def _set_all(self, ticked: bool) -> None:
        self._muted = True
        for name, tick in self.ticks.items():
            tick.value, self.weights[name].value = ticked, 1
        self._muted = False
        self._changed()

    def _moved(self, change: object) -> None:
        if not self._muted:
            self._changed()
