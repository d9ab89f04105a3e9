"""Metrics get the user's own groups, order, positive class and labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ensemblekit as ek

RNG = np.random.default_rng(0)
X = RNG.normal(size=(240, 3))
SIGNAL = X[:, 0] + RNG.normal(size=240)
FATE = np.where(SIGNAL > 1, "died", "survived")
SHOPS = np.array([f"shop {row % 12}" for row in range(240)])
COPIED = np.r_[0, 0, 2:240]  # the shops 0 and 1 share a row
CLASSIFIERS = {"linear": LogisticRegression(), "bayes": GaussianNB()}


def register(function, needs, greater_is_better=False):
    ek.metrics.register("own", needs=needs, greater_is_better=greater_is_better, replace=True)(function)
    return "own"


def n_shops(y, prediction, groups):
    return len(set(groups))


@pytest.mark.parametrize("needs", ["numbers", "labels"])
def test_a_metric_gets_the_given_groups_where_they_were_joined(needs):
    seen = []

    def error(y, prediction, groups):
        seen.append(set(groups))
        return np.mean(y != prediction) if needs == "labels" else np.abs(y - prediction).mean()

    members, y = (CLASSIFIERS, FATE) if needs == "labels" else ({"a": Ridge(), "b": Ridge(99)}, SIGNAL)
    pool = ek.cross_fit(members, X[COPIED], y[COPIED], groups=SHOPS)
    assert len(set(pool.groups)) == 11
    metric = register(error, needs)
    ek.compare(pool, ["auto", "greedy"], metric=metric, nested=False)
    ek.contributions(pool, "mean", metric=metric)
    if needs == "labels":
        ek.threshold_curve(ek.blend(pool, "mean", metric=metric))
    assert set(SHOPS) in seen
    assert all(("shop 0" in groups) == ("shop 1" in groups) for groups in seen)


@pytest.mark.parametrize("models", [True, False])
def test_the_given_groups_are_kept(models, tmp_path):
    pool = ek.cross_fit({"a": Ridge()}, X[COPIED], SIGNAL[COPIED], groups=SHOPS)
    bare = ek.Pool.from_predictions(pool.to_frame(), SIGNAL[COPIED], groups=SHOPS, X=X[COPIED])
    ek.save(pool, tmp_path / "pool.ek", models=models)
    for each in (bare, pool.add({"b": SIGNAL}), ek.load(tmp_path / "pool.ek", trusted=True)):
        assert set(each.scores(register(n_shops, "numbers"))) == {12}


def test_groups_that_only_hold_copies_are_none_to_a_metric():
    pool = ek.cross_fit({"a": Ridge()}, X[COPIED], SIGNAL[COPIED])
    assert pool.groups is not None
    assert pool.scores(register(lambda y, prediction, groups=None: groups is None, "numbers")).tolist() == [1]
    with pytest.raises(ValueError, match="which this pool lacks"):
        pool.scores(register(n_shops, "numbers"))


def test_qwk_does_not_take_the_alphabet_for_an_order():
    grades = pd.cut(SIGNAL, [-9, -1, 1, 9], labels=["low", "mid", "high"])
    predicted = np.roll(np.asarray(grades), 1)
    with pytest.raises(ValueError, match="ordered=True"):
        ek.Pool.from_predictions({"a": predicted}, np.asarray(grades)).scores("qwk")
    expected = sk.cohen_kappa_score(grades.codes, np.roll(grades.codes, 1), weights="quadratic")
    assert ek.Pool.from_predictions({"a": predicted}, grades).scores("qwk")["a"] == pytest.approx(expected)


def test_a_metric_of_the_positive_class_is_for_two_classes():
    metric = register(lambda y, called, positive: np.mean((y == positive) != (called == positive)), "labels")
    assert ek.check_metric(metric)
    with pytest.raises(ValueError, match="positive=None"):  # it would call every prediction perfect
        ek.Pool.from_predictions({"a": list("abca")}, list("bcab")).scores(metric)


@pytest.mark.parametrize(
    ("function", "y", "traits"),
    [
        (sk.f1_score, FATE, 'needs="labels", greater_is_better=True'),
        (sk.zero_one_loss, FATE, 'needs="labels", greater_is_better=False'),
        (sk.log_loss, FATE, 'needs="probabilities", greater_is_better=False'),
        (sk.roc_auc_score, FATE, 'needs="ranks", greater_is_better=True'),
        (sk.r2_score, SIGNAL, 'needs="numbers", greater_is_better=True'),
        (lambda y, prediction: 1, SIGNAL, "needs=..., greater_is_better=..."),
    ],
)
def test_the_line_that_registers_a_bare_function_is_right(function, y, traits):
    with pytest.raises(TypeError) as error:
        ek.Pool.from_predictions({"a": y}, y).scores(function)
    assert traits in str(error.value)


def risk_of_death(X, y):
    model = LogisticRegression().fit(X, y)
    return lambda rows: model.predict_proba(rows)[:, 0]


@pytest.mark.parametrize("wrap", [lambda last: last, lambda last: make_pipeline(StandardScaler(), ek.Unweighted(last))])
def test_a_functions_lone_probability_is_of_the_given_positive_class(wrap, tmp_path):
    pool = ek.cross_fit({"model": wrap(LogisticRegression())}, X, FATE, positive="died")
    pool = pool.add({"function": wrap(risk_of_death)})
    ek.save(ek.blend(pool[["function"]], "mean"), tmp_path / "blend.ek")
    expected = ek.blend(pool[["model"]], "mean").predict_proba(X)
    np.testing.assert_allclose(ek.load(tmp_path / "blend.ek", trusted=True).predict_proba(X), expected)


def test_the_cache_tells_which_class_a_lone_probability_is_of(tmp_path):
    def constant(X, y):
        return lambda rows: np.full(len(rows), 0.25)

    for positive, died in (("died", 0.25), ("survived", 0.75)):
        pool = ek.cross_fit([constant], X, FATE, positive=positive, cache=tmp_path)
        np.testing.assert_allclose(np.asarray(ek.blend(pool, "mean").predict_proba())[:, 0], died)


def test_curves_and_importances_of_labels_follow_a_members_own_predict():
    def pool_at(threshold):
        member = FixedThresholdClassifier(LogisticRegression(), threshold=threshold, response_method="predict_proba")
        return ek.cross_fit({"a": member}, X, SIGNAL > 1)

    pool = pool_at(0.1)
    for metric in ("recall", "log_loss"):
        assert ek.size_curve(pool, metric=metric)["score"].tolist() == pytest.approx(pool.scores(metric).tolist())
    calls_all = pool_at(0.0)
    assert not ek.column_importance(calls_all, "recall")["importance"].any()
    assert ek.column_importance(calls_all, "brier")["importance"][0] > 0


@pytest.mark.parametrize(("free", "threshold"), [("false_negative", 1), ("false_positive", 0)])
def test_a_mistake_that_costs_nothing_is_never_avoided(free, threshold):
    blend = ek.blend(ek.cross_fit(CLASSIFIERS, X, FATE), "mean", metric=ek.Metric("cost", **{free: 0}))
    assert blend.threshold == threshold
    assert f"cost({free}=0) of 'died'" in repr(blend)


def test_positive_belongs_to_the_pool():
    with pytest.raises(TypeError, match="pass positive= to cross_fit"):
        ek.blend(ek.cross_fit(CLASSIFIERS, X, FATE), positive="died")
