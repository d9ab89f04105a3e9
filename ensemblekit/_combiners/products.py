"""Fixed rules that multiply. They add logarithms above a floor, so neither a zero nor 900 members wipe out a row."""

import numpy as np
from scipy.special import expit, softmax

from ensemblekit._combiners.voting import mean
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, floored_log

FLOOR = 1e-9


def _logs(probabilities: Array, floor: float) -> Array:
    if not 0 < floor < 0.5:
        raise ValueError(f"floor must be a small positive probability, such as 1e-6, not {floor}.")
    return floored_log(probabilities, floor)


def _refuse(outside: Array, predictions: Array, present: Array | None, wanted: str) -> None:
    if (outside := outside if present is None else outside & present).any():
        member, row = np.argwhere(outside)[0]
        raise ValueError(
            f"It needs {wanted}, but member number {member + 1} predicts {predictions[member, row]:g}. "
            'Clip the predictions, or use "mean" or "median".'
        )


@combiners.register("product", tasks="classification")
def product(
    predictions: Array, weights: Array | None = None, present: Array | None = None, floor: float = FLOOR
) -> Array:
    """The normalised product of the members' probabilities, for independent evidence (Kittler et al., 1998).

    Weights are exponents, scaled to a mean of 1. A probability counts as at least `floor`. Members that see the same
    evidence make it overconfident; `geometric_mean` picks the same class without that.

    >>> product(np.array([[[0.75, 0.25]], [[0.75, 0.25]]]))
    array([[0.9, 0.1]])
    """
    total = len(predictions) if present is None else present.sum(axis=0)[:, None]
    return softmax(total * mean(_logs(predictions, floor), weights, present), axis=1)


@combiners.register("geometric_mean")
def geometric_mean(
    predictions: Array, weights: Array | None = None, present: Array | None = None, floor: float = FLOOR
) -> Array:
    """The weighted geometric mean: the logarithmic opinion pool (Genest and Zidek, 1986).

    A probability counts as at least `floor`, and the result is normalised. Numbers have no floor and must not be
    negative.

    >>> geometric_mean(np.array([[2.0], [8.0]]))
    array([4.])
    """
    if predictions.ndim == 3:
        return softmax(mean(_logs(predictions, floor), weights, present), axis=1)
    _refuse(predictions < 0, predictions, present, "numbers that are not negative")
    with np.errstate(divide="ignore"):
        return np.exp(mean(np.log(predictions), weights, present))


@combiners.register("logit_mean")
def logit_mean(
    predictions: Array, weights: Array | None = None, present: Array | None = None, floor: float = FLOOR
) -> Array:
    """The weighted mean of each class's log odds, as a probability again (Satopää et al., 2014).

    Probabilities are kept `floor` away from 0 and 1. With two classes it equals `geometric_mean`. Numbers must be
    shares, from 0 to 1.

    >>> logit_mean(np.array([[[0.5, 0.5]], [[0.1, 0.9]]]))
    array([[0.25, 0.75]])
    """
    if predictions.ndim == 2:
        _refuse((predictions < 0) | (predictions > 1), predictions, present, "numbers from 0 to 1")
    return expit(mean(_logs(predictions, floor) - _logs(1 - predictions, floor), weights, present))
