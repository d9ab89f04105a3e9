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
from ensemblekit._confidence.row_features import RowFeatures, take_class
from ensemblekit._data.outputs import NUMBERS, SCORES
from ensemblekit._data.splits import time_blocks
from ensemblekit._utils.arrays import ALL, Array, Rows, take

N_INNER_FOLDS = 4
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
    """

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
            errors = np.abs(y - features.prediction)
        else:
            errors = (y != features.prediction).astype(float)

        nonconformity = features.nonconformity
        features = replace(features, nonconformity=None)  # or it would be copied for each fit

        def fit_estimator(train: Rows, warm_start: Any = None) -> CorrectnessModel | ErrorSizeModel:
            if is_regression:
                return ErrorSizeModel(features[train], errors[train], weights[train])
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
        if nonconformity is None:
            scores = errors / out_of_fold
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

    def lowest_risk(self) -> float:
        """The smallest error limit at which any row could be answered."""
        return float(self._risk(np.array([np.inf]))[0])

    def score_thresholds(self, features: RowFeatures, coverage: float, by_class: bool) -> Array:
        """The largest nonconformity score to allow, of shape (rows, 1), or (rows, classes) with `by_class`."""
        labels = [ALL_CLASSES]
        if by_class and features.nonconformity is not None:
            labels = list(range(features.nonconformity.shape[1]))
        return np.column_stack([self.conformal.thresholds(_strata(features), coverage, label) for label in labels])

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
