"""No combiner reads the target from what a member's model missed by leaving a fold out."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneOut
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import ensemblekit as ek
from tests.support import data, members


def sites(seed, n_sites=6):
    """Half of the target's variance of 2 is a site's own, which nothing can predict."""
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(n_sites), 40)
    X = rng.normal(size=(len(groups), 2))
    effects = rng.normal(size=n_sites)
    y = X[:, 0] + ((effects - effects.mean()) / effects.std())[groups]
    return ek.cross_fit({"constant": DummyRegressor(), "ridge": Ridge()}, X, y, groups=groups, cv=n_sites)


class LeastSquares:
    def fit(self, predictions, y):
        self.model = LinearRegression().fit(predictions.T, y)

    def combine(self, predictions):
        return self.model.predict(predictions.T)


def own_rmse(pool, combiner):
    return np.sqrt(np.mean((ek.blend(pool, combiner).predict() - pool.y) ** 2))


@pytest.mark.parametrize("combiner", ["auto", "stack", LinearRegression(), DecisionTreeRegressor(), LeastSquares])
def test_no_combiner_predicts_a_sites_own_effect(combiner):
    assert all(own_rmse(sites(seed), combiner) > 0.9 for seed in range(3))


def test_the_fit_for_new_rows_does_not_invert_a_constant():
    assert abs(ek.blend(sites(0), "stack").weights["constant"]) < 1.5  # with its offsets, -6


@pytest.mark.parametrize("nested", [True, False])
def test_the_tables_give_a_constant_no_credit(nested):
    pool = sites(0)
    assert ek.compare(pool, nested=nested)["score"].min() > 0.9
    assert ek.prune(pool, "stack", nested=nested)["score"].min() > 0.9
    assert ek.contributions(pool, "stack", nested=nested).loc["constant", "gain"] < 0.1


@pytest.mark.parametrize("strategy", ["mean", "median"])
@pytest.mark.parametrize("combiner", [LinearRegression(), DecisionTreeRegressor(random_state=0)])
def test_leaving_one_out_does_not_give_its_target_away(strategy, combiner):
    y = np.random.default_rng(0).normal(size=60)
    pool = ek.cross_fit([DummyRegressor(strategy=strategy)], y[:, None], y, cv=LeaveOneOut())
    assert own_rmse(pool, combiner) > 0.85 * y.std()


@pytest.mark.parametrize("strategy", ["prior", "most_frequent"])
@pytest.mark.parametrize("combiner", [LogisticRegression(C=1e6), DecisionTreeClassifier(random_state=0)])
def test_leaving_one_out_does_not_give_its_class_away(strategy, combiner):
    y = np.arange(80) % 2
    pool = ek.cross_fit([DummyClassifier(strategy=strategy)], y[:, None], y, cv=LeaveOneOut())
    assert (ek.blend(pool, combiner).predict() == y).mean() < 0.75


@pytest.mark.parametrize("folds", [np.arange(100), None])
def test_nor_does_the_difference_of_two_good_members(folds):
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    y = x + noise
    mean_of_others = (y.sum() - y) / 99
    pool = ek.Pool.from_predictions({"full": mean_of_others + x, "shrunk": mean_of_others + x / 2}, y, folds=folds)
    assert own_rmse(pool, LinearRegression()) == pytest.approx(noise.std(), rel=0.1)


def test_a_member_that_is_absent_on_some_rows_is_no_exception():
    pool = sites(0)
    constant = pool.to_frame()["constant"].mask(np.arange(240) % 7 == 0)
    bare = ek.Pool.from_predictions({"constant": constant}, pool.y, folds=pool.folds)
    errors = ek.blend(bare, LinearRegression()).predict() - pool.y
    assert errors.std() > 0.9 * pool.y.std()


def test_real_differences_between_groups_are_still_learned():
    groups = np.repeat(np.arange(5), 40)
    X = np.random.default_rng(0).normal(size=(200, 1)) / 10 + groups[:, None]
    pool = ek.cross_fit({"constant": DummyRegressor(), "linear": Ridge()}, X, X[:, 0], groups=groups)
    assert own_rmse(pool, "stack") < 0.05


@pytest.mark.parametrize("cv", [5, LeaveOneOut()])
def test_ordinary_members_reach_the_combiner_as_they_are(cv):
    pool = ek.cross_fit(members(0), *data(0, 60), cv=cv)
    expected = LinearRegression().fit(pool.to_frame().to_numpy(), pool.y).coef_
    np.testing.assert_allclose(ek.blend(pool, LeastSquares)._fitted.rule.model.coef_, expected)
