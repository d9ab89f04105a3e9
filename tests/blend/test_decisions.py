"""A blend's threshold, class factors and cut points."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import ensemblekit as ek
from ensemblekit._combiners.decisions.rules import ClassFactors, Threshold

SCORES = {
    "f1": metrics.f1_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "mcc": metrics.matthews_corrcoef,
}


def rare(n_rows=2000, seed=0, noise=0.3, shift=0.0, **options):
    """Two members' probabilities of a rare class. Without `noise` and `shift` both are the true ones."""
    rng = np.random.default_rng(seed)
    logits = 1.3 * rng.normal(size=n_rows) - 2.5
    y = (rng.random(n_rows) < expit(logits)).astype(int)
    members = {name: expit(logits + shift + noise * rng.normal(size=n_rows)) for name in "ab"}
    return ek.Pool.from_predictions(members, y, folds=np.arange(n_rows) % 5, **options)


def three_classes(n_rows=2000, seed=0):
    rng = np.random.default_rng(seed)
    proba = softmax(rng.normal(size=(n_rows, 3)) + np.log([0.85, 0.1, 0.05]), axis=1)
    y = (rng.random((n_rows, 1)) > proba.cumsum(axis=1)).sum(axis=1)
    return ek.Pool.from_predictions({"a": proba, "b": proba}, y, folds=np.arange(n_rows) % 5), proba


def graded(n_rows=1500, seed=0):
    """Members that shrink towards the middle, so that rounding never gives the outer grades."""
    rng = np.random.default_rng(seed)
    level = rng.normal(size=n_rows)
    y = np.array([1.0, 2.0, 3.0, 5.0])[np.digitize(level + 0.5 * rng.normal(size=n_rows), [-0.8, 0, 0.9])]
    members = {name: 2.6 + 0.3 * (level + 0.3 * rng.normal(size=n_rows)) for name in "ab"}
    return ek.Pool.from_predictions(members, y, task="regression")


def kappa(y, predicted):
    return metrics.cohen_kappa_score(y, predicted, weights="quadratic")


def test_a_threshold_lies_halfway_between_the_rows_that_it_parts():
    pool = ek.Pool.from_predictions({"a": [0.05, 0.1, 0.2, 0.3, 0.4]}, y=[0, 0, 1, 0, 1])
    blend = ek.blend(pool, "mean", metric="f1")
    assert blend.threshold == pytest.approx(0.15)
    assert blend.predict(pool).tolist() == [0, 0, 1, 1, 1]
    assert "It predicts 1 from a probability of 0.15, tuned for f1." in repr(blend)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(list(SCORES)), st.booleans(), st.sampled_from([40, 2500, 9000]))
def test_with_few_values_or_many_rows_no_threshold_scores_higher(seed, name, weighted, n_rows):
    rng = np.random.default_rng(seed)
    proba = (rng.random(n_rows) * 45).round() / 45 if n_rows < 5000 else rng.random(n_rows).round(2)
    y = np.append([0, 1], rng.random(n_rows - 2) < proba[2:] ** 2)
    weights = rng.random(n_rows) if weighted else None
    pool = ek.Pool.from_predictions({"a": proba}, y, sample_weight=weights)
    blend = ek.blend(pool, "mean", metric=name)
    best = max(blend.metric(y, (proba >= value).astype(int), weights) for value in [*np.unique(proba), 2])
    assert SCORES[name](y, blend.predict(pool), sample_weight=weights) == pytest.approx(best)


def test_a_scorer_that_takes_no_weights_is_tuned_on_the_rows():
    pool = rare(2500)
    scorer = metrics.make_scorer(lambda y, predicted: 2 * (y & predicted).sum() / (y.sum() + predicted.sum()))
    assert ek.blend(pool, "mean", scorer).threshold == ek.blend(pool, "mean", "f1").threshold


def midrange(predictions):
    return predictions.max(axis=0) + predictions.min(axis=0)


@pytest.mark.parametrize("combiner", ["best", "mean", "rank_mean", "greedy", "stack", "auto", "online", midrange])
def test_every_combiner_comes_close_to_the_best_threshold(combiner):
    new = rare(20_000, seed=1)
    blend = ek.blend(rare(6000), combiner, metric="f1")
    plain = ek.blend(rare(), "mean")
    best = ek.threshold_curve(ek.blend(new, "mean"))["score"].max()
    assert metrics.f1_score(new.y, plain.predict(new)) + 0.1 < best - 0.03 < metrics.f1_score(new.y, blend.predict(new))
    assert_array_equal(blend.predict(new), blend.predict_proba(new)[1] >= blend.threshold)


def test_a_combiner_that_memorises_is_tuned_on_rows_that_it_did_not_see():
    blend = ek.blend(rare(), ExtraTreesClassifier(20), metric="balanced_accuracy")
    assert blend.threshold < 0.25  # on its training rows any threshold near 0.5 is perfect


@pytest.mark.parametrize("combiner", ["mean", "best"])
def test_no_row_helps_to_choose_its_own_threshold(combiner):
    pool = rare(300)
    predicted = ek.blend(pool, combiner, "f1").predict()
    members = {name: pool._predictions.columns[name] for name in pool.names}
    for fold in range(5):
        is_test = pool.folds == fold
        others = ek.Pool.from_predictions({name: p[~is_test] for name, p in members.items()}, pool.y[~is_test].values)
        assert_array_equal(predicted[is_test], ek.blend(others, combiner, "f1").predict(pool)[is_test])
    score = ek.compare(pool, [combiner], "f1").loc[combiner, "score"]
    assert score == pytest.approx(metrics.f1_score(pool.y, predicted))


@pytest.mark.parametrize("metric", ["f1", "balanced_accuracy", "mcc", "precision", "recall"])
def test_two_copies_are_not_better_than_the_model(metric):
    pool = rare(noise=0)
    for against in ("best", "a"):
        assert "better" not in ek.compare(pool, metric=metric, against=against)["verdict"].tolist()
    assert not ek.contributions(pool, "mean", metric, shapley=False)["gain"].any()


def test_two_copies_are_not_better_with_many_classes_or_grades():
    pool, _ = three_classes()
    assert "better" not in ek.compare(pool, metric="balanced_accuracy")["verdict"].tolist()
    column = graded()._predictions.columns["a"]
    pool = ek.Pool.from_predictions({"a": column, "b": column}, graded().y, task="regression")
    assert "better" not in ek.compare(pool, metric="qwk")["verdict"].tolist()


def test_the_best_member_is_the_best_after_tuning():
    pool = rare(noise=0)
    sharp = pool._predictions.columns["a"][:, 1]
    noisy = expit(np.log(sharp) + 2 + np.random.default_rng(5).normal(size=len(sharp)))
    pool = ek.Pool.from_predictions({"sharp": sharp, "noisy": noisy}, pool.y)
    assert pool.scores("f1").idxmax() == "noisy"
    assert ek.blend(pool, "best", "f1").uses == ["sharp"]
    assert ek.blend(pool, "best", "f1", threshold=0.5).uses == ["noisy"]
    assert ek.prune(pool, "mean", "f1")["added"].iloc[0] == "sharp"


@pytest.mark.parametrize("combiner", ["greedy", "hill_climb", "simplex", "score_weighted"])
def test_weights_do_not_favour_a_member_for_suiting_one_half(combiner):
    pool = rare(noise=0)
    sharp = pool._predictions.columns["a"][:, 1]
    noisy = expit(np.log(sharp) + 2 + 1.5 * np.random.default_rng(5).normal(size=len(sharp)))
    pool = ek.Pool.from_predictions({"sharp": sharp, "noisy": noisy}, pool.y)
    assert pool.scores("balanced_accuracy").idxmax() == "noisy"
    assert ek.blend(pool, combiner, "balanced_accuracy").weights.idxmax() == "sharp"


@pytest.mark.parametrize(
    "decision",
    [
        Threshold(0.2, positive=0),
        Threshold(0.2, positive=1),
        ClassFactors(np.array([1, 3, 9])),
        ClassFactors(np.array([1, 3, 2]), costs=np.array([[0, 1, 2], [10, 0, 1], [3, 20, 0]])),
    ],
)
def test_the_likeliest_class_of_recentred_members_is_the_decision_on_their_mean(decision):
    members = np.random.default_rng(0).dirichlet(np.ones(2 if isinstance(decision, Threshold) else 3), (2, 500))
    recentred = np.array([decision.recentre(member) for member in members])
    assert recentred.min() >= 0
    assert recentred.sum(axis=2) == pytest.approx(1)
    assert_array_equal(recentred.mean(axis=0).argmax(axis=1), decision(members.mean(axis=0)))


def test_smoothing_keeps_classes_apart_that_a_threshold_can_part():
    proba = np.linspace(0.01, 0.4, 200)
    pool = ek.Pool.from_predictions({"a": proba}, proba > 0.37)
    assert_array_equal(ek.blend(pool, "mean", "balanced_accuracy").predict(pool), pool.y)


def test_accuracy_and_metrics_of_probabilities_tune_nothing():
    for metric in ("accuracy", "log_loss", "roc_auc"):
        assert ek.blend(rare(), "mean", metric).threshold is None


def test_a_given_threshold_is_of_the_positive_class_and_needs_no_truth():
    proba = pd.DataFrame({"died": [0.1, 0.25, 0.4], "survived": [0.9, 0.75, 0.6]})
    pool = ek.Pool.from_predictions({"a": proba}, classes=["died", "survived"], positive="died")
    blend = ek.blend(pool, "mean", threshold=0.25)
    assert blend.predict().tolist() == ["survived", "died", "died"]
    assert ek.blend(pool, blend).threshold == 0.25
    assert "'died' from a probability of 0.25" in repr(blend)


def test_a_given_threshold_is_kept_under_any_metric_and_in_compare():
    pool = rare()
    blend = ek.blend(pool, "mean", "f1", threshold=0.4)
    score = metrics.f1_score(pool.y, blend.predict_proba()[1] >= 0.4)
    table = ek.compare(pool, {"blend": blend, "combiner": ek.Combiner("mean", threshold=0.4)}, "f1")
    assert table.loc[["blend", "combiner"], "score"].tolist() == pytest.approx([score, score])


def test_a_plugins_own_threshold_stays_its_own():
    def clipped(predictions, threshold=0.0):
        return predictions.mean(axis=0).clip(threshold)

    pool = ek.Pool.from_predictions({"a": [1.5, 9.5]})
    assert ek.blend(pool, clipped, threshold=5).predict().tolist() == [5, 9.5]
    with pytest.raises(ValueError, match="has a parameter named threshold"):
        ek.EnsembleClassifier([LogisticRegression()], clipped, threshold=0.3).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("threshold", [-0.1, 30, np.nan, "auto", True, [0.5]])
def test_a_threshold_must_be_a_probability(threshold):
    with pytest.raises((TypeError, ValueError), match="from 0 to 1"):
        ek.blend(rare(), "mean", threshold=threshold)


def test_a_threshold_needs_two_classes():
    with pytest.raises(ValueError, match="two classes, but this is regression"):
        ek.blend(graded(), "mean", threshold=0.5)
    with pytest.raises(ValueError, match="two classes, but the target has 3"):
        ek.blend(three_classes()[0], "mean", threshold=0.5)


COST = [[0, 1], [9, 0]]


def test_costs_give_their_own_threshold_unless_the_probabilities_are_off():
    cost = ek.Metric("cost", costs=COST)
    assert ek.blend(rare(noise=0), "mean", cost).threshold == pytest.approx(0.1)
    assert ek.blend(rare(noise=0, shift=np.log(9)), "mean", cost).threshold == pytest.approx(0.5, abs=0.12)


def test_costs_of_many_classes_give_the_lowest_expected_cost():
    pool, proba = three_classes()
    costs = np.array([[0, 1, 2], [10, 0, 1], [3, 20, 0]])
    blend = ek.blend(pool, "mean", ek.Metric("cost", costs=costs))
    assert_array_equal(blend.predict(pool), (proba @ costs).argmin(axis=1))


@pytest.mark.parametrize("combiner", ["mean", "auto", "decision_templates"])
def test_many_classes_come_close_to_the_best_rule_for_balanced_accuracy(combiner):
    new, proba = three_classes(20_000, seed=1)
    best = metrics.balanced_accuracy_score(new.y, (proba / proba.mean(axis=0)).argmax(axis=1))
    blend = ek.blend(three_classes()[0], combiner, "balanced_accuracy")
    assert metrics.balanced_accuracy_score(new.y, blend.predict(new)) > best - 0.04


@pytest.mark.parametrize("combiner", ["mean", "best", "greedy", "auto"])
def test_cut_points_turn_numbers_into_the_targets_grades(combiner):
    new = graded(5000, seed=1)
    blend = ek.blend(graded(), combiner, "qwk")
    predicted = blend.predict(new)
    assert set(predicted) == set(blend.predict()) == {1, 2, 3, 5}
    assert kappa(new.y, predicted) > 0.77
    assert blend.threshold is None
    assert len(blend.cut_points) == 3


def test_ordered_classes_are_cut_by_their_expected_position():
    rng = np.random.default_rng(0)
    level = rng.normal(size=3000)
    names = np.array(["low", "middle", "high"])
    codes = np.digitize(level + rng.logistic(size=3000), [-0.4, 0.4])
    proba = np.diff(expit(np.array([-np.inf, -0.4, 0.4, np.inf]) - level[:, None]))
    y = pd.Series(pd.Categorical(names[codes], names, ordered=True))
    pool = ek.Pool.from_predictions({"a": pd.DataFrame(proba, columns=names)}, y)
    blend = ek.blend(pool, "mean", "qwk")
    predicted = blend.predict(pool).cat.codes
    assert_array_equal(predicted, np.digitize(proba @ [0, 1, 2], blend.cut_points))
    assert kappa(codes, predicted) > kappa(codes, proba.argmax(axis=1))


def test_confidence_is_the_chance_that_the_decision_is_right():
    new = rare(5000, seed=1)
    blend = ek.blend(rare(5000), "mean", "balanced_accuracy")
    for rows, predicted in [(ek.confidence(blend, new), blend.predict(new)), (ek.confidence(blend), blend.predict())]:
        assert_array_equal(rows["prediction"], predicted)
        is_surer = rows["confidence"] > rows.groupby(predicted)["confidence"].transform("median")
        for _, part in rows.groupby([predicted, is_surer]):
            assert part["confidence"].mean() == pytest.approx(part["correct"].mean(), abs=0.04)
    blend = ek.blend(graded(), "mean", "qwk")
    assert_array_equal(ek.confidence(blend, graded(seed=1))["prediction"], blend.predict(graded(seed=1)))


def test_an_update_keeps_the_threshold():
    blend = ek.blend(rare(ordered=True), "online", "f1")
    new = rare(seed=1)
    updated = blend.update(new)
    assert updated.threshold == blend.threshold < 0.4
    assert_array_equal(updated.predict(new), updated.predict_proba(new)[1] >= blend.threshold)


@pytest.mark.parametrize(
    ("pool", "options"),
    [
        (rare(300), {"metric": "f1"}),
        (rare(300), {"threshold": 0.2}),
        (three_classes(300)[0], {"metric": "f1"}),
        (three_classes(300)[0], {"metric": ek.Metric("cost", costs=[[0, 1, 2], [10, 0, 1], [3, 20, 0]])}),
        (graded(300), {"metric": "qwk"}),
    ],
)
def test_a_decision_is_saved_as_plain_data(pool, options, tmp_path):
    blend = ek.blend(pool, "mean", **options)
    ek.save(blend, tmp_path / "blend.ek")
    loaded = ek.load(tmp_path / "blend.ek")
    assert_array_equal(loaded.predict(pool), blend.predict(pool))
    assert not loaded.predict(pool).equals(ek.blend(pool, "mean").predict(pool))
    assert repr(loaded) == repr(blend)


def test_the_estimators_decide_as_their_blends_do():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    level = X[:, 0] + rng.normal(size=400)
    model = ek.EnsembleClassifier([LogisticRegression()], "mean", threshold=0.2)
    reference = FixedThresholdClassifier(LogisticRegression(), threshold=0.2).fit(X, level > 1)
    assert_array_equal(clone(model).fit(X, level > 1).predict(X), reference.predict(X))
    grades = np.digitize(level, [-1, 1])
    assert set(ek.EnsembleRegressor([LinearRegression()], metric="qwk").fit(X, grades).predict(X)) == {0, 1, 2}


def test_the_threshold_curve_equals_scikit_learns_scores():
    pool = rare(2500, sample_weight=np.arange(2500) % 3)
    blend = ek.blend(pool, "mean", "mcc")
    table = ek.threshold_curve(blend)
    score = SCORES["mcc"](pool.y, blend.predict(pool), sample_weight=pool.sample_weight)
    assert table.loc[blend.threshold, "score"] == pytest.approx(score)
    functions = {"score": SCORES["mcc"], "precision": metrics.precision_score, "recall": metrics.recall_score}
    for threshold in table.index[[5, 60, 130]]:
        predicted = blend.predict_proba()[1] >= threshold
        for name, function in functions.items():
            expected = function(pool.y, predicted, sample_weight=pool.sample_weight)
            assert table.loc[threshold, name] == pytest.approx(expected)
    with pytest.raises(ValueError, match="No threshold changes brier"):
        ek.threshold_curve(blend, "brier")
    marker = ek.plot.threshold_curve(table).lines[-1]
    assert marker.get_xydata().tolist() == [[blend.threshold, pytest.approx(score)]]
