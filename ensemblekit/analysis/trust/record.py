"""A blend's track record on held-out rows, and which part of it each row is judged by."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit.analysis.trust.conformal import ENOUGH_ROWS
from ensemblekit.analysis.trust.evidence import Evidence, entropy, mean_entropy, voices
from ensemblekit.analysis.trust.lesson import Lesson
from ensemblekit.blending import Blend
from ensemblekit.columns import ALL, Array, presence, scatter, take
from ensemblekit.evaluation import plan_for
from ensemblekit.pool.core import Pool
from ensemblekit.pool.inputs import take_rows
from ensemblekit.pool.predictions import Predictions

FEW_MEMBERS = 6  # up to here each pattern is worth a lesson; beyond, only the number of members is
MUCH_FEWER = 0.75
REPLAYED_ROWS = 4000
CLASS_MEASURES = ("agreement", "margin", "entropy", "noise", "spread")


@dataclass(frozen=True, eq=False)
class Part:
    """Rows that one lesson judges; without a lesson, nothing came before them to learn from."""

    rows: Array
    evidence: Evidence
    lesson: Lesson | None


@dataclass(frozen=True, eq=False)
class Assessment:
    """Some rows with all that does not depend on the coverage or the error limit."""

    answer: Array
    present: Array
    columns: dict[str, Array]
    parts: list[Part]


@dataclass(eq=False)
class Teacher:
    """Held-out `rows` to learn from, as if only the members `heard` had been asked.

    Rows with fewer members than those had get a lesson of their own, by replaying them with members hidden. Otherwise
    a lone member would pass for a unanimous ensemble.
    """

    rows: Array
    heard: Array
    lesson: Lesson | None
    replays: dict[Any, Lesson | None] = field(default_factory=dict)

    def parts(self, blend: Blend, rows: Array, present: Array, evidence: Evidence) -> Iterator[Part]:
        ordinary = np.ones(len(rows), bool)
        if self.lesson is not None:
            by_pattern = self.heard.sum() <= FEW_MEMBERS
            if by_pattern:
                strange = (evidence.members < self.lesson.fewest) | ~np.isin(evidence.pattern, self.lesson.patterns)
            else:
                strange = evidence.members <= MUCH_FEWER * self.lesson.fewest
            keys = evidence.pattern if by_pattern else evidence.members
            for key in np.unique(keys[strange]):
                alike = np.flatnonzero(keys == key)
                if key not in self.replays:
                    self.replays[key] = self._replay(blend, present[:, alike[0]], by_pattern)
                if self.replays[key] is not None:
                    ordinary[alike] = False
                    yield Part(rows[alike], evidence[alike], self.replays[key])
        if ordinary.any():
            yield Part(rows[ordinary], evidence if ordinary.all() else evidence[ordinary], self.lesson)

    def _replay(self, blend: Blend, pattern: Array, exactly: bool) -> Lesson | None:
        """The lesson of rows cut down to these members, or else to as many drawn at random."""
        predictions, rng = _members(blend, blend.pool), np.random.default_rng(0)
        if exactly:
            rows = self.rows[predictions.present[pattern][:, self.rows].all(axis=0)]
        else:
            rows = self.rows[voices(predictions, self.rows, self.heard).sum(axis=0) >= pattern.sum()]
        if len(rows) < ENOUGH_ROWS or (blend.combiner.asks_for("X") and blend.pool.X is None):
            return None
        rows = rows[np.sort(rng.permutation(len(rows))[:REPLAYED_ROWS])]
        if exactly:
            kept = np.repeat(pattern[:, None], len(rows), axis=1)
        else:
            present = voices(predictions, rows, self.heard)
            kept = np.where(present, rng.random(present.shape), 2).argsort(axis=0).argsort(axis=0) < pattern.sum()
        hidden = _hidden(predictions, rows, kept)
        return Lesson(blend, rows, _evidence(blend, hidden, ALL, kept, *_combined(blend, hidden, rows)))


def assess_new(blend: Blend, new: Pool, asked: Container[str]) -> Assessment:
    """Rows from `Blend.new_pool`, judged by all the held-out rows. Only the members `asked` had a say on them."""
    heard = tuple(name in asked for name in blend.fitted.names)
    teachers = blend.memory.setdefault("teachers", {})
    if heard not in teachers:
        (teachers[heard],) = _teachers(blend, [np.arange(len(blend.pool.index))], np.array(heard))
    column = blend.combine(new)
    answer = column if blend.classes is None else blend.combine(new, decide=True)
    return _assess(blend, new, column, answer, [(np.arange(len(answer)), teachers[heard])])


def assess_own(blend: Blend) -> Assessment:
    """The pool's rows, each judged by the other folds, or by earlier blocks."""
    if "assessment" not in blend.memory:
        (repeat,) = plan_for(blend.pool).repeats
        everyone = np.ones(len(blend.fitted.names), bool)
        teachers = _teachers(blend, [step.train for step in repeat.steps], everyone)
        lessons = [(step.test, teacher) for step, teacher in zip(repeat.steps, teachers)]
        unscored = np.flatnonzero((repeat.folds < 0) | (not repeat.steps))
        lessons.append((unscored, Teacher(np.empty(0, int), everyone, None)))
        blend.memory["assessment"] = _assess(blend, blend.pool, *_held_out(blend), lessons)
    return blend.memory["assessment"]


def _teachers(blend: Blend, sets_of_rows: list[Array], heard: Array) -> Iterator[Teacher]:
    pool, (column, answer) = blend.pool, _held_out(blend)
    answered = presence(answer)
    usable = answered & (True if pool.folds is None else pool.folds >= 0)
    usable &= True if pool.sample_weight is None else pool.sample_weight > 0
    predictions, known = _members(blend, pool), ALL if answered.all() else np.flatnonzero(answered)
    evidence = _evidence(blend, predictions, known, voices(predictions, known, heard), column[known], answer[known])
    places = answered.cumsum() - 1
    for given in sets_of_rows:
        rows = given[usable[given]]
        if pool.ordered and pool.folds is not None:
            rows = rows[np.argsort(pool.folds[rows], kind="stable")]
        yield Teacher(rows, heard, Lesson(blend, rows, evidence[places[rows]]) if len(rows) else None)


def _assess(blend: Blend, pool: Pool, column: Array, answer: Array, lessons: list[tuple[Array, Teacher]]) -> Assessment:
    predictions, parts = _members(blend, pool), list[Part]()
    names = ["expected_error", "spread"] if blend.classes is None else ["confidence", *CLASS_MEASURES]
    columns = {name: np.full(len(answer), np.nan) for name in [*names, "risk"]}
    everyone, answered = np.zeros(predictions.present.shape, bool), presence(answer)
    for rows, teacher in lessons:
        everyone[:, rows] = voices(predictions, rows, teacher.heard)
        if not len(rows := rows[answered[rows]]):
            continue
        present = everyone[:, rows]
        evidence = _evidence(blend, predictions, rows, present, column[rows], answer[rows])
        for name, values in _measures(predictions, rows, present, evidence).items():
            columns[name][rows] = values
        parts += teacher.parts(blend, rows, present, evidence)
    for part in parts:
        for name, values in (part.lesson.assess(part.evidence) if part.lesson else {}).items():
            columns[name][part.rows] = values
    return Assessment(answer, everyone, columns, parts)


def _evidence(blend: Blend, *rows: Any) -> Evidence:
    evidence = Evidence.of(*rows)
    if blend.pool.out_of_bag:  # who is present there is pure chance, and new rows have everyone
        return replace(evidence, members=np.ones_like(evidence.members), pattern=np.zeros_like(evidence.pattern))
    return evidence


def _measures(predictions: Predictions, rows: Array, present: Array, evidence: Evidence) -> dict[str, Any]:
    if evidence.consensus is None:
        return {"spread": evidence.spread}
    total = entropy(evidence.consensus)
    noise = np.minimum(mean_entropy(predictions, rows, present), total)  # rounding must not make the spread negative
    return dict(zip(CLASS_MEASURES, (evidence.agreement, evidence.margin, total, noise, total - noise)))


def _members(blend: Blend, pool: Pool) -> Predictions:
    return pool.predictions.select(blend.fitted.names)


def _held_out(blend: Blend) -> tuple[Array, Array]:
    return blend.column()[0], blend.column(decide=True)[0]


def _hidden(predictions: Predictions, rows: Array, kept: Array) -> Predictions:
    """Some rows, on which only the members `kept` are present."""

    def cut(column: Array, here: Array) -> Array:
        return scatter([(np.flatnonzero(here), column[rows[here]])], len(rows))

    outputs = {
        name: (cut(column, here), cut(predictions.margins[name], here) if name in predictions.margins else None)
        for (name, column), here in zip(predictions.columns.items(), kept)
    }
    return Predictions.of(outputs, predictions.n_classes)


def _combined(blend: Blend, predictions: Predictions, rows: Array) -> list[Array]:
    """The column and the answer for other `predictions` of the pool's `rows`, from combiners that did not see them."""
    pool = blend.pool
    X = take_rows(pool.X, rows) if blend.combiner.asks_for("X") else None
    beside = {"X": X, "groups": take(pool.groups, rows), "sample_weight": take(pool.sample_weight, rows)}
    fits = [(np.arange(len(rows)), blend.fitted)]
    if blend.combiner.learns(pool):
        fits = [(np.flatnonzero(pd.Index(rows).isin(step.test)), fitted) for step, fitted in blend.fold_fits]
    return [
        scatter([(own, fitted.combine(predictions, own, decide, **beside)) for own, fitted in fits], len(rows))
        for decide in (False, True)
    ]
