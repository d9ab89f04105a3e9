"""Find out what an estimator is and what it accepts, also inside pipelines and wrappers."""

from collections import Counter
from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import is_classifier, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing


def named_members(members: Any) -> dict[str, Any]:
    """A dict, a list of (name, estimator) pairs or a list of estimators, as a dict."""
    if hasattr(members, "fit") or not hasattr(members, "__iter__") or isinstance(members, str):
        raise TypeError('members must be a dict or a list of estimators, such as {"forest": RandomForestClassifier()}.')
    if isinstance(members, Mapping):
        members = members.items()
    pairs = []
    class_counts = Counter[str]()
    for item in members:
        if isinstance(item, tuple | list):
            name, estimator = item
        else:
            estimator = item
            name = type(final_step(estimator)).__name__.lower()
            class_counts[name] += 1
            if class_counts[name] > 1:
                name = f"{name}-{class_counts[name]}"
        check_is_estimator(estimator, name)
        pairs.append((str(name), estimator))

    if not pairs:
        raise ValueError("There are no members. Give at least one estimator.")
    name_counts = Counter(name for name, _ in pairs)
    repeated = [name for name, times in name_counts.items() if times > 1]
    if repeated:
        raise ValueError(f"Several members are named {listing(repeated)}. Give each its own name.")
    return dict(pairs)


def check_is_estimator(estimator: Any, name: Any) -> None:
    if isinstance(estimator, type):
        raise TypeError(f"Member {name!r} is not an estimator. Call it: {estimator.__name__}().")
    if not hasattr(estimator, "fit"):
        raise TypeError(f"Member {name!r} is not an estimator. It has no fit method.")


def final_step(estimator: Any) -> Any:
    """The last step of a pipeline, or else the estimator itself."""
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    return estimator


def task_of(estimator: Any) -> str | None:
    """Classification or regression, or None if the estimator does not tell."""
    try:
        if is_classifier(estimator):
            return "classification"
        if is_regressor(estimator):
            return "regression"
    except AttributeError:  # it has none of scikit-learn's tags
        pass
    if getattr(estimator, "_estimator_type", None) == "regressor":  # as in CatBoost and others
        return "regression"
    if hasattr(estimator, "predict_proba"):
        return "classification"
    return None


def is_frozen(estimator: Any) -> bool:
    return isinstance(estimator, FrozenEstimator)


def get_params_of(estimator: Any) -> dict[str, Any]:
    """The estimator's parameters at every depth; none if it has no `get_params`."""
    if hasattr(estimator, "get_params"):
        return estimator.get_params()
    return {}


def fit_keyword(estimator: Any, name: str) -> str | None:
    """The keyword by which `fit` takes `sample_weight` or `groups`; None if it does not."""
    if isinstance(estimator, Pipeline):
        return _pipeline_fit_keyword(estimator, name)
    if hasattr(estimator, "_takes_fit_keyword"):  # the kit's wrappers answer for what they wrap
        return name if estimator._takes_fit_keyword(name) else None
    parameters = signature(estimator.fit).parameters
    if name in parameters:
        return name
    if name == "groups":
        return name if splits_by_group(estimator) else None
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return None
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    if inner is None:
        return name
    return fit_keyword(inner, name)


def _pipeline_fit_keyword(pipeline: Pipeline, name: str) -> str | None:
    step_name, step = pipeline.steps[-1]
    keyword = fit_keyword(step, name)
    if keyword is None:
        return None
    if get_config()["enable_metadata_routing"]:
        return name
    return f"{step_name}__{keyword}"


def splits_by_group(estimator: Any) -> bool:
    """Whether its `cv` is a splitter that needs groups."""
    return "Group" in type(getattr(estimator, "cv", None)).__name__


def needs_encoded_labels(estimator: Any) -> bool:
    """Whether it contains XGBoost, which refuses any labels but 0, 1, 2, ..."""
    parts = [estimator, *get_params_of(estimator).values()]
    return any(cls.__module__.startswith("xgboost") for part in parts for cls in type(part).__mro__)


def presence_method(estimator: Any) -> Any:
    """A member's `present` method, also from inside a search, a calibrator or a pipeline of one step; or None."""
    if hasattr(estimator, "present"):
        return estimator.present
    if isinstance(estimator, Pipeline) and len(estimator) == 1:
        return presence_method(estimator.steps[0][1])
    if hasattr(estimator, "estimator"):
        return presence_method(estimator.estimator)
    return None


def present_rows(estimator: Any, X: Any) -> Array | None:
    """The positions of the rows where a member is present; None if it is present on all."""
    present = presence_method(estimator)
    if not present:
        return None
    is_present = np.asarray(present(X))
    if is_present.all():
        return None
    return np.flatnonzero(is_present)
