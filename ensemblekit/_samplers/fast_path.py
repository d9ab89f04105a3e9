"""Short cuts for scikit-learn's simple estimators, whose checks on a small table take longer than their work."""

from collections.abc import Callable
from copy import copy
from functools import cache
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._utils.arrays import Array

# Their estimators turn X into an array of numbers first thing, so it changes nothing to do that for them.
MODULES = tuple(
    f"sklearn.{name}" for name in ("tree", "linear_model", "naive_bayes", "neighbors", "svm", "discriminant_analysis")
)


def is_plain(estimator: Any, X: Any) -> bool:
    """Whether the estimator has no use for the names and types of X's columns, nor for the labels themselves."""
    if not type(estimator).__module__.startswith(MODULES) or getattr(estimator, "class_weight", None):
        return False
    if (
        hasattr(estimator, "estimator")
        or getattr(estimator, "n_jobs", None)
        or callable(getattr(estimator, "kernel", 0))
    ):
        return False
    return not isinstance(X, pd.DataFrame) or all(isinstance(t, np.dtype) and t.kind in "fiub" for t in X.dtypes.values)


@cache
def takes_weights(fit: Callable[..., Any]) -> bool:
    return "sample_weight" in signature(fit).parameters


def _is_tree(estimator: Any) -> bool:
    return type(estimator).__module__.startswith("sklearn.tree")


def as_array(estimator: Any, X: Any) -> Any:
    return X.to_numpy(np.float32 if _is_tree(estimator) else np.float64) if isinstance(X, pd.DataFrame) else X


def _checked(estimator: Any, X: Any, order: Any) -> tuple[Any, dict[str, Any]]:
    """X and the options with which a tree skips its own checks, if X would pass them."""
    if _is_tree(estimator) and type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        with np.errstate(over="ignore"):
            numbers = X.astype(np.float32, order, copy=False)
        if np.isfinite(numbers).all():
            return numbers, {"check_input": False}
    return X, {}


def fit_plain(estimator: Any, X: Any, y: Array, weights: Array | None, seed: int) -> Any:
    """A fitted copy of an unfitted estimator."""
    estimator, options = copy(estimator), dict[str, Any]()
    if hasattr(estimator, "random_state"):
        estimator.random_state = seed
    if getattr(estimator, "criterion", None) != "poisson" and y.dtype.kind in "fi" and np.isfinite(y).all():
        X, options = _checked(estimator, X, "F")  # a tree grows by reading one column at a time
    return estimator.fit(X, y, **options, **({} if weights is None else {"sample_weight": weights}))


def ask_plain(estimator: Any, method: str, X: Any) -> Array:
    X, options = _checked(estimator, X, "K")
    return getattr(estimator, method)(X, **options)
