"""How far to trust each layer."""

import numpy as np

from ensemblekit._combiners.auto.training_data import TrainingData
from ensemblekit._combiners.solvers.simplex import Loss, simplex_weights
from ensemblekit._data.outputs import true_class_proba
from ensemblekit._utils.arrays import Array, floored_log

SHARE_PRIOR_ROWS = 2
CLEAR_WIN = 3.0  # standard errors
PERIODS, CHANCE_RATIO = 10, 2.4  # without drift, the ratio is higher once in 100


def best_shares(trials: Array, held: TrainingData, weights: Array, loss: Loss) -> Array:
    """The layers' best shares. The mean gets none if the linear stack, which contains it, clearly wins."""
    competing = np.ones(trials.shape[:2], bool)
    if trials.ndim == 3:  # a small share of a mean would cap the evidence of many agreeing views
        logs = floored_log(true_class_proba(trials[:2], held.y), 1e-6)
        gains = weights * (logs[1] - logs[0])
        competing[0] = gains.sum() <= CLEAR_WIN * gains.std() * np.sqrt(len(gains))
    return simplex_weights(trials, held.y, competing, weights, loss, SHARE_PRIOR_ROWS / held.weights.sum(), 1e-5)


def steady_share(lesson: TrainingData, column: Array) -> float:
    """How much of a correction to keep: all, unless the errors differ between periods by more than chance (F ratio).

    Under drift, a bias that held through the past says little of the future, and refitted members unlearn it anyway.
    """
    errors = column - np.eye(column.shape[1])[lesson.y] if column.ndim == 2 else (column - lesson.y)[:, None]
    errors = (errors - np.average(errors, axis=0, weights=lesson.weights)) * lesson.weights[:, None]
    between = sum(np.sum(period.sum(axis=0) ** 2) for period in np.array_split(errors, PERIODS))
    by_chance = np.sum(errors**2) * (1 - 1 / PERIODS)
    return 1.0 if between <= CHANCE_RATIO * by_chance else float(CHANCE_RATIO * by_chance / between)
