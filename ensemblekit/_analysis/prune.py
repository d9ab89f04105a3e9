"""`prune`: the fewest members that do as well as all."""

from __future__ import annotations

import timeit
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from ensemblekit._analysis.member_subsets.budget import (
    NO_SHORTCUTS_NOTE,
    check_budget,
    shortcuts_in_words,
    within_budget,
)
from ensemblekit._analysis.member_subsets.ordering import ordering_combiner, ordering_metric
from ensemblekit._analysis.member_subsets.scorer import SubsetScorer, resolve_combiner_and_metric
from ensemblekit._analysis.tables import Table, score_in_words
from ensemblekit._blend.blend import Blend
from ensemblekit._blend.evaluation import EvaluationPlan, evaluation_plan
from ensemblekit._combiners.combiner import Combiner, CombinerLike
from ensemblekit._data.frames import take_rows
from ensemblekit._fitting.member import Member
from ensemblekit._fitting.scheduler import models_for
from ensemblekit._metrics.evaluator import Estimate
from ensemblekit._metrics.metric import Metric
from ensemblekit._metrics.wording import metric_attrs
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.messages import count, listing
from ensemblekit._utils.progress import progress
from ensemblekit._utils.types import MetricLike

TIMED_ROWS = 1000
MAX_MEMBERS_FOR_EVERY_SIZE = 12


def prune(
    pool: Pool,
    combiner: CombinerLike | Blend = "auto",
    metric: MetricLike | None = None,
    seconds: Mapping[str, float] | pd.Series | None = None,
    budget: float | None = 10,
    nested: bool = False,
) -> pd.DataFrame:
    """Find the smallest ensemble whose score is within one standard error of the best.

    Use it to drop base learners that take time and add nothing. Members join in the order in which they most improve
    the mean (ordered aggregation: Martínez-Muñoz et al., 2009). Each fold is scored with an order and a combiner that
    were learned without it.

    Parameters
    ----------
    pool : Pool
        The members' out-of-fold predictions, with the target.
    combiner : str, Combiner, plugin, estimator or Blend, default="auto"
        As for `blend`. It is fitted again for each size. A blend stands for its combiner.
    metric : str or scorer, optional
        By default the metric of the blend, if one is given, or else as in `compare`.
    seconds : dict of str to float, optional
        Members' prediction times for 1,000 rows, by name. By default the members that have models are timed.
    budget : float or None, default=10
        Roughly the most seconds to spend on refitting, as in `contributions`. None takes no shortcut.
    nested : bool, default=False
        Whether members may be fitted once more for each pair of folds, as in `compare`.

    Returns
    -------
    DataFrame
        A row for each number of members (beyond 12, for some numbers), with the columns

        - ``added``: the members that join at this size, in the order learned from all the rows.
        - ``score``: the held-out score.
        - ``gain``, ``standard_error``: the paired difference from the best size, 0 or less, and its standard error.
        - ``seconds``: the time that these members take to predict 1,000 rows; NaN if unknown.
        - ``chosen``: True for the smallest size whose ``gain`` is within its standard error.

        ``attrs["keep"]`` names the chosen members, for ``pool[...]``, and ``attrs["order"]`` all of them in order.

    See Also
    --------
    contributions : Measure what each member adds.
    size_curve : Score the first members in their given order.
    plot.prune : Draw this table.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y, error, noise = rng.normal(size=(3, 500))
    >>> pool = ek.Pool.from_predictions({"over": y + error, "noise": noise, "under": y - 1.1 * error}, y)
    >>> ek.prune(pool, "mean").attrs["keep"]
    ['over', 'under']
    """
    combiner, metric = resolve_combiner_and_metric(pool, combiner, metric, "prune")
    budget = check_budget(budget)
    times = _prediction_times(pool, seconds)
    plan = evaluation_plan(pool, nested)
    if not all(repeat.steps for repeat in plan.repeats):
        raise ValueError(
            "Too few held-out rows, groups or time blocks to order the members on some and score them on others. "
            "Use more folds or a larger hold-out."
        )

    sizes = _sizes(len(pool.names))
    scorer = _scorer_within_budget(plan, combiner, metric, sizes, budget)
    ordering = ordering_combiner(weighted=combiner._learns(pool))
    scores, gains = _score_sizes(scorer, ordering, sizes)
    chosen_size = next(size for size, gain in zip(sizes, gains) if -gain.value <= gain.standard_error)
    fitted = ordering._fit(scorer.plan.pool, ordering_metric(pool, combiner, metric))
    order = [pool.names[member] for member in fitted.rule.order_]
    keep = order[:chosen_size]

    total_times = np.cumsum([times[name] for name in order])
    table = Table(
        {
            "added": [", ".join(order[start:stop]) for start, stop in pairwise([0, *sizes])],
            "score": scores,
            "gain": [gain.value + 0.0 for gain in gains],  # turns -0.0 into 0.0
            "standard_error": [gain.standard_error for gain in gains],
            "seconds": total_times[np.array(sizes) - 1],
            "chosen": np.equal(sizes, chosen_size),
        },
        index=pd.Index(sizes, name="members"),
    )
    notes = _notes(scorer, plan, combiner, keep)
    table.attrs = {**metric_attrs(metric), "combiner": combiner.name, "keep": keep, "order": order, "notes": notes}
    return table


def _sizes(n_members: int) -> list[int]:
    if n_members <= MAX_MEMBERS_FOR_EVERY_SIZE:
        return list(range(1, n_members + 1))
    larger = np.geomspace(6, n_members, num=7).round().astype(int).tolist()
    return sorted({*range(1, 7), *larger})


def _scorer_within_budget(
    plan: EvaluationPlan, combiner: Combiner, metric: Metric, sizes: list[int], budget: float
) -> SubsetScorer:
    n_sets = len(sizes)
    if not combiner._learns(plan.pool):
        n_sets *= 10  # a fixed rule is quick, but here it is called in every step
    # Finding the order takes about the other half of the time.
    scorer, _ = within_budget(plan, combiner, metric, n_sets, n_members=float(np.mean(sizes)), seconds=budget / 2)
    return scorer


def _score_sizes(scorer: SubsetScorer, ordering: Combiner, sizes: list[int]) -> tuple[list[float], list[Estimate]]:
    """The held-out score of each size, and its gain over the best size."""
    plan = scorer.plan
    metric = scorer.metric
    order_by = ordering_metric(plan.pool, scorer.combiner, metric)
    orders_by_repeat = [
        [fitted.rule.order_ for _, fitted in plan.fits(ordering, order_by, repeat)] for repeat in plan.repeats
    ]
    columns_by_size = []
    for size in progress(sizes, len(sizes), "Pruning"):
        first_members = [[order[:size] for order in orders] for orders in orders_by_repeat]
        columns_by_size.append(scorer.predict_by_step(first_members))

    scores = [plan.score(metric, columns)[0] for columns in columns_by_size]
    if np.isnan(scores).all():
        raise ValueError(f"{metric.name} is undefined on these rows, so no size is best. Choose another metric.")
    best = columns_by_size[np.nanargmax(metric.sign * np.array(scores))]
    return scores, [plan.gain(metric, columns, best) for columns in columns_by_size]


def _notes(scorer: SubsetScorer, plan: EvaluationPlan, combiner: Combiner, keep: list[str]) -> list[str]:
    method = shortcuts_in_words(scorer, plan)
    notes = [
        f"Keep {len(keep)} of {count(len(plan.pool.names), 'member')} ({listing(keep, 10)}): the fewest within one "
        'standard error of the best. Their names are in .attrs["keep"].',
        f"{score_in_words(scorer.metric)} of {method}, {plan.name}. Each fold has an order learned without it.",
    ]
    if method != combiner.name:
        notes.append(NO_SHORTCUTS_NOTE)
    if plan.note:
        notes.append(plan.note)
    return notes


def _prediction_times(pool: Pool, seconds: Mapping[str, float] | pd.Series | None) -> dict[str, float]:
    """Each member's seconds for 1,000 rows: as given, or else measured, or NaN if it has no model."""
    given = {} if seconds is None else dict(seconds)
    unknown_names = [name for name in given if name not in pool]
    if unknown_names:
        raise ValueError(f"seconds names {listing(unknown_names)}, but the members are {listing(pool.names, 10)}.")
    invalid = [name for name, time in given.items() if not 0 <= time < np.inf]
    if invalid:
        raise ValueError(
            f"The seconds of {listing(invalid)} are negative or not finite. Leave out those that are unknown."
        )
    measured = {name: _time_prediction(member) for name, member in pool._members.items() if name not in given}
    return dict.fromkeys(pool.names, np.nan) | measured | given


def _time_prediction(member: Member) -> float:
    """The faster of two predictions of 1,000 rows. One fold's model makes them, so that nothing is fitted."""
    model = models_for([member], refit=False)[member.name][-1]
    rows = np.linspace(0, len(member.job.y) - 1, TIMED_ROWS).astype(int)
    X = take_rows(member.job.X, rows)
    return min(timeit.repeat(lambda: model.predict(X), number=1, repeat=2))
