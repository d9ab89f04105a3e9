"""A blend's track record on held-out rows, and which part of it each row is judged by."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemblekit._blend.blend import Blend
from ensemblekit._blend.evaluation import evaluation_plan
from ensemblekit._confidence.calibrator import Calibrator, Part, evidence_of, members_of
from ensemblekit._confidence.model import ConfidenceModel
from ensemblekit._confidence.row_features import Evidence, mean_entropy, voices
from ensemblekit._data.outputs import presence
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import ALL, Array, select_rows


@dataclass(frozen=True, eq=False)
class Assessment:
    """Some rows with all that does not depend on the coverage or the error limit."""

    answer: Array
    present: Array
    columns: dict[str, Array]
    parts: list[Part]


class _Sheet:
    """What a blend made of a pool's rows, as if only the members `heard` had been asked."""

    def __init__(self, blend: Blend, heard: Array, new: Pool | None = None) -> None:
        column = blend._column()[0] if new is None else blend._combine(new)
        if blend.classes is None:
            self.answer = column
        else:
            self.answer = blend._column(decide=True)[0] if new is None else blend._combine(new, True, column)
        self.predictions, self.heard = members_of(blend, blend.pool if new is None else new), heard
        self.present, self.answered = voices(self.predictions.present, heard), presence(self.answer)
        self.known = known = ALL if self.answered.all() else np.flatnonzero(self.answered)
        self._evidence = evidence_of(
            blend, self.predictions, known, self.present[:, known], select_rows(column, known), self.answer[known]
        )

    def about(self, rows: Array) -> Evidence:
        """The evidence about some answered rows."""
        return self._evidence[(self.answered.cumsum() - 1)[rows]]

    def measures(self) -> dict[str, Array]:
        """How the members stand on the `known` rows."""
        signs = self._evidence.signs
        if "spread" in signs:
            return signs
        noise = mean_entropy(self.predictions, self.known, self.present[:, self.known])
        noise = np.minimum(noise, signs["entropy"])  # rounding must not make the spread negative
        shown = {name: signs[name] for name in ("agreement", "margin", "entropy")}
        return shown | {"noise": noise, "spread": signs["entropy"] - noise}


def assess_new(blend: Blend, new: Pool, asked: Container[str]) -> Assessment:
    """Rows from `Blend.new_pool`, judged by all the held-out rows. Only the members `asked` had a say on them."""
    teacher = _teacher(blend, everyone=all(name in asked for name in blend._fitted.names))
    return _assess(blend, _Sheet(blend, teacher.heard, new), [(np.arange(len(new.index)), teacher)])


def calibration_for_saving(blend: Blend) -> dict[str, Any]:
    """The `Blend.memory` with which a blend that has lost its pool's rows judges new ones as before."""
    if blend.pool._target is None:
        return {}
    try:
        teachers = {_teacher(blend, everyone) for everyone in (True, False)}
    except ValueError:  # too few rows to hold any out
        return {}
    return {"teachers": {teacher.heard.tobytes(): teacher.without_rows(blend) for teacher in teachers}}


def assess_own(blend: Blend) -> Assessment:
    """The pool's rows, each judged by the other folds, or by earlier blocks."""
    if "assessment" not in blend._calibration:
        sheet, (repeat,) = _Sheet(blend, np.ones(len(blend._fitted.names), bool)), evaluation_plan(blend.pool).repeats
        lessons = [(step.test, _taught(blend, sheet, step.train)) for step in repeat.steps]
        unscored = np.flatnonzero((repeat.folds < 0) | (not repeat.steps))
        lessons.append((unscored, Calibrator(np.empty(0, int), sheet.heard, None)))
        blend._calibration["assessment"] = _assess(blend, sheet, lessons)
    return blend._calibration["assessment"]


def _teacher(blend: Blend, everyone: bool) -> Calibrator:
    """The teacher for new rows, on which every member was asked or just those in use."""
    heard, teachers = blend._fitted.used | everyone, blend._calibration.setdefault("teachers", {})
    if heard.tobytes() not in teachers:
        if not len(blend.pool.index):
            raise ValueError(
                "This blend was loaded without its pool's rows, and has no calibration: it had too few held-out rows, "
                "or was updated since. Make it again from a pool with enough rows."
            )
        teachers[heard.tobytes()] = _taught(blend, _Sheet(blend, heard), np.arange(len(blend.pool.index)))
    return teachers[heard.tobytes()]


def _taught(blend: Blend, sheet: _Sheet, rows: Array) -> Calibrator:
    """The teacher that has learned from those of these rows that were held out and have some weight."""
    pool = blend.pool
    usable = sheet.answered & (True if pool.folds is None else pool.folds >= 0)
    usable &= True if pool.sample_weight is None else pool.sample_weight > 0
    rows = rows[usable[rows]]
    if pool.ordered and pool.folds is not None:
        rows = rows[np.argsort(pool.folds[rows], kind="stable")]
    return Calibrator(rows, sheet.heard, ConfidenceModel(blend, rows, sheet.about(rows)) if len(rows) else None)


def _assess(blend: Blend, sheet: _Sheet, lessons: list[tuple[Array, Calibrator]]) -> Assessment:
    parts, measures = list[Part](), sheet.measures()
    names = ["expected_error" if blend.classes is None else "confidence", *measures, "risk"]
    columns = {name: np.full(len(sheet.answer), np.nan) for name in names}
    for name, values in measures.items():
        columns[name][sheet.known] = values
    for rows, teacher in lessons:
        if len(rows := rows[sheet.answered[rows]]):
            parts += teacher.parts(blend, rows, sheet.present[:, rows], sheet.about(rows))
    for part in parts:
        for name, values in (part.lesson.assess(part.evidence) if part.lesson else {}).items():
            columns[name][part.rows] = values
    return Assessment(sheet.answer, sheet.present, columns, parts)
