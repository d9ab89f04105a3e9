"""How a combiner gets to predict a pool's own rows without having learned from them. It follows the split."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.protocol import FittedCombiner
from ensemblekit._data.outputs import (
    LABELS,
    scatter,
)
from ensemblekit._data.predictions import Predictions
from ensemblekit._data.splits import Splits, assign_folds, time_blocks
from ensemblekit._fitting.member import Key
from ensemblekit._fitting.scheduler import run_fits
from ensemblekit._metrics.definitions import Metric
from ensemblekit._metrics.evaluator import Estimate, ScoreEvaluator
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import ALL, Array, take

FOLDS = 5
LARGE_FOLD = 2_000
MAX_KNOWN_FOLDS = 45  # 990 nested fits a member
# The combiners of different folds learn from each other's rows, which standard errors over rows do not see.
SHARED_TRAINING = 1.25
UNKNOWN_FOLDS = 2 * SHARED_TRAINING


@dataclass(frozen=True)
class Step:
    """A combiner learns on `train` and predicts `test`. With `nested`, it learns from those fits' predictions."""

    train: Array
    test: Array
    nested: list[Key] = field(default_factory=list)


Fits = list[tuple[Step, FittedCombiner]]


@dataclass(frozen=True)
class Repeat:
    """One pass over the rows. `folds` numbers the part in which each row is scored, -1 for none."""

    predictions: Predictions
    folds: Array
    steps: list[Step]


@dataclass(frozen=True)
class EvaluationPlan:
    """The steps that score combiners on one pool, and how far to trust the resulting standard errors."""

    pool: Pool
    name: str
    repeats: list[Repeat]
    units: Array | None
    widening: float = SHARED_TRAINING
    note: str | None = None
    check_inside_folds: bool = False
    row_by_row: bool = False  # whether a row's truth is known by the time of the next, for combiners that follow drift

    @property
    def in_folds(self) -> Array:
        """The rows that some repeat has in a scored fold."""
        return np.any([repeat.folds >= 0 for repeat in self.repeats], axis=0)

    def fits(self, combiner: Combiner, metric: Metric, repeat: Repeat) -> Iterator[tuple[Step, FittedCombiner]]:
        """Each step, with the combiner as that step teaches it."""
        for step, teaching in self.training_sets(combiner, repeat):
            yield step, combiner._fit(self.pool, metric, step.train, teaching)

    def training_sets(self, combiner: Combiner, repeat: Repeat) -> Iterator[tuple[Step, Predictions]]:
        """Each step, with the predictions that a combiner may learn from on its training rows."""
        if not repeat.steps:
            raise ValueError(
                f"Too few held-out rows, groups or time blocks for {combiner.name!r} to learn on some and be scored on "
                'others. Use more folds or a larger hold-out, or a fixed rule such as "mean".'
            )
        pairs = sorted({key for step in repeat.steps for key in step.nested})
        run_fits([(member, key) for member in self.pool._members.values() for key in pairs], "Nested fits")
        for step in repeat.steps:
            yield step, _assembled(self.pool, step.nested) if step.nested else repeat.predictions

    def predict(
        self,
        combiner: Combiner,
        metric: Metric,
        decide: bool | None = None,
        fits: Fits | None = None,
        **row_metadata: Any,
    ) -> list[Array]:
        """A column for each repeat, every row from a combiner that did not learn from it.

        With `decide` it holds class positions; by default it does if the metric reads labels. `fits` were kept from
        `EvaluationPlan.fits`, for a plan of one repeat. `row_metadata` goes to `FittedCombiner.combine`.
        """
        pool, decide = self.pool, metric.needs is LABELS if decide is None else decide
        row_metadata |= {"X": pool.X, "groups": pool.groups, "sample_weight": pool.sample_weight, "decide": decide}
        row_metadata["y"] = pool._target if self.row_by_row else None
        if not combiner._learns(pool):
            return [
                combiner._fit(pool, metric, ALL, r.predictions).combine(r.predictions, **row_metadata)
                for r in self.repeats
            ]
        return [
            scatter(
                [
                    (s.test, fitted.combine(r.predictions, s.test, **row_metadata))
                    for s, fitted in fits or self.fits(combiner, metric, r)
                ],
                len(pool.index),
            )
            for r in self.repeats
        ]

    def member(self, name: str) -> list[Array]:
        """A member's column in each repeat."""
        return [repeat.predictions.columns[name] for repeat in self.repeats]

    def evaluators(self, metric: Metric) -> list[ScoreEvaluator]:
        y = self.pool._require_target("Scoring")
        return [ScoreEvaluator(metric, y, self.pool.sample_weight, repeat.folds, self.units) for repeat in self.repeats]

    def score(self, metric: Metric, columns: list[Array]) -> tuple[float, int]:
        """The mean score over the repeats, and how many rows were scored."""
        scores = pd.Series([evaluator.score(column) for evaluator, column in zip(self.evaluators(metric), columns)])
        return float(scores.mean()), int(self.scored(metric, columns).sum())

    def scored(self, metric: Metric, columns: list[Array]) -> Array:
        """The rows that count towards the columns' score in any repeat."""
        return np.any([evaluator.scored(column) for evaluator, column in zip(self.evaluators(metric), columns)], axis=0)

    def gain(self, metric: Metric, columns: list[Array], reference: list[Array]) -> Estimate:
        """The paired gain over the reference, its error widened as this plan needs."""
        gain = Estimate.mean(
            [evaluator.gain(*pair) for evaluator, *pair in zip(self.evaluators(metric), columns, reference)]
        )
        return replace(gain, errors=gain.errors * self.widening)

    def inside_folds(self) -> "EvaluationPlan":
        """Steps within each fold, whose rows were all predicted by models that saw none of them.

        Each part of a fold is predicted from the parts before it, never after, so the parts' errors are uncorrelated
        and each is a unit. Cross-validating within the folds understates the error by up to half.
        """
        (repeat,) = self.repeats
        folds, steps = np.full(len(repeat.folds), -1), list[Step]()
        for outer in repeat.steps:
            parts = _dealt(self.pool, outer.test)[outer.test]
            for part in np.unique(parts)[1:]:
                folds[outer.test[parts == part]] = len(steps)
                steps.append(Step(outer.test[parts < part], outer.test[parts == part]))
        return EvaluationPlan(self.pool, self.name, [Repeat(repeat.predictions, folds, steps)], folds + 1, widening=1.0)

    def inside_one_fold(self) -> "EvaluationPlan | None":
        """One step from part of the first fold to the rest of it, if it is large. Rows or groups are the units."""
        (repeat,) = self.repeats
        rows = repeat.steps[0].test
        if len(rows if self.units is None else np.unique(self.units[rows])) < LARGE_FOLD:
            return None
        parts = _dealt(self.pool, rows)
        step, folds = Step(rows[parts[rows] < 2], rows[parts[rows] >= 2]), np.where(parts < 2, -1, 0)
        return EvaluationPlan(
            self.pool, self.name, [Repeat(repeat.predictions, folds, [step])], self.units, widening=1.0
        )


def evaluation_plan(pool: Pool, nested: bool = False) -> EvaluationPlan:
    """The most honest plan that the pool's split allows. With `nested`, it may need further fits of the members."""
    units = None if pool.groups is None else pd.factorize(pool.groups)[0]
    if pool.ordered:
        return _forward(pool)
    if nested and (splits := _nestable(pool)):
        return EvaluationPlan(pool, "nested", [_nested(pool, splits, repeat) for repeat in splits.repeats], units)

    def crosswise(name: str, folds: Array) -> EvaluationPlan:
        return EvaluationPlan(pool, name, [Repeat(pool._predictions, folds, _crosswise(folds))], units)

    held = pool._predictions.covered & pool._held_out
    known = None if pool.folds is None else np.where(held, pool.folds, -1)
    n_folds = 0 if known is None else len(np.unique(known[held]))
    usable = known if 1 < n_folds <= MAX_KNOWN_FOLDS else None
    folds = _dealt(pool, np.flatnonzero(held)) if usable is None else usable
    if pool.frozen or n_folds == 1:
        return crosswise("held-out", folds)
    plan = crosswise("cross-fitted", folds)
    if usable is not None and all(_can_split(pool, step.test) for step in plan.repeats[0].steps):
        return replace(plan, check_inside_folds=True)
    note = "The intervals are doubled, as the members may have seen the rows that the combiners are scored on."
    if pool.folds is None and pool._job is None and not pool.out_of_bag:
        note += " Pass folds= to narrow them."
    return replace(plan, widening=UNKNOWN_FOLDS, note=note)


def _can_split(pool: Pool, rows: Array) -> bool:
    return len(rows if pool.groups is None else pd.unique(pool.groups[rows])) >= 2


def _dealt(pool: Pool, rows: Array) -> Array:
    """New folds for these rows, and -1 for the others."""
    folds = np.full(len(pool.index), -1)
    strata = None if pool.classes is None else take(pool._target, rows)
    folds[rows] = assign_folds(FOLDS, len(rows), strata, take(pool.groups, rows), seed=0) if len(rows) > 1 else 0
    return folds


def _crosswise(folds: Array) -> list[Step]:
    numbers = np.unique(folds[folds >= 0])
    steps = [Step(np.flatnonzero((folds >= 0) & (folds != k)), np.flatnonzero(folds == k)) for k in numbers]
    return steps if len(steps) > 1 else []


def _forward(pool: Pool) -> EvaluationPlan:
    """Each block is predicted from the earlier ones, and is one unit. Nobody is scored on the first."""
    held = pool._predictions.covered & pool._held_out
    rows, blocks = np.flatnonzero(held), np.full(len(held), -1)
    own_blocks = pool.folds is not None and np.ptp(pool.folds[rows]) > 0
    blocks[rows] = pool.folds[rows] if own_blocks else time_blocks(len(rows))  # type: ignore[index]
    steps, scored = [], np.full(len(held), -1)
    for block in np.unique(blocks[rows])[1:]:
        train, test = rows[blocks[rows] < block], np.flatnonzero(blocks == block)
        if own_blocks and pool._known_from is not None:  # keep any gap that the members had to keep
            train = train[pool._known_from[train] <= block]
        if pool.groups is not None:
            train = train[~pd.Index(pool.groups[train]).isin(pool.groups[test])]
        if len(train):
            steps.append(Step(train, test))
            scored[test] = block
    row_by_row = pool._known_from is None and pool.groups is None and bool((np.diff(blocks[rows]) >= 0).all())
    repeats = [Repeat(pool._predictions, scored, steps)]
    return EvaluationPlan(pool, "held-out", repeats, blocks + 1, widening=1.0, row_by_row=row_by_row)


def _nestable(pool: Pool) -> Splits | None:
    if pool._job is None or pool.frozen or len(pool._members) < len(pool.names):
        return None
    splits = pool._job.splits
    if min(map(len, splits.repeats)) < 3:
        return None
    if (n_folds := max(map(len, splits.repeats))) > MAX_KNOWN_FOLDS:
        raise ValueError(
            f"Nesting {n_folds:,} folds would take {n_folds * (n_folds - 1) // 2:,} more fits of each member; the "
            f"limit is {MAX_KNOWN_FOLDS} folds. Use cv=10, or pass nested=False for wider intervals without more fits."
        )
    pairs = (pair for repeat in splits.repeats for pair in combinations(repeat, 2))
    return splits if all(len(splits.train(pair)) for pair in pairs) else None


def _nested(pool: Pool, splits: Splits, repeat: list[int]) -> Repeat:
    folds, steps = splits.folds(repeat), []
    for number in repeat:
        train, test = splits.pairs[number]
        pairs: list[Key] = [(min(number, other), max(number, other)) for other in repeat if other != number]
        steps.append(Step(np.unique(train[folds[train] >= 0]), test, pairs))
    own = pool._predictions if len(splits.repeats) == 1 else _assembled(pool, [(number,) for number in repeat])
    return Repeat(own, folds, steps)


def _assembled(pool: Pool, keys: list[Key]) -> Predictions:
    outputs = {name: pool._members[name].assemble(keys) for name in pool.names}
    return Predictions.of(outputs, pool._predictions.n_classes)
