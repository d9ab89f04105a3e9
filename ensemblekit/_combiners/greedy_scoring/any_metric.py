"""The mixture that calls the metric on every trial."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ensemblekit._combiners.protocol import TIE
from ensemblekit._data.outputs import (
    LABELS,
    SCORES,
    kind_of_stack,
)
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._utils.arrays import ALL, Array, Rows, take

TILE = 2**17  # cells worked on at once, which stay in the processor's cache
LEAST_SUPPORT = 1e-6
NOISE = 2**12 - 1  # scores that differ only in these last bits differ by rounding, and are ties


def as_probabilities(supports: Array) -> Array:
    """Supports that negative weights may have pushed past 0 or 1, brought back."""
    clipped = supports.clip(LEAST_SUPPORT, 1 - LEAST_SUPPORT)
    return clipped / (clipped @ np.ones(clipped.shape[1]))[:, None]


def round_off(scores: Array, mask: int = NOISE) -> Array:
    """In place, round the bits of `mask` away. The result is the floats' bits, which sort as positive floats do."""
    bits = scores.view(np.int64)
    bits += mask // 2
    bits &= ~mask
    return bits


class Mixture:
    """The mean of the members present under `weights`, which start at 0; where none has weight, their plain mean.

    `predictions` holds numbers, supports or codes, and is never changed.
    """

    def __init__(self, predictions: Array, present: Array, evaluator: ScoreEvaluator, signed: bool = False) -> None:
        self.predictions, self.present, self.evaluator, self.signed = predictions, present, evaluator, signed
        self.y, self.metric, self.complete = evaluator.y, evaluator.metric, bool(present.all())
        self.n_members, self.n_rows = present.shape
        self.n_classes = predictions.shape[2] if predictions.ndim == 3 else 0
        if kind_of_stack(predictions) is LABELS:
            self.n_classes = self.metric.n_classes or int(max(predictions.max(), self.y.max())) + 1
        weights = np.ones(self.n_rows) if evaluator.sample_weight is None else evaluator.sample_weight
        self.shares = weights / weights.sum()
        self.weights, self.mass = np.zeros(self.n_members), np.zeros(self.n_rows)
        self.prepare()

    def prepare(self) -> None:
        """Compute what every round reads."""
        self.total = np.zeros_like(self.read(0))

    def supports(self, members: int | slice, rows: Rows = ALL) -> Array:
        """Numbers as they are, and codes one-hot."""
        values = self.predictions[members, rows]
        return (
            (values[..., None] == np.arange(self.n_classes)).astype(float)
            if kind_of_stack(values) is LABELS
            else values
        )

    def read(self, member: int) -> Array:
        """The part of a member's predictions that is averaged, with the rows on the last axis."""
        return self.supports(member).T

    def _part(self, member: int) -> Array:
        return self.read(member) if self.complete else np.where(self.present[member], self.read(member), 0)

    @cached_property
    def fallback(self) -> Array:
        return sum(map(self._part, range(self.n_members))) / self.present.sum(axis=0)

    def mean(self, total: Array, mass: Array) -> Array:
        return total / mass if mass.all() else np.divide(total, mass, out=self.fallback.copy(), where=mass != 0)

    def add(self, member: int, step: float) -> None:
        """Give a member more weight."""
        self.weights[member] += step
        self.mass += step * self.present[member]
        self.total += step * self._part(member)

    @cached_property
    def parts(self) -> list[Rows]:
        """The sets of rows over which the score is averaged."""
        return self.evaluator.parts(np.ones(self.n_rows, bool))

    def losses(self, step: float) -> Array:
        """For each member, the metric's loss if it were given `step` more weight."""
        if self.metric.needs is LABELS:
            return np.array([self._loss(codes) for codes in self._decisions(step)])
        return np.array([self._loss(self._column(member, step)) for member in range(self.n_members)])

    def _column(self, member: int, step: float) -> Array:
        column = self.mean(self.total + step * self._part(member), self.mass + step * self.present[member]).T
        column = as_probabilities(column) if self.signed and self.n_classes else column
        return round_off(column).view(float) if self.metric.needs is SCORES else column

    def _loss(self, column: Array) -> float:
        weights = self.evaluator.sample_weight
        return sum(self.metric.loss(self.y[p], column[p], take(weights, p)) for p in self.parts) / len(self.parts)

    def _decisions(self, step: float) -> Iterator[Array]:
        """Each trial's classes. Only rows with a rival within one step of the leader can change."""
        tie, total = TIE * (self.weights.sum() + step), np.ascontiguousarray(self.total)
        rows = np.flatnonzero((total >= total.max(axis=0) - abs(step) - tie).sum(axis=0) > 1)
        settled, total = winners(self.mean(total, self.mass) if self.weights.any() else total, TIE), total[:, rows]
        for member in range(self.n_members):
            here, codes = self.present[member, rows], settled.copy()
            if not (self.weights.any() or here.all()):
                codes = winners(self.fallback, TIE)
            codes[rows[here]] = winners(total + step * self.supports(member, rows).T, tie)[here]
            yield codes


def winners(by_class: Array, tie: float) -> Array:
    """The first class that comes within `tie` of the most support, from shape (classes, rows)."""
    by_class = np.ascontiguousarray(by_class)
    return (by_class >= by_class.max(axis=0) - tie).argmax(axis=0)
