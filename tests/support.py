"""Small data, pools and spying members that many tests share."""

from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import ensemblekit as ek


def data(n_classes=2, rows=150):
    """X and y; 0 classes means regression."""
    if n_classes == 0:
        return make_regression(rows, 5, noise=20, random_state=0)
    return make_classification(rows, 6, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=0)


def members(n_classes=2):
    if n_classes == 0:
        return {"linear": Ridge(), "knn": KNeighborsRegressor(), "tree": DecisionTreeRegressor(random_state=0)}
    return {"linear": LogisticRegression(), "knn": KNeighborsClassifier(), "bayes": GaussianNB()}


def weighable(n_classes=2):
    """Members that take row weights."""
    tree = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    return {"linear": members(n_classes)["linear"], "tree": tree(max_depth=3, random_state=0)}


def noisy_predictions(n_classes=2, n_members=4, rows=300, absent=0.0, seed=0):
    """Members with independent errors of growing size, by name, and the truth."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=rows) if n_classes else rng.normal(size=rows)
    predictions = {}
    for number in range(n_members):
        if n_classes:
            odds = np.exp(1.5 * np.eye(n_classes)[y] + (1 + number / 5) * rng.normal(size=(rows, n_classes)))
            values = odds / odds.sum(axis=1, keepdims=True)
        else:
            values = y + (1 + number / 5) * rng.normal(size=rows)
        values[rng.random(rows) < absent] = np.nan
        predictions[f"m{number}"] = values
    return predictions, y


def noisy_pool(n_classes=2, n_members=4, rows=300, absent=0.0, seed=0, **options):
    """A pool of bare predictions."""
    return ek.Pool.from_predictions(*noisy_predictions(n_classes, n_members, rows, absent, seed), **options)


class Spy(RegressorMixin, BaseEstimator):
    """Reads row numbers from the first feature, logs each fit, and predicts the log entry that made it."""

    log: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None):
        self.entry_ = len(self.log)
        self.log.append(set(np.asarray(X)[:, 0].astype(int).tolist()))
        return self

    def predict(self, X):
        return np.full(len(X), float(self.entry_))
