"""Pools with fewer or more members: selecting some, fitting new estimators, and joining two pools."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from ensemblekit._data.frames import same_values
from ensemblekit._data.predictions import Predictions
from ensemblekit._fitting.member import UNKNOWN, Job, Member
from ensemblekit._fitting.scheduler import Task, run_fits
from ensemblekit._members.inspection import is_frozen, named_members, takes_weights
from ensemblekit._members.seeding import seeded
from ensemblekit._members.tasks import task_of
from ensemblekit._plugins.snapshot import snapshot
from ensemblekit._plugins.workers import plugins_named_in
from ensemblekit._pool.recovery import clear_recovery, keep_for_recovery
from ensemblekit._samplers.out_of_bag import check_out_of_bag
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import UnknownNameError, listing, unknown
from ensemblekit._utils.types import Members

if TYPE_CHECKING:
    from ensemblekit._pool.pool import Pool


def select_members(pool: Pool, names: str | Iterable[str]) -> Pool:
    """A pool of some members, sharing their predictions and fits."""
    if isinstance(names, int | slice):
        raise TypeError(f"Select members by name, such as pool[{pool.names[:2]!r}].")
    if isinstance(names, str):
        names = [names]
    names = list(dict.fromkeys(map(str, names)))
    if not names:
        raise ValueError(f"Select at least one member of {listing(pool.names)}.")
    for name in names:
        if name not in pool._predictions.columns:
            raise UnknownNameError(unknown("member", name, pool.names))
    members = {name: pool._members[name] for name in names if name in pool._members}
    job = next((member.job for member in members.values()), pool._job)
    X = pool.X if job is None else job.X  # the members of joined pools may have different features
    return replace(pool, _predictions=pool._predictions.select(names), _members=members, _job=job, X=X)


def add_estimators(pool: Pool, estimators: Members, refit: bool) -> Pool:
    """The pool with these estimators, cross-fitted on its splits."""
    named = named_members(estimators)
    job = _check_estimators(pool, named)
    members = _as_members(named, job)
    try:
        tasks: list[Task] = []
        for member in members:
            keys = dict.fromkeys([*job.folds, *member.keys_to_predict(refit)])
            tasks.extend((member, key) for key in keys)
        run_fits(tasks, "Fitting")
    except BaseException as error:
        clear_recovery()
        finished = [member for member in members if member.finished]
        if finished or pool.names:
            keep_for_recovery(_with_members(pool, finished), error)
        raise
    return _with_members(pool, members)


def _as_members(estimators: dict[str, Any], job: Job) -> list[Member]:
    """Seeded members that later cells cannot change. One snapshot holds all, so the data that they share stays one."""
    copies = {name: seeded(estimator, job.seed, name) for name, estimator in estimators.items()}
    given = snapshot([(name, estimator, plugins_named_in(estimator)) for name, estimator in copies.items()])
    state = None if given.complete else UNKNOWN
    return [Member(name, estimator, job, plugins=plugins, state=state) for name, estimator, plugins in given.value]


def _with_members(pool: Pool, members: list[Member]) -> Pool:
    outputs = {member.name: member.collect_out_of_fold() for member in members}
    return replace(
        pool,
        _predictions=pool._predictions.join(Predictions.of(outputs, pool._predictions.n_classes)),
        _members={**pool._members, **{member.name: member for member in members}},
        frozen=pool.frozen and all(is_frozen(member.estimator) for member in members),
    )


def _check_estimators(pool: Pool, estimators: dict[str, Any]) -> Job:
    """Run every check that needs no fit, and return the job that will fit the estimators."""
    job = pool._job
    if job is None:
        raise ValueError(
            "This pool holds predictions only, so it cannot fit estimators. Cross-fit them on the same folds with "
            "ek.cross_fit(members, X, y, cv=PredefinedSplit(pool.folds)), and add that pool."
        )
    _check_new_names(pool, estimators)
    train, _ = job.splits.pairs[0]
    for name, estimator in estimators.items():
        needs_fitting = not is_frozen(estimator)
        if needs_fitting and not len(train):
            raise ValueError(
                f"This pool has only held-out rows, so there are none to train {name!r} on. Fit it on the ensemble's "
                "training rows, and add it as sklearn.frozen.FrozenEstimator(fitted)."
            )
        if task_of(estimator) not in (None, pool.task):
            raise ValueError(f"Member {name!r} is for {task_of(estimator)}, but the pool is for {pool.task}.")
        if needs_fitting and pool.sample_weight is not None and not takes_weights(estimator):
            raise ValueError(
                f"Member {name!r} takes no sample_weight. Leave out the member or the weights, or let it train "
                "unweighted with ek.Unweighted(estimator). A function takes them by naming sample_weight."
            )
    if pool.out_of_bag:
        check_out_of_bag(estimators, job.X, job.y, pool.groups, pool.sample_weight)
    return job


def _check_new_names(pool: Pool, names: Iterable[str]) -> None:
    taken = [name for name in names if name in pool]
    if taken:
        raise ValueError(
            f"The pool already has {listing(taken)}. Choose another name, or first select the members to keep with "
            "pool[[...]]."
        )


def join_pools(left: Pool, right: Pool) -> Pool:
    """The members of two pools of the same rows. The right pool supplies the data that the left one lacks."""
    _check_joinable(left, right)
    job = left._job
    X = left.X
    if job is None:
        job = right._job
        if right.X is not None:
            X = right.X
    known_from = left._known_from
    if known_from is None:
        known_from = right._known_from
    grouped = right if right._groups_hold_copies and not left._groups_hold_copies else left
    if grouped.groups is None:
        grouped = right
    return replace(
        left,
        _predictions=left._predictions.join(right._predictions),
        _encoding=left._encoding.join(right._encoding),
        _members={**left._members, **right._members},
        frozen=left.frozen and right.frozen,
        _job=job,
        _known_from=known_from,
        groups=grouped.groups,
        _groups_hold_copies=grouped._groups_hold_copies,
        _split_note=grouped._split_note or left._split_note,
        X=X,
    )


def _check_joinable(left: Pool, right: Pool) -> None:
    """Refuse to join pools that differ in anything but their members."""
    if len(left.index) != len(right.index):
        raise ValueError(f"The pools have different rows: {len(left.index):,} and {len(right.index):,} of them.")
    if not left.index.equals(right.index):
        raise ValueError(
            f"The pools have different rows, or the same in another order: {listing(left.index)} and "
            f"{listing(right.index)}. Give both the same index."
        )
    is_same = {
        "classes": same_values(left.classes, right.classes),
        "targets": same_values(left._target, right._target),
        "folds": _same_folds(left, right),
        "time orders": left.ordered == right.ordered,
        "groups": _same_groups(left, right),
        "row weights": same_values(left.sample_weight, right.sample_weight),
    }
    different = [what for what, same in is_same.items() if not same]
    if different:
        raise ValueError(
            f"The pools have different {' and '.join(different)}, so their predictions cannot be combined honestly. "
            "Make both with the same y, cv, groups, sample_weight and random_state, or add the estimators themselves."
        )
    _check_new_names(left, right.names)


def _same_folds(left: Pool, right: Pool) -> bool:
    if left._job is not None and right._job is not None and not left._job.splits.equals(right._job.splits):
        return False
    if left.out_of_bag != right.out_of_bag:
        return False
    if left.ordered:  # the numbers of the folds matter only in time order
        return same_values(left.folds, right.folds)
    return _same_partition(left.folds, right.folds)


def _same_groups(left: Pool, right: Pool) -> bool:
    """Only a pool that has the features knows the copies, so the other's groups need only lie within its groups."""
    if left._groups_hold_copies and right._groups_hold_copies:
        return True  # other columns may show other copies, and the folds are compared as well
    for coarse, fine in ((left, right), (right, left)):
        if coarse._groups_hold_copies:
            return fine.groups is None or bool(pd.Series(coarse.groups).groupby(fine.groups).nunique().max() == 1)
    return _same_partition(left.groups, right.groups)


def _same_partition(left: Array | None, right: Array | None) -> bool:
    """Whether two labellings put the same rows together."""
    if left is None or right is None:
        return left is right
    return same_values(pd.factorize(left)[0], pd.factorize(right)[0])
