"""Who has which views, how well each kind of row is served, and what losing a view would cost."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._analysis.views.layout import in_words
from ensemblekit._analysis.views.scorer import FoldData, ViewScorer
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, pattern_ids

FEWEST_ROWS = 10  # for an interval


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
    trial = ViewScorer(pool, combiner, metric, views, nested)
    X = trial.features(trial.views)

    def answers(lesson: FoldData) -> dict[str, Array]:
        fits = {"fused": trial.fit(lesson, trial.views, X), "prior": None}
        return {key: trial.answer(lesson, fitted, lesson.given, lesson.step.test, X) for key, fitted in fits.items()}

    others = trial.held_out(answers)
    fused = others.pop("fused")
    if trial.layout.early:
        others["early"] = trial.filled(trial.early(), others["prior"])
    present = trial.layout.present()
    patterns = pattern_ids(present)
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
