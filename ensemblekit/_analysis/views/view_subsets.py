"""The best views to pay for at each cost."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from math import fsum
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.views.scorer import FoldData, ViewScorer
from ensemblekit._data.outputs import (
    LABELS,
)
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, sample_rows, take
from ensemblekit._utils.messages import listing
from ensemblekit._utils.progress import progress

Subset = tuple[str, ...]
MAX_VIEWS = 20
EXHAUSTIVE_VIEWS = 6
BEAM = 2
SEARCH_CELLS, SEARCH_ROWS = 2_000_000, (2_000, 10_000)  # members times rows times classes; fewest and most rows


def view_subsets(
    pool: Pool,
    costs: Mapping[str, float] | None = None,
    budget: float | None = None,
    combiner: Any = "auto",
    metric: Any = None,
    search: Any = None,
    views: Mapping[str, Any] | None = None,
    nested: bool = False,
) -> pd.DataFrame:
    """The best subset of views at each cost, and the held-out score of choosing that way.

    The best of many scores is too good. So each fold makes its own choice from the other folds' rows, with a combiner
    taught on that subset alone, and is scored on rows that had no say. Up to 6 views every subset is tried; from there
    to the limit of 20, the most promising ones grow a view at a time.

    Parameters
    ----------
    costs : dict, optional
        What each view costs, in any unit. By default 1 each.
    budget : float, optional
        The most to spend. The table's last row is then the choice for it.
    search : combiner, optional
        What ranks the subsets; `combiner` is then taught and scored on the chosen ones. By default that same combiner,
        but `stack` for `auto` on numbers and probabilities, where that would take many times as long.
    views, nested
        As in `view_patterns`.

    Returns
    -------
    DataFrame
        A row for each cost at which spending more changes the choice, cheapest first, with the columns

        - ``views``: the subset that does best for at most this ``cost``, over all the folds' training rows.
        - ``agreement``: the share of folds that chose just that subset.
        - ``score``: the held-out score of the folds' own choices. Rows with none of the views get the prior.
        - ``gain``, ``gain_low``, ``gain_high``: the gain over using every view, with a 95% interval.

    Examples
    --------
    >>> y = np.arange(20.0)
    >>> pool = Pool.from_predictions({"cheap": y + 3, "dear": y - 1}, y, task="regression")
    >>> view_subsets(pool, {"cheap": 1, "dear": 10}, budget=5, combiner="mean")["views"].to_dict()
    {0.0: (), 1.0: ('cheap',)}
    """
    trial = ViewScorer(pool, combiner, metric, views, nested)
    prices = _prices(trial, costs)
    if budget is not None and not budget >= 0:
        raise ValueError(f"budget must be 0 or more, not {budget!r}.")

    def cost(subset: Subset) -> float:
        return float(f"{fsum(prices[view] for view in subset):.12g}")  # so that 0.1 + 0.2 fits a budget of 0.3

    def affordable(subset: Subset) -> bool:
        return budget is None or cost(subset) <= budget

    if search is None:
        layered = trial.combiner.name == "auto" and not (pool.out_of_bag or pool._kind is LABELS)
        search = "stack" if layered else trial.combiner
    scout = ViewScorer(pool, search, trial.metric, views, nested)
    measures = [cache(partial(_loss, scout, lesson)) for lesson in trial.lessons()]
    found = [
        _search(trial.views, measure, cost, affordable)
        for measure in progress(measures, len(measures), "Searching the views")
    ]
    candidates = {subset for losses in found for subset in _frontier(losses, cost)}
    overall = _frontier({s: float(np.mean([measure(s) for measure in measures])) for s in candidates}, cost)
    # Each fold's own choice for every cost in the table: the last on its frontier that is no dearer.
    choices = [
        [[own for own in frontier if cost(own) <= cost(subset)][-1] for subset in overall]
        for frontier in (_frontier(losses, cost) for losses in found)
    ]
    remaining = iter(choices)

    def answers(lesson: FoldData) -> dict[Any, Array]:
        @cache
        def answer(subset: Subset) -> Array:
            X = trial.features(subset)
            return trial.answer(lesson, trial.fit(lesson, subset, X), lesson.given, lesson.step.test, X)

        return {"all": answer(tuple(trial.views))} | dict(enumerate(map(answer, next(remaining))))

    columns = trial.held_out(answers)
    rows = [
        {"views": subset, "agreement": np.mean([own[place] == subset for own in choices])}
        | trial.against(columns[place], columns["all"])
        for place, subset in enumerate(overall)
    ]
    table = pd.DataFrame(rows, pd.Index([cost(subset) for subset in overall], name="cost"))
    how = f"Each fold chose its own subset, by {scout.combiner.name!r}."
    table = trial.table(table, f"{how} Gains are over every view, with 95% intervals.")
    table.attrs["score_of_all"] = trial.plan.score(trial.metric, columns["all"])[0]
    return table


def _prices(trial: ViewScorer, costs: Mapping[str, float] | None) -> dict[str, float]:
    if len(trial.views) > MAX_VIEWS:
        raise ValueError(
            f"There are {len(trial.views):,} views, past the limit of {MAX_VIEWS}. Select some with pool[[...]], or "
            "group the members with views=."
        )
    if costs is None:
        return dict.fromkeys(trial.views, 1.0)
    if not isinstance(costs, Mapping | pd.Series):
        raise TypeError(f"costs must be a dict by view, such as {{{trial.views[0]!r}: 10, ...}}.")
    trial.layout.check(costs.keys(), "costs")
    if lacking := [view for view in trial.views if view not in costs]:
        raise ValueError(f"costs has none for {listing(lacking)}. Give every view one; 0 is free.")
    prices = pd.to_numeric(pd.Series(dict(costs)), errors="coerce").astype(float)
    if len(bad := prices.index[~prices.between(0, np.inf, "left")]):
        raise ValueError(f"The costs of {listing(bad)} must be finite numbers, 0 or more.")
    return prices.to_dict()


def _loss(trial: ViewScorer, lesson: FoldData, subset: Subset) -> float:
    """How a subset does on the lesson's training rows, with no look at its test rows."""
    rows, X = lesson.step.train, trial.features(subset)
    width = len(trial.pool.names) * max(trial.pool._predictions.n_classes, 1)
    rows = rows[sample_rows(len(rows), int(np.clip(SEARCH_CELLS // width, *SEARCH_ROWS)))]
    lesson = lesson.on(rows)
    column = trial.answer(lesson, trial.fit(lesson, subset, X), lesson.teaching, rows, X)
    return trial.metric.loss(trial.y[rows], column, take(trial.pool.sample_weight, rows))


def _search(
    views: list[str],
    measure: Callable[[Subset], float],
    cost: Callable[[Subset], float],
    affordable: Callable[[Subset], bool],
) -> dict[Subset, float]:
    """The loss of each subset tried, growing them from the empty one."""
    losses: dict[Subset, float] = {}
    level: list[Subset] = [()]
    while level:
        losses |= {subset: measure(subset) for subset in level}
        if len(views) > EXHAUSTIVE_VIEWS:
            thrifty = _frontier({subset: losses[subset] for subset in level}, cost)
            level = sorted(level, key=losses.__getitem__)[:BEAM] + thrifty[:: max(1, len(thrifty) // BEAM)]
        grown = {tuple(v for v in views if v in old or v == new) for old in level for new in views if new not in old}
        level = sorted(filter(affordable, grown))
    return losses


def _frontier(losses: dict[Subset, float], cost: Callable[[Subset], float]) -> list[Subset]:
    """The subsets that beat every cheaper one by more than rounding, cheapest first."""
    frontier: list[Subset] = []
    for subset in sorted(losses, key=lambda s: (cost(s), losses[s], len(s), s)):
        if not frontier or losses[subset] + 1e-9 * abs(losses[subset]) < losses[frontier[-1]]:
            frontier.append(subset)
    return frontier
