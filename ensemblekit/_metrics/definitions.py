"""Metrics, each defined once, with how much every row sways it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ensemblekit._data.outputs import (
    LABELS,
    NUMBERS,
    PROBABILITIES,
    SCORES,
    OutputKind,
    as_codes,
    as_supports,
    kind_of_stack,
)
from ensemblekit._utils.arrays import Array, floored_log

FLOOR = float(np.finfo(float).eps)  # scikit-learn's floor on a probability under the logarithm

# A score, and a way to get its influence function: a value a row whose weighted mean is 0 and whose spread gives
# the score's standard error. It is computed only on demand, since searches call metrics in a loop.
Measured = tuple[float, Callable[[], Array] | None]


@dataclass(frozen=True)
class Metric:
    """A way to score one column of predictions. Call it with ``(y, predictions, sample_weight=None)``.

    `y` holds class positions or numbers; `predictions` holds supports, class positions or numbers, none absent.

    >>> METRICS["mae"](np.array([1.0, 2.0]), np.array([2.0, 5.0]))
    2.0
    """

    name: str
    definition: Callable[[Array, Array, Array | None], Measured]
    needs: OutputKind
    greater_is_better: bool
    n_classes: int = 0
    built_in: str | None = None  # the kit's own metric that prefers the same predictions; None for a scorer

    @property
    def sign(self) -> int:
        """1 if greater is better, else -1."""
        return 1 if self.greater_is_better else -1

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest score that it can give, as far as is known."""
        if self.name.startswith("neg_"):
            return -np.inf, 0
        if not self.built_in:
            return -np.inf, np.inf
        return -np.inf if self.name == "r2" else 0, 1 if self.greater_is_better else np.inf

    def measure(self, y: Array, predictions: Array, sample_weight: Array | None = None) -> Measured:
        """The score, NaN where undefined, and its influence function where one is known."""
        if len(y) == 0 or (sample_weight is not None and not sample_weight.any()):
            return np.nan, lambda: np.zeros(len(y))
        if self.needs is LABELS:
            predictions = as_codes(predictions)
        elif self.needs is not NUMBERS and kind_of_stack(predictions) is LABELS:
            predictions = as_supports(predictions, max(self.n_classes, int(y.max()) + 1, int(predictions.max()) + 1))
        return self.definition(y, predictions, sample_weight)

    def __call__(self, y: Array, predictions: Array, sample_weight: Array | None = None) -> float:
        return float(self.measure(y, predictions, sample_weight)[0])

    def loss(self, y: Array, predictions: Array, sample_weight: Array | None = None) -> float:
        """The score, signed so that lower is better; infinite where it is undefined."""
        score = self(y, predictions, sample_weight)
        return np.inf if np.isnan(score) else -self.sign * score


def _mean(values: Array, weights: Array | None) -> float:
    return float(values.mean() if weights is None else values @ weights / weights.sum())


def _mean_of_rows(values: Array, weights: Array | None) -> Measured:
    score = _mean(values, weights)
    return score, lambda: values - score


def _mean_of_parts(parts: list[Measured], n_rows: int) -> Measured:
    if not parts:
        return np.nan, lambda: np.zeros(n_rows)
    score = float(np.mean([score for score, _ in parts]))
    return score, lambda: sum((influence() for _, influence in parts if influence), np.zeros(n_rows)) / len(parts)


def _log_loss(y: Array, supports: Array, weights: Array | None) -> Measured:
    return _mean_of_rows(-floored_log(supports[np.arange(len(y)), y], FLOOR), weights)


def _brier(y: Array, supports: Array, weights: Array | None) -> Measured:
    squares = np.einsum("rc,rc->r", supports, supports) - 2 * supports[np.arange(len(y)), y] + 1
    return _mean_of_rows(squares / 2 if supports.shape[1] == 2 else squares, weights)


def _accuracy(y: Array, codes: Array, weights: Array | None) -> Measured:
    return _mean_of_rows(y == codes, weights)


def _balanced_accuracy(y: Array, codes: Array, weights: Array | None) -> Measured:
    right = y == codes
    totals = np.bincount(y, weights)
    seen = totals > 0
    divisors = np.where(seen, totals, np.inf)
    recalls = np.bincount(y, right if weights is None else right * weights) / divisors
    return recalls[seen].mean(), lambda: (right - recalls[y]) * (totals.sum() / seen.sum() / divisors)[y]


def f1(y: Array, codes: Array, weights: Array | None, n_classes: int = 0) -> Measured:
    size = max(n_classes, int(y.max()) + 1, int(codes.max()) + 1, 2)
    right = y == codes
    totals = np.bincount(y, weights, size) + np.bincount(codes, weights, size)
    counted = np.arange(2) == 1 if size == 2 else totals > 0
    divisors = np.where(totals > 0, totals, np.inf)
    scores = 2 * np.bincount(y, right if weights is None else right * weights, size) / divisors

    def influence() -> Array:
        scale = counted * totals.sum() / 2 / divisors / counted.sum()
        return (2 * right - scores[y]) * scale[y] - (scores * scale)[codes]

    return scores[counted].mean(), influence


def _tallies(positive: Array, scores: Array, weights: Array | None) -> tuple[Array, Array, Callable[[], Array]]:
    """The share of all weight that positive and negative rows have at each distinct score, and each row's level."""
    order = np.argsort(scores)
    ranked, hits = scores[order], positive[order]
    levels = np.cumsum(np.concatenate([[False], ranked[1:] != ranked[:-1]]))
    shares = 1 / len(order) if weights is None else weights[order] / weights.sum()

    def level_of_rows() -> Array:
        unsorted = np.empty_like(levels)
        unsorted[order] = levels
        return unsorted

    return np.bincount(levels, hits * shares), np.bincount(levels, ~hits * shares), level_of_rows


def _binary_auc(positive: Array, scores: Array, weights: Array | None) -> Measured:
    hits, misses, level_of_rows = _tallies(positive, scores, weights)
    beaten = (np.cumsum(misses) - misses / 2) / misses.sum()
    auc = float(hits @ beaten / hits.sum())

    def influence() -> Array:  # DeLong's placement values
        level, beating = level_of_rows(), 1 - (np.cumsum(hits) - hits / 2) / hits.sum()
        return np.where(positive, (beaten[level] - auc) / hits.sum(), (beating[level] - auc) / misses.sum())

    return auc, influence


def _binary_average_precision(positive: Array, scores: Array, weights: Array | None) -> Measured:
    hits, misses, level_of_rows = _tallies(positive, scores, weights)
    flagged = np.maximum(np.cumsum((hits + misses)[::-1])[::-1], 1e-300)
    precision = np.cumsum(hits[::-1])[::-1] / flagged
    score = float(hits @ precision / hits.sum())

    def influence() -> Array:  # a row also moves the precision at every lower threshold
        level, pull = level_of_rows(), hits / flagged
        return (
            positive * (precision - score + np.cumsum(pull))[level] - np.cumsum(pull * precision)[level]
        ) / hits.sum()

    return score, influence


def _one_against_rest(binary: Callable[..., Measured], y: Array, supports: Array, weights: Array | None) -> Measured:
    seen = np.flatnonzero(np.bincount(y, weights))
    classes = [] if len(seen) < 2 else [1] if supports.shape[1] == 2 else list(seen)
    return _mean_of_parts([binary(y == c, supports[:, c], weights) for c in classes], len(y))


def _rmse(y: Array, numbers: Array, weights: Array | None) -> Measured:
    squares = (numbers - y) ** 2
    score = _mean(squares, weights) ** 0.5
    return score, lambda: (squares - score**2) / (2 * score or 1)


def _mae(y: Array, numbers: Array, weights: Array | None) -> Measured:
    return _mean_of_rows(np.abs(numbers - y), weights)


def _r2(y: Array, numbers: Array, weights: Array | None) -> Measured:
    squares, spread = (numbers - y) ** 2, (y - _mean(y, weights)) ** 2
    variance = _mean(spread, weights) or np.nan
    unexplained = _mean(squares, weights) / variance
    return 1 - unexplained, lambda: (unexplained * spread - squares) / variance


METRICS = {
    metric.name: replace(metric, built_in=metric.name)
    for metric in [
        Metric("log_loss", _log_loss, PROBABILITIES, False),
        Metric("brier", _brier, PROBABILITIES, False),
        Metric("accuracy", _accuracy, LABELS, True),
        Metric("balanced_accuracy", _balanced_accuracy, LABELS, True),
        Metric("f1", f1, LABELS, True),
        Metric("roc_auc", partial(_one_against_rest, _binary_auc), SCORES, True),
        Metric("average_precision", partial(_one_against_rest, _binary_average_precision), SCORES, True),
        Metric("rmse", _rmse, NUMBERS, False),
        Metric("mae", _mae, NUMBERS, False),
        Metric("r2", _r2, NUMBERS, True),
    ]
}

DEFAULT_METRICS = {NUMBERS: "rmse", LABELS: "accuracy", PROBABILITIES: "log_loss", SCORES: "roc_auc"}


def metrics_for(n_classes: int) -> list[str]:
    """The names of the metrics for so many classes; 0 is regression."""
    return [name for name, metric in METRICS.items() if (metric.needs is not NUMBERS) == bool(n_classes)]
