"""A fitted booster's predictions after each round: scikit-learn's, LightGBM's or XGBoost's."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from ensemblekit._utils.arrays import Array


def library_of(estimator: Any) -> str | None:
    """The library of a booster; None for anything else."""
    if hasattr(estimator, "staged_predict"):
        return "sklearn"
    libraries = {kind.__module__.partition(".")[0] for kind in type(estimator).__mro__}
    return next(iter(libraries & {"lightgbm", "xgboost"}), None) if hasattr(estimator, "fit") else None


def stages(booster: Any, X: Any) -> Iterator[Array]:
    """Probabilities or numbers after 1, 2, ... rounds, each round's trees being run on X just once or twice."""
    method = "predict_proba" if hasattr(booster, "classes_") else "predict"
    if (library := library_of(booster)) == "sklearn":
        return getattr(booster, f"staged_{method}")(X)
    return (_lightgbm if library == "lightgbm" else _xgboost)(booster, getattr(booster, method), X)


def _xgboost(booster: Any, predict: Callable[..., Array], X: Any) -> Iterator[Array]:
    margin = None
    for done in range(booster.get_booster().num_boosted_rounds()):
        options = {"base_margin": margin, "iteration_range": (done, done + 1)}
        column = predict(X, **options).astype(float)
        yield column if column.ndim == 1 else column / column.sum(axis=1, keepdims=True)  # it was single precision
        margin = booster.predict(X, output_margin=True, **options)


def _two_classes(raw: Array) -> Array:
    return expit(np.stack([-raw, raw], axis=-1))


def _lightgbm(booster: Any, predict: Callable[..., Array], X: Any) -> Iterator[Array]:
    def step(done: int) -> Array:
        return predict(X, raw_score=True, start_iteration=done, num_iteration=1)

    # LightGBM cannot resume from raw scores, so find the link that turns two rounds of them into its prediction.
    rounds = booster.booster_.current_iteration()
    raw, expected = sum(map(step, range(min(rounds, 2))), np.zeros(1)), predict(X, num_iteration=2)
    links: list[Any] = [np.copy, _two_classes, partial(softmax, axis=-1), expit, np.exp]
    with np.errstate(over="ignore"):
        link = next(
            (f for f in links if f(raw).shape == expected.shape and np.allclose(f(raw), expected, 1e-12, 0)), None
        )
    raw = np.zeros(1)
    for done in range(rounds):
        yield predict(X, num_iteration=done + 1) if link is None else link(raw := raw + step(done))
