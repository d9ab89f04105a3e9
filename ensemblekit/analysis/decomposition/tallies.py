"""Running sums over training sets, from which the terms for every ensemble size follow."""

from collections.abc import Iterable, Iterator

import numpy as np

from ensemblekit.analysis.decomposition.losses import Loss, as_block, squares
from ensemblekit.columns import Array


class LossTally:
    """The losses of members and of ensembles of the first 1, 2, ... of them, and of their centroids over rounds.

    `present` has shape (members, rows). An ensemble is scored on the rows where it has a member.
    """

    def __init__(self, loss: Loss, target: Array, n_classes: int, weights: Array, present: Array) -> None:
        self.loss, self.target, self.n_classes, self.weights, self.present = loss, target, n_classes, weights, present
        self.rounds = 0
        self.member_sums, self.ensemble_sums = np.zeros((2, len(present), *target.shape))
        self.member_loss, self.ensemble_loss = np.zeros((2, len(present)))

    def _running_means(self, members: Iterable[Array]) -> Iterator[Array]:
        """For each size, the mean over the members present of their values, of shape (rows, ...)."""
        total, count = np.zeros(()), np.zeros((len(self.weights), 1))
        for values, present in zip(members, self.present[..., None]):
            total, count = total + np.where(present, values.reshape(len(count), -1), 0), count + present
            yield total / np.maximum(count, 1)

    def over_rows(self, sizes: Iterable[Array]) -> Array:
        """For each size, the weighted mean of a value a row."""
        covered = np.logical_or.accumulate(self.present)
        with np.errstate(invalid="ignore"):
            return np.array([v.ravel() @ (w := self.weights * rows) / w.sum() for v, rows in zip(sizes, covered)])

    def _losses(self, means: Iterable[Array]) -> Iterator[Array]:
        return (self.loss.of(self.loss.centre(mean), self.target) for mean in means)

    def add(self, columns: list[Array]) -> None:
        """Count the members' predictions from one training set."""
        members = [np.nan_to_num(self.loss.read(column, self.n_classes), copy=True) for column in columns]
        ensembles = [self.loss.centre(mean) for mean in self._running_means(members)]
        for size, (member, ensemble) in enumerate(zip(members, ensembles)):
            self.member_sums[size] += member
            self.ensemble_sums[size] += ensemble
        self.member_loss += self.over_rows(self._running_means(self._losses(members)))
        self.ensemble_loss += self.over_rows(self.loss.of(ensemble, self.target) for ensemble in ensembles)
        self.rounds += 1

    def terms(self) -> dict[str, Array]:
        """The terms by size, with the noise still inside both biases."""
        loss, member_loss = self.ensemble_loss / self.rounds, self.member_loss / self.rounds
        bias = self.over_rows(self._running_means(self._losses(s / self.rounds for s in self.member_sums)))
        ensemble_bias = self.over_rows(self._losses(s / self.rounds for s in self.ensemble_sums))
        return {
            "loss": loss,
            "bias": bias,
            "variance": difference(member_loss, bias),
            "diversity": difference(member_loss, loss),
            "ensemble_bias": ensemble_bias,
            "ensemble_variance": difference(loss, ensemble_bias),
        }


def difference(a: Array, b: Array) -> Array:
    """a - b, or 0 where that is mere rounding."""
    return np.where(np.abs(a - b) <= 1e-13 * np.abs(a), 0.0, a - b)


class VarianceTally:
    """How the mean of the first 1, 2, ... copies varies between training sets, and the copies within one."""

    def __init__(self, n_classes: int, weights: Array, n_members: int) -> None:
        self.n_classes, self.weights = n_classes, weights / weights.sum()
        self.rounds, self.within = 0, 0.0
        self.means = np.zeros((n_members, len(weights), max(n_classes, 1)))
        self.between = np.zeros(n_members)

    def add(self, columns: list[Array]) -> None:
        """Welford's updates, over the copies and over the rounds: what does not vary gives exactly 0."""
        self.rounds += 1
        mean = np.zeros(self.means.shape[1:])
        for size, column in enumerate(columns, 1):
            step = np.nan_to_num(as_block(column, self.n_classes)) - mean
            mean += step / size
            self.within += squares(step) @ self.weights * (size - 1) / size
            step = mean - self.means[size - 1]
            self.means[size - 1] += step / self.rounds
            self.between[size - 1] += squares(step) @ self.weights * (self.rounds - 1) / self.rounds

    @property
    def measured(self) -> Array:
        return self.between / (self.rounds - 1)

    @property
    def randomisation(self) -> float:
        return float(self.within / self.rounds / (len(self.means) - 1))

    @property
    def training(self) -> float:
        """The mean of finitely many copies still holds some of their randomisation, which is taken out."""
        return max(float(self.measured[-1]) - self.randomisation / len(self.means), 0.0)
