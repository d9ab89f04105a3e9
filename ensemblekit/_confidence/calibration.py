"""From the evidence about a row to the chance that its class is right, or to the likely size of its error."""

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.special import expit

from ensemblekit._combiners.solvers.logistic import fit_logistic
from ensemblekit._confidence.conformal import ENOUGH_ROWS
from ensemblekit._confidence.row_features import Evidence
from ensemblekit._utils.arrays import Array

MOST_ROWS = 30_000  # a few dozen coefficients gain nothing from more
MOST_LEVELS = 16
FLOOR = 1e-4
LEAST_SHARE = 0.1
PENALTY = 2.0


class Chance:
    """The chance that the predicted class is right: Platt's (1999) scaling, with more to go on than one score.

    It reads the blend's support and margin, the members' mean support, their agreement and their number. Common
    patterns of members, and common predicted classes, get terms of their own. One that was fitted on much the same
    rows, `near`, only saves steps.
    """

    def __init__(
        self, evidence: Evidence, right: Array, weights: Array, scores: bool, near: "Chance | None" = None
    ) -> None:
        if len(right) > MOST_ROWS:
            rows = np.random.default_rng(0).choice(len(right), MOST_ROWS, replace=False)
            evidence, right, weights = evidence[rows], right[rows], weights[rows]
        self.scores = scores
        self.patterns, self.classes = _common(evidence.pattern), _common(evidence.answer)
        self.counts = evidence.members.min(), evidence.members.max()
        signs = self._signs(evidence)
        self.range = signs.min(axis=1, keepdims=True), signs.max(axis=1, keepdims=True)
        self.centre, scale = signs.mean(axis=1, keepdims=True), signs.std(axis=1, keepdims=True)
        self.scale = np.where(scale > 1e-9 * np.abs(self.centre), scale, np.inf)
        design = self._design(evidence, signs)
        # Half a right and half a wrong average row (Jeffreys' prior) keep a faultless record short of certainty.
        design = np.hstack([design, np.tile(design.mean(axis=1, keepdims=True), 2)])
        counts = np.append(weights / weights.mean(), [0.5, 0.5])
        start = near.slopes if near and len(near.slopes) == len(design) else None
        self.slopes: Array = logistic_slopes(design, np.append(right, [False, True]), counts, start)

    def __call__(self, evidence: Evidence) -> Array:
        # Rounded, so that equal rows tie exactly whatever batch they come in.
        return expit(self.slopes @ self._design(evidence, self._signs(evidence))).round(10)

    def _signs(self, evidence: Evidence) -> Array:
        support, agreement = evidence.signs["support"], evidence.signs["agreement"]
        mean_odds = _log_odds(evidence.signs["consensus"])
        signs = [support if self.scores else _log_odds(support), evidence.signs["margin"], mean_odds, agreement]
        if self.counts[0] < self.counts[1]:  # evidence adds up: three members that agree count for more than one
            members = np.clip(evidence.members, *self.counts)
            signs += [np.log(members), members * mean_odds, members * (2 * agreement - 1)]
        return np.array(signs)

    def _design(self, evidence: Evidence, signs: Array) -> Array:
        signs = (np.clip(signs, *self.range) - self.centre) / self.scale
        patterns, classes = evidence.pattern == self.patterns[:, None], evidence.answer == self.classes[:, None]
        return np.vstack([np.ones(signs.shape[1]), signs, patterns, patterns * signs[0], classes])


def logistic_slopes(design: Array, right: Array, counts: Array, start: Array | None = None) -> Array:
    """A ridge logistic regression on (terms, rows), whose first term is the constant.

    A table takes dozens of these, and scikit-learn's checks of a small one take several times as long as solving it.
    """
    features = np.zeros((len(design) - 1, len(right), 2))
    features[..., 1] = design[1:]
    near = None if start is None else (start[1:], np.array([-0.5, 0.5]) * start[0])
    prior, y = np.zeros(len(features)), right.astype(np.intp)
    slopes, intercepts = fit_logistic(features, y, counts, prior, PENALTY, 1e-4, tolerance=1e-6, start=near)
    return np.append(intercepts[1] - intercepts[0], slopes)


class ErrorSize:
    """The absolute error to expect: it grows with the members' spread, at a level of its own for each common pattern.

    Neither the constant nor the spread ever explains less than a tenth of it. So unanimous members still get an
    interval, and members that part ways on unfamiliar rows get a wider one than any seen.
    """

    def __init__(self, evidence: Evidence, errors: Array, weights: Array) -> None:
        shares, signs = weights / weights.sum(), self._signs(evidence)
        means = signs @ shares
        self.slopes, self.levels = np.array([1.0, 0, 0, 0]), pd.Series([], np.empty(0, np.uint64), float)
        if not (typical := shares @ errors):
            self.slopes *= np.finfo(float).eps
            return
        # In units of their means, the slopes are shares of the typical error. Signs that never vary get none.
        varies = np.append(True, np.ptp(signs[1:], axis=1) > 1e-9 * np.array([typical, 1, 1]))
        root = np.sqrt(shares)
        parts = np.zeros(len(signs))
        parts[varies] = nnls((signs[varies] / means[varies, None] * root).T, errors / typical * root, maxiter=100)[0]
        parts[:2] = np.maximum(parts[:2], LEAST_SHARE * varies[:2])
        self.slopes = typical * parts / parts.sum() / np.where(varies, means, 1)
        sizes = self(evidence)
        totals = pd.DataFrame({"rows": 1, "seen": shares * errors, "expected": shares * sizes})
        totals = totals.groupby(evidence.pattern).sum()
        common = totals[totals["rows"] >= ENOUGH_ROWS]
        self.levels = np.maximum(common["seen"] / common["expected"], FLOOR)

    def __call__(self, evidence: Evidence) -> Array:
        levels = np.append(self.levels, 1.0)[self.levels.index.get_indexer(evidence.pattern)]
        return levels * (self.slopes[:, None] * self._signs(evidence)).sum(axis=0)

    @staticmethod
    def _signs(evidence: Evidence) -> Array:
        members = evidence.members
        return np.array([np.ones(len(members)), evidence.signs["spread"], 1 / members, members == 1])


def _log_odds(shares: Array) -> Array:
    return np.log((shares + FLOOR) / (np.maximum(1 - shares, 0) + FLOOR))


def _common(keys: Array) -> Array:
    """The most frequent keys that have enough rows; none if all rows share one."""
    distinct, counts = np.unique(keys, return_counts=True)
    first = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    return np.sort(distinct[first[(counts[first] >= ENOUGH_ROWS) & (counts[first] < len(keys))]])
