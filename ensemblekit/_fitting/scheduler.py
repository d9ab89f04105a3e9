"""Run fits as one flat list of tasks, and keep every one that finishes."""

import pickle
import sys
import traceback
import uuid
import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy
import sklearn
from joblib import cpu_count, effective_n_jobs, parallel_config
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from ensemblekit._data.frames import take_rows
from ensemblekit._fitting.fingerprint import NoFingerprint, fingerprint
from ensemblekit._fitting.member import REFIT, Fit, Job, Key, Member
from ensemblekit._members.inspection import is_frozen
from ensemblekit._members.model import Model, fit_model
from ensemblekit._plugins.pickling import PROCESS, DeferredPickle, dumps
from ensemblekit._plugins.workers import Plugins, use_plugins
from ensemblekit._samplers.out_of_bag import sample_counts
from ensemblekit._utils.arrays import take
from ensemblekit._utils.progress import progress

Task = tuple[Member, Key]


class MemberError(ValueError, TypeError):
    """A member failed; the cause is chained. From `cross_fit` or `add`, `pool` holds the members that finished.

    It is both kinds of error that estimators raise for bad input, so a handler for the member's own catches it.
    """

    pool: Any = None


def models_for(members: list[Member], refit: bool) -> dict[str, list[Model]]:
    """Each member's models for new rows, fitting those that are not there yet or were dropped."""
    run_fits([(m, key) for m in members for key in m.keys_to_predict(refit)], "Refitting", need_models=True)
    return {m.name: [model for key in m.keys_to_predict(refit) if (model := m.fits[key].model)] for m in members}


def run_fits(wanted: Iterable[Task], description: str, need_models: bool = False) -> None:
    """Make the fits that are missing. A member that fails does not stop the others; its error is raised last."""

    def keep(member: Member, key: Key, fit: Fit) -> None:
        wanted = need_models or key == REFIT or member.job.keep_models or is_frozen(member.estimator)
        member.fits[key] = replace(member.fits.get(key, fit), model=fit.model if wanted else None)

    missing = [(m, key) for m, key in wanted if key not in m.fits or (need_models and m.fits[key].model is None)]
    entries, tasks = _cache_entries(missing), []
    for member, key in missing:
        if fit := _stored(member, entries.get((member, key))):
            keep(member, key, fit)
        else:
            tasks.append((member, key))
    if not tasks:
        return
    failures: dict[str, tuple[Key, BaseException]] = {}
    with closing(_outcomes(tasks, failures)) as outcomes:  # an interrupt stops the workers at once
        for number, outcome in progress(outcomes, len(tasks), description):
            member, key = tasks[number]
            if isinstance(outcome, BaseException):
                first = failures.get(member.name, (REFIT,))[0]
                if first == REFIT or REFIT < key < first:  # the earliest fold, whichever worker is quickest
                    failures[member.name] = key, outcome
                continue
            keep(member, key, outcome if isinstance(outcome, Fit) else pickle.loads(outcome))
            if entry := entries.get((member, key)):
                _store(member, entry, outcome)
    if failures:
        lines = [
            f"Member {name!r} failed {_where(key)}: {type(error).__name__}: {error}"
            for name, (key, error) in list(failures.items())[:5]
        ]
        raise MemberError("\n".join([*lines, "Mend it or leave it out."])) from next(iter(failures.values()))[1]


def _cache_entries(tasks: list[Task]) -> dict[Task, str]:
    """The name of each fit in the cache. Code is read anew each time, as cells may have been edited since."""
    recipes = {}
    for member in dict.fromkeys(member for member, _ in tasks if member.job.cache is not None):
        setting = [sys.version, np, scipy, pd, sklearn, sklearn.get_config(), Fit]
        try:
            recipes[member] = fingerprint([member.estimator, member.plugins, member.job.fingerprint, setting])
        except NoFingerprint as error:
            _warn_uncached(member, error)
    return {(member, key): fingerprint([recipes[member], key]) for member, key in tasks if member in recipes}


def _stored(member: Member, entry: str | None) -> Fit | None:
    if entry and member.job.cache is not None and (payload := member.job.cache._read(entry)):
        with suppress(Exception):  # what no longer loads is fitted again
            return pickle.loads(payload)
    return None


def _store(member: Member, entry: str, fit: Fit | bytes) -> None:
    assert member.job.cache is not None
    try:
        payload = fit if isinstance(fit, bytes) else dumps(fit)
    except Exception as error:
        return _warn_uncached(member, error)
    member.job.cache._write(entry, payload)


def _warn_uncached(member: Member, reason: Exception) -> None:
    warnings.warn(f"Member {member.name!r} cannot be cached, so it is fitted each time: {reason}.", stacklevel=2)


def _outcomes(tasks: list[Task], failures: dict[str, Any]) -> Any:
    """A generator of each task's number and outcome, as they finish."""
    n_jobs, client = tasks[0][0].job.n_jobs, getattr(get_active_backend()[0], "client", None)
    workers = min(effective_n_jobs(n_jobs), len(tasks))
    threads = max(1, cpu_count() // workers) if workers > 1 else None
    jobs = {job: job if client is None else _on_cluster(client, job) for job in {member.job for member, _ in tasks}}
    calls = (
        delayed(_attempt)(
            number, DeferredPickle("It", member.estimator), member.plugins, jobs[member.job], key, threads, PROCESS
        )
        for number, (member, key) in enumerate(tasks)
        if member.name not in failures
    )
    return Parallel(n_jobs, return_as="generator_unordered")(calls)


def _on_cluster(client: Any, job: Job) -> Any:
    """The data, sent to Dask once. As a task's result it outlives a worker, which scattered data would not."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(pickle.loads, dumps(job), key=f"ensemblekit-data-{uuid.uuid4().hex}")


def _where(key: Key) -> str:
    if len(key) == 2:
        return f"in the nested fit without folds {key[0]} and {key[1]}"
    return f"in fold {key[0]}" if key else "when refitted on all rows"


def _attempt(
    number: int,
    estimator: DeferredPickle,
    plugins: Plugins | None,
    job: Job,
    key: Key,
    threads: int | None,
    caller: str,
) -> tuple[int, Fit | bytes | BaseException]:
    try:
        with use_plugins(plugins), _within_one_worker():
            fit = _fit(estimator.open(), job, key, threads)
        return number, fit if caller == PROCESS else dumps(fit)
    except Exception as error:
        return number, error if caller == PROCESS else _portable(error)


def _within_one_worker() -> AbstractContextManager[Any]:
    """On Dask a member's own parallel loops would go back to the cluster, and wait for the workers that they block."""
    return parallel_config("threading") if hasattr(get_active_backend()[0], "client") else nullcontext()


def _fit(estimator: Any, job: Job, key: Key, threads: int | None) -> Fit:
    if job.splits.out_of_bag:
        model = fit_model(estimator, job.X, job.y, job.classes, job.sample_weight, job.groups, threads)
        return Fit(model, *model.predict(job.X, np.flatnonzero(sample_counts(model.estimator, job.X) == 0)))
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
        copy = pickle.loads(dumps(error))
    except Exception:
        copy = RuntimeError(repr(error))
    copy.add_note("In the worker:\n" + "".join(traceback.format_tb(error.__traceback__)))
    return copy
