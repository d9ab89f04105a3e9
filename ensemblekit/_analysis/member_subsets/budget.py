"""Shortcuts for analyses that refit a combiner many times: fewer rows, or a faster combiner.

Costs are estimated from sizes and never from a clock, so that the same call always gives the same answer.
"""

from dataclasses import replace

import numpy as np

from ensemblekit._analysis.member_subsets.scorer import SubsetScorer
from ensemblekit._blend.evaluation import EvaluationPlan, Repeat, Step
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.greedy import Greedy
from ensemblekit._combiners.optimal_weights import Simplex
from ensemblekit._combiners.solvers.simplex import LOSS_OF_METRIC
from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import LABELS, SCORES
from ensemblekit._data.predictions import Predictions
from ensemblekit._metrics.metric import Metric
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, take

NO_SHORTCUTS_NOTE = "budget=None takes no shortcuts, however long that is."
MIN_ROWS = 5000  # with fewer, a faster combiner on more rows tells more
LAST_RESORT_ROWS = 2000
# Rough seconds on one core, as (for each call, for each row): to score a column, and one of greedy's candidates.
SCORING_COSTS = {
    "roc_auc": (3e-4, 5e-8),
    "average_precision": (3e-4, 5e-8),
    "scorer": (2e-3, 2e-7),
    None: (1e-4, 2e-8),
}
CANDIDATE_COSTS = {
    "rmse": (1e-6, 3e-11),
    "r2": (1e-6, 3e-11),
    "roc_auc": (5e-6, 5e-9),
    "average_precision": (5e-5, 3e-8),
    "scorer": (1e-3, 1e-7),
    None: (2e-6, 7e-10),
}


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
    metric_name = metric.built_in or "scorer"
    passes = np.array([1, width if metric.needs is SCORES and width > 2 else 1])
    reading = np.array([1e-4 + 1.5e-5 * n_members, 2e-9 * n_members * width])
    scoring = np.array(SCORING_COSTS.get(metric_name, SCORING_COSTS[None])) * passes
    if not combiner._learns(plan.pool):
        fit = np.zeros(2)
    elif combiner.plugin is Greedy:
        close_classes = max(width / 4, 1) if metric.needs is LABELS else 1  # those that may outvote the true one
        candidate = np.array(CANDIDATE_COSTS.get(metric_name, CANDIDATE_COSTS[None])) * passes * [1, close_classes]
        fit = reading + combiner.params.get("rounds", 50) * (n_members * candidate + [2e-5, 0])
    elif combiner.plugin is Simplex and metric.built_in in LOSS_OF_METRIC:
        one_step = LOSS_OF_METRIC[metric.built_in] == "squared" and plan.pool._predictions.complete
        read = 1 if LOSS_OF_METRIC[metric.built_in] == "log" else width
        step = np.array([1e-4 + 2e-10 * n_members**3, (4e-9 + 3e-11 * n_members) * n_members * read])
        fit = reading + step * (1 if one_step else 8)
    elif combiner.name == "best":
        fit = reading + n_members * scoring
    else:  # as much as a stacker
        fit = reading + np.array([0.03, 5e-7 * n_members * width])
    return sum(reading + scoring + len(repeat.steps) * fit for repeat in plan.repeats) + np.zeros(2)


def with_stand_ins(combiner: Combiner, pool: Pool, metric: Metric) -> list[Combiner]:
    """The combiner, and those that may take its place if it is too slow."""
    if pool.out_of_bag and combiner.name == "auto":  # which is the mean there
        return [combiner, Combiner("mean")]
    if not combiner._learns(pool) or combiner.name == "greedy":
        return [combiner]
    if metric.built_in in LOSS_OF_METRIC and combiner.name != "simplex":
        return [combiner, Combiner("simplex"), Combiner("greedy")]
    return [combiner, Combiner("greedy")]


def within_budget(
    plan: EvaluationPlan,
    combiners: list[Combiner],
    metric: Metric,
    n_sets: int,
    n_members: float,
    seconds: float,
) -> tuple[SubsetScorer, bool]:
    """A scorer for `n_sets` sets of about `n_members` members, and whether it is expected to finish in time.

    It has the first combiner that is fast enough, on as many rows as the time allows. If none is, it has the fastest
    combiner on few rows.
    """
    if seconds == np.inf:
        return SubsetScorer(plan, combiners[0], metric), True
    n_rows = int(plan.in_folds.sum())
    costs = [n_sets * _cost(plan, combiner, metric, n_members) for combiner in combiners]
    affordable_rows = [(seconds - fixed) / per_row for fixed, per_row in costs]
    for combiner, n_affordable in zip(combiners, affordable_rows):
        if n_affordable >= min(n_rows, MIN_ROWS):
            return SubsetScorer(_sample_plan(plan, int(min(n_affordable, n_rows))), combiner, metric), True

    min_rows = min(n_rows, LAST_RESORT_ROWS)
    fastest = int(np.argmin([fixed + per_row * min_rows for fixed, per_row in costs]))
    sampled_plan = _sample_plan(plan, int(max(affordable_rows[fastest], LAST_RESORT_ROWS)))
    return SubsetScorer(sampled_plan, combiners[fastest], metric), affordable_rows[fastest] >= min_rows


def shortcuts_in_words(scorer: SubsetScorer, plan: EvaluationPlan, combiner: Combiner) -> str:
    """What was used, such as "greedy in place of auto, on a sample of 5,000 of 80,000 rows"."""
    words = scorer.combiner.name
    if scorer.combiner is not combiner:
        words += f" in place of {combiner.name}"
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
        sample_weight=take(pool.sample_weight, rows),
        _members={},
        _job=None,
    )
