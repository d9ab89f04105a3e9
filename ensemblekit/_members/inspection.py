"""What an estimator is and takes, however it is wrapped."""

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
    pairs, seen = [], Counter[str]()
    for item in members.items() if isinstance(members, Mapping) else members:
        if not isinstance(item, tuple | list):
            kind = type(final_step(item)).__name__.lower()
            seen[kind] += 1
            item = (kind if seen[kind] == 1 else f"{kind}-{seen[kind]}", item)
        name, estimator = item
        if isinstance(estimator, type) or not hasattr(estimator, "fit"):
            advice = f"Call it: {estimator.__name__}()." if isinstance(estimator, type) else "It has no fit method."
            raise TypeError(f"Member {name!r} is not an estimator. {advice}")
        pairs.append((str(name), estimator))
    if not pairs:
        raise ValueError("There are no members. Give at least one estimator.")
    if repeated := [name for name, times in Counter(name for name, _ in pairs).items() if times > 1]:
        raise ValueError(f"Several members are named {listing(repeated)}. Give each its own name.")
    return dict(pairs)


def final_step(estimator: Any) -> Any:
    return final_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def task_of(estimator: Any) -> str | None:
    """Classification or regression, if the estimator tells."""
    try:
        if is_classifier(estimator) or is_regressor(estimator):
            return "classification" if is_classifier(estimator) else "regression"
    except AttributeError:  # it has none of scikit-learn's tags
        pass
    if getattr(estimator, "_estimator_type", None) == "regressor":  # how CatBoost and others tell
        return "regression"
    return "classification" if hasattr(estimator, "predict_proba") else None


def is_frozen(estimator: Any) -> bool:
    return isinstance(estimator, FrozenEstimator)


def parameters_in(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def fit_keyword(estimator: Any, name: str) -> str | None:
    """The keyword by which `fit` takes `sample_weight` or `groups`, if it does."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        inner = fit_keyword(last, name)
        return inner and (name if get_config()["enable_metadata_routing"] else f"{step}__{inner}")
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
    return name if inner is None else fit_keyword(inner, name)


def splits_by_group(estimator: Any) -> bool:
    return "Group" in type(getattr(estimator, "cv", None)).__name__


def needs_encoded_labels(estimator: Any) -> bool:
    """XGBoost refuses any labels but 0, 1, 2, ..., however deeply it is wrapped."""
    parts = [estimator, *parameters_in(estimator).values()]
    return any(kind.__module__.startswith("xgboost") for part in parts for kind in type(part).__mro__)


def presence_method(estimator: Any) -> Any:
    """A member's `present` method, also from inside a search, a calibrator or a pipeline of one step; or None."""
    if hasattr(estimator, "present"):
        return estimator.present
    if isinstance(estimator, Pipeline):
        return presence_method(estimator.steps[0][1]) if len(estimator) == 1 else None
    return presence_method(estimator.estimator) if hasattr(estimator, "estimator") else None


def present_rows(estimator: Any, X: Any) -> Array | None:
    """The positions where a member with a `present(X)` method is present; None if that is everywhere."""
    if not (present := presence_method(estimator)):
        return None
    served = np.asarray(present(X))
    return None if served.all() else np.flatnonzero(served)
