"""Rules that keep only an order: of the classes within a row, or of the rows within a member."""

import numpy as np

from ensemblekit._combiners.voting import mean
from ensemblekit._plugins.registry import combiners
from ensemblekit._utils.arrays import ALL, Array

FEW_CLASSES = 60  # up to here, comparing every pair of classes is quicker than sorting
SHORT_SCALE = 16
GRID = np.linspace(0, 1, 2001)


@combiners.register("borda", tasks="classification")
def borda(predictions: Array, weights: Array | None = None, present: Array | None = None) -> Array:
    """Each class's share of the points, when a member gives it one for every class ranked below it (Ho et al., 1994).

    Classes that a member ties share their points.

    >>> borda(np.array([[[0.5, 0.4, 0.1]], [[0.1, 0.4, 0.5]], [[0.2, 0.7, 0.1]]])) * 9
    array([[3., 4., 2.]])
    """
    n_classes = predictions.shape[2]
    if n_classes > FEW_CLASSES:
        from scipy.stats import rankdata

        points = rankdata(predictions, axis=2) - 1
    else:
        by_class = np.moveaxis(predictions, 2, 0).copy()
        halves = np.full(by_class.shape, -1, np.int8)  # as a class ties with itself
        for rival in by_class:
            halves += (by_class > rival).view(np.int8) + (by_class >= rival).view(np.int8)
        points = np.moveaxis(halves, 0, 2) / 2
    return mean(points, weights, present) / max(n_classes * (n_classes - 1) / 2, 1)


def _ranked(values: Array, steps: Array) -> tuple[Array, tuple[Array, Array]]:
    """Each value's mean rank from 0 to 1, and the scale: the distinct values with theirs.

    `steps` are the ranks of as many distinct values, which untied members share.
    """
    if len(values) < 2:
        return np.full(len(values), 0.5), (values.copy() if len(values) else np.zeros(1), np.full(1, 0.5))
    values = np.ascontiguousarray(values)
    order = values.argsort()
    distinct, ranks = values.take(order), np.empty(len(values))
    in_order = levels = steps if len(steps) == len(values) else np.linspace(0, 1, len(values))
    if not (rises := distinct[1:] > distinct[:-1]).all():
        edges = np.flatnonzero(np.concatenate([[True], rises, [True]]))
        distinct, levels = distinct[edges[:-1]], (edges[:-1] + edges[1:] - 1) / (2 * len(values) - 2)
        in_order = np.repeat(levels, np.diff(edges))
    ranks[order] = in_order
    return ranks, (distinct, levels)


def _shaped_like(predictions: Array, scores: Array) -> Array:
    """The scores of the ranked parts as one column."""
    if predictions.ndim == 2:
        return scores[:, 0]
    return np.hstack([1 - scores, scores]) if predictions.shape[2] == 2 else scores


def _ranked_parts(predictions: Array) -> Array:
    """Shape (members, rows, parts): the numbers, the last of two classes, or every class."""
    return predictions[..., None] if predictions.ndim == 2 else predictions[..., int(predictions.shape[2] == 2) :]


class RankMean:
    """The weighted mean of the members' ranks, from 0 to 1: for scores that order rows well but are badly calibrated.

    Borda's count over rows (Dwork et al., 2001). Ties share their mean rank. A new row is placed among the pool's
    rows, so it gets the same value alone as in a batch. The results are scores, for ranking metrics. For a label, each
    class's score is turned back into the probability that members give at that rank, so a rare class stays rare.

    >>> rank_mean(np.array([[0.31, 0.30, 0.32], [0.9, 0.1, 0.5]]))
    array([0.75, 0.  , 0.75])
    """

    chunk_cells = 2**24  # the more rows are looked up together, the closer they lie in the pool's sorted values

    def __call__(self, predictions: Array, weights: Array | None = None, present: Array | None = None) -> Array:
        rule = RankMean()
        rule.fit(predictions, present=present, weights=weights)
        return rule.own_

    def fit(self, predictions: Array, present: Array | None = None, weights: Array | None = None) -> None:
        present = np.ones(predictions.shape[:2], bool) if present is None else present
        weights = np.ones(len(present)) if weights is None or np.ptp(weights) == 0 else np.asarray(weights)
        parts, steps = _ranked_parts(predictions), np.linspace(0, 1, present.shape[1])
        totals = np.zeros(parts.shape[:0:-1])
        self.rank_tables_: list[list[tuple[Array, Array]]] = [[] for _ in parts]
        for member, seen, weight, scales in zip(parts, present, weights, self.rank_tables_):
            rows = ALL if seen.all() else np.flatnonzero(seen)
            for total, values in zip(totals, member.T):
                ranks, scale = _ranked(values[rows], steps)
                ranks *= weight
                total[rows] += ranks
                scales.append(scale)
        self.own_ = _shaped_like(predictions, (totals / (weights.sum() if present.all() else weights @ present)).T)
        quantiles = [[np.interp(GRID, levels, values) for values, levels in scales] for scales in self.rank_tables_]
        self.quantiles_ = np.average(quantiles, axis=0, weights=weights * present.any(axis=1))

    def combine(self, predictions: Array, weights: Array | None = None, present: Array | None = None) -> Array:
        parts = _ranked_parts(predictions)
        ranks = np.full(parts.shape, np.nan)
        for member, scales in enumerate(self.rank_tables_):
            for part, scale in enumerate(scales):
                values = np.ascontiguousarray(parts[member, :, part])
                order = np.flatnonzero(~np.isnan(values))
                if len(scale[0]) > SHORT_SCALE:  # sorted look-ups stay in the cache
                    order = order[values[order].argsort()]
                ranks[member, order, part] = np.interp(values[order], *scale)
        return _shaped_like(predictions, mean(ranks, weights, present))

    def decide(self, scores: Array) -> Array:
        supports = [np.interp(part, GRID, q) for part, q in zip(_ranked_parts(scores[None])[0].T, self.quantiles_)]
        return np.argmax(np.round([1 - supports[0], *supports] if scores.shape[1] == 2 else supports, 12), axis=0)


rank_mean = combiners.register("rank_mean", output="scores")(RankMean())
