from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import ensemblekit as ek
from tests.support import noisy_pool, noisy_predictions

PROFILE = np.array([[0.1, 0.5, 0.4], [0, 0, 1], [0.4, 0.3, 0.4], [0.2, 0.7, 0.1], [0.1, 0.8, 0.2]])[:, None]


def normalised(supports):
    return supports / supports.sum()


def pool_of(*members, **options):
    return ek.Pool.from_predictions({f"m{number}": member for number, member in enumerate(members)}, **options)


# Each on one row, of shape (members, classes).
DEFINITIONS = {
    "mean": lambda row: row.mean(axis=0),
    "median": lambda row: np.median(row, axis=0),
    "trimmed_mean": lambda row: stats.trim_mean(row, 0.2),
    "min": lambda row: row.min(axis=0),
    "max": lambda row: row.max(axis=0),
    "product": lambda row: row.prod(axis=0),
    "geometric_mean": stats.gmean,
    "logit_mean": lambda row: expit(logit(row).mean(axis=0)),
    "borda": lambda row: (stats.rankdata(row, axis=1) - 1).sum(axis=0),
    "vote": lambda row: np.bincount(row.argmax(axis=1), minlength=row.shape[1]),
}


@pytest.mark.parametrize("name", DEFINITIONS)
@pytest.mark.parametrize(("n_classes", "absent"), [(2, 0), (3, 0.3), (70, 0.3)])
def test_each_rule_is_its_definition_over_the_members_present(name, n_classes, absent):
    predictions, _ = noisy_predictions(n_classes, 8, 20, absent)
    rows = np.stack(list(predictions.values()), axis=1)
    expected = [normalised(DEFINITIONS[name](row[~np.isnan(row[:, 0])])) for row in rows]
    assert_allclose(ek.blend(ek.Pool.from_predictions(predictions), name).predict_proba(), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["mean", "median", "trimmed_mean", "min", "max", "geometric_mean", "logit_mean"])
def test_rules_on_numbers(name):
    values = np.random.default_rng(0).random((10, 20))
    values[values < 0.2] = np.nan
    expected = [DEFINITIONS[name](row[~np.isnan(row)]) for row in values.T]
    assert_allclose(ek.blend(pool_of(*values, task="regression"), name).predict(), expected)


@pytest.mark.parametrize(("name", "winner"), [("mean", 1), ("min", 2), ("max", 2), ("median", 1), ("product", 2)])
def test_kunchevas_profile(name, winner):
    assert ek.combiners[name](PROFILE).argmax() == winner


@pytest.mark.parametrize("name", ["mean", "median", "geometric_mean", "logit_mean", "borda", "vote", "rank_mean"])
@given(copies=st.lists(st.integers(1, 3), min_size=4, max_size=4))
def test_a_whole_weight_is_that_many_copies(name, copies):
    values = noisy_pool(3, rows=12)._predictions.supports().round(1)  # with ties
    rule = ek.combiners[name]
    assert_allclose(rule(values, weights=np.array(copies) / sum(copies)), rule(values.repeat(copies, axis=0)))


def test_product_weights_are_exponents():
    values = np.array([[[0.8, 0.2]], [[0.4, 0.6]]])
    expected = normalised(values[0] ** 1.5 * values[1] ** 0.5)
    assert_allclose(ek.blend(pool_of(*values), "product", weights=[3, 1]).predict_proba(), expected)


def test_trimming_cuts_a_share_of_the_weight():
    # A quarter of 8 goes from each end: all of 0, half of 10's 2, all of 40 and 1 of 20's 4.
    pool = pool_of([0.0], [10.0], [20.0], [40.0], task="regression")
    assert ek.blend(pool, "trimmed_mean", trim=0.25, weights=[1, 2, 4, 1]).predict()[0] == pytest.approx(17.5)


@pytest.mark.parametrize("weights", [None, np.array([1.0, 0, 2, 0.5])])
def test_the_mean_of_labels_is_that_of_their_one_hot_rows(weights):
    rng = np.random.default_rng(0)
    present = rng.random((4, 200)) < 0.5
    present[1] = True  # on some rows it is alone, and has no weight
    codes = np.where(present, rng.integers(3, size=(4, 200)), -1)
    one_hot = np.where(present[..., None], np.eye(3)[codes], np.nan)
    mean = ek.combiners["mean"]
    assert_allclose(mean(codes, weights, present, n_classes=3), mean(one_hot, weights, present))


def test_an_even_mean_of_whole_numbers_is_exact():
    assert ek.blend(pool_of([7], [4], [4], task="regression"), "mean").predict()[0] == 5


@pytest.mark.parametrize(
    ("voters", "expected"),
    [
        (["1111111100", "1111111100", "1011111100"], "1111111100"),
        (["1111111100", "0111011101", "1000101111"], "1111111101"),
    ],
)
def test_votes_on_ten_ones(voters, expected):
    pool = pool_of(*([int(digit) for digit in voter] for voter in voters), y=[1] * 10)
    assert "".join(map(str, ek.blend(pool, "vote").predict())) == expected


def test_eleven_independent_voters():
    wrong = np.array(list(product([0, 1], repeat=11)))
    chances = np.where(wrong, 0.25, 0.75).prod(axis=1)
    outcomes = ek.blend(pool_of(*wrong.T, task="classification"), "vote").predict()
    assert chances @ outcomes == pytest.approx(0.034328, abs=1e-6)


def test_a_weighted_mean_and_vote_can_differ():
    pool, weights = pool_of([[0.9, 0.1]], [[0.8, 0.2]], [[0.4, 0.6]]), [0.2, 0.2, 0.6]
    assert_allclose(ek.blend(pool, "mean", weights=weights).predict_proba(), [[0.58, 0.42]])
    assert ek.blend(pool, "vote", weights=weights).predict()[0] == 1


@pytest.mark.parametrize(("n_members", "n_classes"), [(4, 3), (300, 2), (5, 200)])
@pytest.mark.parametrize("weighted", [False, True])
def test_votes_on_labels_are_plain_counts(n_members, n_classes, weighted):
    rng = np.random.default_rng(0)
    labels = rng.integers(-1, n_classes, size=(n_members, 40))
    labels[:, 0], labels[0] = 1, np.abs(labels[0])
    weights = rng.random(n_members) if weighted else np.ones(n_members)
    expected = np.array([normalised(np.bincount(row + 1, weights, n_classes + 1)[1:]) for row in labels.T])
    blend = ek.blend(pool_of(*np.where(labels < 0, np.nan, labels), classes=range(n_classes)), "vote", weights=weights)
    assert_allclose(blend.predict_proba(), expected)
    assert blend.predict().tolist() == expected.argmax(axis=1).tolist()


@pytest.mark.parametrize("name", ["vote", "borda"])
def test_a_tie_goes_to_the_highest_mean_probability_in_any_order(name):
    for members in permutations([[0.45, 0.1], [0.9, 0.55]]):
        assert ek.blend(pool_of(*members, task="classification"), name).predict().tolist() == [1, 0]


@pytest.mark.parametrize("name", DEFINITIONS)
def test_a_tie_of_labels_goes_to_the_first_class_in_any_order(name):
    assert ek.blend(pool_of(["cat", "dog"], ["dog", "cat"]), name).predict().tolist() == ["cat", "cat"]


@pytest.mark.parametrize("name", ["product", "geometric_mean", "logit_mean"])
def test_a_zero_for_every_class_leaves_the_other_evidence(name):
    blend = ek.blend(pool_of([[1.0, 0.0]], [[0.0, 1.0]], [[0.2, 0.8]]), name)
    assert blend.predict_proba().iloc[0, 1] == pytest.approx(0.8 if name == "product" else expit(np.log(4) / 3))


@pytest.mark.parametrize("name", ["product", "geometric_mean", "logit_mean", "dempster_shafer", "naive_bayes"])
def test_900_members_do_not_underflow(name):
    y = np.arange(50) % 5
    rng = np.random.default_rng(0)
    members = [rng.dirichlet(np.ones(5), 50) * 0.7 + 0.3 * np.eye(5)[y] for _ in range(900)]
    assert ek.blend(pool_of(*members, y=y), name).predict().tolist() == y.tolist()


def test_the_geometric_mean_of_numbers_has_no_floor():
    pool = pool_of([0.0, 1e-30], [5.0, 1e-20], task="regression")
    assert_allclose(ek.blend(pool, "geometric_mean").predict(), [0, 1e-25])


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("geometric_mean", {}, "not negative, but member number 2 predicts -3"),
        ("logit_mean", {}, "from 0 to 1, but member number 2"),
        ("trimmed_mean", {"trim": 0.5}, "below 0.5"),
        ("product", {}, "is for classification"),
        ("median", {"weights": [1, -1]}, "negative"),
        ("median", {"weights": [0, 0]}, "all zero"),
        ("median", {"weights": [1]}, "1 weights for 2 members"),
        ("rank_mean", {"weights": {"m0": 1, "other": 1}}, "other"),
        ("rank_mean", {"metric": "rmse"}, "gives scores"),
    ],
)
def test_refusals(name, params, message):
    with pytest.raises(ValueError, match=message):
        ek.blend(pool_of([0.5], [-3.0], task="regression"), name, **params).predict()
