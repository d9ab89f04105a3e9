"""The constant that is predicted where a subset of the members has no prediction, or nothing to be fitted on."""

import numpy as np

from ensemblekit._combiners.decisions.step import is_tuned
from ensemblekit._data.predictions import Predictions
from ensemblekit._metrics.metric import Metric
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import Array, Rows, take


def constant_prediction(y: Array, sample_weight: Array | None, n_classes: int) -> Array:
    """The prediction without any member: the class frequencies, or the mean of the target."""
    if sample_weight is not None and not sample_weight.any():
        sample_weight = None
    if not n_classes:
        return np.average(y, weights=sample_weight)
    # Half a row is added to each class, so that a class without rows stays possible.
    row_weight = 1 if sample_weight is None else sample_weight.mean()
    totals = np.bincount(y, sample_weight, n_classes) + 0.5 * row_weight
    return totals / totals.sum()


def fit_prior(pool: Pool, rows: Rows, metric: Metric) -> Array:
    """The constant prediction from these training rows, as a column of one row in the form that the metric reads."""
    y = pool._require_target("Scoring")
    n_classes = pool._predictions.n_classes
    constant = constant_prediction(y[rows], take(pool.sample_weight, rows), n_classes)
    if not n_classes:
        return np.array([constant])
    column = metric.needs.convert(np.array([constant]), n_classes)
    if is_tuned(pool, metric, threshold=None):  # the members get no credit for what tuning alone achieves
        y = y[rows]
        weights = take(pool.sample_weight, rows)
        groups = take(pool._metric_groups, rows)
        commonest_first = np.argsort(-constant, kind="stable")
        column[0] = min(commonest_first, key=lambda label: metric.loss(y, np.full(len(y), label), weights, groups))
    return column


def trainable_rows(predictions: Predictions, sample_weight: Array | None) -> Array:
    """A mask of the rows that have a prediction and a positive weight."""
    if sample_weight is None:
        return predictions.covered
    return predictions.covered & (sample_weight > 0)
