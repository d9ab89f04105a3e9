import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.model_selection import RepeatedKFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor

import ensemblekit as ek
from benchmarks import honesty
from ensemblekit._blend.evaluation import evaluation_plan
from tests.support import data, members, noisy_pool, noisy_predictions

FOLDS = np.arange(300) % 5


def test_the_table():
    table = ek.compare(noisy_pool(folds=FOLDS))
    assert list(table) == ["kind", "rows", "score", "gain", "gain_low", "gain_high", "verdict", "evaluation"]
    assert set(table.index[table["kind"] == "combiner"]) == {"best", "mean", "greedy", "stack", "auto"}
    assert table["verdict"].isna().equals(table["kind"] == "member")
    assert table.loc["best", ["gain", "gain_low", "gain_high"]].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("n_classes", "metric", "sign"),
    [
        (0, "rmse", -1),
        (0, "r2", 1),
        (0, "neg_mean_squared_error", 1),
        (0, "explained_variance", 1),
        (2, "roc_auc", 1),
        (3, "accuracy", 1),
    ],
)
def test_a_real_gain_is_positive_and_found_whatever_the_metric(n_classes, metric, sign):
    table = ek.compare(noisy_pool(n_classes, 8, folds=FOLDS), "mean", metric)
    assert table.loc["mean", "verdict"] == "better"
    np.testing.assert_allclose(table["gain"], sign * (table["score"] - table.loc["best", "score"]), atol=1e-12)


def test_an_ensemble_that_loses_is_called_worse():
    predictions, y = noisy_predictions(0)
    pool = ek.Pool.from_predictions(predictions | {"sharp": y + 0.01}, y)
    assert ek.compare(pool, ["mean"]).loc["mean", "verdict"] == "worse"


def test_intervals_are_paired_t_intervals_widened_as_the_split_needs():
    predictions, y = noisy_predictions(0, 2)
    gains = np.abs(predictions["m0"] - y) - np.abs(predictions["m1"] - y)
    satterthwaite = 2 * 300 / (stats.kurtosis(gains, fisher=False) - 1)
    margin = stats.sem(gains) * stats.t.ppf(0.975, min(satterthwaite, 299))
    for folds, widening in [(FOLDS, 1.25), (None, 2.5)]:
        table = ek.compare(ek.Pool.from_predictions(predictions, y, folds=folds), [], "mae", against="m0")
        assert table.loc["m1", "gain_high"] == pytest.approx(gains.mean() + widening * margin)
        assert ("Pass folds=" in repr(table)) == (folds is None)


def test_more_combiners_widen_each_interval():
    pool = noisy_pool(0)
    alone, crowded = (ek.compare(pool, names).loc["mean"] for names in (["mean"], ["mean", "stack", "greedy"]))
    assert alone["gain"] == crowded["gain"]
    assert alone["gain_high"] < crowded["gain_high"]


def test_gains_are_paired_on_shared_rows():
    pool = ek.Pool.from_predictions({"a": [1.5, 2.5, 9.5, np.nan], "b": [1.0, 1.0, np.nan, 70]}, [0.5] * 4)
    row = ek.compare(pool, [], "mae", against="a").loc["b"]
    assert (row["rows"], row["score"], row["gain"]) == (3, 23.5, 1)


def test_repeats_score_as_cross_val_score_does():
    X, y = data(0)
    cv = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    table = ek.compare(ek.cross_fit(members(0), X, y, cv=cv), ["mean"], "mae")
    expected = cross_val_score(members(0)["tree"], X, y, cv=cv, scoring="neg_mean_absolute_error").mean()
    assert table.loc["tree", "score"] == pytest.approx(-expected)


def test_combiners_come_in_any_form_and_names_never_collide():
    predictions, y = noisy_predictions(0, 2)
    pool = ek.Pool.from_predictions({"mean": predictions["m0"], "b": predictions["m1"]}, y)
    table = ek.compare(pool, ["mean", ek.blend(pool, "mean", weights=[1, 0]), Ridge()])
    assert set(table.index) == {"best", "mean", "mean-2", "Ridge", "mean (member)", "b"}
    assert table.loc["mean-2", "score"] == table.loc["mean (member)", "score"]
    assert "mine" in ek.compare(pool, {"mine": ek.Combiner("greedy", rounds=2)}).index


def test_scores_keep_their_precision_near_a_billion():
    predictions, y = noisy_predictions(0)
    near, far = (
        ek.compare(ek.Pool.from_predictions({name: p + shift for name, p in predictions.items()}, y + shift))
        for shift in (0, 1e9)
    )
    pd.testing.assert_series_equal(near["score"].sort_index(), far["score"].sort_index(), atol=0.01)


def test_a_combiner_that_needs_more_rows_than_a_fold_has_stays_unclear():
    table = ek.compare(noisy_pool(0, folds=FOLDS), [KNeighborsRegressor(30)])
    assert table.loc["KNeighborsRegressor", ["gain_low", "verdict"]].tolist() == [0, "unclear"]
    assert "'KNeighborsRegressor' was not confirmed" in repr(table)


def test_what_cannot_be_compared_is_explained():
    with pytest.raises(ValueError, match="needs the truth"):
        ek.compare(ek.Pool.from_predictions({"a": [1.5]}))
    with pytest.raises(ValueError, match="gives scores, not probabilities"):
        ek.compare(noisy_pool(), ["rank_mean"])
    with pytest.raises(ValueError, match="Did you mean 'm1'"):
        ek.compare(noisy_pool(), against="m1x")


@pytest.mark.parametrize(
    ("split", "members"), [("nested", "many"), ("bare with folds", "many"), ("5 positives", "constant")]
)
def test_noise_is_rarely_called_better_and_real_gains_are_found(split, members):
    layout = honesty.LAYOUTS[split]
    alarms = [honesty.says_better(layout, "roc_auc", members, seed, ["stack"]) for seed in range(40)]
    assert np.mean(alarms) <= 0.05
    assert layout.positives or all(
        honesty.says_better(layout, "roc_auc", "own clues", seed, ["stack"]) for seed in range(5)
    )


@pytest.mark.parametrize(("gains", "fits", "verdict"), [(True, 7 + 1, "better"), (False, 7 + 1 + 20, "unclear")])
def test_one_large_fold_confirms_a_clear_gain_and_never_a_leak(gains, fits, verdict):
    """Five fits score it, two in the first fold try it on one member, and the rest look for a leak."""
    sizes = []

    class Counted:
        def fit(self, predictions, y):
            sizes.append(len(y))
            self.averages = gains or len(y) > 2000  # as if by a leak, it gains only when it sees other folds

        def combine(self, predictions):
            return predictions.mean(axis=0) if self.averages else predictions[0]

    table = ek.compare(noisy_pool(0, 4, 10_000, folds=np.arange(10_000) % 5), {"counted": Counted})
    assert (len(sizes), table.loc["counted", "verdict"]) == (fits, verdict)


def test_the_step_inside_one_fold_keeps_groups_whole_and_stays_in_its_fold():
    groups = np.arange(20_000) // 2
    plan = evaluation_plan(noisy_pool(0, 2, 20_000, folds=groups % 5, groups=groups)).inside_one_fold()
    ((step,),) = (repeat.steps for repeat in plan.repeats)
    assert not set(groups[step.train]) & set(groups[step.test])
    assert set(groups[step.train] % 5) == set(groups[step.test] % 5) == {0}
    assert np.array_equal(np.flatnonzero(plan.repeats[0].folds >= 0), step.test)


def test_a_blend_is_scored_as_it_was_tuned_whatever_the_tables_metric():
    pool = noisy_pool(folds=FOLDS)
    blend = ek.blend(pool, "greedy", metric="accuracy")
    scores = ek.compare(pool, {"tuned": blend, "plain": "greedy"})["score"]
    assert scores["tuned"] == pytest.approx(pool._resolve_metric()(pool._target, blend.predict_proba().to_numpy()))
    assert scores["tuned"] != pytest.approx(scores["plain"])


def test_folds_of_one_class_are_not_counted_among_the_ranked_rows():
    predictions, y = noisy_predictions()
    y[FOLDS == 0] = 0
    pool = ek.Pool.from_predictions(predictions, y, folds=FOLDS)
    table = ek.compare(pool, "mean", "roc_auc")
    assert set(table["rows"]) == {240} and "60 rows (their folds hold one class" in table.attrs["notes"][1]
    assert set(ek.compare(pool, "mean")["rows"]) == {300}
