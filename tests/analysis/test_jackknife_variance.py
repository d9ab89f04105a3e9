import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import AdaBoostRegressor, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge

import ensemblekit as ek
from ensemblekit._analysis import jackknife_variance
from tests.support import data

pytestmark = pytest.mark.filterwarnings("ignore:.*too few")


def by_definition(forest, predictions, n_rows):
    counts = np.array([np.bincount(rows, minlength=n_rows) for rows in forest.estimators_samples_])
    deviations, n_trees = predictions - predictions.mean(axis=0), len(counts)
    covariances = (counts - 1).T @ deviations / n_trees
    return (covariances**2).sum(axis=0) - counts.var(axis=0).sum() * deviations.var(axis=0) / n_trees


@pytest.mark.parametrize("n_trees", [20, 80])
def test_it_is_the_definition_where_that_is_positive_and_never_negative(n_trees, monkeypatch):
    monkeypatch.setattr(jackknife_variance, "BATCH_CELLS", 500)
    X, y = data(0, rows=200)
    forest = RandomForestRegressor(n_trees, random_state=0).fit(X[:60], y[:60])
    expected = by_definition(forest, np.array([tree.predict(X) for tree in forest]), 60)
    table = ek.jackknife_variance(forest, X)
    assert (expected < 0).any() and (table["variance"] > 0).all() and not table["reliable"][expected < 0].any()
    assert np.allclose(table["variance"][expected > 0], expected[expected > 0])
    assert np.allclose(table["prediction"], forest.predict(X))
    assert table.equals(ek.jackknife_variance(ek.Pool.from_ensemble(forest, X[:60], y[:60]), X))


def test_classes():
    X, y = data(3)
    X = pd.DataFrame(X, range(10, 160)).add_prefix("x")
    forest = RandomForestClassifier(30, random_state=0).fit(X, np.array(["a", "b", "c"])[y])
    expected = by_definition(forest, np.array([tree.predict_proba(X.to_numpy())[:, 1] for tree in forest]), 150)
    table = ek.jackknife_variance(forest, X, label="b")
    assert table.index.equals(X.index) and np.allclose(table["variance"][expected > 1e-12], expected[expected > 1e-12])
    assert np.allclose(ek.jackknife_variance(forest, X)["prediction"], forest.predict_proba(X).max(axis=1))
    with pytest.raises(ValueError, match="Unknown class 'z'"):
        ek.jackknife_variance(forest, X, label="z")


@pytest.mark.parametrize(("sampler", "cv"), [("bootstrap", "oob"), ("subsample", "oob"), ("bayesian", 0.5)])
@pytest.mark.parametrize("copies", [1, 4])
def test_a_bagged_mean_has_the_variance_of_a_mean_of_independent_groups(sampler, cv, copies):
    values = np.random.default_rng(0).normal(size=30)
    y, groups = np.repeat(values, copies), np.repeat(np.arange(30), copies)
    X = np.zeros((len(y), 1))
    ensemble = ek.EnsembleRegressor(ek.bag(DummyRegressor(), 400, sampler), "mean", cv=cv).fit(X, y, groups=groups)
    row = ek.jackknife_variance(ensemble, X[:1]).iloc[0]
    assert row["reliable"] and row["variance"] == pytest.approx(values.var() / 30, rel=0.3)


def test_twenty_trees_are_too_few():
    X, y = data(0)
    with pytest.warns(UserWarning, match="20 members are too few"):
        table = ek.jackknife_variance(RandomForestRegressor(20, random_state=0).fit(X, y), X)
    assert "too few" in repr(table) and (table["variance"] >= 0).all()


def test_what_it_does_not_apply_to():
    X, y = data(0)
    for source, message in [
        (ExtraTreesRegressor(3).fit(X, y), "trained on different rows"),
        (AdaBoostRegressor(n_estimators=2).fit(X, y), "is no bag"),
        (ek.cross_fit([Ridge(), Ridge()], X, y), "each member's sample"),
        (ek.cross_fit(ek.bag(Ridge(), 3, "block"), X, y, cv="oob"), "blocks are not"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            ek.jackknife_variance(source, X)
