"""Split conformal prediction: how large a score must be allowed, to cover a share of new rows."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ensemblekit.analysis.trust.information import effective_rows
from ensemblekit.columns import Array, take

ENOUGH_ROWS = 30
ENOUGH_MISSES = 3  # with fewer expected beyond it, a quantile is little more than the largest score
ROUNDING = 1e-9


def conformal_quantile(scores: Array, coverage: float, weights: Array, units: Array | None = None) -> float:
    """The ceil((n + 1) * coverage)-th smallest of n scores, or infinity (Vovk, Gammerman and Shafer, 2005).

    With weights the share is one of weight, and with weights or units n is the effective number of rows.

    >>> conformal_quantile(np.arange(1.0, 20.0), 0.9, np.ones(19))
    18.0
    """
    if not len(scores):
        return np.inf
    order = np.argsort(scores)
    shares = np.cumsum(weights[order]) / weights.sum()

    def quantile(share: float) -> float:
        return float(scores[order[np.searchsorted(shares, share - ROUNDING)]]) if share < 1 + ROUNDING / 2 else np.inf

    beyond = scores >= quantile(coverage)
    rows = effective_rows((scores > quantile(coverage) if beyond.all() else beyond) * 1.0, weights, units)
    return quantile(coverage * (1 + 1 / rows))


@dataclass(eq=False)
class Conformal:
    """The scores of held-out rows, with what they are told apart by (Mondrian conformal prediction)."""

    scores: Array
    weights: Array
    groups: Array | None
    y: Array
    kinds: dict[str, Array]  # from coarse to fine: the number of members, then their pattern
    _known: dict[tuple[float, int | None], tuple[float, dict[str, pd.Series]]] = field(default_factory=dict)

    def limits(self, kinds: dict[str, Array], coverage: float, label: int | None = None) -> Array:
        """The largest score to allow on each new row, from the finest kind of row that there is enough of.

        With `label`, only rows of that class are learned from.
        """
        if (coverage, label) not in self._known:
            self._known[coverage, label] = self._learn(coverage, label)
        overall, by_kind = self._known[coverage, label]
        limits = np.full(len(kinds["members"]), overall)
        for name, own in by_kind.items():
            found = own.index.get_indexer(kinds[name])
            limits[found >= 0] = own.to_numpy()[found[found >= 0]]
        return limits

    @cached_property
    def _cells(self) -> dict[str, dict[int, Array]]:
        cells = {}
        for name, keys in self.kinds.items():
            distinct, counts = np.unique(keys, return_counts=True)
            if len(distinct) > 1:
                order, ends = np.argsort(keys, kind="stable"), counts.cumsum()
                large = np.flatnonzero(counts >= ENOUGH_ROWS)
                cells[name] = {int(distinct[k]): order[ends[k] - counts[k] : ends[k]] for k in large}
        return cells

    def _learn(self, coverage: float, label: int | None) -> tuple[float, dict[str, pd.Series]]:
        def limit(rows: Array, enough: float) -> float:
            rows = rows if label is None else rows[self.y[rows] == label]
            if len(rows) < enough - ROUNDING:
                return np.inf
            return conformal_quantile(self.scores[rows], coverage, self.weights[rows], take(self.groups, rows))

        enough, by_kind = max(ENOUGH_ROWS, ENOUGH_MISSES / (1 - coverage)), {}
        for name, cells in self._cells.items():
            keys = np.array(list(cells), self.kinds[name].dtype)
            own = pd.Series([limit(rows, enough) for rows in cells.values()], keys, float)
            by_kind[name] = own[own < np.inf]
        return limit(np.arange(len(self.scores)), 0), by_kind
