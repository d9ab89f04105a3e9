"""Rough seconds on one core, as ``[fixed, for each row]``, for the `fit_seconds` of combiners."""

import numpy as np

from ensemblekit._data.outputs import LABELS, SCORES
from ensemblekit._metrics.metric import Metric
from ensemblekit._utils.arrays import Array


def reading_seconds(n_members: float, width: int) -> Array:
    """To copy the members' predictions, which have `width` numbers a row."""
    return np.array([1e-4 + 1.5e-5 * n_members, 2e-9 * n_members * width])


def scoring_seconds(width: int, metric: Metric) -> Array:
    """To score one column."""
    if not metric.built_in:
        return np.array([2e-3, 2e-7])
    if metric.needs is SCORES:
        return np.array([3e-4, 5e-8 * width])
    return np.array([1e-4, 2e-8])


def candidate_seconds(width: int, metric: Metric) -> Array:
    """To score one more member in a mixture, which built-in metrics do by updating sums."""
    if not metric.built_in:
        return np.array([1e-3, 1e-7])
    if metric.needs is SCORES:
        return np.array([2e-5, 1e-8 * width])
    if metric.needs is LABELS:
        return np.array([2e-6, 2e-10 * width])
    return np.array([2e-6, 4e-10])


def tuning_seconds(width: int, metric: Metric) -> Array:
    """To tune a decision. Cuts sort the rows once, and the factors of many classes read them for every try."""
    n_tries = 60 * max(width - 1, 2) / 2
    one_try = scoring_seconds(width, metric)
    if width <= 2:
        return np.array([n_tries * one_try[0], 2e-7])
    return n_tries * (one_try + np.array([0, 5e-9 * width]))


def stacking_seconds(n_members: float, width: int) -> Array:
    """To fit a linear stack. It is assumed for a combiner that gives no estimate."""
    return np.array([0.03, 5e-7 * n_members * width])
