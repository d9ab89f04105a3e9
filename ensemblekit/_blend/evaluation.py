"""Plans for scoring a combiner on rows of a pool that it did not learn from, for each kind of split."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from hashlib import sha256
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._blend.shared_fits import SharedFits, identity_of
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.protocol import FittedCombiner
from ensemblekit._data.outputs import LABELS, NUMBERS, OutputKind, scatter
from ensemblekit._data.predictions import Predictions
from ensemblekit._data.splits import Splits, assign_folds, time_blocks
from ensemblekit._fitting.member import FitKey
from ensemblekit._fitting.scheduler import run_fits
from ensemblekit._metrics.evaluator import Estimate, ScoreEvaluator
from ensemblekit._metrics.metric import Metric
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import ALL, Array, take

N_FOLDS = 5  # where the pool's own folds cannot be used
MIN_LARGE_FOLD = 2_000  # rows or groups
MAX_KNOWN_FOLDS = 45  # 990 nested fits a member
# Factors that widen standard errors. The combiners of different folds learn from each other's rows, which standard
# errors over rows do not account for.
SHARED_TRAINING_WIDENING = 1.25
UNKNOWN_FOLDS = 2 * SHARED_TRAINING_WIDENING


@dataclass(frozen=True)
class Step:
    """A combiner learns on `train` and predicts `test`. With `nested`, it learns from those fits' predictions."""

    train: Array
    test: Array
    nested: list[FitKey] = field(default_factory=list)

    @cached_property
    def key(self) -> Hashable:
        """Equal for equal steps."""
        digests = [sha256(np.ascontiguousarray(rows, np.intp).data).digest() for rows in (self.train, self.test)]
        return *digests, *self.nested

    def fit(self, shared: SharedFits, predictions: Predictions) -> FittedCombiner:
        """The combiner fitted on the training rows. The predictions of nested fits are made anew for each question."""
        key = self.key, None if self.nested else identity_of(predictions)
        return shared.get(key, partial(shared.combiner._fit, shared.pool, shared.metric, self.train, predictions))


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
    name: str  # "nested", "held-out" or "cross-fitted"
    repeats: list[Repeat]
    units: Array | None  # each row's independent unit, such as its group; None if each row is one
    widening: float = SHARED_TRAINING_WIDENING  # the factor on standard errors
    note: str | None = None
    check_inside_folds: bool = False  # whether a gain could come from leakage, and `inside_folds` can confirm it
    row_by_row: bool = False  # whether a row's target is known by the time of the next row, for online combiners

    @property
    def in_folds(self) -> Array:
        """The rows that some repeat has in a scored fold."""
        return np.any([repeat.folds >= 0 for repeat in self.repeats], axis=0)

    def fits(self, combiner: Combiner, metric: Metric, repeat: Repeat) -> Iterator[tuple[Step, FittedCombiner]]:
        """Each step, with the combiner fitted on its training rows."""
        shared = SharedFits(self.pool, combiner, metric)
        for step, predictions in self.training_sets(combiner, repeat):
            yield step, step.fit(shared, predictions)

    def training_sets(self, combiner: Combiner, repeat: Repeat) -> Iterator[tuple[Step, Predictions]]:
        """Each step, with the predictions that a combiner may learn from on its training rows."""
        if not repeat.steps:
            raise ValueError(
                f"Too few held-out rows, groups or time blocks for {combiner.name!r} to learn on some and be scored on "
                'others. Use more folds or a larger hold-out, or a fixed rule such as "mean".'
            )
        keys = sorted({key for step in repeat.steps for key in step.nested})
        run_fits([(member, key) for member in self.pool._members.values() for key in keys], "Nested fits")
        for step in repeat.steps:
            if step.nested:
                yield step, _predictions_of_fits(self.pool, step.nested)
            else:
                yield step, repeat.predictions

    def predict(
        self,
        combiner: Combiner,
        metric: Metric,
        decide: bool | None = None,
        fits: Fits | None = None,
        **row_metadata: Any,
    ) -> list[Array]:
        """A column for each repeat, every row from a combiner that did not learn from it.

        With `decide` it holds class positions; by default it does if the metric reads labels. A plan of one repeat can
        reuse `fits` from `EvaluationPlan.fits`. `row_metadata` goes to `FittedCombiner.combine`.
        """
        pool = self.pool
        if decide is None:
            decide = metric.needs is LABELS
        row_metadata |= {"X": pool.X, "groups": pool.groups, "sample_weight": pool.sample_weight, "decide": decide}
        row_metadata["y"] = pool._target if self.row_by_row else None
        learns = combiner._learns(pool, metric if decide else None)

        def predict_repeat(repeat: Repeat) -> Array:
            predictions = repeat.predictions
            if not learns:
                return combiner._fit(pool, metric, ALL, predictions).combine(predictions, **row_metadata)
            step_fits = fits or self.fits(combiner, metric, repeat)
            pieces = [(step.test, fitted.combine(predictions, step.test, **row_metadata)) for step, fitted in step_fits]
            return scatter(pieces, len(pool.index))

        if not learns:
            return [predict_repeat(repeat) for repeat in self.repeats]
        shared = SharedFits(pool, combiner, metric)
        columns = []
        for repeat in self.repeats:
            key = identity_of(repeat.predictions), decide, self.row_by_row, *(step.key for step in repeat.steps)
            columns.append(shared.get(key, partial(predict_repeat, repeat)).copy())
        return columns

    def member(self, name: str, needs: OutputKind = NUMBERS) -> list[Array]:
        """A member's column in each repeat. For a metric that `needs` labels, they are the member's own."""
        return [repeat.predictions.column_for(name, needs) for repeat in self.repeats]

    def evaluators(self, metric: Metric) -> list[ScoreEvaluator]:
        """An evaluator for each repeat."""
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
        return self.gain_over(metric, reference)(columns)

    def gain_over(self, metric: Metric, reference: list[Array]) -> Callable[[list[Array]], Estimate]:
        """`gain` for many rivals of one reference."""
        gains = [evaluator.gain_over(baseline) for evaluator, baseline in zip(self.evaluators(metric), reference)]

        def gain_of(columns: list[Array]) -> Estimate:
            gain = Estimate.mean([in_repeat(column) for in_repeat, column in zip(gains, columns)])
            return replace(gain, errors=gain.errors * self.widening)

        return gain_of

    def lead(self, metric: Metric, columns: list[Array], reference: list[Array]) -> float:
        """The value of `gain`, without the cost of its error."""
        repeats = zip(self.evaluators(metric), columns, reference)
        return float(pd.Series([evaluator.lead(column, baseline) for evaluator, column, baseline in repeats]).mean())

    def inside_folds(self) -> EvaluationPlan:
        """Steps within each fold, whose rows were all predicted by models that saw none of them.

        Each part of a fold is predicted from the parts before it, never after, so the parts' errors are uncorrelated
        and each is a unit. Cross-validating within the folds understates the error by up to half.
        """
        repeat = self.repeats[0]
        folds = np.full(len(repeat.folds), -1)
        steps: list[Step] = []
        for outer in repeat.steps:
            rows = outer.test
            parts = _new_folds(self.pool, rows)[rows]
            for part in np.unique(parts)[1:]:
                step = Step(train=rows[parts < part], test=rows[parts == part])
                folds[step.test] = len(steps)
                steps.append(step)
        repeats = [Repeat(repeat.predictions, folds, steps)]
        return EvaluationPlan(self.pool, self.name, repeats, units=folds + 1, widening=1.0)

    def inside_one_fold(self) -> EvaluationPlan | None:
        """One step from part of the first fold to the rest of it, if it is large. Rows or groups are the units."""
        (repeat,) = self.repeats
        rows = repeat.steps[0].test
        n_units = len(rows)
        if self.units is not None:
            n_units = len(np.unique(self.units[rows]))
        if n_units < MIN_LARGE_FOLD:
            return None
        is_test = _new_folds(self.pool, rows) >= 2  # two parts train, and the other three are scored
        step = Step(train=rows[~is_test[rows]], test=rows[is_test[rows]])
        repeats = [Repeat(repeat.predictions, folds=np.where(is_test, 0, -1), steps=[step])]
        return EvaluationPlan(self.pool, self.name, repeats, units=self.units, widening=1.0)


def evaluation_plan(pool: Pool, nested: bool = False) -> EvaluationPlan:
    """The plan with the least leakage that the pool's split allows. With `nested`, it may fit the members again."""
    if pool.ordered:
        return _time_ordered_plan(pool)
    units = None
    if pool.groups is not None:
        units, _ = pd.factorize(pool.groups)
    if nested:
        splits = _splits_for_nesting(pool)
        if splits is not None:
            repeats = [_nested_repeat(pool, splits, repeat) for repeat in splits.repeats]
            return EvaluationPlan(pool, "nested", repeats, units)
    return _cross_validated_plan(pool, units)


def _cross_validated_plan(pool: Pool, units: Array | None) -> EvaluationPlan:
    """Cross-validate the combiner on the pool's predictions, with the members' folds where possible."""
    scorable = pool._predictions.covered & pool._held_out
    n_folds = 0
    if pool.folds is not None:
        n_folds = len(np.unique(pool.folds[scorable]))
    uses_pool_folds = 1 < n_folds <= MAX_KNOWN_FOLDS
    if pool.folds is not None and uses_pool_folds:
        folds = np.where(scorable, pool.folds, -1)
    else:
        folds = _new_folds(pool, np.flatnonzero(scorable))
    steps = _cross_validation_steps(folds)
    repeats = [Repeat(pool._predictions, folds, steps)]

    if pool.frozen or n_folds == 1:  # no member was fitted on any of these rows
        return EvaluationPlan(pool, "held-out", repeats, units)
    if uses_pool_folds and all(_can_split(pool, step.test) for step in steps):
        return EvaluationPlan(pool, "cross-fitted", repeats, units, check_inside_folds=True)
    note = (
        "Intervals and standard errors are doubled to be safe, as combiners cannot be checked within the members' "
        "folds: those are unknown, overlap or are too small."
    )
    if pool.folds is None and pool._job is None and not pool.out_of_bag:
        note += " Pass folds= to narrow them."
    elif not pool.out_of_bag:
        note += " One round of a few folds, each with several rows or groups, narrows them."
    return EvaluationPlan(pool, "cross-fitted", repeats, units, widening=UNKNOWN_FOLDS, note=note)


def _can_split(pool: Pool, rows: Array) -> bool:
    if pool.groups is None:
        return len(rows) >= 2
    return len(pd.unique(pool.groups[rows])) >= 2


def _new_folds(pool: Pool, rows: Array) -> Array:
    """New folds for these rows, and -1 for the others."""
    folds = np.full(len(pool.index), -1)
    if len(rows) < 2:
        folds[rows] = 0
        return folds
    strata = None
    if pool._kind is not NUMBERS:
        strata = take(pool._target, rows)
    folds[rows] = assign_folds(N_FOLDS, len(rows), strata, take(pool.groups, rows), seed=0)
    return folds


def _cross_validation_steps(folds: Array) -> list[Step]:
    """A step for each fold, which trains on the other folds. A single fold gives no step."""
    in_folds = folds >= 0
    numbers = np.unique(folds[in_folds])
    if len(numbers) < 2:
        return []
    return [Step(np.flatnonzero(in_folds & (folds != fold)), np.flatnonzero(folds == fold)) for fold in numbers]


def _time_ordered_plan(pool: Pool) -> EvaluationPlan:
    """Each block of time is predicted from the earlier ones, and is one unit. The first block is not scored."""
    n_rows = len(pool.index)
    rows = np.flatnonzero(pool._predictions.covered & pool._held_out)
    blocks = np.full(n_rows, -1)
    if pool.folds is not None and np.ptp(pool.folds[rows]) > 0:
        blocks[rows] = pool.folds[rows]
        known_from = pool._known_from
    else:
        blocks[rows] = time_blocks(len(rows))
        known_from = None

    steps = []
    folds = np.full(n_rows, -1)
    for block in np.unique(blocks[rows])[1:]:
        train = rows[blocks[rows] < block]
        test = np.flatnonzero(blocks == block)
        if known_from is not None:  # keep the gap that the members had to keep
            train = train[known_from[train] <= block]
        if pool.groups is not None:
            train = train[~pd.Index(pool.groups[train]).isin(pool.groups[test])]
        if len(train):
            steps.append(Step(train, test))
            folds[test] = block

    row_by_row = pool._known_from is None and pool.groups is None and bool((np.diff(blocks[rows]) >= 0).all())
    repeats = [Repeat(pool._predictions, folds, steps)]
    return EvaluationPlan(pool, "held-out", repeats, units=blocks + 1, widening=1.0, row_by_row=row_by_row)


def can_nest(pool: Pool) -> bool:
    """Whether the pool's plan with `nested` fits the members again, within the limit on folds."""
    if pool.ordered or pool._job is None or max(map(len, pool._job.splits.repeats)) > MAX_KNOWN_FOLDS:
        return False
    return _splits_for_nesting(pool) is not None


def _splits_for_nesting(pool: Pool) -> Splits | None:
    """The pool's splits, if every member can be fitted without each pair of folds."""
    if pool._job is None or pool.frozen or len(pool._members) < len(pool.names):
        return None
    splits = pool._job.splits
    if min(map(len, splits.repeats)) < 3:
        return None
    n_folds = max(map(len, splits.repeats))
    if n_folds > MAX_KNOWN_FOLDS:
        raise ValueError(
            f"Nesting {n_folds:,} folds would take {n_folds * (n_folds - 1) // 2:,} more fits of each member; the "
            f"limit is {MAX_KNOWN_FOLDS} folds. Use cv=10, or pass nested=False for wider intervals without more fits."
        )
    pairs = (pair for repeat in splits.repeats for pair in combinations(repeat, 2))
    if all(len(splits.train(pair)) for pair in pairs):
        return splits
    return None


def _nested_repeat(pool: Pool, splits: Splits, repeat: list[int]) -> Repeat:
    """For each fold, the combiner learns from members that saw neither that fold nor the rows that they predict."""
    folds = splits.folds(repeat)
    steps = []
    for fold in repeat:
        train, test = splits.pairs[fold]
        keys: list[FitKey] = [(min(fold, other), max(fold, other)) for other in repeat if other != fold]
        steps.append(Step(np.unique(train[folds[train] >= 0]), test, nested=keys))
    if len(splits.repeats) == 1:
        predictions = pool._predictions
    else:  # the pool holds only the mean of the repeats
        predictions = _predictions_of_fits(pool, [(fold,) for fold in repeat])
    return Repeat(predictions, folds, steps)


def _predictions_of_fits(pool: Pool, keys: list[FitKey]) -> Predictions:
    outputs = {name: pool._members[name].assemble(keys) for name in pool.names}
    return Predictions.of(outputs, pool._predictions.n_classes)
