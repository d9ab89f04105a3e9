"""An ordered categorical target keeps its order, and changes no number."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import get_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import ensemblekit as ek

GRADES = ["low", "medium", "high"]
X = np.random.default_rng(0).normal(size=(150, 3))
Y = pd.Series(pd.Categorical.from_codes(np.digitize(X[:, 0] + X[:, 1] / 2, [-0.6, 0.6]), GRADES, ordered=True))
TEXT = Y.astype(str)
PROBA = LogisticRegression().fit(X, TEXT).predict_proba(X)  # high, low, medium
EXPECTED = PROBA[:, [1, 2, 0]]


class WithoutClasses:
    def fit(self, X, y):
        self.model = GaussianNB().fit(X, y)
        return self

    def predict_proba(self, X):
        return self.model.predict_proba(X)


def test_only_the_order_differs_from_a_target_of_text(tmp_path):
    members = {"bayes": GaussianNB(), "ridge": RidgeClassifier(), "own": WithoutClasses()}
    members |= ek.bag(DecisionTreeClassifier(max_depth=2), 2)
    ordered, text = (ek.cross_fit(members, X, y) for y in (Y, TEXT))
    ek.save(ordered, tmp_path / "pool.ek")
    assert ek.load(tmp_path / "pool.ek", trusted=True)._encoding.ordered
    assert ordered.classes.tolist() == GRADES
    assert np.allclose(ordered.scores(), text.scores())
    blend = ek.blend(ordered, "mean")
    assert blend.predict(X).dtype == Y.dtype
    pd.testing.assert_frame_equal(blend.predict_proba(X), ek.blend(text, "mean").predict_proba(X)[GRADES])


def test_a_pool_with_a_target_of_text_joins_in_the_ordered_pools_order():
    fitted = ek.cross_fit({"a": GaussianNB()}, X, Y)
    given = ek.Pool.from_predictions({"b": PROBA}, TEXT, folds=fitted.folds)
    for joined in (fitted.add(given), given.add(fitted)):
        assert joined.classes.tolist() == GRADES
        assert np.allclose(joined.to_frame()["b"], EXPECTED)
        assert joined.scores()["b"] == pytest.approx(given.scores()["b"])


def test_a_grade_that_never_occurs_is_no_class():
    y = Y.cat.set_categories(["none", *GRADES])
    assert ek.cross_fit([GaussianNB()], X, y).classes.tolist() == GRADES


def test_columns_without_headings_are_in_sorted_order_also_for_new_rows(tmp_path):
    pool = ek.Pool.from_predictions({"a": PROBA}, Y)
    assert pool.classes.tolist() == GRADES
    assert np.allclose(pool.to_frame()["a"], EXPECTED)
    ek.save(ek.blend(pool, "mean"), tmp_path / "blend.ek")
    assert np.allclose(ek.load(tmp_path / "blend.ek").predict_proba(ek.Pool.from_predictions({"a": PROBA})), EXPECTED)


def test_columns_in_the_targets_order_must_say_so():
    with pytest.raises(ValueError, match=r"Member 'a'.*pass classes=\['low', 'medium', 'high'\]"):
        ek.Pool.from_predictions({"a": EXPECTED}, Y)
    blend = ek.blend(ek.Pool.from_predictions({"a": EXPECTED}, Y, classes=GRADES), "mean")
    assert np.allclose(blend.predict_proba(ek.Pool.from_predictions({"a": EXPECTED})), EXPECTED)


def test_the_estimator_keeps_scikit_learns_sorted_classes():
    ordered, text = (ek.EnsembleClassifier([GaussianNB(), LogisticRegression()], "mean").fit(X, y) for y in (Y, TEXT))
    assert ordered.pool_.classes.tolist() == GRADES
    assert ordered.classes_.tolist() == sorted(GRADES)
    assert np.array_equal(ordered.predict(X), text.predict(X))
    assert np.array_equal(ordered.prior_, text.prior_)
    assert get_scorer("neg_log_loss")(ordered, X, Y) == pytest.approx(get_scorer("neg_log_loss")(text, X, TEXT))


def test_fitted_ensembles_are_read_by_label():
    forest = RandomForestClassifier(3, random_state=0).fit(X[:90], Y[:90])
    proba = ek.blend(ek.Pool.from_ensemble(forest, X[90:], Y[90:]), "mean").predict_proba()
    assert proba.columns.tolist() == GRADES
    assert np.allclose(proba[forest.classes_], forest.predict_proba(X[90:]))
    booster = GradientBoostingClassifier(n_estimators=3).fit(X[:90], Y[:90])
    assert np.allclose(ek.size_curve(booster, X[90:], Y[90:]), ek.size_curve(booster, X[90:], TEXT[90:]))
