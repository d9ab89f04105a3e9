"""Run fits as one flat list of tasks, and keep every one that finishes."""

import os
import pickle
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np
from joblib import cpu_count, effective_n_jobs
from sklearn.utils.parallel import Parallel, delayed

from ensemblekit.columns import Array, average, scatter, take
from ensemblekit.pool.bags import times_drawn
from ensemblekit.pool.inputs import take_rows
from ensemblekit.pool.models import Model, fit_model, is_frozen
from ensemblekit.pool.splits import Splits
from ensemblekit.progress import progress

# A fit is named by the splits whose test rows it must not see: one for a fold, two for a nested fit, none for a refit.
Key = tuple[int, ...]
REFIT: Key = ()


class MemberError(ValueError, TypeError):
    """A member failed; the cause is chained. From `cross_fit` or `add`, `pool` holds the members that finished.

    It is both kinds of error that estimators raise for bad input, so a handler for the member's own catches it.
    """

    pool: Any = None


@dataclass(frozen=True, eq=False)
class Job:
    """What the members of one `cross_fit` share. `y` holds the user's own labels."""

    X: Any
    y: Array
    classes: Array | None
    groups: Array | None
    sample_weight: Array | None
    splits: Splits
    n_jobs: int | None
    seed: int

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def folds(self) -> list[Key]:
        return [(number,) for number in range(len(self.splits.pairs))]


@dataclass(frozen=True)
class Fit:
    """One fit's predictions of the rows that it did not see. A nested fit's model is not kept."""

    model: Model | None
    column: Array | None = None
    margins: Array | None = None


@dataclass(eq=False)
class Member:
    """An estimator and the fits made of it so far. Pools share members, so nothing is fitted twice."""

    name: str
    estimator: Any
    job: Job
    fits: dict[Key, Fit] = field(default_factory=dict)

    @property
    def finished(self) -> bool:
        return all(key in self.fits for key in self.job.folds)

    def assemble(self, keys: list[Key]) -> tuple[Array, Array | None]:
        """The predictions and margins of these fits, each at its own rows."""
        splits = self.job.splits
        columns = [(splits.test(key), c) for key in keys if (c := self.fits[key].column) is not None]
        margins = [(splits.test(key), m) for key in keys if (m := self.fits[key].margins) is not None]
        return scatter(columns, splits.n_rows), scatter(margins, splits.n_rows) if margins else None

    def held_out(self) -> tuple[Array, Array | None]:
        """The out-of-fold predictions and margins, averaged over repeats."""
        repeats = self.job.splits.repeats
        result = average_outputs([self.assemble([(n,) for n in repeat]) for repeat in repeats], self.job.n_classes)
        if len(repeats) == 1:  # the pool now holds these very numbers
            self.fits.update({key: Fit(self.fits[key].model) for key in self.job.folds})
        return result

    def keys_to_predict(self, refit: bool) -> list[Key]:
        """The fits that predict new rows."""
        if is_frozen(self.estimator) or self.job.splits.out_of_bag:
            return self.job.folds[:1]
        return [REFIT] if refit else self.job.folds


def average_outputs(outputs: list[tuple[Array, Array | None]], n_classes: int) -> tuple[Array, Array | None]:
    """The mean of several models' (column, margins)."""
    margins = [margin for _, margin in outputs if margin is not None]
    return average([column for column, _ in outputs], n_classes), average(margins, 0) if margins else None


def models_for(members: list[Member], refit: bool) -> dict[str, list[Model]]:
    """Each member's models for new rows, fitting those that are not there yet."""
    run_fits([(member, key) for member in members for key in member.keys_to_predict(refit)], "Refitting")
    return {m.name: [model for key in m.keys_to_predict(refit) if (model := m.fits[key].model)] for m in members}


def run_fits(wanted: Iterable[tuple[Member, Key]], description: str) -> None:
    """Make the fits that are missing. A member that fails does not stop the others; its error is raised last."""
    tasks = [(member, key) for member, key in wanted if key not in member.fits]
    if not tasks:
        return
    n_jobs = tasks[0][0].job.n_jobs
    workers = min(effective_n_jobs(n_jobs), len(tasks))
    threads = max(1, cpu_count() // workers) if workers > 1 else None
    failures: dict[str, tuple[Key, BaseException]] = {}
    calls = (
        delayed(_attempt)(number, member.estimator, member.job, key, threads, os.getpid())
        for number, (member, key) in enumerate(tasks)
        if member.name not in failures
    )
    outcomes = Parallel(n_jobs, return_as="generator_unordered")(calls)
    for number, outcome in progress(outcomes, len(tasks), description):
        member, key = tasks[number]
        if isinstance(outcome, Fit):
            member.fits[key] = outcome
        elif member.name not in failures or key < failures[member.name][0]:
            failures[member.name] = key, outcome
    if failures:
        lines = [
            f"Member {name!r} failed {_where(key)}: {type(error).__name__}: {error}"
            for name, (key, error) in list(failures.items())[:5]
        ]
        raise MemberError("\n".join([*lines, "Mend it or leave it out."])) from next(iter(failures.values()))[1]


def _where(key: Key) -> str:
    if len(key) == 2:
        return f"in the nested fit without folds {key[0]} and {key[1]}"
    return f"in fold {key[0]}" if key else "when refitted on all rows"


def _attempt(
    number: int, estimator: Any, job: Job, key: Key, threads: int | None, caller: int
) -> tuple[int, Fit | BaseException]:
    try:
        return number, _fit(estimator, job, key, threads)
    except Exception as error:
        return number, error if os.getpid() == caller else _portable(error)


def _fit(estimator: Any, job: Job, key: Key, threads: int | None) -> Fit:
    if job.splits.out_of_bag:
        model = fit_model(estimator, job.X, job.y, job.classes, job.sample_weight, job.groups, threads)
        return Fit(model, *model.predict(job.X, np.flatnonzero(times_drawn(model.estimator, job.X) == 0)))
    train, test = job.splits.train(key), job.splits.test(key)
    weights, groups = take(job.sample_weight, train), take(job.groups, train)
    model = fit_model(estimator, take_rows(job.X, train), job.y[train], job.classes, weights, groups, threads)
    if key == REFIT:
        return Fit(model)
    column, margins = model.predict(take_rows(job.X, test))
    return Fit(model if len(key) == 1 else None, column, margins)


def _portable(error: Exception) -> BaseException:
    """The error in a form that survives the way back from a worker, traceback included."""
    try:
        copy = pickle.loads(cloudpickle.dumps(error))
    except Exception:
        copy = RuntimeError(repr(error))
    copy.add_note("In the worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
    return copy
