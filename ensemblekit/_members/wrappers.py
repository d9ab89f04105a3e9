"""Members that wrap another estimator."""

from typing import Any

from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from ensemblekit._members.model import fit_estimator


def _inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), method))


class Wrapper(MetaEstimatorMixin, BaseEstimator):
    """A member that stands for `estimator`, which its `fit` leaves fitted in `estimator_`."""

    estimator: Any
    estimator_: Any

    def _features(self, X: Any) -> Any:
        """What the inner estimator sees of X."""
        return X

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    def predict(self, X: Any) -> Any:
        return self.estimator_.predict(self._features(X))

    @_inner_has("predict_proba")
    def predict_proba(self, X: Any) -> Any:
        return self.estimator_.predict_proba(self._features(X))

    @_inner_has("decision_function")
    def decision_function(self, X: Any) -> Any:
        return self.estimator_.decision_function(self._features(X))

    @_inner_has("present")
    def present(self, X: Any) -> Any:
        return getattr(self, "estimator_", self.estimator).present(self._features(X))

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)


class Unweighted(Wrapper):
    """A member that trains without the row weights. The combiners and the metrics still use them."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Unweighted":
        self.estimator_ = fit_estimator(clone(self.estimator), X, y, groups=groups)
        return self
