import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import TimeSeriesSplit
from sklearn.svm import LinearSVC

import ensemblekit as ek
from benchmarks.conformal_coverage import simulate
from ensemblekit._confidence.confidence_model import ConfidenceModel
from tests.support import data, members, noisy_pool, noisy_predictions

pytestmark = pytest.mark.filterwarnings("error")
LEARNED = ["confidence", "set", "low", "high", "expected_error", "risk", "abstain", "members", "spread"]


def learned(table):
    return pd.DataFrame(table[[name for name in LEARNED if name in table]])


def voters(rows, seed, absent=0.0, accuracy=0.75):
    """Three independent members that give labels."""
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    votes = np.array(["no", "yes"], object)[np.where(rng.random((3, rows)) < accuracy, y, 1 - y)]
    votes[1:][rng.random((2, rows)) < absent] = None
    return ek.Pool.from_predictions(dict(zip("abc", votes)), np.array(["no", "yes"])[y])


def test_the_promises_hold_in_simulation():
    result = simulate(["five classes", "groups, regression", "error just over the limit"], runs=20, new_rows=8000)
    assert result["kept"].all(), result
    assert (result["answered"].iloc[:2] > 0.6).all()


def test_measures_of_a_row_worked_by_hand():
    blend = ek.blend(noisy_pool(2, 2), "mean")
    row = ek.confidence(blend, ek.Pool.from_predictions({"m0": [[0.0, 1.0]], "m1": [[0.75, 0.25]]})).iloc[0]
    assert (row["prediction"], row["members"], row["agreement"], row["margin"]) == (1, 2, 0.5, 0.25)
    assert row[["entropy", "noise", "spread"]].tolist() == pytest.approx([0.9544, 0.8113 / 2, 0.5488], abs=1e-4)


def test_agreement_becomes_the_posterior_and_one_view_is_not_unanimous():
    table = ek.confidence(ek.blend(voters(12_000, 0, absent=0.4), "vote"), voters(300, 1, absent=0.4))
    lead = table["members"] * (2 * table["agreement"] - 1)
    assert set(lead.round()) == {0, 1, 2, 3}
    assert table["confidence"].to_numpy() == pytest.approx(3**lead / (3**lead + 1), abs=0.03)


@pytest.mark.parametrize("n_members", [3, 8])
@pytest.mark.parametrize("combiner", ["mean", "stack"])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_lone_member_is_judged_as_one_though_the_pool_never_had_any(n_classes, combiner, n_members):
    blend = ek.blend(noisy_pool(n_classes, n_members, rows=2000), combiner)
    predictions, y = noisy_predictions(n_classes, n_members, rows=4000, seed=1)
    lone = np.arange(4000) % n_members
    for number, values in enumerate(predictions.values()):
        values[lone != number] = np.nan
    table = ek.confidence(blend, ek.Pool.from_predictions(predictions, y))
    assert table["covered"].mean() == pytest.approx(0.9, abs=0.025)
    if n_classes:
        assert table["confidence"].mean() == pytest.approx(table["correct"].mean(), abs=0.03)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_no_row_is_judged_by_its_own_fold(n_classes):
    predictions, y = noisy_predictions(n_classes, rows=600, absent=0.1)
    folds = np.arange(600) % 3
    before, after = (
        learned(ek.confidence(ek.blend(ek.Pool.from_predictions(predictions, truth, folds=folds), "mean")))
        for truth in (y, np.where(folds == 0, 1 - y, y))
    )
    pd.testing.assert_frame_equal(before[folds == 0], after[folds == 0])
    assert not before["risk"][folds == 1].equals(after["risk"][folds == 1])


def test_no_row_is_judged_by_its_own_group():
    predictions, y = noisy_predictions(0, rows=600)
    groups = np.arange(600) % 40
    before, after = (
        learned(ek.confidence(ek.blend(ek.Pool.from_predictions(predictions, truth, groups=groups), "mean")))
        for truth in (y, y + 50 * (groups == 7))
    )
    pd.testing.assert_frame_equal(before[groups == 7], after[groups == 7])
    assert not before.equals(after)


@pytest.mark.parametrize("combiner", ["mean", "best", "greedy", "online"])
def test_no_row_is_judged_by_a_later_one(combiner):
    predictions, y = noisy_predictions(0, rows=600)
    changed = np.where(np.arange(600) < 360, y, 5 * predictions["m3"])
    before, after = (
        ek.confidence(ek.blend(ek.Pool.from_predictions(predictions, truth, ordered=True), combiner))
        for truth in (y, changed)
    )
    pd.testing.assert_frame_equal(learned(before)[:360], learned(after)[:360])
    assert before["low"][:60].isna().all() and before["low"][120:].notna().all()
    assert "no earlier rows" in repr(before)


@pytest.mark.parametrize("cv", [4, 0.5, TimeSeriesSplit(3)])
@pytest.mark.parametrize(("n_classes", "combiner"), [(0, "auto"), (2, "rank_mean"), (3, "vote"), (3, LinearSVC())])
def test_any_blend_of_fitted_members(n_classes, combiner, cv):
    X, y = data(n_classes, rows=240)
    X = pd.DataFrame(X, index=[f"r{row}" for row in range(240)])
    y = pd.Series(np.array(["x", "y", "z"])[y] if n_classes else y, X.index)
    blend = ek.blend(ek.cross_fit(members(n_classes), X[:200], y[:200], cv=cv), combiner)
    for new in (None, X[200:]):
        table = ek.confidence(blend, new, y=None if new is None else y[200:])
        without_nested_fits = replace(blend, pool=replace(blend.pool, _members={})) if new is None else blend
        pd.testing.assert_series_equal(table["prediction"], without_nested_fits.predict(new), check_names=False)
        assert table["abstain"].equals(table["prediction"].isna())
        assert table["covered"].mean() > 0.75


def test_out_of_bag_rows_calibrate_the_whole_bag():
    X, y = data(2, rows=1500)
    blend = ek.blend(ek.cross_fit(ek.bag(LogisticRegression(), 12), X[:500], y[:500], cv="oob"), "mean")
    table = ek.confidence(blend, X[500:], y=y[500:])
    assert (table["members"] == 12).all()
    assert table["covered"].mean() == pytest.approx(0.9, abs=0.04)
    assert ek.reliability(table).attrs["calibration_error"] < 0.06


def test_intervals_widen_with_disagreement_and_keep_their_precision():
    predictions, y = noisy_predictions(0, 2, rows=500)
    widths = []
    for shift in (0, 1e9):
        pool = ek.Pool.from_predictions({name: values + shift for name, values in predictions.items()}, y + shift)
        new = ek.Pool.from_predictions(
            {"m0": shift + np.array([0.5, 1.5, 9.5]), "m1": shift + np.array([0.5, -0.5, -8.5])}
        )
        table = ek.confidence(ek.blend(pool, "mean"), new)
        assert table["spread"].tolist() == [0, 1, 9]
        widths.append((table["high"] - table["low"]).to_numpy())
    assert 0 < widths[0][0] < widths[0][1] < widths[0][2]
    assert widths[1] == pytest.approx(widths[0], rel=1e-4)


def test_coverage_by_class_rescues_a_rare_class():
    rng = np.random.default_rng(0)
    y = (rng.random(4000) < 0.08) * 1
    blend = ek.blend(ek.Pool.from_predictions({"a": 1 / (1 + np.exp(3 - y - rng.normal(size=4000)))}, y), "mean")
    assert ek.coverage(ek.confidence(blend, by_class=False), "class").loc[1, "coverage"] < 0.3
    assert ek.coverage(ek.confidence(blend, by_class=True), "class")["coverage"].between(0.88, 0.93).all()


def test_rows_of_no_weight_teach_nothing():
    predictions, y = noisy_predictions(0, rows=400)
    weights, new = np.arange(400) % 2, noisy_pool(0, rows=20, seed=1)
    tables = [
        ek.confidence(ek.blend(ek.Pool.from_predictions(predictions, truth, sample_weight=weights), "mean"), new)
        for truth in (y, y + 100 * (1 - weights))
    ]
    pd.testing.assert_frame_equal(*tables)


def test_copied_rows_in_groups_are_no_more_proof():
    predictions, y = noisy_predictions(2, rows=60)
    copies, groups = {name: np.repeat(p, 20, axis=0) for name, p in predictions.items()}, np.repeat(np.arange(60), 20)
    layouts = [{"folds": np.arange(1200) % 5}, {}, {"groups": groups}]  # these folds split the copies
    pools = [ek.Pool.from_predictions(copies, np.repeat(y, 20), **layout) for layout in layouts]
    naive, found, given = (ek.confidence(ek.blend(pool, "mean"), noisy_pool(seed=1))["risk"].min() for pool in pools)
    assert naive < 0.01
    assert found == given > 0.05


@pytest.mark.parametrize(("n_classes", "max_error"), [(3, 0.08), (0, 0.9)])
def test_abstention_is_a_threshold_on_trust(n_classes, max_error):
    old, new = (noisy_pool(n_classes, 2, rows=3000, absent=0.3, seed=seed) for seed in (0, 1))
    blend = ek.blend(old, "mean")
    with pytest.warns(UserWarning, match="No member is present"):
        table, unlimited = ek.confidence(blend, new, max_error=max_error), ek.confidence(blend, new)
    trust = table["confidence"] if n_classes else -table["expected_error"]
    assert trust[table["abstain"]].max() < trust[~table["abstain"]].min()
    assert table["abstain"].equals(~(unlimited["risk"] <= max_error))
    assert ek.risk_coverage(table).attrs["chosen"][1] <= max_error


def test_abstaining_on_every_row_says_why():
    with pytest.warns(UserWarning, match="Abstaining on every row: 300 held-out rows .* Raise max_error"):
        table = ek.confidence(ek.blend(noisy_pool(), "mean"), noisy_pool(seed=1), max_error=0.001)
    assert table["abstain"].all() and "Abstaining" in repr(table)


def test_too_few_rows_give_sound_answers_and_a_message():
    with pytest.warns(UserWarning, match="coverage=0.99, which takes at least 99 rows.*intervals are infinite"):
        table = ek.confidence(ek.blend(noisy_pool(0, rows=50), "mean"), coverage=0.99)
    assert (table["low"] == -np.inf).all() and (table["high"] == np.inf).all()
    with pytest.warns(UserWarning, match="sets hold every class"):
        assert set(ek.confidence(ek.blend(noisy_pool(3, rows=6), "mean"))["set"]) == {(0, 1, 2)}
    predictions, y = noisy_predictions(3)
    rare = ek.Pool.from_predictions(predictions, np.append(y[:-2] % 2, [2, 2]))
    with pytest.warns(UserWarning, match="rows of the classes 2 for"):
        assert all(2 in plausible for plausible in ek.confidence(ek.blend(rare, "mean"), by_class=True)["set"])


def test_a_new_row_without_members():
    new = ek.Pool.from_predictions({"m0": [np.nan, 0.9], "m1": [np.nan, 0.8]}, task="classification")
    with pytest.warns(UserWarning, match="No member is present for 1 row"):
        row = ek.confidence(ek.blend(noisy_pool(2, 2), "mean"), new).iloc[0]
    assert (row["members"], row["abstain"], row["set"], row["pattern"]) == (0, True, (0, 1), "none")
    assert np.isnan(row["confidence"])


def test_faultless_members_and_a_single_class():
    y = np.arange(100) % 2
    for pool in (ek.Pool.from_predictions({"a": y, "b": y}, y, task="classification"), voters(100, 0, accuracy=1)):
        assert ek.confidence(ek.blend(pool, "vote"))["confidence"].between(0.98, 0.999).all()
    ones = ek.Pool.from_predictions({"a": ["x"] * 50}, ["x"] * 50)
    assert set(ek.confidence(ek.blend(ones, "vote"))["set"]) == {("x",)}
    exact = ek.confidence(ek.blend(ek.Pool.from_predictions({"a": y + 0.5, "b": y + 0.5}, y + 0.5), "mean"))
    assert exact["low"].equals(exact["high"]) and exact["covered"].all()


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_row_is_the_same_alone_and_nothing_is_learned_twice(n_classes, monkeypatch):
    X, y = data(n_classes)
    blend = ek.blend(ek.cross_fit(members(n_classes), X, y, cv=3), "stack")
    batch, own = ek.confidence(blend, X[:9]), ek.confidence(blend)
    monkeypatch.setattr(ConfidenceModel, "__init__", None)
    pd.testing.assert_frame_equal(learned(ek.confidence(blend, X[:1])), learned(batch)[:1])
    assert ek.confidence(blend, coverage=0.5)["covered"].mean() < own["covered"].mean()
    own.loc[:, "risk"] = -1.0
    assert (ek.confidence(blend)["risk"] > 0).all()
    assert b"Pool" not in pickle.dumps(blend._calibration)


def test_the_features_of_the_pool_are_not_needed():
    X, y = data(2)
    blend = ek.blend(ek.cross_fit(members(2), X, y, cv=3), LogisticRegression())
    bare = replace(blend, pool=replace(blend.pool, X=None, _job=None, _members={}))
    pd.testing.assert_frame_equal(ek.confidence(bare, blend._member_predictions(X[:9])), ek.confidence(blend, X[:9]))


def test_members_that_the_blend_has_no_use_for_are_not_fitted_but_count_where_they_are_given():
    X, y = data(0, rows=600)
    blend = ek.blend(ek.cross_fit(members(0), X[:300], y[:300], cv=3), "best")
    own, new = ek.confidence(blend), ek.confidence(blend, X[300:], y=y[300:])
    assert (own["members"] == 3).all() and (new["members"] == 1).all() and list(blend._models) == ["linear"]
    assert new["covered"].mean() == pytest.approx(0.9, abs=0.05)


def test_a_fitted_estimator_stands_for_its_blend():
    X, y = data(2)
    model = ek.EnsembleClassifier(members(2), "mean", cv=3).fit(X, y)
    assert ek.confidence(model, X[:9])["prediction"].tolist() == model.predict(X[:9]).tolist()


def test_a_new_class_is_missed_and_an_unknown_truth_is_not_scored():
    table = ek.confidence(ek.blend(voters(200, 0), "vote"), voters(3, 1), y=["maybe", None, "yes"])
    assert table["covered"].tolist()[:2] == table["correct"].tolist()[:2] == [False, pd.NA]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coverage": 90}, "coverage=90 must be a share"),
        ({"coverage": np.nan}, "must be a share"),
        ({"max_error": 5}, "below 1, such as 0.05"),
        ({"max_error": "5%"}, "must be a number"),
        ({"y": [0]}, "truth of new rows"),
        ({"new": noisy_pool(), "y": [0]}, "300 rows but y has 1"),
        ({"new": noisy_pool(), "y": ["a"] * 300}, "none of them among the classes"),
        ({"new": noisy_pool(), "y": pd.Series(0, range(299, -1, -1))}, "another order"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        ek.confidence(ek.blend(noisy_pool(), "mean"), **options)


def test_bad_blends():
    with pytest.raises(TypeError, match=r"ek\.blend"):
        ek.confidence(noisy_pool())
    with pytest.raises(ValueError, match="needs the truth"):
        ek.confidence(ek.blend(ek.Pool.from_predictions({"a": [1.5, 2.5]}), "mean"))
    with pytest.raises(ValueError, match="no classes"):
        ek.confidence(ek.blend(noisy_pool(0), "mean"), by_class=True)
