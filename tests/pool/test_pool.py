import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

import ensemblekit as ek
from tests.support import Spy, data, members, noisy_pool, noisy_predictions

from_predictions = ek.Pool.from_predictions


def test_adding_a_member_fits_it_alone_and_leaves_the_pool_as_it_was():
    pool = ek.cross_fit({"a": Spy()}, *data(0))
    Spy.log.clear()
    assert (pool.add({"b": Spy()}).names, pool.names, len(Spy.log)) == (["a", "b"], ["a"], 5)


def test_selection():
    pool = noisy_pool()
    pd.testing.assert_frame_equal(pool[["m2", "m0"]].to_frame(), pool.to_frame()[["m2", "m0"]])
    with pytest.raises(KeyError, match="Did you mean 'm1'"):
        pool["m1x"]


def test_nothing_that_a_pool_hands_out_can_change_it():
    predictions, y = noisy_predictions(0)
    pool = from_predictions(predictions, y)
    before, frame, truth = pool.scores(), pool.to_frame(), pool.y
    frame.iloc[:], truth.iloc[:], predictions["m0"][:], y[:] = 0, 0, 0, 0
    pd.testing.assert_series_equal(pool.scores(), before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"random_state": 1}, "different folds"),
        ({"cv": 3}, "different folds"),
        ({"X": np.ones((9, 1)), "y": np.arange(9.0)}, "different rows: 150 and 9"),
        ({"y": pd.Series(data(0)[1], range(1, 151))}, "different rows"),
        ({"y": np.arange(150.0)}, "different targets"),
        ({"sample_weight": np.arange(150)}, "different row weights"),
        ({"members": {"a": Ridge()}}, "already has 'a'"),
    ],
)
def test_joining_names_the_difference(change, message):
    X, y = data(0)
    other = ek.cross_fit(**{"members": {"b": Ridge()}, "X": X, "y": y} | change)
    with pytest.raises(ValueError, match=message):
        ek.cross_fit({"a": Ridge()}, X, y).add(other)


def test_joined_pools_nest_and_predict_unless_their_features_differ():
    X, y = data(0)
    pool = ek.cross_fit({"a": Ridge()}, X, y)
    joined = pool.add(ek.cross_fit({"b": Ridge()}, X, y))
    np.testing.assert_allclose(ek.blend(joined, "mean").predict(X), Ridge().fit(X, y).predict(X))
    assert ek.compare(joined, "mean")["evaluation"].iloc[0] == "nested"
    with pytest.raises(ValueError, match="different features"):
        ek.blend(pool.add(ek.cross_fit({"b": Ridge()}, 9 * X, y)), "mean").predict(X)
    with_bare = pool.add(from_predictions({"b": y + 1}, y, folds=pool.folds))
    assert ek.compare(with_bare, "mean")["evaluation"].iloc[0] == "cross-fitted"


def test_reprs_show_scores_and_the_next_step_and_keep_names_as_text():
    pool = from_predictions({"<b>": [1.5, 2.5], "模型": [1.5, 4.5]}, [1.5, 2.5])
    assert all(part in repr(pool) for part in ("2 members on 2 rows", "1.414", "模型", "ek.compare(pool)"))
    assert "&lt;b&gt;" in pool._repr_html_()
    assert "&lt;b&gt;" in ek.blend(pool, "mean")._repr_html_()
    assert "and 30 more members" in repr(noisy_pool(n_members=50))


def test_a_list_of_estimators_is_named_by_type():
    assert ek.cross_fit([Ridge(), Ridge(), members(0)["knn"]], *data(0)).names[:2] == ["ridge", "ridge-2"]


@given(st.sampled_from([0, 2, 3]), st.integers(1, 4), st.floats(0, 0.6), st.integers(0, 99))
def test_a_pool_survives_its_frame_in_any_order_of_rows_and_classes(n_classes, n_members, absent, seed):
    pool = noisy_pool(n_classes, n_members, 30, absent, seed)
    frame = pool.to_frame()
    shuffled = {name: frame[name].dropna().sample(frac=1, random_state=seed) for name in pool.names}
    shuffled = {name: part.iloc[:, ::-1] if n_classes else part for name, part in shuffled.items()}
    pd.testing.assert_frame_equal(from_predictions(shuffled, pool.y).to_frame(), frame)
    pd.testing.assert_frame_equal(from_predictions(frame, pool.y).to_frame(), frame)


@pytest.mark.parametrize(
    ("member", "y", "options", "classes", "supports"),
    [
        ([0.25, np.nan], ["no", "yes"], {}, ["no", "yes"], [[0.75, 0.25], [np.nan] * 2]),
        ([0.25, 1.0], [1, 2], {}, [1, 2], [[0.75, 0.25], [0, 1]]),
        ([0.0, 1.0], [1, 2], {}, [1, 2], [[1, 0], [0, 1]]),
        ([0.25, 1.0], [1, 1], {}, [0, 1], [[0.75, 0.25], [0, 1]]),
        ([0.25, 1.0], [True, True], {}, [False, True], [[0.75, 0.25], [0, 1]]),
        ([0.25, 1.0], None, {"classes": ["z", "a"]}, ["z", "a"], [[0.75, 0.25], [0, 1]]),
        ([0, 1], [1, 1], {}, [0, 1], [[1, 0], [0, 1]]),
        ([2.0, np.nan], [1, 2], {}, [1, 2], [[0, 1], [np.nan] * 2]),
        (pd.array([2, None], "Int64"), [1, 2], {}, [1, 2], [[0, 1], [np.nan] * 2]),
        (["b", None], ["a", "c"], {}, ["a", "b", "c"], [[0, 1, 0], [np.nan] * 3]),
        ([True, False], [False, True], {}, [False, True], [[0, 1], [1, 0]]),
        ([[0.2, 0.3, 0.5], [1, 0, 0]], [0, 2], {}, [0, 1, 2], [[0.2, 0.3, 0.5], [1, 0, 0]]),
        (pd.DataFrame({" B": [0.9, 0], "a": [0.1, 1]}), ["a", "b"], {}, ["a", "b"], [[0.1, 0.9], [1, 0]]),
        (pd.DataFrame({"2": [0.9, 0], "1": [0.1, 1]}), [1, 2], {}, [1, 2], [[0.1, 0.9], [1, 0]]),
        (pd.DataFrame([[0.1, 0.9], [1, 0]]), [1, 2], {}, [1, 2], [[0.1, 0.9], [1, 0]]),
        (pd.DataFrame({"c": [0.9, 0], "a": [0.1, 1]}), ["a", "b"], {}, list("abc"), [[0.1, 0, 0.9], [1, 0, 0]]),
        ([[0.33, 0.66], [1, 0]], None, {}, [0, 1], [[1 / 3, 2 / 3], [1, 0]]),
    ],
)
def test_every_form_of_class_prediction(member, y, options, classes, supports):
    pool = from_predictions({"m": member}, y, **options)
    assert repr(pool.classes.tolist()) == repr(classes)
    np.testing.assert_allclose(pool._predictions.supports()[0], supports)


@pytest.mark.parametrize(
    ("member", "y"), [([1.5, 7.0, 2.0], None), ([0.5, 0.2, 0.1], [0.1, 0, 1]), ([1.5, 7, 2], [1, 7, 3])]
)
def test_regression_is_inferred_where_safe(member, y):
    assert from_predictions({"m": member}, y).task == "regression"


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        ({"m": [0.2, 0.7]}, {}, "Pass task="),
        ({"m": [3, 5]}, {}, "Pass task="),
        ({"m": [-2.5, 1.5]}, {"y": [0, 1]}, "Pass task="),
        ({"m": [-2.5, 0.5]}, {"classes": [0, 1]}, r"'m', 1 row \(0\): a probability lies"),
        ({"m": [1.5, np.inf]}, {}, r"'m', 1 row \(1\): infinity"),
        ({"m": [[0.9, 0.9]]}, {}, "not probabilities"),
        ({"m": [[1.0, np.nan]]}, {}, "NaN for all"),
        ({"m": [0.5, 0.5, 0.5]}, {"y": list("abc")}, "3 classes"),
        ({"m": [[0.5, 0.5]] * 3}, {"y": list("abc")}, "2 columns"),
        ({"m": ["Yes", "no"]}, {"y": ["yes", "no"]}, "'m' has the labels 'Yes'"),
        ({"m": [0, 1]}, {"y": ["yes", "no"]}, "'m' has the labels 0, 1"),
        ({"m": ["a", "b"]}, {"y": ["a", "c"], "classes": ["a", "b"]}, "y has the labels 'c'"),
        ({"m": pd.DataFrame({"p0": [0.5], "p1": [0.5]})}, {"y": ["a"]}, "Name each column"),
        ({"a": [1.5, 2.5], "b": [1.5]}, {}, "'b' has 1 row but the pool has 2"),
        ({"m": pd.Series([1.5], ["x"])}, {"y": pd.Series([1.5], ["z"])}, r"\('x'\): y has no such row"),
        ({"m": pd.Series([1.5, 2], [0, 0])}, {"y": pd.Series([1.5, 2])}, "repeats 0"),
        ({"a": pd.Series([1.5, 2]), "b": pd.Series([2, 1.5], [1, 0])}, {"y": [1.5, 2]}, "y has no index"),
        ({"m": [1.5, 2.5]}, {"folds": [0, 1], "groups": ["g", "g"]}, "'g' lie in several folds"),
        ([[1.5, 2.5]], {}, "by member"),
    ],
)
def test_bad_predictions_are_explained(predictions, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        from_predictions(predictions, **options)


def test_folds_groups_weights_and_features_are_aligned_by_index():
    backwards = pd.Series([0, 1], ["b", "a"])
    pool = from_predictions(
        {"m": pd.Series([1.5, 2.5], ["a", "b"])},
        folds=backwards,
        groups=backwards,
        sample_weight=backwards,
        X=backwards.to_frame(),
    )
    assert [list(values) for values in (pool.folds, pool.groups, pool.sample_weight, pool.X[0])] == [[1, 0]] * 4


def test_classes_in_another_coding_are_refused_not_taken_as_further_classes():
    y = np.arange(40) % 2 + 1
    for member in (y - 1, y + 1, pd.DataFrame({"0": 2.0 - y, "1": y - 1.0})):
        with pytest.raises(ValueError, match=r"Member 'a' has the classes .* but y has"):
            from_predictions({"a": member}, y)
    with pytest.raises(ValueError, match="'no', 'yess', but y has 'no', 'yes'"):
        from_predictions({"a": pd.DataFrame({"no": 2.0 - y, "yess": y - 1.0})}, ["no", "yes"] * 20)
    assert from_predictions({"a": y - 1}, y, classes=[0, 1, 2]).scores()["a"] == 0


def test_one_probability_headed_by_the_first_class_is_not_read_upside_down():
    member, y = pd.DataFrame({"bad": [0.9, 0.2]}), ["bad", "good"]
    with pytest.raises(ValueError, match="pass positive='bad'"):
        from_predictions({"a": member}, y)
    assert from_predictions({"a": member}, y, classes=["good", "bad"]).scores("accuracy")["a"] == 1


def test_class_columns_match_whole_numbers_of_either_type():
    for columns, y in (([1, 0], [1.0, 0.0]), ([1.0, 0.0], [1, 0])):
        member = pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=columns)
        assert from_predictions({"a": member}, y).scores("accuracy")["a"] == 1


def test_masked_predictions_are_absent():
    pool = from_predictions({"a": np.ma.masked_equal([1.5, -999, 2.5], -999)})
    assert pool.present["a"].tolist() == [True, False, True]


def test_members_named_by_numbers_answer_to_them():
    pool = from_predictions({1: [1.5, 2.5, 3.5], 2: [1.5, 2.5, 4.5]}, [1.5, 2.5, 3.5])
    assert 1 in pool and pool[[2]].names == ["2"]
    assert ek.blend(pool, "mean", weights={2: 3, 1: 1}).predict().iloc[2] == 4.25
    assert ek.compare(pool, np.array(["mean"]), against=2).loc["1", "gain"] == pytest.approx(3**-0.5)


def test_a_new_row_of_certainty_is_not_taken_for_the_label_1():
    with pytest.raises(ValueError, match="could be the label 1 or the probability of 2"):
        from_predictions({"a": [1.0]}, classes=[1, 2])
    assert from_predictions({"a": [1]}, classes=[1, 2]).to_frame()["a"].tolist() == [1]
    assert from_predictions({"a": pd.Series([0.9, 0.2], name="0")}, [1, 0]).scores("accuracy")["a"] == 1


def test_a_late_row_that_is_no_probability_is_named():
    values = np.full(5000, 0.25)
    values[4999] = 1.5
    with pytest.raises(ValueError, match=r"'a', 1 row \(4999\).*task=\"regression\""):
        ek.Pool.from_predictions({"a": values}, np.arange(5000) % 2)


def test_the_classes_cannot_be_edited_and_the_users_own_stay_editable():
    given = np.array([0, 1])
    pool = ek.Pool.from_predictions({"a": [0.25, 0.75]}, [0, 1], classes=given)
    given[0] = 5
    with pytest.raises(ValueError, match="read-only"):
        pool.classes[0] = 7
    assert pool.classes.tolist() == [0, 1]
