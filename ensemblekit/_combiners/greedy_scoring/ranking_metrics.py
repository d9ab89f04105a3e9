"""A shortcut for AUC and average precision, which read the order of the rows."""

import numpy as np

from ensemblekit._combiners.greedy_scoring.any_metric import MIN_PROBA, ROUNDING_MASK, TILE_CELLS, Mixture, round_bits
from ensemblekit._data.outputs import LABELS
from ensemblekit._utils.arrays import Array, batch_slices


class RankingMixture(Mixture):
    """AUC or average precision, averaged over the parts of the rows and over the classes that each part has."""

    def prepare(self) -> None:
        self.problems: list[tuple[OneVsRest, float]] = []  # each with its share of the score
        for part in self.parts:
            rows = np.arange(self.n_rows)[part]
            classes = np.flatnonzero(np.bincount(self.y[rows], self.row_weights[rows])).tolist()
            if len(classes) < 2:
                continue
            positive_classes = [self.positive] if self.n_classes == 2 else classes
            share = 1 / len(self.parts) / len(positive_classes)
            self.problems += [(OneVsRest(self, rows, code), share) for code in positive_classes]

    def add(self, member: int, step: float) -> None:
        self.weights[member] += step
        for problem, _ in self.problems:
            problem.add(member, step)

    def losses(self, step: float) -> Array:
        if not self.problems:
            return np.full(self.n_members, np.inf)
        return -np.sum([share * problem.areas(step) for problem, share in self.problems], axis=0)


class OneVsRest:
    """One class against the rest, on some rows, which are stored with the negatives first.

    A plain sort is much faster than an argsort. So each score becomes an integer *key*, whose last bits hold a *tag*
    that goes through the sort with it: the row's position if rows are weighted, and otherwise 1 for a positive.
    """

    def __init__(self, mixture: Mixture, rows: Array, positive_class: int) -> None:
        self.is_auc = mixture.metric.built_in == "roc_auc"
        self.signed = mixture.signed
        self.weighted = mixture.evaluator.sample_weight is not None

        rows = rows[np.argsort(mixture.y[rows] == positive_class, kind="stable")]
        positive = mixture.y[rows] == positive_class
        self.n_negatives = int((~positive).sum())
        self.row_weights = mixture.row_weights[rows]
        self.positive_weights = self.row_weights * positive
        self.positive_weights /= self.positive_weights.sum()
        self.negative_weights = self.row_weights * ~positive
        self.negative_weights /= self.negative_weights.sum()

        self.scores = np.empty((mixture.n_members, len(rows)))
        for member, column in enumerate(mixture.predictions):
            if mixture.kind is LABELS:
                self.scores[member] = column[rows] == positive_class
            else:
                self.scores[member] = column[rows, positive_class]
        self.totals = np.zeros(len(rows))
        self.weight_sums = np.zeros(1)  # one for all rows, unless members are absent
        self.present = None
        if not mixture.complete:
            self.weight_sums = np.zeros(len(rows))
            self.present = mixture.present.take(rows, axis=1)
            self.scores[~self.present] = 0
            self.plain_mean = self.scores.sum(axis=0) / self.present.sum(axis=0)

        self.positions = np.arange(len(rows))
        self.tags = self.positions if self.weighted else positive.astype(np.int64)
        tag_bits = int(self.tags.max()).bit_length()
        self.tag_mask = ROUNDING_MASK | (2**tag_bits - 1)

    def add(self, member: int, step: float) -> None:
        self.totals += step * self.scores[member]
        if self.present is None:
            self.weight_sums += step
        else:
            self.weight_sums += step * self.present[member]

    def areas(self, step: float) -> Array:
        """For each member, the AUC or the average precision if it were given `step` more weight."""
        areas = np.empty(len(self.scores))
        for members in batch_slices(len(areas), TILE_CELLS // len(self.totals)):
            keys = round_bits(self._candidate_scores(members, step), self.tag_mask)
            keys |= self.tags
            keys.sort()
            if self.is_auc:
                areas[members] = self._auc(keys)
            else:
                areas[members] = [self._average_precision(member_keys) for member_keys in keys]
        return areas

    def _candidate_scores(self, members: slice, step: float) -> Array:
        """A new array of scores, none negative, that order the rows as the candidates do."""
        scores = self.scores[members] + self.totals / step
        if self.present is not None:
            weight_sums = self.present[members] + self.weight_sums / step
            plain_means = np.tile(self.plain_mean, (len(scores), 1))
            return np.divide(scores, weight_sums, out=plain_means, where=weight_sums > 0)
        if self.signed:
            return (scores / (self.weight_sums / step + 1)).clip(MIN_PROBA, 1 - MIN_PROBA)
        return scores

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
            negatives_below = self.negative_weights.take(tags).cumsum(axis=1)
            return np.einsum("mr,mr->m", self.positive_weights.take(tags), negatives_below)
        # The Mann-Whitney statistic.
        n_positives = len(self.totals) - self.n_negatives
        rank_sums = np.einsum("mr,r->m", tags, self.positions)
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
