"""Fit one estimator, and turn its predictions into a column of the pool."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier

from ensemblekit._data.classes import encode_labels
from ensemblekit._data.copies import copy_cells
from ensemblekit._data.frames import copy_table, count_rows, take_columns, take_rows
from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES, OutputKind, decisions_of, scatter
from ensemblekit._members.context import FitContext
from ensemblekit._members.decisions import predicts_likeliest_class
from ensemblekit._members.inspection import (
    is_frozen,
    presence_method,
    present_rows,
)
from ensemblekit._members.parts import readable_by, unfitted_copy
from ensemblekit._members.training import fit_estimator
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count


@dataclass(frozen=True)
class Model:
    """A fitted estimator whose predictions are columns of the pool.

    Attributes
    ----------
    estimator
        None if there were no rows to train on.
    kind
        What it predicts: numbers, labels or probabilities.
    classes
        The pool's classes; None for regression.
    class_positions
        The position in `classes` of each of the estimator's classes.
    fitted_on_codes
        Whether the estimator was fitted on 0, 1, 2, ... in place of the labels, as in files of format 1.
    columns
        For a precomputed kernel, the positions of its training rows, which are the columns that it reads.
    has_own_decision
        Whether it gives probabilities, and a `predict` that may not be their likeliest class.
    """

    estimator: Any
    kind: OutputKind
    classes: Array | None = None
    class_positions: Array | None = None
    fitted_on_codes: bool = False
    columns: Array | None = None
    has_own_decision: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        has_choice = self.kind is PROBABILITIES and self.class_positions is not None and len(self.class_positions) > 1
        if has_choice and hasattr(self.estimator, "predict") and not predicts_likeliest_class(self.estimator):
            object.__setattr__(self, "has_own_decision", True)

    def predict(self, X: Any, served: Array | None = None) -> tuple[Array, Array | None]:
        """The column for X, and what the estimator gives besides, as in `Predictions.margins`.

        Only the rows at the positions `served` are predicted; by default, those where the estimator is present.
        """
        X = readable_by(self.estimator, take_columns(X, self.columns))
        if served is None and self.estimator is not None:
            served = present_rows(self.estimator, X)
            if served is None:
                return self._predict_all(copy_table(X))  # a transformer may edit its input
        n_rows = count_rows(X)
        if served is None or len(served) == 0:
            n_classes = 0 if self.classes is None else len(self.classes)
            return self.kind.absent_column(n_rows, n_classes), None
        column, margins = self._predict_all(copy_cells(take_rows(X, served)))
        if margins is not None:
            margins = scatter([(served, margins)], n_rows)
        return scatter([(served, column)], n_rows), margins

    def predict_for(self, needs: OutputKind, X: Any) -> Array:
        """The column for X that a metric with these needs scores."""
        column, margins = self.predict(X)
        return decisions_of(column, margins) if needs is LABELS and self.kind is not NUMBERS else column

    def _predict_all(self, X: Any) -> tuple[Array, Array | None]:
        if self.kind is NUMBERS:
            numbers = np.ravel(self.estimator.predict(X))
            return _check_finite(numbers, shape=(count_rows(X),)), None
        if self.kind is PROBABILITIES:
            decisions = self._predict_codes(X) if self.has_own_decision else None
            return self._predict_proba(X), decisions
        return self._predict_codes(X), self._predict_margins(X)

    def _predict_proba(self, X: Any) -> Array:
        assert self.class_positions is not None
        n_rows = count_rows(X)
        if len(self.class_positions) == 1:  # boosters give two columns even for one class
            return self._align_classes(np.ones((n_rows, 1)), n_rows, fill=0.0)
        proba = self.estimator.predict_proba(X)
        return _normalise(self._align_classes(proba, n_rows, fill=0.0))

    def _predict_codes(self, X: Any) -> Array:
        assert self.classes is not None and self.class_positions is not None
        labels = np.ravel(self.estimator.predict(copy_table(X)))  # it may edit X, which is needed again
        if self.fitted_on_codes:
            codes = self.class_positions[labels]
        else:
            codes = encode_labels(labels, self.classes, "Its prediction")
        n_missing = np.count_nonzero(codes < 0)
        if n_missing:
            raise ValueError(f"it predicted NaN for {count(int(n_missing), 'row')}")
        return codes

    def _predict_margins(self, X: Any) -> Array | None:
        assert self.classes is not None and self.class_positions is not None
        n_rows = count_rows(X)
        n_fitted_classes = len(self.class_positions)
        if n_fitted_classes < 2 or not hasattr(self.estimator, "decision_function"):
            return None
        margins = self.estimator.decision_function(X)
        if margins is None or margins.shape not in [(n_rows,), (n_rows, n_fitted_classes)]:
            return None
        if margins.shape == (n_rows,):
            margins = np.column_stack([-margins, margins])
        margins = self._align_classes(margins, n_rows, fill=-1.0)
        if len(self.classes) == 2:
            return margins[:, 1].copy()
        return margins

    def _align_classes(self, values: Any, n_rows: int, fill: float) -> Array:
        """Values for the estimator's classes as values for the pool's, with `fill` for those that it never saw."""
        assert self.classes is not None and self.class_positions is not None
        values = _check_finite(values, shape=(n_rows, len(self.class_positions)))
        if self.class_positions.tolist() == list(range(len(self.classes))):
            return values
        aligned = np.full((n_rows, len(self.classes)), fill)
        aligned[:, self.class_positions] = values
        return aligned


def _check_finite(values: Any, shape: tuple[int, ...]) -> Array:
    """A copy as floats, which must be finite and have this shape."""
    values = np.array(values, dtype=float, order="C")
    if values.shape != shape:
        raise ValueError(f"it predicted an array of shape {values.shape} where {shape} was expected")
    if not np.isfinite(values).all():
        is_bad = ~np.isfinite(values.reshape(len(values), -1)).all(axis=1)
        raise ValueError(f"it predicted NaN or infinity for {count(int(is_bad.sum()), 'row')}")
    return values


def _normalise(proba: Array) -> Array:
    """Make each row sum to 1, in place: a larger sum would lower the log loss. A row of zeros becomes uniform."""
    if proba.min(initial=0) < -1e-6:
        raise ValueError("its predict_proba gave negative numbers")
    sums = proba @ np.ones(proba.shape[1])
    is_off = np.abs(sums - 1) > 1e-5
    if is_off.any():
        rows = proba[is_off]
        rows[~rows.any(axis=1)] = 1
        proba[is_off] = rows / rows.sum(axis=1, keepdims=True)
    return proba


def output_kind(estimator: Any, classes: Array | None) -> OutputKind:
    """What an estimator predicts for a target with these classes."""
    if classes is None:
        return NUMBERS
    if hasattr(estimator, "predict_proba"):
        return PROBABILITIES
    return LABELS


def wrap_fitted(estimator: Any, classes: Array | None) -> Model:
    """An estimator that was fitted elsewhere, with its classes matched by label."""
    if classes is None:
        return Model(estimator, NUMBERS)
    class_positions = encode_labels(estimator.classes_, classes, "It")
    return Model(estimator, output_kind(estimator, classes), classes, class_positions)


def fit_model(estimator: Any, X: Any, y: Array, classes: Array | None, context: FitContext) -> Model:
    """Fit a copy of the estimator on the rows where it is present. `y` holds the original labels."""
    if is_frozen(estimator):
        return wrap_fitted(estimator, classes)
    X = readable_by(estimator, X)
    present = present_rows(estimator, X)
    if present is not None:
        X = take_rows(X, present)
        y = y[present]
        context = context.take(present)
    if len(y) == 0:
        return Model(None, output_kind(estimator, classes), classes)

    estimator = unfitted_copy(estimator)
    context = replace(context, task="regression" if classes is None else "classification")
    if hasattr(estimator, "_fit_sampled_model"):  # a bagged member, which calls this function again with its sample
        return estimator._fit_sampled_model(X, y, classes, context)
    if classes is None:
        return Model(fit_estimator(estimator, X, y, context), NUMBERS)
    return _fit_classifier(estimator, X, y, classes, context)


def _fit_classifier(estimator: Any, X: Any, y: Array, classes: Array, context: FitContext) -> Model:
    def seen_positions() -> Array:  # only when needed: reading text labels takes as long as fitting a cheap member
        return np.sort(encode_labels(pd.unique(y), classes, "y"))

    try:
        fit_estimator(estimator, X, y, context)
    except ValueError as error:
        if len(seen_positions()) > 1 or "class" not in str(error):
            raise
        return Model(_fit_constant(estimator, X, y), output_kind(estimator, classes), classes, seen_positions())

    if hasattr(estimator, "classes_"):
        class_positions = encode_labels(np.asarray(estimator.classes_), classes, "It")
    else:  # its columns are taken to be sorted by label, whatever the order of `classes`
        class_positions = encode_labels(np.unique(y), classes, "y")
    return Model(estimator, output_kind(estimator, classes), classes, class_positions)


def _fit_constant(estimator: Any, X: Any, y: Array) -> DummyClassifier:
    """Replace a classifier that refuses a single class with one that predicts that class, on the same rows."""
    constant = DummyClassifier().fit(X, y)
    present = presence_method(estimator)
    if present:
        constant.present = present
    return constant
