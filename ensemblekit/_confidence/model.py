"""All that one set of held-out rows teaches about trusting a blend."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._blend.blend import Blend
from ensemblekit._confidence.abstention import RiskCurve
from ensemblekit._confidence.calibration import Chance, ErrorSize
from ensemblekit._confidence.conformal import ENOUGH_ROWS, Conformal
from ensemblekit._confidence.row_features import Evidence, pick
from ensemblekit._data.outputs import (
    SCORES,
)
from ensemblekit._data.splits import time_blocks
from ensemblekit._utils.arrays import ALL, Array, Rows, take

INNER_FOLDS = 4
FEW_MEMBERS = 6  # up to here each pattern is worth a lesson; beyond, only the number of members is


def error_measure(blend: Blend) -> str:
    """What `max_error` limits."""
    return "error rate" if blend.classes is not None else "mae" if blend.metric.built_in == "mae" else "rmse"


class ConfidenceModel:
    """A calibrator, conformal scores and a risk curve, from the evidence about some `rows` of the blend's pool.

    In time order the rows come earliest first. It keeps neither the blend nor its features.
    """

    def __init__(self, blend: Blend, rows: Array, evidence: Evidence) -> None:
        pool = blend.pool
        y, groups = pool._require_target("confidence")[rows], take(pool.groups, rows)
        weights = np.ones(len(rows)) if pool.sample_weight is None else pool.sample_weight[rows]
        errors = np.abs(y - evidence.answer) if pool.classes is None else (y != evidence.answer) * 1.0
        units = time_blocks(len(rows)) if pool.ordered else groups

        oddness, evidence = evidence.oddness, replace(evidence, oddness=None)  # which would be copied for each fit

        def fit(some: Rows, near: Any = None) -> Chance | ErrorSize:
            if pool.classes is None:
                return ErrorSize(evidence[some], errors[some], weights[some])
            scores = blend.combiner._traits.output is SCORES
            return Chance(evidence[some], errors[some] == 0, weights[some], scores, near)

        self.calibrator, self.sign = fit(ALL), -1 if pool.classes is None else 1
        values = self.calibrator(evidence)

        # A calibrator finds safe-looking rows even in noise, so a threshold must also hold on rows that it never saw.
        unseen, folds = values.copy(), _inner_folds(len(rows), units)
        for fold in range(folds.max() + 1 if folds.any() else 0):
            own, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            unseen[own] = fit(others, self.calibrator)(evidence[own])
        self.curves = [
            RiskCurve.learn(self.sign * ranking, errors, weights, units, error_measure(blend))
            for ranking in (values, unseen)
        ]
        scores = errors / unseen if oddness is None else pick(oddness, y)
        self.conformal = Conformal(scores, weights, groups, y, _kinds(evidence))
        self.n_rows, self.patterns = len(rows), np.unique(evidence.pattern[evidence.members <= FEW_MEMBERS])
        # The fewest members that it has seen often.
        self.fewest = int(np.sort(evidence.members)[min(ENOUGH_ROWS, len(rows)) - 1])

    def assess(self, evidence: Evidence) -> dict[str, Array]:
        """The columns that depend on neither the coverage nor the error limit."""
        values = self.calibrator(evidence)
        return {"confidence" if self.sign > 0 else "expected_error": values, "risk": self.risk(self.sign * values)}

    def risk(self, trust: Array) -> Array:
        """The smallest error limit at which rows with this confidence, or this negated error size, are answered."""
        return np.maximum(*(curve(trust) for curve in self.curves))

    def limits(self, evidence: Evidence, coverage: float, by_class: bool) -> Array:
        """The largest score to allow, of shape (rows, 1), or (rows, classes) by class."""
        labels = range(evidence.oddness.shape[1]) if by_class and evidence.oddness is not None else [None]
        return np.column_stack([self.conformal.limits(_kinds(evidence), coverage, label) for label in labels])

    def without_rows(self, n_classes: int) -> "ConfidenceModel":
        """A copy that gives the same answers, and holds nothing by row."""
        bare = copy(self)
        bare.conformal = self.conformal.without_rows(n_classes)
        return bare


def _kinds(evidence: Evidence) -> dict[str, Array]:
    return {"members": evidence.members, "pattern": evidence.pattern}


def _inner_folds(n_rows: int, units: Array | None) -> Array:
    numbers = np.arange(n_rows) if units is None else pd.factorize(units)[0]
    return (np.random.default_rng(0).permutation(numbers.max() + 1) % INNER_FOLDS)[numbers]
