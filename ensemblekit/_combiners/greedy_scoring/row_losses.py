"""Shortcuts for metrics that average a loss over the rows."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ensemblekit._combiners.greedy_scoring.any_metric import LEAST_SUPPORT, TILE, Mixture
from ensemblekit._data.outputs import (
    LABELS,
    kind_of_stack,
    true_class_proba,
)
from ensemblekit._metrics.definitions import FLOOR
from ensemblekit._utils.arrays import ALL, Array, batch_slices, pattern_ids

TILE_ROWS = 2**16
FACTORS = 16  # the product of this many probabilities at the floor is still a normal float


class Errors(Mixture):
    """Regression. It averages residuals, which keep their digits however large the target is."""

    def read(self, member: int) -> Array:
        return self.predictions[member] - self.y

    def tile(self, members: slice, rows: slice) -> Array:
        """A new array with part of what `read` gives for several members."""
        return self.predictions[members, rows] - self.y[rows]

    def tiles(self, n_rows: int) -> Iterator[tuple[slice, slice]]:
        for rows in batch_slices(n_rows, TILE_ROWS):
            for members in batch_slices(self.n_members, TILE // (rows.stop - rows.start)):
                yield members, rows

    def row_losses(self, means: Array) -> Array:
        """In place."""
        return (np.abs if self.metric.built_in == "mae" else np.square)(means, out=means)

    @cached_property
    def variance(self) -> float:
        return float(self.shares @ (self.y - self.shares @ self.y) ** 2)

    def finish(self, averages: Array) -> Array:
        """From the mean loss of a row to the metric's loss."""
        if self.metric.built_in == "r2":
            return averages / self.variance - 1 if self.variance else averages + np.inf
        return np.sqrt(np.maximum(averages, 0)) if self.metric.built_in == "rmse" else averages

    def losses(self, step: float) -> Array:
        kept, added = self.total / (self.mass + step), step / (self.mass + step)
        now = None if self.complete else self.row_losses(self.mean(self.total, self.mass)) * self.shares
        averages = np.zeros(self.n_members)
        for members, rows in self.tiles(self.n_rows):
            means = self.tile(members, rows)
            means *= added[rows]
            means += kept[rows]
            losses = self.row_losses(means)
            if now is not None:  # where a member is absent, the row keeps the loss that it has now
                np.fmax(losses, 0, out=losses)
                losses *= self.present[members, rows]
                averages[members] += ~self.present[members, rows] @ now[rows]
            averages[members] += losses @ self.shares[rows]
        return self.finish(averages)


class Squares(Errors):
    """Squared errors with nobody absent: a quadratic form in the weights, so that a round reads no rows."""

    def prepare(self) -> None:
        self.gram = np.zeros((self.n_members, self.n_members))
        for rows in batch_slices(self.n_rows, max(TILE // self.n_members, 512) // max(self.n_classes, 1)):
            truth = self.y[rows, None] == np.arange(self.n_classes) if self.n_classes else self.y[rows]
            residuals = (self.supports(ALL, rows) - truth).reshape(self.n_members, -1)
            if self.evaluator.sample_weight is not None:
                residuals *= np.sqrt(self.shares[rows] * self.n_rows).repeat(max(self.n_classes, 1))
            self.gram += residuals @ residuals.T
        self.gram /= self.n_rows * (2 if self.n_classes == 2 else 1)

    def add(self, member: int, step: float) -> None:
        self.weights[member] += step

    def losses(self, step: float) -> Array:
        pull = self.gram @ self.weights
        squares = self.weights @ pull + 2 * step * pull + step**2 * self.gram.diagonal()
        return self.finish(squares / (self.weights.sum() + step) ** 2)


class LogLoss(Errors):
    """Log loss reads only the true class's probability, and a sum of logarithms is the logarithm of a product."""

    def prepare(self) -> None:
        if kind_of_stack(self.predictions) is LABELS:
            self.truths = (self.predictions == self.y).astype(float)
        else:
            self.truths = true_class_proba(self.predictions, self.y)
        if not self.complete:
            self.truths = np.fmax(self.truths, 0)
            self.kinds = pattern_ids(self.present.T)  # the members of one view are absent together
            self.gaps = ~self.present[np.unique(self.kinds, return_index=True)[1]]
        super().prepare()

    def read(self, member: int) -> Array:
        return self.truths[member]

    def tile(self, members: slice, rows: slice) -> Array:
        return self.truths[members, rows].copy()

    def row_losses(self, means: Array) -> Array:
        means.clip(*((LEAST_SUPPORT, 1 - LEAST_SUPPORT) if self.signed else (FLOOR, 1)), out=means)
        np.log(means, out=means)
        return np.negative(means, out=means)

    def losses(self, step: float) -> Array:
        if self.signed:
            return super().losses(step)
        base, most = self.total / step, self.weights.sum() / step + 1
        mass = most if self.complete else self.mass / step + 1
        floor, sums = np.broadcast_to(FLOOR * mass, self.n_rows), np.zeros(self.n_members)
        low = (base < floor).any()
        for members, rows in self.tiles(self.n_rows):
            totals = self.truths[members, rows] + base[rows]
            if low:
                np.maximum(totals, floor[rows], out=totals)
            if self.evaluator.sample_weight is None and not totals.shape[1] % FACTORS and most < 1 / FLOOR:
                products = totals.reshape(len(totals), FACTORS, -1).prod(axis=1)
                sums[members] += np.log(products).sum(axis=1) / self.n_rows
            else:
                sums[members] += np.log(totals, out=totals) @ self.shares[rows]
        if self.complete:
            return np.log(mass) - sums
        # Where a member is absent, take back what was counted: the row keeps the loss that it has now.
        amends = self.row_losses(self.mean(self.total, self.mass)) + np.log(base.clip(floor) / mass)
        return np.log(mass) @ self.shares - sums + np.einsum("kr,r->k", self.gaps, amends * self.shares)[self.kinds]
