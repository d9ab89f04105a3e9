"""Running sums over training sets, from which the terms for every ensemble size follow."""

from collections.abc import Iterable, Iterator

import numpy as np

from ensemblekit._analysis.decompose.losses import Loss, as_matrix, squared_norms
from ensemblekit._data.outputs import presence
from ensemblekit._utils.arrays import ALL, Array, batch_slices

BATCH_CELLS = 2**15  # cells of one member that are processed at once, and stay in the processor's cache


def _column_major_zeros(n_members: int, n_rows: int, width: int) -> Array:
    """Of shape (members, rows, width). Each class is contiguous, because reductions along short rows are slow."""
    return np.zeros((n_members, width, n_rows)).transpose(0, 2, 1)


def _column_major_copy(matrix: Array) -> Array:
    """A copy in the same memory layout as those zeros, with 0 where the member is absent."""
    matrix = np.array(matrix, order="F")
    matrix[~presence(matrix)] = 0
    return matrix


def _row_batches(n_rows: int, width: int) -> Iterator[slice]:
    return batch_slices(n_rows, BATCH_CELLS // width)


def difference(a: Array, b: Array) -> Array:
    """The difference a - b, or 0 where that is only rounding error."""
    return np.where(np.abs(a - b) <= 1e-13 * np.abs(a), 0.0, a - b)


class LossAccumulator:
    """Sums over the rounds of the predictions and losses of the members, and of ensembles of the first 1, 2, ...

    `present` has shape (members, rows). An ensemble is scored on the rows where it has a member.
    """

    def __init__(self, loss: Loss, target: Array, n_classes: int, weights: Array, present: Array) -> None:
        self.loss = loss
        self.target = np.asfortranarray(target)
        self.n_classes = n_classes
        self.present = present

        # Of shape (sizes, rows): the weight of a member in the ensemble, and of a row in the ensemble's score.
        n_present = present.cumsum(axis=0)
        has_member = n_present > 0
        self.member_weights = 1 / np.maximum(n_present, 1)
        with np.errstate(invalid="ignore"):
            self.row_weights = has_member * weights / (has_member @ weights)[:, None]

        self.n_rounds = 0
        self.member_sums = _column_major_zeros(len(present), *target.shape)
        self.ensemble_sums = _column_major_zeros(len(present), *target.shape)
        self.member_loss = np.zeros(len(present))
        self.ensemble_loss = np.zeros(len(present))

    def add(self, columns: list[Array]) -> None:
        """Add the members' predictions from one training set."""
        for rows in _row_batches(*self.target.shape):
            target = self.target[rows]
            total = np.zeros_like(target)
            member_losses, ensemble_losses = np.empty((2, len(columns), len(target)))
            for i, column in enumerate(columns):
                member = _column_major_copy(self.loss.encode(column[rows], self.n_classes))
                total += member
                ensemble = self.loss.centroid(total * self.member_weights[i, rows, None])
                self.member_sums[i, rows] += member
                self.ensemble_sums[i, rows] += ensemble
                member_losses[i] = self.loss.row_losses(member, target)
                ensemble_losses[i] = self.loss.row_losses(ensemble, target)
            self.member_loss += self._mean_over_members_and_rows(member_losses, rows)
            self.ensemble_loss += self.mean_over_rows(ensemble_losses, rows)
        self.n_rounds += 1

    def terms(self) -> dict[str, Array]:
        """The terms for each size. Both biases still include the noise."""
        loss = self.ensemble_loss / self.n_rounds
        member_loss = self.member_loss / self.n_rounds
        bias, ensemble_bias = np.zeros((2, len(loss)))
        for rows in _row_batches(*self.target.shape):
            member_losses = self._centroid_losses(self.member_sums[:, rows] / self.n_rounds, rows)
            bias += self._mean_over_members_and_rows(member_losses, rows)
            ensemble_losses = self._centroid_losses(self.ensemble_sums[:, rows] / self.n_rounds, rows)
            ensemble_bias += self.mean_over_rows(ensemble_losses, rows)
        return {
            "loss": loss,
            "bias": bias,
            "variance": difference(member_loss, bias),
            "diversity": difference(member_loss, loss),
            "ensemble_bias": ensemble_bias,
            "ensemble_variance": difference(loss, ensemble_bias),
        }

    def mean_over_rows(self, losses: Array, rows: slice = ALL) -> Array:
        """For each size, what the losses of these rows add to the weighted mean over all rows."""
        return (losses * self.row_weights[:, rows]).sum(axis=1)

    def _mean_over_members_and_rows(self, member_losses: Array, rows: slice) -> Array:
        """The same for the mean loss of each size's members."""
        sums = (member_losses * self.present[:, rows]).cumsum(axis=0)
        return self.mean_over_rows(sums * self.member_weights[:, rows], rows)

    def _centroid_losses(self, means: Iterable[Array], rows: slice) -> Array:
        return np.array([self.loss.row_losses(self.loss.centroid(mean), self.target[rows]) for mean in means])


class VarianceAccumulator:
    """How the mean of the first 1, 2, ... copies of a model varies between training sets, and the copies within one."""

    def __init__(self, n_classes: int, weights: Array, n_members: int) -> None:
        self.n_classes = n_classes
        self.weights = weights / weights.sum()
        self.n_rounds = 0
        self.means = _column_major_zeros(n_members, len(weights), max(n_classes, 1))
        self.squares_within = 0.0
        self.squares_between = np.zeros(n_members)

    def add(self, columns: list[Array]) -> None:
        """Welford's updates, over the copies and over the rounds, which give exactly 0 for what does not vary."""
        self.n_rounds += 1
        for rows in _row_batches(*self.means.shape[1:]):
            means = self.means[:, rows]
            weights = self.weights[rows]
            round_mean = np.zeros_like(means[0])
            for i, column in enumerate(columns):
                size = i + 1
                delta = _column_major_copy(as_matrix(column[rows], self.n_classes)) - round_mean
                round_mean += delta / size
                self.squares_within += squared_norms(delta) @ weights * (size - 1) / size

                delta = round_mean - means[i]
                means[i] += delta / self.n_rounds
                self.squares_between[i] += squared_norms(delta) @ weights * (self.n_rounds - 1) / self.n_rounds

    @property
    def measured_variance(self) -> Array:
        return self.squares_between / (self.n_rounds - 1)

    @property
    def randomisation_variance(self) -> float:
        return float(self.squares_within / self.n_rounds / (len(self.means) - 1))

    @property
    def training_variance(self) -> float:
        """The variance of the mean of all the copies, minus the randomisation variance that is left in that mean."""
        return max(float(self.measured_variance[-1]) - self.randomisation_variance / len(self.means), 0.0)
