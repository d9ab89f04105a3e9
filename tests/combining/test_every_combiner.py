"""What must hold for each built-in combiner, on each task that it serves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import ensemblekit as ek
from ensemblekit.registry import traits_of
from tests.support import noisy_predictions

ROWS = 120  # enough for `auto` to fit all its layers
X = np.random.default_rng(0).normal(size=(ROWS, 2))
BUILT_IN = {name: plugin for name, plugin in ek.combiners.items() if name not in ek.combiners.added()}
CASES = [(name, task) for name, plugin in BUILT_IN.items() for task in traits_of(plugin).tasks]
NOT_ADDITIVE = ("geometric_mean", "logit_mean", "rank_mean")

every_case = pytest.mark.parametrize(("name", "task"), CASES)
few = settings(max_examples=5)
shapes = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 999),
        "n_members": st.integers(2, 6),
        "n_classes": st.integers(2, 4),
        "absent": st.sampled_from([0.3, 0.0]),
        "labels": st.booleans(),
    }
)


class Problem:
    def __init__(self, task, seed=0, n_members=3, n_classes=2, absent=0.0, labels=False):
        self.classes = range(n_classes) if task == "classification" else None
        self.task, n_classes = task, n_classes if self.classes else 0
        self.members, self.y = noisy_predictions(n_classes, n_members, ROWS, absent, seed)
        self.members["m0"] = noisy_predictions(n_classes, 1, ROWS, 0, seed)[0]["m0"]  # so that every row has one
        if not self.classes:  # numbers that every rule takes
            self.members, self.y = {name: expit(values) for name, values in self.members.items()}, expit(self.y)
        elif labels:
            self.members = {n: np.where(np.isnan(v[:, 0]), np.nan, v.argmax(axis=1)) for n, v in self.members.items()}

    def pool(self, rows=slice(None)):
        members = {name: values[rows] for name, values in self.members.items()}
        return ek.Pool.from_predictions(members, self.y[rows], self.classes, self.task, X=X[rows])


def assert_sound(blend, column):
    assert np.isfinite(column).all()
    assert blend.weights is None or np.isfinite(blend.weights).all()
    if column.ndim == 2 and blend.combiner.traits.output == "probabilities":
        assert column.min() >= 0
        assert_allclose(column.sum(axis=1), 1)


@every_case
@few
@given(shapes)
def test_the_order_of_members_does_not_matter(name, task, shape):
    pool = Problem(task, **shape).pool()
    forward, backward = (ek.blend(pool[names], name).column(pool)[0] for names in (pool.names, pool.names[::-1]))
    assert_allclose(forward, backward, atol=1e-4)


@every_case
@few
@given(shapes, st.lists(st.integers(0, ROWS - 1), min_size=1, max_size=4))
def test_a_row_is_sound_and_the_same_in_any_company(name, task, shape, rows):
    problem = Problem(task, **shape)
    blend = ek.blend(pool := problem.pool(), name)
    column = blend.column(pool)[0]
    assert_sound(blend, column)
    assert_allclose(blend.column(problem.pool(rows))[0], column[rows], atol=1e-9)
    assert_allclose(blend.predict(problem.pool(rows)), blend.predict(pool).iloc[rows], atol=1e-9)


@every_case
@few
@given(shapes)
def test_any_one_member_can_answer_and_none_is_nan(name, task, shape):
    problem = Problem(task, **shape | {"absent": 0.0})
    blend = ek.blend(problem.pool(), name)
    for number, (member, values) in enumerate(problem.members.items()):
        problem.members[member] = np.where(np.arange(ROWS) == number, values.T, np.nan).T
    with pytest.warns(UserWarning, match="No member is present"):
        column = blend.column(problem.pool())[0]
    assert_sound(blend, column[: shape["n_members"]])
    assert np.isnan(column[shape["n_members"] :]).all()


@every_case
@pytest.mark.parametrize("oddity", ["perfect", "constant", "duplicated", "absent", "alone", "one value"])
def test_odd_members_and_targets(name, task, oddity):
    problem = Problem(task, n_classes=3)
    first = problem.members["m0"]
    if oddity == "alone":
        problem.members = {"m0": first}
    elif oddity == "one value":
        problem.y = np.full_like(problem.y, problem.y[0])
    else:
        problem.members["odd"] = {
            "perfect": np.eye(3)[problem.y] if problem.classes else problem.y,
            "constant": np.broadcast_to(first[0], first.shape),
            "duplicated": first,
            "absent": first * np.nan,
        }[oddity]
    blend = ek.blend(pool := problem.pool(), name)
    assert_sound(blend, blend.column(pool)[0])


@pytest.mark.parametrize("name", [name for name, task in CASES if task == "regression" and name not in NOT_ADDITIVE])
def test_a_target_near_1e9_keeps_its_precision(name):
    members, y = noisy_predictions(0, rows=ROWS)

    def errors(level):
        pool = ek.Pool.from_predictions({n: values + level for n, values in members.items()}, y + level, X=X)
        return ek.blend(pool, name).predict(pool) - pool.y

    assert_allclose(errors(1e9), errors(1e4), atol=0.01)
