"""`view_loss`: what it costs to lose a view at prediction time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.views.layout import ViewLayout, ViewMembers, as_names
from ensemblekit._analysis.views.scorer import FoldData, ViewScorer
from ensemblekit._blend.blend import Blend
from ensemblekit._combiners.combiner import CombinerLike
from ensemblekit._data.outputs import absent_like
from ensemblekit._data.predictions import Predictions
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.types import MetricLike

Case = tuple[str, ...]  # views that are lost together
NOTHING: Case = ()


def view_loss(
    pool: Pool,
    combiner: CombinerLike | Blend = "auto",
    metric: MetricLike | None = None,
    lost: str | Iterable[str | Iterable[str]] | None = None,
    views: ViewMembers | None = None,
    nested: bool = False,
) -> pd.DataFrame:
    """Score a multimodal ensemble when a view is there in training but missing at prediction time.

    Use it to see what a broken sensor or a late data source would cost. The combiner is fitted with every view, and
    nothing is fitted again after the loss.

    Parameters
    ----------
    pool : Pool
        Out-of-fold predictions with the target, such as those of members from `per_view`.
    combiner : str, Combiner, plugin, estimator or Blend, default="auto"
        The late-fusion rule, as for `blend`. A blend stands for its combiner.
    metric : str or scorer, optional
        By default the metric of the blend, if one is given, or else as in `compare`.
    lost : str or list, optional
        The cases to try, each a view or a list of views that are lost together. By default each view alone.
    views : dict of str to list of str, optional
        The members of each view. The default is as in `view_presence`.
    nested : bool, default=False
        Whether members may be fitted once more for each pair of folds, as in `compare`.

    Returns
    -------
    DataFrame
        A row for losing ``nothing`` and then one for each case, worst first, with the columns

        - ``rows``: how many of the scored rows lose something.
        - ``stranded``: how many are left with no view. They get the prior, so every case is scored on the same rows.
        - ``score``: the held-out score over all scored rows.
        - ``gain``, ``gain_low``, ``gain_high``: the change from losing nothing, with a 95% interval; negative is worse.
        - ``early``: the early-fusion baseline's score, if the pool has it, with missing values in the lost columns.

    See Also
    --------
    view_contributions : Drop a view and fit the combiner again.
    view_patterns : Score the rows that already have missing views.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> y = np.arange(20.0)
    >>> pool = ek.Pool.from_predictions({"lab": y + 1, "scan": y - 3}, y, task="regression")
    >>> ek.view_loss(pool, "mean")["score"].to_dict()
    {'nothing': 1.0, 'lab': 3.0, 'scan': 1.0}
    """
    scorer = ViewScorer(pool, combiner, metric, views, nested)
    cases = _cases(scorer.layout, lost)
    columns = _predict_cases(scorer, cases)

    present = scorer.layout.present()[:, scorer.scored]
    records = []
    for case in cases:
        is_lost = np.isin(scorer.views, case)
        n_affected = present[is_lost].any(axis=0).sum()
        n_stranded = (~present[~is_lost].any(axis=0)).sum()
        scores = scorer.score_and_gain(columns[case], columns[NOTHING])
        records.append({"rows": n_affected, "stranded": n_stranded, **scores})
    frame = pd.DataFrame(records, index=pd.Index([" + ".join(case) or "nothing" for case in cases], name="lost"))

    notes = ["Gains are over losing nothing, with 95% intervals."]
    if scorer.layout.early_fusion:
        frame["early"], failure = _score_early_fusion(scorer, scorer.layout.early_fusion, cases, columns["prior"])
        if failure is not None:
            notes.append(f"The early-fusion baseline cannot predict with gaps: {failure}")

    worst_first = 1 + np.argsort(frame["gain"].to_numpy()[1:], kind="stable")
    table = scorer.table(frame.iloc[[0, *worst_first]], *notes)
    table.attrs["score_of_all"] = records[0]["score"]
    return table


def _cases(layout: ViewLayout, lost: Any) -> list[Case]:
    """The distinct cases, beginning with the loss of nothing."""
    if lost is None:
        lost = layout.views
    cases = [NOTHING, *(tuple(as_names(case)) for case in as_names(lost))]
    cases = list(dict.fromkeys(cases))
    for case in cases:
        layout.check_views(case, "lost")
    return cases


def _predict_cases(scorer: ViewScorer, cases: list[Case]) -> dict[Any, list[Array]]:
    """The held-out columns of each case, and under "prior" those without any view."""
    features = {case: scorer.features(scorer.layout.all_but(case)) for case in cases}

    def predict_fold(fold: FoldData) -> dict[Any, Array]:
        fitted = scorer.fit(fold, scorer.views, features[NOTHING])
        columns: dict[Any, Array] = {"prior": fold.predict_prior()}
        for case in cases:
            remaining = _make_absent(fold.test_predictions, scorer.layout.members(case))
            columns[case] = scorer.predict(replace(fold, test_predictions=remaining), fitted, features[case])
        return columns

    return scorer.cross_predict(predict_fold)


def _make_absent(predictions: Predictions, names: list[str]) -> Predictions:
    """The same predictions, with these members absent on every row."""
    columns = dict(predictions.columns)
    margins = dict(predictions.margins)
    for name in names:
        columns[name] = absent_like(columns[name], predictions.n_rows)
        if name in margins:
            margins[name] = absent_like(margins[name], predictions.n_rows)
    return Predictions(columns, predictions.n_classes, margins)


def _score_early_fusion(
    scorer: ViewScorer, name: str, cases: list[Case], priors: list[Array]
) -> tuple[list[float], str | None]:
    """The baseline's score in each case, NaN where it fails, and the first line of its last error."""
    scores = []
    failure = None
    for case in cases:
        try:
            columns = scorer.predict_early_fusion(name, priors, lost=case)
            scores.append(scorer.estimate(columns, scorer.scored).value)
        except (ValueError, TypeError) as error:
            scores.append(np.nan)
            failure = str(error).splitlines()[0]
    return scores, failure
