import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import check_grad

import ensemblekit as ek
from ensemblekit._combiners import mixture_of_experts
from ensemblekit._combiners.feature_space import FeatureSpace
from tests.support import data, members, noisy_pool

NAMES = ["gated", "knora_u", "knora_e", "ola", "local_error"]
ROWS = 300
RNG = np.random.default_rng(0)
SIDE, NOISE = RNG.random(ROWS) < 0.5, RNG.normal(size=ROWS)
TEXT = [f"{'late parcel' if side else 'fine fit'} order {number}" for number, side in enumerate(SIDE)]
TABLES = {
    "numbers": np.column_stack([SIDE * 1e-6, NOISE * 1e6]),
    "list": [[side, "same"] for side in SIDE],
    "images": np.tile(SIDE[:, None, None], (1, 10, 10)) + RNG.normal(0, 0.1, (ROWS, 10, 10)),
    "sparse": sparse.hstack([sparse.coo_array(np.eye(2)[SIDE * 1]), sparse.random(ROWS, 200, 0.002, random_state=0)]),
    "text": TEXT,
    "sources": {"note": TEXT, "numbers": SIDE[:, None] * 1.0},
    "gaps": pd.DataFrame({"x": np.where(SIDE, np.nan, 1.0), "empty": np.nan}),
    "times": pd.DataFrame({"day": pd.to_datetime(np.where(SIDE, "2020-01-01", "2021-01-01"), utc=True)}),
    "mixed": pd.DataFrame(
        {
            "site": pd.Categorical(np.where(SIDE, "north", None)),
            "note": TEXT,
            "id": [f"id{number}" for number in range(ROWS)],
            "count": pd.array([None, 1, 1] * (ROWS // 3), "Int64"),
            "flag": pd.array([None, True] * (ROWS // 2), "boolean"),
            0: ["a", 1.5] * (ROWS // 2),
        }
    ),
}


def experts(X, task="classification"):
    """Each of two members is right on one side, and wrong on the other."""
    y = np.arange(ROWS) % 2 if task == "classification" else NOISE
    right, wrong = (0.1 + 0.8 * y, 0.9 - 0.8 * y) if task == "classification" else (y + 0.01, y + 5)
    return ek.Pool.from_predictions({"a": np.where(SIDE, right, wrong), "b": np.where(SIDE, wrong, right)}, y, X=X)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("table", TABLES)
def test_the_right_expert_is_found_on_any_table(name, table):
    pool = experts(TABLES[table])
    assert (ek.blend(pool, name).predict() == pool.y).mean() > 0.95


@pytest.mark.parametrize("name", ["gated", "local_error"])
def test_the_right_expert_is_found_for_numbers(name):
    pool = experts(TABLES["mixed"], "regression")
    assert (ek.blend(pool, name).predict() - pool.y).abs().mean() < 0.25  # the mean is off by 2.5


@pytest.mark.parametrize(
    ("name", "expected"),
    [("knora_u", [2 / 8, 3 / 8, 3 / 8]), ("knora_e", [1, 0, 0]), ("ola", [0, 0.5, 0.5])],
)
def test_worked_by_hand(name, expected):
    right = {"a": [1, 1, 0, 0, 1], "b": [0, 1, 1, 1, 0], "c": [1, 0, 1, 1, 1]}  # from the nearest row outwards
    pool = ek.Pool.from_predictions(right, [1] * 5, classes=[0, 1, 2], X=np.arange(5.0)[:, None])
    new = ek.Pool.from_predictions({"a": [0], "b": [1], "c": [2]}, classes=[0, 1, 2], X=[[-1.0]])
    assert_allclose(ek.blend(pool, name, k=4).predict_proba(new), [expected])


def test_local_error_by_hand():
    y = np.full(3, 0.5)
    pool = ek.Pool.from_predictions({"a": [1.5, -0.5, 50.5], "b": [2.5, 2.5, 0.5]}, y, X=[[0], [1], [9]])
    new = ek.Pool.from_predictions({"a": [0.0], "b": [10.0]}, task="regression", X=[[0]])
    assert ek.blend(pool, "local_error", k=2, power=2).predict(new)[0] == pytest.approx(2)


def test_neighbours_count_by_their_row_weights():
    pool = ek.Pool.from_predictions({"a": [1, 0], "b": [0, 1]}, [1, 1], X=[[0], [1]], sample_weight=[3, 1])
    assert_allclose(ek.blend(pool, "knora_u").predict_proba(pool), [[0.25, 0.75], [0.75, 0.25]])


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_gates_gradient(n_classes, monkeypatch):
    def checked(objective, start, **options):
        point = np.random.default_rng(0).normal(size=len(start))
        gaps.append(check_grad(lambda t: objective(t)[0], lambda t: objective(t)[1], point))
        return minimize(objective, start, **options)

    gaps, minimize = [], mixture_of_experts.minimize
    monkeypatch.setattr(mixture_of_experts, "minimize", checked)
    ek.blend(noisy_pool(n_classes, absent=0.2, X=TABLES["numbers"], sample_weight=NOISE**2), "gated")
    assert max(gaps) < 1e-5


@pytest.mark.parametrize("name", NAMES)
def test_a_sample_of_rows_serves_a_large_pool(name):
    pool = experts(TABLES["numbers"])
    assert (ek.blend(pool, name, max_rows=100).predict(pool) == pool.y).mean() > 0.95


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_blend_predicts_new_features(name):
    X, y = data()
    blend = ek.blend(ek.cross_fit(members(), X[:100], y[:100], cv=3), name)
    by_hand = {n: member.fit(X[:100], y[:100]).predict_proba(X[100:]) for n, member in members().items()}
    expected = blend.predict_proba(ek.Pool.from_predictions(by_hand, X=X[100:]))
    assert_allclose(pickle.loads(pickle.dumps(blend)).predict_proba(X[100:]), expected)


@pytest.mark.parametrize("name", ["knora_u", "knora_e", "ola", "local_error"])
def test_the_neighbour_search_is_neither_saved_nor_kept_from_an_earlier_fit(name):
    predictions = np.eye(2)[[[0, 0], [1, 1]]]
    present = np.ones((2, 2), bool)
    X = np.array([[0.0], [1.0]])
    y = np.array([0, 1])
    rule = ek.combiners[name](k=1)
    rule.fit(predictions, y, X, present)
    assert rule.combine(predictions, X, present).argmax(axis=1).tolist() == [0, 1]
    assert b"NearestNeighbors" not in pickle.dumps(rule)
    rule.fit(predictions, y, X[::-1], present)
    assert rule.combine(predictions, X, present).argmax(axis=1).tolist() == [1, 0]


@pytest.mark.parametrize("name", NAMES)
def test_equally_near_rows_are_the_same_alone_as_in_a_batch(name):
    X = pd.DataFrame(np.random.default_rng(0).choice(list("abc"), (ROWS, 4)))
    blend = ek.blend(pool := noisy_pool(X=X), name)
    columns = pool._predictions.columns
    for row, expected in enumerate(blend.predict_proba(pool).to_numpy()[:8]):
        alone = ek.Pool.from_predictions({n: c[[row]] for n, c in columns.items()}, X=X.iloc[[row]])
        assert_allclose(blend.predict_proba(alone), [expected])


def test_features_are_matched_by_name_and_value():
    space = FeatureSpace(pd.DataFrame({"code": pd.Categorical([1, 2]), "age": [20, 40]}))
    new = pd.DataFrame({"spare": 0, "age": [30, None, 40], "code": [2.0, np.nan, 7.0]})
    assert space(new).tolist() == [[0, 0, 1], [0, 0, 0], [1, 0, 0]]
    with pytest.raises(ValueError, match="'age' were there in training"):
        space(new[["code"]])
    with pytest.raises(ValueError, match="'age' held numbers"):
        space(new.assign(age="old"))
    with pytest.raises(ValueError, match="3 features, but the pool has 2"):
        space(np.ones((1, 3)))


@pytest.mark.parametrize("name", NAMES)
def test_without_features_the_way_out_is_named(name):
    with pytest.raises(ValueError, match="Pass X="):
        ek.blend(noisy_pool(), name)
