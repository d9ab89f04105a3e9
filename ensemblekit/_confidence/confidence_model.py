"""`ConfidenceModel`: everything that is fitted on one set of a blend's held-out rows."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._blend.blend import Blend
from ensemblekit._confidence.conformal import ALL_CLASSES, MIN_STRATUM_ROWS, MondrianConformal
from ensemblekit._confidence.correctness_model import CorrectnessModel
from ensemblekit._confidence.error_size_model import ErrorSizeModel
from ensemblekit._confidence.risk_curve import RiskCurve
from ensemblekit._confidence.row_features import MAX_DEVIATION, RowFeatures, take_class
from ensemblekit._data.outputs import NUMBERS, SCORES
from ensemblekit._data.splits import time_blocks
from ensemblekit._utils.arrays import ALL, Array, Rows, take

N_INNER_FOLDS = 4
OUTLIER_QUANTILE = 0.98  # larger errors count as this one in measuring skew
SYMMETRIC_ROWS = 10  # the weight, in rows on each side, of the belief that errors are symmetric
CLEAR_SHIFT = 3.0  # standard errors
MAX_PATTERN_MEMBERS = 6  # up to here each pattern of members may get a model; above, only each number of members


def error_measure(blend: Blend) -> str:
    """What `max_error` limits."""
    if blend.pool._kind is not NUMBERS:
        return "error rate"
    if blend.metric.built_in == "mae":
        return "mae"
    return "rmse"


class ConfidenceModel:
    """Confidence or expected error, conformal thresholds and risk, fitted on some `rows` of the blend's pool.

    In time order the rows must come earliest first. The model keeps no reference to the blend or its data.

    Attributes
    ----------
    estimator
        Predicts the confidence, or for regression the expected error.
    risk_curves
        Two curves, from the estimator's in-sample and out-of-fold predictions. A threshold must pass on both, because
        an estimator finds rows that look safe even in noise.
    conformal
        The nonconformity scores of the rows.
    n_rows
        How many rows it was fitted on.
    seen_patterns
        The patterns of up to `MAX_PATTERN_MEMBERS` members among those rows.
    min_members
        The smallest number of members that it has seen often.
    covers_classes
        Whether sets cover each class unless the user says otherwise.
    side_scales, bounds
        For regression, how far intervals reach below and above the prediction, and the values that they never pass.
    usual_spread
        For regression, the median of the members' spread where they differ. 0 if that is unknown.
    """

    usual_spread = 0.0

    def __init__(self, blend: Blend, rows: Array, features: RowFeatures) -> None:
        pool = blend.pool
        is_regression = pool._kind is NUMBERS
        y = pool._require_target("confidence")[rows]
        groups = take(pool.groups, rows)
        clusters = time_blocks(len(rows)) if pool.ordered else groups
        weights = np.ones(len(rows))
        if pool.sample_weight is not None:
            weights = pool.sample_weight[rows]
        if is_regression:
            errors = np.minimum(np.abs(y - features.prediction), MAX_DEVIATION)
        else:
            errors = (y != features.prediction).astype(float)

        nonconformity = features.nonconformity
        features = replace(features, nonconformity=None)  # or it would be copied for each fit

        def fit_estimator(train: Rows, warm_start: Any = None) -> CorrectnessModel | ErrorSizeModel:
            if is_regression:
                return ErrorSizeModel(features[train], errors[train], weights[train], np.ptp(y) or np.inf)
            support_is_score = blend.combiner._traits.output is SCORES
            return CorrectnessModel(features[train], errors[train] == 0, weights[train], support_is_score, warm_start)

        self.estimator = fit_estimator(ALL)
        in_sample = self.estimator.predict(features)
        out_of_fold = in_sample.copy()
        for train, test in _inner_splits(len(rows), clusters):
            out_of_fold[test] = fit_estimator(train, warm_start=self.estimator).predict(features[test])

        self.risk_curves = [
            RiskCurve.fit(self._certainty(estimates), errors, weights, clusters, error_measure(blend))
            for estimates in (in_sample, out_of_fold)
        ]
        self.covers_classes = not is_regression
        self.side_scales = np.ones(2)
        self.bounds = np.array([-np.inf, np.inf])
        if nonconformity is None:
            residuals = (y - features.prediction) / out_of_fold
            self.side_scales = _side_scales(residuals, weights)
            self.bounds = _natural_bounds(y)
            spreads = _spreads(features)
            self.usual_spread = float(np.median(spreads)) if len(spreads) else 0.0
            scores = np.abs(residuals) / self.side_scales[(residuals > 0).astype(int)]
        else:
            scores = take_class(nonconformity, y)
        self.conformal = MondrianConformal(scores, weights, groups, y, _strata(features))
        self.n_rows = len(rows)
        self.seen_patterns = np.unique(features.pattern[features.n_members <= MAX_PATTERN_MEMBERS])
        self.min_members = int(np.sort(features.n_members)[:MIN_STRATUM_ROWS][-1])

    def predict(self, features: RowFeatures) -> tuple[Array, Array]:
        """Each row's confidence or expected error, and its risk."""
        estimates = self.estimator.predict(features)
        return estimates, self._risk(self._certainty(estimates))

    def spread_factor(self, features: RowFeatures) -> float:
        """What restores the usual spread, if these rows clearly have less by a sign test. Otherwise 1.

        Averaging a member's fold models takes much of its noise out of the spread, but little out of the blend's error.
        """
        if not self.usual_spread:
            return 1.0
        spreads = _spreads(features)
        if not len(spreads):
            return 1.0
        share_below = np.mean(spreads < self.usual_spread)
        if share_below - 0.5 <= CLEAR_SHIFT * np.sqrt(0.25 / len(spreads) + 0.25 / self.n_rows):
            return 1.0
        return self.usual_spread / float(np.median(spreads))

    def lowest_risk(self) -> float:
        """The smallest error limit at which any row could be answered."""
        return float(self._risk(np.array([np.inf]))[0])

    def score_thresholds(self, features: RowFeatures, coverage: float, by_class: bool | None) -> Array:
        """The largest nonconformity score to allow: a column for each class, for each side, or for all."""
        strata = _strata(features)
        if features.nonconformity is None:
            return np.outer(self.conformal.thresholds(strata, coverage, ALL_CLASSES), self.side_scales)
        n_classes = features.nonconformity.shape[1]
        if by_class is None and self.covers_classes:
            return self.conformal.class_thresholds(strata, coverage, n_classes)
        labels = range(n_classes) if by_class else [ALL_CLASSES]
        return np.column_stack([self.conformal.thresholds(strata, coverage, label) for label in labels])

    def without_rows(self, n_classes: int) -> "ConfidenceModel":
        """A copy that gives the same results, and holds no data of single rows."""
        model = copy(self)
        model.conformal = self.conformal.without_rows(n_classes)
        return model

    def _certainty(self, estimates: Array) -> Array:
        """The estimates, turned so that higher is always safer."""
        if isinstance(self.estimator, ErrorSizeModel):
            return -estimates
        return estimates

    def _risk(self, certainty: Array) -> Array:
        in_sample, out_of_fold = self.risk_curves
        return np.maximum(in_sample.risk(certainty), out_of_fold.risk(certainty))


def _spreads(features: RowFeatures) -> Array:
    spreads = features.statistics["spread"]
    return spreads[(features.n_members > 1) & (spreads > 0)]


def _side_scales(residuals: Array, weights: Array) -> Array:
    """The root mean squares of the negative and of the positive part. With few rows they stay close together."""
    limit = np.quantile(np.abs(residuals), OUTLIER_QUANTILE, method="lower")
    squares = np.minimum(np.abs(residuals), limit) ** 2 * weights
    if not squares.any():
        return np.ones(2)
    shares = np.bincount(residuals > 0, squares, minlength=2) / squares.sum()
    return np.sqrt(shares + SYMMETRIC_ROWS / len(residuals))


def _natural_bounds(y: Array) -> Array:
    """0 for a target that never changes sign, and 1 too for a proportion."""
    if len(y) < MIN_STRATUM_ROWS or y.min() < 0 < y.max() or not y.any():
        return np.array([-np.inf, np.inf])
    if y.max() <= 0:
        return np.array([-np.inf, 0])
    return np.array([0, 1 if y.max() <= 1 else np.inf])


def _strata(features: RowFeatures) -> dict[str, Array]:
    return {"members": features.n_members, "pattern": features.pattern}


def _inner_splits(n_rows: int, clusters: Array | None) -> Iterator[tuple[Array, Array]]:
    """Random (train, test) splits that keep clusters whole. There are none if all rows are in one cluster."""
    if clusters is None:
        codes = np.arange(n_rows)
    else:
        codes = pd.factorize(clusters)[0]
    n_clusters = codes.max() + 1
    if n_clusters == 1:
        return
    folds = (np.random.default_rng(0).permutation(n_clusters) % N_INNER_FOLDS)[codes]
    for fold in range(folds.max() + 1):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
