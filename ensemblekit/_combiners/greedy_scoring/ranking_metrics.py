"""A shortcut for AUC and average precision, which read the order of the rows."""

from collections.abc import Iterator
from functools import cached_property
from itertools import repeat
from weakref import proxy

import numpy as np

from ensemblekit._combiners.greedy_scoring.any_metric import (
    MAX_TABLE_CELLS,
    MIN_PROBA,
    ROUNDING_MASK,
    TILE_CELLS,
    Mixture,
    round_bits,
)
from ensemblekit._combiners.greedy_scoring.area_bound import CLOSE, CLOSEST, ROUGH, AreaBound, Grade, Levels
from ensemblekit._data.lazy_stack import outgrows_pool
from ensemblekit._data.outputs import LABELS
from ensemblekit._utils.arrays import ALL, Array, batch_slices, take

CLOSE_ENOUGH = 5e-6  # a bound that falls this far short of the best of the closest ones is left as it is
SLACK_DECAY = 0.85  # in each round, so that a rough bound that failed is tried again in time


class RankingMixture(Mixture):
    """AUC or average precision, averaged over the parts of the rows and over the classes that each part has."""

    def prepare(self) -> None:
        self.ranked = []
        self.slack = np.zeros(self.n_members)  # by how much each rough bound last exceeded the close one
        self.is_near = np.ones(self.n_members, bool)  # too near the best for a rough bound to rule it out
        for part in self.parts:
            rows = np.arange(self.n_rows)[part]
            classes = np.flatnonzero(np.bincount(self.y[rows], self.row_weights[rows]))
            if len(classes) > 1:
                self.ranked.append(Part(self, rows, np.array([self.positive]) if self.n_classes == 2 else classes))

    def add(self, member: int, step: float) -> None:
        self.weights[member] += step
        for part in self.ranked:
            part.add(member, step)

    def losses(self, step: float) -> Array:
        return self.losses_of(slice(0, self.n_members), step)

    def losses_of(self, members: slice, step: float) -> Array:
        if not self.ranked:
            return np.full(members.stop - members.start, np.inf)
        return -np.sum([part.areas(members, step) for part in self.ranked], axis=0) / len(self.parts)

    def lower_bounds(self, step: float) -> Array | None:
        if not (self.ranked and self.kind is not LABELS and self.is_worth_bounding):  # votes tie too often
            return None
        bounds = [part.bounds(step) for part in self.ranked]

        def upper_areas(chosen: Array, grade: Grade) -> Array:
            members = np.flatnonzero(chosen)
            if not len(members):
                return np.empty(0)
            by_part = [np.mean([bound.areas(members, grade) for bound in by_class], axis=0) for by_class in bounds]
            return np.sum(by_part, axis=0) / len(self.parts)

        is_far = ~self.is_near
        areas = np.empty(self.n_members)
        areas[is_far] = rough = upper_areas(is_far, ROUGH)
        areas[self.is_near] = upper_areas(self.is_near, CLOSE)
        is_closest = np.zeros(self.n_members, bool)
        for grade, is_looser in ((CLOSE, is_far), (CLOSEST, True)):
            leader = (np.arange(self.n_members) == areas.argmax()) & ~is_closest
            areas[leader] = upper_areas(leader, CLOSEST)
            is_closest |= leader
            best = areas[is_closest].max()
            contenders = is_looser & ~is_closest & (areas >= best - CLOSE_ENOUGH)
            areas[contenders] = upper_areas(contenders, grade)
        self.slack *= SLACK_DECAY
        self.slack[is_far] = rough - areas[is_far]
        self.is_near = areas + self.slack / 2 >= best
        return -areas


class Part:
    """Some rows, and the classes that are ranked on them. Its scores have shape (classes, rows)."""

    def __init__(self, mixture: Mixture, rows: Array, classes: Array) -> None:
        self.mixture = proxy(mixture)  # a cycle would keep the predictions in memory
        self.rows = rows
        self.classes = classes
        self.positive = mixture.y[rows] == classes[:, None]
        self.is_auc = mixture.metric.built_in == "roc_auc"
        weights = take(mixture.evaluator.sample_weight, rows)
        self.problems = [OneVsRest(positive, weights, self.is_auc) for positive in self.positive]
        self.complete = mixture.complete
        self.totals = np.zeros(self.positive.shape)
        self.weight_sums = np.zeros(1 if mixture.complete else len(rows))
        self.table = None
        if not outgrows_pool(mixture.predictions) and mixture.present.size * len(classes) <= MAX_TABLE_CELLS:
            self.table = self.scores(ALL)

    def scores(self, members: slice) -> Array:
        """The members' scores, which are 0 where they are absent. The result must not be changed."""
        if self.table is not None:
            return self.table[members]
        scores = self.mixture.supports(members, self.rows).transpose(0, 2, 1)
        if len(self.classes) < scores.shape[1]:
            scores = scores[:, self.classes]
        return np.fmax(scores, 0, order="C")

    def present(self, members: int | slice) -> Array:
        return self.mixture.present[members].take(self.rows, axis=-1)

    def scores_of(self, member: int) -> Array:
        return self.scores(slice(member, member + 1))[0]

    @cached_property
    def plain_mean(self) -> Array:
        return sum(map(self.scores_of, range(self.mixture.n_members))) / self.present(ALL).sum(axis=0)

    def add(self, member: int, step: float) -> None:
        self.totals += step * self.scores_of(member)
        self.weight_sums += step if self.complete else step * self.present(member)

    def areas(self, members: slice, step: float) -> Array:
        """For each of these members, the mean area over the classes if it were given `step` more weight."""
        areas = np.zeros(members.stop - members.start)
        for batch in batch_slices(len(areas), TILE_CELLS // len(self.rows)):
            chosen = slice(members.start + batch.start, members.start + batch.stop)
            for problem, means in zip(self.problems, self._means(chosen, step)):
                areas[batch] += problem.areas(means)
        return areas / len(self.problems)

    def _means(self, members: slice, step: float) -> Iterator[Array]:
        """For each class, new scores that order the rows as the candidates do. None is negative."""
        weight_sums = self.weight_sums / step + (1 if self.complete else self.present(members))
        empty = np.flatnonzero(weight_sums == 0)
        weight_sums.put(empty, 1)
        empty_rows = empty % len(self.rows)
        for number, scores in enumerate(self.scores(members).swapaxes(0, 1)):
            totals = scores + self.totals[number] / step
            if not self.complete:
                if len(empty):
                    totals.reshape(-1)[empty] = self.plain_mean[number].take(empty_rows)
                totals /= weight_sums
            elif self.mixture.signed:
                totals = (totals / weight_sums).clip(MIN_PROBA, 1 - MIN_PROBA)
            yield totals

    def bounds(self, step: float) -> list[AreaBound]:
        """One for each class."""
        weight_sums = None if self.complete else self.weight_sums / step
        fallbacks = repeat(None) if self.complete or self.weight_sums.all() else self.plain_mean
        return [
            AreaBound(levels, totals / step, weight_sums, fallback, self.is_auc)
            for levels, totals, fallback in zip(self.levels, self.totals, fallbacks)
        ]

    @cached_property
    def levels(self) -> list[Levels]:
        weights = take(self.mixture.evaluator.sample_weight, self.rows)
        return Levels.by_class(self.scores_of, self.positive, self.present(ALL), weights)


class OneVsRest:
    """One class against the rest.

    A plain sort is much faster than an argsort. So each score becomes an integer *key*, whose last bits hold a *tag*
    that goes through the sort with it. If rows are weighted, that is the row's place with the negatives first, and
    otherwise it is 1 for a positive.
    """

    def __init__(self, positive: Array, weights: Array | None, is_auc: bool) -> None:
        self.is_auc = is_auc
        self.weighted = weights is not None
        self.n_rows = len(positive)
        self.n_negatives = int((~positive).sum())
        self.tags = positive
        if weights is not None:
            order = np.argsort(positive, kind="stable")
            self.tags = np.argsort(order).astype(np.min_scalar_type(self.n_rows))
            self.row_weights = weights[order] / weights.sum()
        tag_bits = int(self.tags.max()).bit_length()
        self.tag_mask = ROUNDING_MASK | (2**tag_bits - 1)

    def areas(self, scores: Array) -> Array:
        """The AUC or the average precision of each row of scores, which it overwrites."""
        keys = round_bits(scores, self.tag_mask)
        keys |= self.tags
        keys.sort()
        if self.is_auc:
            return self._auc(keys)
        return np.array([self._average_precision(member_keys) for member_keys in keys])

    def _auc(self, keys: Array) -> Array:
        """The AUC of each row of sorted keys, in which a tie counts half. It may overwrite the keys."""
        auc = self._auc_of_order(keys)
        if not self._has_ties(keys):
            return auc
        # The tags put tied positives last. Inverted tags put them first, and the AUC is halfway between the two.
        keys ^= self.tag_mask
        keys.sort()
        return (auc + self._auc_of_order(keys ^ self.tag_mask)) / 2

    def _has_ties(self, keys: Array) -> bool:
        changed_bits = keys[:, 1:] ^ keys[:, :-1]
        if self.weighted:
            return bool((changed_bits <= self.tag_mask).any())
        return bool((changed_bits == 1).any())  # only a tie between the classes matters

    def _auc_of_order(self, keys: Array) -> Array:
        tags = keys & self.tag_mask
        if self.weighted:
            weights = self.row_weights.take(tags)
            negative_weights = weights * (tags < self.n_negatives)
            weights -= negative_weights
            all_pairs = self.row_weights[: self.n_negatives].sum() * self.row_weights[self.n_negatives :].sum()
            return np.einsum("mr,mr->m", weights, negative_weights.cumsum(axis=1)) / all_pairs
        # The Mann-Whitney statistic.
        n_positives = self.n_rows - self.n_negatives
        rank_sums = np.einsum("mr,r->m", tags, np.arange(self.n_rows))
        return (rank_sums - n_positives * (n_positives - 1) // 2) / (n_positives * self.n_negatives)

    def _average_precision(self, keys: Array) -> float:
        """The precision at the threshold of each positive row, averaged. A threshold is a position in the keys."""
        tags = keys & self.tag_mask
        if self.weighted:
            thresholds = np.flatnonzero(tags >= self.n_negatives)
            positive_weights = self.row_weights.take(tags[thresholds])
        else:
            thresholds = np.flatnonzero(tags >= 1)
            positive_weights = np.ones(len(thresholds))
        true_positives = positive_weights[::-1].cumsum()[::-1]
        if ((keys[1:] ^ keys[:-1]) <= self.tag_mask).any():  # a threshold takes in all the rows that tie
            tie_starts = keys.searchsorted(keys[thresholds] & ~self.tag_mask)
            true_positives = true_positives[thresholds.searchsorted(tie_starts)]
            thresholds = tie_starts
        if self.weighted:
            predicted_positives = self.row_weights.take(tags[::-1]).cumsum()[::-1][thresholds]
        else:
            predicted_positives = len(keys) - thresholds
        precisions = true_positives / np.maximum(predicted_positives, 1e-300)
        return float(positive_weights @ precisions / positive_weights.sum())
