"""The rows of a comparison, and what it takes for a combiner to be called better."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ensemblekit._analysis.member_subsets.budget import with_fewest_folds
from ensemblekit._analysis.tables import with_interval
from ensemblekit._blend.alone import predict_alone
from ensemblekit._blend.evaluation import MIN_LARGE_FOLD, EvaluationPlan
from ensemblekit._blend.given_blend import GivenBlend
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.static_selection import Best
from ensemblekit._data.outputs import LABELS, as_supports, kind_of, presence
from ensemblekit._metrics.evaluator import ROUNDING, Estimate
from ensemblekit._metrics.metric import Metric, OutOfDomainError
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, batch_slices, cached_by_rows, sample_rows
from ensemblekit._utils.summary import format_number

TAIL = 0.025  # on each side of a 95% interval
ONE_FOLD_TAIL = 1e-5  # a gain this certain in one fold needs no test in the others
CHUNK_ROWS = 20_000

InnerPlanMaker = Callable[[EvaluationPlan], EvaluationPlan | None]


@dataclass(frozen=True)
class Adjusted:
    """What a combiner makes of one member alone, as by calibrating it. `lead` is its gain over the reference."""

    member: str
    columns: list[Array]
    lead: float


class Comparison:
    """Makes the rows of a comparison with one reference, which is a combiner or a member's name.

    `rivals` is the number of combiners that are compared with the reference, for the Bonferroni correction. A combiner
    is fitted on the plan's pool for the metric that scores it, unless it stands for one of `blends`.

    If a significant gain does not count, its row's "doubt" says why. If most of a significant gain needs only one
    member, "adjusted" has that member's name, and its score when the combiner is given it alone.
    """

    def __init__(
        self,
        plan: EvaluationPlan,
        metric: Metric,
        reference: Combiner | str,
        rivals: int = 1,
        blends: dict[Combiner, GivenBlend] | None = None,
    ) -> None:
        self.blends = blends or {}
        plans = [plan, *(given.plan for given in self.blends.values() if given.plan is not None)]
        self.plan = replace(
            plan,
            widening=max(each.widening for each in plans),
            check_inside_folds=any(each.check_inside_folds for each in plans),
        )
        self.metric = metric
        self.reference = reference
        self.n_comparisons = max(rivals, 1)
        self._inner_comparisons: dict[InnerPlanMaker, Comparison | None] = {}
        self._member_scores: dict[str, tuple[float, int]] = {}

    @cached_property
    def baseline(self) -> list[Array]:
        return self._columns(self.plan, self.reference)

    @cached_property
    def _gain_of(self) -> Callable[[list[Array]], Estimate]:
        return self.plan.gain_over(self.metric, self.baseline)

    @cached_property
    def _only_model(self) -> Array | None:
        return _only_model(self.plan.pool)

    def member_row(self, name: str) -> dict[str, Any]:
        row = self._row("member", self.plan.member(name, self.metric.needs), self._member_score(name), TAIL)
        row["verdict"] = np.nan
        return row

    def combiner_row(self, combiner: Combiner) -> dict[str, Any]:
        columns = self.baseline if combiner is self.reference else self._columns(self.plan, combiner)
        row = self._row("combiner", columns, self.plan.score(self.metric, columns), TAIL / self.n_comparisons)
        if row["gain_low"] > 0:
            adjusted = self._best_adjusted(combiner, columns)
            if adjusted is not None and adjusted.lead > row["gain"] / 2:
                row["adjusted"] = adjusted.member, self.plan.score(self.metric, adjusted.columns)[0]
            doubt = self._doubt(combiner, columns, adjusted)
            if doubt is not None:
                row |= {"gain_low": 0.0, "doubt": doubt}
        row["verdict"] = _verdict(row["gain_low"], row["gain_high"])
        return row

    @property
    def _against_best(self) -> bool:
        return isinstance(self.reference, Combiner) and self.reference.plugin is Best

    def _columns(self, plan: EvaluationPlan, who: Combiner | str) -> list[Array]:
        """The held-out predictions of a combiner or a member: a column for each repeat."""
        if isinstance(who, str):
            return plan.member(who, self.metric.needs)
        decide = self.metric.needs is LABELS
        if who in self.blends:
            return self.blends[who].predict(len(plan.repeats), decide)
        return plan.predict(who, self.metric, decide)

    def _member_score(self, name: str) -> tuple[float, int]:
        if name not in self._member_scores:
            self._member_scores[name] = self.plan.score(self.metric, self.plan.member(name, self.metric.needs))
        return self._member_scores[name]

    def _row(self, kind: str, columns: list[Array], scored: tuple[float, int], tail: float) -> dict[str, Any]:
        score, n_rows = scored
        gain, low, high = with_interval(self._gain_of(columns), tail)
        if columns is self.baseline:
            low = high = gain
        return {"kind": kind, "rows": n_rows, "score": score, "gain": gain, "gain_low": low, "gain_high": high}

    def _doubt(self, combiner: Combiner, columns: list[Array], adjusted: Adjusted | None) -> str | None:
        """Why a significant gain does not count, as the end of a sentence about it."""
        given = self.blends.get(combiner)
        if self._against_best or isinstance(self.reference, str):
            model = self._only_model
            if model is not None and (given is None or _is_same_model(_only_model(given.blend.pool), model)):
                return "comes from adjusting one model, not from combining: the members all predict the same"
        if adjusted is not None:
            rest = self.plan.gain(self.metric, columns, adjusted.columns)
            if rest.value <= rest.margin(2 * TAIL):
                if adjusted.lead > rest.value:
                    return "comes from adjusting one model, not from combining"
                return f"does not count, as it is not clearly ahead of {adjusted.member!r} adjusted alone"
        # The picks of `best` may have been unlucky.
        leader = self._member_ahead_of(columns) if self._against_best else None
        if leader is not None:
            return f"does not count, as the member {leader!r} scores better still on the rows that they share"
        if self.plan.check_inside_folds and not self._confirmed_inside_folds(combiner, columns):
            return "was not confirmed within single folds, where nothing can leak"
        return None

    def _best_adjusted(self, combiner: Combiner, combined: list[Array]) -> Adjusted | None:
        """The likely member that gains most when the combiner is given it alone, if any gains enough to matter."""
        plan = self.plan
        metric = self.metric
        if combiner in self.blends:
            given = self.blends[combiner]
            if given.plan is None or not given.lines_up_with(self.plan):
                return None
            plan = given.plan
            combiner = given.blend.combiner
            metric = given.blend.metric
        decide = self.metric.needs is LABELS
        rounding = ROUNDING * abs(self.plan.score(self.metric, self.baseline)[0])
        first_folds = with_fewest_folds(plan, MIN_LARGE_FOLD)

        def alone(plan: EvaluationPlan, name: str) -> list[Array]:
            return predict_alone(plan, combiner, metric, name, decide)

        best = None
        for name in self._members_to_adjust(plan, combiner, metric):
            try:
                if first_folds is not plan and self._needs_the_others(first_folds, combined, alone(first_folds, name)):
                    continue
                columns = alone(plan, name)
                if self.plan.lead(self.metric, columns, plan.member(name, self.metric.needs)) <= rounding:
                    continue
                self._fill_from_baseline(columns)
                lead = self.plan.lead(self.metric, columns, self.baseline)
            except ValueError:  # it needs several members, or more rows than this one has
                continue
            if lead > (best.lead if best else rounding):
                best = Adjusted(name, columns, lead)
        return best

    def _fill_from_baseline(self, columns: list[Array]) -> None:
        for column, baseline in zip(columns, self.baseline):
            absent = ~presence(column)
            column[absent] = kind_of(column).convert(baseline[absent], self.metric.n_classes)

    def _needs_the_others(self, first_folds: EvaluationPlan, combined: list[Array], alone: list[Array]) -> bool:
        """Whether most of the gain is so clearly beyond one member that the other folds need no fits of it."""
        self._fill_from_baseline(alone)
        gain_over = partial(first_folds.gain, self.metric, combined)
        rest = gain_over(alone)
        excess = rest - gain_over(self.baseline) * 0.5
        return all(each.value > each.margin(ONE_FOLD_TAIL) for each in (rest, excess))

    def _members_to_adjust(self, plan: EvaluationPlan, combiner: Combiner, metric: Metric) -> list[str]:
        """The reference, if it is a member. Against `best`: the best member, and the one with the largest weight."""
        decides = self.metric.needs is LABELS
        # `best` tunes its decision as every combiner does, but a member keeps its own.
        tuned_for = metric if decides and (not self._against_best or metric is not self.metric) else None
        if not (combiner._learns(plan.pool, tuned_for) or (decides and combiner._threshold is not None)):
            return []
        if isinstance(self.reference, str):
            return [self.reference] if self.reference in plan.pool else []
        if not self._against_best:
            return []
        names = []
        for rule, its_plan, its_metric in ((self.reference, self.plan, self.metric), (combiner, plan, metric)):
            _, fitted = next(its_plan.fits(rule, its_metric, its_plan.repeats[0]))
            if fitted.weights is not None:
                names.append(fitted.weights.abs().idxmax())
        return [name for name in dict.fromkeys(names) if name in plan.pool and name in self.plan.pool]

    def _member_ahead_of(self, columns: list[Array]) -> str | None:
        present = presence(columns[0])
        evaluator = self.plan.evaluators(self.metric)[0]
        held_out = self.plan.in_folds
        score_on = cached_by_rows(lambda rows: evaluator.score(columns[0], rows & held_out))
        for name, member_present in zip(self.plan.pool.names, self.plan.repeats[0].predictions.present):
            has_own_score = len(columns) == 1 and (present >= member_present).all()  # on the rows that they share
            try:
                if has_own_score and self.metric.sign * (self._member_score(name)[0] - score_on(member_present)) <= 0:
                    continue
                lead = self.plan.lead(self.metric, self.plan.member(name, self.metric.needs), columns)
            except OutOfDomainError:  # it has no score, and its own row says why
                continue
            if lead > 0:
                return name
        return None

    def _confirmed_inside_folds(self, combiner: Combiner, columns: list[Array]) -> bool:
        """Whether the gain is also significant within single folds, where nothing can leak.

        Leakage between folds can make the first test pass, so this test alone must keep false positives under 5%. In a
        large pool, a very clear gain in one fold saves the fits in all the others.
        """
        tests = [
            (EvaluationPlan.inside_one_fold, ONE_FOLD_TAIL),
            (EvaluationPlan.inside_folds, 2 * TAIL / max(self.n_comparisons, 2)),
        ]
        return any(self._has_significant_gain(combiner, columns, make_plan, tail) for make_plan, tail in tests)

    def _has_significant_gain(
        self, combiner: Combiner, columns: list[Array], make_plan: InnerPlanMaker, tail: float
    ) -> bool:
        try:
            inner = self._inner_comparison(make_plan)
            if inner is None:
                return False
            if combiner in self.blends or combiner._learns(self.plan.pool, self.metric):
                columns = inner._columns(inner.plan, combiner)
            # Picked on part of a fold, `best` would be far easier to beat than the one that the gain is over.
            baseline = self.baseline[:1] if self._against_best else inner.baseline
            gain = inner.plan.gain(self.metric, columns, baseline)
        except ValueError:  # the combiner could be fitted on whole folds, so these parts are too small for it
            return False
        return gain.value > gain.margin(tail)

    def _inner_comparison(self, make_plan: InnerPlanMaker) -> Comparison | None:
        if make_plan not in self._inner_comparisons:
            plan = make_plan(self.plan)
            if plan is None:
                self._inner_comparisons[make_plan] = None
            else:
                blends = {combiner: given.within(make_plan) for combiner, given in self.blends.items()}
                self._inner_comparisons[make_plan] = Comparison(plan, self.metric, self.reference, blends=blends)
        return self._inner_comparisons[make_plan]


def remark_on_gain(row: dict[str, Any]) -> str:
    """Why a row's gain does not count, or is not all from combining, as the end of a sentence about that gain."""
    if "adjusted" not in row:
        return row.get("doubt", "")
    name, score = row["adjusted"]
    remark = row.get("doubt", "comes mostly from adjusting one model")
    return f"{remark} ({name!r} adjusted alone scores {format_number(score)})"


def _verdict(gain_low: float, gain_high: float) -> str:
    if gain_low > 0:
        return "better"
    if gain_high < 0:
        return "worse"
    return "unclear"


def _only_model(pool: Pool) -> Array | None:
    """The supports that all members share, if they are copies of one model."""
    supports = (as_supports(column, pool._predictions.n_classes) for column in pool._predictions.columns.values())
    first = next(supports)
    return first if all(_is_same_model(other, first) for other in supports) else None


def _is_same_model(supports: Array | None, model: Array) -> bool:
    if supports is None or supports.shape != model.shape:
        return False
    tolerance = 1e-6 * np.nanstd(model[sample_rows(len(model), CHUNK_ROWS)])
    chunks = batch_slices(len(model), CHUNK_ROWS)  # different models differ in the first
    return all(np.allclose(supports[rows], model[rows], rtol=0, atol=tolerance, equal_nan=True) for rows in chunks)
