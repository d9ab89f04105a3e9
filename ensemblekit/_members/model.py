"""One estimator at a time: fit it, and read its predictions as the pool's columns."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from ensemblekit._data.classes import encode_labels
from ensemblekit._data.frames import copy_table, count_rows, take_rows
from ensemblekit._data.outputs import code_type, scatter
from ensemblekit._members.inspection import (
    final_step,
    fit_keyword,
    is_frozen,
    needs_encoded_labels,
    parameters_in,
    presence_method,
    present_rows,
    splits_by_group,
)
from ensemblekit._utils.arrays import Array, take
from ensemblekit._utils.messages import count


def _cap_threads(estimator: Any, threads: int) -> None:
    """Workers cap OpenMP and BLAS, but an estimator's own n_jobs overrides that."""
    parameters = parameters_in(estimator)
    for key, value in parameters.items():
        owner, _, last = key.rpartition("__")
        if last in ("n_jobs", "thread_count"):
            # Unset means one job in scikit-learn, and every core in the boosting libraries.
            library = type(parameters.get(owner, estimator)).__module__.partition(".")[0]
            if library in ("lightgbm", "xgboost") if value is None else not 0 < value <= threads:
                estimator.set_params(**{key: threads})


def fit_with(estimator: Any, X: Any, y: Array, sample_weight: Array | None = None, groups: Array | None = None) -> Any:
    """Fit in place, passing the row weights, and the groups if the estimator has a use for them."""
    options = {}
    if sample_weight is not None:
        if not (keyword := fit_keyword(estimator, "sample_weight")):
            raise TypeError(
                f"{type(final_step(estimator)).__name__} takes no sample_weight. Use an estimator that does."
            )
        options[keyword] = sample_weight
    last = final_step(estimator)
    if groups is not None and splits_by_group(last) and "groups" not in signature(last.fit).parameters:
        # Calibrators, stackers and LassoCV have no way to hand groups to their splitter, but all take ready splits.
        splitter, last.cv = last.cv, list(last.cv.split(groups, y, groups))
        try:
            estimator.fit(X, y, **options)
        finally:
            last.cv = splitter
        return estimator
    if groups is not None and (keyword := fit_keyword(estimator, "groups")):
        options[keyword] = groups
    estimator.fit(X, y, **options)
    return estimator


@dataclass(frozen=True)
class Model:
    """A fitted estimator that speaks in the pool's columns.

    `estimator` is None if there were no rows to train on. `positions` gives the pool's position for each of the
    estimator's own classes.
    """

    estimator: Any
    classes: Array | None
    positions: Array | None = None
    gives_labels: bool = False
    coded: bool = False

    def predict(self, X: Any, served: Array | None = None) -> tuple[Array, Array | None]:
        """The column for X, and the decision function behind its hard labels, if any. `served` narrows its rows."""
        if served is None:
            served = np.empty(0, int) if self.estimator is None else present_rows(self.estimator, X)
        if served is None:
            return self._predict(X)
        column, margins = self._predict(take_rows(X, served)) if len(served) else (self._no_rows(), None)
        n_rows = count_rows(X)
        return scatter([(served, column)], n_rows), None if margins is None else scatter([(served, margins)], n_rows)

    def _no_rows(self) -> Array:
        if self.classes is None:
            return np.empty(0)
        return np.empty(0, code_type(len(self.classes))) if self.gives_labels else np.empty((0, len(self.classes)))

    def _predict(self, X: Any) -> tuple[Array, Array | None]:
        n_rows = count_rows(X)
        if self.classes is None or self.positions is None:
            return _finite(np.ravel(self.estimator.predict(X)), (n_rows,)), None
        if not self.gives_labels:
            certain = len(self.positions) == 1  # boosters give two columns even so
            supports = np.ones((n_rows, 1)) if certain else self.estimator.predict_proba(X)
            return _summing_to_one(self._aligned(supports, n_rows, 0.0)), None
        labels = np.ravel(self.estimator.predict(copy_table(X)))  # it may edit X, which is needed again
        codes = self.positions[labels] if self.coded else encode_labels(labels, self.classes, "Its prediction")
        if (codes < 0).any():
            raise ValueError(f"it predicted NaN for {count(int((codes < 0).sum()), 'row')}")
        decides = len(self.positions) > 1 and hasattr(self.estimator, "decision_function")
        margins = self.estimator.decision_function(X) if decides else None
        if margins is None or margins.shape not in [(n_rows,), (n_rows, len(self.positions))]:
            return codes, None
        if margins.ndim == 1:
            margins = np.column_stack([-margins, margins])
        margins = self._aligned(margins, n_rows, -1.0)
        return codes, margins[:, 1].copy() if len(self.classes) == 2 else margins

    def _aligned(self, values: Any, n_rows: int, fill: float) -> Array:
        assert self.classes is not None and self.positions is not None
        values = _finite(values, (n_rows, len(self.positions)))
        if self.positions.tolist() == list(range(len(self.classes))):
            return values
        aligned = np.full((n_rows, len(self.classes)), fill)
        aligned[:, self.positions] = values
        return aligned


def _finite(values: Any, shape: tuple[int, ...]) -> Array:
    values = np.array(values, dtype=float, order="C")
    if values.shape != shape:
        raise ValueError(f"it predicted an array of shape {values.shape} where {shape} was expected")
    if not np.isfinite(values).all():
        bad = ~np.isfinite(values.reshape(len(values), -1)).all(axis=1)
        raise ValueError(f"it predicted NaN or infinity for {count(int(bad.sum()), 'row')}")
    return values


def _summing_to_one(supports: Array) -> Array:
    """In place. Supports that sum to more would flatter the log loss; no support for any class is no preference."""
    if supports.min(initial=0) < -1e-6:
        raise ValueError("its predict_proba gave negative numbers")
    if (off := np.abs(supports @ np.ones(supports.shape[1]) - 1) > 1e-5).any():
        rows = supports[off] + ~supports[off].any(axis=1, keepdims=True)
        supports[off] = rows / rows.sum(axis=1, keepdims=True)
    return supports


def fit_model(
    estimator: Any,
    X: Any,
    y: Array,
    classes: Array | None,
    sample_weight: Array | None = None,
    groups: Array | None = None,
    threads: int | None = None,
) -> Model:
    """Fit a copy of the estimator on the original labels `y`, on the rows that it serves."""
    if is_frozen(estimator):
        return wrap_fitted(estimator, classes)
    if (served := present_rows(estimator, X)) is not None:
        X, y, sample_weight, groups = take_rows(X, served), y[served], take(sample_weight, served), take(groups, served)
    if len(y) == 0:
        return Model(None, classes, gives_labels=classes is not None and not hasattr(estimator, "predict_proba"))
    estimator = clone(estimator, safe=False)
    if hasattr(estimator, "fit_model"):  # a bagged member comes back here with its sample
        return estimator.fit_model(X, y, classes, sample_weight, groups, threads)
    if threads:
        _cap_threads(estimator, threads)
    if classes is None:
        return Model(fit_with(estimator, X, y, sample_weight, groups), None)
    return _fit_classifier(estimator, X, y, classes, sample_weight, groups)


def _fit_classifier(
    estimator: Any, X: Any, y: Array, classes: Array, sample_weight: Array | None, groups: Array | None
) -> Model:
    def seen() -> Array:  # only on need: reading text labels takes as long as fitting a cheap member
        return np.sort(encode_labels(pd.unique(y), classes, "y"))

    gives_labels, coded = not hasattr(estimator, "predict_proba"), needs_encoded_labels(estimator)
    try:
        fit_with(
            estimator, X, np.searchsorted(seen(), encode_labels(y, classes, "y")) if coded else y, sample_weight, groups
        )
    except ValueError as error:
        if len(seen()) > 1 or "class" not in str(error):
            raise
        # Many classifiers refuse a single class, though there is only one thing to learn from it.
        constant = DummyClassifier().fit(X, y)
        if present := presence_method(estimator):
            constant.present = present
        return Model(constant, classes, seen(), gives_labels)
    if not hasattr(estimator, "classes_"):
        return Model(estimator, classes, seen(), gives_labels, coded)
    own = np.asarray(estimator.classes_)
    return Model(estimator, classes, seen()[own] if coded else encode_labels(own, classes, "It"), gives_labels, coded)


def wrap_fitted(estimator: Any, classes: Array | None) -> Model:
    """An estimator that was fitted elsewhere, with its classes matched by label."""
    if classes is None:
        return Model(estimator, None)
    return Model(
        estimator, classes, encode_labels(estimator.classes_, classes, "It"), not hasattr(estimator, "predict_proba")
    )
