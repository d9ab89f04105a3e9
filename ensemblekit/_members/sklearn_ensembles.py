"""The members of a fitted scikit-learn ensemble, adapted to take the ensemble's X and to give its labels."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble as sk
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from ensemblekit._members.inspection import final_step
from ensemblekit._members.libraries import adapter_for
from ensemblekit._utils.arrays import Array

FORESTS = (sk.RandomForestClassifier, sk.RandomForestRegressor, sk.ExtraTreesClassifier, sk.ExtraTreesRegressor)
BAGS = (*FORESTS, sk.BaggingClassifier, sk.BaggingRegressor)
VOTERS = (sk.VotingClassifier, sk.VotingRegressor)
ADABOOSTS = (sk.AdaBoostClassifier, sk.AdaBoostRegressor)


def transform_to_final_step(estimator: Any, X: Any) -> Any:
    """X as the last step of a pipeline gets it."""
    if not isinstance(estimator, Pipeline):
        return X
    for _, step in estimator.steps[:-1]:
        is_skipped = step is None or isinstance(step, str) or adapter_for(estimator).resamples(step)
        if not is_skipped:  # a string is "passthrough"
            X = step.transform(X)
    return transform_to_final_step(estimator[-1], X)


def resamples(fitted: Any) -> bool:
    """Whether it changed its training rows before its members drew from them, as imbalanced-learn's models do."""
    if isinstance(fitted, Pipeline):
        return any(adapter_for(fitted).resamples(step) or resamples(step) for _, step in fitted.steps)
    return hasattr(fitted, "sampling_strategy")


def member_input(fitted: Any, X: Any) -> Any:
    """X as the ensemble, which may end a pipeline, passes it to its members."""
    ensemble = final_step(fitted)
    X = transform_to_final_step(fitted, X)
    if isinstance(ensemble, VOTERS):
        return X
    dtype = np.float32 if isinstance(ensemble, FORESTS) else None
    if isinstance(X, pd.DataFrame) and X.columns.tolist() == list(getattr(ensemble, "feature_names_in_", [])):
        with suppress(TypeError, ValueError):  # validate_data is ten times as slow on a small frame
            return X.to_numpy(dtype)
    return validate_data(ensemble, X, reset=False, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)


class EnsembleMember(BaseEstimator):
    """One member of the ensemble `fitted`, which may end a pipeline.

    `estimator` gets the `columns` of the ensemble's input, or all of them. With `takes_member_input`, X must already
    have passed through `member_input`.
    """

    def __init__(
        self, fitted: Any, estimator: Any, columns: Array | None = None, takes_member_input: bool = False
    ) -> None:
        self.fitted = fitted
        self.estimator = estimator
        self.columns = columns
        self.takes_member_input = takes_member_input

    def for_member_input(self) -> "EnsembleMember":
        """The same member for an X from `member_input`, so that many members share that work."""
        return EnsembleMember(self.fitted, self.estimator, self.columns, takes_member_input=True)

    def features(self, X: Any) -> Any:
        """X as the inner estimator gets it."""
        if not self.takes_member_input:
            X = member_input(self.fitted, X)
        if self.columns is None:
            return X
        return X[:, self.columns]

    def fit(self, X: Any, y: Any) -> "EnsembleMember":
        return self

    def _as_labels(self, predicted: Any) -> Array:
        ensemble = final_step(self.fitted)
        # AdaBoost fits its members on the labels, and frozen members may know them. Others learn class positions.
        if isinstance(ensemble, ADABOOSTS) or np.array_equal(self.estimator.classes_, ensemble.classes_):
            return predicted
        return ensemble.classes_[np.asarray(predicted, int)]

    @property
    def classes_(self) -> Array:
        return self._as_labels(self.estimator.classes_)

    def predict(self, X: Any) -> Array:
        predicted = self.estimator.predict(self.features(X))
        if hasattr(self.estimator, "classes_"):
            return self._as_labels(predicted)
        return predicted

    def _gives_probabilities(self) -> bool:
        ensemble = final_step(self.fitted)
        counts_votes = isinstance(ensemble, ADABOOSTS) or getattr(ensemble, "voting", "") == "hard"
        return hasattr(self.estimator, "predict_proba") and not counts_votes

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Array:
        return self.estimator.predict_proba(self.features(X))

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        return get_tags(final_step(self.fitted))


def ensemble_members(fitted: Any) -> dict[str, EnsembleMember]:
    """The members by name, in the ensemble's order."""
    ensemble = final_step(fitted)
    if not isinstance(ensemble, BAGS + VOTERS + ADABOOSTS):
        raise TypeError(
            f"This {type(ensemble).__name__} has no members that predict alone. Give a fitted random forest, extra "
            "trees, bagger, voter or AdaBoost of scikit-learn. For gradient boosting, whose trees only correct each "
            "other, use ek.size_curve."
        )
    check_is_fitted(ensemble)
    if getattr(ensemble, "n_outputs_", 1) > 1:
        raise ValueError("The ensemble predicts several targets, but a pool has one. Fit an ensemble for each.")
    members = ensemble.estimators_
    if isinstance(ensemble, VOTERS):
        names = [name for name, estimator in ensemble.estimators if estimator != "drop"]
    else:
        prefix = "tree" if isinstance(members[0], BaseDecisionTree) else "member"
        names = [f"{prefix}-{number}" for number in range(len(members))]
    features = getattr(ensemble, "estimators_features_", [None] * len(members))
    return {name: EnsembleMember(fitted, member, columns) for name, member, columns in zip(names, members, features)}


def ensemble_weights(ensemble: Any) -> Array:
    """The weights that the ensemble gives its members."""
    if isinstance(ensemble, ADABOOSTS):
        return ensemble.estimator_weights_[: len(ensemble.estimators_)]  # it may have stopped early
    if isinstance(ensemble, VOTERS) and ensemble.weights is not None:
        pairs = zip(ensemble.weights, ensemble.estimators)
        return np.array([weight for weight, (_, estimator) in pairs if estimator != "drop"], float)
    return np.ones(len(ensemble.estimators_))


def classes_of(fitted: Any) -> Array | None:
    """The classes of a fitted classifier; None for a regressor."""
    if is_classifier(fitted):
        return np.asarray(fitted.classes_)
    return None
