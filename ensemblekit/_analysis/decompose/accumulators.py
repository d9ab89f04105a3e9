"""Running sums over training sets, from which the terms for every ensemble size follow."""

from collections.abc import Iterable, Iterator

import numpy as np

from ensemblekit._analysis.decompose.losses import Loss, as_block, squares
from ensemblekit._data.outputs import presence
from ensemblekit._utils.arrays import ALL, Array, batch_slices

TILE = 2**15  # cells of one member that are worked on at once, and stay in the processor's cache


def _zeros(n_members: int, n_rows: int, width: int) -> Array:
    """Each class's values lie together, as reductions along short rows are slow."""
    return np.zeros((n_members, width, n_rows)).transpose(0, 2, 1)


def _laid_out(block: Array) -> Array:
    """A copy in the same order, with 0 where the member is absent."""
    block = np.array(block, order="F")
    block[~presence(block)] = 0
    return block


class LossTally:
    """The losses of members and of ensembles of the first 1, 2, ... of them, and of their centroids over rounds.

    `present` has shape (members, rows). An ensemble is scored on the rows where it has a member.
    """

    def __init__(self, loss: Loss, target: Array, n_classes: int, weights: Array, present: Array) -> None:
        self.loss, self.target, self.n_classes, self.present = loss, np.asfortranarray(target), n_classes, present
        counts = present.cumsum(axis=0)
        self.parts = 1 / np.maximum(counts, 1)  # by size and row, as are the rows' shares of a score
        with np.errstate(invalid="ignore"):
            self.shares = (counts > 0) * weights / ((counts > 0) @ weights)[:, None]
        self.rounds = 0
        self.member_sums, self.ensemble_sums = (_zeros(len(present), *target.shape) for _ in range(2))
        self.member_loss, self.ensemble_loss = np.zeros((2, len(present)))

    def over_rows(self, losses: Array, rows: slice = ALL) -> Array:
        """For each size, what these rows add to the weighted mean of a loss a row."""
        return (losses * self.shares[:, rows]).sum(axis=1)

    def _over_members(self, losses: Array, rows: slice) -> Array:
        """The same for the mean loss of each size's members."""
        return self.over_rows((losses * self.present[:, rows]).cumsum(axis=0) * self.parts[:, rows], rows)

    def _losses(self, means: Iterable[Array], rows: slice) -> Array:
        return np.array([self.loss.of(self.loss.centre(mean), self.target[rows]) for mean in means])

    def _tiles(self) -> Iterator[slice]:
        return batch_slices(len(self.target), TILE // self.target.shape[1])

    def add(self, columns: list[Array]) -> None:
        """Count the members' predictions from one training set."""
        for rows in self._tiles():
            target = self.target[rows]
            total, (own, joint) = np.zeros_like(target), np.empty((2, len(columns), len(target)))
            for size, column in enumerate(columns):
                member = _laid_out(self.loss.read(column[rows], self.n_classes))
                total += member
                ensemble = self.loss.centre(total * self.parts[size, rows, None])
                self.member_sums[size, rows] += member
                self.ensemble_sums[size, rows] += ensemble
                own[size], joint[size] = self.loss.of(member, target), self.loss.of(ensemble, target)
            self.member_loss += self._over_members(own, rows)
            self.ensemble_loss += self.over_rows(joint, rows)
        self.rounds += 1

    def terms(self) -> dict[str, Array]:
        """The terms by size, with the noise still inside both biases."""
        loss, member_loss = self.ensemble_loss / self.rounds, self.member_loss / self.rounds
        bias, ensemble_bias = np.zeros((2, len(loss)))
        for rows in self._tiles():
            bias += self._over_members(self._losses(self.member_sums[:, rows] / self.rounds, rows), rows)
            ensemble_bias += self.over_rows(self._losses(self.ensemble_sums[:, rows] / self.rounds, rows), rows)
        return {
            "loss": loss,
            "bias": bias,
            "variance": difference(member_loss, bias),
            "diversity": difference(member_loss, loss),
            "ensemble_bias": ensemble_bias,
            "ensemble_variance": difference(loss, ensemble_bias),
        }


def difference(a: Array, b: Array) -> Array:
    """A - b, or 0 where that is mere rounding."""
    return np.where(np.abs(a - b) <= 1e-13 * np.abs(a), 0.0, a - b)


class VarianceTally:
    """How the mean of the first 1, 2, ... copies varies between training sets, and the copies within one."""

    def __init__(self, n_classes: int, weights: Array, n_members: int) -> None:
        self.n_classes, self.weights = n_classes, weights / weights.sum()
        self.rounds, self.within = 0, 0.0
        self.means = _zeros(n_members, len(weights), max(n_classes, 1))
        self.between = np.zeros(n_members)

    def add(self, columns: list[Array]) -> None:
        """Welford's updates, over the copies and over the rounds: what does not vary gives exactly 0."""
        self.rounds += 1
        for rows in batch_slices(len(self.weights), TILE // self.means.shape[2]):
            means, weights = self.means[:, rows], self.weights[rows]
            mean = np.zeros_like(means[0])
            for size, column in enumerate(columns, 1):
                step = _laid_out(as_block(column[rows], self.n_classes)) - mean
                mean += step / size
                self.within += squares(step) @ weights * (size - 1) / size
                step = mean - means[size - 1]
                means[size - 1] += step / self.rounds
                self.between[size - 1] += squares(step) @ weights * (self.rounds - 1) / self.rounds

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
