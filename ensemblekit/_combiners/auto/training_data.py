"""The rows that `auto` learns from: how many it reads, what they weigh, and how it holds some out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemblekit._combiners.solvers.subsampling import stratified_subsample
from ensemblekit._data.splits import assign_folds
from ensemblekit._utils.arrays import Array, take

MAX_CELLS = 4_000_000
FEWEST_KEPT, MOST_KEPT = 2_000, 25_000
FOLDS = 5
ENOUGH_HELD_OUT = 4_000
FEWEST_TO_LEARN = 10


def sample(y: Array, present: Array, sample_weight: Array | None, n_classes: int) -> tuple[Array, Array] | None:
    """The rows that `auto` reads of a large pool: fewer where members and classes are many, and some to hold out."""
    size = int(np.clip(MAX_CELLS // (len(present) * max(n_classes, 1)), FEWEST_KEPT, MOST_KEPT))
    return stratified_subsample(size + min(size, ENOUGH_HELD_OUT), y, present, sample_weight, n_classes)


@dataclass(frozen=True)
class TrainingData:
    """Training rows. `weights` sum to the effective number of rows (Kish, 1965), whatever scale they came in."""

    predictions: Array
    y: Array
    present: Array
    weights: Array
    groups: Array | None
    sampled: bool = False  # whether the pool has more rows than these

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Array) -> "TrainingData":
        predictions, present = self.predictions.take(rows, axis=1), self.present.take(rows, axis=1)
        return TrainingData(predictions, self.y[rows], present, self.weights[rows], take(self.groups, rows))

    @property
    def class_prior(self) -> Array:
        counts = np.bincount(self.y, self.weights, self.predictions.shape[2]) + 1
        return counts / counts.sum()

    @classmethod
    def of(
        cls,
        predictions: Array,
        y: Array,
        present: Array,
        weights: Array | None,
        groups: Array | None,
        chances: Array | None = None,
    ) -> "TrainingData":
        """These rows or, if they are many, a reweighted sample. With `chances`, they are that sample already."""
        lesson = cls(predictions, y, present, np.ones(len(y)) if weights is None else weights / weights.max(), groups)
        n_classes = predictions.shape[2] if predictions.ndim == 3 else 0
        if chances is None and (drawn := sample(y, present, weights, n_classes)):
            lesson, chances = lesson[drawn[0]], drawn[1]
        if chances is not None:
            lesson.weights[:] /= chances
        lesson.weights[:] *= lesson.weights.sum() / (lesson.weights @ lesson.weights)
        return replace(lesson, sampled=chances is not None)

    def can_spare_rows(self, ordered: bool) -> bool:
        """Whether held-out rows need not be learned from afterwards, as the latest rows or whole groups must."""
        return self.sampled and not ordered and self.groups is None

    def splits(self, ordered: bool) -> Iterator[tuple[Array, Array]]:
        """Training and test rows, until enough were tested. No group is on both sides, and time runs forwards."""
        groups = None if self.groups is None else pd.factorize(self.groups)[0]
        if ordered:
            folds = np.arange(len(self)) * FOLDS // len(self)
        else:
            strata = self.y if self.predictions.ndim == 3 and groups is None else None
            n_folds = max(round(len(self) / ENOUGH_HELD_OUT), 2) if self.can_spare_rows(ordered) else FOLDS
            folds = assign_folds(n_folds, len(self), strata, groups, seed=0)
        tested, enough = 0, 1 if self.can_spare_rows(ordered) else ENOUGH_HELD_OUT
        for fold in np.unique(folds)[::-1]:
            train, test = folds < fold if ordered else folds != fold, folds == fold
            if groups is not None:
                train &= ~np.isin(groups, groups[test])
            if train.sum() >= FEWEST_TO_LEARN and tested < enough:
                tested += int(test.sum())
                yield np.flatnonzero(train), np.flatnonzero(test)
