"""Split conformal prediction: how large a score must be allowed, to cover a share of new rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ensemblekit._confidence.sample_size import effective_sample_size
from ensemblekit._utils.arrays import Array, take

ENOUGH_ROWS = 30
ENOUGH_MISSES = 3  # with fewer expected beyond it, a quantile is little more than the largest score
MOST_SCORES = 1000
USUAL_COVERAGE = 0.9
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Quantiles:
    """Sorted scores with the share of weight up to each, from `rows` rows that are worth `worth` independent ones."""

    scores: Array
    shares: Array
    rows: int
    worth: float

    @classmethod
    def of(cls, scores: Array, weights: Array, units: Array | None = None) -> "Quantiles":
        order, rows = np.argsort(scores), len(scores)
        shares = np.cumsum(weights[order]) / weights.sum()
        usual = scores[order[np.searchsorted(shares, USUAL_COVERAGE)]]
        missed = scores >= usual if usual > scores.min() else scores > usual
        # Of many scores keep the top ones and ever fewer below, which rounds a quantile up by 1% of its tail.
        kept = (
            np.arange(rows) if rows <= MOST_SCORES else np.unique(rows - np.geomspace(1, rows, MOST_SCORES).astype(int))
        )
        return cls(scores[order[kept]], shares[kept], rows, effective_sample_size(missed * 1.0, weights, units))

    def __call__(self, coverage: float) -> float:
        """The ceil((n + 1) * coverage)-th smallest of n scores, or infinity (Vovk, Gammerman and Shafer, 2005).

        >>> Quantiles.of(np.arange(1.0, 20.0), np.ones(19))(0.9)
        18.0
        """
        place = np.searchsorted(self.shares, coverage * (1 + 1 / self.worth) - ROUNDING)
        return float(self.scores[place]) if place < len(self.scores) else np.inf


Cells = dict[str, dict[int, Quantiles]]


@dataclass(eq=False)
class Conformal:
    """The scores of held-out rows, with what they are told apart by (Mondrian conformal prediction)."""

    scores: Array
    weights: Array
    groups: Array | None
    y: Array | None
    kinds: dict[str, Array]  # from coarse to fine: the number of members, then their pattern
    cells: dict[int | None, tuple[Quantiles | None, Cells]] = field(default_factory=dict)

    def limits(self, kinds: dict[str, Array], coverage: float, label: int | None = None) -> Array:
        """The largest score to allow on each new row, from the finest kind of row that there is enough of.

        With `label`, only rows of that class are learned from.
        """
        overall, by_kind = self._cells(label)
        limits = np.full(len(kinds["members"]), overall(coverage) if overall else np.inf)
        enough = ENOUGH_MISSES / (1 - coverage) - ROUNDING
        for name, cells in by_kind.items():
            found, keys = pd.factorize(kinds[name])
            own = [cells.get(key) for key in keys.tolist()]
            finer = np.array([cell(coverage) if cell and cell.rows >= enough else np.inf for cell in own])[found]
            limits = np.where(finer < np.inf, finer, limits)
        return limits

    def without_rows(self, n_classes: int) -> "Conformal":
        """The quantiles alone."""
        cells = {label: self._cells(label) for label in [None, *range(n_classes)]}
        return replace(self, scores=np.empty(0), weights=np.empty(0), groups=None, y=None, kinds={}, cells=cells)

    @cached_property
    def _alike(self) -> dict[str, dict[int, Array]]:
        alike = {}
        for name, keys in self.kinds.items():
            distinct, counts = np.unique(keys, return_counts=True)
            if len(distinct) > 1:
                order, ends = np.argsort(keys, kind="stable"), counts.cumsum()
                large = np.flatnonzero(counts >= ENOUGH_ROWS)
                alike[name] = {int(distinct[k]): order[ends[k] - counts[k] : ends[k]] for k in large}
        return alike

    def _cells(self, label: int | None) -> tuple[Quantiles | None, Cells]:
        def learn(rows: Array, enough: int) -> Quantiles | None:
            rows = rows if label is None else rows[take(self.y, rows) == label]
            if len(rows) < enough:
                return None
            return Quantiles.of(self.scores[rows], self.weights[rows], take(self.groups, rows))

        if label not in self.cells:
            by_kind = {
                name: {key: cell for key, rows in alike.items() if (cell := learn(rows, ENOUGH_ROWS))}
                for name, alike in self._alike.items()
            }
            self.cells[label] = learn(np.arange(len(self.scores)), 1), by_kind
        return self.cells[label]
