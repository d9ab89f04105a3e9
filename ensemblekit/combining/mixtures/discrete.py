"""Shortcuts for metrics that count: right answers, and rightly ordered pairs of rows."""

from functools import cached_property

import numpy as np

from ensemblekit.columns import ALL, Array, is_codes
from ensemblekit.combining.door import TIE
from ensemblekit.combining.mixtures.plain import LEAST_SUPPORT, NOISE, TILE, Mixture, round_off, spans, winners


class Hits(Mixture):
    """Metrics of which rows are right. A row is right if its class wins the duel with each other class.

    Only duels that some member loses are kept, and a round looks only at those that one more step could turn.
    """

    def prepare(self) -> None:
        size, kind = self.n_classes, np.int8 if is_codes(self.predictions) else float
        most = self.n_rows * (min(size - 1, self.n_members) if kind is np.int8 else size - 1)
        leads, found, count = np.empty((most, self.n_members), kind), [], 0
        for rows in spans(self.n_rows, TILE // (self.n_members * size)):
            block, own = self.supports(ALL, rows), np.arange(rows.stop - rows.start) * size + self.y[rows]
            block = block if self.complete else np.where(self.present[:, rows, None], block, 0)
            block = block.reshape(self.n_members, -1)
            block = block.take(own.repeat(size), axis=1) - block
            low, high = block.min(axis=0), block.max(axis=0)
            low[own] = 1
            duels = np.flatnonzero(low < 0 if kind is np.int8 else low <= TIE)
            leads[count : count + len(duels)] = block.T[duels]
            found.append((duels + rows.start * size, low[duels], high[duels]))
            count += len(duels)
        self.places, self.low, self.high = map(np.concatenate, zip(*found))
        self.leads, self.rows = leads[:count], self.places // size
        self.own = self.rows * size + self.y[self.rows]
        self.tie = np.where(self.places < self.own, TIE, -TIE)  # a tie goes to the first class
        self.margins = np.zeros(count)
        self.costs = self._costs()

    def _costs(self) -> Array:
        """What a mistake on each row adds to the counts that the metric reads."""
        if self.metric.name == "f1":
            return np.array([self.shares * (self.y == 0), self.shares * (self.y == 1)])
        if self.metric.name == "accuracy":
            return self.shares[None]
        totals = np.bincount(self.y, self.shares)
        return self.shares[None] / np.where(totals > 0, totals, 1)[self.y] / np.count_nonzero(totals)

    def add(self, member: int, step: float) -> None:
        self.weights[member] += step
        self.mass += step * self.present[member]
        if self.complete and not is_codes(self.predictions):  # its own column lies together in memory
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
        for span in spans(len(duels), TILE // self.n_members):
            np.less_equal(self.leads.take(duels[span], axis=0), bars[span], out=beaten[span, : self.n_members])
        rows = self.rows[duels]
        if self.n_classes > 2 and len(rows):  # any lost duel loses the row; eight members are merged at a time
            firsts = np.flatnonzero(np.diff(rows, prepend=-1))
            rows, beaten = rows[firsts], np.bitwise_or.reduceat(beaten.view(np.uint64), firsts).view(bool)
        counts = (self.costs @ lost)[:, None] + np.zeros(self.n_members)
        for span in spans(len(rows), TILE // self.n_members):
            counts += self.costs[:, rows[span]] @ beaten[span, : self.n_members]
        if not self.complete and len(orphans := np.flatnonzero(self.mass == 0)):
            mend = self._orphan_costs[:, orphans]
            counts += np.transpose([mend @ ~here[orphans] for here in self.present])
        if self.metric.name != "f1":
            return counts[0] - 1
        found = 2 * (self.costs[1].sum() - counts[1])
        return -found / np.maximum(found + counts.sum(axis=0), np.finfo(float).tiny)


class RankSums(Mixture):
    """AUC. A tag in the last bits of each score carries its row's class through a plain sort, with no argsort."""

    def prepare(self) -> None:
        self.contests = []
        for part in self.parts:
            rows = np.arange(self.n_rows)[part]
            seen = np.flatnonzero(np.bincount(self.y[rows], self.shares[rows]))
            for label in [] if len(seen) < 2 else [1] if self.n_classes == 2 else seen:
                share = 1 / len(self.parts) / (1 if self.n_classes == 2 else len(seen))
                self.contests.append((Contest(self, rows, int(label)), share))

    def add(self, member: int, step: float) -> None:
        self.weights[member] += step
        for contest, _ in self.contests:
            contest.add(member, step)

    def losses(self, step: float) -> Array:
        if not self.contests:
            return np.full(self.n_members, np.inf)
        return -np.sum([share * contest.areas(step) for contest, share in self.contests], axis=0)


class Contest:
    """One class against the rest, on some rows, which are held with the negatives first."""

    def __init__(self, mixture: Mixture, rows: Array, label: int) -> None:
        rows = rows[np.argsort(mixture.y[rows] == label, kind="stable")]
        positive, source = mixture.y[rows] == label, mixture.predictions
        self.scores = np.empty((len(source), len(rows)))
        for scores, column in zip(self.scores, source):
            scores[:] = column[rows] == label if is_codes(column) else column[rows, label]
        self.present = None if mixture.complete else mixture.present.take(rows, axis=1)
        if self.present is not None:
            self.scores[~self.present] = 0
            self.fallback = self.scores.sum(axis=0) / self.present.sum(axis=0)
        self.signed, self.weighted = mixture.signed, mixture.judge.sample_weight is not None
        self.total, self.mass = np.zeros(len(rows)), np.zeros(1 if self.present is None else len(rows))
        self.hits, self.misses = (
            w / w.sum() for w in (mixture.shares[rows] * positive, mixture.shares[rows] * ~positive)
        )
        self.n_misses = int((~positive).sum())
        self.positions = np.arange(len(rows))
        self.tags = self.positions if self.weighted else positive.astype(np.int64)
        self.mask = NOISE | (1 << int(self.tags.max()).bit_length()) - 1

    def add(self, member: int, step: float) -> None:
        self.total += step * self.scores[member]
        self.mass += step * (1 if self.present is None else self.present[member])

    def _trials(self, members: slice, step: float) -> Array:
        """New scores that order the rows as the trials do, none negative."""
        scores = self.scores[members] + self.total / step
        if self.present is not None:
            mass = self.present[members] + self.mass / step
            return np.divide(scores, mass, out=np.tile(self.fallback, (len(mass), 1)), where=mass > 0)
        return (scores / (self.mass / step + 1)).clip(LEAST_SUPPORT, 1 - LEAST_SUPPORT) if self.signed else scores

    def areas(self, step: float) -> Array:
        areas = np.empty(len(self.scores))
        for members in spans(len(areas), TILE // len(self.total)):
            keys = round_off(self._trials(members, step), self.mask)
            keys |= self.tags
            keys.sort()
            areas[members] = self._area(keys)
            steps = keys[:, 1:] ^ keys[:, :-1]
            if (steps <= self.mask).any() if self.weighted else (steps == 1).any():
                keys ^= self.mask  # ties went to the positives; now give them to the negatives, and take the middle
                keys.sort()
                areas[members] = (areas[members] + self._area(keys ^ self.mask)) / 2
        return areas

    def _area(self, keys: Array) -> Array:
        tags = keys & self.mask
        if self.weighted:
            return np.einsum("mr,mr->m", self.hits.take(tags), self.misses.take(tags).cumsum(axis=1))
        n_hits = len(self.total) - self.n_misses
        return (np.einsum("mr,r->m", tags, self.positions) - n_hits * (n_hits - 1) // 2) / (n_hits * self.n_misses)
