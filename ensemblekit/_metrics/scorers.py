"""From what users give as `metric`, a name or a scikit-learn scorer, to a `Metric`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer, get_scorer_names

from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES, SCORES, OutputKind, as_codes, as_supports
from ensemblekit._metrics.definitions import METRICS, f1, metrics_for
from ensemblekit._metrics.metric import Definition, Measured, Metric
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import unknown

# scikit-learn's names for minus a power of a built-in metric. The built-in is much quicker than its scorer.
NEGATED = {
    "neg_log_loss": ("log_loss", 1),
    "neg_brier_score": ("brier", 1),
    "neg_root_mean_squared_error": ("rmse", 1),
    "neg_mean_squared_error": ("rmse", 2),
    "neg_mean_absolute_error": ("mae", 1),
}


def get_metric(metric: Any, classes: Array | None) -> Metric:
    """A name or a scikit-learn scorer as a `Metric` for these classes, which are None for regression."""
    if isinstance(metric, Metric):
        return metric
    if isinstance(metric, str):
        return named_metric(metric, 0 if classes is None else len(classes))
    try:
        signature(metric).bind("estimator", "X", "y")
    except TypeError:
        raise TypeError(
            f"metric must be a name or a scorer, not {getattr(metric, '__name__', metric)!r}. "
            "Wrap a function of (y_true, y_pred) in sklearn.metrics.make_scorer."
        ) from None
    name = getattr(metric, "__name__", repr(metric))
    return ScorerDefinition(metric, classes, _needs_of(name, metric, classes)).as_metric(name)


def named_metric(name: str, n_classes: int) -> Metric:
    """A built-in metric or one of scikit-learn's scorers. `n_classes` is 0 for regression."""
    built_in = _built_in_metric(name, n_classes)
    if built_in is not None:
        return built_in
    if name not in get_scorer_names():
        raise ValueError(unknown("metric", name, METRICS) + " scikit-learn's scorers and their names work too.")
    scorer = get_scorer(name)
    positions = np.arange(n_classes) if n_classes else None  # a named scorer takes the label 1 as positive
    return ScorerDefinition(scorer, positions, _needs_of(name, scorer, positions), is_named=True).as_metric(name)


def _built_in_metric(name: str, n_classes: int) -> Metric | None:
    """One of `METRICS`, by its own name or by scikit-learn's."""
    synonyms = {"roc_auc_ovr": "roc_auc"}
    if n_classes > 2:
        synonyms["f1_macro"] = "f1"
    key, power = NEGATED.get(name, (synonyms.get(name, name), 0))
    if key not in METRICS:
        return None
    suitable = metrics_for(n_classes)
    if key not in suitable:
        if n_classes and name in NEGATED:  # scikit-learn's scorer measures how far apart ordered classes are
            return None
        task = "classification" if n_classes else "regression"
        raise ValueError(f"The metric {name!r} does not apply to {task}. Choose from {', '.join(suitable)}.")
    metric = replace(METRICS[key], name=name, n_classes=n_classes)
    if key == "f1":
        return replace(metric, definition=partial(f1, n_classes=n_classes))
    if power:
        return replace(metric, definition=partial(_negated, metric.definition, power), greater_is_better=True)
    return metric


def _negated(definition: Definition, power: int, y: Array, predictions: Array, weights: Array | None) -> Measured:
    score, influence = definition(y, predictions, weights)
    assert influence is not None
    return -(score**power), lambda: -power * score ** (power - 1) * influence()


@dataclass(frozen=True, eq=False)
class ScorerDefinition:
    """A scikit-learn scorer as the definition of a metric. It has no influence function."""

    scorer: Callable[..., float]
    classes: Array | None
    needs: OutputKind
    is_named: bool = False  # whether scikit-learn knows it by the metric's name

    def as_metric(self, name: str) -> Metric:
        n_classes = 0 if self.classes is None else len(self.classes)
        return Metric(name, self, self.needs, greater_is_better=True, n_classes=n_classes)

    def __call__(self, y: Array, predictions: Array, weights: Array | None) -> Measured:
        if self.classes is None:
            return _score(self.scorer, _EchoRegressor(), y, predictions, weights), None
        model = _EchoClassifier(self.classes)
        try:
            return _score(self.scorer, model, self.classes[y], predictions, weights), None
        except ValueError:
            missing = np.setdiff1d(np.arange(len(self.classes)), y)
            if self.needs is not PROBABILITIES or not len(missing):
                raise
        # Scorers of probabilities refuse rows that lack a class, as a fold may. Rows of no weight supply those.
        if weights is None:
            weights = np.ones(len(y))
        weights = np.append(weights, np.zeros(len(missing)))
        predictions = np.vstack([predictions, as_supports(missing, len(self.classes))])
        return _score(self.scorer, model, self.classes[np.append(y, missing)], predictions, weights), None


def _score(scorer: Callable[..., float], model: Any, y: Array, predictions: Array, weights: Array | None) -> float:
    if weights is None:
        return scorer(model, predictions, y)
    return scorer(model, predictions, y, sample_weight=weights)


def _needs_of(name: str, scorer: Callable[..., float], classes: Array | None) -> OutputKind:
    """What the scorer reads. Scoring perfect predictions shows that, and whether it suits these classes."""
    if classes is None:
        return NUMBERS
    model = _EchoClassifier(classes)
    codes = np.tile(np.arange(len(classes)), 2)
    try:
        scorer(model, codes, classes[codes])
    except Exception as error:
        raise ValueError(f"The metric {name!r} cannot score these classes: {error}") from error
    if model.asked_for_labels:
        return LABELS
    if "roc_auc" in name or "average_precision" in name:
        return SCORES
    return PROBABILITIES


class _EchoRegressor(RegressorMixin, BaseEstimator):
    """Scorers want a model and features. This model's features are its predictions."""

    def predict(self, numbers: Array) -> Array:
        return numbers


class _EchoClassifier(ClassifierMixin, BaseEstimator):
    """The same for classes."""

    asked_for_labels = False

    def __init__(self, classes: Array) -> None:
        self.classes = classes
        self.classes_ = classes

    def predict(self, column: Array) -> Array:
        self.asked_for_labels = True
        return self.classes_[as_codes(column)]

    def predict_proba(self, column: Array) -> Array:
        return as_supports(column, len(self.classes_))
