"""`check_sampler`: what every sampler must do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._checks.results import CheckError, CheckResults, assert_unchanged, copy_arrays, pickle_round_trip
from ensemblekit._samplers.protocol import Sample, Sampler, SamplerLike
from ensemblekit._utils.arrays import Array

SEEDS = range(5)
DESCRIPTIONS = {
    "classification": "It runs on text labels of two and of three classes.",
    "regression": "It runs on a numeric target.",
    "shape": "It gives valid positions in tall and wide arrays, and in a DataFrame with its own index.",
    "finite": "Its weights are finite, even with a constant column and a target of one value.",
    "input": "It leaves the data as they were.",
    "repeatable": "The same generator gives the same sample.",
    "member order": "A member's sample does not depend on those drawn before it.",
    "absence": "It copes with missing values in X.",
    "groups": "With groups, whole groups are drawn.",
    "pickle": "It can go to a worker or into a file.",
}
NEED_REPEATABLE = ("member order", "pickle")  # these compare the results of two runs


def check_sampler(plugin: SamplerLike, **params: object) -> CheckResults:
    """Test a sampler that you wrote, and say in plain words what it gets wrong.

    A sampler draws the training rows and columns of each member in bagging. This runs it on small synthetic tables.
    Unlike a combiner's result for a row, a sample may depend on all of the training rows.

    Parameters
    ----------
    plugin : str, callable, Sampler or list of these
        A name from `ek.samplers`, a function, or anything else that `Sampler` takes.
    **params : dict
        The plugin's parameters.

    Returns
    -------
    CheckResults
        It prints a line for each check, and is true if none failed. `failures` has the reasons by check, and
        ``to_frame()`` has all results.

    See Also
    --------
    check_combiner : Test a combiner.
    bag : Make members that are fitted on samples.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> ek.check_sampler("subspace", size=2).passed
    True
    >>> def ignores_rng(X, y, rng):
    ...     return ek.Sample(rows=np.random.randint(len(y), size=20))
    >>> list(ek.check_sampler(ignores_rng).failures)
    ['repeatable']
    """
    sampler = Sampler(plugin, **params)
    results = CheckResults(f"The sampler {sampler.name!r}", DESCRIPTIONS)
    results._skip_other_tasks(sampler._tasks)

    working_cases = []
    for n_classes in (2, 3, 0):
        case = _make_case(sampler, n_classes)
        if case.task in sampler._tasks and results._run(case.task, case.description, case.samples):
            working_cases.append(case)
    if not working_cases:
        results._skip_remaining()
        return results

    for case in working_cases:
        _run_checks(case, results)
    _add_notes(working_cases[0], results)
    return results


def _run_checks(case: SamplerCase, results: CheckResults) -> None:
    wide = _make_case(case.sampler, case.n_classes, n_rows=24, n_columns=31)
    index = 1000 + np.arange(len(case.y))[::-1]
    indexed = replace(case, X=pd.DataFrame(case.X, index=index).add_prefix("x"))
    for variant in (wide, indexed):
        if results._run("shape", variant.description, variant.samples):
            results._run("input", variant.description, _check_input, variant)
    for check, function in CHECKS.items():
        if check in NEED_REPEATABLE and "repeatable" in results.failures:
            results.skipped[check] = "It must first be repeatable."
        else:
            results._run(check, case.description, function, case)


def _add_notes(case: SamplerCase, results: CheckResults) -> None:
    samples = case.samples()
    if all(_equal(samples[0], sample) for sample in samples):
        results.notes.append("Every member gets the same sample. Draw from `rng` to make them differ.")
    if all(sample._counts(len(case.y)).all() for sample in samples):
        results.notes.append('It leaves no row out, so it cannot serve cv="oob".')


@dataclass(frozen=True)
class SamplerCase:
    """A sampler with the data to check it on. `n_classes` is 0 for regression."""

    sampler: Sampler
    X: Any
    y: Array
    n_classes: int
    groups: Array | None

    @property
    def task(self) -> str:
        return "classification" if self.n_classes else "regression"

    @property
    def description(self) -> str:
        table = "an array"
        if isinstance(self.X, pd.DataFrame):
            table = "a DataFrame"
        target = "a numeric target"
        if self.n_classes:
            target = f"{self.n_classes} classes"
        n_rows, n_columns = self.X.shape
        return f"{table} of {n_rows} rows and {n_columns} columns, and {target}"

    def inputs(self) -> dict[str, Any]:
        """New copies of the data, as keywords for the sampler."""
        sample_weight = 1.0 + np.arange(len(self.y)) % 3
        return copy_arrays({"X": self.X, "y": self.y, "groups": self.groups, "sample_weight": sample_weight})

    def draw(self, seed: int = 0) -> Sample:
        return self.sampler.draw(rng=np.random.default_rng(seed), n_classes=self.n_classes, **self.inputs())

    def samples(self) -> list[Sample]:
        return [self.draw(seed) for seed in SEEDS]


def _make_case(sampler: Sampler, n_classes: int, n_rows: int = 60, n_columns: int = 7) -> SamplerCase:
    rng = np.random.default_rng(0)
    y: Array
    if n_classes:
        classes = ["a", "b", "c"][:n_classes]
        y = rng.choice(classes, n_rows)
    else:
        y = rng.normal(size=n_rows)
    X = rng.normal(size=(n_rows, n_columns))
    groups = None
    if sampler._needs_groups:
        groups = np.arange(n_rows) // 3
    return SamplerCase(sampler, X, y, n_classes, groups)


def _equal(first: Sample, second: Sample) -> bool:
    return all(np.array_equal(getattr(first, part), getattr(second, part)) for part in ("rows", "columns", "weights"))


def _check_repeatable(case: SamplerCase) -> None:
    if not all(_equal(case.draw(seed), case.draw(seed)) for seed in SEEDS):
        raise CheckError("One seed gave two samples. Take every random number from `rng`.")


def _check_finite(case: SamplerCase) -> None:
    X = case.X.copy()
    X[:, 0] = 1
    y = np.full_like(case.y, case.y[0])
    replace(case, X=X, y=y).samples()


def _check_input(case: SamplerCase) -> None:
    replace(case, sampler=_checking_input(case.sampler)).draw()


def _checking_input(sampler: Sampler) -> Sampler:
    """The sampler, raising if it changes an argument. It gets copies, so that cannot be seen from outside."""
    if isinstance(sampler.plugin, tuple):
        return Sampler([_checking_input(part) for part in sampler.plugin])

    @wraps(sampler.plugin)
    def plugin(X: Any, y: Array, rng: np.random.Generator, **inputs: Any) -> Any:
        arguments = {"X": X, "y": y, **inputs}
        before = copy_arrays(arguments)
        sample = sampler.plugin(X, y, rng, **inputs)
        assert_unchanged(before, arguments)
        return sample

    return Sampler(plugin, **sampler.params)


def _check_member_order(case: SamplerCase) -> None:
    forward = case.samples()
    backward = [case.draw(seed) for seed in reversed(SEEDS)]
    if not all(map(_equal, forward, reversed(backward))):
        raise CheckError("Its samples changed with the order in which they were drawn. Keep no state between calls.")


def _check_absence(case: SamplerCase) -> None:
    missing = np.random.default_rng(0).random(case.X.shape) < 0.2
    replace(case, X=np.where(missing, np.nan, case.X)).samples()


def _check_groups(case: SamplerCase) -> None:
    groups = np.arange(len(case.y)) % 17
    replace(case, groups=groups).samples()  # `Sampler.draw` raises if a sample splits a group


def _check_pickle(case: SamplerCase) -> None:
    restored = replace(case, sampler=pickle_round_trip(case.sampler))
    if not _equal(case.draw(), restored.draw()):
        raise CheckError("It gave another sample after being pickled.")


CHECKS: dict[str, Callable[[SamplerCase], None]] = {
    "repeatable": _check_repeatable,
    "finite": _check_finite,
    "input": _check_input,
    "member order": _check_member_order,
    "absence": _check_absence,
    "groups": _check_groups,
    "pickle": _check_pickle,
}
