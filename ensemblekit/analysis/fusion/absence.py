"""Who has which views, how well each kind of row is served, and what losing a view would cost."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit.analysis.fusion.layout import Layout, in_words
from ensemblekit.analysis.fusion.trial import Lesson, Trial, without
from ensemblekit.analysis.tables import Table
from ensemblekit.columns import Array
from ensemblekit.combining.door import pattern_numbers
from ensemblekit.pool.aligning import aligned
from ensemblekit.pool.core import Pool
from ensemblekit.pool.inputs import as_vector
from ensemblekit.wording import count

FEWEST_ROWS = 10  # for an interval


def view_presence(pool: Pool, by: Any = None, views: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """Which views each row has.

    Parameters
    ----------
    by : array-like of shape (rows,), optional
        A label for each row, such as its hospital.
    views : dict, optional
        The members of each view. By default members on the same columns are one view, any other member is its own,
        and the early-fusion baseline is none.

    Returns
    -------
    DataFrame
        A column for each view: True or False for each row, or with `by` the share of each label's rows that have it.

    Examples
    --------
    >>> pool = Pool.from_predictions({"lab": [0.5, np.nan, 2.5], "scan": [1.5, 1.5, np.nan]})
    >>> view_presence(pool, by=["a", "a", "b"])["lab"].to_dict()
    {'a': 0.5, 'b': 1.0}
    """
    layout = Layout.of(pool, views)
    table = Table(layout.present().T, pool.index, list(layout.views))
    complete, none = int(table.all(axis=1).sum()), int((~table.any(axis=1)).sum())
    if (labels := as_vector(aligned(by, pool.index, "by"), "by")) is not None:
        table = Table(table.groupby(pd.Index(labels), observed=True, dropna=False).mean())
    bare = f" and {none:,} none" if none else ""
    table.attrs = {"notes": [f"Of {count(len(pool.index), 'row')}, {complete:,} have every view{bare}."]}
    return table


def view_patterns(
    pool: Pool,
    combiner: Any = "auto",
    metric: Any = None,
    top: int = 12,
    views: Mapping[str, Any] | None = None,
    nested: bool = False,
) -> pd.DataFrame:
    """The held-out score of one combiner on the rows of each pattern of presence.

    Parameters
    ----------
    top : int
        How many of the commonest patterns get a row. The rest are scored together.
    views : dict, optional
        As in `view_presence`.
    nested : bool
        Whether members may be fitted once more for each pair of folds, as in `compare`.

    Returns
    -------
    DataFrame
        A row for each pattern, commonest first, with the columns

        - ``views``, ``rows``: how many views the pattern has, and how many rows were scored.
        - ``score``, ``score_low``, ``score_high``: the score there, with a 95% interval unless there are under 10 rows
          or all score alike.
        - ``prior``: the score of guessing from no view at all. Patterns differ in who has them, so read against this.
        - ``early``: the early-fusion baseline's score, if the pool has it.

    Examples
    --------
    >>> y = np.arange(20.0)
    >>> pool = Pool.from_predictions({"a": y + 1, "b": np.where(y < 15, y - 1, np.nan)}, y, task="regression")
    >>> view_patterns(pool, "mean")["score"].to_dict()
    {'all views': 0.0, 'a': 1.0}
    """
    if top < 1:
        raise ValueError(f"top must be at least 1, not {top!r}.")
    trial = Trial(pool, combiner, metric, views, nested)
    X = trial.features(trial.views)

    def answers(lesson: Lesson) -> dict[str, Array]:
        fits = {"fused": trial.fit(lesson, trial.views, X), "prior": None}
        return {key: trial.answer(lesson, fitted, lesson.given, lesson.step.test, X) for key, fitted in fits.items()}

    others = trial.held_out(answers)
    fused = others.pop("fused")
    if trial.layout.early:
        others["early"] = trial.filled(trial.early(), others["prior"])
    present = trial.layout.present()
    patterns = pattern_numbers(present)
    commonest = pd.Series(patterns[trial.scored]).value_counts().sort_index(ascending=False)
    commonest = commonest.sort_values(ascending=False, kind="stable").index
    labels, rows = [], []
    for chosen in [[number] for number in commonest[:top]] + [list(commonest[top:])] * (len(commonest) > top):
        mask = np.isin(patterns, chosen) & trial.scored
        has = list(compress(trial.views, present[:, mask.argmax()]))
        labels.append(in_words(has, trial.views) if len(chosen) == 1 else f"{len(chosen):,} rarer patterns")
        score = trial.estimate(fused, mask)
        margin = score.margin() * trial.plan.widening
        margin = margin if mask.sum() >= FEWEST_ROWS and margin > 0 else np.nan
        low, high = np.clip([score.value - margin, score.value + margin], *trial.metric.bounds)
        rows.append(
            {"views": len(has) if len(chosen) == 1 else None, "rows": int(mask.sum()), "score": score.value}
            | {"score_low": low, "score_high": high}
            | {key: trial.estimate(columns, mask).value for key, columns in others.items()}
        )
    return trial.table(pd.DataFrame(rows, pd.Index(labels, name="pattern")).astype({"views": "Int64"}))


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
    trial = Trial(pool, combiner, metric, views, nested)
    given = trial.views if lost is None else [lost] if isinstance(lost, str) else lost
    cases = list(dict.fromkeys([(), *((case,) if isinstance(case, str) else tuple(case) for case in given)]))
    trial.layout.check((view for case in cases for view in case), "lost")
    features = {case: trial.features(view for view in trial.views if view not in case) for case in cases}

    def answers(lesson: Lesson) -> dict[Any, Array]:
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
