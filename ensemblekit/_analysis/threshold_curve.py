"""`threshold_curve`: what each threshold on the positive class would give."""

import numpy as np
import pandas as pd

from ensemblekit._analysis.tables import Table, score_in_words
from ensemblekit._blend.blend import Blend
from ensemblekit._combiners.decisions.rules import positive_support
from ensemblekit._combiners.decisions.step import check_has_threshold
from ensemblekit._combiners.decisions.tuning import Tuner
from ensemblekit._data.outputs import LABELS, SCORES, presence
from ensemblekit._utils.arrays import take
from ensemblekit._utils.types import MetricLike

N_STEPS = 100


def threshold_curve(blend: Blend, metric: MetricLike | None = None) -> pd.DataFrame:
    """Score each threshold on the probability of the positive class, from the blend's out-of-fold probabilities.

    It shows how much the choice matters, and what it trades. The best score here is optimistic, as it is picked on the
    rows that score it. `compare` scores a tuned threshold fairly.

    Parameters
    ----------
    blend : Blend
        A blend of two classes, whose pool has the target.
    metric : str or scorer, optional
        A metric of labels. By default the blend's own if it is one, and otherwise `f1`.

    Returns
    -------
    DataFrame
        A row for each ``threshold``: every hundredth, every percentile of the probabilities, and the blend's own. Rows
        that reach it are predicted positive. The columns are

        - ``score``: the metric.
        - ``precision``, ``recall``: those of the positive class. Precision is NaN where no row is predicted positive.
        - ``flagged``: the share of the rows that are predicted positive.

    See Also
    --------
    blend : Tune the threshold with ``metric=``, or fix it with ``threshold=``.
    plot.threshold_curve : Draw this table.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"a": [0.1, 0.2, 0.4, 0.8]}, y=[0, 1, 0, 1])
    >>> ek.threshold_curve(ek.blend(pool, "mean")).loc[0.15].round(2).to_dict()
    {'score': 0.8, 'precision': 0.67, 'recall': 1.0, 'flagged': 0.75}
    """
    if not isinstance(blend, Blend):
        raise TypeError(f"Expected a Blend, not a {type(blend).__name__}. Make one with ek.blend(pool).")
    pool = blend.pool
    check_has_threshold(pool._predictions.n_classes)
    assert pool._positive is not None
    y = pool._require_target("threshold_curve")
    if metric is None:
        metric = blend.metric if blend.metric.needs is LABELS else "f1"
    metric = pool._resolve_metric(metric)
    if metric.needs is not LABELS:
        raise ValueError(f'No threshold changes {metric.name}. Give a metric of labels, such as "f1" or "cost".')

    column, _ = blend._column()
    rows = np.flatnonzero(presence(column) & pool._usable)
    if not len(rows):
        raise ValueError("No held-out row has a prediction, so no threshold can be scored. Hold out more rows.")
    column = column[rows]
    reads_scores = blend._fitted.output_kind is SCORES
    weights = take(pool.sample_weight, rows)
    groups = take(pool._metric_groups, rows)
    tuner = Tuner(metric, pool._encoding, reads_scores, column, y[rows], weights, groups)
    sorted_rows = tuner.sorted_rows(pool._positive)

    levels = np.arange(N_STEPS + 1) / N_STEPS
    percentiles = np.quantile(positive_support(column, pool._positive, reads_scores), levels, method="nearest")
    chosen = [blend.threshold] if blend.threshold is not None and np.isfinite(blend.threshold) else []
    thresholds = np.unique([*levels, *percentiles, *chosen])
    cuts = [sorted_rows.cut_at(threshold) for threshold in thresholds]
    losses = np.array([sorted_rows.loss(cut) for cut in cuts])
    flagged = sorted_rows.weight_above(cuts)
    totals = sorted_rows.weight_above([0])
    with np.errstate(invalid="ignore"):
        columns = {
            "score": np.where(np.isfinite(losses), -metric.sign * losses, np.nan) + 0.0,
            "precision": flagged[pool._positive] / flagged.sum(axis=0),
            "recall": flagged[pool._positive] / totals[pool._positive],
            "flagged": flagged.sum(axis=0) / totals.sum(),
        }
    table = Table(columns, index=pd.Index(thresholds, name="threshold"))
    table.attrs = {
        "metric": metric.name,
        "positive": pool.positive,
        "support": "score" if reads_scores else "probability",
        "threshold": blend.threshold,
        "notes": [
            f"{score_in_words(metric)}. The positive class is {pool.positive!r}.",
            "The best score here is optimistic; ek.compare scores a tuned threshold on other rows.",
        ],
    }
    return table
