"""How many members are enough?"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import AdaBoostClassifier
from sklearn.utils.validation import check_is_fitted

from ensemblekit._analysis.tables import Table, score_in_words
from ensemblekit._data.classes import encode_labels
from ensemblekit._data.outputs import as_supports, presence
from ensemblekit._members.boosters import library_of, stages
from ensemblekit._members.inspection import final_step
from ensemblekit._members.sklearn_ensembles import member_weights_of, transformed
from ensemblekit._members.training_rows import check_not_training_rows
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._metrics.scorers import get_metric
from ensemblekit._pool.from_ensemble import EvaluationData
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array


def size_curve(
    ensemble: Any,
    X: Any = None,
    y: Any = None,
    metric: Any = None,
    sample_weight: Any = None,
    out_of_bag: bool | None = None,
) -> pd.DataFrame:
    """The held-out score of the first 1, 2, ... members or boosting rounds, without fitting any of them again.

    Parameters
    ----------
    ensemble
        A pool, whose members are averaged in their order; anything that `Pool.from_ensemble` opens; or fitted
        gradient boosting of scikit-learn, LightGBM or XGBoost. A fitted model may end a pipeline.
    X, y, sample_weight, out_of_bag
        For a fitted model, as in `Pool.from_ensemble`: new rows, or the training rows of a forest or bagger.
    metric : str or scorer, optional
        By default `log_loss`, `rmse`, or `accuracy` where members vote, as in AdaBoost.

    Returns
    -------
    DataFrame
        A row for each ``size``, with the columns

        - ``score``: that of the ensemble cut off at this size.
        - ``rows``: how many rows it was scored on. Out of bag, small ensembles do not yet cover them all.

    Examples
    --------
    >>> pool = Pool.from_predictions({"a": [3.5, 4.5], "b": [0.5, 1.5], "c": [0.5, 1.5]}, y=[1.5, 2.5])
    >>> size_curve(pool, metric="mae")["score"].tolist()
    [2.0, 0.5, 0.0]
    """
    notes = []
    if isinstance(ensemble, Pool) != (X is None) or (X is None) != (y is None):
        raise ValueError(
            "Give a pool alone, such as blend.pool or model.pool_, or a fitted ensemble with X and y to score it on."
        )
    if isinstance(ensemble, Pool) and (sample_weight is not None or out_of_bag is not None):
        raise ValueError("A pool has its own row weights and split. Leave out sample_weight and out_of_bag.")
    if library_of(model := final_step(ensemble)):
        evaluator, columns = _rounds(ensemble, X, y, metric, sample_weight, out_of_bag)
    else:
        if isinstance(ensemble, Pool):
            pool, weights = ensemble, np.ones(len(ensemble.names))
        else:
            pool = Pool.from_ensemble(ensemble, X, y, sample_weight=sample_weight, out_of_bag=out_of_bag)
            weights = member_weights_of(model)
        evaluator = ScoreEvaluator(
            pool._resolve_metric(metric), pool._require_target("size_curve"), pool.sample_weight, pool.folds
        )
        columns = _running_means(pool, weights)
        if pool.out_of_bag:
            notes.append(
                "Out of bag, a row has only the members that left it out, so each size does better on new rows."
            )
    scored = [(evaluator.score(column, rows := evaluator.covered(column)), int(rows.sum())) for column in columns]
    table = Table(scored, pd.RangeIndex(1, len(scored) + 1, name="size"), ["score", "rows"])
    table.attrs = {
        "metric": evaluator.metric.name,
        "notes": [f"{score_in_words(evaluator.metric)}.", *notes],
    }
    return table


def _running_means(pool: Pool, weights: Array) -> Iterator[Array]:
    n_rows, n_classes = len(pool.index), pool._predictions.n_classes
    sums, totals = np.zeros((n_rows, n_classes) if n_classes else n_rows), np.zeros(n_rows)
    for column, weight in zip(pool._predictions.columns.values(), weights):
        sums += weight * np.nan_to_num(as_supports(column, n_classes))
        totals += weight * presence(column)
        yield (sums.T / np.where(totals > 0, totals, np.nan)).T


def _rounds(
    fitted: Any, X: Any, y: Any, metric: Any, sample_weight: Any, out_of_bag: bool | None
) -> tuple[ScoreEvaluator, Iterator[Array]]:
    check_is_fitted(booster := final_step(fitted))
    shown = EvaluationData.to(fitted, X, y, sample_weight=sample_weight)
    assert shown.y is not None and shown.target is not None
    if out_of_bag:
        raise ValueError("In boosting, later rounds learn from every row, so none is out of bag. Give new rows.")
    if out_of_bag is None:
        check_not_training_rows(fitted, shown.X, shown.y)
    classes, columns = shown.labels.classes, stages(booster, transformed(fitted, shown.X))
    default = "rmse" if classes is None else "accuracy" if isinstance(booster, AdaBoostClassifier) else "log_loss"
    if classes is not None and len(classes) > len(booster.classes_):
        spread = np.eye(len(classes))[encode_labels(booster.classes_, classes, "The booster")]
        columns = (column @ spread for column in columns)
    return ScoreEvaluator(
        get_metric(default if metric is None else metric, classes), shown.target, shown.sample_weight
    ), columns
