"""From what users give as `metric`, a name or a scikit-learn scorer, to a `Metric`."""

from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from ensemblekit._data.outputs import (
    LABELS,
    NUMBERS,
    PROBABILITIES,
    SCORES,
    as_codes,
    as_supports,
)
from ensemblekit._metrics.definitions import METRICS, Measured, Metric, f1, metrics_for
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import unknown

# scikit-learn's names for minus a power of one of these, which are spared its scorers' slowness.
NEGATED = {
    "neg_log_loss": ("log_loss", 1),
    "neg_brier_score": ("brier", 1),
    "neg_root_mean_squared_error": ("rmse", 1),
    "neg_mean_squared_error": ("rmse", 2),
    "neg_mean_absolute_error": ("mae", 1),
}


def _negated(metric: Metric, power: int, y: Array, predictions: Array, weights: Array | None) -> Measured:
    score, influence = metric.definition(y, predictions, weights)
    return -(score**power), influence and (lambda: -power * score ** (power - 1) * influence())


class _EchoRegressor(RegressorMixin, BaseEstimator):
    """Scorers want a model and features: this model's features are its predictions."""

    def predict(self, numbers: Array) -> Array:
        return numbers


class _EchoClassifier(ClassifierMixin, BaseEstimator):
    classes_: Array
    asked_for_labels = False

    def predict(self, column: Array) -> Array:
        self.asked_for_labels = True
        return self.classes_[as_codes(column)]

    def predict_proba(self, column: Array) -> Array:
        return as_supports(column, len(self.classes_))


def _by_scorer(scorer: Any, model: Any, y: Array, predictions: Array, weights: Array | None) -> Measured:
    labels = model.classes_[y] if hasattr(model, "classes_") else y
    return scorer(model, predictions, labels, **({} if weights is None else {"sample_weight": weights})), None


def _with_every_class(scorer: Any, model: Any, y: Array, supports: Array, weights: Array | None) -> Measured:
    """Scorers of probabilities refuse rows that lack a class, as a fold may. Rows of no weight stand in for those."""
    try:
        return _by_scorer(scorer, model, y, supports, weights)
    except ValueError:
        if not len(lacking := np.setdiff1d(np.arange(len(model.classes_)), y)):
            raise
    weights = np.append(np.ones(len(y)) if weights is None else weights, np.zeros(len(lacking)))
    supports = np.vstack([supports, as_supports(lacking, len(model.classes_))])
    return _by_scorer(scorer, model, np.append(y, lacking), supports, weights)


def _from_scorer(name: str, scorer: Any, classes: Array | None) -> Metric:
    if classes is None:
        return Metric(name, partial(_by_scorer, scorer, _EchoRegressor()), NUMBERS, True)
    model = _EchoClassifier()
    model.classes_ = classes
    every_class = np.tile(np.arange(len(classes)), 2)
    try:  # a trial shows what the scorer reads, and whether it suits these classes
        _by_scorer(scorer, model, every_class, every_class, None)
    except Exception as error:
        raise ValueError(f"The metric {name!r} cannot score these classes: {error}") from error
    ranks = any(word in name for word in ("roc_auc", "average_precision"))
    needs = LABELS if model.asked_for_labels else SCORES if ranks else PROBABILITIES
    definition = _with_every_class if needs is PROBABILITIES else _by_scorer
    return Metric(name, partial(definition, scorer, model), needs, True, len(classes))


def _own_metric(name: str, n_classes: int) -> Metric | None:
    """One of `METRICS`, by its own name or by scikit-learn's."""
    synonyms = {"roc_auc_ovr": "roc_auc"} | ({"f1_macro": "f1"} if n_classes > 2 else {})
    own, power = NEGATED.get(name, (synonyms.get(name, name), 0))
    if (known := METRICS.get(own)) is None:
        return None
    if own not in (suitable := metrics_for(n_classes)):
        if n_classes and name in NEGATED:  # scikit-learn's scorer measures how far apart ordered classes are
            return None
        task = "classification" if n_classes else "regression"
        raise ValueError(f"The metric {name!r} does not apply to {task}. Choose from {', '.join(suitable)}.")
    definition = partial(f1, n_classes=n_classes) if own == "f1" else known.definition
    metric = replace(known, name=name, definition=definition, n_classes=n_classes)
    return replace(metric, definition=partial(_negated, metric, power), greater_is_better=True) if power else metric


def get_metric(metric: Any, classes: Array | None) -> Metric:
    """A name or a scikit-learn scorer as a `Metric` for these classes (None for regression)."""
    if isinstance(metric, str) and (own := _own_metric(metric, 0 if classes is None else len(classes))):
        return own
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        if metric not in get_scorer_names():
            raise ValueError(unknown("metric", metric, METRICS) + " scikit-learn's scorers and their names work too.")
        # A named scorer takes the label 1 as positive, so it is shown positions.
        return _from_scorer(metric, get_scorer(metric), None if classes is None else np.arange(len(classes)))
    try:
        signature(metric).bind("estimator", "X", "y")
    except TypeError:
        raise TypeError(
            f"metric must be a name or a scorer, not {getattr(metric, '__name__', metric)!r}. "
            "Wrap a function of (y_true, y_pred) in sklearn.metrics.make_scorer."
        ) from None
    return _from_scorer(getattr(metric, "__name__", repr(metric)), metric, classes)
