"""Scores under absence, and the uncertainty of a difference between two."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ensemblekit._data.outputs import (
    SCORES,
    presence,
)
from ensemblekit._metrics.definitions import Measured, Metric
from ensemblekit._utils.arrays import ALL, Array, Rows, select_rows, take

JACKKNIFE_BLOCKS = 30


@dataclass(frozen=True)
class Estimate:
    """A score or a difference of scores, with what each independent unit adds to its error."""

    value: float
    errors: Array
    shares: Array  # each unit's share of the scored weight

    def __sub__(self, other: "Estimate") -> "Estimate":
        difference, errors = self.value - other.value, self.errors - other.errors
        rounding = 1e-12 * abs(other.value)  # which is neither a gain nor an error
        return Estimate(
            0.0 if abs(difference) <= rounding else difference, errors * (np.abs(errors).sum() > rounding), self.shares
        )

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.errors * factor, self.shares)

    @staticmethod
    def mean(repeats: list["Estimate"]) -> "Estimate":
        """The mean over passes through the same rows, which therefore narrows the interval little."""
        defined = [repeat for repeat in repeats if not np.isnan(repeat.value)] or repeats[:1]
        if len(defined) == 1:
            return defined[0]
        value, errors, shares = (np.mean(parts, axis=0) for parts in zip(*[vars(r).values() for r in defined]))
        return Estimate(float(value), errors, shares)

    @property
    def units(self) -> int:
        return int(np.count_nonzero(self.shares))

    @property
    def standard_error(self) -> float:
        """The delete-one-unit jackknife's, which holds up with few units of unequal size."""
        if self.units < 2:
            return np.inf
        shifts = self.errors / (1 - self.shares)
        return float(np.sqrt(shifts @ shifts * (self.units - 1) / self.units))

    def margin(self, tail: float = 0.025) -> float:
        """The half-width of the t interval that leaves `tail` on each side."""
        return self.standard_error * float(stdtrit(max(self.units - 1, 1), 1 - tail))


@dataclass(frozen=True)
class ScoreEvaluator:
    """Scores columns against one target.

    Ranking metrics are averaged over `folds`, as scores from different models do not rank on one scale. Rows whose
    fold is -1 are not scored. `units` numbers the independent unit of each row; without it each row is one.
    """

    metric: Metric
    y: Array
    sample_weight: Array | None = None
    folds: Array | None = None
    units: Array | None = None

    def covered(self, *columns: Array) -> Array:
        """The scored rows that all the columns predict."""
        rows = np.ones(len(self.y), bool) if self.folds is None else self.folds >= 0
        for column in columns:
            rows &= presence(column)
        return rows

    def scored(self, column: Array) -> Array:
        """The rows that the column covers, less any folds that a ranking metric leaves out for holding one class."""
        rows = self.covered(column)
        if self.metric.needs is not SCORES or self.folds is None:
            return rows
        ranked = np.zeros(self.folds.max() + 2, bool)  # the spare last place is for the fold -1
        for part in self.parts(rows):
            ranked[self.folds[part]] = True
        return rows & ranked[self.folds]

    def score(self, column: Array, rows: Array | None = None) -> float:
        """The score on the rows of a mask; by default on all that the column covers."""
        parts = self.parts(self.covered(column) if rows is None else rows)
        return float(np.mean([self._measure(column, part)[0] for part in parts]))

    def _measure(self, column: Array, part: Rows) -> Measured:
        return self.metric.measure(self.y[part], select_rows(column, part), take(self.sample_weight, part))

    def estimate(self, column: Array, rows: Array | None = None) -> Estimate:
        """The score, as `score` gives it, with its error."""
        rows = self.covered(column) if rows is None else rows
        weights = rows * (1.0 if self.sample_weight is None else self.sample_weight)
        parts = self.parts(rows)
        measured = [self._measure(column, part) for part in parts]
        value = float(np.mean([score for score, _ in measured]))
        errors, shares = np.zeros(len(rows)), np.zeros(len(rows))
        if not np.isnan(value):
            for part, (score, influence) in zip(parts, measured):
                shares[part] = weights[part] / (weights[part].sum() * len(parts))
                if influence:
                    errors[part] = shares[part] * (influence() + (score - value))
        if measured[0][1] is None:
            return self._jackknife(column, rows, value, shares)
        if self.units is None:
            return Estimate(value, errors, shares)
        return Estimate(value, np.bincount(self.units, errors), np.bincount(self.units, shares))

    def gain(self, column: Array, reference: Array) -> Estimate:
        """How much better the column is than the reference, on the rows that both cover."""
        rows = self.covered(column, reference)
        return (self.estimate(column, rows) - self.estimate(reference, rows)) * self.metric.sign

    def parts(self, rows: Array) -> list[Rows]:
        """The sets of these rows over which the score is averaged."""
        if self.metric.needs is SCORES and self.folds is not None:
            weighted = np.flatnonzero(rows if self.sample_weight is None else rows & (self.sample_weight > 0))
            by_fold = weighted[np.argsort(self.folds[weighted], kind="stable")]
            folds = np.split(by_fold, np.flatnonzero(np.diff(self.folds[by_fold])) + 1)
            rankable: list[Rows] = [fold for fold in folds if len(fold) and np.ptp(self.y[fold]) > 0]
            if rankable:
                return rankable
        return [ALL if rows.all() else np.flatnonzero(rows)]

    def _jackknife(self, column: Array, rows: Array, value: float, shares: Array) -> Estimate:
        """A scorer is a black box: leave out blocks of whole units, and see how far it moves."""
        units = np.arange(len(rows)) if self.units is None else self.units
        blocks = (np.random.default_rng(0).permutation(units.max() + 1) % JACKKNIFE_BLOCKS)[units]
        shares = np.bincount(blocks, shares)
        errors = np.zeros(len(shares))
        for block in np.flatnonzero((shares > 0) & (np.count_nonzero(shares) > 1)):
            errors[block] = (value - self.score(column, rows & (blocks != block))) * (1 - shares[block])
        return Estimate(value, errors, shares)
