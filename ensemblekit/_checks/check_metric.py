"""`check_metric`: run a metric on small synthetic predictions, and report what it gets wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensemblekit._checks.results import CheckError, CheckResults, pickle_round_trip
from ensemblekit._data.outputs import LABELS, SCORES, as_supports
from ensemblekit._metrics.metric import Metric
from ensemblekit._metrics.registry import metrics
from ensemblekit._metrics.scorers import get_metric, lacks_positive
from ensemblekit._plugins.errors import PluginError
from ensemblekit._plugins.traits import TASKS
from ensemblekit._utils.arrays import Array, take

N_ROWS = 120
DESCRIPTIONS = {
    "classification": "It runs on two classes or on three.",
    "regression": "It runs on numbers.",
    "shape": "It gives one number.",
    "finite": "It gives no NaN or infinity, even for perfect predictions.",
    "direction": "Good predictions score better than poor ones, as `greater_is_better` says.",
    "input": "It leaves the arrays that it is given as they were.",
    "repeatable": "The same input gives the same score.",
    "row order": "The order of the rows does not matter.",
    "weights": "A row of weight 2 counts as two rows.",
    "declarations": "Its ranks, `bounds`, `like` and influence values are as declared.",
    "pickle": "It can go to a worker or into a file.",
}
NEED_REPEATABLE = ("row order", "weights", "declarations", "pickle")


def check_metric(metric: str | Callable[..., Any], **params: object) -> CheckResults:
    """Test a metric that you wrote, and say in plain words what it gets wrong.

    It scores synthetic predictions of positive numbers, of the classes 0 and 1, and of 0, 1 and 2. A metric of labels
    or ranks has to run on only one of these, and the notes say on which it does not.

    Parameters
    ----------
    metric : str, callable or Metric
        A name from `ek.metrics`, a registered function, or a `Metric`.
    **params : dict
        The metric's parameters.

    Returns
    -------
    CheckResults
        It prints a line for each check, and is true if none failed. `failures` has the reasons by check.

    See Also
    --------
    check_combiner : Test a combiner.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> ek.check_metric("pinball", quantile=0.9).passed
    True
    >>> @ek.metrics.register("upside_down", needs="numbers", greater_is_better=True)
    ... def upside_down(y, prediction):
    ...     return abs(y - prediction).mean()
    >>> list(ek.check_metric("upside_down").failures)
    ['direction']
    """
    if isinstance(metric, Metric):
        metric = Metric(metric._function, **(metric.params | params))
    else:
        metric = Metric(metric, **params)
    results = CheckResults(f"The metric {metric.name!r}", DESCRIPTIONS)
    results._skip_other_tasks(metric._traits.tasks)
    cases = _working_cases(metric, results)
    if not cases:
        results._skip_remaining()
        return results
    if not metric._takes_weights:
        results.skipped["weights"] = "It names no sample_weight, so a pool with row weights refuses it."
    for check, function in CHECKS.items():
        if check in NEED_REPEATABLE and "repeatable" in results.failures:
            results.skipped[check] = "It must first be repeatable."
        if check not in results.skipped:
            for case in cases:
                results._run(check, case.description, function, case)
    return results


def _working_cases(metric: Metric, results: CheckResults) -> list[MetricCase]:
    """The cases that it runs on. The others are failures only if there is none."""
    working = []
    attempts = CheckResults("", DESCRIPTIONS)
    for case in _cases(metric):
        attempt = CheckResults("", DESCRIPTIONS)
        if attempt._run(case.task, case.description, case.score):
            working.append(case)
        else:
            attempts.failures.update(attempt.failures)
            attempts.notes.append(attempt.failures[case.task])
    if not working:
        results.failures.update(attempts.failures)
        return working
    results.notes.extend(attempts.notes)
    for task in set(TASKS) - {case.task for case in working}:
        results.skipped.setdefault(task, "It does not run on this task.")
    return working


@dataclass(frozen=True)
class MetricCase:
    """A metric with a target, and columns from good to poor."""

    metric: Metric
    task: str
    description: str
    y: Array
    columns: list[Array]
    groups: Array

    def score(self, column: Array | None = None, rows: Any = slice(None), weights: Array | None = None) -> float:
        if column is None:
            column = self.columns[1]
        return self.metric(self.y[rows], column[rows], take(weights, rows), self.groups[rows])


def _cases(metric: Metric) -> Iterator[MetricCase]:
    rng = np.random.default_rng(0)
    groups = np.arange(N_ROWS) // 12
    noise_levels = (0.05, 0.6, 1, 1.5, 5)
    if "classification" in metric._traits.tasks:
        for n_classes in (2, 3):
            if lacks_positive(metric, np.arange(n_classes)):
                continue
            y = np.arange(N_ROWS) % n_classes
            columns = []
            for noise in noise_levels:
                odds = np.exp(3 * np.eye(n_classes)[y] / (1 + noise**2) + rng.normal(0, noise, (N_ROWS, n_classes)))
                columns.append(odds / odds.sum(axis=1, keepdims=True))
            bound = get_metric(metric, np.arange(n_classes))
            yield MetricCase(bound, "classification", f"{n_classes} classes", y, columns, groups)
    if "regression" in metric._traits.tasks and not lacks_positive(metric, None):
        numbers = rng.uniform(1, 6, N_ROWS)
        if metric.needs is LABELS:
            numbers = np.floor(numbers)
        columns = [numbers * np.exp(rng.normal(0, noise / 3, N_ROWS)) for noise in noise_levels]
        yield MetricCase(get_metric(metric, None, y=numbers), "regression", "numbers", numbers, columns, groups)


def _assert_equal(first: Any, second: Any, message: str) -> None:
    if not np.allclose(first, second, rtol=1e-7, atol=1e-12, equal_nan=True):
        raise CheckError(message)


def _check_finite(case: MetricCase) -> None:
    perfect = as_supports(case.y, case.metric.n_classes)
    for what, column in (("ordinary", case.columns[1]), ("perfect", perfect)):
        if not np.isfinite(case.score(column)):
            raise PluginError(f"It gave {case.score(column)} for {what} predictions.")


def _check_direction(case: MetricCase) -> None:
    good = case.score(case.columns[0])
    poor = case.score(case.columns[-1])
    if good == poor:
        advice = ""
        if case.metric.n_classes:
            advice = " The classes here are numbers from 0, so compare labels with `positive`."
        raise CheckError(f"Good and poor predictions both score {good:.4g}.{advice}")
    if (good - poor) * case.metric.sign < 0:
        raise CheckError(
            f"Good predictions score {good:.4g} and poor ones {poor:.4g}. "
            f"Register it with greater_is_better={not case.metric.greater_is_better}."
        )


def _check_input(case: MetricCase) -> None:
    metric = case.metric
    before = metric._truth(case.y), metric._predicted(case.columns[1])
    after = [array.copy() for array in before]
    inputs = metric._fixed_inputs | metric._row_inputs(N_ROWS, None, case.groups)
    metric._function(*after, **inputs)
    for name, old, new in zip(("y", "prediction"), before, after):
        _assert_equal(old, new, f"It changed `{name}` in place. Work on a copy.")


def _check_repeatable(case: MetricCase) -> None:
    _assert_equal(case.score(), case.score(), "Two calls gave different scores. Seed its random numbers.")


def _check_row_order(case: MetricCase) -> None:
    rows = np.random.default_rng(1).permutation(N_ROWS)
    _assert_equal(case.score(), case.score(rows=rows), "Shuffling the rows changed the score.")


def _check_weights(case: MetricCase) -> None:
    counts = np.random.default_rng(1).integers(1, 4, N_ROWS)
    weighted = case.score(weights=counts.astype(float))
    repeated = case.score(rows=np.repeat(np.arange(N_ROWS), counts))
    _assert_equal(weighted, repeated, f"Weighted rows score {weighted:.4g}, and repeated rows {repeated:.4g}.")


def _check_declarations(case: MetricCase) -> None:
    metric = case.metric
    scores = np.array([case.score(column) for column in case.columns])
    low, high = metric.bounds
    if scores.min() < low - 1e-9 or scores.max() > high + 1e-9:
        raise CheckError(f"It gave scores from {scores.min():.4g} to {scores.max():.4g}, outside its bounds.")
    if metric.needs is SCORES:
        _assert_equal(case.score(), case.score(case.columns[1] ** 3), "It reads more than ranks. Change its `needs`.")
    if metric._traits.like:
        _check_like(case, metric._traits.like)
    _check_influence(case)


def _check_like(case: MetricCase, name: str) -> None:
    built_in = case.metric._with(_function=metrics._built_in()[name], params={})
    shares = np.random.default_rng(2).dirichlet(np.full(len(case.columns), 0.5), 60)
    columns = np.tensordot(shares, case.columns, axes=1)
    own = np.array([case.score(column) for column in columns]) * case.metric.sign
    theirs = np.array([replace(case, metric=built_in).score(column) for column in columns]) * built_in.sign
    if ((own[:, None] > own + 1e-9) & (theirs[:, None] < theirs - 1e-9)).any():
        raise CheckError(f"It prefers other predictions than {name} does. Leave out `like`.")


def _check_influence(case: MetricCase) -> None:
    _, influence = case.metric.measure(case.y, case.columns[2], groups=case.groups)
    if influence is None or not case.metric._takes_weights:
        return
    steps = 1e-5 * np.eye(N_ROWS)
    changes = [case.score(case.columns[2], weights=1 + s) - case.score(case.columns[2], weights=1 - s) for s in steps]
    slopes = np.array(changes) / 2e-5 * N_ROWS
    if np.shape(influence()) != slopes.shape or not np.allclose(influence(), slopes, rtol=1e-3, atol=1e-5):
        raise CheckError("Its influence values are not the score's derivatives by the rows' shares of the weight.")


def _check_pickle(case: MetricCase) -> None:
    arrived = replace(case, metric=pickle_round_trip(case.metric))
    _assert_equal(case.score(), arrived.score(), "It gave another score after pickling.")


CHECKS = {
    "finite": _check_finite,
    "direction": _check_direction,
    "input": _check_input,
    "repeatable": _check_repeatable,
    "row order": _check_row_order,
    "weights": _check_weights,
    "declarations": _check_declarations,
    "pickle": _check_pickle,
}
