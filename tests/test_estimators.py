from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

import ensemblekit as ek
from tests.support import data, members, weighable

FOLDS = KFold(4, shuffle=True, random_state=0)


@parametrize_with_checks([ek.EnsembleClassifier(weighable()), ek.EnsembleRegressor(weighable(0))])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("passthrough", [False, True])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_equals_scikit_learns_stackers(n_classes, passthrough):
    X, y = data(n_classes)
    pairs = list(members(n_classes).items()) + ([("svm", LinearSVC(random_state=0))] if n_classes else [])
    ours, theirs, final, method = (
        (ek.EnsembleClassifier, ensemble.StackingClassifier, LogisticRegression(), "predict_proba")
        if n_classes
        else (ek.EnsembleRegressor, ensemble.StackingRegressor, Ridge(), "predict")
    )
    ours = ours(pairs, ek.Combiner(final, passthrough=passthrough), cv=FOLDS).fit(X[:120], y[:120])
    theirs = theirs(pairs, final, cv=FOLDS, passthrough=passthrough).fit(X[:120], y[:120])
    np.testing.assert_allclose(getattr(ours, method)(X[120:]), getattr(theirs, method)(X[120:]), rtol=1e-6)


def test_equals_scikit_learns_stacker_with_row_weights():
    X, y = data(0)
    pairs, weights = list(weighable(0).items()), np.arange(1.0, 151)
    ours = ek.EnsembleRegressor(pairs, Ridge(1e6), cv=FOLDS).fit(X, y, sample_weight=weights)
    theirs = ensemble.StackingRegressor(pairs, Ridge(1e6), cv=FOLDS).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize(
    ("n_classes", "rule", "options", "method"),
    [(3, "mean", {"voting": "soft"}, "predict_proba"), (3, "vote", {}, "predict"), (0, "mean", {}, "predict")],
)
def test_equals_scikit_learns_voters(n_classes, rule, options, method):
    X, y = data(n_classes)
    pairs, weights = list(members(n_classes).items()), [2, 3, 4]
    ours = (ek.EnsembleClassifier if n_classes else ek.EnsembleRegressor)(pairs, ek.Combiner(rule, weights=weights))
    theirs = (ensemble.VotingClassifier if n_classes else ensemble.VotingRegressor)(pairs, weights=weights, **options)
    np.testing.assert_allclose(getattr(ours.fit(X, y), method)(X), getattr(theirs.fit(X, y), method)(X))


@pytest.mark.parametrize("form", [dict, lambda named: list(named.items())])
def test_a_search_reaches_members_and_the_combiner_inside_a_pipeline(form):
    model = make_pipeline(StandardScaler(), ek.EnsembleClassifier(form(members()), ek.Combiner("greedy"), cv=3))
    grid = {"ensembleclassifier__knn__n_neighbors": [1, 9], "ensembleclassifier__combiner__rounds": [4]}
    search = GridSearchCV(model, grid, cv=2, scoring="neg_log_loss").fit(*data())
    best = search.best_estimator_[-1]
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert (
        best.pool_._members["knn"].estimator.n_neighbors == search.best_params_["ensembleclassifier__knn__n_neighbors"]
    )
    assert best.blend_._fitted.rule.rounds == 4
    assert model.get_params()["ensembleclassifier__knn__n_neighbors"] == 5


def test_a_members_name_replaces_it():
    model = clone(ek.EnsembleClassifier(members())).set_params(knn=LinearSVC(), knn__C=3)
    assert model.members["knn"].C == 3


def test_groups_are_kept_whole():
    model = ek.EnsembleClassifier(members(), "mean").fit(*data(), groups=np.arange(150) // 10)
    assert len(set(zip(model.pool_.groups, model.pool_.folds))) == 15


def test_columns_in_another_order_are_refused():
    X, y = data()
    frame = pd.DataFrame(X).add_prefix("x")
    with pytest.raises(ValueError, match="same order"):
        ek.EnsembleClassifier(members(), "mean").fit(frame, y).predict(frame.iloc[:, ::-1])


class Positive(LogisticRegression):
    def present(self, X):
        return X[:, 0] > 0


def test_a_row_without_members_gets_the_training_prior():
    X, y = data(3)
    model = ek.EnsembleClassifier([Positive()], "mean").fit(X, y)
    np.testing.assert_allclose(model.predict_proba(-np.ones((1, 6)))[0], np.bincount(y) / 150)
    assert model.predict(-np.ones((1, 6)))[0] == np.bincount(y).argmax()


def test_one_row_gets_the_answer_that_it_gets_among_others_and_its_columns_are_still_checked():
    X = pd.DataFrame({"a": np.arange(30.0), "b": np.arange(30.0) % 7})
    y = np.array(["low", "middle", "high"]).repeat(10)
    model = ek.EnsembleClassifier([RidgeClassifier(), RidgeClassifier(alpha=50)], "vote").fit(X, y)
    assert [model.predict(X.iloc[[row]])[0] for row in range(30)] == model.predict(X).tolist()
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(X[["b", "a"]].iloc[:1])


@pytest.mark.parametrize(
    ("attributes", "refit", "expected"),
    [({"uses_all": True}, True, True), ({"uses_all": True}, False, False), ({}, True, False)],
)
def test_members_are_refitted_with_the_folds_if_a_plugin_uses_all(attributes, refit, expected, monkeypatch):
    plugin = type("Average", (), {"combine": lambda self, predictions: predictions.mean(axis=0), **attributes})
    spy = Mock(wraps=ek.cross_fit)
    monkeypatch.setattr("ensemblekit._estimators.base.cross_fit", spy)
    X, y = data(0)
    model = ek.EnsembleRegressor(members(0), plugin, refit=refit).fit(X, y)
    assert spy.call_args.kwargs["refit"] == expected
    np.testing.assert_allclose(model.predict(X), ek.blend(model.pool_, "mean", refit=refit).predict(X))
