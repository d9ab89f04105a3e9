"""Which lesson fits a row: that of the held-out rows as they are, or of a replay with fewer members."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._blend.blend import Blend
from ensemblekit._confidence.conformal import ENOUGH_ROWS
from ensemblekit._confidence.model import FEW_MEMBERS, ConfidenceModel
from ensemblekit._confidence.row_features import Evidence, pattern_keys, voices
from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import scatter
from ensemblekit._data.predictions import Predictions
from ensemblekit._plugins.errors import PluginError
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import ALL, Array, Rows, take

MUCH_FEWER = 0.75
REPLAYED_ROWS = 4000
REPLAYED_COUNTS = np.unique(np.ceil(1.25 ** np.arange(60)).astype(int))  # 1 to 6, then ever further apart


@dataclass(frozen=True, eq=False)
class Part:
    """Rows that one lesson judges; without a lesson, nothing came before them to learn from."""

    rows: Array
    evidence: Evidence
    lesson: ConfidenceModel | None


@dataclass(eq=False)
class Calibrator:
    """Held-out `rows` to learn from, as if only the members `heard` had been asked.

    Rows with fewer members than those had get a lesson of their own, by replaying them with members hidden. Otherwise
    a lone member would pass for a unanimous ensemble.
    """

    rows: Array
    heard: Array
    lesson: ConfidenceModel | None
    replays: dict[Any, ConfidenceModel | None] = field(default_factory=dict)

    @property
    def by_pattern(self) -> bool:
        return bool(self.heard.sum() <= FEW_MEMBERS)

    def parts(self, blend: Blend, rows: Array, present: Array, evidence: Evidence) -> Iterator[Part]:
        ordinary = np.ones(len(rows), bool)
        for alike, lesson in self._special(blend, present, evidence.members, evidence.pattern):
            ordinary[alike] = False
            yield Part(rows[alike], evidence[alike], lesson)
        if ordinary.any():
            yield Part(rows[ordinary], evidence[ALL if ordinary.all() else np.flatnonzero(ordinary)], self.lesson)

    def without_rows(self, blend: Blend) -> "Calibrator":
        """A copy that needs the pool no more, as it has made every replay that a new row could call for."""
        size, n_classes = int(self.heard.sum()), blend.pool._predictions.n_classes
        places = np.arange(size)[:, None]
        present = np.zeros((len(self.heard), 2**size - 1 if self.by_pattern else size), bool)
        present[self.heard] = np.arange(1, 2**size) >> places & 1 if self.by_pattern else places <= places.T
        if not blend.pool.out_of_bag:
            list(self._special(blend, present, present.sum(axis=0), pattern_keys(present)))
        replays = {key: lesson and lesson.without_rows(n_classes) for key, lesson in self.replays.items()}
        return Calibrator(np.empty(0, int), self.heard, self.lesson and self.lesson.without_rows(n_classes), replays)

    def _special(
        self, blend: Blend, present: Array, members: Array, pattern: Array
    ) -> Iterator[tuple[Array, ConfidenceModel]]:
        """The rows that the lesson does not fit, in sets, each with the replay that does."""
        if self.lesson is None:
            return
        if self.by_pattern:
            keys, strange = pattern, (members < self.lesson.fewest) | ~np.isin(pattern, self.lesson.patterns)
        else:
            keys = REPLAYED_COUNTS[np.searchsorted(REPLAYED_COUNTS, members, side="right") - 1]
            strange = members <= MUCH_FEWER * self.lesson.fewest
        strange &= ~present[~self.heard].any(axis=0)
        for key in np.unique(keys[strange]).tolist():
            alike = np.flatnonzero(strange & (keys == key))
            if key not in self.replays:
                self.replays[key] = self._replay(blend, present[:, alike[0]] if self.by_pattern else key)
            if lesson := self.replays[key]:
                yield alike, lesson

    def _replay(self, blend: Blend, members: Array | int) -> ConfidenceModel | None:
        """The lesson of rows cut down to these members, or to this many drawn at random."""
        predictions, rng = members_of(blend, blend.pool), np.random.default_rng(0)
        if isinstance(members, int):
            rows = self.rows[predictions.present[self.heard].sum(axis=0)[self.rows] >= members]
        else:
            rows = self.rows[predictions.present[members].all(axis=0)[self.rows]]
        if len(rows) < ENOUGH_ROWS:
            return None
        rows = rows[np.sort(rng.permutation(len(rows))[:REPLAYED_ROWS])]
        if isinstance(members, int):
            present = voices(predictions.present_on(rows), self.heard)
            kept = np.where(present, rng.random(present.shape), 2).argsort(axis=0).argsort(axis=0) < members
        else:
            kept = np.repeat(members[:, None], len(rows), axis=1)
        hidden = _hidden(predictions, rows, kept)
        try:
            column, answer = _combined(blend, hidden, rows)
        except PluginError:  # a rule that needs more members will never answer such a row
            return None
        return ConfidenceModel(blend, rows, evidence_of(blend, hidden, ALL, kept, column, answer))


def evidence_of(
    blend: Blend, predictions: Predictions, rows: Rows, present: Array, column: Array, answer: Array
) -> Evidence:
    evidence = Evidence.of(predictions, rows, present, column, answer)
    if blend.pool.out_of_bag:  # who is present there is pure chance, and new rows have everyone
        return replace(evidence, members=np.ones_like(evidence.members), pattern=np.zeros_like(evidence.pattern))
    return evidence


def members_of(blend: Blend, pool: Pool) -> Predictions:
    return pool._predictions.select(blend._fitted.names)


def _hidden(predictions: Predictions, rows: Array, kept: Array) -> Predictions:
    """Some rows, on which only the members `kept` are present."""

    def cut(column: Array, here: Array) -> Array:
        return scatter([(np.flatnonzero(here), column[rows[here]])], len(rows))

    outputs = {
        name: (cut(column, here), cut(predictions.margins[name], here) if name in predictions.margins else None)
        for (name, column), here in zip(predictions.columns.items(), kept)
    }
    return Predictions.of(outputs, predictions.n_classes)


def _combined(blend: Blend, predictions: Predictions, rows: Array) -> tuple[Array, Array]:
    """The column and the answer for other `predictions` of the pool's `rows`, from combiners that did not see them."""
    pool = blend.pool
    X = take_rows(pool.X, rows) if blend.combiner._asks_for("X") else None
    row_metadata: dict[str, Any] = {
        "X": X,
        "groups": take(pool.groups, rows),
        "sample_weight": take(pool.sample_weight, rows),
    }
    fits = [(np.arange(len(rows)), blend._fitted)]
    if blend.combiner._learns(pool):
        fits = [(np.flatnonzero(pd.Index(rows).isin(step.test)), fitted) for step, fitted in blend._fold_fits]

    def combined(**more: Any) -> Array:
        return scatter(
            [(own, fitted.combine(predictions, own, **row_metadata | more)) for own, fitted in fits], len(rows)
        )

    column = combined()
    return column, column if pool.classes is None else combined(decide=True, supports=column)
