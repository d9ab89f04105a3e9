"""Weights that follow drift, learned from past rows only."""

from __future__ import annotations

import numpy as np

from ensemblekit._combiners.parameters import check_positive
from ensemblekit._combiners.voting import mean, mean_by_row, squared_errors
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, batch_slices, take

CHUNK_ROWS = 8192
TINY = 1e-300
MAX_LOSS = 1e200  # of a row; sums of these do not overflow
MAX_START = 10  # times the median member's loss


@combiners.register("online")
class Online:
    """Online learning of the weights, which follow the members' recent errors.

    Use it when the best member changes with time, as under concept drift. It is exponential weighting with forgetting
    (Cesa-Bianchi and Lugosi, Prediction, Learning, and Games, ch. 2).

    On a pool in time order, each held-out row is predicted from the rows before it. On any other pool all rows count
    alike, and forgetting starts with `Blend.update`.

    Parameters
    ----------
    half_life : float, default=100.0
        After this many rows, an error counts half.
    rate : float, default=5.0
        How fast a weight falls with the loss. It has no unit: at 5, a member with a fifth more loss than the best one
        has 1/e of its weight.

    Attributes
    ----------
    weights_ : ndarray of shape (members,)
        The weights for the next row, if every member is present.
    loss_sums_ : ndarray of shape (2, members + 1)
        Sums in which older rows count less. A member's column has its loss, and the average member's loss on the same
        rows. The last column has the number of rows, and the average member's loss on all of them.

    See Also
    --------
    Blend.update : Learn from rows that arrived later.

    Notes
    -----
    A member's weight is ``exp(-rate * loss / the lowest loss)``. A loss is a sum of squared errors (Brier scores, for
    classes), relative to the average member's on the same rows. Each member starts with one row of average loss, so a
    new member joins as an average one. That row counts for at most ten of the median member's, or one wild prediction
    would make all other members look alike.

    Examples
    --------
    Member a is right on the first 20 rows, and member b on the last 20.

    >>> import ensemblekit as ek
    >>> y = [1.5] * 20 + [2.5] * 20
    >>> pool = ek.Pool.from_predictions({"a": [1.5] * 40, "b": [2.5] * 40}, y, ordered=True)
    >>> ek.blend(pool, "online", half_life=50).weights.round(1).to_dict()
    {'a': 0.2, 'b': 0.8}
    """

    reads_in_blocks = True

    def __init__(self, half_life: float = 100.0, rate: float = 5.0) -> None:
        check_positive(half_life=half_life, rate=rate)
        self.half_life = half_life
        self.rate = rate
        self.decay = 0.5 ** (1 / half_life)

    def fit(
        self, predictions: Array, y: Array, present: Array, ordered: bool = False, sample_weight: Array | None = None
    ) -> None:
        ages = np.arange(len(y))[::-1]
        discounts = self.decay**ages
        if not ordered:
            discounts.fill(discounts.mean())
        self.loss_sums_ = np.zeros((2, len(predictions) + 1))
        for rows in batch_slices(len(y), CHUNK_ROWS):
            terms = _loss_terms(predictions[:, rows], y[rows], present[:, rows], take(sample_weight, rows))
            self.loss_sums_ += terms @ discounts[rows]

    def follow(self, predictions: Array, y: Array, present: Array, sample_weight: Array | None = None) -> Array:
        """Predict each row and then learn from it. Members after those known so far are new."""
        from scipy.signal import lfilter

        start = self.loss_sums_
        n_new_members = len(predictions) + 1 - start.shape[1]
        if n_new_members:
            start = np.insert(start, [-1] * n_new_members, 0, axis=1)
        terms = np.concatenate([start[..., None], _loss_terms(predictions, y, present, sample_weight)], axis=2)
        running_sums = lfilter([1], [1, -self.decay], terms)  # each is `decay` times the last, plus the next term
        self.loss_sums_ = running_sums[..., -1].copy()
        return mean_by_row(predictions, self._weights(running_sums[..., :-1], present), present)

    def combine(self, predictions: Array, present: Array) -> Array:
        if present.all():
            return mean(predictions, self.weights_)
        return mean_by_row(predictions, self._weights(self.loss_sums_[..., None], present), present)

    @property
    def weights_(self) -> Array:
        """The weights for the next row, if every member is present."""
        weights = self._weights(self.loss_sums_[..., None], present=np.ones((1, 1), bool))[:, 0]
        return weights / weights.sum()

    def describe(self) -> str:
        return "These are the latest weights; blend.update(new, y) moves them on."

    def _weights(self, loss_sums: Array, present: Array) -> Array:
        """Weights of shape (members, rows), from sums of shape (2, members + 1, rows). The best member has 1."""
        member_losses, average_losses = loss_sums[:, :-1]
        n_rows, total_loss = loss_sums[:, -1]
        typical_share = np.median((member_losses + TINY) / (average_losses + TINY), axis=0)
        loss_per_row = total_loss / np.maximum(n_rows, TINY) * np.minimum(MAX_START * typical_share, 1) + TINY
        relative = np.where(present, (member_losses + loss_per_row) / (average_losses + loss_per_row), np.inf)
        return np.exp(self.rate * (1 - relative / relative.min(axis=0)))


def _loss_terms(predictions: Array, y: Array, present: Array, sample_weight: Array | None) -> Array:
    """What each row adds to `loss_sums_`, of shape (2, members + 1, rows)."""
    if sample_weight is None:
        sample_weight = np.ones(len(y))
    with np.errstate(over="ignore"):
        losses = np.minimum(squared_errors(predictions, y, present), MAX_LOSS) * sample_weight
    average = losses.sum(axis=0) / present.sum(axis=0)
    return np.array([np.vstack([losses, sample_weight > 0]), np.vstack([average * present, average])])
