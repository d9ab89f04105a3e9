"""Which rows the bagged members leave out of their samples."""

from typing import Any

import numpy as np

from ensemblekit._data.frames import count_rows
from ensemblekit._members.inspection import present_rows
from ensemblekit._members.wrappers import Wrapper, inner_estimator
from ensemblekit._utils.arrays import ALL, Array


def find_bagged(estimator: Any) -> Any:
    """The `Bagged` that a member is or wraps, or None. One in a pipeline does not count: earlier steps see all rows."""
    while isinstance(estimator, Wrapper):
        if hasattr(estimator, "sampler"):
            return estimator
        estimator = inner_estimator(estimator)
    return None


def sample_counts(fitted: Any, X: Any) -> Array:
    """How much each row of the training table X counted in a member's sample; NaN where the member is absent."""
    counts = np.full(count_rows(X), np.nan, np.float32)
    if fitted is not None:
        present = present_rows(fitted, X)
        counts[ALL if present is None else present] = find_bagged(fitted).counts_
    return counts


def check_out_of_bag(
    estimators: dict[str, Any], X: Any, y: Array, groups: Array | None, sample_weight: Array | None
) -> None:
    """Refuse, before any fit, the members that would train on every row."""
    checked = set()
    for name, estimator in estimators.items():
        bagged = find_bagged(estimator)
        if bagged is None:
            raise ValueError(
                f'Member {name!r} samples no rows, so cv="oob" has none to score it on. Make it with ek.bag, around '
                "any pipeline, or use folds (cv=5)."
            )
        if bagged.sampler in checked:
            continue
        checked.add(bagged.sampler)
        try:
            leaves_rows_out = bagged._leaves_rows_out(X, y, groups, sample_weight)
        except ValueError:  # X may not be the columns that this member gets, so leave it to the fit to report
            continue
        if not leaves_rows_out:
            raise ValueError(
                f'The sampler {bagged.sampler.name!r} of member {name!r} leaves no row out, so cv="oob" has none to '
                'score it on. Use folds (cv=5), or a sampler that leaves rows out, such as "patches" or "bootstrap".'
            )
