"""Keeping questions that refit a combiner many times interactive, with fewer rows or a cheaper combiner.

Costs are reckoned from sizes and never from a clock, so that one call always gives one answer.
"""

from dataclasses import replace

import numpy as np

from ensemblekit._analysis.member_subsets.scorer import SubsetScorer
from ensemblekit._blend.evaluation import EvaluationPlan, Repeat, Step
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.greedy import Greedy
from ensemblekit._combiners.optimal_weights import Simplex
from ensemblekit._combiners.solvers.simplex import LOSSES
from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import (
    LABELS,
    SCORES,
)
from ensemblekit._data.predictions import Predictions
from ensemblekit._metrics.definitions import Metric
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, take

NO_SHORTCUTS = "budget=None takes no shortcuts, however long that is."
FEWEST_ROWS = 5000  # with fewer, a cheaper combiner on more rows tells more
LAST_RESORT_ROWS = 2000
# Rough seconds on one core, as (for each call, for each row): to score a column, and to score one of greedy's trials.
SCORING = {"roc_auc": (3e-4, 5e-8), "average_precision": (3e-4, 5e-8), "scorer": (2e-3, 2e-7), None: (1e-4, 2e-8)}
TRIALS = {
    "rmse": (1e-6, 3e-11),
    "r2": (1e-6, 3e-11),
    "roc_auc": (5e-6, 5e-9),
    "average_precision": (5e-5, 3e-8),
    "scorer": (1e-3, 1e-7),
    None: (2e-6, 7e-10),
}


def _cost(plan: EvaluationPlan, combiner: Combiner, metric: Metric, n_members: float) -> Array:
    """Seconds to score one set of members: (whatever the rows, for each row)."""
    width = max(plan.pool._predictions.n_classes, 1)
    kind = metric.built_in or "scorer"
    passes = np.array([1, width if metric.needs is SCORES and width > 2 else 1])
    reading = np.array([1e-4 + 1.5e-5 * n_members, 2e-9 * n_members * width])
    scoring = np.array(SCORING.get(kind, SCORING[None])) * passes
    if not combiner._learns(plan.pool):
        fit = np.zeros(2)
    elif combiner.plugin is Greedy:
        rivals = max(width / 4, 1) if metric.needs is LABELS else 1  # classes that may outvote the true one
        trial = np.array(TRIALS.get(kind, TRIALS[None])) * passes * [1, rivals]
        fit = reading + combiner.params.get("rounds", 50) * (n_members * trial + [2e-5, 0])
    elif combiner.plugin is Simplex and metric.built_in in LOSSES:
        one_step = LOSSES[metric.built_in] == "squared" and plan.pool._predictions.complete
        read = 1 if LOSSES[metric.built_in] == "log" else width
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
    solvable = metric.built_in in LOSSES and combiner.name != "simplex"
    return [combiner, *[Combiner("simplex")] * solvable, Combiner("greedy")]


def within_budget(
    plan: EvaluationPlan,
    combiners: list[Combiner],
    metric: Metric,
    n_sets: int,
    n_members: float,
    seconds: float | None,
) -> tuple[SubsetScorer, bool]:
    """The first combiner that can score so many sets of about `n_members` in time, on as many rows as that allows.

    If none can, it is the cheapest on few rows, and the second result is False.
    """
    if seconds is None:
        return SubsetScorer(plan, combiners[0], metric), True
    n_rows = int(plan.in_folds.sum())
    costs = [n_sets * _cost(plan, combiner, metric, n_members) for combiner in combiners]
    for combiner, (fixed, each) in zip(combiners, costs):
        if (rows := (seconds - fixed) / each) >= min(n_rows, FEWEST_ROWS):
            return SubsetScorer(_sampled(plan, int(min(rows, n_rows))), combiner, metric), True
    cheapest = int(np.argmin([fixed + each * min(n_rows, LAST_RESORT_ROWS) for fixed, each in costs]))
    rows = (seconds - costs[cheapest][0]) / costs[cheapest][1]
    subsets = SubsetScorer(_sampled(plan, int(max(rows, LAST_RESORT_ROWS))), combiners[cheapest], metric)
    return subsets, rows >= min(n_rows, LAST_RESORT_ROWS)


def checked_budget(budget: float | None) -> float | None:
    if budget is not None and not budget > 0:
        raise ValueError(f"budget must be a positive number of seconds, or None for no limit, not {budget!r}.")
    return None if budget == np.inf else budget


def shortcuts_in_words(subsets: SubsetScorer, plan: EvaluationPlan, combiner: Combiner) -> str:
    """What was used, such as "greedy in place of auto, on 5,000 of 80,000 rows"."""
    used, whole = int(subsets.plan.in_folds.sum()), int(plan.in_folds.sum())
    words = subsets.combiner.name + f" in place of {combiner.name}" * (subsets.combiner is not combiner)
    return words + f", on a sample of {used:,} of {whole:,} rows" * (used < whole)


def _sampled(plan: EvaluationPlan, n_scored: int) -> EvaluationPlan:
    """The same steps on a random share of the rows. Nested fits belong to all rows, so such a plan stays whole."""
    pool, share = plan.pool, float(f"{n_scored:.2g}") / max(int(plan.in_folds.sum()), 1)
    if share >= 0.8 or plan.name == "nested":
        return plan
    kept = np.zeros(len(pool.index), bool)
    kept[np.random.default_rng(0).permutation(len(kept))[: round(share * len(kept))]] = True
    rows, places, own = np.flatnonzero(kept), np.cumsum(kept) - 1, pool._predictions
    columns, margins = ({name: v.take(rows, axis=0) for name, v in part.items()} for part in (own.columns, own.margins))
    row_metadata = {name: take(getattr(pool, name), rows) for name in ("_target", "folds", "groups", "sample_weight")}
    sample = replace(
        pool,
        _predictions=Predictions(columns, own.n_classes, margins),
        index=pool.index[rows],
        X=take_rows(pool.X, rows),
        _members={},
        _job=None,
        **row_metadata,  # type: ignore[arg-type]
    )
    (repeat,) = plan.repeats
    steps = [Step(places[step.train[kept[step.train]]], places[step.test[kept[step.test]]]) for step in repeat.steps]
    if not all(len(step.train) and len(step.test) for step in steps):
        return plan
    repeats = [Repeat(sample._predictions, repeat.folds[rows], steps)]
    return replace(plan, pool=sample, repeats=repeats, units=take(plan.units, rows))
