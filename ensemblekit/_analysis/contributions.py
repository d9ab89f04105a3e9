"""Which members matter?"""

from collections.abc import Iterable, Mapping
from numbers import Integral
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
from ensemblekit._analysis.member_subsets.scorer import SubsetScorer, combiner_and_metric
from ensemblekit._analysis.member_subsets.shapley import exact_values, sampled_values, sets_in_sweep
from ensemblekit._analysis.tables import Table, score_in_words, with_interval
from ensemblekit._blend.evaluation import EvaluationPlan, evaluation_plan
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._metrics.definitions import Metric
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.progress import progress

MOST_FOR_EXACT = 16
MOST_SETS = 1_000_000
SHAPLEY_PART = 0.3  # of the budget


def contributions(
    pool: Pool,
    combiner: Any = "auto",
    metric: Any = None,
    shapley: bool | int | str = True,
    budget: float | None = 10,
    nested: bool = False,
    members: Mapping[str, Iterable[str]] | None = None,
) -> pd.DataFrame:
    """What each member adds to an ensemble, on rows that the combiner did not learn from.

    Parameters
    ----------
    combiner
        As for `blend`, or a blend. It is fitted anew for each set of members.
    shapley : bool, "exact" or int
        True gives exact values for a few members and sampled ones beyond, within the budget. ``"exact"`` (at most 16
        members) or a number of sampling sweeps (2 or more) uses the combiner itself and all rows, whatever that takes.
    budget : float or None
        Roughly the most seconds to spend on refitting. Past it a sample of the rows is used, then `simplex` or
        `greedy` in place of a costly combiner, and for Shapley values then `mean`; the notes say which. None takes no
        such shortcut.
    nested : bool
        Whether members may be fitted once more for each pair of folds, as in `compare`.
    members : dict, optional
        Lists of names by label, such as the trees of one bag. Each list is dropped as one and gets one row, with the
        combiner's score on it alone and its total weight. Members in no list always stay.

    Returns
    -------
    DataFrame
        A row for each member, the most missed first, with the columns

        - ``score``: its own score, on the rows where it is present.
        - ``weight``: its weight in the blend; NaN if the combiner has no weights.
        - ``gain``: how much worse the ensemble is when it is dropped. Twins each gain nothing.
        - ``gain_low``, ``gain_high``: a 95% interval, for each member by itself.
        - ``shapley``: what it adds on average over all orders of joining (Shapley, 1953), in the metric's units. The
          values sum to the ensemble's gain over a constant prediction, and twins get equal parts.
        - ``shapley_error``: the standard error from sampling sets of members; 0 if exact.
        - ``share``: ``shapley`` as a part of that sum; NaN if the ensemble is no better than a constant.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=2000)
    >>> members = {"sharp": y + rng.normal(0, 0.3, 2000), "blunt": y + rng.normal(0, 0.6, 2000)}
    >>> table = contributions(Pool.from_predictions(members, y), "greedy")
    >>> table[["weight", "gain", "share"]].round(2).to_dict("index")
    {'sharp': {'weight': 0.79, 'gain': 0.33, 'share': 0.7}, 'blunt': {'weight': 0.21, 'gain': 0.03, 'share': 0.3}}
    """
    combiner, aim = combiner_and_metric(pool, combiner, metric, "contributions")
    budget, players = checked_budget(budget), _players(pool, members)
    _check_shapley(shapley, len(players))
    game = _Game(evaluation_plan(pool, nested), combiner, aim, players)
    subsets = game.for_drops(budget and budget * (1 - SHAPLEY_PART))
    table = Table({"score": game.alone(subsets), "weight": game.weights()}, list(players))
    table[["gain", "gain_low", "gain_high"]] = game.drops(subsets)
    table["shapley"], table["shapley_error"] = game.shapley(shapley, budget and budget * SHAPLEY_PART)
    total = table["shapley"].sum()
    table["share"] = table["shapley"] / (total if total > 0 else np.nan)
    table = table.sort_values(["gain", "shapley"], ascending=False, kind="stable").rename_axis("member")
    table.attrs = {"metric": aim.name, "combiner": combiner.name, "notes": game.notes()}
    return table


def _players(pool: Pool, members: Mapping[str, Iterable[str]] | None) -> dict[str, set[int]]:
    """The positions of the members that come and go under each label."""
    places = {name: place for place, name in enumerate(pool.names)}
    if members is None:
        return {name: {place} for name, place in places.items()}
    if not isinstance(members, Mapping) or not members:
        raise TypeError('members must label sets of members, such as {"trees": ["forest", "boosting"]}.')
    return {label: {places[name] for name in pool[names].names} for label, names in members.items()}


def _check_shapley(shapley: Any, n_members: int) -> None:
    if shapley == "exact":
        if n_members > MOST_FOR_EXACT:
            size = f"{2**n_members - 1:,}" if n_members <= 64 else f"2^{n_members}"
            raise ValueError(
                f"Exact Shapley values of {n_members} members would score {size} ensembles; the limit is "
                f"{MOST_FOR_EXACT} members. Pass shapley=10 for ten sampling sweeps, or select fewer members."
            )
    elif not isinstance(shapley, bool):
        if not isinstance(shapley, Integral) or int(shapley) < 2:
            raise ValueError(f'shapley must be True, False, "exact" or 2 or more sampling sweeps, not {shapley!r}.')
        if (n_sets := int(shapley) * max(sets_in_sweep(n_members), n_members)) > MOST_SETS:
            raise ValueError(
                f"{shapley:,} sweeps would score {n_sets:,} ensembles; the limit is {MOST_SETS:,}. Take fewer."
            )


def _design(n_members: int, learns: bool) -> tuple[int, int]:
    """How many sweeps to make by default, 0 for exact values, and how many sets that scores."""
    if n_members <= (7 if learns else 10):
        return 0, 2**n_members
    sweeps = max(2, min(10, (100 if learns else 1000) // sets_in_sweep(n_members)))
    return sweeps, 2 * n_members + sweeps * sets_in_sweep(n_members)


class _Game:
    """The three views of what the players add, and an account of how each was computed."""

    def __init__(self, plan: EvaluationPlan, combiner: Combiner, metric: Metric, players: dict[str, set[int]]) -> None:
        self.plan, self.combiner, self.metric, self.players = plan, combiner, metric, list(players.values())
        self.everyone, self.unsparing = set(range(len(plan.pool.names))), SubsetScorer(plan, combiner, metric)
        self.lines, self.shortcuts = list[str](), False

    def for_drops(self, seconds: float | None) -> SubsetScorer:
        """What scores the whole, the whole without each player, and each player of several members by itself."""
        choices = with_stand_ins(self.combiner, self.plan.pool, self.metric)
        teams = any(len(player) > 1 for player in self.players)
        n_sets = 1 + len(self.players) + teams  # the teams together cost about as much as the whole
        subsets, _ = within_budget(self.plan, choices, self.metric, n_sets, len(self.everyone), seconds)
        what = "Score: of its members alone. " * teams + "Gain: what is lost without it, with a 95% interval"
        return self._note(subsets, f"{what} ({self.plan.name}")

    def alone(self, subsets: SubsetScorer) -> list[float]:
        def own(member: int) -> float:
            return self.plan.score(self.metric, self.plan.member(self.plan.pool.names[member]))[0]

        return [own(min(p)) if len(p) == 1 else self.metric.sign * subsets.worth(p) for p in self.players]

    def weights(self) -> list[float]:
        names, weights = self.plan.pool.names, self.combiner._fit(self.plan.pool, self.metric).weights
        each = np.full(len(names), np.nan) if weights is None else weights.reindex(names, fill_value=0.0).to_numpy()
        return [each[list(player)].sum() for player in self.players]

    def drops(self, subsets: SubsetScorer) -> list[list[float]]:
        whole, rows = subsets.columns(self.everyone), []
        for player in progress(self.players, len(self.players), "Dropping members"):
            gain = subsets.plan.gain(self.metric, whole, subsets.columns(self.everyone - player))
            rows.append(with_interval(gain))
        return rows

    def shapley(self, how: Any, seconds: float | None) -> tuple[Any, Any]:
        """The values and their standard errors."""
        if how is False:
            return np.nan, np.nan
        sweeps, found = self._affordable(seconds) if how is True else (0 if how == "exact" else how, self.unsparing)
        if found is None:
            self.lines.append("Shapley values would take longer than the budget; shapley=2 computes them all the same.")
            return np.nan, np.nan
        base = "a constant" if set.union(*self.players) == self.everyone else "the other members"
        method = f"sampled in {sweeps} sweeps" if sweeps else "exact"
        subsets = self._note(found, f"Shapley: parts of the gain over {base} ({method}")

        def worth(joined: Iterable[int]) -> float:
            missing = set(range(len(self.players))).difference(joined)
            return subsets.worth(self.everyone.difference(*(self.players[player] for player in missing)))

        n_players = len(self.players)
        return sampled_values(worth, n_players, sweeps) if sweeps else (exact_values(worth, n_players), 0.0)

    def _affordable(self, seconds: float | None) -> tuple[int, SubsetScorer | None]:
        pool = self.plan.pool
        last_resort = [Combiner("mean")] if self.combiner._learns(pool) else []
        for choice in with_stand_ins(self.combiner, pool, self.metric) + last_resort:
            sweeps, n_sets = _design(len(self.players), choice._learns(pool))
            subsets, fits = within_budget(self.plan, [choice], self.metric, n_sets, len(self.everyone) / 2, seconds)
            if fits:
                return sweeps, subsets
        return 0, None

    def _note(self, subsets: SubsetScorer, opening: str) -> SubsetScorer:
        """Say what is used. Without a shortcut, it is the object that remembers the scores so far."""
        self.lines.append(f"{opening}; {shortcuts_in_words(subsets, self.plan, self.combiner)}).")
        whole = subsets.plan is self.plan and subsets.combiner is self.combiner
        self.shortcuts |= not whole
        return self.unsparing if whole else subsets

    def notes(self) -> list[str]:
        score = f"{score_in_words(self.metric)}."
        return [score, *self.lines, *[NO_SHORTCUTS] * self.shortcuts, *filter(None, [self.plan.note])]
