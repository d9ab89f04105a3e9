"""Tell whether a model that was fitted elsewhere is being shown its own training rows.

A tree remembers how many rows fell in each leaf, and a deterministic model comes out the same when fitted again on
the same rows. A mere part of the training rows shows only in deep regression trees, which repeat its targets.
"""

import warnings
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaln
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ensemblekit._data.frames import count_rows
from ensemblekit._data.outputs import PROBABILITIES, kind_of
from ensemblekit._members.boosters import booster_library, staged_predictions
from ensemblekit._members.inspection import final_step
from ensemblekit._members.sklearn_ensembles import (
    ADABOOSTS,
    BAGS,
    VOTERS,
    EnsembleMember,
    ensemble_members,
    member_input,
    transform_to_final_step,
)
from ensemblekit._utils.arrays import Array

MAX_TREES = 100
ROUNDS_REFITTED = 3
MIN_ROWS = 20
REPEATED = 0.4  # the share of targets; a deep tree repeats 63% of a bootstrap's training rows
# The log chance, as estimated, below which new rows are not believed to have filled the leaves so by luck. The
# estimate takes the trees as independent, so it must be lower still unless X also has the training set's size.
SAME_SIZE = -12
FULL_ENOUGH = -40


def check_not_training_rows(fitted: Any, X: Any, y: Array) -> None:
    if was_fitted_on(fitted, X, y):
        raise ValueError(
            f"X holds rows that this {type(final_step(fitted)).__name__} was trained on, so its score there would "
            "be too good. Give rows that it has not seen or, for a bootstrapped forest or bagger, exactly the training "
            "rows in their order. If the rows are new after all, pass out_of_bag=False."
        )


def samples_drawn_from(fitted: Any, X: Any, y: Array) -> list[Array] | None:
    """Each member's rows, if X is the very table from which a forest or bagger drew them."""
    ensemble = final_step(fitted)
    if not isinstance(ensemble, BAGS):
        return None
    parts = [part.for_member_input() for part in ensemble_members(fitted).values()]
    first = parts[0].estimator
    if isinstance(first, BaseDecisionTree) and count_rows(X) < first.tree_.n_node_samples[0]:
        return None
    samples = ensemble.estimators_samples_
    n_drawn_from = max(rows.max() for rows in samples) + 1
    if count_rows(X) < n_drawn_from:
        return None
    if count_rows(X) == n_drawn_from and _learns_from_target(fitted):
        raise ValueError(
            "X has as many rows as the pipeline was trained on, and its preparing steps learned from their targets, so "
            "none of those is out of bag. Give new rows and, if these are new, out_of_bag=False."
        )
    table = member_input(fitted, X)
    codes = np.searchsorted(ensemble.classes_, y) if hasattr(ensemble, "classes_") else y
    asked = list(zip(parts, samples))[: MAX_TREES if isinstance(first, BaseDecisionTree) else 1]
    return samples if all(_drew(part, rows, table, codes) for part, rows in asked) else None


def _learns_from_target(fitted: Any) -> bool:
    inside = fitted[:-1].get_params().values() if isinstance(fitted, Pipeline) else []
    steps = [step for step in inside if isinstance(step, BaseEstimator) and hasattr(step, "transform")]
    return any(get_tags(step).target_tags.required for step in steps)


def _drew(part: EnsembleMember, rows: Array, table: Any, y: Array) -> bool:
    member = part.estimator
    X = part.features(table)
    if isinstance(member, BaseDecisionTree):
        return np.array_equal(*_leaf_counts(member, X[np.unique(rows)]))
    if has_fit_parameter(member, "sample_weight"):  # as the bagger does, if it can
        again = _refitted(member, X, y, sample_weight=np.bincount(rows, minlength=len(y)))
        if _agree(member, again, X, strict=False):
            return True
    return _agree(member, _refitted(member, X[rows], y[rows]), X, strict=False)


def was_fitted_on(fitted: Any, X: Any, y: Array) -> bool:
    """Whether there is strong evidence that X holds the training rows, in any order."""
    model = final_step(fitted)
    X = transform_to_final_step(fitted, X)
    if isinstance(model, AdaBoostRegressor):  # its trees count repeated rows, but it keeps the first one's loss
        errors = np.abs(next(model.staged_predict(X)) - y)
        errors /= errors.max() or 1
        loss = {"linear": errors, "square": errors**2, "exponential": 1 - np.exp(-errors)}[model.loss].mean()
        return bool(loss > 0 and np.isclose(loss, model.estimator_errors_[0], rtol=1e-9, atol=0))
    if _scores_as_recorded(model, X, y):
        return True
    trees = _trees(model)
    if trees:
        table = X if isinstance(model, BaseDecisionTree) else member_input(model, X)
        if _repeat_targets(trees, table, y):
            return True
        log_chance, exact = _luck(trees, table)
        if FULL_ENOUGH <= log_chance < SAME_SIZE and isinstance(model, BAGS):
            exact = max(rows.max() for rows in model.estimators_samples_) + 1 == len(y)
        if getattr(model, "subsample", 1) < 1:
            exact = trees[0][0].tree_.n_node_samples[0] == int(model.subsample * len(y))
        if log_chance < (SAME_SIZE if exact else FULL_ENOUGH) or (exact and _starts_from_mean(model, y)):
            return True
        if not (exact and booster_library(model)):  # a few stumps prove little, but are quick to fit again
            return False
    if isinstance(model, VOTERS):
        codes = np.searchsorted(model.classes_, y) if hasattr(model, "classes_") else y
        return any(was_fitted_on(member, X, codes) for member in model.estimators_)
    if isinstance(model, BAGS):
        return samples_drawn_from(model, X, y) is not None
    if booster_library(model) is None:
        return _agree(model, _refitted(model, X, y), X)
    return _agree(model, _refitted(_with_few_rounds(model), X, y), X)


def _with_few_rounds(booster: Any) -> Any:
    params = {"max_iter" if hasattr(booster, "max_iter") else "n_estimators": ROUNDS_REFITTED}
    if getattr(booster, "early_stopping_rounds", None):
        params["early_stopping_rounds"] = 0
    return clone(booster).set_params(**params)


def _trees(model: Any) -> list[tuple[Any, Array | None]]:
    """Some of the model's scikit-learn trees, each with the columns that it sees."""
    if isinstance(model, BaseDecisionTree):
        return [(model, None)]
    if isinstance(model, GradientBoostingClassifier | GradientBoostingRegressor):
        return [(tree, None) for tree in model.estimators_[:MAX_TREES, 0]]
    if isinstance(model, BAGS + ADABOOSTS) and isinstance(model.estimators_[0], BaseDecisionTree):
        return [(part.estimator, part.columns) for part in islice(ensemble_members(model).values(), MAX_TREES)]
    return []


def _repeat_targets(trees: list[tuple[Any, Array | None]], X: Any, y: Array) -> bool:
    """Whether regression trees give many of a varied target's values to the last digit, as on their own rows."""
    if not is_regressor(trees[0][0]) or len(y) < MIN_ROWS or len(np.unique(y)) <= len(y) / 2:
        return False
    answers = (tree.predict(X if columns is None else X[:, columns]) for tree, columns in trees[:10])
    return bool(np.mean([abs(answer - y) <= 1e-14 * abs(y) for answer in answers]) > REPEATED)


def _scores_as_recorded(model: Any, X: Any, y: Array) -> bool:
    """Histogram boosting that may stop early holds back random rows, but records its loss on both parts."""
    if not isinstance(model, HistGradientBoostingClassifier | HistGradientBoostingRegressor):
        return False
    if not len(model.validation_score_) or model.scoring != "loss" or model.loss not in ("log_loss", "squared_error"):
        return False
    held = model.validation_fraction
    share = (held if isinstance(held, int) else np.ceil(held * len(y))) / len(y)
    recorded = -(1 - share) * model.train_score_[1] - share * model.validation_score_[1]
    first = next(staged_predictions(model, X))
    if kind_of(first) is not PROBABILITIES:
        loss = np.mean((first - y) ** 2) / 2
    else:
        proba: Array = first[y[:, None] == model.classes_]
        loss = -np.log(proba).sum() / len(y)
    varied = len(np.unique(first.round(6), axis=0)) > first[0].size + 1  # or any easy task would score the same
    return bool(varied and np.isclose(loss, recorded, rtol=1e-9, atol=0))


def _starts_from_mean(model: Any, y: Array) -> bool:
    """Gradient boosting starts from its training target's mean, which tells only if the target is varied."""
    start = getattr(getattr(model, "init_", None), "constant_", None)
    return start is not None and len(np.unique(y)) > len(y) / 2 and np.allclose(start, y.mean(), rtol=1e-13, atol=0)


def _leaf_counts(tree: Any, X: Any) -> tuple[Array, Array]:
    """How many rows of X, and how many distinct training rows, each leaf holds."""
    leaves = tree.tree_.children_left < 0
    return np.bincount(tree.apply(X), minlength=len(leaves))[leaves], tree.tree_.n_node_samples[leaves]


def _luck(trees: list[tuple[Any, Array | None]], X: Any) -> tuple[float, bool]:
    """The log chance that new rows, as Poisson counts, fill every leaf as in training (0 if X does not); if exactly."""
    log_chances = {}  # by leaf sizes, so that a repeated tree counts once
    for tree, columns in trees:
        found, trained = _leaf_counts(tree, X if columns is None else X[:, columns])
        if (found < trained).any():
            return 0.0, False
        exact = found.sum() == trained.sum()
        if exact:
            log_chance = _log_chance_of_mean(trained).sum() - _log_chance_of_mean(trained.sum())
        else:
            log_chance = np.log(gammainc(trained, trained * found.sum() / trained.sum())).sum()
        log_chances[trained.tobytes()] = log_chance
    return sum(log_chances.values()), exact


def _log_chance_of_mean(counts: Array) -> Array:
    return counts * np.log(counts) - counts - gammaln(counts + 1)


def _refitted(estimator: Any, X: Any, y: Array, **options: Any) -> Any:
    """A copy fitted on these rows; None if it cannot be, which shows them to be other than its own."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        return clone(estimator).fit(X, y, **options)
    return None


def _agree(model: Any, again: Any, X: Any, strict: bool = True) -> bool:
    """Whether two fits give the same outputs; if `strict`, more varied ones than any easy task would give."""
    if again is None:
        return False
    if booster_library(model):
        original, refitted = (
            list(islice(staged_predictions(booster, X), ROUNDS_REFITTED))[-1] for booster in (model, again)
        )
    else:
        method = next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(model, name))
        original = getattr(model, method)(X)
        refitted = getattr(again, method)(X)
    if original.shape != refitted.shape or np.abs(original - refitted.astype(float)).max() > 1e-6 * np.ptp(original):
        return False
    return not strict or len(np.unique(original.round(6), axis=0)) > len(getattr(model, "classes_", [])) + 1
