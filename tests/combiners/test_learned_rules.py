import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.naive_bayes import CategoricalNB

import ensemblekit as ek
from tests.support import noisy_pool, noisy_predictions

TEMPLATES = np.array([[[0.6, 0.4], [0.8, 0.2], [0.5, 0.5]], [[0.3, 0.7], [0.4, 0.6], [0.1, 0.9]]])
PROFILE = np.array([[0.3, 0.7], [0.6, 0.4], [0.5, 0.5]])


def pool_of(members, y=None, **options):
    return ek.Pool.from_predictions(dict(zip("abcd", members)), y, **options)


@pytest.mark.parametrize(
    ("name", "expected"), [("decision_templates", [0.9567, 0.9333]), ("dempster_shafer", [0.5558, 0.4442])]
)
def test_kunchevas_templates(name, expected):
    blend = ek.blend(pool_of(TEMPLATES.transpose(1, 0, 2), [0, 1]), name)
    assert_allclose(blend.predict_proba(pool_of(PROFILE[:, None])), [expected], atol=1e-4)


@pytest.mark.parametrize("name", ["decision_templates", "dempster_shafer", "naive_bayes"])
def test_members_that_are_always_wrong_are_turned_round(name):
    y = np.arange(30) % 3
    assert ek.blend(pool_of([(y + 1) % 3, (y + 2) % 3], y), name).predict().tolist() == y.tolist()


def test_naive_bayes_is_scikit_learns_on_the_labels():
    pool = noisy_pool(3)
    labels = pool._predictions.codes()
    expected = CategoricalNB().fit(labels.T, pool._target).predict_proba(labels.T)
    for kind in (pool, pool_of(labels, pool._target)):
        assert_allclose(ek.blend(kind, "naive_bayes").predict_proba(kind), expected)


@pytest.mark.parametrize("name", ["decision_templates", "dempster_shafer", "naive_bayes"])
def test_an_absent_member_is_no_evidence(name):
    predictions, y = noisy_predictions(3, 3)
    without = ek.Pool.from_predictions(predictions, y)[["m0", "m1"]]
    new = ek.Pool.from_predictions(predictions | {"m2": np.full((300, 3), np.nan)})
    blend = ek.blend(ek.Pool.from_predictions(predictions, y), name)
    assert_allclose(blend.predict_proba(new), ek.blend(without, name).predict_proba(without))


@pytest.mark.parametrize("name", ["decision_templates", "dempster_shafer", "score_weighted"])
def test_a_row_weight_is_that_many_copies(name):
    predictions, y = noisy_predictions(3, rows=30)
    copies = np.arange(30) % 4
    weighted = ek.Pool.from_predictions(predictions, y, sample_weight=copies)
    repeated = pool_of([p.repeat(copies, axis=0) for p in predictions.values()], y.repeat(copies))
    expected = ek.blend(repeated, name).predict_proba(pool_of(predictions.values()))
    assert_allclose(ek.blend(weighted, name).predict_proba(weighted), expected)


@pytest.mark.parametrize("level", [0, 1e9])
def test_score_weights_are_inverse_variances(level):
    y = level + np.array([0.5, 1.5, 2.5])
    assert_allclose(ek.blend(pool_of([y + 1, y - 2], y), "score_weighted").weights, [0.8, 0.2])


def test_score_weights_follow_the_metric_and_the_power():
    pool = pool_of([[1, 1, 0, 1], [1, 0, 1, 1]], [1, 1, 0, 0])  # error rates of 1/4 and 3/4
    assert_allclose(ek.blend(pool, "score_weighted", metric="accuracy", power=1).weights, [0.75, 0.25])


def test_easy_rows_do_not_flatter_a_member():
    y, noise = np.arange(4) + 0.5, np.array([0.1, 0.1, 10, 10])
    weights = ek.blend(pool_of([y + noise, [0.7, 1.7, np.nan, np.nan]], y), "score_weighted").weights
    assert weights["a"] > weights["b"]


@pytest.mark.parametrize("name", ["score_weighted", "best"])
def test_a_perfect_member_takes_all_the_weight(name):
    y = np.array([0.5, 1.5, 2.5])
    assert ek.blend(pool_of([y + 1, y], y), name).weights.tolist() == [0, 1]


def test_top_k_averages_the_best_and_falls_back_on_the_next():
    y = np.array([0.5, 1.5, 2.5])
    blend = ek.blend(pool_of([y + 3, y + 1, y + 4, y + 2], y), "top_k", k=2)
    assert blend.weights.tolist() == [0, 0.5, 0, 0.5]
    new = pool_of([[3, 3, 3], [1, np.nan, np.nan], [4, 4, 4], [2, 2, np.nan]], task="regression")
    assert blend.predict(new).tolist() == [1.5, 2, 3.5]


def test_top_k_runs_from_the_best_to_the_mean():
    pool = noisy_pool(absent=0.2)
    for k, same in [(1, "best"), (9, "mean")]:
        assert_allclose(ek.blend(pool, "top_k", k=k).predict_proba(), ek.blend(pool, same).predict_proba())


def test_equal_scores_are_settled_whatever_the_order():
    y = np.arange(2000) % 2
    first, second = y.copy(), y.copy()
    first[-1], second[-2] = 0, 1
    pool = pool_of([first, second], y)
    assert ek.blend(pool, "best").uses == ek.blend(pool[["b", "a"]], "best").uses


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [("top_k", "k", 0), ("top_k", "k", 1.5), ("score_weighted", "power", -1), ("naive_bayes", "alpha", 0)],
)
def test_bad_parameters_are_named(name, parameter, value):
    with pytest.raises(ValueError, match=f"{parameter} must be"):
        ek.blend(noisy_pool(), name, **{parameter: value})
