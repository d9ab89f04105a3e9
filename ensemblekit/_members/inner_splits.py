"""Splits within a training fold: a member's validation rows, and its own folds."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._data.frames import take_rows
from ensemblekit._data.splits import Split, assign_folds
from ensemblekit._members.context import FitContext, Validation
from ensemblekit._utils.arrays import Array, take
from ensemblekit._utils.messages import count

MIN_ROWS = 10
ENOUGH_VALIDATION_ROWS = 100
OWN_CV_ADVICE = "Give it a number or a splitter, such as cv=GroupKFold(), and give any groups to cross_fit"
NO_VALIDATION_ADVICE = "Give it more rows, use more folds, or turn its early stopping off (a function: drop X_val)"


def set_validation_aside(
    X: Any, y: Array, context: FitContext, fraction: float | None = None
) -> tuple[Any, Array, FitContext]:
    """The rows to train on, and their context, which holds the others."""
    train, held_out = validation_split(y, context, fraction)
    validation = Validation(take_rows(X, held_out), y[held_out], take(context.sample_weight, held_out))
    return take_rows(X, train), y[train], replace(context.take(train), validation=validation)


def validation_split(y: Array, context: FitContext, fraction: float | None = None) -> Split:
    """The rows to train on and to validate on: stratified, in whole groups, the latest in time order.

    By default a tenth is set aside, and up to a fifth where that would be fewer than 100 rows.
    """
    n_rows = len(y)
    if fraction is None:
        fraction = float(np.clip(ENOUGH_VALIDATION_ROWS / max(n_rows, 1), 0.1, 0.2))
    strata = _strata(y, context)
    units = context.originals if context.groups is None else context.groups
    units = np.arange(n_rows) if units is None else pd.factorize(units)[0]
    is_validation = np.zeros(n_rows, bool)
    if n_rows >= MIN_ROWS and units.max() > 0:
        if context.times is None:
            is_validation = _random_units(units, strata, fraction, context.seed)
        else:
            is_validation = _latest_units(units, context.times, fraction)
    if strata is not None:  # a model cannot be validated on a class that it never saw
        is_unseen = ~np.isin(strata, strata[~is_validation])
        is_validation &= ~np.isin(units, units[is_unseen])
    if not is_validation.any() or is_validation.all():
        size = count(n_rows, "row")
        if context.groups is not None:
            size += f" in {count(int(units.max()) + 1, 'group')}"
        raise ValueError(f"its training fold of {size} is too small to spare validation rows. {NO_VALIDATION_ADVICE}")
    return np.flatnonzero(~is_validation), np.flatnonzero(is_validation)


def _strata(y: Array, context: FitContext) -> Array | None:
    if context.task == "classification":
        return pd.factorize(np.asarray(y), sort=True)[0]
    return None


def _random_units(units: Array, strata: Array | None, fraction: float, seed: int) -> Array:
    """A share of the units of each stratum. A unit counts for the rarest class in it."""
    n_units = units.max() + 1
    unit_strata = np.zeros(n_units, int)
    if strata is not None:
        rarity = np.argsort(np.argsort(-np.bincount(strata), kind="stable"))
        np.maximum.at(unit_strata, units, rarity[strata])
    shuffled = np.random.default_rng(seed).permutation(n_units)
    is_chosen = np.zeros(n_units, bool)
    for stratum in np.unique(unit_strata):
        candidates = shuffled[unit_strata[shuffled] == stratum]
        n_chosen = min(max(1, round(fraction * len(candidates))), len(candidates) - 1)
        is_chosen[candidates[:n_chosen]] = True
    if not is_chosen.any():  # each unit is alone in its stratum
        is_chosen[unit_strata.argmin()] = True
    return is_chosen[units]


def _latest_units(units: Array, times: Array, fraction: float) -> Array:
    """The units that end last. Those that end at the same time stay together."""
    ends = pd.Series(times).groupby(units).transform("max").to_numpy()
    n_chosen = max(1, round(fraction * len(ends)))
    return (ends >= np.sort(ends)[-n_chosen]) & (ends > ends.min())


def check_listed_splits(estimator: Any, n_rows: int) -> None:
    """Positions in the whole table mean nothing in a training fold."""
    cv = getattr(estimator, "cv", None)
    if isinstance(cv, list | tuple) and any(np.max(rows, initial=0) >= n_rows for split in cv for rows in split):
        raise ValueError(
            f"the cv of its {type(estimator).__name__} lists rows beyond the {n_rows:,} of a training fold. "
            + OWN_CV_ADVICE
        )


def own_splits(cv: Any, y: Array, context: FitContext) -> list[Split]:
    """A member's own `cv` as seeded splits that keep groups whole."""
    groups = context.groups
    if isinstance(cv, float):
        return [validation_split(y, context, cv)]
    if groups is not None and len(pd.unique(groups)) < 2:
        raise ValueError("its own folds must keep groups whole, but its training rows are all in one group")
    if hasattr(cv, "split"):
        assert groups is not None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            splits = list(cv.split(np.zeros(len(y)), y, groups))
        codes = pd.factorize(groups)[0]
        purged = [(train[~np.isin(codes[train], codes[test])], test) for train, test in splits]
        if all(len(kept) == len(train) for (kept, _), (train, _) in zip(purged, splits)):
            return splits
        runs_forward = all(train.max() < test.min() for train, test in splits)
        if runs_forward and all(len(kept) for kept, _ in purged):
            return purged
        cv = max(2, len(splits))
    folds = assign_folds(cv, len(y), _strata(y, context), groups, context.seed)
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]
