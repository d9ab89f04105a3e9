"""Did ensembling help?"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.tables import Table, score_in_words
from ensemblekit._blend.blend import Blend
from ensemblekit._blend.evaluation import EvaluationPlan, evaluation_plan
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._data.outputs import (
    LABELS,
)
from ensemblekit._metrics.definitions import Metric
from ensemblekit._plugins import registry
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing, unknown
from ensemblekit._utils.progress import progress

DEFAULT_COMBINERS = ("best", "mean", "greedy", "stack", "auto")
TAIL = 0.025
BEYOND_DOUBT = 1e-5
Aims = dict[Combiner, Metric]


def compare(
    pool: Pool, combiners: Any = None, metric: Any = None, against: str = "best", nested: bool = True
) -> pd.DataFrame:
    """Score the members and some combiners on rows that nothing under them was fitted on.

    Parameters
    ----------
    combiners : list or dict by label, optional
        Names, plugins, `Combiner` objects, blends or scikit-learn estimators. By default `best`, `mean`, `greedy`,
        `stack` and `auto`. A blend aims for its own metric, and the others for this table's.
    metric : str or scorer, optional
        By default `log_loss`, `accuracy` for labels only, or `rmse`.
    against : str
        The combiner or member that gains are measured from.
    nested : bool
        Whether members may be fitted once more for each pair of folds. Those fits are kept for later calls.

    Returns
    -------
    DataFrame
        A row for each combiner and then each member, best first, with the columns

        - ``kind``: ``combiner`` or ``member``.
        - ``rows``, ``score``: how many rows it was scored on, and its score there.
        - ``gain``: how much better than the reference it is on the rows that both cover, whatever the metric's sign.
        - ``gain_low``, ``gain_high``: a 95% interval. The combiners' intervals hold all at once (Bonferroni).
        - ``verdict``: for combiners, ``better`` or ``worse`` if the interval excludes 0, or else ``unclear``.
        - ``evaluation``: ``nested``, ``held-out`` or ``cross-fitted``.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=500)
    >>> pool = Pool.from_predictions({name: y + rng.normal(size=500) for name in "abcd"}, y)
    >>> row = compare(pool, ["mean"]).loc["mean"]
    >>> print(f"{row.score:.2f} {row.verdict}")
    0.50 better
    """
    check_is_pool(pool)
    pool._require_target("compare")
    aim, against = pool._resolve_metric(metric), str(against)
    entrants, aims = _entrants(pool, DEFAULT_COMBINERS if combiners is None else combiners, against)
    for combiner in entrants.values():
        combiner._check_compatible(pool, aim)
    plan = evaluation_plan(pool, nested)
    contest = Comparison(plan, aim, entrants.get(against, against), len(entrants.keys() - {against}), aims)
    rows = {
        label: contest.combiner_row(combiner)
        for label, combiner in progress(entrants.items(), len(entrants), "Comparing")
    }
    rows |= {f"{name} (member)" if name in rows else name: contest.member_row(name) for name in pool.names}
    table = Table.from_dict(rows, orient="index").assign(evaluation=plan.name)
    table = table.sort_values(["kind", "gain"], ascending=[True, False], kind="stable").rename_axis("name")
    notes = _notes(plan, aim, against)
    if doubted := [name for name in entrants if rows[name]["gain"] > 0 == rows[name]["gain_low"]]:
        notes.append(f"The gain of {listing(doubted)} was not confirmed within single folds, where nothing can leak.")
    table.attrs = {"metric": aim.name, "against": against, "notes": notes}
    return table


class Comparison:
    """Rows of a comparison with one reference: a combiner, or a member's name. `rivals` combiners share the risk.

    The combiners aim for the metric that they are scored by, unless `aims` gives them another.
    """

    def __init__(
        self, plan: EvaluationPlan, metric: Metric, reference: Combiner | str, rivals: int = 1, aims: Aims | None = None
    ) -> None:
        self.aims = aims or {}
        self.plan, self.metric, self.reference, self.rivals = plan, metric, reference, max(rivals, 1)
        self.baseline = self._columns(plan, reference)
        self._inside: dict[Any, Comparison | None] = {}

    def _columns(self, plan: EvaluationPlan, who: Combiner | str) -> list[Array]:
        if isinstance(who, str):
            return plan.member(who)
        return plan.predict(who, self.aims.get(who, self.metric), self.metric.needs is LABELS)

    def _row(self, kind: str, columns: list[Array], tail: float) -> dict[str, Any]:
        score, rows = self.plan.score(self.metric, columns)
        gain = self.plan.gain(self.metric, columns, self.baseline)
        margin = 0.0 if columns is self.baseline else gain.margin(tail)
        value = gain.value + 0.0  # never -0.0
        gains = {"gain": value, "gain_low": value - margin, "gain_high": value + margin}
        return {"kind": kind, "rows": rows, "score": score, **gains}

    def member_row(self, name: str) -> dict[str, Any]:
        return self._row("member", self.plan.member(name), TAIL) | {"verdict": np.nan}

    def combiner_row(self, combiner: Combiner) -> dict[str, Any]:
        columns = self.baseline if combiner is self.reference else self._columns(self.plan, combiner)
        row = self._row("combiner", columns, TAIL / self.rivals)
        if row["gain_low"] > 0 and self.plan.check_inside_folds and not self._gains_inside_folds(combiner):
            row["gain_low"] = 0.0
        return row | {"verdict": "better" if row["gain_low"] > 0 else "worse" if row["gain_high"] < 0 else "unclear"}

    def _gains_inside_folds(self, combiner: Combiner) -> bool:
        """Leaks can carry a combiner through the first test, so this one alone must keep false alarms under 5%.

        In a large pool, a gain that is beyond doubt inside one fold spares the fits in all the others.
        """
        return self._gains(combiner, EvaluationPlan.inside_one_fold, BEYOND_DOUBT) or self._gains(
            combiner, EvaluationPlan.inside_folds, 2 * TAIL / max(self.rivals, 2)
        )

    def _gains(
        self, combiner: Combiner, narrowed: Callable[[EvaluationPlan], EvaluationPlan | None], tail: float
    ) -> bool:
        try:
            if narrowed not in self._inside:
                plan = narrowed(self.plan)
                self._inside[narrowed] = Comparison(plan, self.metric, self.reference, aims=self.aims) if plan else None
            if not (inside := self._inside[narrowed]):
                return False
            gain = inside.plan.gain(self.metric, self._columns(inside.plan, combiner), inside.baseline)
        except ValueError:  # it learned from whole folds, so these parts are too small for it
            return False
        return gain.value > gain.margin(tail)


def _entrants(pool: Pool, combiners: Any, against: str) -> tuple[dict[str, Combiner], Aims]:
    """The combiners by label, the reference among them unless it is a member; and the blends' own metrics."""
    aims: Aims = {}

    def resolve(given: Any) -> Combiner:
        if not isinstance(given, Blend):
            return Combiner(given)
        aims[combiner := Combiner(given.combiner)] = given.metric
        return combiner

    if isinstance(combiners, Mapping):
        entrants = {str(label): resolve(given) for label, given in combiners.items()}
    else:
        entrants, seen = {}, Counter[str]()
        several = isinstance(combiners, Iterable) and not (isinstance(combiners, str) or hasattr(combiners, "fit"))
        for combiner in map(resolve, combiners if several else [combiners]):
            seen[combiner.name] += 1
            entrants[combiner.name + (f"-{seen[combiner.name]}" if seen[combiner.name] > 1 else "")] = combiner
    if against in entrants or (against in pool and against != "best"):
        return entrants, aims
    if against not in registry.combiners:
        raise ValueError("In against: " + unknown("member or combiner", against, [*pool.names, *entrants, "best"]))
    return {against: Combiner(against)} | entrants, aims


def _notes(plan: EvaluationPlan, metric: Metric, against: str) -> list[str]:
    notes = [f"{score_in_words(metric)}. Gains are over {against!r}, with 95% intervals."]
    scored = plan.in_folds & plan.pool._predictions.covered
    if not scored.all():
        why = "no member predicts them" + ", or they come first in time" * plan.pool.ordered
        notes.append(f"Left out: {count(int((~scored).sum()), 'row')} ({why}).")
    if left_out := int((scored & ~plan.scored(metric, [np.zeros(len(scored))] * len(plan.repeats))).sum()):
        notes.append(f"Left out: {count(left_out, 'row')} (their folds hold one class, so there is nothing to rank).")
    return notes + ([plan.note] if plan.note else [])
