"""Fixed rules that sort the members on each row. For classes they work on each class's support in turn."""

import numpy as np

from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array

ROUNDING = 1e-9  # shares of the weight that differ by less are equal


def _hidden(predictions: Array, present: Array | None) -> Array:
    """The predictions with NaN for absent members, which sorts last."""
    if present is None or present.all():
        return np.asarray(predictions, float)
    return np.where(present if predictions.ndim == 2 else present[..., None], predictions, np.nan)


def _ranked(predictions: Array, weights: Array | None, present: Array | None) -> tuple[Array, Array, Array | None]:
    """The values sorted along a last axis of members, how many are present, and their weights if these differ."""
    values = np.moveaxis(_hidden(predictions, present), 0, -1).copy()
    counts = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True)
    if weights is None or np.ptp(weights) == 0:
        values.sort()
        return values, counts, None
    order = values.argsort()
    values = np.take_along_axis(values, order, -1)
    return values, counts, np.where(np.isnan(values), 0, np.asarray(weights, float)[order])


@combiners.register("median")
def median(predictions: Array, weights: Array | None = None, present: Array | None = None) -> Array:
    """The weighted median of the members present, which a few wild ones cannot move (Kittler et al., 1998).

    Where the weight divides evenly between two values, it is their midpoint.

    >>> median(np.array([[1.0], [2.0], [900.0]]))
    array([2.])
    """
    values, counts, masses = _ranked(predictions, weights, present)
    if masses is None:
        low, high = (counts - 1) // 2, counts // 2
    else:
        reached = masses.cumsum(axis=-1)
        half = reached[..., -1:] / 2
        low, high = ((reached > half * (1 + side * ROUNDING)).argmax(axis=-1, keepdims=True) for side in (-1, 1))
    return (np.take_along_axis(values, low, -1) + np.take_along_axis(values, high, -1))[..., 0] / 2


@combiners.register("trimmed_mean")
def trimmed_mean(
    predictions: Array, weights: Array | None = None, present: Array | None = None, trim: float = 0.2
) -> Array:
    """The mean without the lowest and highest members (Kuncheva, Combining Pattern Classifiers, ch. 5).

    `trim` is the share of the members present that is cut from each end, rounded down to whole members as in SciPy.
    With weights, that same share of the weight is cut.

    >>> trimmed_mean(np.array([[-50.0], [1.0], [2.0], [6.0], [900.0]]))
    array([3.])
    """
    if not 0 <= trim < 0.5:
        raise ValueError(f'trim must be at least 0 and below 0.5, not {trim}. To keep just the middle, use "median".')
    values, counts, masses = _ranked(predictions, weights, present)
    cut = np.minimum((trim * counts + ROUNDING).astype(int), (counts - 1) // 2)
    if masses is None:
        places = np.arange(len(predictions))
        kept = (places >= cut) & (places < counts - cut)
    else:
        reached = masses.cumsum(axis=-1)
        total = reached[..., -1:]
        tail = total * cut / counts
        kept = np.diff(reached.clip(tail, total - tail), prepend=tail)
    return (np.where(kept > 0, values, 0) * kept).sum(axis=-1) / kept.sum(axis=-1)


@combiners.register("min")
def minimum(predictions: Array, present: Array | None = None) -> Array:
    """The lowest value of the members present: any one of them can veto a class (Kittler et al., 1998).

    >>> minimum(np.array([[[0.9, 0.1]], [[0.4, 0.6]]]))
    array([[0.4, 0.1]])
    """
    return np.fmin.reduce(_hidden(predictions, present))


@combiners.register("max")
def maximum(predictions: Array, present: Array | None = None) -> Array:
    """The highest value of the members present: the most confident one decides (Kittler et al., 1998).

    >>> maximum(np.array([[[0.9, 0.1]], [[0.4, 0.6]]]))
    array([[0.9, 0.6]])
    """
    return np.fmax.reduce(_hidden(predictions, present))
