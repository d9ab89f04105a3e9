"""What the built-in metrics share."""

from collections.abc import Callable

import numpy as np

from ensemblekit._metrics.metric import Measured
from ensemblekit._utils.arrays import Array

Result = float | Measured
NON_NEGATIVE = (0, np.inf)
SHARE = (0, 1)


def result(score: float, influence: Callable[[], Array], with_influence: bool) -> Result:
    if with_influence:
        return score, influence
    return float(score)


def mean(values: Array, weights: Array | None) -> float:
    if weights is None:
        return float(values.mean())
    return float(values @ weights / weights.sum())


def mean_of_rows(values: Array, weights: Array | None, with_influence: bool) -> Result:
    score = mean(values, weights)
    return result(score, lambda: values - score, with_influence)
