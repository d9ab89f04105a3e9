"""The losses that decompose, each with the way of averaging that goes with it (Wood et al., 2023)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from ensemblekit._data.outputs import as_codes, as_supports
from ensemblekit._metrics.definitions import FLOOR
from ensemblekit._utils.arrays import Array, floored_log
from ensemblekit._utils.messages import unknown


@dataclass(frozen=True)
class Loss:
    """A loss, on arrays of shape (rows, classes), or (rows, 1) for regression.

    `read` turns a member's column into a prediction that can be averaged, `centre` makes such a prediction of a mean,
    and `of` gives each row's loss against the chances of the classes. Regression is worked in residuals, which
    keeps their precision, so its target is 0.
    """

    name: str
    read: Callable[[Array, int], Array]
    centre: Callable[[Array], Array]
    of: Callable[[Array, Array], Array]


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("rc,rc->r", a, b)


def as_block(column: Array, n_classes: int) -> Array:
    """Supports, or numbers as a single column."""
    return as_supports(column, n_classes) if n_classes else column[:, None]


def squares(values: Array) -> Array:
    """Each row's squared length; halved for two classes, as in the Brier score."""
    return _dot(values, values) * (0.5 if values.shape[1] == 2 else 1)


def _squared(prediction: Array, target: Array) -> Array:
    return squares(prediction - target) + (squares(np.sqrt(target)) - squares(target))


def _winners(votes: Array) -> Array:
    """A tie is shared, as if broken at random."""
    leading = votes >= votes.max(axis=1, keepdims=True) - 1e-12
    return leading * (1 / leading.sum(axis=1, keepdims=True, dtype=np.int32))


SQUARED = Loss("squared", as_block, lambda mean: mean, _squared)
LOG = Loss(
    "log",
    lambda column, n_classes: log_softmax(floored_log(as_supports(column, n_classes), FLOOR), axis=1),
    lambda mean: log_softmax(mean, axis=1),
    lambda logs, target: -_dot(logs, target),
)
ZERO_ONE = Loss(
    "zero_one",
    lambda column, n_classes: as_supports(as_codes(column), n_classes),
    _winners,
    lambda winners, target: 1 - _dot(winners, target),
)
LOSSES = {loss.name: loss for loss in (SQUARED, LOG, ZERO_ONE)}
OTHER_NAMES = {"mse": SQUARED, "brier": SQUARED, "log_loss": LOG, "0-1": ZERO_ONE, "0-1_loss": ZERO_ONE}


def get_loss(name: str | None, n_classes: int) -> Loss:
    if name is None:
        return ZERO_ONE if n_classes else SQUARED
    if not isinstance(name, str) or (loss := (LOSSES | OTHER_NAMES).get(name)) is None:
        raise ValueError(unknown("loss", name, LOSSES))
    if not n_classes and loss is not SQUARED:
        raise ValueError(f'The loss {name!r} does not apply to regression. Use loss="squared".')
    return loss
