import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

import ensemblekit as ek

RNG = np.random.default_rng(0)
AMOUNTS = RNG.normal(500, 2000, 60).round(2)
DATES = pd.date_range("2020-01-01", periods=60)


@pytest.mark.parametrize("style", ["{}{:,.2f}", "{}${:,.2f}", "{}{:.2f} €", "{}{:.2f}%"])
def test_amounts_are_read_as_numbers(style):
    texts = pd.DataFrame({"price": [*(style.format("-" * int(x < 0), abs(x)) for x in AMOUNTS), "?"]})
    numbers = pd.DataFrame({"price": [*AMOUNTS, np.nan]})
    prepare = ek.Prepare().fit(texts)
    np.testing.assert_allclose(prepare.transform(texts), ek.Prepare().fit_transform(numbers))
    np.testing.assert_allclose(prepare.transform(numbers), prepare.transform(texts))


@pytest.mark.parametrize("values", [["1,2", "1,3", "2,3"], ["$5", "€5", "£5"]])
def test_lists_and_mixed_currencies_stay_categories(values):
    assert ek.Prepare().fit_transform(pd.DataFrame({"a": values * 3})).shape == (9, 3)


def test_an_id_that_was_entered_twice_is_still_left_out():
    X = pd.DataFrame({"ID": [0, *range(59)], "a": AMOUNTS})
    np.testing.assert_array_equal(ek.Prepare().fit_transform(X), ek.Prepare().fit_transform(X[["a"]]))


@pytest.mark.parametrize("index", [DATES.astype(str), DATES.strftime("%d/%m/%Y"), pd.CategoricalIndex(DATES)])
def test_dates_that_were_not_parsed_split_forward(index):
    X = pd.DataFrame({"a": AMOUNTS})
    parsed, pool = (ek.cross_fit({"m": Ridge()}, X.set_axis(labels), AMOUNTS) for labels in (DATES, index))
    assert pool.ordered
    np.testing.assert_array_equal(pool.folds, parsed.folds)


@pytest.mark.parametrize("pattern", ["C-{:03}", "2019-{:03}", "{}.1.5", "10{:02}", "row {}"])
def test_an_index_of_codes_is_not_taken_for_dates(pattern):
    X = pd.DataFrame({"a": AMOUNTS}, index=map(pattern.format, range(60)))
    assert not ek.cross_fit({"m": Ridge()}, X, AMOUNTS).ordered


def test_decompose_tests_on_the_latest_dates():
    X = pd.DataFrame({"a": AMOUNTS}, index=DATES)
    y = np.repeat([0.0, 3.0], [50, 10])
    assert ek.decompose({"m": DummyRegressor()}, X, y, rounds=2).loc[1, "loss"] == pytest.approx(9)


def test_predictions_keep_copies_together_unless_their_folds_split_them():
    rows = np.tile(np.arange(60), 2)
    X = RNG.normal(size=(60, 3))[rows]
    y = AMOUNTS[rows]
    for folds in (None, rows % 3):
        np.testing.assert_array_equal(ek.Pool.from_predictions({"a": y + 1}, y, X=X, folds=folds).groups, rows)
    assert ek.Pool.from_predictions({"a": y + 1}, y, X=X, folds=np.repeat([0, 1], 60)).groups is None
