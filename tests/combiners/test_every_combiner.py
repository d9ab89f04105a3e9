"""What must hold for each built-in combiner, on each task that it serves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import ensemblekit as ek
from ensemblekit._checks.check_combiner import CHECKS, CombinerCase
from ensemblekit._checks.synthetic_pools import N_ROWS, make_pool_data
from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES
from tests.support import noisy_predictions

CASES = [(name, task) for name in ek.combiners for task in ek.Combiner(name)._traits.tasks]
NOT_ADDITIVE = ("geometric_mean", "logit_mean", "rank_mean")


@pytest.mark.parametrize("name", list(ek.combiners))
def test_it_passes_the_published_checks(name):
    assert ek.check_combiner(name)


@pytest.mark.parametrize(("name", "task"), CASES)
@settings(max_examples=5)
@given(st.integers(2, 4), st.booleans(), st.integers(2, 6), st.integers(0, 999), st.booleans())
def test_the_checks_hold_at_other_sizes_and_with_gaps(name, task, n_classes, labels, n_members, seed, complete):
    if task == "classification":
        data = make_pool_data(LABELS if labels else PROBABILITIES, n_classes, n_members, seed)
    else:
        data = make_pool_data(NUMBERS, 0, n_members, seed)
    case = CombinerCase(ek.Combiner(name), data if complete else data.with_absences())
    for check in ("member order", "other rows", "absence"):
        CHECKS[check](case)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_supports_sum_to_one_and_a_row_without_members_is_nan(name, task):
    data = make_pool_data(PROBABILITIES, 3) if task == "classification" else make_pool_data(NUMBERS)
    blend = ek.blend(data.pool(), name)
    with pytest.warns(UserWarning, match="No member is present"):
        column = blend._column(data.where(np.eye(5, N_ROWS, dtype=bool)).pool())[0]
    assert np.isfinite(column[:5]).all() and np.isnan(column[5:]).all()
    if column.ndim == 2 and blend.combiner._traits.output == "probabilities":
        assert column[:5].min() >= 0
        assert_allclose(column[:5].sum(axis=1), 1)


@pytest.mark.parametrize("name", [name for name, task in CASES if task == "regression" and name not in NOT_ADDITIVE])
def test_a_target_near_1e9_keeps_its_precision(name):
    members, y = noisy_predictions(0, rows=N_ROWS)
    X = np.random.default_rng(0).normal(size=(N_ROWS, 2))

    def errors(level):
        pool = ek.Pool.from_predictions({n: values + level for n, values in members.items()}, y + level, X=X)
        return ek.blend(pool, name).predict(pool) - pool.y

    assert_allclose(errors(1e9), errors(1e4), atol=0.01)
