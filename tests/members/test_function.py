"""Functions are members."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import ensemblekit as ek

X, y = make_classification(120, 5, random_state=0)
WORDS = np.array(["no", "yes"])[y]
ROWS = np.arange(120)
NUMBERED = ROWS[:, None] * 1.0


def linear(X, y, C=1.0):
    return LogisticRegression(C=C).fit(X, y)


def noisy(X, y, seed):
    offset = np.random.default_rng(seed).normal()
    return lambda X: X[:, 0] + offset


@pytest.mark.parametrize(
    ("model", "target"),
    [(LogisticRegression(), WORDS), (LogisticRegression(), y), (LinearSVC(), y), (Ridge(), X[:, 0])],
)
def test_a_function_equals_the_estimator_that_it_fits(model, target):
    ours = ek.cross_fit({"m": lambda X, y: type(model)().fit(X, y)}, X, target)
    theirs = ek.cross_fit({"m": model}, X, target)
    assert ours.task == theirs.task
    pd.testing.assert_frame_equal(ours.to_frame(), theirs.to_frame())
    pd.testing.assert_series_equal(ek.blend(ours, "mean").predict(X), ek.blend(theirs, "mean").predict(X))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: {"m": ek.View(model, [0, 1])},
        lambda model: {"m": make_pipeline(StandardScaler(), model)},
        lambda model: {"m": ek.Unweighted(model)},
        lambda model: ek.per_view(model, {"m": [0, 1]}),
        lambda model: ek.bag(model, 2, "subsample", name="m"),
    ],
)
def test_a_function_goes_where_an_estimator_does(wrap):
    ours, theirs = (ek.cross_fit(wrap(model), X, WORDS, cv=2) for model in (linear, LogisticRegression()))
    np.testing.assert_allclose(ours.to_frame(), theirs.to_frame(), atol=1e-3)


def test_a_function_validates_on_the_transformed_target():
    def ridge(X, y, X_val, y_val):
        np.testing.assert_allclose(X_val[:, 0], y_val)
        return Ridge(0).fit(X, y)

    member = TransformedTargetRegressor(ridge, func=np.log, inverse_func=np.exp)
    assert ek.cross_fit([member], X[:, :1], np.exp(X[:, 0])).scores().item() < 1e-9


def test_a_function_in_an_estimator_and_its_name():
    model = ek.EnsembleClassifier([linear, partial(linear, C=0.1)], "mean").fit(X, WORDS)
    assert model.pool_.names == ["linear", "linear-2"] and model.score(X, WORDS) > 0.8


class Validated(RegressorMixin, BaseEstimator):
    def __init__(self, check=None):
        self.check = check

    def fit(self, X, y, X_val, y_val, sample_weight, sample_weight_val, groups, seed):
        self.model_ = self.check(X, y, X_val, y_val, sample_weight, sample_weight_val, groups, seed)
        return self

    def predict(self, X):
        return self.model_(X)


@pytest.mark.parametrize("wrap", [lambda check: check, Validated])
def test_a_member_gets_what_it_names(wrap):
    def check(X, y, X_val, y_val, sample_weight, sample_weight_val, groups, seed):
        assert (X[:, 0] == y).all() and (X_val[:, 0] == y_val).all() and isinstance(seed, int)
        assert (sample_weight == y + 1).all() and (sample_weight_val == y_val + 1).all()
        assert (groups == y % 30).all() and set(groups).isdisjoint(y_val % 30)
        return lambda X: np.isin(X[:, 0], [*y, *y_val]) * 1.0

    pool = ek.cross_fit([wrap(check)], NUMBERED, ROWS, groups=ROWS % 30, sample_weight=ROWS + 1)
    assert not pool.to_frame().to_numpy().any()


@pytest.mark.parametrize("is_sorted", [True, False])
@pytest.mark.parametrize(
    "wrap", [lambda model: [model], lambda model: [ek.View(model)], lambda model: ek.bag(model, 1)]
)
def test_validation_rows_are_the_latest(wrap, is_sorted):
    def check(X, y, X_val, y_val):
        assert y.max() < y_val.min()
        return Ridge().fit(X, y)

    days = ROWS if is_sorted else np.random.default_rng(0).permutation(120)
    table = pd.DataFrame({"day": days}, pd.Timestamp("2020") + pd.to_timedelta(days, "D"))
    cv = [(days.argsort()[train], days.argsort()[test]) for train, test in TimeSeriesSplit(3).split(days)]
    assert ek.cross_fit(wrap(check), table, days, cv=cv, refit=True).ordered


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_from_predict(n_classes):
    table, target = make_classification(150, 6, n_informative=4, n_classes=n_classes, random_state=0)
    settings = {"objective": "binary"} if n_classes == 2 else {"objective": "multiclass", "num_class": 3}

    def native(X, y):
        return lightgbm.train(settings | {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, y), 5)

    wrapped = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
    frame = ek.cross_fit({"native": native, "wrapped": wrapped}, table, target, cv=2).to_frame()
    np.testing.assert_allclose(frame["native"], frame["wrapped"])


def test_seeds_differ_by_member_and_agree_in_workers_and_files(tmp_path):
    members = {"a": noisy, "b": noisy}
    pool = ek.cross_fit(members, X, X[:, 0], cv=2)
    assert pool.scores()["a"] != pool.scores()["b"]
    pd.testing.assert_frame_equal(ek.cross_fit(members, X, X[:, 0], cv=2, n_jobs=2).to_frame(), pool.to_frame())
    ek.save(pool, tmp_path / "pool.ek")
    opened = ek.load(tmp_path / "pool.ek", trusted=True)
    np.testing.assert_array_equal(ek.blend(opened, "mean").predict(X), ek.blend(pool, "mean").predict(X))


def test_the_cache_knows_a_function_by_its_code(tmp_path):
    for function in (linear, linear, partial(linear, C=0.1)):
        ek.cross_fit({"m": function}, X, y, cv=2, cache=tmp_path)
    assert len(ek.Cache(tmp_path)) == 4


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X, y: None, "'bad' failed in fold 0.*returned nothing.*return model"),
        (lambda X, y: y, "returned a ndarray, which cannot predict"),
        (lambda X, y: Ridge().fit(X, y), 'Pass task="regression"'),
        (lambda X, y: lambda X: 9 * X[:, 0], "not logits"),
    ],
)
def test_a_bad_result_loses_no_other_member(function, message):
    with pytest.raises(ek.MemberError, match=message) as caught:
        ek.cross_fit({"bad": function, "good": linear}, X, y)
    assert caught.value.pool.names == ["good"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: None, "must take X and y first"),
        (lambda X, y, X_valid: None, "asks for 'X_valid'.*X_val"),
        (linear, "naming sample_weight"),
    ],
)
def test_a_bad_signature_is_refused_before_any_fit(function, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ek.cross_fit({"bad": function}, X, y, sample_weight=ROWS + 1)


def test_beside_a_frame_the_target_is_a_series_with_its_index():
    X = pd.DataFrame({"a": np.arange(60.0)}, index=np.arange(60)[::-1] * 2)

    def check(X, y, X_val, y_val):
        pd.testing.assert_series_equal(y, X["a"], check_names=False)
        pd.testing.assert_series_equal(y_val, X_val["a"], check_names=False)
        return lambda rows: rows["a"]

    assert ek.cross_fit({"check": check}, X, X["a"]).scores()["check"] == 0
