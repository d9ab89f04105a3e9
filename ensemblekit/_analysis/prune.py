"""How few members will do?"""

from collections.abc import Mapping
from itertools import pairwise
from timeit import repeat as timings
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.member_subsets.budget import (
    NO_SHORTCUTS,
    checked_budget,
    shortcuts_in_words,
    with_stand_ins,
    within_budget,
)
from ensemblekit._analysis.member_subsets.scorer import combiner_and_metric, constant_prediction
from ensemblekit._analysis.tables import Table, score_in_words
from ensemblekit._blend.evaluation import evaluation_plan
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.greedy import MemberSelector
from ensemblekit._combiners.greedy_scoring import mixture_for
from ensemblekit._combiners.voting import WeightedMean
from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import (
    LABELS,
    as_codes,
    as_supports,
    kind_of_stack,
)
from ensemblekit._fitting.member import Member
from ensemblekit._fitting.scheduler import models_for
from ensemblekit._metrics.definitions import Metric
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._plugins.traits import Traits
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing
from ensemblekit._utils.progress import progress

TIMED_ROWS = 1000
EVERY_SIZE_UP_TO = 12
SEARCHED = 50  # later members follow in the order of the last search


def prune(
    pool: Pool,
    combiner: Any = "auto",
    metric: Any = None,
    seconds: Mapping[str, float] | pd.Series | None = None,
    budget: float | None = 10,
    nested: bool = False,
) -> pd.DataFrame:
    """Score ensembles of growing size, and find the smallest that is within one standard error of the best.

    Members join in the order in which they most improve the mean (ordered aggregation: Martínez-Muñoz et al., 2009).
    Each fold is scored with an order and a combiner that were learned without it.

    Parameters
    ----------
    combiner, budget, nested
        As for `contributions`.
    seconds : dict, optional
        Members' prediction times for 1,000 rows, by name. By default those that have models are timed.

    Returns
    -------
    DataFrame
        A row for each number of members (beyond 12, for some numbers), with the columns

        - ``added``: who joins at this size, in the order learned from all the rows.
        - ``score``: the held-out score.
        - ``gain``, ``standard_error``: the paired difference from the best size, 0 or less, and its standard error.
        - ``seconds``: the time that these members take to predict 1,000 rows; NaN if unknown.
        - ``chosen``: True for the smallest size whose ``gain`` is within its standard error.

        ``attrs["keep"]`` names the chosen members, for ``pool[...]``, and ``attrs["order"]`` all of them in order.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y, error = rng.normal(size=(2, 500))
    >>> pool = Pool.from_predictions({"over": y + error, "noise": rng.normal(size=500), "under": y - 1.1 * error}, y)
    >>> prune(pool, "mean").attrs["keep"]
    ['over', 'under']
    """
    combiner, aim = combiner_and_metric(pool, combiner, metric, "prune")
    budget, times, plan = checked_budget(budget), _times(pool, seconds), evaluation_plan(pool, nested)
    if not all(repeat.steps for repeat in plan.repeats):
        raise ValueError(
            "Too few held-out rows, groups or time blocks to order the members on some and score them on others. "
            "Use more folds or a larger hold-out."
        )
    sizes, learns = _sizes(len(pool.names)), combiner._learns(pool)
    choices = with_stand_ins(combiner, pool, aim)
    # A fixed rule is quick, but is called in every step, and finding the order costs about as much again.
    n_sets = len(sizes) * (1 if learns else 10)
    subsets, _ = within_budget(plan, choices, aim, n_sets, float(np.mean(sizes)), budget and budget / 2)
    used, search = subsets.plan, Combiner(Ordering, weighted=learns)
    orders = [[fitted.rule.order_ for _, fitted in used.fits(search, aim, repeat)] for repeat in used.repeats]
    columns = [
        subsets.columns_by_step([[order[:size] for order in steps] for steps in orders])
        for size in progress(sizes, len(sizes), "Pruning")
    ]
    scores = np.array([used.score(aim, column)[0] for column in columns])
    if np.isnan(scores).all():
        raise ValueError(f"{aim.name} is undefined on these rows, so no size is best. Choose another metric.")
    best = columns[np.nanargmax(aim.sign * scores)]
    gains = [used.gain(aim, column, best) for column in columns]
    chosen = next(size for size, gain in zip(sizes, gains) if -gain.value <= gain.standard_error)
    order = [pool.names[member] for member in search._fit(used.pool, aim).rule.order_]
    table = Table(
        {
            "added": [", ".join(order[start:stop]) for start, stop in pairwise([0, *sizes])],
            "score": scores,
            "gain": [gain.value + 0.0 for gain in gains],
            "standard_error": [gain.standard_error for gain in gains],
            "seconds": np.cumsum([times[name] for name in order])[np.array(sizes) - 1],
            "chosen": np.equal(sizes, chosen),
        },
        pd.Index(sizes, name="members"),
    )
    words = shortcuts_in_words(subsets, plan, combiner)
    notes = [
        f"Keep {chosen} of {count(len(order), 'member')} ({listing(order[:chosen], 10)}): the fewest within one "
        'standard error of the best. Their names are in .attrs["keep"].',
        f"{score_in_words(aim)} of {words}, {plan.name}. Each fold has an order learned without it.",
        *[NO_SHORTCUTS] * (words != combiner.name),
        *filter(None, [plan.note]),
    ]
    table.attrs = {
        "metric": aim.name,
        "combiner": combiner.name,
        "keep": order[:chosen],
        "order": order,
        "notes": notes,
    }
    return table


class Ordering(WeightedMean):
    """Forward selection without replacement. With `weighted`, a newcomer may join with less than an equal weight."""

    _ensemblekit_traits = Traits("prune", takes_codes=True)

    def __init__(self, weighted: bool) -> None:
        self.steps = (1.0, 0.25) if weighted else (1.0,)

    def fit(
        self,
        predictions: Array,
        y: Array,
        present: Array,
        metric: Metric,
        n_classes: int,
        sample_weight: Array | None = None,
        folds: Array | None = None,
    ) -> None:
        n_members, gaps = len(predictions), not present.all()
        if gaps:  # a pruned member cannot stand in for an absent one, so a constant of next to no weight does
            guess = np.array([constant_prediction(y, sample_weight, n_classes)]).repeat(len(y), axis=0)
            if kind_of_stack(predictions) is LABELS and metric.needs is LABELS:
                predictions = np.vstack([predictions, as_codes(guess)])
            else:
                predictions = np.concatenate([as_supports(predictions, n_classes), [guess]])
            present = np.vstack([present, np.ones(len(y), bool)])
        mixture = mixture_for(predictions, present, ScoreEvaluator(metric, y, sample_weight, folds))
        if gaps:
            mixture.add(n_members, 1e-6)
        choose, order = MemberSelector(mixture), list[int]()
        while len(order) < min(n_members, SEARCHED):
            choose.barred = mixture.weights > 0
            member, step, _ = choose.with_step(self.steps if order else [1.0])
            mixture.add(member, step)
            order.append(member)
        rest = [] if len(order) == n_members else np.argsort(mixture.losses(1.0)[:n_members], kind="stable").tolist()
        self.order_ = np.array(list(dict.fromkeys(order + rest)))


def _sizes(n_members: int) -> list[int]:
    if n_members <= EVERY_SIZE_UP_TO:
        return list(range(1, n_members + 1))
    return sorted({*range(1, 7), *np.geomspace(6, n_members, 7).round().astype(int).tolist()})


def _times(pool: Pool, given: Mapping[str, float] | pd.Series | None) -> dict[str, float]:
    known = {} if given is None else dict(given)
    if strangers := [name for name in known if name not in pool]:
        raise ValueError(f"seconds names {listing(strangers)}, but the members are {listing(pool.names, 10)}.")
    if bad := [name for name, time in known.items() if not 0 <= time < np.inf]:
        raise ValueError(f"The seconds of {listing(bad)} are negative or not finite. Leave out those that are unknown.")
    timed = {name: _time(member) for name, member in pool._members.items() if name not in known}
    return dict.fromkeys(pool.names, np.nan) | timed | known


def _time(member: Member) -> float:
    """The quicker of two predictions of 1,000 rows by one fold's model, so that nothing is fitted."""
    model = models_for([member], refit=False)[member.name][-1]
    X = take_rows(member.job.X, np.linspace(0, len(member.job.y) - 1, TIMED_ROWS).astype(int))
    return min(timings(lambda: model.predict(X), number=1, repeat=2))
