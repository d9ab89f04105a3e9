"""Scores where predictions may be absent, and the uncertainty of a difference between two."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import stdtrit

from ensemblekit._data.outputs import LABELS, SCORES, as_codes, presence
from ensemblekit._metrics.metric import Measured, Metric, OutOfDomainError
from ensemblekit._utils.arrays import ALL, Array, Rows, cached_by_rows, select_rows, take

JACKKNIFE_BLOCKS = 30
ROUNDING = 1e-12  # a relative difference that is neither a gain nor an error


@dataclass(frozen=True)
class Estimate:
    """A score or a difference of scores, with what each independent unit (a row, group or block) adds to its error."""

    value: float
    errors: Array
    shares: Array  # each unit's share of the scored weight
    unseen: float = 0.0  # a further error that the units could not show

    def __sub__(self, other: "Estimate") -> "Estimate":
        difference = self.value - other.value
        errors = self.errors - other.errors
        rounding = ROUNDING * abs(other.value)
        if abs(difference) <= rounding:
            difference = 0.0
        if np.abs(errors).sum() <= rounding:
            errors *= 0
        return Estimate(difference, errors, self.shares)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.errors * factor, self.shares, self.unseen * abs(factor))

    @staticmethod
    def mean(repeats: list["Estimate"]) -> "Estimate":
        """The mean over repeats. They score the same rows, so this narrows the interval little."""
        defined = [repeat for repeat in repeats if not np.isnan(repeat.value)] or repeats[:1]
        if len(defined) == 1:
            return defined[0]
        return Estimate(
            value=float(np.mean([repeat.value for repeat in defined])),
            errors=np.mean([repeat.errors for repeat in defined], axis=0),
            shares=np.mean([repeat.shares for repeat in defined], axis=0),
            unseen=float(np.mean([repeat.unseen for repeat in defined])),
        )

    @cached_property
    def units(self) -> int:
        return int(np.count_nonzero(self.shares))

    @property
    def standard_error(self) -> float:
        """That of the delete-one-unit jackknife, which holds up with few units of unequal size."""
        if self.units < 2 or np.isnan(self.errors).any():  # the score may be undefined without one unit
            return np.inf
        shifts = self.errors / (1 - self.shares)
        return float(np.sqrt(shifts @ shifts * (self.units - 1) / self.units + self.unseen**2))

    @property
    def degrees_of_freedom(self) -> float:
        """One less than the units, or Satterthwaite's if a few, such as a rare class's, make most of the error."""
        most = max(self.units - 1, 1)
        squares = self.errors**2
        if not squares.sum() > 0:
            return most
        squares /= squares.sum()
        unevenness = squares @ squares - 1 / max(self.units, 1)
        return 2 / max(unevenness, 2 / most)

    def margin(self, tail: float = 0.025) -> float:
        """The half-width of the t interval that leaves `tail` on each side."""
        return self.standard_error * float(stdtrit(self.degrees_of_freedom, 1 - tail))


@dataclass(frozen=True)
class ScoreEvaluator:
    """Scores columns against one target.

    Ranking metrics are averaged over `folds`, as scores from different models are not on one scale. Rows whose fold is
    -1 are not scored. `units` numbers the independent unit of each row; without it, each row is one.
    """

    metric: Metric
    y: Array
    sample_weight: Array | None = None
    folds: Array | None = None
    units: Array | None = None

    def covered(self, *columns: Array) -> Array:
        """A mask of the held-out rows that all the columns predict."""
        rows = np.ones(len(self.y), bool)
        if self.folds is not None:
            rows &= self.folds >= 0
        for column in columns:
            rows &= presence(column)
        return rows

    def scored(self, column: Array) -> Array:
        """The rows that the column covers, less any folds that a ranking metric leaves out for holding one class."""
        rows = self.covered(column)
        if self.metric.needs is not SCORES or self.folds is None:
            return rows
        is_ranked = np.zeros(self.folds.max() + 2, bool)  # the spare last place is for the fold -1
        for part in self.parts(rows):
            is_ranked[self.folds[part]] = True
        return rows & is_ranked[self.folds]

    def parts(self, rows: Array) -> list[Rows]:
        """The sets of these rows over which the score is averaged."""
        if self.metric.needs is SCORES and self.folds is not None:
            rankable = self._rankable_folds(rows, self.folds)
            if rankable:
                return rankable
        if rows.all():
            return [ALL]
        return [np.flatnonzero(rows)]

    def score(self, column: Array, rows: Array | None = None) -> float:
        """The score on the rows of a mask, by default on all that the column covers."""
        if rows is None:
            rows = self.covered(column)
        return float(np.mean([self._measure(column, part)[0] for part in self.parts(rows)]))

    def loss(self, column: Array, rows: Array | None = None) -> float:
        """The score, signed so that lower is better. It is infinite where there is none."""
        try:
            score = self.score(column, rows)
        except OutOfDomainError:
            return np.inf
        return np.inf if np.isnan(score) else -self.metric.sign * score

    def estimate(self, column: Array, rows: Array | None = None) -> Estimate:
        """The score, as `score` gives it, with its error."""
        if rows is None:
            rows = self.covered(column)
        weights = rows.astype(float) if self.sample_weight is None else rows * self.sample_weight
        parts = self.parts(rows)
        scores, influences = zip(*(self._measure(column, part) for part in parts))
        value = float(np.mean(scores))
        errors = np.zeros(len(rows))
        shares = np.zeros(len(rows))
        if not np.isnan(value):
            for part, score, influence in zip(parts, scores, influences):
                shares[part] = weights[part] / (weights[part].sum() * len(parts))
                if influence is not None:
                    errors[part] = shares[part] * influence()
                    if len(parts) > 1:
                        errors[part] += (score - value) / len(parts) * self._leverage(part, weights[part])
        if influences[0] is None:
            return self._jackknife(column, rows, value, shares)
        if self.units is None:
            return Estimate(value, errors, shares)
        return Estimate(value, np.bincount(self.units, errors), np.bincount(self.units, shares))

    def gain(self, column: Array, reference: Array) -> Estimate:
        """How much better the column is than the reference, on the rows that both cover."""
        return self.gain_over(reference)(column)

    def gain_over(self, reference: Array) -> Callable[[Array], Estimate]:
        """`gain` for many columns. Those that cover the same rows share the reference's estimate."""
        reference_rows = self.covered(reference)
        reference_on = cached_by_rows(partial(self.estimate, reference))

        def gain_of(column: Array) -> Estimate:
            rows = reference_rows & presence(column)
            gain = (self.estimate(column, rows) - reference_on(rows)) * self.metric.sign
            if self.metric.needs is LABELS and self.metric.n_classes and gain.value:
                return replace(gain, unseen=self._one_more_disagreement(as_codes(column), rows))
            return gain

        return gain_of

    def lead(self, column: Array, reference: Array) -> float:
        """The value of `gain`, without the cost of its error."""
        rows = self.covered(column, reference)
        score = self.score(reference, rows)
        difference = self.score(column, rows) - score
        return 0.0 if abs(difference) <= ROUNDING * abs(score) else difference * self.metric.sign

    def _measure(self, column: Array, part: Rows) -> Measured:
        metric = self.metric._on_rows(part)
        return metric.measure(self.y[part], select_rows(column, part), take(self.sample_weight, part))

    def _one_more_disagreement(self, codes: Array, rows: Array) -> float:
        """How far the score moves if one row of the rarest class turns from right to wrong, or back.

        Two columns may agree on all of a few such rows by chance, and their errors would then know nothing of them.
        """
        positions = np.flatnonzero(rows if self.sample_weight is None else rows & (self.sample_weight > 0))
        if not len(positions):
            return 0.0
        classes, counts = np.unique(self.y[positions], return_counts=True)
        rarest = classes[counts.argmin()]
        candidates = positions[self.y[positions] == rarest]
        if self.sample_weight is not None:
            candidates = candidates[np.argsort(self.sample_weight[candidates])]
        row = candidates[len(candidates) // 2]
        right = codes.copy()
        right[row] = rarest
        wrong = codes.copy()
        wrong[row] = (rarest + 1) % self.metric.n_classes
        step = abs(self.loss(right, rows) - self.loss(wrong, rows))
        return step if np.isfinite(step) else 0.0

    def _leverage(self, part: Rows, weights: Array) -> Array:
        """How much of a fold's luck in a ranking metric is each row's. They sum to 1.

        Most of it is the rare class's: a lone positive row has no spread within its fold, yet decides the score.
        """
        if self.metric.n_classes:
            weights = weights / np.bincount(self.y[part], weights)[self.y[part]] ** 2
        return weights / weights.sum()

    def _rankable_folds(self, rows: Array, folds: Array) -> list[Rows]:
        """The positions in each fold that has more than one class among these rows."""
        if self.sample_weight is not None:
            rows = rows & (self.sample_weight > 0)
        positions = np.flatnonzero(rows)
        positions = positions[np.argsort(folds[positions], kind="stable")]
        starts = np.flatnonzero(np.diff(folds[positions])) + 1
        return [fold for fold in np.split(positions, starts) if len(fold) and np.ptp(self.y[fold]) > 0]

    def _jackknife(self, column: Array, rows: Array, value: float, shares: Array) -> Estimate:
        """Without an influence function, leave out blocks of whole units and see how far it moves."""
        units = np.arange(len(rows)) if self.units is None else self.units
        block_of_unit = np.random.default_rng(0).permutation(units.max() + 1) % JACKKNIFE_BLOCKS
        blocks = block_of_unit[units]
        shares = np.bincount(blocks, shares)
        errors = np.zeros(len(shares))
        if np.count_nonzero(shares) > 1:
            for block in np.flatnonzero(shares):
                loss = self.loss(column, rows & (blocks != block))
                errors[block] = (value + self.metric.sign * loss) * (1 - shares[block]) if loss < np.inf else np.nan
        return Estimate(value, errors, shares)
