"""What every combiner must do."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ensemblekit._checks.results import Broken, Findings, repickled, require_untouched, snapshot
from ensemblekit._checks.synthetic_pools import ROWS, Problem
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._combiners.protocol import FittedCombiner
from ensemblekit._plugins.errors import PluginError
from ensemblekit._plugins.traits import TASKS
from ensemblekit._utils.arrays import ALL, Array, Rows

PROMISES = {
    "classification": "It runs on probabilities of two and of three classes, and on labels.",
    "regression": "It runs on numbers.",
    "shape": "It gives one answer for each row, with members, rows and classes all different in number.",
    "finite": "It gives no NaN or infinity, even with perfect, constant, duplicated or single members.",
    "input": "It leaves the arrays that it is given as they were.",
    "repeatable": "The same input gives the same answers.",
    "member order": "The order of the members does not matter.",
    "other rows": "A row's answer does not depend on the rows that come with it.",
    "absence": "It answers from whichever members are present.",
    "pickle": "It can go to a worker or into a file.",
}


def check_combiner(plugin: Any, **params: Any) -> Findings:
    """Try a combiner on small made-up pools, and say in plain words what it gets wrong.

    Parameters
    ----------
    plugin
        A registered name, a function, a class or a `Combiner`.
    **params
        The plugin's parameters.

    Returns
    -------
    Findings
        Prints a line for each check, and is true if none failed. `failures` has the reasons, by check.

    Examples
    --------
    >>> check_combiner("median").passed
    True
    >>> list(check_combiner(lambda predictions: predictions[0]).failures)
    ['member order']
    """
    combiner = Combiner(plugin, **params)
    findings = Findings(f"The combiner {combiner.name!r}", PROMISES)
    for task in set(TASKS) - set(combiner._traits.tasks):
        findings.skipped[task] = "It is not meant for this task."
    problems = [Problem.made_up(3), Problem.made_up(2), Problem.made_up(3, labels=True), Problem.made_up(0)]
    trials = [Trial(combiner, problem) for problem in problems if problem.task in combiner._traits.tasks]
    working = [t for t in trials if findings.run(t.problem.task, t.problem.description, t.answer)]
    for trial in working:
        for check, test in TESTS.items():
            # Answers that differ by themselves cannot be compared.
            if "repeatable" in findings.failures and check in ("member order", "other rows", "absence", "pickle"):
                findings.skipped[check] = "It must first be repeatable."
            elif check not in findings.failures:
                findings.run(check, trial.problem.description, test, trial)
    for check in findings.failures:
        findings.skipped.pop(check, None)
    if not working:
        findings.skip_the_rest()
    elif {trial.problem.task for trial in working} != set(combiner._traits.tasks):
        findings.notes.append(f'If it is for one task, register it with tasks="{working[0].problem.task}".')
    return findings


class Trial:
    """A combiner on one problem. What it names, such as weights or groups, it gets."""

    def __init__(self, combiner: Combiner, problem: Problem) -> None:
        extras = {"groups": np.arange(ROWS) // 4, "sample_weight": 1.0 + np.arange(ROWS) % 3}
        wanted = {name: values for name, values in extras.items() if combiner._asks_for(name)}
        self.combiner, self.problem = combiner, replace(problem, row_metadata=problem.row_metadata | wanted)
        self._fitted: FittedCombiner | None = None

    def fit(self, problem: Problem | None = None, kind: type[Combiner] = Combiner) -> FittedCombiner:
        pool = (problem or self.problem).pool()
        weights = {name: 1 + ord(name[-1]) % 7 for name in pool.names}  # unequal, and the same in any order
        combiner = kind(self.combiner, **({"weights": weights} if self.combiner._asks_for("weights") else {}))
        return combiner._fit(pool, combiner._resolve_metric(pool))

    @property
    def fitted(self) -> FittedCombiner:
        self._fitted = self._fitted or self.fit()
        return self._fitted

    def answer(self, fitted: FittedCombiner | None = None, problem: Problem | None = None, rows: Rows = ALL) -> Array:
        """The supports or numbers, and in a last column the class decided on."""
        fitted, pool = fitted or self.fitted, (problem or self.problem).pool(rows)
        if fitted.weights is not None and not np.isfinite(fitted.weights).all():
            raise PluginError("Its `weights_` hold NaN or infinity.", "finite")
        row_metadata = {"X": pool.X, "groups": pool.groups, "sample_weight": pool.sample_weight}
        column = fitted.combine(pool._predictions, **row_metadata)
        return (
            np.column_stack([column, fitted.combine(pool._predictions, decide=True, **row_metadata)])
            if column.ndim > 1
            else column
        )

    def afresh(self, problem: Problem) -> Array:
        return self.answer(self.fit(problem), problem)


def _require_same(first: Array, second: Array, reason: str, tolerance: float = 1e-9) -> None:
    if not np.allclose(first, second, rtol=tolerance, atol=tolerance):
        raise Broken(reason)


def _finite(trial: Trial) -> None:
    for oddity, problem in trial.problem.oddities().items():
        try:
            trial.afresh(problem)
        except PluginError as error:
            raise Broken(f"Given {oddity}: {error}") from error


class _Watched(FittedCombiner):
    def call(self, function: Any, *values: Any, **inputs: Any) -> Any:
        self.settings["overwrite"] = False
        given = dict(zip(["predictions", "y"], values)) | self.settings | inputs
        before = snapshot(given)
        output = super().call(function, *values, **inputs)
        require_untouched(before, given)
        return output


class _Watching(Combiner):
    _door = _Watched


def _input(trial: Trial) -> None:
    trial.answer(trial.fit(kind=_Watching))


def _repeatable(trial: Trial) -> None:
    first = trial.answer(fitted := trial.fit())
    _require_same(first, trial.answer(fitted), "Asked twice, it gave two answers. Keep chance and state out of it.")
    _require_same(first, trial.afresh(trial.problem), "Fitted twice, it gave two answers. Seed its random numbers.")


def _member_order(trial: Trial) -> None:
    names = list(trial.problem.members)
    reason = "Its answers changed when the members were put in another order. Treat every position alike."
    columns = slice(trial.problem.n_classes) if trial.problem.n_classes else ...  # a near tie may be decided anew
    for order in (names[::-1], names[1:] + names[:1]):  # the tolerance is that of an optimiser
        _require_same(trial.answer().T[columns], trial.afresh(trial.problem.only(order)).T[columns], reason, 1e-4)


def _other_rows(trial: Trial) -> None:
    whole = trial.answer()
    reason = "A row's answer changed with the rows beside it. Learn whatever spans rows in a `fit` method."
    for rows in (np.array([7]), np.array([90, 3, 3, 41]), np.arange(ROWS)[::-2]):
        _require_same(whole[rows], trial.answer(rows=rows), reason)


def _absence(trial: Trial) -> None:
    problem, names = trial.problem, list(trial.problem.members)
    trial.afresh(problem.with_gaps())
    trial.answer(problem=problem.where(np.arange(ROWS) % len(names) == np.arange(len(names))[:, None]))
    never = problem.where(np.repeat([[name != names[-1]] for name in names], ROWS, axis=1))
    without = trial.afresh(never)
    if not hasattr(trial.fitted.rule, "fit"):
        reason = "An absent member changed its answers. Absent is not zero: combine the members present."
        _require_same(without, trial.afresh(problem.only(names[:-1])), reason)


def _pickle(trial: Trial) -> None:
    copy = repickled(trial.fitted)
    _require_same(trial.answer(), trial.answer(copy), "It gave other answers after being pickled.")


TESTS: dict[str, Callable[[Trial], None]] = {
    "repeatable": _repeatable,
    "finite": _finite,
    "input": _input,
    "member order": _member_order,
    "other rows": _other_rows,
    "absence": _absence,
    "pickle": _pickle,
}
