"""What the pool needs to know of bagged members, however they are wrapped."""

from contextlib import suppress
from typing import Any

import numpy as np

from ensemblekit._data.frames import count_rows
from ensemblekit._members.inspection import present_rows
from ensemblekit._members.wrappers import Wrapper
from ensemblekit._utils.arrays import ALL, Array


def find_bagged(estimator: Any) -> Any:
    """The part of a member that draws its sample, or None. Pipelines are not entered: their steps see every row."""
    while isinstance(estimator, Wrapper) and not hasattr(estimator, "sampler"):
        estimator = getattr(estimator, "estimator_", estimator.estimator)
    return estimator if isinstance(estimator, Wrapper) else None


def sample_counts(fitted: Any, X: Any) -> Array:
    """How much each row of X, on which the member was fitted, counted in its sample; NaN where it is absent."""
    counts = np.full(count_rows(X), np.nan, np.float32)
    if fitted is not None:
        served = present_rows(fitted, X)
        counts[ALL if served is None else served] = find_bagged(fitted).counts_
    return counts


def check_out_of_bag(estimators: dict[str, Any], *training: Any) -> None:
    """Refuse, before any fit, the members that see every row. `training` is X, y, groups and row weights."""
    tried = set()
    for name, estimator in estimators.items():
        if (part := find_bagged(estimator)) is None:
            raise ValueError(
                f'Member {name!r} samples no rows, so cv="oob" has none to score it on. Make it with ek.bag, around '
                "any pipeline, or use folds (cv=5)."
            )
        leaves_rows_out = True
        if part.sampler not in tried:
            tried.add(part.sampler)
            with suppress(ValueError):  # the fit, which knows the member's own columns, reports a sampler that fails
                leaves_rows_out = part.leaves_rows_out(*training)
        if not leaves_rows_out:
            raise ValueError(
                f'The sampler {part.sampler.name!r} of member {name!r} leaves no row out, so cv="oob" has none to '
                'score it on. Use folds (cv=5), or a sampler that leaves rows out, such as "patches" or "bootstrap".'
            )
