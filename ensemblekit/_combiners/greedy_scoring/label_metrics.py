"""Shortcuts for metrics that count which rows are right."""

from functools import cached_property

import numpy as np

from ensemblekit._combiners.greedy_scoring.any_metric import TILE_CELLS, Mixture, winning_classes
from ensemblekit._combiners.protocol import TIE
from ensemblekit._combiners.voting import vote, zero_absent
from ensemblekit._utils.arrays import Array, batch_slices


class ErrorCountMixture(Mixture):
    """Accuracy, balanced accuracy and binary F1, which follow from one or two weighted counts of errors."""

    @cached_property
    def costs(self) -> Array:
        """What an error on each row adds to the counts, of shape (counts, rows)."""
        if self.metric.built_in == "f1":  # false positives and false negatives
            positive = self.y == self.positive
            return np.array([self.row_weights * ~positive, self.row_weights * positive])
        if self.metric.built_in == "accuracy":
            return self.row_weights[None]
        class_totals = np.bincount(self.y, self.row_weights)
        divisors = np.where(class_totals > 0, class_totals, 1)
        return self.row_weights[None] / divisors[self.y] / np.count_nonzero(class_totals)

    def shared_counts(self, wrong: Array) -> Array:
        """The counts, of shape (counts, members), of rows that every candidate gets wrong."""
        return (self.costs @ wrong)[:, None] + np.zeros(self.n_members)

    def metric_losses(self, counts: Array) -> Array:
        """From the counts, of shape (counts, members), to the metric's loss."""
        if self.metric.built_in != "f1":
            return counts[0] - 1
        true_positives = self.costs[1].sum() - counts[1]
        denominator = np.maximum(2 * true_positives + counts.sum(axis=0), np.finfo(float).tiny)
        return -2 * true_positives / denominator


class HardVoteMixture(ErrorCountMixture):
    """For members that give labels. A round reads only the rows that one more vote could change."""

    def prepare(self) -> None:
        self.codes_by_row = self.predictions.T.copy()
        self.wrong_tallies = np.zeros((self.n_rows, self.n_classes))
        # A tie goes to the first class, so the classes before and after the true one each have their highest tally.
        self.true_tally, self.max_before, self.max_after = np.zeros((3, self.n_rows))
        self.max_before[self.y == 0] = -np.inf
        self.max_after[self.y == self.n_classes - 1] = -np.inf
        # Whether a row is right while it has no weight. With no member absent, one step gives every row weight.
        self.right_without_weight: Array | bool = True
        if not self.complete:
            plain_vote = vote(self.predictions, n_classes=self.n_classes)
            self.right_without_weight = winning_classes(plain_vote.T, TIE) == self.y

    def add(self, member: int, step: float) -> None:
        self.weights[member] += step
        self.weight_sums += step * self.present[member]
        codes = self.predictions[member]
        self.true_tally += step * (codes == self.y)
        votes_before = self.present[member] & (codes < self.y)
        votes_after = codes > self.y
        for highest, votes in ((self.max_before, votes_before), (self.max_after, votes_after)):
            rows = np.flatnonzero(votes)
            cells = rows * self.n_classes + codes[rows]
            tallies = self.wrong_tallies.take(cells) + step
            self.wrong_tallies.put(cells, tallies)
            highest[rows] = np.maximum(highest[rows], tallies)

    def losses(self, step: float) -> Array:
        tolerance = TIE * (self.weights.sum() + step)
        margins = self.true_tally - np.maximum(self.max_before + tolerance, self.max_after - tolerance)
        right = np.where(self.weight_sums > 0, margins > 0, self.right_without_weight)
        is_open = np.abs(margins) <= step
        counts = self.shared_counts(~(right | is_open))
        open_rows = np.flatnonzero(is_open)
        classes = np.arange(self.n_classes)
        for batch in batch_slices(len(open_rows), TILE_CELLS // max(self.n_members, self.n_classes)):
            rows = open_rows[batch]
            y = self.y[rows]
            positions = np.arange(len(rows))
            # A look-up table: is the row wrong if the new member is absent (column 0), or votes for each class?
            wrong = np.empty((len(rows), 1 + self.n_classes), bool)
            wrong[:, 0] = ~right[rows]
            added = np.where(classes < y[:, None], step + tolerance, step - tolerance)
            new_tallies = self.wrong_tallies.take(rows, axis=0) + added
            wrong[:, 1:] = (new_tallies >= self.true_tally[rows, None]) | (margins[rows, None] <= 0)
            wrong[positions, 1 + y] = False
            first_class_cells = positions * wrong.shape[1] + 1
            cells = self.codes_by_row.take(rows, axis=0) + first_class_cells[:, None]
            counts += self.costs[:, rows] @ wrong.take(cells)
        return self.metric_losses(counts)


class SoftVoteMixture(ErrorCountMixture):
    """For members that give probabilities. A row is right if its true class has a margin over each other class.

    A *pair* is a row and one of its wrong classes. Only the pairs on which some member has no margin are kept, and a
    round reads only those that one more step could change. A *cell* is a position in a flattened (rows, classes) array.
    """

    def prepare(self) -> None:
        n_classes = self.n_classes
        member_margins = np.empty((self.n_rows * (n_classes - 1), self.n_members))
        batches = []
        n_pairs = 0
        for rows in batch_slices(self.n_rows, TILE_CELLS // (self.n_members * n_classes)):
            proba = self.predictions[:, rows]
            if not self.complete:
                proba = zero_absent(proba, self.present[:, rows])
            proba = proba.reshape(self.n_members, -1)
            true_cells = np.arange(rows.stop - rows.start) * n_classes + self.y[rows]
            margins = proba.take(true_cells.repeat(n_classes), axis=1) - proba
            lowest = margins.min(axis=0)
            highest = margins.max(axis=0)
            lowest[true_cells] = 1  # the true class makes no pair with itself
            cells = np.flatnonzero(lowest <= TIE)
            member_margins[n_pairs : n_pairs + len(cells)] = margins.T[cells]
            batches.append((cells + rows.start * n_classes, lowest[cells], highest[cells]))
            n_pairs += len(cells)
        self.wrong_cells, self.min_margins, self.max_margins = map(np.concatenate, zip(*batches))
        self.member_margins = member_margins[:n_pairs]
        self.pair_rows = self.wrong_cells // n_classes
        self.true_cells = self.pair_rows * n_classes + self.y[self.pair_rows]
        self.tie_margins = np.where(self.wrong_cells < self.true_cells, TIE, -TIE)  # a tie goes to the first class
        self.total_margins = np.zeros(n_pairs)

    def add(self, member: int, step: float) -> None:
        self.weights[member] += step
        self.weight_sums += step * self.present[member]
        if self.complete:  # faster, because a member's predictions are contiguous in memory
            proba = self.predictions[member].ravel()
            margins = proba.take(self.true_cells) - proba.take(self.wrong_cells)
        else:
            margins = self.member_margins[:, member]
        self.total_margins += step * (margins - self.tie_margins)

    def losses(self, step: float) -> Array:
        # A candidate loses a pair if its member's margin is no more than this.
        needed = self.tie_margins - self.total_margins * (1 / step)
        always_wrong = np.zeros(self.n_rows, bool)
        always_wrong[self.pair_rows[np.flatnonzero(self.max_margins <= needed)]] = True
        open_pairs = np.flatnonzero(self.min_margins <= needed)
        open_pairs = open_pairs[~always_wrong[self.pair_rows[open_pairs]]]
        rows, wrong = self._wrong_rows(open_pairs, needed[open_pairs, None])
        counts = self.shared_counts(always_wrong)
        for batch in batch_slices(len(rows), TILE_CELLS // self.n_members):
            counts += self.costs[:, rows[batch]] @ wrong[batch]
        if not self.complete:
            unweighted = np.flatnonzero(self.weight_sums == 0)
            if len(unweighted):
                corrections = self._plain_mean_corrections[:, unweighted]
                counts += np.transpose([corrections @ ~present[unweighted] for present in self.present])
        return self.metric_losses(counts)

    def _wrong_rows(self, pairs: Array, needed: Array) -> tuple[Array, Array]:
        """The rows of these pairs, and whether each candidate gets each of them wrong, of shape (rows, members)."""
        padded_width = (self.n_members + 7) // 8 * 8  # so that eight booleans can be read as one integer
        lost = np.zeros((len(pairs), padded_width), bool)
        for batch in batch_slices(len(pairs), TILE_CELLS // self.n_members):
            margins = self.member_margins.take(pairs[batch], axis=0)
            np.less_equal(margins, needed[batch], out=lost[batch, : self.n_members])
        rows = self.pair_rows[pairs]
        if self.n_classes > 2 and len(rows):  # a row is wrong if any of its pairs is lost
            starts = np.flatnonzero(np.diff(rows, prepend=-1))
            rows = rows[starts]
            lost = np.bitwise_or.reduceat(lost.view(np.uint64), starts).view(bool)
        return rows, lost[:, : self.n_members]

    @cached_property
    def _plain_mean_corrections(self) -> Array:
        """An absent member was counted as a tie on every pair, but on a row with no weight the plain mean decides."""
        wrong_by_tie = np.bincount(self.pair_rows, self.tie_margins > 0, self.n_rows) > 0
        wrong_by_mean = winning_classes(self.plain_mean, TIE) != self.y
        return self.costs * (wrong_by_mean.astype(int) - wrong_by_tie)
