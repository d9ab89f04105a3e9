"""Whether a member is for classification or for regression."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor

MAX_GUESSED_CLASSES = 20  # more whole numbers than this may well be counts


def task_of(estimator: Any) -> str | None:
    """Classification or regression, or None if the estimator does not tell."""
    try:
        if is_classifier(estimator):
            return "classification"
        if is_regressor(estimator):
            return "regression"
    except AttributeError:  # it has none of scikit-learn's tags
        pass
    if getattr(estimator, "_estimator_type", None) == "regressor":  # the convention before tags
        return "regression"
    if hasattr(estimator, "predict_proba"):
        return "classification"
    return None


def task_of_target(y: Any) -> str:
    """Classification if y holds words, categories or a few whole numbers that repeat; otherwise regression."""
    target = pd.Series(y).infer_objects()
    if pd.api.types.is_bool_dtype(target) or not pd.api.types.is_numeric_dtype(target):
        return "classification"
    values = target.dropna().unique()
    if len(values) <= min(MAX_GUESSED_CLASSES, max(2, len(target) // 2)) and (np.floor(values) == values).all():
        return "classification"
    return "regression"


def task_for(estimator: Any, y: Any) -> str:
    return task_of(estimator) or task_of_target(y)
