"""Fixed rules that multiply the members' predictions.

They add logarithms that have a floor, so that neither one zero nor hundreds of members make a whole row 0.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit, softmax

from ensemblekit._combiners.voting import mean
from ensemblekit._data.outputs import PROBABILITIES, kind_of_stack
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, floored_log

FLOOR = 1e-9


@combiners.register("product", tasks="classification")
def product(
    predictions: Array, weights: Array | None = None, present: Array | None = None, floor: float = FLOOR
) -> Array:
    """The normalised product of the members' probabilities.

    Use it when the members see independent evidence, such as different sensors in multimodal data (Kittler et al.,
    1998). Members that see the same evidence make it overconfident.

    Parameters
    ----------
    predictions : ndarray of shape (members, rows, classes)
        The members' probabilities. A blend passes them.
    weights : ndarray of shape (members,), optional
        The members' exponents, which are scaled to a mean of 1. By default they are equal.
    present : ndarray of shape (members, rows), optional
        Which members predict which rows. By default, all do. A blend passes it.
    floor : float, default=1e-9
        A smaller probability counts as this one. It must be above 0 and below 0.5.

    Returns
    -------
    ndarray of shape (rows, classes)
        Probabilities.

    See Also
    --------
    geometric_mean : Pick the same class, without the overconfidence.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"a": [0.25], "b": [0.25]}, task="classification")
    >>> ek.blend(pool, "product").predict_proba().round(2)
         0    1
    0  0.9  0.1
    """
    n_present: int | Array = len(predictions)
    if present is not None:
        n_present = present.sum(axis=0)[:, None]
    return softmax(n_present * mean(_log_proba(predictions, floor), weights, present), axis=1)


@combiners.register("geometric_mean")
def geometric_mean(
    predictions: Array, weights: Array | None = None, present: Array | None = None, floor: float = FLOOR
) -> Array:
    """The weighted geometric mean, also called the logarithmic opinion pool.

    Use it when the members are well calibrated and a confident one should count for more, or when numbers are wrong by
    factors (Genest and Zidek, 1986).

    Parameters
    ----------
    predictions : ndarray of shape (members, rows) or (members, rows, classes)
        The members' numbers, which must not be negative, or their probabilities.
    weights : ndarray of shape (members,), optional
        The members' weights, equal by default. `ek.blend` also takes a list, or a dict by member.
    present : ndarray of shape (members, rows), optional
        Which members predict which rows. By default, all do. A blend passes it.
    floor : float, default=1e-9
        A smaller probability counts as this one. It must be above 0 and below 0.5. Numbers have no floor.

    Returns
    -------
    ndarray of shape (rows,) or (rows, classes)
        Numbers, or probabilities that are normalised to sum to 1.

    See Also
    --------
    logit_mean : Average the log odds.
    product : Multiply the probabilities, without taking a root.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"a": [2.0], "b": [8.0]}, task="regression")
    >>> ek.blend(pool, "geometric_mean").predict().round(2).tolist()
    [4.0]
    """
    if kind_of_stack(predictions) is PROBABILITIES:
        return softmax(mean(_log_proba(predictions, floor), weights, present), axis=1)
    _check_range(predictions, present, invalid=predictions < 0, expected="numbers that are not negative")
    with np.errstate(divide="ignore"):
        return np.exp(mean(np.log(predictions), weights, present))


@combiners.register("logit_mean")
def logit_mean(
    predictions: Array, weights: Array | None = None, present: Array | None = None, floor: float = FLOOR
) -> Array:
    """The weighted mean of each class's log odds, turned back into a probability.

    Use it when the members are well calibrated and a confident one should count for more (Satopää et al., 2014). With
    two classes it equals `geometric_mean`.

    Parameters
    ----------
    predictions : ndarray of shape (members, rows) or (members, rows, classes)
        The members' numbers, which must lie between 0 and 1, or their probabilities.
    weights : ndarray of shape (members,), optional
        The members' weights, equal by default. `ek.blend` also takes a list, or a dict by member.
    present : ndarray of shape (members, rows), optional
        Which members predict which rows. By default, all do. A blend passes it.
    floor : float, default=1e-9
        Predictions are kept this far from 0 and 1. It must be above 0 and below 0.5.

    Returns
    -------
    ndarray of shape (rows,) or (rows, classes)
        Values between 0 and 1. A blend scales each row of class values to sum to 1.

    See Also
    --------
    geometric_mean : Average the logarithms of the probabilities.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"a": [0.5], "b": [0.9]}, task="classification")
    >>> ek.blend(pool, "logit_mean").predict_proba().round(2)
          0     1
    0  0.25  0.75
    """
    if kind_of_stack(predictions) is not PROBABILITIES:
        invalid = (predictions < 0) | (predictions > 1)
        _check_range(predictions, present, invalid, expected="numbers from 0 to 1")
    log_odds = _log_proba(predictions, floor) - _log_proba(1 - predictions, floor)
    return expit(mean(log_odds, weights, present))


def _log_proba(proba: Array, floor: float) -> Array:
    if not 0 < floor < 0.5:
        raise ValueError(f"floor must be a small positive probability, such as 1e-6, not {floor}.")
    return floored_log(proba, floor)


def _check_range(predictions: Array, present: Array | None, invalid: Array, expected: str) -> None:
    """Raise a ValueError that names the first invalid prediction of a member that is present."""
    if present is not None:
        invalid = invalid & present
    if invalid.any():
        member, row = np.argwhere(invalid)[0]
        raise ValueError(
            f"It needs {expected}, but member number {member + 1} predicts {predictions[member, row]:g}. "
            'Clip the predictions, or use "mean" or "median".'
        )
