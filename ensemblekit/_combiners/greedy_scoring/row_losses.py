"""Shortcuts for metrics that average a loss over the rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ensemblekit._combiners.greedy_scoring.any_metric import MIN_PROBA, TILE_CELLS, Mixture
from ensemblekit._combiners.greedy_scoring.log_sums import LogBound, sum_of_logs
from ensemblekit._data.outputs import LABELS, true_class_proba
from ensemblekit._metrics.definitions import FLOOR
from ensemblekit._utils.arrays import ALL, Array, batch_slices

TILE_ROWS = 2**16


class RowLossMixture(Mixture):
    """RMSE, R² and MAE. It averages residuals, which keep their precision however large the target is."""

    def member_values(self, member: int) -> Array:
        return self.predictions[member] - self.y

    def tile_values(self, members: slice, rows: slice) -> Array:
        """A new array with some rows of `member_values` for several members."""
        return self.predictions[members, rows] - self.y[rows]

    def tiles(self, n_members: int) -> Iterator[tuple[slice, slice]]:
        """Blocks of members and rows that fit in the processor's cache."""
        for rows in batch_slices(self.n_rows, TILE_ROWS):
            for members in batch_slices(n_members, TILE_CELLS // (rows.stop - rows.start)):
                yield members, rows

    def row_losses(self, means: Array) -> Array:
        """In place, turn means of `member_values` into the loss of each row."""
        if self.metric.built_in == "mae":
            return np.abs(means, out=means)
        return np.square(means, out=means)

    def current_row_losses(self) -> Array:
        return self.row_losses(self.mean(self.totals, self.weight_sums))

    @cached_property
    def y_variance(self) -> float:
        y_mean = self.row_weights @ self.y
        return float(self.row_weights @ (self.y - y_mean) ** 2)

    def metric_losses(self, mean_losses: Array) -> Array:
        """From the mean loss of a row to the metric's loss."""
        if self.metric.built_in == "rmse":
            return np.sqrt(np.maximum(mean_losses, 0))
        if self.metric.built_in != "r2":
            return mean_losses
        if not self.y_variance:  # R² is undefined
            return mean_losses + np.inf
        return mean_losses / self.y_variance - 1

    def losses(self, step: float) -> Array:
        kept_part = self.totals / (self.weight_sums + step)
        new_share = step / (self.weight_sums + step)
        if not self.complete:
            current_losses = self.current_row_losses() * self.row_weights
        mean_losses = np.zeros(self.n_members)
        for members, rows in self.tiles(self.n_members):
            means = self.tile_values(members, rows)
            means *= new_share[rows]
            means += kept_part[rows]
            losses = self.row_losses(means)
            if not self.complete:  # where a member is absent, the row keeps its current loss
                np.fmax(losses, 0, out=losses)  # turns NaN into 0
                losses *= self.present[members, rows]
                mean_losses[members] += ~self.present[members, rows] @ current_losses[rows]
            mean_losses[members] += losses @ self.row_weights[rows]
        return self.metric_losses(mean_losses)


class SquaredErrorMixture(RowLossMixture):
    """Squared error with no member absent. It is a quadratic form in the weights, so a round reads no rows."""

    def prepare(self) -> None:
        width = max(self.n_classes, 1)
        self.gram = np.zeros((self.n_members, self.n_members))
        for rows in batch_slices(self.n_rows, max(TILE_CELLS // self.n_members, 512) // width):
            target = self.y[rows]
            if self.n_classes:
                target = target[:, None] == np.arange(self.n_classes)
            residuals = (self.supports(ALL, rows) - target).reshape(self.n_members, -1)
            if self.evaluator.sample_weight is not None:
                residuals *= np.sqrt(self.row_weights[rows] * self.n_rows).repeat(width)
            self.gram += residuals @ residuals.T
        self.gram /= self.n_rows
        if self.n_classes == 2:  # the binary Brier score counts only one class
            self.gram /= 2

    def add(self, member: int, step: float) -> None:
        self.weights[member] += step

    def losses(self, step: float) -> Array:
        cross_terms = self.gram @ self.weights
        squares = self.weights @ cross_terms + 2 * step * cross_terms + step**2 * self.gram.diagonal()
        return self.metric_losses(squares / (self.weights.sum() + step) ** 2)


class _Round(NamedTuple):
    """What the candidates of one step share. Each one's loss is its offset less its `_mean_logs`."""

    step: float
    base: Array
    floor: Array | None  # None if no row can fall below it
    offsets: Array


class LogLossMixture(RowLossMixture):
    """Log loss, which reads only the probability of the true class."""

    def prepare(self) -> None:
        if self.kind is LABELS:
            self.true_proba = (self.predictions == self.y).astype(float)
        else:
            self.true_proba = true_class_proba(self.predictions, self.y)
        if not self.complete:
            # What stands for an absent member is taken out again. The others' mean keeps the bound tight.
            self.true_proba = np.fmax(self.true_proba, 0)
            self.plain_mean = self.true_proba.sum(axis=0) / self.present.sum(axis=0)
            for proba, present in zip(self.true_proba, self.present):
                proba += ~present * self.plain_mean
            # The members of one view are absent together, so each pattern of absence is stored once.
            self.member_patterns, _ = pd.factorize(pd.Series([np.packbits(row).tobytes() for row in self.present]))
            _, first_members = np.unique(self.member_patterns, return_index=True)
            self.absent_by_pattern = ~self.present[first_members]
        self._round: _Round | None = None
        super().prepare()

    def member_values(self, member: int) -> Array:
        return self.true_proba[member]

    def tile_values(self, members: slice, rows: slice) -> Array:
        return self.true_proba[members, rows].copy()

    def row_losses(self, means: Array) -> Array:
        if self.signed:
            means.clip(MIN_PROBA, 1 - MIN_PROBA, out=means)
        else:
            means.clip(FLOOR, 1, out=means)
        np.log(means, out=means)
        return np.negative(means, out=means)

    def losses(self, step: float) -> Array:
        if self.signed:
            return super().losses(step)
        return self.losses_of(ALL, step)

    def add(self, member: int, step: float) -> None:
        super().add(member, step)
        self._round = None

    def lower_bounds(self, step: float) -> Array | None:
        if not (self.is_worth_bounding and self.weights.any()):
            return None
        shared = self._round_of(step)
        base = shared.base if shared.floor is None else np.maximum(shared.base, shared.floor)
        return shared.offsets - self._log_bound.mean_logs(base)

    @cached_property
    def _log_bound(self) -> LogBound:
        return LogBound(self.true_proba, self.row_weights)

    def losses_of(self, members: slice, step: float) -> Array:
        shared = self._round_of(step)
        return shared.offsets[members] - self._mean_logs(self.true_proba[members], shared)

    def _round_of(self, step: float) -> _Round:
        if self._round is not None and self._round.step == step:
            return self._round
        # In units of the step, a candidate's probability is (its member's + base) / divisor.
        base = self.totals if step == 1 else self.totals / step
        divisor = self.weights.sum() / step + 1 if self.complete else self.weight_sums / step + 1
        floor = FLOOR * divisor
        if self.complete:
            offsets = np.full(self.n_members, np.log(divisor))
        else:  # where a member is absent, replace what is counted by the row's current loss
            counted = np.log(np.maximum(base + self.plain_mean, floor) / divisor)
            corrections = (self.current_row_losses() + counted) * self.row_weights
            by_pattern = np.einsum("pr,r->p", self.absent_by_pattern, corrections)
            offsets = np.log(divisor) @ self.row_weights + by_pattern[self.member_patterns]
        self._round = _Round(step, base, np.broadcast_to(floor, self.n_rows) if (base < floor).any() else None, offsets)
        return self._round

    def _mean_logs(self, true_proba: Array, shared: _Round) -> Array:
        """For each member, the mean over the rows of ``log(max(true_proba + base, floor))``."""
        may_overflow = self.weights.sum() / shared.step >= 1 / FLOOR
        can_multiply = self.evaluator.sample_weight is None and not may_overflow
        mean_logs = np.zeros(len(true_proba))
        for members, rows in self.tiles(len(true_proba)):
            totals = true_proba[members, rows] + shared.base[rows]
            if shared.floor is not None:
                np.maximum(totals, shared.floor[rows], out=totals)
            if can_multiply:
                mean_logs[members] += sum_of_logs(totals) / self.n_rows
            else:
                mean_logs[members] += np.log(totals, out=totals) @ self.row_weights[rows]
        return mean_logs
