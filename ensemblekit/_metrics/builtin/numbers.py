"""Metrics of numbers."""

import numpy as np
from scipy.special import xlogy

from ensemblekit._metrics.builtin.shared import NON_NEGATIVE, Result, mean, mean_of_rows, result
from ensemblekit._metrics.registry import metrics
from ensemblekit._utils.arrays import Array


@metrics.register("rmse", needs="numbers", greater_is_better=False, bounds=NON_NEGATIVE)
def rmse(y: Array, prediction: Array, sample_weight: Array | None = None, with_influence: bool = False) -> Result:
    """The root of the mean squared error."""
    squares = (prediction - y) ** 2
    score = mean(squares, sample_weight) ** 0.5
    return result(score, lambda: (squares - score**2) / (2 * score or 1), with_influence)


@metrics.register("mae", needs="numbers", greater_is_better=False, bounds=NON_NEGATIVE)
def mae(y: Array, prediction: Array, sample_weight: Array | None = None, with_influence: bool = False) -> Result:
    """The mean absolute error."""
    return mean_of_rows(np.abs(prediction - y), sample_weight, with_influence)


@metrics.register("r2", needs="numbers", greater_is_better=True, bounds=(-np.inf, 1))
def r2(y: Array, prediction: Array, sample_weight: Array | None = None, with_influence: bool = False) -> Result:
    """The share of the target's variance that is explained."""
    squares = (prediction - y) ** 2
    deviations = (y - mean(y, sample_weight)) ** 2
    variance = mean(deviations, sample_weight) or np.nan
    unexplained = mean(squares, sample_weight) / variance
    return result(1 - unexplained, lambda: (unexplained * deviations - squares) / variance, with_influence)


@metrics.register("rmsle", needs="numbers", greater_is_better=False, bounds=NON_NEGATIVE)
def rmsle(y: Array, prediction: Array, sample_weight: Array | None = None, with_influence: bool = False) -> Result:
    """The root of the mean squared error of log(1 + value)."""
    for what, values in (("target", y), ("prediction", prediction)):
        if values.min() <= -1:
            raise ValueError(f"each {what} must be above -1, but one is {values.min():.4g}.")
    return rmse(np.log1p(y), np.log1p(prediction), sample_weight, with_influence)


@metrics.register("mape", needs="numbers", greater_is_better=False, bounds=NON_NEGATIVE)
def mape(y: Array, prediction: Array, sample_weight: Array | None = None, with_influence: bool = False) -> Result:
    """The mean absolute error as a share of the target, so that 0.1 is 10%."""
    sizes = np.maximum(np.abs(y), np.finfo(float).eps)  # as in scikit-learn
    return mean_of_rows(np.abs(prediction - y) / sizes, sample_weight, with_influence)


@metrics.register("poisson", needs="numbers", greater_is_better=False, bounds=NON_NEGATIVE)
def poisson(y: Array, prediction: Array, sample_weight: Array | None = None, with_influence: bool = False) -> Result:
    """The mean Poisson deviance, for counts."""
    if y.min() < 0:
        raise ValueError(f"each target must be 0 or more, but one is {y.min():.4g}.")
    if prediction.min() <= 0:
        raise ValueError(f"each prediction must be above 0, but one is {prediction.min():.4g}.")
    return mean_of_rows(2 * (xlogy(y, y / prediction) - y + prediction), sample_weight, with_influence)


@metrics.register("pinball", needs="numbers", greater_is_better=False, bounds=NON_NEGATIVE)
def pinball(
    y: Array, prediction: Array, sample_weight: Array | None = None, with_influence: bool = False, quantile: float = 0.5
) -> Result:
    """The mean pinball loss, which is least for the target's `quantile`."""
    if not 0 <= quantile <= 1:
        raise ValueError(f"quantile must be between 0 and 1, not {quantile!r}.")
    errors = y - prediction
    return mean_of_rows(errors * (quantile - (errors < 0)), sample_weight, with_influence)
