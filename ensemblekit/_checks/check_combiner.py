"""`check_combiner`: what every combiner must do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ensemblekit._checks.results import CheckError, CheckResults, assert_unchanged, copy_arrays, pickle_round_trip
from ensemblekit._checks.synthetic_pools import N_ROWS, PoolData, make_pool_data
from ensemblekit._combiners.combiner import Combiner, CombinerLike
from ensemblekit._combiners.protocol import FittedCombiner
from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES
from ensemblekit._plugins.errors import PluginError
from ensemblekit._utils.arrays import ALL, Array, Rows

DESCRIPTIONS = {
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
NEED_REPEATABLE = ("member order", "other rows", "absence", "pickle")  # these compare the results of two runs


def check_combiner(plugin: CombinerLike, **params: object) -> CheckResults:
    """Test a combiner that you wrote, and say in plain words what it gets wrong.

    It runs the combiner on small synthetic pools, much as scikit-learn's `check_estimator` runs an estimator. The pools
    have five members, seven unnamed features, and numbers between 0 and 1. Passing says nothing about accuracy.

    Parameters
    ----------
    plugin : str, callable, estimator or Combiner
        A name from `ek.combiners`, a function, a class, or anything else that `Combiner` takes.
    **params : dict
        The plugin's parameters.

    Returns
    -------
    CheckResults
        It prints a line for each check, and is true if none failed. `failures` has the reasons by check, and
        ``to_frame()`` has all results.

    See Also
    --------
    check_sampler : Test a sampler.
    compare : Measure how accurate a combiner is.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> ek.check_combiner("median").passed
    True
    >>> def first_member(predictions):
    ...     return predictions[0]
    >>> list(ek.check_combiner(first_member).failures)
    ['member order']
    """
    combiner = Combiner(plugin, **params)
    tasks = combiner._traits.tasks
    results = CheckResults(f"The combiner {combiner.name!r}", DESCRIPTIONS)
    results._skip_other_tasks(tasks)

    working_cases = []
    for kind, n_classes in [(PROBABILITIES, 3), (PROBABILITIES, 2), (LABELS, 3), (NUMBERS, 0)]:
        data = make_pool_data(kind, n_classes)
        case = CombinerCase(combiner, data)
        if data.task in tasks and results._run(data.task, data.description, case.predict):
            working_cases.append(case)
    if not working_cases:
        results._skip_remaining()
        return results

    for case in working_cases:
        _run_checks(case, results)
    for check in results.failures:
        results.skipped.pop(check, None)
    if {case.data.task for case in working_cases} != set(tasks):
        results.notes.append(f'If it is for one task, register it with tasks="{working_cases[0].data.task}".')
    return results


def _run_checks(case: CombinerCase, results: CheckResults) -> None:
    for check, function in CHECKS.items():
        if check in NEED_REPEATABLE and "repeatable" in results.failures:
            results.skipped[check] = "It must first be repeatable."
        elif check not in results.failures:
            results._run(check, case.data.description, function, case)


class CombinerCase:
    """A combiner with the data to check it on. It gets member weights, groups and row weights if it names them."""

    def __init__(self, combiner: Combiner, data: PoolData) -> None:
        optional = {"groups": np.arange(N_ROWS) // 4, "sample_weight": 1.0 + np.arange(N_ROWS) % 3}
        named = {name: values for name, values in optional.items() if combiner._asks_for(name)}
        self.combiner = combiner
        self.data = replace(data, row_metadata=data.row_metadata | named)

    def fit(self, data: PoolData, combiner_class: type[Combiner] = Combiner) -> FittedCombiner:
        pool = data.pool()
        params = {}
        if self.combiner._asks_for("weights"):
            # They are unequal, and a member has the same one in any order.
            params["weights"] = {name: 1 + ord(name[-1]) % 7 for name in pool.names}
        combiner = combiner_class(self.combiner, **params)
        return combiner._fit(pool, combiner._resolve_metric(pool))

    @cached_property
    def fitted(self) -> FittedCombiner:
        return self.fit(self.data)

    def predict(self, rows: Rows = ALL) -> Array:
        return _predict(self.fitted, self.data, rows)

    def fit_predict(self, data: PoolData) -> Array:
        return _predict(self.fit(data), data)


def _predict(fitted: FittedCombiner, data: PoolData, rows: Rows = ALL) -> Array:
    """The numbers, or the supports with the predicted class in one more column."""
    pool = data.pool(rows)
    if fitted.weights is not None and not np.isfinite(fitted.weights).all():
        raise PluginError("Its `weights_` hold NaN or infinity.", "finite")
    row_metadata: dict[str, Any] = {"X": pool.X, "groups": pool.groups, "sample_weight": pool.sample_weight}
    column = fitted.combine(pool._predictions, **row_metadata)
    if data.kind is NUMBERS:
        return column
    codes = fitted.combine(pool._predictions, decide=True, **row_metadata)
    return np.column_stack([column, codes])


def _assert_close(first: Array, second: Array, reason: str, tolerance: float = 1e-9) -> None:
    if not np.allclose(first, second, rtol=tolerance, atol=tolerance):
        raise CheckError(reason)


def _check_repeatable(case: CombinerCase) -> None:
    fitted = case.fit(case.data)
    first = _predict(fitted, case.data)
    asked_again = _predict(fitted, case.data)
    _assert_close(first, asked_again, "Asked twice, it gave two answers. Keep chance and state out of it.")
    fitted_again = case.fit_predict(case.data)
    _assert_close(first, fitted_again, "Fitted twice, it gave two answers. Seed its random numbers.")


def _check_finite(case: CombinerCase) -> None:
    for description, data in case.data.edge_cases().items():
        try:
            case.fit_predict(data)
        except PluginError as error:
            raise CheckError(f"Given {description}: {error}") from error


class _InputCheckingFit(FittedCombiner):
    """Raises if a call to the plugin changes an argument."""

    def call(self, function: Any, *values: Any, **inputs: Any) -> Any:
        self.settings["overwrite"] = False
        arguments = dict(zip(["predictions", "y"], values)) | self.settings | inputs
        before = copy_arrays(arguments)
        output = super().call(function, *values, **inputs)
        assert_unchanged(before, arguments)
        return output


class _InputCheckingCombiner(Combiner):
    _fitted_class = _InputCheckingFit


def _check_input(case: CombinerCase) -> None:
    _predict(case.fit(case.data, _InputCheckingCombiner), case.data)


def _check_member_order(case: CombinerCase) -> None:
    names = list(case.data.members)
    reason = "Its answers changed when the members were put in another order. Treat every position alike."
    for order in (names[::-1], names[1:] + names[:1]):
        expected = case.predict()
        reordered = case.fit_predict(case.data.select(order))
        if case.data.kind is not NUMBERS:  # leave out the predicted class, which may change in a near tie
            expected = expected[:, :-1]
            reordered = reordered[:, :-1]
        _assert_close(expected, reordered, reason, tolerance=1e-4)  # an optimiser is no more exact


def _check_other_rows(case: CombinerCase) -> None:
    all_rows = case.predict()
    reason = "A row's answer changed with the rows beside it. Learn whatever spans rows in a `fit` method."
    for rows in (np.array([7]), np.array([90, 3, 3, 41]), np.arange(N_ROWS)[::-2]):
        _assert_close(all_rows[rows], case.predict(rows), reason)


def _check_absence(case: CombinerCase) -> None:
    data = case.data
    names = list(data.members)
    case.fit_predict(data.with_absences())

    one_member_a_row = np.arange(N_ROWS) % len(names) == np.arange(len(names))[:, None]
    _predict(case.fitted, data.where(one_member_a_row))

    all_but_last = np.ones((len(names), N_ROWS), bool)
    all_but_last[-1] = False
    last_absent = case.fit_predict(data.where(all_but_last))
    if not hasattr(case.fitted.rule, "fit"):
        last_left_out = case.fit_predict(data.select(names[:-1]))
        reason = "An absent member changed its answers. Absent is not zero: combine the members present."
        _assert_close(last_absent, last_left_out, reason)


def _check_pickle(case: CombinerCase) -> None:
    restored = pickle_round_trip(case.fitted)
    _assert_close(case.predict(), _predict(restored, case.data), "It gave other answers after being pickled.")


CHECKS: dict[str, Callable[[CombinerCase], None]] = {
    "repeatable": _check_repeatable,
    "finite": _check_finite,
    "input": _check_input,
    "member order": _check_member_order,
    "other rows": _check_other_rows,
    "absence": _check_absence,
    "pickle": _check_pickle,
}
