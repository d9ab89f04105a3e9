"""What every sampler must do."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._checks.results import Broken, Findings, repickled, require_untouched, snapshot
from ensemblekit._plugins.traits import TASKS
from ensemblekit._samplers.protocol import Sample, Sampler
from ensemblekit._utils.arrays import Array

SEEDS = range(5)
PROMISES = {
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


@dataclass(frozen=True)
class Trial:
    """A sampler on made-up data."""

    sampler: Sampler
    X: Any
    y: Array
    n_classes: int
    groups: Array | None

    @classmethod
    def made_up(cls, sampler: Sampler, n_classes: int, rows: int = 60, columns: int = 7) -> "Trial":
        rng = np.random.default_rng(0)
        y = rng.choice(["a", "b", "c"][:n_classes], rows) if n_classes else rng.normal(size=rows)
        groups = np.arange(rows) // 3 if sampler._needs_groups else None
        return cls(sampler, rng.normal(size=(rows, columns)), y, n_classes, groups)

    @property
    def task(self) -> str:
        return "classification" if self.n_classes else "regression"

    def __str__(self) -> str:
        target = f"{self.n_classes} classes" if self.n_classes else "a numeric target"
        kind = "a DataFrame" if isinstance(self.X, pd.DataFrame) else "an array"
        return f"{kind} of {len(self.X)} rows and {self.X.shape[1]} columns, and {target}"

    def inputs(self) -> dict[str, Any]:
        given = {"X": self.X, "y": self.y, "groups": self.groups, "sample_weight": 1.0 + np.arange(len(self.y)) % 3}
        return snapshot(given)

    def draw(self, seed: int = 0, inputs: dict[str, Any] | None = None) -> Sample:
        return self.sampler.draw(rng=np.random.default_rng(seed), n_classes=self.n_classes, **inputs or self.inputs())

    def draws(self) -> list[Sample]:
        return [self.draw(seed) for seed in SEEDS]


def check_sampler(plugin: Any, **params: Any) -> Findings:
    """Try a sampler on small made-up data, and say in plain words what it gets wrong.

    It takes and returns what `check_combiner` does. A sample may depend on all of the training rows.

    Examples
    --------
    >>> check_sampler("subspace", size=2).passed
    True
    >>> list(check_sampler(lambda X, y, rng: Sample(rows=np.random.randint(len(y), size=20))).failures)
    ['repeatable']
    """
    sampler = Sampler(plugin, **params)
    findings = Findings(f"The sampler {sampler.name!r}", PROMISES)
    for task in set(TASKS) - set(sampler._tasks):
        findings.skipped[task] = "It is not meant for this task."
    trials = [trial for n in (2, 3, 0) if (trial := Trial.made_up(sampler, n)).task in sampler._tasks]
    working = [trial for trial in trials if findings.run(trial.task, str(trial), trial.draws)]
    if not working:
        findings.skip_the_rest()
        return findings
    for trial in working:
        frame = pd.DataFrame(trial.X, 1000 + np.arange(len(trial.y))[::-1]).add_prefix("x")
        for other in (Trial.made_up(sampler, trial.n_classes, 24, 31), replace(trial, X=frame)):
            if findings.run("shape", str(other), other.draws):
                findings.run("input", str(other), _input, other)
        for check, test in TESTS.items():
            if "repeatable" in findings.failures and check in ("member order", "pickle"):
                findings.skipped[check] = "It must first be repeatable."
            else:
                findings.run(check, str(trial), test, trial)
    samples = working[0].draws()
    if all(_same(samples[0], sample) for sample in samples):
        findings.notes.append("Every member gets the same sample. Draw from `rng` to make them differ.")
    if all(sample._counts(len(working[0].y)).all() for sample in samples):
        findings.notes.append('It leaves no row out, so it cannot serve cv="oob".')
    return findings


def _same(first: Sample, second: Sample) -> bool:
    return all(np.array_equal(getattr(first, part), getattr(second, part)) for part in ("rows", "columns", "weights"))


def _finite(trial: Trial) -> None:
    X = trial.X.copy()
    X[:, 0] = 1
    replace(trial, X=X, y=np.full_like(trial.y, trial.y[0])).draws()


def _input(trial: Trial) -> None:
    trial.draw(inputs=(inputs := trial.inputs()))
    require_untouched(trial.inputs(), inputs)


def _repeatable(trial: Trial) -> None:
    if not all(_same(trial.draw(seed), trial.draw(seed)) for seed in SEEDS):
        raise Broken("One seed gave two samples. Take every random number from `rng`.")


def _member_order(trial: Trial) -> None:
    forward, backward = trial.draws(), [trial.draw(seed) for seed in reversed(SEEDS)][::-1]
    if not all(map(_same, forward, backward)):
        raise Broken("Its samples changed with the order in which they were drawn. Keep no state between calls.")


def _absence(trial: Trial) -> None:
    replace(trial, X=np.where(np.random.default_rng(0).random(trial.X.shape) < 0.2, np.nan, trial.X)).draws()


def _groups(trial: Trial) -> None:
    replace(trial, groups=np.arange(len(trial.y)) % 17).draws()  # the door refuses part of a group


def _pickle(trial: Trial) -> None:
    copy = repickled(trial.sampler)
    if not _same(trial.draw(), replace(trial, sampler=copy).draw()):
        raise Broken("It gave another sample after being pickled.")


TESTS: dict[str, Callable[[Trial], None]] = {
    "repeatable": _repeatable,
    "finite": _finite,
    "input": _input,
    "member order": _member_order,
    "absence": _absence,
    "groups": _groups,
    "pickle": _pickle,
}
