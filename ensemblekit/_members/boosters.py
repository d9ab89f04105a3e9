"""The predictions of a fitted scikit-learn, LightGBM or XGBoost booster after each round."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from ensemblekit._data.outputs import PROBABILITIES, kind_of
from ensemblekit._members.libraries import adapter_for
from ensemblekit._utils.arrays import Array

InverseLink = Callable[[Array], Array]


def _binary_proba(raw: Array) -> Array:
    return expit(np.stack([-raw, raw], axis=-1))


# From raw scores to predictions, by LightGBM's name for the objective. A custom objective leaves the scores raw.
CLASSIFIER_LINKS: dict[str, InverseLink] = {
    "binary": _binary_proba,
    "cross_entropy": _binary_proba,
    "multiclass": partial(softmax, axis=-1),
    "multiclassova": expit,
    "custom": np.copy,
}
REGRESSOR_LINKS: dict[str, InverseLink] = {
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"], np.copy),
    **dict.fromkeys(["poisson", "gamma", "tweedie"], np.exp),
    **dict.fromkeys(["binary", "cross_entropy"], expit),
}


def booster_library(estimator: Any) -> str | None:
    """The library of a booster; None for anything else."""
    if hasattr(estimator, "staged_predict"):
        return "sklearn"
    if not hasattr(estimator, "fit"):
        return None
    library = adapter_for(estimator).library
    return library if library in ("lightgbm", "xgboost") else None


def staged_predictions(booster: Any, X: Any) -> Iterator[Array]:
    """Probabilities or numbers after 1, 2, ... rounds. Where possible, each round continues from the one before."""
    method = "predict_proba" if hasattr(booster, "classes_") else "predict"
    library = booster_library(booster)
    if library == "sklearn":
        return getattr(booster, f"staged_{method}")(X)
    if library == "lightgbm":
        return _lightgbm_stages(booster, getattr(booster, method), X)
    return _xgboost_stages(booster, getattr(booster, method), X)


def _xgboost_stages(booster: Any, predict: Callable[..., Array], X: Any) -> Iterator[Array]:
    kind = json.loads(booster.get_booster().save_config())["learner"]["learner_train_param"]["booster"]
    if kind == "gblinear":
        raise ValueError("A linear booster keeps only its last round. Fit one for each n_estimators.")
    n_rounds = booster.get_booster().num_boosted_rounds()
    if hasattr(booster, "best_iteration"):  # its predictions leave out the later rounds
        n_rounds = booster.best_iteration + 1
    margin = None
    for start in range(n_rounds):
        one_round: dict[str, Any] = {"base_margin": margin, "iteration_range": (start, start + 1)}
        if kind == "dart":  # its weighted trees cannot continue from a margin
            one_round = {"iteration_range": (0, start + 1)}
        column = predict(X, **one_round).astype(float)
        if kind_of(column) is PROBABILITIES:
            column /= column.sum(axis=1, keepdims=True)  # they sum to 1 only in single precision
        yield column
        if kind != "dart":
            margin = booster.predict(X, output_margin=True, **one_round)


def _lightgbm_stages(booster: Any, predict: Callable[..., Array], X: Any) -> Iterator[Array]:
    """LightGBM cannot continue from raw scores, so they are summed here if the inverse link is known."""
    inverse_link = _lightgbm_inverse_link(booster)
    raw = np.zeros(1)
    for start in range(booster.booster_.current_iteration()):
        if inverse_link is None:
            yield predict(X, num_iteration=start + 1)
        else:
            raw = raw + predict(X, raw_score=True, start_iteration=start, num_iteration=1)
            yield inverse_link(raw)


def _lightgbm_inverse_link(booster: Any) -> InverseLink | None:
    """None for a random forest, a rare objective, or an option that changes the link."""
    # The parameters have many aliases. The model's text has one spelling, such as "objective=binary sigmoid:1".
    header = booster.booster_.model_to_string(num_iteration=1).partition("feature_names=")[0].splitlines()
    settings = dict(line.partition("=")[::2] for line in header)
    objective, *options = settings.get("objective", "custom").split()
    has_default_options = all(option == "sigmoid:1" or option.startswith("num_class:") for option in options)
    if "average_output" in settings or not has_default_options:
        return None
    if hasattr(booster, "classes_"):
        return CLASSIFIER_LINKS.get(objective)
    return REGRESSOR_LINKS.get(objective)
