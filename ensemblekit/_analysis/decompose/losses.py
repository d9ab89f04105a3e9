"""The losses that decompose, each with its own way of combining members (Wood et al., 2023)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from ensemblekit._data.outputs import NUMBERS, as_codes, as_supports, kind_of
from ensemblekit._metrics.definitions import FLOOR
from ensemblekit._utils.arrays import Array, floored_log
from ensemblekit._utils.messages import unknown


@dataclass(frozen=True)
class Loss:
    """A loss, on arrays of shape (rows, classes), or (rows, 1) for regression.

    Attributes
    ----------
    name
        As the user gives it.
    encode
        Turns a member's column, with the number of classes, into a prediction that can be averaged.
    centroid
        Turns a mean of such predictions into a prediction again.
    row_losses
        Gives each row's loss, from a prediction and the true probabilities of the classes. Regression works on
        residuals, which keeps their precision, so its target is 0.
    """

    name: str
    encode: Callable[[Array, int], Array]
    centroid: Callable[[Array], Array]
    row_losses: Callable[[Array, Array], Array]


def _row_dot(a: Array, b: Array) -> Array:
    return np.einsum("rc,rc->r", a, b)


def as_matrix(column: Array, n_classes: int) -> Array:
    """Supports of shape (rows, classes), or numbers of shape (rows, 1)."""
    if kind_of(column) is NUMBERS:
        return column[:, None]
    return as_supports(column, n_classes)


def squared_norms(values: Array) -> Array:
    """Each row's squared length. It is halved for two classes, as in the Brier score."""
    if values.shape[1] == 2:
        return _row_dot(values, values) * 0.5
    return _row_dot(values, values)


def _squared_loss(prediction: Array, target: Array) -> Array:
    label_variance = squared_norms(np.sqrt(target)) - squared_norms(target)  # 0 unless the target is a probability
    return squared_norms(prediction - target) + label_variance


def _log_proba(column: Array, n_classes: int) -> Array:
    return log_softmax(floored_log(as_supports(column, n_classes), FLOOR), axis=1)


def _one_hot(column: Array, n_classes: int) -> Array:
    return as_supports(as_codes(column), n_classes)


def _plurality(votes: Array) -> Array:
    """The winning class, one-hot. A tie is shared, as if it were broken at random."""
    leading = votes >= votes.max(axis=1, keepdims=True) - 1e-12
    return leading * (1 / leading.sum(axis=1, keepdims=True, dtype=np.int32))


SQUARED = Loss("squared", encode=as_matrix, centroid=lambda mean: mean, row_losses=_squared_loss)
LOG = Loss(
    "log",
    encode=_log_proba,
    centroid=lambda mean: log_softmax(mean, axis=1),
    row_losses=lambda log_proba, target: -_row_dot(log_proba, target),
)
ZERO_ONE = Loss(
    "zero_one",
    encode=_one_hot,
    centroid=_plurality,
    row_losses=lambda winners, target: 1 - _row_dot(winners, target),
)
LOSSES = {loss.name: loss for loss in (SQUARED, LOG, ZERO_ONE)}
ALIASES = {"mse": SQUARED, "brier": SQUARED, "log_loss": LOG, "0-1": ZERO_ONE, "0-1_loss": ZERO_ONE}


def get_loss(name: str | None, is_regression: bool) -> Loss:
    if name is None:
        return SQUARED if is_regression else ZERO_ONE
    known = LOSSES | ALIASES
    if not isinstance(name, str) or name not in known:
        raise ValueError(unknown("loss", name, LOSSES))
    if is_regression and known[name] is not SQUARED:
        raise ValueError(f'The loss {name!r} does not apply to regression. Use loss="squared".')
    return known[name]
