"""Metrics of how well the rows are ranked."""

from collections.abc import Callable

import numpy as np

from ensemblekit._metrics.builtin.shared import SHARE, Result, result
from ensemblekit._metrics.registry import metrics
from ensemblekit._utils.arrays import Array

Ranked = tuple[float, Callable[[], Array]]


def _shares_by_score(positive: Array, scores: Array, weights: Array | None) -> tuple[Array, Array, Callable[[], Array]]:
    """The shares of all weight that positive and negative rows have at each distinct score, lowest first.

    The function that comes third gives the position of each row's score among those.
    """
    order = np.argsort(scores)
    sorted_scores = scores[order]
    sorted_positive = positive[order]
    levels = np.cumsum(np.concatenate([[False], sorted_scores[1:] != sorted_scores[:-1]]))
    shares = 1 / len(order) if weights is None else weights[order] / weights.sum()

    def level_of_rows() -> Array:
        unsorted = np.empty_like(levels)
        unsorted[order] = levels
        return unsorted

    return np.bincount(levels, sorted_positive * shares), np.bincount(levels, ~sorted_positive * shares), level_of_rows


def _binary_auc(positive: Array, scores: Array, weights: Array | None) -> Ranked:
    positives, negatives, level_of_rows = _shares_by_score(positive, scores, weights)
    negatives_below = (np.cumsum(negatives) - negatives / 2) / negatives.sum()
    auc = float(positives @ negatives_below / positives.sum())

    def influence() -> Array:  # DeLong's placement values
        level = level_of_rows()
        positives_above = 1 - (np.cumsum(positives) - positives / 2) / positives.sum()
        if_positive = (negatives_below[level] - auc) / positives.sum()
        if_negative = (positives_above[level] - auc) / negatives.sum()
        return np.where(positive, if_positive, if_negative)

    return auc, influence


def _binary_average_precision(positive: Array, scores: Array, weights: Array | None) -> Ranked:
    positives, negatives, level_of_rows = _shares_by_score(positive, scores, weights)
    flagged = np.maximum(np.cumsum((positives + negatives)[::-1])[::-1], 1e-300)
    precision = np.cumsum(positives[::-1])[::-1] / flagged
    score = float(positives @ precision / positives.sum())

    def influence() -> Array:  # a row also moves the precision at every lower threshold
        level = level_of_rows()
        leverage = positives / flagged
        as_positive = positive * (precision - score + np.cumsum(leverage))[level]
        as_flagged = np.cumsum(leverage * precision)[level]
        return (as_positive - as_flagged) / positives.sum()

    return score, influence


def _one_vs_rest(
    binary: Callable[..., Ranked], y: Array, supports: Array, weights: Array | None, positive: int
) -> Ranked:
    """A ranking metric of the positive class of two, or its mean over the classes that occur."""
    classes = np.flatnonzero(np.bincount(y, weights))
    if len(classes) < 2:
        return np.nan, lambda: np.zeros(len(y))
    if supports.shape[1] == 2:
        classes = classes[[positive]]
    scores, influences = zip(*(binary(y == label, supports[:, label], weights) for label in classes))

    def influence() -> Array:
        return sum((of_class() for of_class in influences), np.zeros(len(y))) / len(classes)

    return float(np.mean(scores)), influence


@metrics.register(
    "roc_auc", needs="ranks", greater_is_better=True, tasks="classification", takes_codes=True, bounds=SHARE
)
def roc_auc(
    y: Array, supports: Array, sample_weight: Array | None = None, positive: int = 1, with_influence: bool = False
) -> Result:
    """The area under the ROC curve; of many classes, the mean of each against the rest."""
    return result(*_one_vs_rest(_binary_auc, y, supports, sample_weight, positive), with_influence)


@metrics.register(
    "average_precision", needs="ranks", greater_is_better=True, tasks="classification", takes_codes=True, bounds=SHARE
)
def average_precision(
    y: Array, supports: Array, sample_weight: Array | None = None, positive: int = 1, with_influence: bool = False
) -> Result:
    """The average precision of the positive class; of many classes, their mean."""
    return result(*_one_vs_rest(_binary_average_precision, y, supports, sample_weight, positive), with_influence)
