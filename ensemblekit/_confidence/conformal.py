"""Split conformal prediction: the nonconformity score up to which a given share of new rows is covered."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from ensemblekit._confidence.sample_size import effective_sample_size
from ensemblekit._utils.arrays import Array, take

MIN_STRATUM_ROWS = 30  # for one sort of row to be calibrated by itself
MIN_EXPECTED_MISSES = 3  # with fewer scores expected above it, a quantile is little more than the largest score
MAX_SCORES = 1000
REFERENCE_COVERAGE = 0.9  # at which the effective sample size is estimated
TOLERANCE = 1e-9
ALL_CLASSES = -1


@dataclass(frozen=True, eq=False)
class ScoreQuantiles:
    """Sorted scores with the share of weight up to each, from `n_rows` rows of effective sample size `n_effective`."""

    scores: Array
    cumulative_shares: Array
    n_rows: int
    n_effective: float

    @classmethod
    def fit(cls, scores: Array, weights: Array, clusters: Array | None = None) -> "ScoreQuantiles":
        n_rows = len(scores)
        order = np.argsort(scores)
        shares = np.cumsum(weights[order]) / weights.sum()

        reference = scores[order[np.searchsorted(shares, REFERENCE_COVERAGE)]]
        if reference > scores.min():
            missed = scores >= reference
        else:
            missed = scores > reference
        n_effective = effective_sample_size(missed.astype(float), weights, clusters)

        if n_rows <= MAX_SCORES:
            kept = np.arange(n_rows)
        else:  # keep the top scores and fewer and fewer below, which rounds a quantile up by 1% of its tail
            kept = np.unique(n_rows - np.geomspace(1, n_rows, MAX_SCORES).astype(int))
        return cls(scores[order[kept]], shares[kept], n_rows, n_effective)

    def quantile(self, coverage: float) -> float:
        """The ceil((n + 1) * coverage)-th smallest of n scores, or infinity (Vovk, Gammerman and Shafer, 2005).

        >>> ScoreQuantiles.fit(np.arange(1.0, 20.0), np.ones(19)).quantile(0.9)
        18.0
        """
        position = np.searchsorted(self.cumulative_shares, coverage * (1 + 1 / self.n_effective) - TOLERANCE)
        if position == len(self.scores):
            return np.inf
        return float(self.scores[position])


@dataclass(eq=False)
class MondrianConformal:
    """Conformal prediction that calibrates each stratum of rows by itself, if it has enough of them.

    Attributes
    ----------
    scores, weights, groups, y
        The held-out rows.
    strata
        Each row's stratum at two levels: by its number of ``"members"``, and more finely by their ``"pattern"``.
    overall_quantiles
        By class position, or `ALL_CLASSES`. None for a class without rows.
    stratum_quantiles
        By class in the same way, then by level, then by stratum. Both are fitted when a class is first asked for.
    """

    scores: Array
    weights: Array
    groups: Array | None
    y: Array | None
    strata: dict[str, Array]
    overall_quantiles: dict[int, ScoreQuantiles | None] = field(default_factory=dict)
    stratum_quantiles: dict[int, dict[str, dict[int, ScoreQuantiles]]] = field(default_factory=dict)

    def thresholds(self, strata: dict[str, Array], coverage: float, label: int, start: Array | None = None) -> Array:
        """The largest score to allow on each new row, from its finest stratum that has enough held-out rows.

        The levels of `strata` go from coarse to fine. Only held-out rows of the class `label` count. A row with no
        such stratum gets its value in `start`, or by default the quantile of all those rows.
        """
        self._fit_class(label)
        thresholds = start
        if thresholds is None:
            thresholds = np.full(len(strata["members"]), self._overall_threshold(coverage, label))

        min_rows = MIN_EXPECTED_MISSES / (1 - coverage) - TOLERANCE
        for level, keys in strata.items():
            fitted = self.stratum_quantiles[label].get(level)
            if not fitted:
                continue
            codes, distinct = pd.factorize(keys)
            by_stratum = np.full(len(distinct), np.inf)
            for code, key in enumerate(distinct.tolist()):
                if key in fitted and fitted[key].n_rows >= min_rows:
                    by_stratum[code] = fitted[key].quantile(coverage)
            finer = by_stratum[codes]
            thresholds = np.where(finer < np.inf, finer, thresholds)
        return thresholds

    def class_thresholds(self, strata: dict[str, Array], coverage: float, n_classes: int) -> Array:
        """Thresholds of shape (rows, classes) that cover each class with enough rows, and each stratum too.

        Where a class is too rare within a stratum, its threshold over all rows is used, raised by as much as that
        stratum needs more than others. A class that is too rare even over all rows keeps the stratum's threshold.
        """
        shared = self.thresholds(strata, coverage, ALL_CLASSES)
        overall = self._overall_threshold(coverage, ALL_CLASSES)
        columns = []
        for label in range(n_classes):
            of_class = self._overall_threshold(coverage, label)
            if np.isinf([of_class, overall]).any():
                columns.append(shared)
            else:
                start = of_class + np.maximum(shared - overall, 0)
                columns.append(self.thresholds(strata, coverage, label, start))
        return np.column_stack(columns)

    def _overall_threshold(self, coverage: float, label: int) -> float:
        self._fit_class(label)
        quantiles = self.overall_quantiles[label]
        return np.inf if quantiles is None else quantiles.quantile(coverage)

    def without_rows(self, n_classes: int) -> "MondrianConformal":
        """A copy that holds only the quantiles, for every class."""
        for label in [ALL_CLASSES, *range(n_classes)]:
            self._fit_class(label)
        return replace(self, scores=np.empty(0), weights=np.empty(0), groups=None, y=None, strata={})

    @cached_property
    def _stratum_rows(self) -> dict[str, dict[int, Array]]:
        """The rows of each large stratum, for the levels that have more than one."""
        rows = {}
        for level, keys in self.strata.items():
            distinct, counts = np.unique(keys, return_counts=True)
            if len(distinct) > 1:
                order = np.argsort(keys, kind="stable")
                ends = counts.cumsum()
                starts = ends - counts
                large = np.flatnonzero(counts >= MIN_STRATUM_ROWS)
                rows[level] = {int(distinct[i]): order[starts[i] : ends[i]] for i in large}
        return rows

    def _fit_class(self, label: int) -> None:
        if label in self.overall_quantiles:
            return
        by_level: dict[str, dict[int, ScoreQuantiles]] = {}
        for level, rows_by_key in self._stratum_rows.items():
            by_level[level] = {}
            for key, rows in rows_by_key.items():
                quantiles = self._fit_quantiles(rows, label, MIN_STRATUM_ROWS)
                if quantiles is not None:
                    by_level[level][key] = quantiles
        self.stratum_quantiles[label] = by_level
        self.overall_quantiles[label] = self._fit_quantiles(np.arange(len(self.scores)), label, min_rows=1)

    def _fit_quantiles(self, rows: Array, label: int, min_rows: int) -> ScoreQuantiles | None:
        if label != ALL_CLASSES:
            rows = rows[take(self.y, rows) == label]
        if len(rows) < min_rows:
            return None
        return ScoreQuantiles.fit(self.scores[rows], self.weights[rows], take(self.groups, rows))
