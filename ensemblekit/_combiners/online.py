"""Weights that follow drift, learned from past rows only."""

import numpy as np

from ensemblekit._combiners.parameters import check_positive
from ensemblekit._combiners.voting import mean, mean_by_row, squared_errors
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import Array, batch_slices, take

CHUNK_ROWS = 8192


@combiners.register("online")
class Online:
    """Exponential weights with forgetting (Cesa-Bianchi and Lugosi, Prediction, Learning, and Games, ch. 2).

    A member's weight is ``exp(-rate * loss / the leader's loss)``, where a loss sums its squared errors (Brier's, for
    classes) and an error counts half after `half_life` rows. So `rate` needs no unit: at 5, a member with a fifth more
    loss than the leader has 1/e of its weight. Losses are taken relative to the mean member's on the same rows, and
    start from one row of being average; a newcomer therefore joins as an average member.

    On a pool in time order, each held-out row is predicted from the rows before it. On any other pool all rows count
    alike, and forgetting starts with `Blend.update`.
    """

    def __init__(self, half_life: float = 100.0, rate: float = 5.0) -> None:
        check_positive(half_life=half_life, rate=rate)
        self.half_life, self.rate, self.decay = half_life, rate, 0.5 ** (1 / half_life)

    def fit(
        self, predictions: Array, y: Array, present: Array, ordered: bool = False, sample_weight: Array | None = None
    ) -> None:
        # For each member: its loss and the mean member's on its rows. A last place counts all rows and their loss.
        self.loss_sums_ = np.zeros((2, len(predictions) + 1))
        ages = np.arange(len(y))[::-1]
        memory = self.decay**ages if ordered else np.full(len(y), np.mean(self.decay**ages))
        for rows in batch_slices(len(y), CHUNK_ROWS):
            terms = _terms(predictions[:, rows], y[rows], present[:, rows], take(sample_weight, rows))
            self.loss_sums_ += terms @ memory[rows]

    def follow(self, predictions: Array, y: Array, present: Array, sample_weight: Array | None = None) -> Array:
        """Predict each row and then learn from it. Members beyond those known so far are newcomers."""
        from scipy.signal import lfilter

        newcomers = len(predictions) + 1 - self.loss_sums_.shape[1]
        start = np.insert(self.loss_sums_, [-1] * newcomers, 0, axis=1) if newcomers else self.loss_sums_
        terms = np.concatenate([start[..., None], _terms(predictions, y, present, sample_weight)], axis=2)
        sums = lfilter([1], [1, -self.decay], terms)
        self.loss_sums_ = sums[..., -1].copy()
        return mean_by_row(predictions, self._weights(sums[..., :-1], present), present)

    def combine(self, predictions: Array, present: Array) -> Array:
        if present.all():
            return mean(predictions, self.weights_)
        return mean_by_row(predictions, self._weights(self.loss_sums_[..., None], present), present)

    @property
    def weights_(self) -> Array:
        """The weights for the next row, if every member is present."""
        weights = self._weights(self.loss_sums_[..., None], np.ones((1, 1), bool))[:, 0]
        return weights / weights.sum()

    def describe(self) -> str:
        return "These are the latest weights; blend.update(new, y) moves them on."

    def _weights(self, sums: Array, present: Array) -> Array:
        (losses, usual), (count, loss) = sums[:, :-1], sums[:, -1]
        one_row = loss / np.maximum(count, 1e-300) + 1e-300
        relative = np.where(present, (losses + one_row) / (usual + one_row), np.inf)
        return np.exp(self.rate * (1 - relative / relative.min(axis=0)))


def _terms(predictions: Array, y: Array, present: Array, sample_weight: Array | None) -> Array:
    """What each row adds to the sums, of shape (2, members + 1, rows)."""
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    errors = squared_errors(predictions, y, present) * weights
    usual = errors.sum(axis=0) / present.sum(axis=0)
    return np.array([np.vstack([errors, weights > 0]), np.vstack([usual * present, usual])])
