"""What it takes to be called better, and how blends and failing rows enter the table."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import RepeatedKFold

import ensemblekit as ek
from ensemblekit._analysis import comparison
from ensemblekit._blend.evaluation import evaluation_plan
from ensemblekit._metrics.evaluator import Estimate, ScoreEvaluator
from tests.support import data, members, noisy_pool, noisy_predictions

FOLDS = np.arange(300) % 5


def test_with_one_positive_a_fold_the_error_is_that_of_the_folds_scores():
    y = (np.arange(300) < 5).astype(int)
    pool = ek.Pool.from_predictions({"a": np.random.default_rng(0).random(300)}, y, folds=FOLDS)
    column = pool._predictions.columns["a"]
    evaluator = ScoreEvaluator(pool._resolve_metric("roc_auc"), y, folds=FOLDS)
    by_fold = np.array([evaluator.score(column, fold == FOLDS) for fold in range(5)])
    estimate = evaluator.estimate(column)
    assert estimate.standard_error == pytest.approx(by_fold.std() / np.sqrt(5), rel=0.1)
    assert estimate.degrees_of_freedom < 11


def test_an_error_that_is_undefined_leaves_the_interval_open():
    gain = Estimate(1.0, np.array([0.1, np.nan]), np.full(2, 0.5)) - Estimate(0.5, np.zeros(2), np.full(2, 0.5))
    assert gain.margin() == np.inf


def test_a_combiner_that_trails_a_member_is_not_better_than_an_unlucky_best():
    y = np.random.default_rng(0).normal(size=300)
    halves = np.arange(300) % 2
    # `best` picks on one half the member that fails on the other.
    predictions = {"a": y + 3 * halves, "b": y + 3 * (1 - halves), "steady": y + 1}
    pool = ek.Pool.from_predictions(predictions, y, folds=halves)
    table = ek.compare(pool, ["mean"], "mae")
    assert table.loc[["best", "mean", "steady"], "score"].tolist() == pytest.approx([3, 4 / 3, 1])
    assert table.loc["mean", ["gain_low", "verdict"]].tolist() == [0, "unclear"]
    assert "'steady' scores better still" in repr(table)


@pytest.mark.parametrize("metric", ["log_loss", "brier", "accuracy", "f1"])
@pytest.mark.parametrize("against", ["best", "a"])
def test_copies_of_a_badly_calibrated_model_are_not_better_than_it(metric, against):
    rng = np.random.default_rng(0)
    risk = rng.random(1000)
    pool = ek.Pool.from_predictions({"a": risk**6, "b": risk**6}, rng.random(1000) < risk, folds=np.zeros(1000))
    table = ek.compare(pool, ["mean", "stack"], metric, against)
    assert "better" not in table["verdict"].tolist()
    if metric == "log_loss":
        assert table.loc["stack", "gain"] > 0.5 and "adjusting one model" in repr(table)


@pytest.mark.parametrize("cv", [5, RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)])
@pytest.mark.parametrize("combiner", ["mean", "stack"])
def test_a_blend_keeps_its_members(cv, combiner):
    pool = ek.cross_fit(members(0), *data(0), cv=cv)
    weak = pool[["knn", "tree"]]
    expected = ek.compare(weak, [combiner]).loc[combiner, "score"]
    blend = ek.blend(weak, combiner)
    assert ek.compare(pool, {"weak": blend}).loc["weak", "score"] == expected
    assert ek.compare(pool["linear"], {"weak": blend}, against="linear").loc["weak", "score"] == expected


def test_a_blend_of_bare_predictions_holds_all_to_the_test_inside_folds():
    pool = ek.cross_fit(members(0), *data(0))
    bare = ek.Pool.from_predictions(pool.to_frame(), pool.y, folds=pool.folds)
    table = ek.compare(pool["tree"], {"bare": ek.blend(bare, "stack")})
    assert table.loc["bare", ["evaluation", "verdict"]].tolist() == ["cross-fitted", "better"]


def test_on_other_rows_a_blend_is_scored_as_it_is():
    blend = ek.blend(noisy_pool(3, folds=FOLDS), "stack")
    predictions, y = noisy_predictions(3, seed=1)
    reversed_classes = {name: proba[:, ::-1] for name, proba in predictions.items()}
    later = ek.Pool.from_predictions(reversed_classes, y, classes=[2, 1, 0], folds=FOLDS)
    row = ek.compare(later, {"shipped": blend}).loc["shipped"]
    assert row["score"] == pytest.approx(log_loss(y, blend.predict_proba(later)))
    assert row["evaluation"] == "held-out"


def test_on_other_rows_a_blend_predicts_with_its_own_models():
    X, y = data(0, 200)
    blend = ek.blend(ek.cross_fit({"linear": Ridge(100)}, X[:100], y[:100]), "stack")
    table = ek.compare(ek.cross_fit(members(0), X[100:], y[100:]), {"old": blend})
    assert table.loc["old", "score"] == pytest.approx(root_mean_squared_error(y[100:], blend.predict(X[100:])))


@pytest.mark.parametrize("rows", [slice(100, 300), slice(None, None, -1)])
def test_a_blend_is_refused_rows_that_it_learned_from(rows):
    predictions, y = noisy_predictions(0)
    frame, y = pd.DataFrame(predictions), pd.Series(y)
    blend = ek.blend(ek.Pool.from_predictions(frame, y), "stack")
    with pytest.raises(ValueError, match="'old' learned from"):
        ek.compare(ek.Pool.from_predictions(frame[rows], y[rows]), {"old": blend})


def test_a_blend_that_does_not_suit_the_pool_is_refused():
    with pytest.raises(ValueError, match="'old' is for regression"):
        ek.compare(noisy_pool(2), {"old": ek.blend(noisy_pool(0), "mean")})
    with pytest.raises(ValueError, match="without their groups"):
        ek.compare(noisy_pool(groups=FOLDS), {"old": ek.blend(noisy_pool(), "stack")})


def test_a_row_that_the_metric_cannot_score_says_why_and_the_others_stand():
    def negative(predictions):
        return -predictions.mean(axis=0)

    predictions, y = noisy_predictions(0)
    predictions = {name: np.exp(column) for name, column in predictions.items()} | {"signed": y}
    pool = ek.Pool.from_predictions(predictions, np.exp(y), folds=FOLDS)
    table = ek.compare(pool, ["median", negative], "neg_mean_poisson_deviance")
    assert set(table.index[table["score"].isna()]) == {"negative", "signed"}
    assert "strictly positive" in table.loc["negative", "problem"] and table.loc["median", "problem"] == ""
    assert "No score for 'negative'" in repr(table)
    ek.plot.compare(table)


def test_a_combiner_of_scores_does_not_end_a_table_of_log_loss():
    table = ek.compare(noisy_pool(), ["rank_mean", "mean"])
    assert "gives scores, not probabilities" in table.loc["rank_mean", "problem"]
    assert table.loc["mean", "score"] > 0


def test_a_broken_combiner_is_still_an_error():
    with pytest.raises(ek.PluginError, match="gave shape"):
        ek.compare(noisy_pool(0), ["mean", lambda predictions: predictions.mean(axis=1)])


def test_a_plugin_metric_that_divides_by_zero_for_one_combiner_spares_the_others():
    @ek.metrics.register("per_spread", needs="numbers", greater_is_better=False)
    def per_spread(y, prediction):
        return float(np.abs(y - prediction).mean()) / float(np.ptp(prediction))

    table = ek.compare(noisy_pool(0), {"flat": lambda predictions: 0 * predictions[0], "mean": "mean"}, "per_spread")
    assert "ZeroDivisionError" in table.loc["flat", "problem"] and table.loc["mean", "score"] > 0


def test_a_metric_that_names_groups_has_the_error_of_leaving_out_each_group():
    @ek.metrics.register("by_shop", needs="numbers", greater_is_better=False)
    def by_shop(y, prediction, groups):
        return pd.Series(np.abs(y - prediction)).groupby(groups).mean().mean()

    groups = np.arange(300) % 10
    pool = noisy_pool(0, 2, folds=groups % 5, groups=groups)
    errors = pool.to_frame().sub(pool.y, axis=0).abs().groupby(groups).mean()
    gains = errors["m0"] - errors["m1"]
    plan = evaluation_plan(pool)
    gain = plan.gain(pool._resolve_metric("by_shop"), plan.member("m1"), plan.member("m0"))
    assert (gain.value, gain.standard_error) == pytest.approx((gains.mean(), 1.25 * gains.sem()))


def test_agreeing_on_five_positives_is_no_proof_of_equal_recall():
    y = (np.arange(300) < 5).astype(int)
    pool = ek.Pool.from_predictions({"a": y, "b": (np.arange(300) < 35).astype(int)}, y, folds=FOLDS)
    row = ek.compare(pool, [], "balanced_accuracy", against="b").loc["a"]
    assert row["gain"] == pytest.approx(30 / 295 / 2)
    assert row["gain_high"] - row["gain"] == pytest.approx(1.97 * 0.1, rel=0.05)  # one positive is worth 0.1


def overconfident_pool(second):
    rng = np.random.default_rng(0)
    first, other, noise = rng.normal(size=(3, 1500))
    y = rng.random(1500) < expit(first + other)
    given = {"sharp": expit(8 * first), "second": expit(8 * {"noise": noise, "useful": other}[second])}
    return ek.Pool.from_predictions(given, y, folds=np.zeros(1500))


@pytest.mark.parametrize(("second", "verdict"), [("noise", "unclear"), ("useful", "better")])
def test_calibrating_one_member_is_not_credited_to_combining(second, verdict):
    pool = overconfident_pool(second)
    table = ek.compare(pool, {"stack": "stack", "given": ek.blend(pool, "stack")})
    for label in ("stack", "given"):
        name, score = table.attrs["adjusted"][label]
        assert table.loc[label, "verdict"] == verdict and "from adjusting one model" in repr(table)
        assert score == pytest.approx(ek.compare(pool[[name]], "stack").loc["stack", "score"])


def test_a_tuned_threshold_is_no_win_over_a_member_that_keeps_its_own():
    rng = np.random.default_rng(0)
    risk = rng.random(1000)
    given = {"low": risk / 1.8, "twin": risk / 1.8 + rng.uniform(0, 0.01, 1000)}
    pool = ek.Pool.from_predictions(given, rng.random(1000) < risk, folds=np.zeros(1000))
    row = ek.compare(pool, "mean", "f1", against="low").loc["mean"]
    assert row["gain"] > 0.3 and row["verdict"] == "unclear"


def test_a_reference_with_absent_rows_is_adjusted_under_a_metric_of_labels():
    predictions, y = noisy_predictions(2, 8, 1000)
    predictions["m0"] = predictions["m0"][:, 1] ** 6
    predictions["m0"][:100] = np.nan
    table = ek.compare(ek.Pool.from_predictions(predictions, y, folds=np.arange(1000) % 5), ["stack"], "f1", "m0")
    assert table.loc["stack", "verdict"] == "better"


@pytest.mark.parametrize(("sharpness", "is_spared"), [(1, True), (12, False)], ids=["combining", "calibrating"])
def test_the_first_folds_spare_fits_of_one_member_and_change_nothing(monkeypatch, sharpness, is_spared):
    predictions, y = noisy_predictions(2, 6, 12_000)
    sharpened = {name: expit(sharpness * logit(proba[:, 1])) for name, proba in predictions.items()}
    pool = ek.Pool.from_predictions(sharpened, y, folds=np.arange(12_000) % 5)
    n_folds_fitted = []
    predict_alone = comparison.predict_alone

    def counted(plan, *given):
        n_folds_fitted.append(len(plan.repeats[0].steps))
        return predict_alone(plan, *given)

    monkeypatch.setattr(comparison, "predict_alone", counted)
    screened = ek.compare(pool, ["stack"])
    assert (max(n_folds_fitted) == 1) == is_spared
    monkeypatch.setattr(comparison, "MIN_LARGE_FOLD", np.inf)
    unscreened = ek.compare(pool, ["stack"])
    pd.testing.assert_frame_equal(screened, unscreened)
    assert repr(screened) == repr(unscreened)
    assert n_folds_fitted[-1] == 5
