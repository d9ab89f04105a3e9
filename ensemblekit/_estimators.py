"""scikit-learn estimators: thin shells over `cross_fit` and `blend`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from ensemblekit._blend.blend import blend
from ensemblekit._combiners.auto import Auto
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.stack import Stack
from ensemblekit._data.frames import as_table
from ensemblekit._data.outputs import (
    SCORES,
    presence,
)
from ensemblekit._data.sources import align_to_sources
from ensemblekit._members.inspection import named_members, parameters_in
from ensemblekit._plugins.workers import PluginBundleMixin
from ensemblekit._pool.cross_fit import cross_fit
from ensemblekit._utils.arrays import Array


class _Ensemble(PluginBundleMixin, BaseEstimator):
    _task: str

    def __init__(
        self,
        members: Any,
        combiner: Any = "auto",
        cv: Any = 5,
        metric: Any = None,
        refit: bool = True,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.members = members
        self.combiner = combiner
        self.cv = cv
        self.metric = metric
        self.refit = refit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Cross-fit the members, fit the combiner on their held-out predictions, and refit the members it uses."""
        combiner, X = self._combiner(), as_table(X, y)  # a misspelt name should not wait for the fits
        validate_data(self, X, skip_check_array=True)
        uses_all = combiner._is_estimator or combiner.plugin in (Auto, Stack)  # so the refits need not wait for it
        options = {"random_state": self.random_state, "task": self._task, "refit": self.refit and uses_all}
        self.pool_ = cross_fit(self.members, X, y, self.cv, groups, sample_weight, self.n_jobs, **options)
        self.blend_ = blend(self.pool_, combiner, self.metric, self.refit)
        _ = self.blend_._models
        target, weights = self.pool_._require_target("Fitting"), self.pool_.sample_weight
        if self.pool_.classes is None:
            self.prior_ = np.average(target, weights=weights)
        else:
            self.classes_ = self.pool_.classes
            totals = np.bincount(target, weights, len(self.classes_))
            self.prior_ = totals / totals.sum()
        return self

    def _combiner(self) -> Combiner:
        with self._use_bundled_plugins():
            return Combiner(self.combiner)

    def _answer(self, X: Any, decide: bool) -> Array:
        """The blend's column, with the training prior on rows that no member serves."""
        if not hasattr(self, "prior_"):  # scikit-learn's checks read every member's tags, which takes long for one row
            check_is_fitted(self, "prior_")
        X = as_table(X)
        if not getattr(X, "_has_order", True):
            raise ValueError(
                "The sources give the rows in no one order, and an array of predictions has no index. Pass "
                "ek.Sources(X, index=ids), or use .blend_.predict(X) for a Series."
            )
        if getattr(X, "ndim", 0) == 2 and not self._has_same_columns(X):
            validate_data(self, X, skip_check_array=True, reset=False)
        column = self.blend_._combine(self.blend_._new_pool(X), decide)
        column[~presence(column)] = self.prior_.argmax() if decide else self.prior_
        return column

    def _has_same_columns(self, X: Any) -> bool:
        names = np.asarray(getattr(X, "columns", ())).tolist()
        return X.shape[1] == getattr(self, "n_features_in_", None) and names == list(
            getattr(self, "feature_names_in_", ())
        )

    def _named(self) -> dict[str, Any]:
        """The members by name; none while `members` is invalid, which is for `fit` to report."""
        try:
            return named_members(self.members)
        except (TypeError, ValueError):
            return {}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, with each member under its name and its own as ``name__parameter``."""
        params = super().get_params(deep)
        for name, member in self._named().items() if deep else ():
            params.setdefault(name, member)
            inner = parameters_in(member)
            params |= {f"{name}__{key}": value for key, value in inner.items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters; a member's name replaces that member."""
        self.members = params.pop("members", self.members)
        named, own = self._named(), self.get_params(deep=False)
        if replaced := {name: params.pop(name) for name in named if name in params and name not in own}:
            members = named | replaced
            self.members = members if isinstance(self.members, Mapping) else list(members.items())
        with self._use_bundled_plugins():
            return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(m).input_tags for m in self._named().values() if hasattr(m, "__sklearn_tags__")]
        tags.input_tags.allow_nan = all(member.allow_nan for member in inputs)
        tags.input_tags.sparse = all(member.sparse for member in inputs)
        return tags


class EnsembleClassifier(ClassifierMixin, _Ensemble):
    """Classifiers and a combiner as one scikit-learn classifier.

    `members`, `cv`, `n_jobs` and `random_state` are as in `cross_fit`; `combiner`, `metric` and `refit` are as in
    `blend`. Give a combiner's parameters with ``ek.Combiner("greedy", rounds=10)``. After `fit`, `pool_` and
    `blend_` answer every question that a pool and a blend can.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> EnsembleClassifier([GaussianNB(), KNeighborsClassifier()]).fit(X, y).predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    _task = "classification"

    def predict(self, X: Any) -> Array:
        codes = self._answer(X, decide=True)
        return self.classes_[codes]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. As in `fit`, a dict of sources is joined with y by index."""
        X = as_table(X, y)
        return super().score(X, y, align_to_sources(sample_weight, X, "sample_weight"))

    @available_if(lambda self: not self._gives_scores())
    def predict_proba(self, X: Any) -> Array:
        return self._answer(X, decide=False)

    @available_if(lambda self: self._gives_scores())
    def decision_function(self, X: Any) -> Array:
        """The class scores of a combiner that gives no probabilities."""
        scores = self._answer(X, decide=False)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _gives_scores(self) -> bool:
        combiner = self.blend_.combiner if hasattr(self, "blend_") else self._combiner()
        return combiner._traits.output is SCORES


class EnsembleRegressor(RegressorMixin, _Ensemble):
    """Regressors and a combiner as one scikit-learn regressor, with the parameters of `EnsembleClassifier`."""

    _task = "regression"

    def predict(self, X: Any) -> Array:
        return self._answer(X, decide=False)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R². As in `fit`, a dict of sources is joined with y by index."""
        X = as_table(X, y)
        return super().score(X, y, align_to_sources(sample_weight, X, "sample_weight"))
