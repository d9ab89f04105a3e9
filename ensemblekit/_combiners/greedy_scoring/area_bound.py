"""Upper bounds on AUC and average precision, from scores that are rounded in favour of the positive rows.

A member's score is kept in 16 bits, as a *level*: 0 where the member is absent, and otherwise 1 more than the score
rounded down, or 3 more on a positive row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from ensemblekit._utils.arrays import Array

LEVELS = 2**16 - 8
ERROR = 3  # a member's score on a positive row is too high by fewer levels than this
TRACE = 2.0**-40  # a weight that counts only on a row that has no other
SLACK = 2.0**-20  # relative; more than float32 and a key's last bit lose
HEAD_START = 2.0**-10  # in levels, for positive rows; more than a trace adds and than underflow loses
MOVING_SHARE = 0.4  # of the negative rows, for AUC
PRECISION_SHARE = 0.27  # average precision depends less on the low ones
ROWS_PER_BIN = 24


@dataclass(frozen=True)
class Mean:
    """A mixture as float32 of shape (classes, rows), in levels and in units of the step.

    `weight_sums` is None if no member is absent. The totals alone then order the rows.
    """

    totals: Array
    weight_sums: Array | None

    def first(self, n_rows: int) -> "Mean":
        weight_sums = None if self.weight_sums is None else self.weight_sums[:, :n_rows].copy()
        return Mean(self.totals[:, :n_rows].copy(), weight_sums)

    def after_step(self, levels: Array) -> Array:
        """New scores that order the rows as the candidate with these levels does."""
        scores = levels.astype(np.float32)
        scores += self.totals
        if self.weight_sums is not None:
            divisors = (levels > 0).astype(np.float32)
            divisors += self.weight_sums
            scores /= divisors
        return scores

    def error(self, levels: Array, rows: slice) -> float:
        """Apart from the slack, by how much `after_step` may be too high on these rows."""
        if self.weight_sums is None:
            return ERROR
        least_weight = np.where(levels[:, rows] > 0, self.weight_sums[:, rows], np.inf).min()
        return ERROR / (1 + float(least_weight)) + HEAD_START


class AreaBound:
    """A rough bound for many candidates, and a close one for each. No row has a weight.

    `members` yields each member's scores, of shape (classes, rows), and 0 where it is absent. Each class has its own
    `order` of the rows: the positives, and then the negatives that the members rate highest.
    """

    def __init__(
        self, members: Callable[[], Iterator[Array]], positive: Array, present: Array | None, is_auc: bool
    ) -> None:
        n_classes, n_rows = positive.shape
        self.is_complete = present is None
        self.is_auc = is_auc
        self.n_positives = positive.sum(axis=1)
        self.n_negatives = n_rows - self.n_positives
        share = MOVING_SHARE if is_auc else PRECISION_SHARE
        self.n_moving = ceil((self.n_positives + share * self.n_negatives).max())
        self.n_bins = max(n_rows // ROWS_PER_BIN, 2)
        highest = np.full((n_classes, 1), 1e-100)
        total = np.zeros(positive.shape)
        for scores in members():
            np.maximum(highest, scores.max(axis=1, keepdims=True), out=highest)
            total += scores
        self.scales = LEVELS / highest
        self.order = np.empty(positive.shape, np.min_scalar_type(n_rows))
        for number, order in enumerate(self.order):
            order[:] = np.where(positive[number], -np.inf, -total[number]).argsort()
        del total, scores  # the levels need the room
        self.tags = np.arange(n_rows) < self.n_positives[:, None]
        raised = np.where(positive, np.uint16(3), np.uint16(1))
        self.levels = []
        for member, scores in enumerate(members()):
            levels = np.multiply(scores, self.scales, out=np.empty_like(raised), casting="unsafe")
            levels += raised if present is None else raised * present[member]
            self.levels.append(self._in_order(levels))

    def _in_order(self, by_class: Array) -> Array:
        return np.array([values.take(order) for values, order in zip(by_class, self.order)])

    def mean(self, totals: Array, weight_sums: Array, fallback: Array | None) -> Mean:
        """It overwrites `totals`. `fallback` holds the scores of the rows that have no weight, if there are any."""
        if fallback is not None:
            empty = np.flatnonzero(weight_sums == 0)
            totals[:, empty] = TRACE * fallback.take(empty, axis=1)
            weight_sums = np.where(weight_sums > 0, weight_sums, TRACE)
        totals *= self.scales
        totals = self._in_order(totals.astype(np.float32))
        sums = None if self.is_complete else weight_sums.astype(np.float32).take(self.order)
        if sums is not None:  # the mean starts at level 1, as members do, so that no negative row is rounded up
            totals += sums
        first = np.s_[:, : self.n_positives.max()]
        totals[first] += self.tags[first] * (SLACK * totals[first] + (0 if sums is None else HEAD_START * sums[first]))
        return Mean(totals, sums)

    def rough(self, mean: Mean, members: Array) -> Array:
        """For these members, from histograms. The last negative rows count as if no member raised their scores."""
        n_classes = len(self.tags)
        highest = 2**16 + (float(mean.totals.max()) if self.is_complete else 0)
        scale = (self.n_bins - 1) / highest
        first_bins = (2 * np.arange(n_classes, dtype=np.int32)[:, None] + self.tags) * np.int32(self.n_bins)

        def count(counts: Array, scores: Array, rows: slice) -> None:
            scores *= scale
            bins = scores.astype(np.int32)
            bins += first_bins[:, rows]
            np.add.at(counts.reshape(-1), bins.ravel().astype(np.intp), 1)  # `bincount` would read the bins twice

        moving = slice(self.n_moving)
        still = slice(self.n_moving, None)
        lowest = mean.totals[:, still] / (1 if mean.weight_sums is None else mean.weight_sums[:, still] + 1)
        still_counts = np.zeros((n_classes, 2, self.n_bins), np.intp)
        count(still_counts, lowest, still)
        moving_mean = mean.first(self.n_moving)
        reach = ceil((ERROR + HEAD_START) * scale + 4 * SLACK * self.n_bins)
        areas = np.empty(len(members))
        for place, member in enumerate(members):
            counts = still_counts.copy()
            count(counts, moving_mean.after_step(self.levels[member][:, moving]), moving)
            areas[place] = self._of_bins(counts[:, 1], counts[:, 0], reach)
        return areas

    def _of_bins(self, positives: Array, negatives: Array, reach: int) -> float:
        """Within a bin the positives come out on top. Those up to `reach` bins below may truly tie with them."""
        negatives_below = negatives.cumsum(axis=1)
        if self.is_auc:
            wins = np.einsum("cb,cb->c", positives, negatives_below)
            return np.mean(wins / self.n_positives / self.n_negatives)
        true_positives = np.repeat(self.n_positives[:, None] + 0.0, self.n_bins, axis=1)
        true_positives[:, reach + 1 :] -= positives.cumsum(axis=1)[:, : -reach - 1]
        flagged = np.maximum(true_positives + (self.n_negatives[:, None] - negatives_below), 1)
        return np.mean(np.einsum("cb,cb->c", positives, true_positives / flagged) / self.n_positives)

    def close(self, mean: Mean, member: int) -> float:
        """For one member, by sorting keys of 32 bits, whose last is 1 for a positive row."""
        levels = self.levels[member]
        keys = mean.after_step(levels).view(np.int32)
        keys &= ~1
        first = slice(self.n_positives.max())
        keys[:, first] |= self.tags[:, first]
        keys.sort()
        if self.is_auc:  # the Mann-Whitney statistic
            keys &= 1
            places = np.arange(float(keys.shape[1]))
            rank_sums = np.array([tags.astype(float) @ places for tags in keys])
            return np.mean((rank_sums / self.n_positives - (self.n_positives - 1) / 2) / self.n_negatives)
        error = mean.error(levels, first)
        return sum(_precision_of_sorted(class_keys, error) for class_keys in keys) / len(keys)


def _precision_of_sorted(keys: Array, error: float) -> float:
    """No positive row truly has fewer negatives above it. A run of positives with close keys may truly tie."""
    is_positive = (keys.astype(np.uint8) & 1).view(bool)
    cut = len(keys) * 2 // 3  # NumPy chooses its search by the density of hits, and most are near the top
    places = np.concatenate([np.flatnonzero(is_positive[:cut]), cut + np.flatnonzero(is_positive[cut:])])
    ranks = np.arange(len(places))
    false_positives = len(keys) - len(places) - (places - ranks)
    scores = keys.take(places).view(np.float32)
    ranks[1:] *= scores[1:] * (1 - 4 * SLACK) > scores[:-1] + error
    true_positives = len(places) - np.maximum.accumulate(ranks)
    return (true_positives / (true_positives + false_positives)).sum() / len(places)
