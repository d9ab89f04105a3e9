"""The rules by which scikit-learn's ensembles combine their own members."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor

from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.voting import mean
from ensemblekit._members.inspection import final_step
from ensemblekit._members.sklearn_ensembles import ensemble_members, member_weights_of
from ensemblekit._utils.arrays import Array


def combiner_of(ensemble: Any) -> Combiner:
    """The combiner that turns the pool from `Pool.from_ensemble` back into the ensemble's own predictions.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> boosted = AdaBoostClassifier(n_estimators=10).fit(X, y)
    >>> again = ek.blend(ek.Pool.from_ensemble(boosted, X), combiner_of(boosted))
    >>> np.allclose(again.predict_proba(), boosted.predict_proba(X))
    True
    """
    names, model = ensemble_members(ensemble), final_step(ensemble)
    weights = member_weights_of(model)
    rule: Any = samme if isinstance(model, AdaBoostClassifier) else "mean"  # of hard labels, the mean is the vote
    rule = lower_median if isinstance(model, AdaBoostRegressor) else rule
    return Combiner(rule) if np.ptp(weights) == 0 else Combiner(rule, weights=dict(zip(names, weights.tolist())))


def samme(predictions: Array, weights: Array) -> Array:
    """AdaBoost's probabilities: a softmax of the weighted votes (Zhu, Zou, Rosset and Hastie, 2009)."""
    n_classes = predictions.shape[2]
    return softmax(mean(predictions, weights) * n_classes / max(n_classes - 1, 1) ** 2, axis=1)


def lower_median(predictions: Array, weights: Array) -> Array:
    """AdaBoost.R2's answer: the lowest prediction with half the weight at or below it (Drucker, 1997)."""
    order = np.argsort(predictions, axis=0)
    below, rows = np.cumsum(weights[order], axis=0), np.arange(predictions.shape[1])
    return predictions[order[np.argmax(below >= below[-1] / 2, axis=0), rows], rows]
