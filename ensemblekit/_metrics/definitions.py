"""The built-in metrics, each defined once together with its influence function."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES, SCORES
from ensemblekit._metrics.metric import Definition, Measured, Metric
from ensemblekit._utils.arrays import Array, floored_log

FLOOR = float(np.finfo(float).eps)  # scikit-learn's floor on a probability under the logarithm


def _mean(values: Array, weights: Array | None) -> float:
    if weights is None:
        return float(values.mean())
    return float(values @ weights / weights.sum())


def _mean_of_rows(values: Array, weights: Array | None) -> Measured:
    score = _mean(values, weights)
    return score, lambda: values - score


def _class_totals(y: Array, mask: Array, weights: Array | None, n_classes: int = 0) -> Array:
    """The weight of each class's rows within the mask."""
    if weights is not None:
        mask = mask * weights
    return np.bincount(y, mask, n_classes)


def _log_loss(y: Array, proba: Array, weights: Array | None) -> Measured:
    return _mean_of_rows(-floored_log(proba[np.arange(len(y)), y], FLOOR), weights)


def _brier(y: Array, proba: Array, weights: Array | None) -> Measured:
    squares = np.einsum("rc,rc->r", proba, proba) - 2 * proba[np.arange(len(y)), y] + 1
    if proba.shape[1] == 2:  # as in scikit-learn, which counts one class of two
        squares /= 2
    return _mean_of_rows(squares, weights)


def _accuracy(y: Array, codes: Array, weights: Array | None) -> Measured:
    return _mean_of_rows(y == codes, weights)


def _balanced_accuracy(y: Array, codes: Array, weights: Array | None) -> Measured:
    correct = y == codes
    totals = np.bincount(y, weights)
    seen = totals > 0
    divisors = np.where(seen, totals, np.inf)
    recalls = _class_totals(y, correct, weights) / divisors

    def influence() -> Array:
        scale = totals.sum() / seen.sum() / divisors
        return (correct - recalls[y]) * scale[y]

    return recalls[seen].mean(), influence


def f1(y: Array, codes: Array, weights: Array | None, n_classes: int = 0) -> Measured:
    """The F1 of the last of two classes, or the mean over more."""
    n_classes = max(n_classes, int(y.max()) + 1, int(codes.max()) + 1, 2)
    correct = y == codes
    totals = np.bincount(y, weights, n_classes) + np.bincount(codes, weights, n_classes)
    counted = np.array([False, True]) if n_classes == 2 else totals > 0
    divisors = np.where(totals > 0, totals, np.inf)
    scores = 2 * _class_totals(y, correct, weights, n_classes) / divisors

    def influence() -> Array:
        scale = counted * totals.sum() / 2 / divisors / counted.sum()
        return (2 * correct - scores[y]) * scale[y] - (scores * scale)[codes]

    return scores[counted].mean(), influence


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


def _binary_auc(positive: Array, scores: Array, weights: Array | None) -> Measured:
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


def _binary_average_precision(positive: Array, scores: Array, weights: Array | None) -> Measured:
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


def _one_vs_rest(binary: Definition, y: Array, supports: Array, weights: Array | None) -> Measured:
    """A ranking metric of the last of two classes, or its mean over the classes that occur."""
    classes = np.flatnonzero(np.bincount(y, weights))
    if len(classes) < 2:
        return np.nan, lambda: np.zeros(len(y))
    if supports.shape[1] == 2:
        classes = classes[1:]
    scores, influences = zip(*(binary(y == label, supports[:, label], weights) for label in classes))
    return float(
        np.mean(scores)
    ), lambda: sum((influence() for influence in influences), np.zeros(len(y))) / len(classes)


def _rmse(y: Array, numbers: Array, weights: Array | None) -> Measured:
    squares = (numbers - y) ** 2
    score = _mean(squares, weights) ** 0.5
    return score, lambda: (squares - score**2) / (2 * score or 1)


def _mae(y: Array, numbers: Array, weights: Array | None) -> Measured:
    return _mean_of_rows(np.abs(numbers - y), weights)


def _r2(y: Array, numbers: Array, weights: Array | None) -> Measured:
    squares = (numbers - y) ** 2
    deviations = (y - _mean(y, weights)) ** 2
    variance = _mean(deviations, weights) or np.nan
    unexplained = _mean(squares, weights) / variance
    return 1 - unexplained, lambda: (unexplained * deviations - squares) / variance


METRICS = {
    metric.name: replace(metric, built_in=metric.name)
    for metric in [
        Metric("log_loss", _log_loss, PROBABILITIES, greater_is_better=False),
        Metric("brier", _brier, PROBABILITIES, greater_is_better=False),
        Metric("accuracy", _accuracy, LABELS, greater_is_better=True),
        Metric("balanced_accuracy", _balanced_accuracy, LABELS, greater_is_better=True),
        Metric("f1", f1, LABELS, greater_is_better=True),
        Metric("roc_auc", partial(_one_vs_rest, _binary_auc), SCORES, greater_is_better=True),
        Metric("average_precision", partial(_one_vs_rest, _binary_average_precision), SCORES, greater_is_better=True),
        Metric("rmse", _rmse, NUMBERS, greater_is_better=False),
        Metric("mae", _mae, NUMBERS, greater_is_better=False),
        Metric("r2", _r2, NUMBERS, greater_is_better=True),
    ]
}
DEFAULT_METRICS = {NUMBERS: "rmse", LABELS: "accuracy", PROBABILITIES: "log_loss", SCORES: "roc_auc"}


def metrics_for(n_classes: int) -> list[str]:
    """The names of the metrics for so many classes. 0 is regression."""
    is_regression = n_classes == 0
    return [name for name, metric in METRICS.items() if (metric.needs is NUMBERS) == is_regression]
