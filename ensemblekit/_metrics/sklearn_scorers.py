"""A scikit-learn scorer as a metric's function. What it needs is found by trying it, and never from its name."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES, SCORES, OutputKind, as_codes, as_supports
from ensemblekit._metrics.definitions import FLOOR
from ensemblekit._metrics.registry import INPUTS
from ensemblekit._utils.arrays import Array, floored_log

PROBE_ROWS = 20  # of each class


def is_scorer(function: Any) -> bool:
    """Whether it takes (estimator, X, y), and not (y, prediction) with further options."""
    try:
        parameters = signature(function)
        parameters.bind("estimator", "X", "y")
    except (TypeError, ValueError):
        return False
    third = list(parameters.parameters.values())[2:3]
    return all(p.name not in INPUTS and (p.default is p.empty or p.name in ("y", "y_true")) for p in third)


@dataclass
class ScorerFunction:
    """Scores class positions or numbers by a scorer, which sees the classes as `labels`."""

    scorer: Callable[..., float]
    labels: Array | None
    needs: OutputKind = NUMBERS
    reads_margins: bool = False

    @classmethod
    def of(cls, scorer: Callable[..., float], labels: Array | None) -> "ScorerFunction":
        """Raises whatever the scorer does if it cannot score these classes."""
        if labels is None:
            return cls(scorer, labels)
        function = cls(scorer, labels, PROBABILITIES)
        y = np.tile(np.arange(len(labels)), PROBE_ROWS if len(labels) < PROBE_ROWS else 2)
        proba = np.random.default_rng(0).dirichlet(np.ones(len(labels)), (2, len(y)))
        try:
            model = function._try(y, proba[0])
        except AttributeError:  # it has no use for probabilities
            function.reads_margins = True
            model = function._try(y, proba[0])
        if model.asked_for_labels:
            return replace(function, needs=LABELS)
        if function._reads_only_ranks(y, *proba):
            return replace(function, needs=SCORES)
        return function

    def __call__(self, y: Array, predictions: Array, sample_weight: Array | None = None) -> float:
        if self.labels is None:
            return self._score(_EchoRegressor(), y, predictions, sample_weight)
        model = self._model()
        try:
            return self._score(model, self.labels[y], predictions, sample_weight)
        except ValueError:
            missing = np.setdiff1d(np.arange(len(self.labels)), y)
            if self.needs is not PROBABILITIES or not len(missing):
                raise
        # Scorers of probabilities refuse rows that lack a class, as a fold may. Rows of no weight supply those.
        if sample_weight is None:
            sample_weight = np.ones(len(y))
        sample_weight = np.append(sample_weight, np.zeros(len(missing)))
        predictions = np.vstack([predictions, as_supports(missing, len(self.labels))])
        return self._score(model, self.labels[np.append(y, missing)], predictions, sample_weight)

    def _model(self) -> "_EchoClassifier":
        assert self.labels is not None
        if not self.reads_margins:
            return _EchoClassifier(self.labels)
        return _EchoRanker(self.labels) if self.needs is SCORES else _EchoLogits(self.labels)

    def _try(self, y: Array, proba: Array) -> "_EchoClassifier":
        model = self._model()
        self.scorer(model, proba, model.labels[y])
        return model

    def _reads_only_ranks(self, y: Array, proba: Array, other: Array) -> bool:
        """Whether the score depends on the predictions, but not on a change that keeps each column's order."""
        n_classes = proba.shape[1]
        if n_classes == 2:
            changed = [np.column_stack([1 - bent, bent]) for bent in (proba[:, 1] ** 3, proba[:, 1] ** 0.2)]
        else:
            changed = [0.3 * proba + 0.7 * np.eye(n_classes)[favoured] for favoured in (0, -1)]
        ranker = replace(self, needs=SCORES)
        score = ranker(y, proba)
        return score != ranker(y, other) and all(abs(ranker(y, column) - score) < 1e-12 for column in changed)

    def _score(self, model: Any, y: Array, predictions: Array, weights: Array | None) -> float:
        if weights is None:
            return self.scorer(model, predictions, y)
        return self.scorer(model, predictions, y, sample_weight=weights)


class _EchoRegressor(RegressorMixin, BaseEstimator):
    """Scorers want a model and features. This model's features are its predictions."""

    def predict(self, numbers: Array) -> Array:
        return numbers


class _EchoClassifier(ClassifierMixin, BaseEstimator):
    """The same for classes, which scikit-learn's metrics take to be sorted."""

    asked_for_labels = False

    def __init__(self, labels: Array) -> None:
        self.labels = labels
        self.order_ = np.argsort(labels)
        self.classes_ = labels[self.order_]

    def predict(self, column: Array) -> Array:
        self.asked_for_labels = True
        return self.labels[as_codes(column)]

    def predict_proba(self, column: Array) -> Array:
        return as_supports(column, len(self.labels))[:, self.order_]


class _EchoRanker(_EchoClassifier):
    """Its decision function orders the rows as the supports do."""

    def decision_function(self, column: Array) -> Array:
        supports = self.predict_proba(column)
        if len(self.labels) == 2:
            return supports[:, 1]
        return supports


class _EchoLogits(_EchoClassifier):
    """Its decision function is that of a logistic regression with these probabilities."""

    def decision_function(self, column: Array) -> Array:
        logs = floored_log(self.predict_proba(column), FLOOR)
        if len(self.labels) == 2:
            return logs[:, 1] - logs[:, 0]
        return logs - logs.mean(axis=1, keepdims=True)
