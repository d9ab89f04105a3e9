"""Training sets, and every member's predictions of the same test rows after fitting on each."""

from collections.abc import Iterator
from contextlib import suppress
from inspect import isroutine
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import cpu_count, effective_n_jobs
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed

from ensemblekit._data.frames import take_rows
from ensemblekit._fitting.member import Job
from ensemblekit._fitting.scheduler import MemberError
from ensemblekit._members.inspection import parameters_in
from ensemblekit._members.model import fit_model
from ensemblekit._members.seeding import seeded
from ensemblekit._samplers.protocol import Sampler
from ensemblekit._utils.arrays import Array, take
from ensemblekit._utils.progress import progress

FEWEST_ROWS = 20


class TrainingSet(NamedTuple):
    X: Any
    y: Array
    sample_weight: Array | None = None
    groups: Array | None = None

    def rows(self, rows: Array) -> "TrainingSet":
        return TrainingSet(
            take_rows(self.X, rows), self.y[rows], take(self.sample_weight, rows), take(self.groups, rows)
        )


def resampled(job: Job, sampler: Any, rounds: int) -> Iterator[TrainingSet]:
    """Samples of the last split's training rows."""
    whole = TrainingSet(job.X, job.y, job.sample_weight, job.groups).rows(job.splits.pairs[-1][0])
    sampler = Sampler(("block" if job.splits.ordered else "bootstrap") if sampler is None else sampler)
    rng = np.random.default_rng(job.seed)
    for _ in range(rounds):
        sample = sampler.draw(whole.X, whole.y, rng, whole.groups, whole.sample_weight, job.n_classes)
        if sample.columns is not None:
            raise ValueError(
                f"Here the sampler makes training sets, so it must draw rows only, but {sampler.name!r} draws columns. "
                "To study it, give it to ek.bag and decompose those members."
            )
        drawn = whole if sample.rows is None else whole.rows(sample.rows)
        if sample.weights is not None:
            own = 1 if drawn.sample_weight is None else drawn.sample_weight
            drawn = drawn._replace(sample_weight=own * sample.weights)
        yield drawn


def refuse_test_rows(sets: list[TrainingSet], test: TrainingSet) -> None:
    """Refuse a set that is drawn from the test rows, or holds them all. Rows that repeat by nature prove nothing."""
    tested = _row_hashes(test)
    if len(np.unique(tested)) < max(0.9 * len(tested), FEWEST_ROWS):
        return
    for number, rows in enumerate(map(_row_hashes, sets)):
        if len(rows) and (np.isin(rows, tested).all() or np.isin(tested, rows).all()):
            raise ValueError(
                f"Training set {number} shares its rows with X and y, which are the test rows, so the loss would be "
                "too low. Give other rows as X and y, or leave out training_sets to have test rows set aside."
            )


def _row_hashes(data: TrainingSet) -> Array:
    """A number for each row with its target; none if X is not a plain table."""
    with suppress(TypeError):  # cells that cannot be hashed
        if isinstance(data.X, pd.DataFrame | np.ndarray) and data.X.ndim == 2:
            return pd.util.hash_pandas_object(pd.DataFrame(data.X).set_axis(pd.Index(data.y))).to_numpy()
    return np.empty(0, np.uint64)


def differ_only_in_seeds(a: Any, b: Any) -> bool:
    """Whether two estimators, or two values of their parameters, are the same but for `random_state`."""
    if a is b or type(a) is not type(b) or isinstance(a, type) or isroutine(a):
        return a is b
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(k == "random_state" or differ_only_in_seeds(a[k], b[k]) for k in a)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(differ_only_in_seeds, a, b))
    if hasattr(a, "get_params"):
        return differ_only_in_seeds(a.get_params(deep=False), b.get_params(deep=False))
    if hasattr(a, "equals"):
        return bool(a.equals(b))
    if isinstance(a, np.ndarray):
        return np.array_equal(a, b)
    return (
        bool(a == b)
        or (a != a and b != b)
        or (bool(getattr(a, "__dict__", None)) and differ_only_in_seeds(vars(a), vars(b)))
    )


def unseeded(estimator: Any) -> Any:
    estimator = clone(estimator, safe=False)
    parameters = parameters_in(estimator)
    seeds = [key for key, value in parameters.items() if key.endswith("random_state") and value is not None]
    return estimator.set_params(**dict.fromkeys(seeds)) if seeds else estimator


def predictions_by_round(
    estimators: dict[str, Any], sets: Iterator[TrainingSet], rounds: int, X: Any, classes: Array | None, job: Job
) -> Iterator[list[Array]]:
    """For each training set in turn, each member's column for X."""
    workers = min(effective_n_jobs(job.n_jobs), rounds)
    threads = max(1, cpu_count() // workers) if workers > 1 else None
    calls = (delayed(_one_round)(estimators, data, X, classes, job.seed, n, threads) for n, data in enumerate(sets))
    return progress(Parallel(job.n_jobs, return_as="generator")(calls), rounds, "Training sets")


def _one_round(
    estimators: dict[str, Any],
    data: TrainingSet,
    X: Any,
    classes: Array | None,
    seed: int,
    number: int,
    threads: int | None,
) -> list[Array]:
    columns = []
    for name, estimator in estimators.items():
        # A seed shared between rounds would pass its luck off as bias.
        estimator = seeded(estimator, seed, f"{name} {number}")
        try:
            model = fit_model(estimator, data.X, data.y, classes, data.sample_weight, data.groups, threads)
            columns.append(model.predict(X)[0])
        except Exception as error:
            raise MemberError(
                f"Member {name!r} failed on training set {number}: {type(error).__name__}: {error}\n"
                "Mend it or leave it out."
            ) from error
    return columns
