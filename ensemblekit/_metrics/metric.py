"""`Metric`: a way to score one column of predictions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ensemblekit._data.outputs import LABELS, NUMBERS, OutputKind, kind_of
from ensemblekit._utils.arrays import Array

# A score, and a function that gives its influence values: one a row, with a weighted mean of 0, whose spread gives the
# score's standard error. They are computed only on demand, since searches call metrics in a loop.
Measured = tuple[float, Callable[[], Array] | None]
Definition = Callable[[Array, Array, Array | None], Measured]


@dataclass(frozen=True)
class Metric:
    """A way to score one column of predictions. Call it with ``(y, predictions, sample_weight=None)``.

    `y` holds class positions or numbers. `predictions` holds supports, class positions or numbers, none absent.
    """

    name: str
    definition: Definition
    needs: OutputKind
    greater_is_better: bool
    n_classes: int = 0
    built_in: str | None = None  # the kit's own metric that prefers the same predictions; None for a scorer

    @property
    def sign(self) -> int:
        """1 if greater is better, or else -1."""
        return 1 if self.greater_is_better else -1

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest score that it can give, as far as is known."""
        if self.name.startswith("neg_"):
            return -np.inf, 0
        if not self.built_in:
            return -np.inf, np.inf
        if self.name == "r2":
            return -np.inf, 1
        if self.greater_is_better:
            return 0, 1
        return 0, np.inf

    def measure(self, y: Array, predictions: Array, sample_weight: Array | None = None) -> Measured:
        """The score, NaN where it is undefined, and its influence function where one is known."""
        if len(y) == 0 or (sample_weight is not None and not sample_weight.any()):
            return np.nan, lambda: np.zeros(len(y))
        if self.needs is not NUMBERS:
            n_classes = self.n_classes
            if self.needs is not LABELS and kind_of(predictions) is LABELS:
                n_classes = max(n_classes, int(y.max()) + 1, int(predictions.max()) + 1)
            predictions = self.needs.convert(predictions, n_classes)
        return self.definition(y, predictions, sample_weight)

    def __call__(self, y: Array, predictions: Array, sample_weight: Array | None = None) -> float:
        score, _ = self.measure(y, predictions, sample_weight)
        return float(score)

    def loss(self, y: Array, predictions: Array, sample_weight: Array | None = None) -> float:
        """The score, signed so that lower is better. It is infinite where the score is undefined."""
        score = self(y, predictions, sample_weight)
        if np.isnan(score):
            return np.inf
        return -self.sign * score
