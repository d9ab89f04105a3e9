"""A shortcut for AUC and average precision, which read the order of the rows."""

import numpy as np

from ensemblekit._combiners.greedy_scoring.any_metric import LEAST_SUPPORT, NOISE, TILE, Mixture, round_off
from ensemblekit._data.outputs import (
    LABELS,
    kind_of,
)
from ensemblekit._utils.arrays import Array, batch_slices


class RankSums(Mixture):
    """A tag in the last bits of each score carries its row's class through a plain sort, with no argsort."""

    def prepare(self) -> None:
        self.contests = []
        for part in self.parts:
            rows = np.arange(self.n_rows)[part]
            seen = np.flatnonzero(np.bincount(self.y[rows], self.shares[rows]))
            for label in [] if len(seen) < 2 else [1] if self.n_classes == 2 else seen:
                share = 1 / len(self.parts) / (1 if self.n_classes == 2 else len(seen))
                self.contests.append((OneVsRest(self, rows, int(label)), share))

    def add(self, member: int, step: float) -> None:
        self.weights[member] += step
        for contest, _ in self.contests:
            contest.add(member, step)

    def losses(self, step: float) -> Array:
        if not self.contests:
            return np.full(self.n_members, np.inf)
        return -np.sum([share * contest.areas(step) for contest, share in self.contests], axis=0)


class OneVsRest:
    """One class against the rest, on some rows, which are held with the negatives first."""

    def __init__(self, mixture: Mixture, rows: Array, label: int) -> None:
        rows = rows[np.argsort(mixture.y[rows] == label, kind="stable")]
        positive, source = mixture.y[rows] == label, mixture.predictions
        self.scores = np.empty((len(source), len(rows)))
        for scores, column in zip(self.scores, source):
            scores[:] = column[rows] == label if kind_of(column) is LABELS else column[rows, label]
        self.present = None if mixture.complete else mixture.present.take(rows, axis=1)
        if self.present is not None:
            self.scores[~self.present] = 0
            self.fallback = self.scores.sum(axis=0) / self.present.sum(axis=0)
        self.auc = mixture.metric.built_in == "roc_auc"
        self.signed, self.weighted = mixture.signed, mixture.evaluator.sample_weight is not None
        self.total, self.mass = np.zeros(len(rows)), np.zeros(1 if self.present is None else len(rows))
        self.shares = mixture.shares[rows]
        self.hits, self.misses = (w / w.sum() for w in (self.shares * positive, self.shares * ~positive))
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
        for members in batch_slices(len(areas), TILE // len(self.total)):
            keys = round_off(self._trials(members, step), self.mask)
            keys |= self.tags
            keys.sort()
            if not self.auc:
                areas[members] = [self._average_precision(own) for own in keys]
                continue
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

    def _average_precision(self, keys: Array) -> float:
        tags = keys & self.mask
        places = np.flatnonzero(tags >= (self.n_misses if self.weighted else 1))
        hits = self.shares.take(tags[places]) if self.weighted else np.ones(len(places))
        found = hits[::-1].cumsum()[::-1]
        if ((keys[1:] ^ keys[:-1]) <= self.mask).any():  # a threshold takes in all the rows that tie
            tied_from = keys.searchsorted(keys[places] & ~self.mask)
            places, found = tied_from, found[places.searchsorted(tied_from)]
        flagged = self.shares.take(tags[::-1]).cumsum()[::-1][places] if self.weighted else len(keys) - places
        return float(hits @ (found / np.maximum(flagged, 1e-300)) / hits.sum())
