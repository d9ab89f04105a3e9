"""The controls that fix the threshold on the positive class."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from ensemblekit._explorer.tabs import labelled
from ensemblekit._pool.pool import Pool


class DecisionPanel(widgets.HBox):
    """A tick box and a slider, for two classes only. Until the box is ticked, the slider follows the blend."""

    def __init__(self, pool: Pool, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._following = False
        self.tick = widgets.Checkbox(False, indent=False, **labelled("Fix the threshold"))
        label = labelled(f"Predict {str(pool.positive)[:24]} from", width="400px")
        self.slider = widgets.FloatSlider(0.5, max=1, step=0.001, readout_format=".3f", **label)
        self.controls: dict[str, Any] = {}
        if pool._positive is not None:
            self.controls = {"fix_threshold": self.tick, "decision_threshold": self.slider}
        super().__init__(list(self.controls.values()))
        self.add_class("ek-bar")
        self.tick.observe(lambda _: on_change(), "value")
        self.slider.observe(self._on_slide, "value")

    @property
    def threshold(self) -> float | None:
        return self.slider.value if self.tick.value else None

    def allow(self, allowed: bool) -> None:
        self.tick.disabled = self.slider.disabled = not allowed

    def follow(self, threshold: float | None) -> None:
        """Show a tuned threshold, or 0.5 if there is none, unless the user has fixed one."""
        if self.tick.value:
            return
        self._following = True
        try:
            self.slider.value = 0.5 if threshold is None else round(threshold, 3)
        finally:
            self._following = False

    def _on_slide(self, change: object) -> None:
        if self._following:
            return
        if self.tick.value:
            self._on_change()
        else:
            self.tick.value = True
