"""Exact evidence of its training rows that a scikit-learn model keeps, such as the size of each leaf."""

from itertools import islice
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaln
from sklearn.base import is_regressor
from sklearn.ensemble import (
    AdaBoostRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.tree import BaseDecisionTree

from ensemblekit._data.outputs import PROBABILITIES, kind_of
from ensemblekit._members.boosters import staged_predictions
from ensemblekit._members.inspection import final_step
from ensemblekit._members.sklearn_ensembles import (
    ADABOOSTS,
    BAGS,
    ensemble_members,
    member_input,
    transform_to_final_step,
)
from ensemblekit._utils.arrays import Array

MAX_TREES = 100
MIN_ROWS = 20
REPEATED = 0.4  # the share of targets; a deep tree repeats 63% of a bootstrap's training rows
# The log chance, as estimated, below which new rows are not believed to have filled the leaves so by luck. The
# estimate takes the trees as independent, so it must be lower still unless X also has the training set's size.
SAME_SIZE = -12
FULL_ENOUGH = -40


def matches_records(fitted: Any, X: Any, y: Array) -> bool:
    """Whether what the model recorded in training shows that X holds those rows, in any order."""
    model = final_step(fitted)
    trees = _trees(model)
    if not trees and not hasattr(model, "validation_score_"):
        return False
    X = transform_to_final_step(fitted, X)
    if not trees:
        return _scores_as_recorded(model, X, y)
    if isinstance(model, AdaBoostRegressor):  # its trees count repeated rows, but it keeps the first one's loss
        errors = np.abs(next(model.staged_predict(X)) - y)
        errors /= errors.max() or 1
        loss = {"linear": errors, "square": errors**2, "exponential": 1 - np.exp(-errors)}[model.loss].mean()
        return bool(loss > 0 and np.isclose(loss, model.estimator_errors_[0], rtol=1e-9, atol=0))

    table = X if isinstance(model, BaseDecisionTree) else member_input(model, X)
    if _repeat_targets(trees, table, y):
        return True
    log_chance, same_size = _log_chance_of_leaves(trees, table)
    if FULL_ENOUGH <= log_chance < SAME_SIZE and isinstance(model, BAGS):
        same_size = max(rows.max() for rows in model.estimators_samples_) + 1 == len(y)
    if getattr(model, "subsample", 1) < 1:
        same_size = trees[0][0].tree_.n_node_samples[0] == int(model.subsample * len(y))
    if same_size:
        return log_chance < SAME_SIZE or _starts_from_mean(model, y)
    return log_chance < FULL_ENOUGH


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
    if held is None:
        return False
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


def leaf_counts(tree: Any, X: Any) -> tuple[Array, Array]:
    """How many rows of X, and how many distinct training rows, each leaf holds."""
    leaves = tree.tree_.children_left < 0
    return np.bincount(tree.apply(X), minlength=len(leaves))[leaves], tree.tree_.n_node_samples[leaves]


def _log_chance_of_leaves(trees: list[tuple[Any, Array | None]], X: Any) -> tuple[float, bool]:
    """The log chance that new rows fill every leaf as in training (0 if X does not), and whether the sizes agree."""
    log_chances = {}  # by leaf sizes, so that a repeated tree counts once
    for tree, columns in trees:
        found, trained = leaf_counts(tree, X if columns is None else X[:, columns])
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
