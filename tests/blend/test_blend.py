import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import KFold, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

import ensemblekit as ek
from tests.support import Spy, data, members, noisy_pool

from_predictions = ek.Pool.from_predictions


def test_new_rows_come_from_a_refit_or_from_the_fold_models():
    X, y = data(0)
    pool = ek.cross_fit([Ridge(50)], X, y, cv=KFold(3))
    by_fold = [Ridge(50).fit(X[train], y[train]).predict(X) for train, _ in KFold(3).split(X)]
    np.testing.assert_allclose(ek.blend(pool, "mean").predict(X), Ridge(50).fit(X, y).predict(X))
    np.testing.assert_allclose(ek.blend(pool, "mean", refit=False).predict(X), np.mean(by_fold, axis=0))


def test_only_members_in_use_are_refitted_and_only_once():
    X, y = data(0)
    pool = ek.cross_fit({"linear": Ridge(), "spy": Spy()}, X, y)
    Spy.log.clear()
    ek.blend(pool, "best").predict(X)
    ek.blend(pool, "mean", weights=[1, 0]).predict(X)
    assert Spy.log == []
    ek.blend(pool, "mean").predict(X)
    ek.blend(pool, "stack").predict(X)
    assert len(Spy.log) == 1


def test_hold_out_blending_learns_from_the_held_out_rows_alone():
    X, y = data(0)
    pool = ek.cross_fit(members(0), X, y, cv=0.3)
    held = pool.to_frame().dropna()
    final = LinearRegression().fit(held.to_numpy(), y[held.index])
    blend = ek.blend(pool, LinearRegression(), refit=False)
    np.testing.assert_allclose(blend.predict(X[held.index]), final.predict(held.to_numpy()))
    assert blend.predict().count() == 45


def test_own_rows_come_from_combiners_that_did_not_see_them():
    pool = noisy_pool(0, folds=np.arange(300) % 4)
    expected = cross_val_predict(Ridge(), pool.to_frame(), pool.y, cv=PredefinedSplit(pool.folds))
    np.testing.assert_allclose(ek.blend(pool, Ridge()).predict(), expected)


def test_answers_carry_the_users_index_and_classes():
    X, y = data(3)
    frame = pd.DataFrame(X, [f"row{n}" for n in range(150)])
    blend = ek.blend(ek.cross_fit(members(), frame, np.array(list("abc"))[y]), "mean")
    probabilities = blend.predict_proba(frame[5:8])
    assert (list(probabilities.index), list(probabilities.columns)) == (["row5", "row6", "row7"], list("abc"))
    assert blend.predict(frame[5:8]).to_dict() == probabilities.idxmax(axis=1).to_dict()


def test_passthrough_keeps_a_frames_names_and_types():
    shift = np.arange(100) % 2
    X, y = pd.DataFrame({"site": np.array(["north", "south"])[shift]}), np.arange(100) + 50.0 * shift
    pool = from_predictions({"trend": np.arange(100.0)}, y, X=X, task="regression")
    encode = make_column_transformer((OneHotEncoder(), make_column_selector("site")), remainder="passthrough")
    np.testing.assert_allclose(
        ek.blend(pool, make_pipeline(encode, LinearRegression()), passthrough=True).predict(), y, atol=1e-9
    )
    with pytest.raises(ValueError, match="Pass X="):
        ek.blend(noisy_pool(0), Ridge(), passthrough=True)


def test_a_second_layer_is_an_ensemble_as_the_combiner():
    X, y = data()
    pool = ek.cross_fit(members(), X, y, groups=np.arange(150) // 5)
    layer = ek.blend(pool, ek.EnsembleClassifier(members(), "mean"))._fitted.rule.model_.estimator
    assert layer.n_features_in_ == 3
    assert len(set(zip(layer.pool_.groups, layer.pool_.folds))) == 30


def test_new_predictions_may_come_in_any_order_of_members_and_classes():
    pool = from_predictions({"a": [0.1, 0.8], "b": [0.3, 0.6], "c": [0.5, 0.5]}, ["no", "yes"])
    blend = ek.blend(pool, "mean", weights={"c": 0, "b": 1, "a": 3})
    backwards = from_predictions({"b": [0.8], "extra": [0.5], "a": [0.4]}, classes=["yes", "no"])
    unnamed = from_predictions({"a": [0.6], "b": [0.2]}, task="classification")
    for new in (backwards, unnamed):
        assert blend.predict_proba(new)["yes"].item() == pytest.approx(0.5)
    with pytest.raises(ValueError, match="lack 'b'"):
        blend.predict(unnamed["a"])
    with pytest.raises(ValueError, match=r"classes=blend\.classes"):
        blend.predict(from_predictions({"a": ["x"], "b": ["yes"]}))


def test_absent_is_never_zero_and_a_row_without_members_is_nan_with_a_warning():
    blend = ek.blend(from_predictions({"a": [1.5], "b": [2.5]}), "mean")
    with pytest.warns(UserWarning, match=r"No member is present for 1 row \(2\)"):
        answer = blend.predict(from_predictions({"a": [2.5, np.nan, np.nan], "b": [4.5, 8, np.nan]}))
    np.testing.assert_array_equal(answer, [3.5, 8, np.nan])


def test_best_ranks_on_shared_rows_and_falls_back():
    y = np.zeros(40)
    hard = np.arange(40) >= 20
    pool = from_predictions(
        {"easy_rows": np.where(hard, np.nan, 1.5), "all_rows": np.where(hard, 9, 0.5)}, y, task="regression"
    )
    blend = ek.blend(pool, "best")
    assert blend.weights.to_dict() == {"easy_rows": 0, "all_rows": 1}
    assert blend.predict(from_predictions({"easy_rows": [3.5, 3.5], "all_rows": [7, np.nan]})).tolist() == [7, 3.5]


@pytest.mark.parametrize("order", [["a", "b"], ["b", "a"]])
def test_a_tied_vote_goes_by_mean_probability_and_then_to_the_first_class(order):
    sure = from_predictions({"a": [0.9, 0.6], "b": [0.4, 0.1]}, classes=["x", "y"])
    labels = from_predictions({"a": ["x", "y"], "b": ["y", "x"]})
    assert ek.blend(sure[order], "vote").predict().tolist() == ["y", "x"]
    assert ek.blend(labels[order], "vote").predict().tolist() == ["x", "x"]


def test_rounding_in_weights_does_not_settle_a_tie():
    pool = from_predictions({"a": ["y"], "b": ["y"], "c": ["x"]})
    assert ek.blend(pool, "vote", weights=[0.1, 0.2, 0.3]).predict().item() == "x"


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1, 1], "'m1' are negative"),
        ([1, np.nan, 1, 1], "not finite"),
        ([0, 0, 0, 0], "all zero"),
        ([1, 2], "2 weights for 4 members"),
        ({"m0": 1, "m9": 1}, "Unknown member 'm9'"),
        ({"m0": 1, "m1": 1}, "none for 'm2', 'm3'"),
    ],
)
@pytest.mark.parametrize("rule", ["mean", "vote"])
def test_bad_weights_are_refused(rule, weights, message):
    with pytest.raises(ValueError, match=message):
        ek.blend(noisy_pool(), rule, weights=weights)


def test_row_weights_reach_the_combiner():
    columns, y = {"a": [0.5, 0.5, 9.5], "b": [9.5, 9.5, 0.5]}, [0.5] * 3
    assert ek.blend(from_predictions(columns, y), "best").uses == ["a"]
    assert ek.blend(from_predictions(columns, y, sample_weight=[1, 1, 5]), "best").uses == ["b"]


@pytest.mark.parametrize(
    ("combiner", "params", "message"),
    [
        ("gredy", {}, "Did you mean 'greedy'"),
        ("greedy", {"round": 3}, "Did you mean 'rounds'"),
        ("best", {"weights": [1, 1, 1, 1]}, "takes no 'weights'"),
        ("vote", {}, "is for classification"),
        (LogisticRegression(), {}, "is for classification"),
        (Ridge, {}, "instance"),
        (3, {}, "not a combiner"),
    ],
)
def test_bad_combiners_are_explained(combiner, params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ek.blend(noisy_pool(0), combiner, **params)


def test_what_is_missing_is_named():
    with pytest.raises(ValueError, match="learns from the truth"):
        ek.blend(from_predictions({"a": [1.5]}), "stack")
    with pytest.raises(ValueError, match="no models for 'm0'"):
        ek.blend(noisy_pool(), "mean").predict(np.ones((2, 2)))
    with pytest.raises(ek.MemberError, match="'linear' failed on the new rows"):
        ek.blend(ek.cross_fit(members(), *data()), "mean").predict(np.ones((2, 2)))


@pytest.mark.parametrize("as_source", [False, True])
def test_new_columns_are_matched_by_name_even_for_members_that_go_by_position(as_source, tmp_path):
    X, y = data(0)
    X, member = pd.DataFrame(X, columns=list("abcde")), LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)
    given = (lambda table: {"table": table}) if as_source else (lambda table: table)
    blend = ek.blend(ek.cross_fit([ek.View(member, "table") if as_source else member], given(X), y, cv=2), "mean")
    ek.save(blend, tmp_path / "blend.ek")
    expected = member.fit(X, y).predict(X)
    for predictor in (blend, ek.load(tmp_path / "blend.ek", trusted=True)):
        np.testing.assert_allclose(predictor.predict(given(X[list("edcba")].assign(id=1))), expected)
        with pytest.raises(ValueError, match="'id' in place of 'a'"):
            predictor.predict(given(X.drop(columns="a").assign(id=1)))


def test_a_member_that_edits_its_input_harms_neither_the_others_nor_the_user():
    def shift(X):
        X[:, 0] += 5
        return X

    def margins_and_blend(step):
        pool = ek.cross_fit([make_pipeline(FunctionTransformer(step), LinearSVC()), LogisticRegression()], X, y, cv=2)
        return pool._predictions.margins["linearsvc"], ek.blend(pool, "mean", refit=False).predict_proba(X)

    X, y = data()
    for found, expected in zip(margins_and_blend(shift), margins_and_blend(lambda X: shift(X.copy()))):
        np.testing.assert_allclose(found, expected)
    np.testing.assert_array_equal(X, data()[0])


def test_a_blend_does_not_follow_later_changes_to_its_estimator():
    pool, ridge = noisy_pool(0), Ridge()
    blend = ek.blend(pool, ridge)
    ridge.set_params(alpha=1e6)
    np.testing.assert_allclose(blend.predict(), ek.blend(pool, Ridge()).predict())


@pytest.mark.parametrize("combiner", ["vote", "auto", "online"])
def test_labels_are_the_same_whether_or_not_the_probabilities_came_first(combiner):
    pool = noisy_pool(3, 4, absent=0.3, ordered=True)
    first, second = (ek.blend(pool, combiner, metric="balanced_accuracy") for _ in range(2))
    second.predict_proba()
    assert first.predict().equals(second.predict())
