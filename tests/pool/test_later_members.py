"""Slips in adding members and test rows, and in submitting them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ensemblekit as ek

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"], index=rng.permutation(60))
y = X["a"] + rng.normal(size=60)
X_test = pd.DataFrame(rng.normal(size=(9, 2)), columns=["a", "b"])


@pytest.fixture(scope="module")
def pool():
    return ek.cross_fit({"ridge": Ridge()}, X, y, cv=3, test=X_test)


def test_row_numbers_are_not_taken_for_the_ids_of_a_shuffled_pool(pool):
    predictions = pool.to_frame()["ridge"]
    with pytest.raises(ValueError, match="'later' has the default index"):
        pool.add({"later": predictions.reset_index(drop=True)})
    with pytest.raises(ValueError, match="'later' has the default index"):
        pool.add({"later": Ridge()}, X=X.reset_index(drop=True), test=X_test)
    assert pool.add({"later": predictions.sort_index()}).to_frame()["later"].equals(predictions)


def test_row_numbers_are_not_taken_for_the_ids_of_a_shuffled_sample(pool, tmp_path):
    sample = tmp_path / "sample.csv"
    output = tmp_path / "output.csv"
    pd.DataFrame({"id": range(8, -1, -1), "y": 0}).to_csv(sample, index=False)
    predictions = ek.blend(pool, "mean").predict(pool.test)
    with pytest.raises(ValueError, match=r"rename_axis\('id'\).*id=False"):
        ek.write_predictions(predictions, output, like=sample)
    ek.write_predictions(predictions.rename_axis("id"), output, like=sample)
    np.testing.assert_allclose(pd.read_csv(output)["y"], predictions[::-1])
    ek.write_predictions(predictions, output, like=sample, id=False)
    np.testing.assert_allclose(pd.read_csv(output)["y"], predictions)


def test_test_predictions_may_follow_their_member(pool):
    on_test = pool.test.to_frame()["ridge"] + 1
    later = pool.add({"later": y}).add({}, test={"later": on_test[::-1]})
    assert later.test.to_frame()["later"].equals(on_test)
    with pytest.raises(ValueError, match="already has predictions of 'later'"):
        later.add({}, test={"later": on_test})


def test_labels_do_not_stand_in_for_probabilities_of_the_test_rows():
    pool = ek.cross_fit({"linear": LogisticRegression()}, X, y.gt(0).astype(int), cv=3, test=X_test)
    with pytest.raises(ValueError, match="'later' gives labels"):
        pool.add({"later": pool.to_frame()["linear"]}, test={"later": X_test["a"].gt(0).astype(int)})


@pytest.mark.parametrize("test", [[X_test, X_test["a"]], [(X_test, X_test["a"])]])
def test_the_rows_and_their_truth_may_come_in_a_list(pool, test):
    given = ek.cross_fit({"ridge": Ridge()}, X, y, cv=3, test=test).test
    assert given.to_frame().equals(pool.test.to_frame())
    np.testing.assert_array_equal(given.y, X_test["a"])


def test_a_failure_on_test_rows_names_the_columns_with_other_categories():
    train = pd.DataFrame({"colour": pd.Categorical(["red", "blue"] * 30)}, index=X.index)
    test = pd.DataFrame({"colour": pd.Categorical(["red", "green"])})
    with pytest.raises(ek.MemberError, match="categories of 'colour'"):
        ek.cross_fit([make_pipeline(OneHotEncoder(), Ridge())], train, y, cv=3, test=test)


def test_scoring_test_rows_without_a_truth_says_how_to_give_it(pool):
    with pytest.raises(ValueError, match=r"test=\(X_test, y_test\)"):
        pool.test.scores()
