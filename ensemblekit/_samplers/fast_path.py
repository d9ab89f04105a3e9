"""A fast path for scikit-learn's simple estimators, whose input checks on a small table take longer than the fit."""

from collections.abc import Callable
from copy import copy
from functools import cache
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.interchange import to_pandas
from ensemblekit._utils.arrays import Array

# Their estimators start by turning X into an array of numbers, so doing that for them changes nothing.
SIMPLE_MODULES = tuple(
    f"sklearn.{name}" for name in ("tree", "linear_model", "naive_bayes", "neighbors", "svm", "discriminant_analysis")
)


def is_simple(estimator: Any, X: Any) -> bool:
    """Whether the estimator has no use for the names and dtypes of X's columns, nor for the labels themselves."""
    if not type(estimator).__module__.startswith(SIMPLE_MODULES):
        return False
    if getattr(estimator, "class_weight", None) or getattr(estimator, "n_jobs", None):
        return False
    if hasattr(estimator, "estimator") or callable(getattr(estimator, "kernel", None)):
        return False
    X = to_pandas(X)
    if isinstance(X, pd.DataFrame):
        return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in X.dtypes.values)
    return True


@cache
def takes_weights(fit_function: Callable[..., Any]) -> bool:
    return "sample_weight" in signature(fit_function).parameters


def as_array(estimator: Any, X: Any) -> Array:
    """X in the precision that the estimator works in."""
    return to_pandas(X).to_numpy(np.float32 if _is_tree(estimator) else np.float64)


def fit(estimator: Any, X: Any, y: Array, weights: Array | None, seed: int) -> Any:
    """A fitted copy of an unfitted estimator."""
    estimator = copy(estimator)
    if hasattr(estimator, "random_state"):
        estimator.random_state = seed
    fit_params: dict[str, Any] = {}
    is_poisson = getattr(estimator, "criterion", None) == "poisson"  # its check of y must not be skipped
    if not is_poisson and y.dtype.kind in "fi" and np.isfinite(y).all():
        X, fit_params = _skip_tree_checks(estimator, X, order="F")  # a tree grows by reading one column at a time
    if weights is not None:
        fit_params["sample_weight"] = weights
    return estimator.fit(X, y, **fit_params)


def predict(estimator: Any, method: str, X: Any) -> Array:
    """The result of `predict` or `predict_proba`."""
    X, params = _skip_tree_checks(estimator, X, order="K")
    return getattr(estimator, method)(X, **params)


def _is_tree(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn.tree")


def _skip_tree_checks(estimator: Any, X: Any, order: Any) -> tuple[Any, dict[str, Any]]:
    """X and the keywords with which a tree skips its input checks, if X would pass them."""
    if _is_tree(estimator) and type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        with np.errstate(over="ignore"):
            numbers = X.astype(np.float32, order, copy=False)
        if np.isfinite(numbers).all():
            return numbers, {"check_input": False}
    return X, {}
