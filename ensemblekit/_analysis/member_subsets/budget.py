"""The shortcut for analyses that refit a combiner many times: fewer rows, but never another combiner.

Costs are estimated from sizes and never from a clock, so that the same call always gives the same answer.
"""

from dataclasses import replace

import numpy as np

from ensemblekit._analysis.member_subsets.scorer import SubsetScorer
from ensemblekit._blend.evaluation import EvaluationPlan, Repeat, Step
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.costs import reading_seconds, scoring_seconds, stacking_seconds, tuning_seconds
from ensemblekit._combiners.decisions.step import is_tuned
from ensemblekit._data.frames import take_rows
from ensemblekit._data.predictions import Predictions
from ensemblekit._metrics.metric import Metric
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, take

NO_SHORTCUTS_NOTE = "budget=None takes no shortcuts, however long that is."
MIN_ROWS = 2000


def check_budget(budget: float | None) -> float:
    """The budget in seconds; infinite for no limit."""
    if budget is None:
        return np.inf
    if not budget > 0:
        raise ValueError(f"budget must be a positive number of seconds, or None for no limit, not {budget!r}.")
    return budget


def _cost(plan: EvaluationPlan, combiner: Combiner, metric: Metric, n_members: float) -> Array:
    """Seconds to score one set of members: (fixed, for each row)."""
    width = plan.pool._predictions.width
    reading = reading_seconds(n_members, width)
    if not combiner._learns(plan.pool):
        fit = np.zeros(2)
    elif hasattr(combiner.plugin, "fit_seconds"):
        fit = reading + combiner.plugin.fit_seconds(n_members, width, metric)
    else:
        fit = reading + stacking_seconds(n_members, width)
    if is_tuned(plan.pool, metric, combiner._threshold):
        n_tunings = 1 + n_members * getattr(combiner.plugin, "scores_alone", False)
        fit = fit + reading + n_tunings * tuning_seconds(width, metric)
    n_fits = sum(len(repeat.steps) for repeat in plan.repeats)
    return len(plan.repeats) * (reading + scoring_seconds(width, metric)) + n_fits * fit


def within_budget(
    plan: EvaluationPlan, combiner: Combiner, metric: Metric, n_sets: int, n_members: float, seconds: float
) -> tuple[SubsetScorer, bool]:
    """A scorer for `n_sets` sets of about `n_members` members, and whether it is expected to finish in time.

    It has as many rows as the time allows, but at least `MIN_ROWS`.
    """
    n_rows = int(plan.in_folds.sum())
    fixed, per_row = n_sets * _cost(plan, combiner, metric, n_members)
    n_affordable = (seconds - fixed) / per_row
    n_used = min(n_rows, max(n_affordable, MIN_ROWS))
    return SubsetScorer(_sample_plan(plan, int(n_used)), combiner, metric), bool(n_affordable >= n_used)


def shortcuts_in_words(scorer: SubsetScorer, plan: EvaluationPlan) -> str:
    """What was used, such as "auto, on a sample of 5,000 of 80,000 rows"."""
    words = scorer.combiner.name
    n_used = int(scorer.plan.in_folds.sum())
    n_rows = int(plan.in_folds.sum())
    if n_used < n_rows:
        words += f", on a sample of {n_used:,} of {n_rows:,} rows"
    return words


def _sample_plan(plan: EvaluationPlan, n_scored: int) -> EvaluationPlan:
    """The same steps on a random sample of the rows. A nested plan stays whole, as its fits belong to all rows."""
    rounded = float(f"{n_scored:.2g}")
    share = rounded / max(int(plan.in_folds.sum()), 1)
    if share >= 0.8 or plan.name == "nested":
        return plan

    n_rows = len(plan.pool.index)
    kept = np.zeros(n_rows, bool)
    kept[np.random.default_rng(0).permutation(n_rows)[: round(share * n_rows)]] = True
    new_positions = np.cumsum(kept) - 1

    def in_sample(rows: Array) -> Array:
        return new_positions[rows[kept[rows]]]

    (repeat,) = plan.repeats
    steps = [Step(in_sample(step.train), in_sample(step.test)) for step in repeat.steps]
    if not all(len(step.train) and len(step.test) for step in steps):
        return plan
    rows = np.flatnonzero(kept)
    pool = _sample_pool(plan.pool, rows)
    repeats = [Repeat(pool._predictions, repeat.folds[rows], steps)]
    return replace(plan, pool=pool, repeats=repeats, units=take(plan.units, rows))


def _sample_pool(pool: Pool, rows: Array) -> Pool:
    """A pool of these rows, without models."""
    predictions = pool._predictions
    columns = {name: column.take(rows, axis=0) for name, column in predictions.columns.items()}
    margins = {name: margin.take(rows, axis=0) for name, margin in predictions.margins.items()}
    return replace(
        pool,
        _predictions=Predictions(columns, predictions.n_classes, margins),
        _target=take(pool._target, rows),
        index=pool.index[rows],
        X=take_rows(pool.X, rows),
        folds=take(pool.folds, rows),
        groups=take(pool.groups, rows),
        _given_groups=take(pool._given_groups, rows),
        sample_weight=take(pool.sample_weight, rows),
        _members={},
        _job=None,
    )
