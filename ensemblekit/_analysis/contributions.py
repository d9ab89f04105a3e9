"""`contributions`: what each member adds to an ensemble."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import compress
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd

from ensemblekit._analysis.member_subsets.budget import (
    NO_SHORTCUTS_NOTE,
    check_budget,
    max_fitted_rows,
    max_shapley_sets,
    shortcuts_in_words,
    within_budget,
)
from ensemblekit._analysis.member_subsets.scorer import SubsetScorer, resolve_combiner_and_metric
from ensemblekit._analysis.member_subsets.shapley import exact_values, sampled_values, sets_in_sweep
from ensemblekit._analysis.tables import Table, score_in_words, with_interval
from ensemblekit._blend.blend import Blend
from ensemblekit._blend.evaluation import EvaluationPlan, evaluation_plan
from ensemblekit._combiners.combiner import Combiner, CombinerLike
from ensemblekit._combiners.diverged import diverged_members
from ensemblekit._metrics.metric import Metric
from ensemblekit._metrics.wording import metric_attrs
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.messages import count
from ensemblekit._utils.progress import progress
from ensemblekit._utils.types import MetricLike

MAX_EXACT_MEMBERS = 16
MAX_SETS = 1_000_000


def contributions(
    pool: Pool,
    combiner: CombinerLike | Blend = "auto",
    metric: MetricLike | None = None,
    shapley: bool | int | Literal["exact"] = True,
    budget: float | None = 10,
    nested: bool = False,
    members: Mapping[str, Iterable[str]] | None = None,
) -> pd.DataFrame:
    """Measure what each member adds to an ensemble, by ablation and by Shapley values.

    Use it to find the base learners that matter and those that are redundant. Every score is from rows that the
    combiner was not fitted on.

    Parameters
    ----------
    pool : Pool
        The members' out-of-fold predictions, with the target.
    combiner : str, Combiner, plugin, estimator or Blend, default="auto"
        As for `blend`. It is fitted again for each set of members. A blend stands for its combiner.
    metric : str or scorer, optional
        By default the metric of the blend, if one is given, or else as in `compare`.
    shapley : bool, "exact" or int, default=True
        True gives exact values for a few members and sampled values for more, within the budget. False gives none.
        ``"exact"`` (at most 16 members) or a number of sampling sweeps (2 or more) uses all rows, however long
        that takes.
    budget : float or None, default=10
        How much work to allow. For each unit, a fit learns from up to 1,000 rows (fewer if members and classes are
        many), four times as many are scored, and Shapley values may take 20 sets of members; a fixed rule gets 20
        times that. Beyond it a sample of the rows is used, or Shapley values are left out. The notes under the table
        say so. None sets no limit.
    nested : bool, default=False
        Whether members may be fitted once more for each pair of folds, as in `compare`.
    members : dict of str to list of str, optional
        Lists of member names by label, such as the trees of one bag. Each list is dropped as a whole and gets one row,
        with the combiner's score on that list alone and its total weight. Members in no list are never dropped.

    Returns
    -------
    DataFrame
        A row for each member, the largest gain first, with the columns

        - ``score``: its own score, on the rows where it is present.
        - ``weight``: its weight in the blend; NaN if the combiner has no weights.
        - ``gain``: how much worse the ensemble is when it is dropped. Two identical members each gain nothing.
        - ``gain_low``, ``gain_high``: a 95% interval, for each member by itself.
        - ``shapley``: what it adds on average over all orders of joining (Shapley, 1953), in the metric's units. The
          values sum to the ensemble's gain over a constant prediction, and if they are exact, identical members get
          equal parts.
        - ``shapley_error``: the standard error from sampling sets of members, which is itself an estimate.
        - ``share``: ``shapley`` as a part of that sum; NaN if the ensemble is no better than a constant.

    See Also
    --------
    prune : Find the fewest members that do as well as all.
    view_contributions : The same table for the views of multimodal data.
    plot.contributions : Draw this table.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=2000)
    >>> members = {"strong": y + rng.normal(0, 0.3, 2000), "weak": y + rng.normal(0, 0.6, 2000)}
    >>> table = ek.contributions(ek.Pool.from_predictions(members, y), "greedy")
    >>> table[["weight", "gain", "share"]].round(2).to_dict("index")
    {'strong': {'weight': 0.79, 'gain': 0.33, 'share': 0.7}, 'weak': {'weight': 0.21, 'gain': 0.03, 'share': 0.3}}
    """
    combiner, metric = resolve_combiner_and_metric(pool, combiner, metric, "contributions")
    budget = check_budget(budget)
    players = _players(pool, members)
    _check_shapley(shapley, len(players))

    ablation = _Ablation(evaluation_plan(pool, nested), combiner, metric, list(players.values()))
    scorer = ablation.scorer_for_gains(budget)
    table = Table({"score": ablation.scores_alone(scorer), "weight": ablation.weights()}, index=list(players))
    table[["gain", "gain_low", "gain_high"]] = ablation.gains(scorer)
    table["shapley"], table["shapley_error"] = ablation.shapley_values(shapley, budget)
    total = table["shapley"].sum()
    table["share"] = np.nan
    if total > 0:
        table["share"] = table["shapley"] / total

    table = table.sort_values(["gain", "shapley"], ascending=False, kind="stable").rename_axis("member")
    table.attrs = {**metric_attrs(metric), "combiner": combiner.name, "notes": ablation.notes()}
    return table


def _players(pool: Pool, members: Mapping[str, Iterable[str]] | None) -> dict[str, set[int]]:
    """By label, the positions of the members that are dropped together. Game theory calls each such set a player."""
    positions = {name: position for position, name in enumerate(pool.names)}
    if members is None:
        return {name: {position} for name, position in positions.items()}
    if not isinstance(members, Mapping) or not members:
        raise TypeError('members must label sets of members, such as {"trees": ["forest", "boosting"]}.')
    return {label: {positions[name] for name in pool[names].names} for label, names in members.items()}


def _check_shapley(shapley: Any, n_players: int) -> None:
    if isinstance(shapley, bool):
        return
    if shapley == "exact":
        if n_players > MAX_EXACT_MEMBERS:
            size = f"{2**n_players - 1:,}" if n_players <= 64 else f"2^{n_players}"
            raise ValueError(
                f"Exact Shapley values of {n_players} members would score {size} ensembles; the limit is "
                f"{MAX_EXACT_MEMBERS} members. Pass shapley=10 for ten sampling sweeps, or select fewer members."
            )
        return
    if not isinstance(shapley, Integral) or int(shapley) < 2:
        raise ValueError(f'shapley must be True, False, "exact" or 2 or more sampling sweeps, not {shapley!r}.')
    n_sets = int(shapley) * max(sets_in_sweep(n_players), n_players)
    if n_sets > MAX_SETS:
        raise ValueError(f"{shapley:,} sweeps would score {n_sets:,} ensembles; the limit is {MAX_SETS:,}. Take fewer.")


def _default_sweeps(n_players: int, learns: bool) -> tuple[int, int]:
    """How many sweeps to make, 0 for exact values, and how many sets that scores."""
    if learns:
        max_exact_players = 7
        target_sets = 40
    else:
        max_exact_players = 10
        target_sets = 1000
    if n_players <= max_exact_players:
        return 0, 2**n_players
    n_sweeps = max(1, min(10, target_sets // sets_in_sweep(n_players)))
    return n_sweeps, 2 * n_players + n_sweeps * sets_in_sweep(n_players)


class _Ablation:
    """Computes the columns of the table, and keeps notes on the shortcuts that each one took."""

    def __init__(self, plan: EvaluationPlan, combiner: Combiner, metric: Metric, players: list[set[int]]) -> None:
        self.plan = plan
        self.combiner = combiner
        self.metric = metric
        self.learns = combiner._learns(plan.pool, metric)
        self.players = players
        self.all_members = set(range(len(plan.pool.names)))
        self.full_scorer = SubsetScorer(plan, combiner, metric)  # takes no shortcut
        self.scorers: dict[float, SubsetScorer] = {}  # by the rows that a fit may learn from
        self.method_notes: list[str] = []
        self.took_shortcuts = False

    def scorer_for_gains(self, budget: float) -> SubsetScorer:
        """A scorer for all members, all but each player, and each player of several members alone."""
        n_sets = 1 + len(self.players)
        description = "Gain: what is lost without it, with a 95% interval"
        if any(len(player) > 1 for player in self.players):
            n_sets += 1  # scoring each player alone costs about as much as scoring all members once
            description = f"Score: of its members alone. {description}"
        scorer = self._scorer(n_sets * len(self.all_members), budget)
        return self._use(scorer, description, method=self.plan.name)

    def scores_alone(self, scorer: SubsetScorer) -> list[float]:
        scores = []
        for player in self.players:
            if len(player) == 1:
                (member,) = player
                score, _ = self.plan.score(
                    self.metric, self.plan.member(self.plan.pool.names[member], self.metric.needs)
                )
            else:
                score = scorer.score(player)
            scores.append(score)
        return scores

    def weights(self) -> list[float]:
        pool = self.plan.pool
        weights = self.combiner._fit(pool, self.metric).weights
        if weights is None:
            return [np.nan] * len(self.players)
        by_position = weights.reindex(pool.names, fill_value=0.0).to_numpy()
        return [by_position[list(player)].sum() for player in self.players]

    def gains(self, scorer: SubsetScorer) -> list[list[float]]:
        """For each player, how much worse the ensemble is without it, and the ends of the interval."""
        with_all = scorer.predict(self.all_members)
        rows = []
        for player in progress(self.players, len(self.players), "Dropping members"):
            gain = scorer.plan.gain(self.metric, with_all, scorer.predict(self.all_members - player))
            rows.append(with_interval(gain))
        return rows

    def shapley_values(self, shapley: Any, budget: float) -> tuple[Any, Any]:
        """The values and their standard errors."""
        if shapley is False:
            return np.nan, np.nan
        n_sweeps, scorer = self._choose_shapley_method(shapley, budget)
        if scorer is None:
            self.method_notes.append(
                "Shapley values need more sets of members than the budget allows; shapley=2 computes them all the same."
            )
            return np.nan, np.nan

        baseline = "a constant" if set.union(*self.players) == self.all_members else "the other members"
        method = f"sampled in {count(n_sweeps, 'sweep')}" if n_sweeps else "exact"
        scorer = self._use(scorer, f"Shapley: parts of the gain over {baseline}", method)
        read_members = self._read_members()
        is_read = np.array([not player.isdisjoint(read_members) for player in self.players])
        players = list(compress(self.players, is_read))

        def payoff(coalition: Iterable[int]) -> float:
            left_out = set(range(len(players))).difference(coalition)
            members = read_members.difference(*(players[player] for player in left_out))
            return self.metric.sign * scorer.score(members)

        values, errors = np.zeros((2, len(self.players)))
        if n_sweeps and len(players) > 1:
            values[is_read], errors[is_read] = sampled_values(payoff, len(players), n_sweeps)
        else:
            values[is_read] = exact_values(payoff, len(players))
        return values, errors

    def _read_members(self) -> set[int]:
        """Without those that the combiner leaves out as diverged. In a set of their own it would have to read them."""
        pool = self.plan.pool
        diverged = diverged_members(pool) if self.combiner._skips_diverged else set()
        return {member for member, name in enumerate(pool.names) if name not in diverged}

    def _choose_shapley_method(self, shapley: Any, budget: float) -> tuple[int, SubsetScorer | None]:
        """The number of sweeps, 0 for exact values, and the scorer, None if the sets are too many."""
        if shapley == "exact":
            return 0, self.full_scorer
        if shapley is not True:
            return shapley, self.full_scorer

        n_sweeps, n_sets = _default_sweeps(len(self.players), self.combiner._learns(self.plan.pool))
        if n_sets > max_shapley_sets(self.learns, budget):
            return 0, None
        return n_sweeps, self._scorer(n_sets * len(self.all_members) / 2, budget)

    def _scorer(self, total_members: float, budget: float) -> SubsetScorer:
        n_fitted = max_fitted_rows(self.plan.pool, self.learns, total_members, budget)
        if n_fitted not in self.scorers:
            self.scorers[n_fitted] = within_budget(self.plan, self.combiner, self.metric, n_fitted)
        return self.scorers[n_fitted]

    def _use(self, scorer: SubsetScorer, description: str, method: str) -> SubsetScorer:
        """Note the scorer's shortcuts and return it. If it takes none, return `full_scorer`, for its cached scores."""
        self.method_notes.append(f"{description} ({method}; {shortcuts_in_words(scorer, self.plan)}).")
        if scorer.plan is self.plan:
            return self.full_scorer
        self.took_shortcuts = True
        return scorer

    def notes(self) -> list[str]:
        notes = [f"{score_in_words(self.metric)}.", *self.method_notes]
        if self.took_shortcuts:
            notes.append(NO_SHORTCUTS_NOTE)
        if self.plan.note:
            notes.append(self.plan.note)
        return notes
