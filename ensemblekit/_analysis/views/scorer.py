"""Held-out predictions from some of the views, always of the same rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.member_subsets.scorer import combiner_and_metric, constant_prediction
from ensemblekit._analysis.tables import Table, score_in_words, with_interval
from ensemblekit._analysis.views.layout import ViewLayout
from ensemblekit._blend.evaluation import Step, evaluation_plan
from ensemblekit._combiners.protocol import FittedCombiner
from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import (
    LABELS,
    absent_like,
    as_codes,
    as_supports,
    average,
    presence,
    scatter,
)
from ensemblekit._data.predictions import Predictions
from ensemblekit._fitting.scheduler import models_for
from ensemblekit._metrics.evaluator import Estimate
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, take
from ensemblekit._utils.messages import count


@dataclass(frozen=True)
class FoldData:
    """One step of the plan: what a combiner learns from, what it is then given, and the guess without any view."""

    repeat: int
    step: Step
    teaching: Predictions
    given: Predictions
    prior: Array

    def on(self, rows: Array) -> "FoldData":
        """The lesson with only these training rows."""
        return replace(self, step=replace(self.step, train=rows))


class ViewScorer:
    """A combiner over a pool's views.

    A row that is left without any view gets the training rows' prior. Leaving it unscored would reward a set of
    views for covering only the easy rows.
    """

    def __init__(self, pool: Pool, combiner: Any, metric: Any, views: Any, nested: bool) -> None:
        self.layout = ViewLayout.of(pool, views)
        self.views = list(self.layout.views)
        self.y = pool._require_target("Scoring the views")
        self.pool = pool[self.layout.members(self.views)]
        self.combiner, self.metric = combiner_and_metric(self.pool, combiner, metric, "Scoring the views")
        # The user's weights may count the early-fusion baseline too.
        n_weights = len(pd.Series(self.combiner.params.get("weights")))
        self.weighed = pool.names if n_weights == len(pool.names) else self.pool.names
        self.decide = self.metric.needs is LABELS
        self.plan = evaluation_plan(self.pool, nested)
        self.scored = self.plan.in_folds & self.pool._predictions.covered

    def lessons(self) -> Iterator[FoldData]:
        for number, repeat in enumerate(self.plan.repeats):
            for step, teaching in self.plan.training_sets(self.combiner, repeat):
                step = replace(step, test=step.test[self.scored[step.test]])
                yield FoldData(number, step, teaching, repeat.predictions, self._prior(step.train))

    def _prior(self, rows: Array) -> Array:
        weights = take(self.pool.sample_weight, rows)
        prior = np.array([constant_prediction(self.y[rows], weights, self.pool._predictions.n_classes)])
        return as_codes(prior) if self.decide else prior

    def features(self, views: Iterable[str]) -> Any:
        """What a combiner that reads X may see of it."""
        return self.layout.features(views) if self.combiner._asks_for("X") else None

    def fit(self, lesson: FoldData, views: Iterable[str], X: Any) -> FittedCombiner | None:
        """The combiner taught on these views alone; None if they give it nothing to learn from."""
        combiner, names = self.combiner._among(self.layout.members(views), self.weighed)
        if not names:
            return None
        teaching, rows = lesson.teaching.select(names), lesson.step.train
        usable = teaching.covered[rows]
        if self.pool.sample_weight is not None:
            usable = usable & (self.pool.sample_weight[rows] > 0)
        if not usable.any() and combiner._learns(self.pool):
            return None
        return combiner._fit(replace(self.pool[names], X=X), self.metric, rows, teaching)

    def answer(
        self, lesson: FoldData, fitted: FittedCombiner | None, predictions: Predictions, rows: Array, X: Any
    ) -> Array:
        """The column for these rows, the prior wherever there is no other answer."""
        if fitted is None:
            return lesson.prior.repeat(len(rows), axis=0)
        row_metadata = {"X": X, "groups": self.pool.groups, "sample_weight": self.pool.sample_weight}
        known = self.y if self.plan.row_by_row else None
        column = fitted.combine(predictions, rows, self.decide, y=known, **row_metadata)
        column[~presence(column)] = lesson.prior[0]
        return column

    def held_out(self, answers: Callable[[FoldData], dict[Any, Array]]) -> dict[Any, list[Array]]:
        """By key, a column for each repeat, pieced together from the answers for each lesson's test rows."""
        pieces: dict[Any, list[list[tuple[Array, Array]]]] = {}
        for lesson in self.lessons():
            for key, piece in answers(lesson).items():
                pieces.setdefault(key, [[] for _ in self.plan.repeats])[lesson.repeat].append((lesson.step.test, piece))
        return {key: [scatter(parts, len(self.y)) for parts in repeats] for key, repeats in pieces.items()}

    def early(self, lost: tuple[str, ...] = ()) -> list[Array]:
        """The early-fusion baseline's held-out columns, when its fold models get gaps in place of the lost views."""
        if (member := self.layout.pool._members.get(name := self.layout.early or "")) is None:
            if lost:
                raise ValueError("the pool has its predictions but not its models.")
            return [self.layout.pool._predictions.columns[name]] * len(self.plan.repeats)
        splits, X = member.job.splits, self.layout.features(view for view in self.views if view not in lost)
        if X is self.layout.pool.X and len(self.plan.repeats) == 1:
            return [self.layout.pool._predictions.columns[member.name]]
        (models,) = models_for([member], refit=False).values()
        tests = [splits.test(key) for key in member.job.folds]
        pieces = [(rows, model.predict(take_rows(X, rows))[0]) for rows, model in zip(tests, models, strict=True)]
        columns = [scatter([pieces[number] for number in repeat], len(self.y)) for repeat in splits.repeats]
        if len(columns) != len(self.plan.repeats):
            return [average(columns, member.job.n_classes)]
        return columns

    def filled(self, columns: list[Array], prior: list[Array]) -> list[Array]:
        """A member's columns, in the form of the combiner's and with the prior where it is absent."""
        result = []
        for column, guess in zip(columns, prior):
            known = presence(column)
            column = as_codes(column) if self.decide else as_supports(column, self.pool._predictions.n_classes)
            result.append(scatter([(slice(None), guess), (np.flatnonzero(known), column[known])], len(known)))
        return result

    def estimate(self, columns: list[Array], rows: Array | None = None) -> Estimate:
        """The score on the scored rows, or on those of them in a mask."""
        rows = self.scored if rows is None else rows & self.scored
        evaluators = self.plan.evaluators(self.metric)
        return Estimate.mean([j.estimate(column, rows & j.covered(column)) for j, column in zip(evaluators, columns)])

    def against(self, columns: list[Array], reference: list[Array]) -> dict[str, float]:
        """The score, and the paired gain over the reference with its 95% interval."""
        same = all(np.array_equal(*pair, equal_nan=True) for pair in zip(columns, reference))
        gains = [0.0] * 3 if same else with_interval(self.plan.gain(self.metric, columns, reference))
        return dict(zip(["score", "gain", "gain_low", "gain_high"], [self.plan.score(self.metric, columns)[0], *gains]))

    def table(self, frame: pd.DataFrame, *notes: str) -> Table:
        first = f"{score_in_words(self.metric)} of {self.combiner.name!r}, {self.plan.name}."
        left = int((~self.scored).sum())
        last = [f"Left out: {count(left, 'row')} with no view or no held-out prediction."] if left else []
        table = Table(frame)
        table.attrs = {
            "metric": self.metric.name,
            "views": self.views,
            "notes": [first, *notes, *last, *filter(None, [self.plan.note])],
        }
        return table


def without(predictions: Predictions, names: Iterable[str]) -> Predictions:
    """The same predictions with these members absent throughout."""
    n_rows, names = predictions.n_rows, set(names)
    columns, margins = (
        {name: absent_like(column, n_rows) if name in names else column for name, column in part.items()}
        for part in (predictions.columns, predictions.margins)
    )
    return Predictions(columns, predictions.n_classes, margins)
