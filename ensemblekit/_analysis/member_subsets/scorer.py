"""Held-out predictions of a combiner that is given only some of the members."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ensemblekit._blend.blend import Blend
from ensemblekit._blend.evaluation import EvaluationPlan, Repeat, Step
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._data.outputs import (
    LABELS,
    absent_like,
    as_codes,
    presence,
)
from ensemblekit._metrics.definitions import Metric
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.arrays import ALL, Array, Rows, take


def combiner_and_metric(pool: Pool, combiner: Any, metric: Any, purpose: str) -> tuple[Combiner, Metric]:
    """Check that they suit the pool. A blend stands for its combiner and, by default, its metric."""
    check_is_pool(pool)
    pool._require_target(purpose)
    if isinstance(combiner, Blend):
        combiner, metric = combiner.combiner, combiner.metric if metric is None else metric
    combiner, aim = Combiner(combiner), pool._resolve_metric(metric)
    combiner._check_compatible(pool, aim)
    return combiner, aim


def constant_prediction(y: Array, sample_weight: Array | None, n_classes: int) -> Array:
    """What one would predict without any member: the classes' frequencies, or the mean."""
    sample_weight = sample_weight if sample_weight is None or sample_weight.any() else None
    if not n_classes:
        return np.average(y, weights=sample_weight)
    totals = np.bincount(y, sample_weight, n_classes) + 0.5 * (1 if sample_weight is None else sample_weight.mean())
    return totals / totals.sum()  # half a row for each class keeps an unseen one possible


@dataclass
class SubsetScorer:
    """Scores sets of members on the same rows: where none of a set is present, a constant stands in."""

    plan: EvaluationPlan
    combiner: Combiner
    metric: Metric
    _scores: dict[frozenset[int], float] = field(default_factory=dict)

    @cached_property
    def constants(self) -> list[Array]:
        """For each repeat, the constant that each step's training rows give."""
        pool, columns = self.plan.pool, []
        y, n_classes = pool._require_target("Scoring"), pool._predictions.n_classes
        for repeat in self.plan.repeats:
            column = np.full((len(y), n_classes) if n_classes else len(y), np.nan)
            pairs: list[tuple[Rows, Rows]] = [(step.train, step.test) for step in repeat.steps]
            for train, test in pairs or [(ALL, ALL)]:
                column[test] = constant_prediction(y[train], take(pool.sample_weight, train), n_classes)
            column[~repeat.predictions.covered] = np.nan
            columns.append(as_codes(column) if self.metric.needs is LABELS else column)
        return columns

    def column(self, members: Iterable[int], number: int, steps: list[Step]) -> Array:
        """What these members predict in some steps of one repeat, the combiner being fitted anew in each."""
        pool, repeat, filler = self.plan.pool, self.plan.repeats[number], self.constants[number]
        combiner, names = self.combiner._among([pool.names[member] for member in sorted(members)], pool.names)
        if not names:
            return filler
        pool = pool[names]
        predictions = pool._predictions if repeat.predictions is self.plan.pool._predictions else repeat.predictions
        usable = pool._predictions.covered & (True if pool.sample_weight is None else pool.sample_weight > 0)
        teachable = [step for step in steps if usable[step.train].any()]
        if not usable.any() or (steps and not teachable and combiner._learns(pool)):
            return filler
        plan = replace(self.plan, pool=pool, repeats=[Repeat(predictions.select(names), repeat.folds, teachable)])
        (column,) = plan.predict(combiner, self.metric)
        gaps = ~presence(column)
        column[gaps] = filler[gaps]
        return column

    def columns(self, members: Iterable[int]) -> list[Array]:
        """A column for each repeat."""
        key = frozenset(members)
        columns = [self.column(key, number, repeat.steps) for number, repeat in enumerate(self.plan.repeats)]
        self._scores[key] = self.plan.score(self.metric, columns)[0]
        return columns

    def columns_by_step(self, chosen: list[list[Array]]) -> list[Array]:
        """A column for each repeat, where each of its steps has members of its own."""
        columns = [absent_like(filler, len(filler)) for filler in self.constants]
        for number, repeat in enumerate(self.plan.repeats):
            for step, members in zip(repeat.steps, chosen[number]):
                columns[number][step.test] = self.column(members, number, [step])[step.test]
        return columns

    def worth(self, members: Iterable[int]) -> float:
        """The set's score, signed so that more is better."""
        if (key := frozenset(members)) not in self._scores:
            self.columns(key)
        return self.metric.sign * self._scores[key]
