"""Upper bounds on AUC and average precision, from histograms of scores that are rounded in favour of positive rows.

A member's score is kept in 16 bits, as a *level*: 0 where the member is absent, and otherwise 1 more than the score
rounded down, or 3 more on a positive row. No scores are sorted, which is slow on some processors.
"""

from collections.abc import Callable
from math import ceil
from typing import NamedTuple

import numpy as np

from ensemblekit._utils.arrays import Array, batch_slices, take

LEVELS = 2**16 - 8
ERROR = 3  # a member's score on a positive row is too high by fewer levels than this
TRACE = 2.0**-40  # a weight that counts only on a row that has no other
SLACK = 2.0**-20  # relative; more than float32 loses
HEAD_START = 2.0**-10  # in levels, for positive rows; more than a trace adds and than underflow loses
BATCH_CELLS = 2**16


class Grade(NamedTuple):
    """How close a bound is. The negative rows beyond the `moving_share` count as if no member raised their scores."""

    moving_share: float
    bins_per_row: float
    max_bins: int


ROUGH = Grade(0.4, 0.1, 2**12)
CLOSE = Grade(1, 1, 2**16)
CLOSEST = Grade(1, 5, 2**18)


class Levels:
    """The members' levels for one class against the rest, in `table` of shape (members, rows).

    Its `order` of the rows has the positives first, and then the negatives that the members rate highest.
    """

    table: Array

    def __init__(self, positive: Array, ratings: Array, scale: float, weights: Array | None) -> None:
        self.order = np.where(positive, -np.inf, -ratings).argsort().astype(np.min_scalar_type(len(positive)))
        self.scale = scale
        self.n_positives = int(positive.sum())
        self.weights = take(weights, self.order)

    @classmethod
    def by_class(
        cls, scores_of: Callable[[int], Array], positive: Array, present: Array, weights: Array | None
    ) -> list["Levels"]:
        """`scores_of` gives a member's scores, of shape (classes, rows), and 0 where it is absent."""
        highest = np.full(len(positive), 1e-100)
        total = np.zeros(positive.shape)
        for scores in map(scores_of, range(len(present))):
            np.maximum(highest, scores.max(axis=1), out=highest)
            total += scores
        by_class = [cls(*of_class, weights) for of_class in zip(positive, total, LEVELS / highest)]
        del total, scores  # the tables need the room
        for levels in by_class:
            levels.table = np.empty(present.shape, np.uint16)
        raised = np.where(positive, np.uint16(3), np.uint16(1))

        def fill(member: int) -> None:
            for levels, scores, class_raised in zip(by_class, scores_of(member), raised):
                values = (scores * levels.scale).astype(np.uint16) + class_raised * present[member]
                levels.table[member] = values.take(levels.order)

        for member in range(len(present)):
            fill(member)
        return by_class


class AreaBound:
    """For one class, and the candidates of one mixture, whose `totals` and `weight_sums` are in units of the step.

    `weight_sums` is None if no member is absent. `fallback` holds the scores of any rows that have no weight.
    """

    def __init__(
        self, levels: Levels, totals: Array, weight_sums: Array | None, fallback: Array | None, is_auc: bool
    ) -> None:
        self.levels = levels
        self.is_auc = is_auc
        self.positives = positives = slice(levels.n_positives)
        weights = np.ones(len(totals)) if levels.weights is None else levels.weights
        self.positive_total = weights[positives].sum()
        self.negative_total = weights[levels.n_positives :].sum()

        if weight_sums is not None and fallback is not None:
            totals = np.where(weight_sums > 0, totals, TRACE * fallback)
            weight_sums = np.where(weight_sums > 0, weight_sums, TRACE)
        self.totals = (totals * levels.scale).astype(np.float32).take(levels.order)
        self.weight_sums = None if weight_sums is None else weight_sums.astype(np.float32).take(levels.order)
        if self.weight_sums is None:  # the totals alone order the rows
            self.totals[positives] *= 1 + SLACK
            self.highest = 2**16 + float(self.totals.max())
        else:  # the mean starts at level 1, as members do, so that no negative row is rounded up
            self.totals += self.weight_sums
            self.totals[positives] += SLACK * self.totals[positives] + HEAD_START * self.weight_sums[positives]
            self.highest = 2**16

    def areas(self, members: Array, grade: Grade) -> Array:
        """No less than the area of each of these members' candidates. Within a bin, the positives come out on top."""
        n_rows = len(self.totals)
        n_positives = self.levels.n_positives
        weights = self.levels.weights
        n_bins = min(ceil(grade.bins_per_row * n_rows) + 1, grade.max_bins)
        to_bins = np.float32((n_bins - 1) / self.highest)
        n_moving = n_positives + ceil(grade.moving_share * (n_rows - n_positives))
        moving = slice(n_positives, n_moving)
        still = slice(n_moving, None)
        if n_moving < n_rows:
            lowest = self.totals[still] / (1 if self.weight_sums is None else self.weight_sums[still] + 1)
            still_counts = _histograms((lowest * to_bins).astype(np.int32)[None], take(weights, still), n_bins)

        positive_weights = np.ones(n_positives) if weights is None else weights[self.positives]
        areas = np.empty(len(members))
        for batch in batch_slices(len(members), BATCH_CELLS // max(n_moving, n_bins)):
            scores = self._scores(members[batch], n_moving)
            scores *= to_bins
            bins = scores.astype(np.int32)
            negatives = _histograms(bins[:, moving], take(weights, moving), n_bins)
            if n_moving < n_rows:
                negatives += still_counts
            below = _counts_up_to(negatives, bins[:, self.positives])
            if self.is_auc:
                areas[batch] = below @ positive_weights / self.negative_total
            else:
                found = self._most_true_positives(scores[:, self.positives], to_bins, n_bins)
                flagged = np.maximum(self.negative_total - below, 1e-300) + found
                areas[batch] = (found / flagged) @ positive_weights
        return areas / self.positive_total

    def _scores(self, members: Array, n_rows: int) -> Array:
        """New scores that order the first rows as these members' candidates do."""
        chosen = members if len(members) > 1 else slice(members[0], members[0] + 1)  # a slice makes no copy
        levels = self.levels.table[chosen, :n_rows]
        scores = levels.astype(np.float32)
        scores += self.totals[:n_rows]
        if self.weight_sums is not None:
            divisors = (levels > 0).astype(np.float32)
            divisors += self.weight_sums[:n_rows]
            scores /= divisors
        return scores

    def _most_true_positives(self, scores: Array, to_bins: np.float32, n_bins: int) -> Array:
        """For each positive row, the weight of those that may truly score as high. `scores` are theirs, in bins."""
        errors = ERROR if self.weight_sums is None else ERROR / (1 + self.weight_sums[self.positives]) + HEAD_START
        least_bins = np.maximum(scores * (1 - 4 * SLACK) - errors * to_bins, 0).astype(np.int32)
        one_bin_up = _histograms(scores.astype(np.int32) + 1, take(self.levels.weights, self.positives), n_bins + 1)
        return np.maximum(self.positive_total - _counts_up_to(one_bin_up, least_bins), 0)


def _histograms(bins: Array, weights: Array | None, n_bins: int) -> Array:
    """The weight in each bin, of shape (members, bins), from shape (members, rows)."""
    if weights is not None and len(bins) > 1:
        weights = np.tile(weights, len(bins))
    return np.bincount(_flat_positions(bins, n_bins).ravel(), weights, len(bins) * n_bins).reshape(-1, n_bins)


def _counts_up_to(histograms: Array, bins: Array) -> Array:
    """Each member's weight in and below some of its bins."""
    n_read = bins.max() + 1
    return histograms[:, :n_read].cumsum(axis=1).take(_flat_positions(bins, n_read))


def _flat_positions(bins: Array, n_bins: int) -> Array:
    return bins if len(bins) == 1 else bins + n_bins * np.arange(len(bins))[:, None]
