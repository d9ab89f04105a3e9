"""Metrics of labels. They take positions in `classes`."""

from collections.abc import Callable

import numpy as np

from ensemblekit._metrics.builtin.shared import SHARE, Result, mean, mean_of_rows, result
from ensemblekit._metrics.registry import metrics
from ensemblekit._utils.arrays import Array

# A ratio for one class: the coefficients of its numerator and denominator on the weight of the rows that are rightly
# called that class, that belong to it, that are called it, and of all rows.
Ratio = tuple[tuple[int, ...], tuple[int, ...]]
F1: Ratio = (2, 0, 0, 0), (0, 1, 1, 0)
PRECISION: Ratio = (1, 0, 0, 0), (0, 0, 1, 0)
RECALL: Ratio = (1, 0, 0, 0), (0, 1, 0, 0)
SPECIFICITY: Ratio = (1, -1, -1, 1), (0, -1, 0, 1)


def _class_totals(y: Array, codes: Array, weights: Array | None, classes: Array | None) -> Array:
    """The four totals that a `Ratio` reads, of shape (4, classes)."""
    n_classes = max(int(y.max()) + 1, int(codes.max()) + 1, 2) if classes is None else len(classes)
    correct = y == codes
    if weights is not None:
        correct = correct * weights
    true = np.bincount(y, weights, n_classes)
    called = np.bincount(codes, weights, n_classes)
    return np.array([np.bincount(y, correct, n_classes), true, called, np.full(n_classes, true.sum())])


def _influence(slopes: Array, totals: Array, y: Array, codes: Array) -> Array:
    """The rows' influence values, from a score's derivatives by the totals."""
    return ((y == codes) * slopes[0, y] + slopes[1, y] + slopes[2, codes] + slopes[3].sum()) * totals[3, 0]


def _mean_ratio(
    ratio: Ratio, y: Array, codes: Array, weights: Array | None, classes: Array | None, positive: int | None
) -> tuple[float, Callable[[], Array]]:
    """The ratio of the positive class of two, or its mean over the classes that occur. 0 / 0 is 0."""
    totals = _class_totals(y, codes, weights, classes)
    numerators, denominators = np.array(ratio) @ totals
    divisors = np.where(denominators > 0, denominators, np.inf)
    scores = numerators / divisors
    counted = totals[1] + totals[2] > 0
    if len(scores) == 2:
        counted = np.arange(2) == positive

    def influence() -> Array:
        above, below = np.array(ratio)[..., None]
        slopes = (above - scores * below) / divisors * counted / counted.sum()
        return _influence(slopes, totals, y, codes)

    return scores[counted].mean(), influence


@metrics.register(
    "accuracy", needs="labels", greater_is_better=True, tasks="classification", takes_codes=True, bounds=SHARE
)
def accuracy(y: Array, codes: Array, sample_weight: Array | None = None, with_influence: bool = False) -> Result:
    """The share of rows that are right."""
    return mean_of_rows(y == codes, sample_weight, with_influence)


@metrics.register(
    "balanced_accuracy", needs="labels", greater_is_better=True, tasks="classification", takes_codes=True, bounds=SHARE
)
def balanced_accuracy(
    y: Array, codes: Array, sample_weight: Array | None = None, with_influence: bool = False
) -> Result:
    """The mean of the classes' recalls."""
    correct = y == codes
    totals = np.bincount(y, sample_weight)
    seen = totals > 0
    divisors = np.where(seen, totals, np.inf)
    recalls = np.bincount(y, correct if sample_weight is None else correct * sample_weight) / divisors

    def influence() -> Array:
        scale = totals.sum() / seen.sum() / divisors
        return (correct - recalls[y]) * scale[y]

    return result(recalls[seen].mean(), influence, with_influence)


@metrics.register("f1", needs="labels", greater_is_better=True, tasks="classification", takes_codes=True, bounds=SHARE)
def f1(
    y: Array,
    codes: Array,
    sample_weight: Array | None = None,
    classes: Array | None = None,
    positive: int | None = 1,
    with_influence: bool = False,
) -> Result:
    """The F1 of the positive class; of many classes, their mean."""
    return result(*_mean_ratio(F1, y, codes, sample_weight, classes, positive), with_influence)


@metrics.register(
    "precision", needs="labels", greater_is_better=True, tasks="classification", takes_codes=True, bounds=SHARE
)
def precision(
    y: Array,
    codes: Array,
    sample_weight: Array | None = None,
    classes: Array | None = None,
    positive: int | None = 1,
    with_influence: bool = False,
) -> Result:
    """The share of the rows called positive that are; of many classes, their mean."""
    return result(*_mean_ratio(PRECISION, y, codes, sample_weight, classes, positive), with_influence)


@metrics.register(
    "recall", needs="labels", greater_is_better=True, tasks="classification", takes_codes=True, bounds=SHARE
)
def recall(
    y: Array,
    codes: Array,
    sample_weight: Array | None = None,
    classes: Array | None = None,
    positive: int | None = 1,
    with_influence: bool = False,
) -> Result:
    """The share of the positive rows that are found; of many classes, their mean."""
    return result(*_mean_ratio(RECALL, y, codes, sample_weight, classes, positive), with_influence)


@metrics.register(
    "specificity", needs="labels", greater_is_better=True, tasks="classification", takes_codes=True, bounds=SHARE
)
def specificity(
    y: Array,
    codes: Array,
    sample_weight: Array | None = None,
    classes: Array | None = None,
    positive: int | None = 1,
    with_influence: bool = False,
) -> Result:
    """The share of the negative rows that are called so; of many classes, their mean."""
    return result(*_mean_ratio(SPECIFICITY, y, codes, sample_weight, classes, positive), with_influence)


@metrics.register(
    "mcc", needs="labels", greater_is_better=True, tasks="classification", takes_codes=True, bounds=(-1, 1)
)
def mcc(
    y: Array,
    codes: Array,
    sample_weight: Array | None = None,
    classes: Array | None = None,
    with_influence: bool = False,
) -> Result:
    """The Matthews correlation coefficient, which is 0 if the truth or the prediction is constant."""
    totals = _class_totals(y, codes, sample_weight, classes)
    right, true, called = totals[:3] / totals[3]
    if min(np.count_nonzero(true), np.count_nonzero(called)) < 2:
        return result(0.0, lambda: np.zeros(len(y)), with_influence)
    true_spread = 1 - true @ true
    called_spread = 1 - called @ called
    scale = (true_spread * called_spread) ** 0.5
    score = (right.sum() - true @ called) / scale

    def influence() -> Array:
        by_true = score * true / true_spread - called / scale
        by_called = score * called / called_spread - true / scale
        values = (y == codes) / scale + by_true[y] + by_called[codes]
        return values - mean(values, sample_weight)

    return result(score, influence, with_influence)


@metrics.register("qwk", needs="labels", greater_is_better=True, takes_codes=True, bounds=(-1, 1))
def qwk(
    y: Array,
    codes: Array,
    sample_weight: Array | None = None,
    classes: Array | None = None,
    with_influence: bool = False,
) -> Result:
    """Cohen's kappa with quadratic weights, for grades. Neighbouring classes are one step apart."""
    if classes is not None and classes.dtype.kind in "iuf":  # numbers have their own order
        steps = classes.argsort().argsort()
        y = steps[y]
        codes = steps[codes]
    centre = mean(y, sample_weight)
    true = y - centre
    called = codes - centre
    squares = (called - true) ** 2
    called_mean = mean(called, sample_weight)
    by_chance = mean(true**2 + called**2, sample_weight)
    if by_chance < 1e-20:
        by_chance = np.nan
    disagreement = mean(squares, sample_weight) / by_chance

    def influence() -> Array:
        return (disagreement * (true**2 + called**2 - 2 * called_mean * true) - squares) / by_chance

    return result(1 - disagreement, influence, with_influence)
