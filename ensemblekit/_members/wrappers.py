"""The base class of members that wrap another estimator, and `Unweighted`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from ensemblekit._data.frames import Features
from ensemblekit._members.context import FitContext
from ensemblekit._members.parts import unfitted_copy
from ensemblekit._members.training import fit_estimator
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.types import Estimator, Vector


def inner_estimator(wrapper: Wrapper) -> Any:
    """The fitted inner estimator, or before `fit` the unfitted one."""
    return getattr(wrapper, "estimator_", wrapper.estimator)


def optional_array(values: Any) -> Array | None:
    if values is None:
        return None
    return np.asarray(values)


def _if_inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(inner_estimator(self), method))


class Wrapper(MetaEstimatorMixin, BaseEstimator):
    """A member that predicts with `estimator_`, a copy of `estimator` that the subclass's `fit` trains."""

    estimator: Any
    estimator_: Any

    def _features(self, X: Any) -> Any:
        """What the inner estimator gets of X."""
        return X

    @property
    def classes_(self) -> np.ndarray:
        """The class labels that it saw in training."""
        return self.estimator_.classes_

    def predict(self, X: Features) -> np.ndarray:
        """Predict with the inner estimator.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, list or dict of shape (n_rows, ...)
            Rows in the form that `fit` got. Absent rows are not skipped.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels or numbers.

        See Also
        --------
        View.present : Which rows a view can predict.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> from sklearn.svm import SVC
        >>> view = ek.View(SVC(), columns=[0]).fit([[0, 7], [1, 3]], ["no", "yes"])
        >>> view.predict([[1, 7]]).tolist()
        ['yes']
        """
        return self.estimator_.predict(self._features(X))

    @_if_inner_has("predict_proba")
    def predict_proba(self, X: Features) -> np.ndarray:
        """Predict class probabilities, if the inner estimator can.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, list or dict of shape (n_rows, ...)
            Rows in the form that `fit` got. Absent rows are not skipped.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of `classes_`.

        See Also
        --------
        predict : The labels.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> from sklearn.linear_model import LogisticRegression
        >>> view = ek.View(LogisticRegression(), columns=[0]).fit([[0, 7], [1, 3]], ["no", "yes"])
        >>> view.predict_proba([[1, 7]]).round(1)
        array([[0.4, 0.6]])
        """
        return self.estimator_.predict_proba(self._features(X))

    @_if_inner_has("decision_function")
    def decision_function(self, X: Features) -> np.ndarray:
        """Give the inner estimator's decision function, if it has one.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, list or dict of shape (n_rows, ...)
            Rows in the form that `fit` got. Absent rows are not skipped.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The class scores. With two classes, a positive score means the second.

        See Also
        --------
        predict : The labels.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> from sklearn.svm import SVC
        >>> view = ek.View(SVC(), columns=[0]).fit([[0, 7], [1, 3]], ["no", "yes"])
        >>> view.decision_function([[1, 7]]).round(1)
        array([1.])
        """
        return self.estimator_.decision_function(self._features(X))

    @_if_inner_has("present")
    def present(self, X: Features) -> np.ndarray:
        """Tell which rows the inner estimator can predict, if it has such a method.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, list or dict of shape (n_rows, ...)
            Rows in the form that `fit` takes.

        Returns
        -------
        ndarray of bool of shape (n_rows,)
            False where the member is absent.

        See Also
        --------
        View : A member that is absent where its columns are missing.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> from sklearn.linear_model import Ridge
        >>> ek.Unweighted(ek.View(Ridge(), columns=[0])).present([[1, 7], [None, 3]])
        array([ True, False])
        """
        return inner_estimator(self).present(self._features(X))

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)


class Unweighted(Wrapper):
    """A member that trains without the row weights.

    Use it for a base learner that takes no `sample_weight`. The combiners and the metrics still use the weights.

    Parameters
    ----------
    estimator : estimator
        The base learner.

    See Also
    --------
    cross_fit : Passes `sample_weight` to every member.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> pool = ek.cross_fit({"knn": ek.Unweighted(KNeighborsClassifier())}, X, y, sample_weight=1 + y)
    >>> pool.names
    ['knn']
    """

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, X: Features, y: Vector, sample_weight: Vector | None = None, groups: Vector | None = None) -> Self:
        """Fit a copy of the estimator, with every row counting the same.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, list or dict of shape (n_rows, ...)
            The training rows.
        y : array-like of shape (n_rows,)
            The target.
        sample_weight : array-like of shape (n_rows,), optional
            Ignored.
        groups : array-like of shape (n_rows,), optional
            Passed on if the estimator uses groups.

        Returns
        -------
        Unweighted
            This member, fitted.

        See Also
        --------
        cross_fit : Fit members on folds.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> from sklearn.dummy import DummyRegressor
        >>> ek.Unweighted(DummyRegressor()).fit([[0], [0]], [2, 4], sample_weight=[9, 1]).predict([[0]])
        array([3.])
        """
        return self._fit_in_context(X, y, FitContext(groups=optional_array(groups)))

    def _fit_in_context(self, X: Any, y: Any, context: FitContext) -> Self:
        self.estimator_ = fit_estimator(unfitted_copy(self.estimator), X, y, replace(context, sample_weight=None))
        return self
