"""`compare`: whether an ensemble beats its best member."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.tables import Table, score_in_words, with_interval
from ensemblekit._blend.blend import Blend
from ensemblekit._blend.evaluation import EvaluationPlan, evaluation_plan
from ensemblekit._combiners.combiner import Combiner, CombinerLike
from ensemblekit._data.outputs import LABELS
from ensemblekit._metrics.metric import Metric
from ensemblekit._plugins import registry
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing, unknown
from ensemblekit._utils.progress import progress
from ensemblekit._utils.types import MetricLike

DEFAULT_COMBINERS = ("best", "mean", "greedy", "stack", "auto")
TAIL = 0.025  # on each side of a 95% interval
ONE_FOLD_TAIL = 1e-5  # a gain this certain in one fold needs no test in the others

InnerPlanMaker = Callable[[EvaluationPlan], EvaluationPlan | None]


def compare(
    pool: Pool,
    combiners: CombinerLike | Blend | Iterable[CombinerLike | Blend] | Mapping[str, CombinerLike | Blend] | None = None,
    metric: MetricLike | None = None,
    against: str = "best",
    nested: bool = True,
) -> pd.DataFrame:
    """Find out whether an ensemble beats its best member, and which combiner to use.

    The members (base learners) and the combiners (such as soft voting or a stacking meta-learner) are scored on
    out-of-fold predictions. No row is scored by a member or a combiner that was fitted on it.

    Parameters
    ----------
    pool : Pool
        The members' out-of-fold predictions, with the target.
    combiners : list or dict, optional
        Names, plugins, `Combiner` objects, blends or scikit-learn estimators. The keys of a dict label the rows. By
        default `best`, `mean`, `greedy`, `stack` and `auto`. A blend is fitted for its own metric, and the others for
        `metric`.
    metric : str or scorer, optional
        By default `log_loss` for probabilities, `accuracy` for labels, and `rmse` for numbers.
    against : str, default="best"
        The combiner or member that gains are measured from.
    nested : bool, default=True
        Whether to allow nested cross-validation, which fits each member once more for each pair of folds. Those fits
        are kept for later calls.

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

    See Also
    --------
    blend : Fit the combiner that you chose.
    contributions : Measure what each member adds.
    plot.compare : Draw this table.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=500)
    >>> pool = ek.Pool.from_predictions({name: y + rng.normal(size=500) for name in "abcd"}, y)
    >>> row = ek.compare(pool, ["mean"]).loc["mean"]
    >>> print(f"{row.score:.2f} {row.verdict}")
    0.50 better
    """
    check_is_pool(pool)
    pool._require_target("compare")
    metric = pool._resolve_metric(metric)
    against = str(against)
    if combiners is None:
        combiners = DEFAULT_COMBINERS
    labelled, fit_metrics = _label_combiners(combiners)
    labelled = _with_reference(labelled, against, pool)
    for combiner in labelled.values():
        combiner._check_compatible(pool, metric)

    plan = evaluation_plan(pool, nested)
    reference = labelled.get(against, against)
    comparison = Comparison(plan, metric, reference, len(labelled.keys() - {against}), fit_metrics)
    rows = {}
    for label, combiner in progress(labelled.items(), len(labelled), "Comparing"):
        rows[label] = comparison.combiner_row(combiner)
    for name in pool.names:
        label = f"{name} (member)" if name in labelled else name
        rows[label] = comparison.member_row(name)

    table = Table.from_dict(rows, orient="index").assign(evaluation=plan.name)
    table = table.sort_values(["kind", "gain"], ascending=[True, False], kind="stable").rename_axis("name")
    unconfirmed = [label for label in labelled if rows[label]["gain"] > 0 and rows[label]["gain_low"] == 0]
    table.attrs = {"metric": metric.name, "against": against, "notes": _notes(plan, metric, against, unconfirmed)}
    return table


class Comparison:
    """Makes the rows of a comparison with one reference, which is a combiner or a member's name.

    `rivals` is the number of combiners that are compared with the reference, for the Bonferroni correction. A combiner
    is fitted for the metric that scores it, unless `fit_metrics` gives it another.
    """

    def __init__(
        self,
        plan: EvaluationPlan,
        metric: Metric,
        reference: Combiner | str,
        rivals: int = 1,
        fit_metrics: dict[Combiner, Metric] | None = None,
    ) -> None:
        self.plan = plan
        self.metric = metric
        self.reference = reference
        self.n_comparisons = max(rivals, 1)
        self.fit_metrics = fit_metrics or {}
        self.baseline = self._columns(plan, reference)
        self._inner_comparisons: dict[InnerPlanMaker, Comparison | None] = {}

    def member_row(self, name: str) -> dict[str, Any]:
        row = self._row("member", self.plan.member(name), TAIL)
        row["verdict"] = np.nan
        return row

    def combiner_row(self, combiner: Combiner) -> dict[str, Any]:
        columns = self.baseline if combiner is self.reference else self._columns(self.plan, combiner)
        row = self._row("combiner", columns, TAIL / self.n_comparisons)
        if row["gain_low"] > 0 and self.plan.check_inside_folds and not self._confirmed_inside_folds(combiner):
            row["gain_low"] = 0.0
        row["verdict"] = _verdict(row["gain_low"], row["gain_high"])
        return row

    def _columns(self, plan: EvaluationPlan, who: Combiner | str) -> list[Array]:
        """The held-out predictions of a combiner or a member: a column for each repeat."""
        if isinstance(who, str):
            return plan.member(who)
        return plan.predict(who, self.fit_metrics.get(who, self.metric), decide=self.metric.needs is LABELS)

    def _row(self, kind: str, columns: list[Array], tail: float) -> dict[str, Any]:
        score, n_rows = self.plan.score(self.metric, columns)
        gain, low, high = with_interval(self.plan.gain(self.metric, columns, self.baseline), tail)
        if columns is self.baseline:
            low = high = gain
        return {"kind": kind, "rows": n_rows, "score": score, "gain": gain, "gain_low": low, "gain_high": high}

    def _confirmed_inside_folds(self, combiner: Combiner) -> bool:
        """Whether the gain is also significant within single folds, where nothing can leak.

        Leakage between folds can make the first test pass, so this test alone must keep false positives under 5%. In a
        large pool, a very clear gain in one fold saves the fits in all the others.
        """
        if self._has_significant_gain(combiner, EvaluationPlan.inside_one_fold, ONE_FOLD_TAIL):
            return True
        return self._has_significant_gain(combiner, EvaluationPlan.inside_folds, 2 * TAIL / max(self.n_comparisons, 2))

    def _has_significant_gain(self, combiner: Combiner, make_plan: InnerPlanMaker, tail: float) -> bool:
        try:
            inner = self._inner_comparison(make_plan)
            if inner is None:
                return False
            gain = inner.plan.gain(self.metric, self._columns(inner.plan, combiner), inner.baseline)
        except ValueError:  # the combiner could be fitted on whole folds, so these parts are too small for it
            return False
        return gain.value > gain.margin(tail)

    def _inner_comparison(self, make_plan: InnerPlanMaker) -> Comparison | None:
        if make_plan not in self._inner_comparisons:
            plan = make_plan(self.plan)
            if plan is None:
                self._inner_comparisons[make_plan] = None
            else:
                inner = Comparison(plan, self.metric, self.reference, fit_metrics=self.fit_metrics)
                self._inner_comparisons[make_plan] = inner
        return self._inner_comparisons[make_plan]


def _verdict(gain_low: float, gain_high: float) -> str:
    if gain_low > 0:
        return "better"
    if gain_high < 0:
        return "worse"
    return "unclear"


def _label_combiners(combiners: Any) -> tuple[dict[str, Combiner], dict[Combiner, Metric]]:
    """The combiners by label, and the metric of each one that came from a blend."""
    fit_metrics = {}

    def resolve(given: Any) -> Combiner:
        if not isinstance(given, Blend):
            return Combiner(given)
        combiner = Combiner(given.combiner)
        fit_metrics[combiner] = given.metric
        return combiner

    if isinstance(combiners, Mapping):
        return {str(label): resolve(given) for label, given in combiners.items()}, fit_metrics

    # A pipeline or a forest is iterable too.
    if isinstance(combiners, str) or hasattr(combiners, "fit") or not isinstance(combiners, Iterable):
        combiners = [combiners]
    labelled = {}
    seen = Counter[str]()
    for combiner in map(resolve, combiners):
        label = combiner.name
        seen[label] += 1
        if seen[label] > 1:
            label = f"{label}-{seen[label]}"
        labelled[label] = combiner
    return labelled, fit_metrics


def _with_reference(labelled: dict[str, Combiner], against: str, pool: Pool) -> dict[str, Combiner]:
    """Add the reference to the combiners, unless it is one of them or a member."""
    is_member = against in pool and against != "best"
    if against in labelled or is_member:
        return labelled
    if against not in registry.combiners:
        raise ValueError("In against: " + unknown("member or combiner", against, [*pool.names, *labelled, "best"]))
    return {against: Combiner(against)} | labelled


def _notes(plan: EvaluationPlan, metric: Metric, against: str, unconfirmed: list[str]) -> list[str]:
    notes = [f"{score_in_words(metric)}. Gains are over {against!r}, with 95% intervals."]

    predicted = plan.in_folds & plan.pool._predictions.covered
    if not predicted.all():
        reason = "no member predicts them"
        if plan.pool.ordered:
            reason += ", or they come first in time"
        notes.append(f"Left out: {count(int((~predicted).sum()), 'row')} ({reason}).")

    complete_columns = [np.zeros(len(predicted))] * len(plan.repeats)
    n_unranked = int((predicted & ~plan.scored(metric, complete_columns)).sum())
    if n_unranked:
        notes.append(f"Left out: {count(n_unranked, 'row')} (their folds hold one class, so there is nothing to rank).")

    if plan.note:
        notes.append(plan.note)
    if unconfirmed:
        notes.append(
            f"The gain of {listing(unconfirmed)} was not confirmed within single folds, where nothing can leak."
        )
    return notes
