"""`view_loss`: what losing a view at prediction time would cost."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.views.scorer import FoldData, ViewScorer, without
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array


def view_loss(
    pool: Pool,
    combiner: Any = "auto",
    metric: Any = None,
    lost: Any = None,
    views: Mapping[str, Any] | None = None,
    nested: bool = False,
) -> pd.DataFrame:
    """The held-out score when a view is there in training but gone at prediction time. Nothing is taught again.

    Parameters
    ----------
    lost : list, optional
        The cases to try, each a view or a list of views that are lost together. By default each view alone.
    views, nested
        As in `view_patterns`.

    Returns
    -------
    DataFrame
        A row for losing ``nothing`` and then one for each case, worst first, with the columns

        - ``rows``: how many of the scored rows lose something.
        - ``stranded``: how many are left with no view. They get the prior, so every case is scored on the same rows.
        - ``score``: the score over all scored rows.
        - ``gain``, ``gain_low``, ``gain_high``: the change from losing nothing, with a 95% interval; negative is worse.
        - ``early``: the score of the early-fusion baseline, if the pool has it, given gaps in the lost columns.

    Examples
    --------
    >>> y = np.arange(20.0)
    >>> pool = Pool.from_predictions({"a": y + 1, "b": y - 3}, y, task="regression")
    >>> view_loss(pool, "mean")["score"].to_dict()
    {'nothing': 1.0, 'a': 3.0, 'b': 1.0}
    """
    trial = ViewScorer(pool, combiner, metric, views, nested)
    given = trial.views if lost is None else [lost] if isinstance(lost, str) else lost
    cases = list(dict.fromkeys([(), *((case,) if isinstance(case, str) else tuple(case) for case in given)]))
    trial.layout.check((view for case in cases for view in case), "lost")
    features = {case: trial.features(view for view in trial.views if view not in case) for case in cases}

    def answers(lesson: FoldData) -> dict[Any, Array]:
        fitted, rows = trial.fit(lesson, trial.views, features[()]), lesson.step.test
        return {"prior": trial.answer(lesson, None, lesson.given, rows, None)} | {
            case: trial.answer(lesson, fitted, without(lesson.given, trial.layout.members(case)), rows, features[case])
            for case in cases
        }

    columns = trial.held_out(answers)
    present, rows = trial.layout.present()[:, trial.scored], []
    notes = ["Gains are over losing nothing, with 95% intervals."]
    for case in cases:
        gone = np.isin(trial.views, case)
        row = {"rows": present[gone].any(axis=0).sum(), "stranded": (~present[~gone].any(axis=0)).sum()}
        rows.append(row | trial.against(columns[case], columns[()]))
        if trial.layout.early:
            try:
                rows[-1]["early"] = trial.estimate(trial.filled(trial.early(case), columns["prior"])).value
            except (ValueError, TypeError) as error:
                rows[-1]["early"] = np.nan
                notes[1:] = [f"The early-fusion baseline cannot predict with gaps: {str(error).splitlines()[0]}"]
    table = pd.DataFrame(rows, pd.Index([" + ".join(case) or "nothing" for case in cases], name="lost"))
    table = trial.table(table.iloc[[0, *1 + np.argsort(table["gain"].to_numpy()[1:], kind="stable")]], *notes)
    table.attrs["score_of_all"] = rows[0]["score"]
    return table
