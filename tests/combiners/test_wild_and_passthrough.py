import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import ensemblekit as ek


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    signal = 2 * rng.normal(size=1600)
    given = pd.DataFrame({name: signal + rng.normal(0, 0.5, 1600) for name in "abc"})
    return given, signal + rng.normal(size=1600)


@pytest.mark.parametrize("rows", [[5], [900], [5, 900]], ids=["training", "new", "both"])
def test_stack_treats_a_wild_number_as_absent(data, rows, tmp_path):
    given, y = data

    def predict(value):
        given.loc[rows, "c"] = value
        ek.save(ek.blend(ek.Pool.from_predictions(given[:800], y[:800]), "stack"), tmp_path / "blend.ek")
        return ek.load(tmp_path / "blend.ek").predict(ek.Pool.from_predictions(given[800:], task="regression"))

    np.testing.assert_allclose(predict(-1e13), predict(np.nan))


def test_stack_extrapolates_where_all_members_do(data):
    given, y = data
    blend = ek.blend(ek.Pool.from_predictions(given, y), "stack")
    far = ek.Pool.from_predictions(given[:1] + 1e6, task="regression")
    assert np.asarray(blend.predict(far)) == pytest.approx(1e6, rel=0.1)


@pytest.mark.parametrize("passthrough", [["age"], "age", pd.Index(["age"])])
def test_passthrough_takes_only_the_named_columns(data, passthrough):
    given, y = data
    X = pd.DataFrame({"answer": y, "age": np.arange(1600.0)})
    pool = ek.Pool.from_predictions(given, y, X=X)
    blend = ek.blend(pool, LinearRegression(), passthrough=passthrough)
    features = given.assign(age=X["age"])
    new = ek.Pool.from_predictions(given, X=X, task="regression")
    np.testing.assert_allclose(blend.predict(new), LinearRegression().fit(features, y).predict(features), atol=1e-8)


def test_passthrough_names_an_unknown_column(data):
    pool = ek.Pool.from_predictions(*data, X=pd.DataFrame({"age": np.arange(1600.0)}))
    with pytest.raises((KeyError, ValueError), match="agee"):
        ek.blend(pool, LinearRegression(), passthrough=["agee"])
