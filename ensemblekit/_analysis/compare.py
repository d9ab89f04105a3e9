"""`compare`: whether an ensemble beats its best member."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.comparison import Comparison, remark_on_gain
from ensemblekit._analysis.tables import Table, score_in_words
from ensemblekit._analysis.views.early_fusion import early_fusion_notes
from ensemblekit._blend.blend import Blend
from ensemblekit._blend.evaluation import EvaluationPlan, evaluation_plan
from ensemblekit._blend.given_blend import GivenBlend
from ensemblekit._combiners.combiner import Combiner, CombinerLike
from ensemblekit._combiners.decisions.step import is_tuned
from ensemblekit._data.safe_splits import SPLIT_COPIES
from ensemblekit._metrics.metric import Metric, OutOfDomainError
from ensemblekit._metrics.wording import averaging_notes, metric_attrs
from ensemblekit._plugins import registry
from ensemblekit._pool.pool import Pool, check_is_pool
from ensemblekit._utils.messages import count, listing, unknown
from ensemblekit._utils.progress import progress
from ensemblekit._utils.types import MetricLike

DEFAULT_COMBINERS = ("best", "mean", "greedy", "stack", "auto")
COLUMNS = ["kind", "rows", "score", "gain", "gain_low", "gain_high", "verdict"]

Row = dict[str, Any]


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
        default `best`, `mean`, `greedy`, `stack` and `auto`. A combiner is fitted for `metric`. A blend keeps its own
        members and metric: on its own rows it is scored out of fold, and on other rows as it is.
    metric : str or scorer, optional
        By default the pool's, or else `log_loss` for probabilities, `accuracy` for labels, and `rmse` for numbers.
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
        - ``verdict``: for combiners, ``better`` or ``worse`` if the interval excludes 0, or else ``unclear``. To be
          better than `best`, a combiner must also trail no single member, and beat what it makes of one member alone,
          as by calibrating it. If it fails, ``gain_low`` is 0 and a note says why.
        - ``evaluation``: ``nested``, ``held-out`` or ``cross-fitted``.
        - ``problem``: only if the metric cannot be computed for some row, which then says why and has no score.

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
    labelled, blends = _label_combiners(combiners)
    labelled = _with_reference(labelled, against, pool)
    rivals = [label for label in labelled if label != against]
    rows = _unsuited_rows(labelled, blends, rivals, pool, metric)

    given_blends = _given_blends(pool, blends, nested)
    if any(given.plan is not None and given.plan.name == "cross-fitted" for given in given_blends.values()):
        nested = False  # all are held to the tests of the one that cannot be nested
        given_blends = _given_blends(pool, blends, nested)
    plan = evaluation_plan(pool, nested)
    by_combiner = {labelled[label]: given for label, given in given_blends.items()}
    comparison = Comparison(plan, metric, labelled.get(against, against), len(rivals), by_combiner)
    comparison.plan.score(metric, comparison.baseline)  # without the reference's score, there is no table

    for label, combiner in progress(labelled.items(), len(labelled), "Comparing"):
        if label not in rows:
            rows[label] = _row_or_problem("combiner", comparison.combiner_row, combiner)
    for name in pool.names:
        label = f"{name} (member)" if name in labelled else name
        rows[label] = _row_or_problem("member", comparison.member_row, name)

    table = Table(list(rows.values()), index=list(rows), columns=COLUMNS).assign(evaluation=plan.name)
    as_they_are = [label for label, given in given_blends.items() if given.plan is None]
    table.loc[as_they_are, "evaluation"] = "held-out"
    problems = _problems(rows, metric)
    if problems:
        table["problem"] = [problems.get(label, "") for label in rows]
    table = table.sort_values(["kind", "gain"], ascending=[True, False], kind="stable").rename_axis("name")
    notes = _notes(plan, metric, against) + _row_notes(rows, problems, as_they_are) + early_fusion_notes(pool, metric)
    outdone = _outdone(rows, metric)
    if outdone:
        notes.append(f"One member adjusted alone also scores better than {listing(outdone)}, without any combining.")
    table.attrs = {**metric_attrs(metric), "against": against, "notes": notes, "outdone": outdone}
    table.attrs["adjusted"] = {label: row["adjusted"] for label, row in rows.items() if "adjusted" in row}
    return table


def _outdone(rows: dict[str, Row], metric: Metric) -> list[str]:
    """Combiners that beat the reference, but not a member that another adjusted. A mean with noise tempers one too."""
    bars = [(row["rows"], metric.sign * row["adjusted"][1]) for row in rows.values() if "adjusted" in row]
    return [
        label
        for label, row in rows.items()
        if row["verdict"] == "better"
        and any(n_rows == row["rows"] and bar >= metric.sign * row["score"] for n_rows, bar in bars)
    ]


def _given_blends(pool: Pool, blends: dict[str, Blend], nested: bool) -> dict[str, GivenBlend]:
    return {label: GivenBlend.on(pool, blend, label, nested) for label, blend in blends.items()}


def _unsuited_rows(
    labelled: dict[str, Combiner], blends: dict[str, Blend], rivals: list[str], pool: Pool, metric: Metric
) -> dict[str, Row]:
    """The rows of the combiners whose output the metric cannot read. It is an error if that leaves none to compare."""
    rows = {}
    for label, combiner in labelled.items():
        own_pool = blends[label].pool if label in blends else pool
        combiner._check_compatible(own_pool)
        try:
            combiner._check_compatible(own_pool, metric)
        except ValueError as error:
            rows[label] = _row_without_score("combiner", error)
            if label not in rivals or len(rows) == len(rivals):
                raise
    return rows


def _row_or_problem(kind: str, make_row: Callable[[Any], Row], who: Combiner | str) -> Row:
    """The row, or one that says why the metric failed, also where a combiner called it. Other errors are raised."""
    try:
        return make_row(who)
    except ValueError as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, OutOfDomainError):
            cause = cause.__cause__
        if cause is None:
            raise
        return _row_without_score(kind, cause)


def _row_without_score(kind: str, error: BaseException) -> Row:
    verdict = "unclear" if kind == "combiner" else np.nan
    return {"kind": kind, "rows": 0, "score": np.nan, "verdict": verdict, "problem": str(error)}


def _problems(rows: dict[str, Row], metric: Metric) -> dict[str, str]:
    """Why each row without a score has none."""
    undefined = f"{metric.name} is undefined or infinite for its predictions."
    return {label: row.get("problem", undefined) for label, row in rows.items() if not np.isfinite(row["score"])}


def _label_combiners(combiners: Any) -> tuple[dict[str, Combiner], dict[str, Blend]]:
    """The combiners by label, and the blends that some of them stand for."""
    if isinstance(combiners, Mapping):
        by_label = {str(label): given for label, given in combiners.items()}
    else:
        by_label = _label_by_name(combiners)
    blends = {label: given for label, given in by_label.items() if isinstance(given, Blend)}
    return {label: _as_combiner(given) for label, given in by_label.items()}, blends


def _label_by_name(combiners: Any) -> dict[str, Any]:
    # A pipeline or a forest is iterable too.
    if isinstance(combiners, str) or hasattr(combiners, "fit") or not isinstance(combiners, Iterable):
        combiners = [combiners]
    by_label = {}
    seen = Counter[str]()
    for given in combiners:
        label = _as_combiner(given).name
        seen[label] += 1
        if seen[label] > 1:
            label = f"{label}-{seen[label]}"
        by_label[label] = given
    return by_label


def _as_combiner(given: Any) -> Combiner:
    return Combiner(given.combiner if isinstance(given, Blend) else given)


def _with_reference(labelled: dict[str, Combiner], against: str, pool: Pool) -> dict[str, Combiner]:
    """Add the reference to the combiners, unless it is one of them or a member."""
    is_member = against in pool and against != "best"
    if against in labelled or is_member:
        return labelled
    if against not in registry.combiners:
        raise ValueError("In against: " + unknown("member or combiner", against, [*pool.names, *labelled, "best"]))
    return {against: Combiner(against)} | labelled


def _notes(plan: EvaluationPlan, metric: Metric, against: str) -> list[str]:
    notes = [f"{score_in_words(metric)}. Gains are over {against!r}, with 95% intervals."]
    if is_tuned(plan.pool, metric, threshold=None):
        notes.append(
            "Combiners, 'best' too, tune their decision unless it is fixed. Members' rows use their own predict, "
            "untuned, so a lead over them is no gain from combining."
        )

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

    notes += averaging_notes(metric, plan.repeats[0].folds)
    if SPLIT_COPIES in plan.pool._split_note:
        notes.append(SPLIT_COPIES)
    if plan.note:
        notes.append(plan.note)
    return notes


def _row_notes(rows: dict[str, Row], problems: dict[str, str], as_they_are: list[str]) -> list[str]:
    notes = []
    if as_they_are:
        notes.append(f"Scored as fitted elsewhere, on rows taken to be new: {listing(as_they_are)}.")
    remarks = {label: remark_on_gain(row) for label, row in rows.items() if remark_on_gain(row)}
    notes += [f"The gain of {labels} {remark}." for remark, labels in _labels_by_text(remarks).items()]
    notes += [f"No score for {labels}. {problem}" for problem, labels in _labels_by_text(problems).items()]
    return notes


def _labels_by_text(texts: dict[str, str]) -> dict[str, str]:
    return {text: listing([label for label in texts if texts[label] == text]) for text in texts.values()}
