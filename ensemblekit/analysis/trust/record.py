"""A blend's track record on held-out rows, and which part of it each row is judged by."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblekit.analysis.trust.evidence import Evidence, entropy, mean_entropy, voices
from ensemblekit.analysis.trust.lesson import Lesson
from ensemblekit.analysis.trust.teacher import Part, Teacher, evidence_of, members_of
from ensemblekit.blending import Blend
from ensemblekit.columns import ALL, Array, presence
from ensemblekit.evaluation import plan_for
from ensemblekit.pool.core import Pool
from ensemblekit.pool.predictions import Predictions

CLASS_MEASURES = ("agreement", "margin", "entropy", "noise", "spread")


@dataclass(frozen=True, eq=False)
class Assessment:
    """Some rows with all that does not depend on the coverage or the error limit."""

    answer: Array
    present: Array
    columns: dict[str, Array]
    parts: list[Part]


def assess_new(blend: Blend, new: Pool, asked: Container[str]) -> Assessment:
    """Rows from `Blend.new_pool`, judged by all the held-out rows. Only the members `asked` had a say on them."""
    teacher = _teacher(blend, everyone=all(name in asked for name in blend.fitted.names))
    column = blend.combine(new)
    answer = column if blend.classes is None else blend.combine(new, decide=True)
    return _assess(blend, new, column, answer, [(np.arange(len(answer)), teacher)])


def memory_for_saving(blend: Blend) -> dict[str, Any]:
    """The `Blend.memory` with which a blend that has lost its pool's rows judges new ones as before."""
    if blend.pool.target is None:
        return {}
    try:
        teachers = {_teacher(blend, everyone) for everyone in (True, False)}
    except ValueError:  # too few rows to hold any out
        return {}
    return {"teachers": {teacher.heard.tobytes(): teacher.without_rows(blend) for teacher in teachers}}


def assess_own(blend: Blend) -> Assessment:
    """The pool's rows, each judged by the other folds, or by earlier blocks."""
    if "assessment" not in blend.memory:
        held_out, (repeat,) = _held_out(blend), plan_for(blend.pool).repeats
        everyone = np.ones(len(blend.fitted.names), bool)
        teachers = _teachers(blend, [step.train for step in repeat.steps], everyone)
        lessons = [(step.test, teacher) for step, teacher in zip(repeat.steps, teachers)]
        unscored = np.flatnonzero((repeat.folds < 0) | (not repeat.steps))
        lessons.append((unscored, Teacher(np.empty(0, int), everyone, None)))
        blend.memory["assessment"] = _assess(blend, blend.pool, *held_out, lessons)
    return blend.memory["assessment"]


def _teacher(blend: Blend, everyone: bool) -> Teacher:
    """The teacher for new rows, on which every member was asked or just those in use."""
    heard, teachers = blend.fitted.used | everyone, blend.memory.setdefault("teachers", {})
    if heard.tobytes() not in teachers:
        if not len(blend.pool.index):
            raise ValueError(
                "This blend was loaded without its pool's rows, and has no calibration: it had too few held-out rows, "
                "or was updated since. Make it again from a pool with enough rows."
            )
        (teachers[heard.tobytes()],) = _teachers(blend, [np.arange(len(blend.pool.index))], heard)
    return teachers[heard.tobytes()]


def _teachers(blend: Blend, sets_of_rows: list[Array], heard: Array) -> Iterator[Teacher]:
    pool, (column, answer) = blend.pool, _held_out(blend)
    answered = presence(answer)
    usable = answered & (True if pool.folds is None else pool.folds >= 0)
    usable &= True if pool.sample_weight is None else pool.sample_weight > 0
    predictions, known = members_of(blend, pool), ALL if answered.all() else np.flatnonzero(answered)
    evidence = evidence_of(blend, predictions, known, voices(predictions, known, heard), column[known], answer[known])
    places = answered.cumsum() - 1
    for given in sets_of_rows:
        rows = given[usable[given]]
        if pool.ordered and pool.folds is not None:
            rows = rows[np.argsort(pool.folds[rows], kind="stable")]
        yield Teacher(rows, heard, Lesson(blend, rows, evidence[places[rows]]) if len(rows) else None)


def _assess(blend: Blend, pool: Pool, column: Array, answer: Array, lessons: list[tuple[Array, Teacher]]) -> Assessment:
    predictions, parts = members_of(blend, pool), list[Part]()
    names = ["expected_error", "spread"] if blend.classes is None else ["confidence", *CLASS_MEASURES]
    columns = {name: np.full(len(answer), np.nan) for name in [*names, "risk"]}
    everyone, answered = np.zeros(predictions.present.shape, bool), presence(answer)
    for rows, teacher in lessons:
        everyone[:, rows] = voices(predictions, rows, teacher.heard)
        if not len(rows := rows[answered[rows]]):
            continue
        present = everyone[:, rows]
        evidence = evidence_of(blend, predictions, rows, present, column[rows], answer[rows])
        for name, values in _measures(predictions, rows, present, evidence).items():
            columns[name][rows] = values
        parts += teacher.parts(blend, rows, present, evidence)
    for part in parts:
        for name, values in (part.lesson.assess(part.evidence) if part.lesson else {}).items():
            columns[name][part.rows] = values
    return Assessment(answer, everyone, columns, parts)


def _measures(predictions: Predictions, rows: Array, present: Array, evidence: Evidence) -> dict[str, Any]:
    if evidence.consensus is None:
        return {"spread": evidence.spread}
    total = entropy(evidence.consensus)
    noise = np.minimum(mean_entropy(predictions, rows, present), total)  # rounding must not make the spread negative
    return dict(zip(CLASS_MEASURES, (evidence.agreement, evidence.margin, total, noise, total - noise)))


def _held_out(blend: Blend) -> tuple[Array, Array]:
    return blend.column()[0], blend.column(decide=True)[0]
