"""Each fit of a function stands alone, and what its model answers is read by its labels."""

import importlib

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import ensemblekit as ek

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"], index=rng.permutation(60))
y = X["a"] + rng.normal(size=60)
labels = y.gt(0).map({True: "up", False: "down"})


def assert_members_agree(pool):
    frame = pool.to_frame()
    np.testing.assert_allclose(frame["function"], frame["estimator"])


def test_each_fold_has_its_own_copy_of_models_made_outside():
    scaler = StandardScaler()
    model = Ridge()

    def function(X, y):
        model.alpha = 1.0  # a variable that is written to is otherwise shared
        model.fit(scaler.fit_transform(X), y)
        return lambda X: model.predict(scaler.transform(X))

    pool = ek.cross_fit({"function": function, "estimator": make_pipeline(StandardScaler(), Ridge())}, X, y, cv=3)
    assert_members_agree(pool.add({}, test=X + 1).test)


def test_a_network_made_outside_does_not_remember_other_folds():
    class Memory:
        def __init__(self):
            self.seen = {}

        def state_dict(self):
            return self.seen

        def learn(self, X, y):
            self.seen.update(zip(X.index, y))

        def __call__(self, X):
            return [self.seen.get(row, 0.0) for row in X.index]

    network = Memory()

    def function(X, y):
        network.learn(X, y)
        return network

    assert ek.cross_fit({"function": function}, X, y, cv=3).to_frame()["function"].eq(0).all()


def test_a_model_that_cannot_be_copied_is_not_shared(tmp_path, monkeypatch):
    code = "from sklearn.linear_model import Ridge\nmodel = Ridge()\ndef train(X, y):\n    return model.fit(X, y)\n"
    (tmp_path / "one_model_for_all.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ek.MemberError, match=r"'function'.*Make the model inside the function"):
        ek.cross_fit({"function": importlib.import_module("one_model_for_all").train}, X, y, cv=3)


@pytest.mark.parametrize(
    "answer",
    [
        lambda values, index: pd.Series(values, index).sort_values(),
        lambda values, index: pd.Series(values, index).sort_index(),
        lambda values, _: pd.Series(values),
    ],
)
def test_a_series_is_read_by_its_index_unless_that_is_the_default(answer):
    def function(X, y):
        model = DecisionTreeRegressor(max_depth=2, random_state=0).fit(X, y)
        return lambda X: answer(model.predict(X), X.index)

    members = {"function": function, "estimator": DecisionTreeRegressor(max_depth=2, random_state=0)}
    pool = ek.cross_fit(members, X, y, cv=3, test=X + 1)
    assert_members_agree(pool)
    assert_members_agree(pool.test)


def test_columns_headed_by_the_classes_are_read_by_name():
    def function(X, y):
        model = LogisticRegression().fit(X, y)
        return lambda X: pd.DataFrame(model.predict_proba(X), columns=model.classes_)[["up", "down"]]

    assert_members_agree(ek.cross_fit({"function": function, "estimator": LogisticRegression()}, X, labels, cv=3))


def test_a_model_fitted_on_codes_is_told_a_way_out_that_works():
    def on_codes(X, y):
        return LogisticRegression().fit(X, y == "up")

    with pytest.raises(ek.MemberError, match=r"return model\.predict_proba"):
        ek.cross_fit({"function": on_codes}, X, labels, cv=3)
    members = {"function": lambda X, y: on_codes(X, y).predict_proba, "estimator": LogisticRegression()}
    assert_members_agree(ek.cross_fit(members, X, labels, cv=3))


def test_a_schedule_of_learning_rates_is_cut_to_the_rounds_of_the_refit():
    lightgbm = pytest.importorskip("lightgbm")
    schedule = lightgbm.reset_parameter(learning_rate=[0.9] * 50)
    settings = {"n_estimators": 50, "early_stopping_round": 2, "min_child_samples": 3, "verbose": -1, "n_jobs": 1}
    members = {
        "function": lightgbm.LGBMRegressor(callbacks=[schedule], **settings),
        "estimator": lightgbm.LGBMRegressor(learning_rate=0.9, **settings),
    }
    assert_members_agree(ek.cross_fit(members, X, y, cv=3, test=X + 1, refit=True).test)
