"""The DataFrame in which answers come, and what several tables hold."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._metrics.definitions import Metric
from ensemblekit._metrics.evaluator import Estimate

DIGITS = 4


class Table(pd.DataFrame):
    """A DataFrame that shows the sentences in ``attrs["notes"]`` under itself, and no more digits than mean much."""

    @property
    def _constructor(self) -> Any:
        return Table

    def _shown(self, method: Any) -> Any:
        shown = pd.DataFrame(self).copy(deep=False)
        if "verdict" in shown and shown["verdict"].ndim == 1:  # members have none, which is no missing value
            shown = shown.assign(verdict=shown["verdict"].astype(object).where(shown["verdict"].notna(), ""))
        precision, columns = min(DIGITS, pd.get_option("display.precision")), pd.get_option("display.max_columns")
        # One tiny value would turn its whole column into powers of ten.
        for place in np.flatnonzero(shown.dtypes == "float64"):
            if (values := shown.iloc[:, place]).abs().max() >= 10.0 ** (2 - precision):
                shown.isetitem(place, values.round(precision))
        options = "display.precision", precision, "display.max_columns", 20 if columns == 0 else columns
        with pd.option_context(*options, "display.width", 120):
            return method(shown)

    def __repr__(self) -> str:
        return "\n".join([self._shown(repr), *self.attrs.get("notes", [])])

    def _repr_html_(self) -> str | None:
        if (table := self._shown(pd.DataFrame._repr_html_)) is None:
            return None
        notes = "<br>".join(map(escape, self.attrs.get("notes", [])))
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}<p>{notes}</p></div>'


def score_in_words(metric: Metric) -> str:
    return f"Score: {metric.name} ({'higher' if metric.greater_is_better else 'lower'} is better)"


def with_interval(gain: Estimate) -> list[float]:
    """The gain, never -0.0, and the ends of its 95% interval."""
    value, margin = gain.value + 0.0, gain.margin()
    return [value, value - margin, value + margin]
