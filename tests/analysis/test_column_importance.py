import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ensemblekit as ek

X = np.random.default_rng(0).normal(size=(400, 4))


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_array, np.ndarray.tolist])
def test_shuffling_a_linear_term_costs_twice_its_variance(form):
    pool = ek.cross_fit(ek.bag(Ridge(0.01), 1, "subsample"), form(X), X @ [3, 1, 0, 0], cv="oob")
    table = ek.column_importance(pool, "neg_mean_squared_error")
    assert table["importance"].tolist() == pytest.approx([18, 2, 0, 0], rel=0.25, abs=1e-3)
    assert table.index[:2].tolist() == [0, 1]
    assert table.equals(ek.column_importance(pool, "neg_mean_squared_error"))  # the pool's X is unharmed


def test_a_forest_gets_no_credit_for_noise_that_it_memorised():
    y = X[:, 0] + np.random.default_rng(1).normal(size=400) > 0
    table = ek.column_importance(ek.Pool.from_ensemble(RandomForestClassifier(40, random_state=0).fit(X, y), X, y))
    assert table.index[table["low"] > 0].tolist() == [0]


def test_categories_sets_of_columns_and_folds_whose_models_were_dropped():
    frame = pd.DataFrame({"sign": pd.Categorical(np.where(X[:, 0] > 0, "+", "-")), "a": X[:, 1], "b": X[:, 2]})
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["sign"]), remainder="passthrough"), LogisticRegression()
    )
    pool = ek.cross_fit([model], frame, X[:, 0] > 0, cv=2, keep_models=False)
    table = ek.column_importance(pool, "accuracy", {"kind": "sign", "numbers": ["a", "b"]})
    assert table["importance"].to_dict() == pytest.approx({"kind": 0.5, "numbers": 0}, abs=0.07)
    with pytest.raises(ValueError, match="Unknown column 'c'"):
        ek.column_importance(pool, columns=["c"])
    with pytest.raises(ValueError, match="needs a pool with models"):
        ek.column_importance(ek.Pool.from_predictions({"a": X[:, 0]}, X[:, 1]))


def test_in_time_order_a_column_that_helps_in_one_period_only_is_in_doubt():
    y = X[:, 0] * np.where(np.arange(400) < 300, 1, -0.2)
    row = ek.column_importance(ek.cross_fit([Ridge()], X, y, cv=TimeSeriesSplit(3))).loc[0]
    assert row["low"] < 0 < row["importance"]
