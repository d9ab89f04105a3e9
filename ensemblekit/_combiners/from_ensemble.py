"""The rules by which scikit-learn's ensembles combine their own members."""

from __future__ import annotations

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor

from ensemblekit._combiners.combiner import Combiner, CombinerLike
from ensemblekit._combiners.voting import mean
from ensemblekit._members.inspection import final_step
from ensemblekit._members.sklearn_ensembles import ensemble_members, ensemble_weights
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.types import Estimator


def combiner_of(ensemble: Estimator) -> Combiner:
    """Get the rule by which a fitted scikit-learn ensemble combines its base learners.

    With the pool from `Pool.from_ensemble`, this combiner gives the ensemble's own predictions again. Use it as the
    reference when you try other combiners on the same members.

    Parameters
    ----------
    ensemble : estimator
        A fitted ensemble that `Pool.from_ensemble` takes, or a pipeline that ends in one.

    Returns
    -------
    Combiner
        AdaBoost's own rule for AdaBoost, and otherwise the mean. It has the ensemble's weights if they differ.

    See Also
    --------
    Pool.from_ensemble : Make a pool of a fitted ensemble's members.
    blend : Apply a combiner to a pool.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import AdaBoostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> boosted = AdaBoostClassifier(n_estimators=10).fit(X, y)
    >>> blend = ek.blend(ek.Pool.from_ensemble(boosted, X), ek.combiner_of(boosted))
    >>> np.allclose(blend.predict_proba(), boosted.predict_proba(X))
    True
    """
    names = list(ensemble_members(ensemble))
    model = final_step(ensemble)
    rule: CombinerLike
    if isinstance(model, AdaBoostClassifier):
        rule = samme
    elif isinstance(model, AdaBoostRegressor):
        rule = lower_median
    else:
        rule = "mean"  # the mean of hard labels is their vote
    weights = ensemble_weights(model)
    if np.ptp(weights) == 0:
        return Combiner(rule)
    return Combiner(rule, weights=dict(zip(names, weights.tolist())))


def samme(predictions: Array, weights: Array) -> Array:
    """AdaBoost's probabilities: a softmax of the weighted votes (Zhu, Zou, Rosset and Hastie, 2009)."""
    n_classes = predictions.shape[2]
    logits = mean(predictions, weights) * n_classes / max(n_classes - 1, 1) ** 2
    return softmax(logits, axis=1)


def lower_median(predictions: Array, weights: Array) -> Array:
    """AdaBoost.R2's rule: the lowest prediction with half the weight at or below it (Drucker, 1997)."""
    order = np.argsort(predictions, axis=0)
    cumulative_weights = np.cumsum(weights[order], axis=0)
    median_rank = np.argmax(cumulative_weights >= cumulative_weights[-1] / 2, axis=0)
    rows = np.arange(predictions.shape[1])
    return predictions[order[median_rank, rows], rows]
