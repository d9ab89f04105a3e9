"""Shortcuts for metrics that count which rows are right."""

from functools import cached_property

import numpy as np

from ensemblekit._combiners.greedy_scoring.any_metric import TILE, Mixture, winners
from ensemblekit._combiners.protocol import TIE
from ensemblekit._combiners.voting import vote, zero_absent
from ensemblekit._utils.arrays import Array, batch_slices


class Mistakes(Mixture):
    """Accuracy, balanced accuracy and binary F1, which follow from one or two weighted counts of mistakes."""

    @cached_property
    def costs(self) -> Array:
        """What a mistake on each row adds to the counts."""
        if self.metric.built_in == "f1":
            return np.array([self.shares * (self.y == 0), self.shares * (self.y == 1)])
        if self.metric.built_in == "accuracy":
            return self.shares[None]
        totals = np.bincount(self.y, self.shares)
        return self.shares[None] / np.where(totals > 0, totals, 1)[self.y] / np.count_nonzero(totals)

    def finish(self, counts: Array) -> Array:
        """From the counts, of shape (counts, members), to the metric's loss."""
        if self.metric.built_in != "f1":
            return counts[0] - 1
        found = 2 * (self.costs[1].sum() - counts[1])
        return -found / np.maximum(found + counts.sum(axis=0), np.finfo(float).tiny)


class Votes(Mistakes):
    """Hard labels. A round looks only at rows that one more vote could turn, and there at what each label would do."""

    def prepare(self) -> None:
        self.by_row = self.predictions.T.copy()
        self.tallies = np.zeros((self.n_rows, self.n_classes))
        # The true class's tally, and the highest before and after it: a tie goes to the first class.
        self.own, self.before, self.after = np.zeros((3, self.n_rows))
        self.before[self.y == 0] = self.after[self.y == self.n_classes - 1] = -np.inf
        self.plainly_right = self.complete or winners(vote(self.predictions, n_classes=self.n_classes).T, TIE) == self.y

    def add(self, member: int, step: float) -> None:
        self.weights[member] += step
        self.mass += step * self.present[member]
        codes = self.predictions[member]
        self.own += step * (codes == self.y)
        for highest, rivals in ((self.before, self.present[member] & (codes < self.y)), (self.after, codes > self.y)):
            rows = np.flatnonzero(rivals)
            tallies = self.tallies.take(places := rows * self.n_classes + codes[rows]) + step
            self.tallies.put(places, tallies)
            highest[rows] = np.maximum(highest[rows], tallies)

    def losses(self, step: float) -> Array:
        tie = TIE * (self.weights.sum() + step)
        lead = self.own - np.maximum(self.before + tie, self.after - tie)
        right = np.where(self.mass > 0, lead > 0, self.plainly_right)
        is_open = np.abs(lead) <= step
        counts = (self.costs @ ~(right | is_open))[:, None] + np.zeros(self.n_members)
        opened, classes = np.flatnonzero(is_open), np.arange(self.n_classes)
        for span in batch_slices(len(opened), TILE // max(self.n_members, self.n_classes)):
            rows = opened[span]
            y, own, places = self.y[rows], self.own[rows, None], np.arange(len(rows))
            wrong = np.empty((len(rows), 1 + self.n_classes), bool)  # if a member is absent, or gives each class
            wrong[:, 0] = ~right[rows]
            rivals = self.tallies.take(rows, axis=0) + np.where(classes < y[:, None], step + tie, step - tie)
            wrong[:, 1:] = (rivals >= own) | (lead[rows, None] <= 0)
            wrong[places, 1 + y] = False
            cells = self.by_row.take(rows, axis=0) + (places * wrong.shape[1] + 1)[:, None]
            counts += self.costs[:, rows] @ wrong.take(cells)
        return self.finish(counts)


class Hits(Mistakes):
    """Probabilities. A row is right if its class wins the duel with each other class.

    Only duels that some member loses are kept, and a round looks only at those that one more step could turn.
    """

    def prepare(self) -> None:
        size = self.n_classes
        leads, found, count = np.empty((self.n_rows * (size - 1), self.n_members)), [], 0
        for rows in batch_slices(self.n_rows, TILE // (self.n_members * size)):
            block, own = self.predictions[:, rows], np.arange(rows.stop - rows.start) * size + self.y[rows]
            block = block if self.complete else zero_absent(block, self.present[:, rows])
            block = block.reshape(self.n_members, -1)
            block = block.take(own.repeat(size), axis=1) - block
            low, high = block.min(axis=0), block.max(axis=0)
            low[own] = 1
            duels = np.flatnonzero(low <= TIE)
            leads[count : count + len(duels)] = block.T[duels]
            found.append((duels + rows.start * size, low[duels], high[duels]))
            count += len(duels)
        self.places, self.low, self.high = map(np.concatenate, zip(*found))
        self.leads, self.rows = leads[:count], self.places // size
        self.own = self.rows * size + self.y[self.rows]
        self.tie = np.where(self.places < self.own, TIE, -TIE)  # a tie goes to the first class
        self.margins = np.zeros(count)

    def add(self, member: int, step: float) -> None:
        self.weights[member] += step
        self.mass += step * self.present[member]
        if self.complete:  # its own column lies together in memory
            supports = self.predictions[member].ravel()
            leads = supports.take(self.own) - supports.take(self.places)
        else:
            leads = self.leads[:, member]
        self.margins += step * (leads - self.tie)

    @cached_property
    def _orphan_costs(self) -> Array:
        """An absent member ties every duel, but on a row that has no weight yet the plain mean decides for it."""
        lost_by_tie = np.bincount(self.rows, self.tie > 0, self.n_rows) > 0
        return self.costs * ((winners(self.fallback, TIE) != self.y).astype(int) - lost_by_tie)

    def losses(self, step: float) -> Array:
        needed = self.tie - self.margins * (1 / step)  # a member whose lead is no more than this loses the duel
        lost = np.zeros(self.n_rows, bool)
        lost[self.rows[np.flatnonzero(self.high <= needed)]] = True
        duels = np.flatnonzero(self.low <= needed)
        duels = duels[~lost[self.rows[duels]]]
        bars = needed[duels, None]
        beaten = np.zeros((len(duels), -(-self.n_members // 8) * 8), bool)
        for span in batch_slices(len(duels), TILE // self.n_members):
            np.less_equal(self.leads.take(duels[span], axis=0), bars[span], out=beaten[span, : self.n_members])
        rows = self.rows[duels]
        if self.n_classes > 2 and len(rows):  # any lost duel loses the row; eight members are merged at a time
            firsts = np.flatnonzero(np.diff(rows, prepend=-1))
            rows, beaten = rows[firsts], np.bitwise_or.reduceat(beaten.view(np.uint64), firsts).view(bool)
        counts = (self.costs @ lost)[:, None] + np.zeros(self.n_members)
        for span in batch_slices(len(rows), TILE // self.n_members):
            counts += self.costs[:, rows[span]] @ beaten[span, : self.n_members]
        if not self.complete and len(orphans := np.flatnonzero(self.mass == 0)):
            mend = self._orphan_costs[:, orphans]
            counts += np.transpose([mend @ ~here[orphans] for here in self.present])
        return self.finish(counts)
