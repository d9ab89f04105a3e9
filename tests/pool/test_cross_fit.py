import numpy as np
import pandas as pd
import pytest
from joblib import cpu_count
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, RepeatedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_info
from xgboost import XGBClassifier, XGBRegressor

import ensemblekit as ek
from tests.support import Spy, data, members

FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_predictions_equal_cross_val_predict(n_classes):
    X, y = data(n_classes)
    frame = ek.cross_fit(members(n_classes), X, y, cv=FOLDS).to_frame()
    for name, member in members(n_classes).items():
        expected = cross_val_predict(member, X, y, cv=FOLDS, method="predict_proba" if n_classes else "predict")
        np.testing.assert_allclose(frame[name], expected)


def test_repeats_are_averaged():
    X, y = data(0)
    splits = list(RepeatedKFold(n_splits=3, n_repeats=2, random_state=0).split(X))
    expected = np.mean([cross_val_predict(Ridge(), X, y, cv=part) for part in (splits[:3], splits[3:])], axis=0)
    np.testing.assert_allclose(ek.cross_fit([Ridge()], X, y, cv=splits).to_frame()["ridge"], expected)


@pytest.mark.parametrize(
    "labels",
    [["no", "yes"], [False, True], [1, 2], [-7, 40], [1.0, 3.0], pd.Categorical(["lo", "up"], ["up", "lo", "unused"])],
)
def test_members_and_users_get_the_original_labels(labels):
    X, codes = data()
    y = pd.Series(labels).iloc[codes].reset_index(drop=True).rename("outcome")
    biased = LogisticRegression(class_weight={labels[0]: 1e-6, labels[1]: 1})
    pool = ek.cross_fit({"biased": biased}, X, y)
    pd.testing.assert_series_equal(pool.y, y)
    predicted = ek.blend(pool, "mean").predict(X)
    assert (predicted == labels[1]).all()
    assert (predicted.dtype, predicted.name) == (y.dtype, "outcome")


@pytest.mark.parametrize("n_classes", [1, 2])
def test_a_class_of_one_row_keeps_columns_aligned_and_the_loss_finite(n_classes):
    X, y = data()
    y = np.array(["a", "c"])[y * (n_classes - 1)]
    y[0] = "b"
    pool = ek.cross_fit(members() | {"xgb": XGBClassifier(n_estimators=2)}, X, y)
    assert (pool.to_frame().xs("b", axis=1, level="class").iloc[0] == 0).all()
    assert (pool.scores("accuracy") > 0.6).all()
    assert np.isfinite(ek.compare(pool, ["mean", "stack"])["score"]).all()


def test_an_integer_target_with_regressors_is_regression():
    assert ek.cross_fit(members(0), *data()).task == "regression"


def test_the_same_index_in_another_order_is_refused():
    X, y = map(pd.DataFrame, data(0))
    with pytest.raises(ValueError, match=r"y.loc\[X.index\]"):
        ek.cross_fit(members(0), X, y[0][::-1])
    with pytest.raises(ValueError, match=r"groups.loc\[X.index\]"):
        ek.cross_fit(members(0), X, y[0], groups=y[0][::-1].round())


def test_different_indexes_are_matched_by_position():
    X, y = data(0)
    pool = ek.cross_fit(members(0), pd.DataFrame(X), pd.Series(y, np.arange(150)[::-1] + 7))
    pd.testing.assert_frame_equal(pool.to_frame(), ek.cross_fit(members(0), X, y).to_frame())


def test_features_reach_members_as_given():
    X, y = data()
    words = np.array(["bad thing", "good thing"])[y].tolist()
    frame = pd.DataFrame({"word": words, "noise": X[:, 0]})
    by_name = make_pipeline(make_column_transformer((OneHotEncoder(), ["word"])), LogisticRegression())
    for member, features in [
        (by_name, frame),
        (make_pipeline(CountVectorizer(), LogisticRegression()), words),
        (HistGradientBoostingClassifier(max_iter=5), np.where(y, np.nan, 1.0)[:, None]),
        (LogisticRegression(), sparse.coo_matrix(y[:, None])),
    ]:
        pool = ek.cross_fit([member], features, y)
        assert pool.scores("accuracy").item() == 1
        assert list(ek.blend(pool, "mean").predict(features)) == list(y)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_lightgbm_and_xgboost(n_classes):
    X, y = data(n_classes)
    light, xgb = (LGBMClassifier, XGBClassifier) if n_classes else (LGBMRegressor, XGBRegressor)
    boosters = {
        "light": light(n_estimators=20, verbose=-1),
        "xgb": make_pipeline(StandardScaler(), xgb(n_estimators=9)),
    }
    pool = ek.cross_fit(boosters, pd.DataFrame(X).add_prefix("x"), np.array(list("xyz"))[y] if n_classes else y, cv=3)
    assert (pool.scores("accuracy" if n_classes else "r2") > 0.5).all()


def test_row_weights_reach_the_final_step_and_the_metric():
    y, weights = np.tile([0.0, 10.0], 10), np.tile([3.0, 1.0], 10)
    member = make_pipeline(StandardScaler(), DummyRegressor())
    pool = ek.cross_fit([member], y[:, None], y, cv=KFold(5), sample_weight=weights)
    assert (pool.to_frame() == 2.5).all(axis=None)
    assert pool.scores("mae").item() == (3 * 2.5 + 7.5) / 4


def test_a_member_that_takes_no_weights_is_named_with_a_way_out():
    X, y = data(0)
    knn = make_pipeline(StandardScaler(), KNeighborsRegressor())
    with pytest.raises(ValueError, match=r"'knn' takes no sample_weight.*ek.Unweighted"):
        ek.cross_fit({"knn": knn}, X, y, sample_weight=np.arange(150))
    pool = ek.cross_fit({"knn": ek.Unweighted(knn)}, X, y, sample_weight=np.arange(150))
    pd.testing.assert_frame_equal(pool.to_frame(), ek.cross_fit({"knn": knn}, X, y).to_frame())


@pytest.mark.parametrize("inner", ["search", "ensemble"])
def test_groups_reach_the_splits_inside_a_member(inner):
    Spy.log.clear()
    rows = np.arange(60)
    member = GridSearchCV(Spy(), {}, cv=GroupKFold(3)) if inner == "search" else ek.EnsembleRegressor([Spy()], "mean")
    ek.cross_fit([member], rows[:, None], rows * 1.0, groups=rows // 3)
    assert len(Spy.log) > 15
    assert all(len(seen) == 3 * len({row // 3 for row in seen}) for seen in Spy.log)


def test_a_member_without_probabilities_gives_compact_labels():
    X, y = data(3)
    pool = ek.cross_fit({"svm": LinearSVC(), "linear": LogisticRegression()}, X, y, cv=FOLDS)
    assert pool._predictions.columns["svm"].dtype == np.int8
    assert list(pool["svm"].to_frame()["svm"]) == list(cross_val_predict(LinearSVC(), X, y, cv=FOLDS))
    assert "labels" in next(line for line in repr(pool).splitlines() if line.startswith("svm"))


class Fragile(RegressorMixin, BaseEstimator):
    """Goes wrong when it has not seen the first row."""

    def __init__(self, output=None):
        self.output = output

    def fit(self, X, y):
        self.fine_ = X[0, 0] == 0
        if not self.fine_ and self.output is None:
            raise ZeroDivisionError("no first row")
        return self

    def predict(self, X):
        return np.full(len(X), 1.0 if self.fine_ else self.output)


@pytest.mark.parametrize(("output", "n_jobs"), [(None, 1), (None, 2), (np.nan, 1), (np.inf, 1)])
def test_a_failure_names_member_and_fold_and_keeps_the_rest(output, n_jobs):
    X, y = np.arange(30.0)[:, None], np.arange(30.0)
    splits = list(KFold(3).split(X))[::-1]
    with pytest.raises(ek.MemberError, match="'bad' failed in fold 2") as caught:
        ek.cross_fit({"a": Ridge(), "bad": Fragile(output), "b": Ridge()}, X, y, cv=splits, n_jobs=n_jobs)
    assert isinstance(caught.value.__cause__, ZeroDivisionError if output is None else ValueError)
    assert caught.value.pool.add({"mended": Ridge()}).names == ["a", "b", "mended"]


class Backwards(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.model_ = LogisticRegression().fit(X, y)
        self.classes_ = self.model_.classes_[::-1]
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)[:, ::-1]


def test_frozen_members_are_aligned_by_label_and_never_refitted():
    X, y = data(3)
    fitted = {"usual": LogisticRegression().fit(X[:70], y[:70]), "backwards": Backwards().fit(X[:70], y[:70])}
    rest = 70 + np.flatnonzero(y[70:] != 1)  # a class that only the members know
    pool = ek.cross_fit({name: FrozenEstimator(model) for name, model in fitted.items()}, X[rest], y[rest])
    for name in fitted:
        np.testing.assert_allclose(pool.to_frame()[name], fitted["usual"].predict_proba(X[rest]))
    np.testing.assert_allclose(ek.blend(pool, "mean").predict_proba(X), fitted["usual"].predict_proba(X))
    assert set(ek.compare(pool, ["mean"])["evaluation"]) == {"held-out"}


def test_unseeded_members_give_the_same_pool_for_any_n_jobs_and_order():
    X, y = data()
    forests = {name: RandomForestClassifier(5, n_jobs=-1) for name in "ab"}
    frame = ek.cross_fit(forests, X, y).to_frame()
    again = ek.cross_fit({"b": forests["b"]}, X, y, n_jobs=2).add({"a": forests["a"]})
    pd.testing.assert_frame_equal(again[["a", "b"]].to_frame(), frame)
    assert not frame["a"].equals(frame["b"])
    assert not frame.equals(ek.cross_fit(forests, X, y, random_state=1).to_frame())
    assert forests["a"].random_state is None


class ThreadCounter(RegressorMixin, BaseEstimator):
    def __init__(self, n_jobs=64):
        self.n_jobs = n_jobs

    def fit(self, X, y):
        self.threads_ = max(self.n_jobs, *(library["num_threads"] for library in threadpool_info()))
        return self

    def predict(self, X):
        return np.full(len(X), self.threads_)


def test_inner_threads_are_capped():
    assert ek.cross_fit([ThreadCounter()], *data(0), n_jobs=2).to_frame().max(axis=None) <= max(1, cpu_count() // 2)


def test_later_edits_to_the_data_change_nothing():
    X, y = data(0)
    expected = Ridge().fit(X, y).predict(np.ones((1, 5)))
    pool = ek.cross_fit([Ridge()], X, y)
    X[:], y[:] = 0, 0
    np.testing.assert_allclose(ek.blend(pool, "mean").predict(np.ones((1, 5))), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"members": Ridge()}, "dict or a list"),
        ({"members": {}}, "no members"),
        ({"members": {"a": Ridge}}, r"Call it: Ridge\(\)"),
        ({"members": [("a", Ridge()), ("a", Ridge())]}, "Several members are named 'a'"),
        ({"members": {"a": Ridge(), "b": LogisticRegression()}}, "'b' is for classification"),
        ({"members": [LogisticRegression()]}, "continuous"),
        ({"members": [LogisticRegression()], "X": np.ones((5000, 1)), "y": range(5000)}, "5,000 distinct.*0.20 GB"),
        ({"y": np.ones(149)}, "X has 150 rows but y has 149"),
        ({"y": np.ones((150, 2))}, "one target"),
        ({"y": [1.0] * 149 + [np.nan]}, r"1 row \(149\)"),
        ({"y": ["a"] * 150}, "must hold numbers"),
        ({"groups": [None] + ["a"] * 149}, "groups contains NaN"),
        ({"sample_weight": [-1] + [1] * 149}, "negative in rows 0"),
        ({"sample_weight": np.zeros(150)}, "zero"),
    ],
)
def test_bad_input_is_explained(changes, message):
    X, y = data(0)
    with pytest.raises((ValueError, TypeError), match=message):
        ek.cross_fit(**{"members": [Ridge()], "X": X, "y": y} | changes)


@pytest.mark.parametrize(
    "member",
    [
        CalibratedClassifierCV(LinearSVC(), cv=KFold(2, shuffle=True)),
        GridSearchCV(make_pipeline(LinearSVC()), {"linearsvc": [RandomForestClassifier(2)]}, cv=2),
    ],
)
def test_a_members_own_splitter_and_candidates_are_seeded_too(member):
    before = repr(member)
    first, second = (ek.cross_fit([member], *data(), cv=2).to_frame() for _ in range(2))
    assert first.equals(second) and repr(member) == before


@pytest.mark.parametrize("wrap", [lambda member: member, make_pipeline, ek.View])
@pytest.mark.parametrize(
    ("make", "n_classes"), [(lambda cv: CalibratedClassifierCV(LinearSVC(), cv=cv), 2), (lambda cv: LassoCV(cv=cv), 0)]
)
def test_groups_reach_the_splitter_of_a_member_that_cannot_route_them(wrap, make, n_classes):
    (X, y), groups = data(n_classes), np.arange(150) // 10
    blend = ek.blend(ek.cross_fit([wrap(make(GroupKFold(2)))], X, y, cv=2, groups=groups), "mean")
    by_hand = make(list(GroupKFold(2).split(X, y, groups))).fit(X, y)
    method = "predict_proba" if n_classes else "predict"
    np.testing.assert_allclose(getattr(blend, method)(X), getattr(by_hand, method)(X))


def test_a_model_fitted_on_recoded_labels_is_refused():
    X, y = data()
    fitted = RandomForestClassifier(2).fit(X, y)
    with pytest.raises(ValueError, match="has the classes 0, 1, but y has 1, 2"):
        ek.cross_fit([FrozenEstimator(fitted)], X, y + 1)
    with pytest.raises(ValueError, match="has the classes 0, 1, but y has 1, 2"):
        ek.Pool.from_ensemble(fitted, X, y + 1)


def test_an_object_target_and_a_multi_index_give_what_plain_ones_do():
    (X, y), groups = data(), np.arange(150) // 10
    index = pd.MultiIndex.from_arrays([groups // 5, groups % 5])
    plain = ek.cross_fit([LogisticRegression()], X, y, groups=groups)
    awkward = ek.cross_fit([LogisticRegression()], pd.DataFrame(X), pd.Series(y, index, object), groups=index)
    np.testing.assert_allclose(awkward.to_frame(), plain.to_frame())


def test_a_name_or_a_duration_in_place_of_values_is_explained():
    X, y = data(0)
    with pytest.raises(TypeError, match="groups must hold a value for each row"):
        ek.cross_fit([Ridge()], X, y, groups="patient")
    with pytest.raises(TypeError, match="folds must hold a value for each row"):
        ek.Pool.from_predictions({"a": y}, y, folds=KFold())
    with pytest.raises(ValueError, match="y holds times"):
        ek.cross_fit([Ridge()], X, pd.to_timedelta(y, unit="D"))


@pytest.mark.parametrize("support", [0.0, 1.0])
def test_probabilities_that_do_not_sum_to_one_earn_no_better_score(support):
    class Flat(LogisticRegression):
        def predict_proba(self, X):
            return np.full((len(X), 2), support)

    assert ek.cross_fit([Flat()], *data(), cv=2).scores()["flat"] == pytest.approx(np.log(2))


@pytest.mark.parametrize("keep_models", [True, False])
def test_refits_made_with_the_folds_are_the_ones_that_predict(keep_models, monkeypatch):
    X, y = data()
    expected = ek.blend(ek.cross_fit(members(), X, y), "mean").predict_proba(X)
    pool = ek.cross_fit(members(), X, y, keep_models=keep_models, refit=True)
    monkeypatch.setattr("ensemblekit._fitting.scheduler.fit_on_rows", None)
    assert ek.blend(pool, "mean").predict_proba(X).equals(expected)
