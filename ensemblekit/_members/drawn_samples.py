"""Tell whether X is the very table from which a fitted forest or bagger drew its samples."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree
from sklearn.utils import get_tags

from ensemblekit._data.frames import count_rows
from ensemblekit._members.context import FitContext
from ensemblekit._members.inspection import final_step, takes_weights
from ensemblekit._members.sklearn_ensembles import (
    BAGS,
    EnsembleMember,
    ensemble_members,
    member_input,
    resamples,
)
from ensemblekit._members.training import fit_estimator
from ensemblekit._members.training_records import MAX_TREES, leaf_counts
from ensemblekit._utils.arrays import Array


def samples_drawn_from(fitted: Any, X: Any, y: Array) -> list[Array] | None:
    """Each member's rows, if X is the very table from which a forest or bagger drew them."""
    ensemble = final_step(fitted)
    if not isinstance(ensemble, BAGS) or resamples(fitted):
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
        return np.array_equal(*leaf_counts(member, X[np.unique(rows)]))
    method = next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(member, name))
    original = getattr(member, method)(X)
    contexts = [(rows, FitContext())]
    if takes_weights(member):  # the bagger then gives it all rows, weighted by how often each was drawn
        contexts.insert(0, (np.arange(len(y)), FitContext(np.bincount(rows, minlength=len(y)))))
    for fit_rows, context in contexts:
        # A copy that cannot be fitted on these rows shows them to be other than its own.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            again = getattr(fit_estimator(clone(member), X[fit_rows], y[fit_rows], context), method)(X)
            if np.allclose(original, again, rtol=0, atol=1e-6 * np.ptp(original)):
                return True
    return False
