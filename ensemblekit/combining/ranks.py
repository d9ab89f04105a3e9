"""Rules that keep only an order: of the classes within a row, or of the rows within a member."""

import numpy as np

from ensemblekit.columns import Array
from ensemblekit.combining.weighted import mean
from ensemblekit.registry import combiners

FEW_CLASSES = 60  # up to here, comparing every pair of classes is quicker than sorting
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


def _scale(values: Array) -> tuple[Array, Array]:
    """The distinct values, and the mean rank of each from 0 to 1."""
    if len(values) < 2:
        return (values if len(values) else np.zeros(1)), np.full(1, 0.5)
    distinct, counts = np.unique(values, return_counts=True)
    return distinct, (counts.cumsum() - (counts + 1) / 2) / (len(values) - 1)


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

    def __call__(self, predictions: Array, weights: Array | None = None, present: Array | None = None) -> Array:
        rule = RankMean()
        rule.fit(predictions, present=present, weights=weights)
        return rule.combine(predictions, weights, present)

    def fit(self, predictions: Array, present: Array | None = None, weights: Array | None = None) -> None:
        present = np.ones(predictions.shape[:2], bool) if present is None else present
        self.scales_ = [
            [_scale(values[rows]) for values in member.T] for member, rows in zip(_ranked_parts(predictions), present)
        ]
        quantiles = [[np.interp(GRID, ranks, values) for values, ranks in scales] for scales in self.scales_]
        self.quantiles_ = np.average(quantiles, axis=0, weights=weights)

    def combine(self, predictions: Array, weights: Array | None = None, present: Array | None = None) -> Array:
        parts = _ranked_parts(predictions)
        ranks = np.empty(parts.shape)
        for member, scales in enumerate(self.scales_):
            for part, scale in enumerate(scales):
                order = parts[member, :, part].argsort()  # sorted look-ups stay in the cache
                ranks[member, order, part] = np.interp(parts[member, order, part], *scale)
        scores = mean(ranks, weights, present)
        if predictions.ndim == 2:
            return scores[:, 0]
        return np.hstack([1 - scores, scores]) if predictions.shape[2] == 2 else scores

    def decide(self, scores: Array) -> Array:
        supports = [np.interp(part, GRID, q) for part, q in zip(_ranked_parts(scores[None])[0].T, self.quantiles_)]
        return np.argmax(np.round([1 - supports[0], *supports] if scores.shape[1] == 2 else supports, 12), axis=0)


rank_mean = combiners.register("rank_mean", output="scores")(RankMean())
