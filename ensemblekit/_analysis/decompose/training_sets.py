"""Training sets, and every member's predictions of the same test rows after fitting on each."""

from collections.abc import Iterator
from contextlib import suppress
from inspect import isroutine
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import cpu_count, effective_n_jobs
from sklearn.utils.parallel import delayed

from ensemblekit._data.frames import copy_table, take_rows
from ensemblekit._fitting.member import Job, Output
from ensemblekit._fitting.scheduler import MemberError
from ensemblekit._members.context import FitContext
from ensemblekit._members.inspection import get_params_of
from ensemblekit._members.model import fit_model
from ensemblekit._members.parts import unfitted_copy
from ensemblekit._members.seeding import seeded, seeds_of
from ensemblekit._samplers.protocol import Sampler
from ensemblekit._utils.arrays import Array, take
from ensemblekit._utils.interrupts import stoppable
from ensemblekit._utils.parallel import streaming
from ensemblekit._utils.progress import progress

MIN_DISTINCT_ROWS = 20  # for shared rows to show that a training set holds test rows


class TrainingSet(NamedTuple):
    X: Any
    y: Array
    sample_weight: Array | None = None
    groups: Array | None = None

    def subset(self, rows: Array) -> "TrainingSet":
        return TrainingSet(
            take_rows(self.X, rows), self.y[rows], take(self.sample_weight, rows), take(self.groups, rows)
        )


def resampled_sets(job: Job, sampler: Any, rounds: int) -> Iterator[TrainingSet]:
    """Samples of the last split's training rows."""
    train_rows, _ = job.splits.pairs[-1]
    data = TrainingSet(job.X, job.y, job.sample_weight, job.groups).subset(train_rows)
    if sampler is None:
        sampler = "block" if job.splits.ordered else "bootstrap"
    sampler = Sampler(sampler)
    rng = np.random.default_rng(job.seed)
    for _ in range(rounds):
        sample = sampler.draw(data.X, data.y, rng, data.groups, data.sample_weight, job.n_classes)
        if sample.columns is not None:
            raise ValueError(
                f"Here the sampler makes training sets, so it must draw rows only, but {sampler.name!r} draws columns. "
                "To study it, give it to ek.bag and decompose those members."
            )
        drawn = data
        if sample.rows is not None:
            drawn = data.subset(sample.rows)
        if sample.weights is not None:
            row_weights = 1 if drawn.sample_weight is None else drawn.sample_weight
            drawn = drawn._replace(sample_weight=row_weights * sample.weights)
        yield drawn


def check_no_test_rows(sets: list[TrainingSet], test: TrainingSet) -> None:
    """Refuse a training set that is drawn from the test rows, or holds them all."""
    test_hashes = _row_hashes(test)
    if len(np.unique(test_hashes)) < max(0.9 * len(test_hashes), MIN_DISTINCT_ROWS):
        return  # rows repeat naturally in such data, so shared ones prove nothing
    for number, hashes in enumerate(map(_row_hashes, sets)):
        if len(hashes) and (np.isin(hashes, test_hashes).all() or np.isin(test_hashes, hashes).all()):
            raise ValueError(
                f"Training set {number} shares its rows with X and y, which are the test rows, so the loss would be "
                "too low. Give other rows as X and y, or leave out training_sets to have test rows set aside."
            )


def _row_hashes(data: TrainingSet) -> Array:
    """A hash of each row with its target; empty if X is not a plain table."""
    with suppress(TypeError):  # cells that cannot be hashed
        if isinstance(data.X, pd.DataFrame | np.ndarray) and data.X.ndim == 2:
            return pd.util.hash_pandas_object(pd.DataFrame(data.X).set_axis(pd.Index(data.y))).to_numpy()
    return np.empty(0, np.uint64)


def differ_only_in_seeds(a: Any, b: Any) -> bool:
    """Whether two estimators, or two values of their parameters, are the same but for `random_state`."""
    if a is b:
        return True
    if type(a) is not type(b) or isinstance(a, type) or isroutine(a):
        return False
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(differ_only_in_seeds(a[key], b[key]) for key in a if key != "random_state")
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(differ_only_in_seeds, a, b))
    if hasattr(a, "get_params"):
        return differ_only_in_seeds(a.get_params(deep=False), b.get_params(deep=False))
    if hasattr(a, "equals"):
        return bool(a.equals(b))
    if isinstance(a, np.ndarray):
        return np.array_equal(a, b)
    if a == b or (a != a and b != b):  # NaN does not equal itself
        return True
    return bool(getattr(a, "__dict__", None)) and differ_only_in_seeds(vars(a), vars(b))


def unseeded(estimator: Any) -> Any:
    """A clone with every seed set to None."""
    estimator = unfitted_copy(estimator)
    parameters = get_params_of(estimator)
    seeds = [key for key, value in seeds_of(estimator, parameters).items() if value is not None]
    if not seeds:
        return estimator
    return estimator.set_params(**dict.fromkeys(seeds))


def predictions_by_round(
    estimators: dict[str, Any], sets: Iterator[TrainingSet], rounds: int, X: Any, classes: Array | None, job: Job
) -> Iterator[list[Output]]:
    """For each training set in turn, each member's output for X."""
    n_workers = min(effective_n_jobs(job.n_jobs), rounds)
    threads = None
    if n_workers > 1:
        threads = max(1, cpu_count() // n_workers)
    calls = (
        delayed(_fit_and_predict)(estimators, data, X, classes, job.seed, number, threads)
        for number, data in enumerate(sets)
    )
    return progress(streaming(job.n_jobs, "generator")(calls), rounds, "Training sets")


def _fit_and_predict(
    estimators: dict[str, Any],
    data: TrainingSet,
    X: Any,
    classes: Array | None,
    seed: int,
    number: int,
    threads: int | None,
) -> list[Output]:
    outputs = []
    for name, estimator in estimators.items():
        # With the same seed in every round, the effect of that seed would count as bias.
        estimator = seeded(estimator, seed, f"{name} {number}")
        context = FitContext(data.sample_weight, data.groups, seed=seed, threads=threads)
        try:
            with stoppable():
                model = fit_model(estimator, copy_table(data.X), data.y.copy(), classes, context)
            outputs.append(model.predict(X))
        except Exception as error:
            raise MemberError(
                f"Member {name!r} failed on training set {number}: {type(error).__name__}: {error}\n"
                "Mend it or leave it out."
            ) from error
    return outputs
