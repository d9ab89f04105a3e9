"""What may enter a pool: estimators that suit its job, and pools of the very same rows."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ensemblekit._data.frames import same_values
from ensemblekit._fitting.member import Job
from ensemblekit._members.inspection import fit_keyword, is_frozen, task_of
from ensemblekit._samplers.out_of_bag import check_out_of_bag
from ensemblekit._utils.messages import listing

if TYPE_CHECKING:
    from ensemblekit._pool.pool import Pool


def _check_names(pool: "Pool", names: Iterable[str]) -> None:
    if taken := [name for name in names if name in pool]:
        raise ValueError(
            f"The pool already has {listing(taken)}. Choose another name, or first select the members to keep with "
            "pool[[...]]."
        )


def check_members(pool: "Pool", estimators: dict[str, Any]) -> Job:
    """The job that fits these estimators for the pool, after every check that needs no fit."""
    if pool._job is None:
        raise ValueError(
            "This pool holds predictions only, so it cannot fit estimators. Cross-fit them on the same folds with "
            "ek.cross_fit(members, X, y, cv=PredefinedSplit(pool.folds)), and add that pool."
        )
    _check_names(pool, estimators)
    for name, estimator in estimators.items():
        if not (is_frozen(estimator) or len(pool._job.splits.pairs[0][0])):
            raise ValueError(
                f"This pool has only held-out rows, so there are none to train {name!r} on. Fit it on the ensemble's "
                "training rows, and add it as sklearn.frozen.FrozenEstimator(fitted)."
            )
        if task_of(estimator) not in (None, pool.task):
            raise ValueError(f"Member {name!r} is for {task_of(estimator)}, but the pool is for {pool.task}.")
        if pool.sample_weight is not None and not is_frozen(estimator) and not fit_keyword(estimator, "sample_weight"):
            raise ValueError(
                f"Member {name!r} takes no sample_weight. Leave out the member or the weights, or let it train "
                "unweighted with ek.Unweighted(estimator)."
            )
    if pool.out_of_bag:
        check_out_of_bag(estimators, pool._job.X, pool._job.y, pool.groups, pool.sample_weight)
    return pool._job


def _partition(values: np.ndarray | None) -> np.ndarray | None:
    return None if values is None else pd.factorize(values)[0]


def check_joinable(ours: "Pool", theirs: "Pool") -> None:
    """Refuse to join pools that differ in anything but their members."""
    if len(ours.index) != len(theirs.index):
        raise ValueError(f"The pools have different rows: {len(ours.index):,} and {len(theirs.index):,} of them.")
    if not ours.index.equals(theirs.index):
        raise ValueError(
            f"The pools have different rows, or the same in another order: {listing(ours.index)} and "
            f"{listing(theirs.index)}. Give both the same index."
        )
    arrange: Any = np.asarray if ours.ordered else _partition  # how folds are numbered matters only in time
    same_splits = not (ours._job and theirs._job) or ours._job.splits.equals(theirs._job.splits)
    agreements = {
        "classes": same_values(ours.classes, theirs.classes),
        "targets": same_values(ours._target, theirs._target),
        "folds": same_splits
        and ours.out_of_bag == theirs.out_of_bag
        and same_values(arrange(ours.folds), arrange(theirs.folds)),
        "time orders": ours.ordered == theirs.ordered,
        "groups": same_values(_partition(ours.groups), _partition(theirs.groups)),
        "row weights": same_values(ours.sample_weight, theirs.sample_weight),
    }
    if different := [what for what, agree in agreements.items() if not agree]:
        raise ValueError(
            f"The pools have different {' and '.join(different)}, so their predictions cannot be combined honestly. "
            "Make both with the same y, cv, groups, sample_weight and random_state, or add the estimators themselves."
        )
    _check_names(ours, theirs.names)
