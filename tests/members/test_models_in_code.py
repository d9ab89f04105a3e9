from functools import partial

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier

import ensemblekit as ek

X, y = make_classification(400, 6, flip_y=0.3, random_state=0)
X = pd.DataFrame(X, columns=list("abcdef"))
SEEN = X[:200], y[:200]
NEW = X[200:], y[200:]


def before_linear(step):
    return make_pipeline(step, LogisticRegression())


USERS = {
    "returned": lambda model: lambda X, y: model,
    "default": lambda model: lambda X, y, model=model: model,
    "partial": lambda model: partial(lambda X, y, old: old, old=model),
    "in a dict": lambda model: lambda X, y, models={"old": model}: models["old"],
    "feature": lambda model: before_linear(FunctionTransformer(lambda X: model.predict_proba(X))),
    "method": lambda model: before_linear(FunctionTransformer(model.predict_proba)),
}


@pytest.mark.parametrize("way", USERS)
def test_a_model_that_a_function_predicts_with_is_refused_its_training_rows(way):
    tree = DecisionTreeClassifier(random_state=0).fit(*SEEN)
    with pytest.raises(ValueError, match="'m' holds a DecisionTreeClassifier that was trained on these rows"):
        ek.cross_fit({"m": USERS[way](tree)}, *SEEN, cv=2)
    assert type(tree) is DecisionTreeClassifier
    assert ek.cross_fit({"m": USERS[way](tree)}, *NEW, cv=2).scores("accuracy")["m"] < 0.9


def test_a_booster_may_not_go_on_from_one_that_saw_the_rows():
    blank = LGBMClassifier(n_estimators=20, min_child_samples=5, verbose=-1, n_jobs=1)
    old = clone(blank).fit(*SEEN)
    with pytest.raises(ValueError, match="trained on these rows"):
        ek.cross_fit({"m": lambda X, y: clone(blank).fit(X, y, init_model=old)}, *SEEN, cv=2)


def test_a_fitted_model_may_serve_as_a_template():
    tree = DecisionTreeClassifier(random_state=0).fit(*SEEN)
    members = {
        "plain": tree,
        "cloned": lambda X, y: clone(tree).fit(X, y),
        "parameters": lambda X, y: DecisionTreeClassifier(**tree.get_params()).fit(X, y),
        "fitted again": lambda X, y: tree.fit(X, y),
    }
    assert ek.cross_fit(members, *SEEN, cv=2).scores("accuracy").nunique() == 1


def test_the_user_can_vouch_for_a_model_in_a_function():
    old = ek.Pretrained(DecisionTreeClassifier().fit(*SEEN))
    assert ek.cross_fit({"m": lambda X, y: old}, *SEEN, cv=2).scores("accuracy")["m"] == 1


@pytest.mark.parametrize("transformer", [TargetEncoder(), SelectKBest(k=2)])
@pytest.mark.parametrize(
    "as_step", [FrozenEstimator, lambda fitted: FunctionTransformer(lambda X: fitted.transform(X))]
)
def test_a_transformer_that_learned_this_target_is_refused(transformer, as_step):
    member = before_linear(as_step(clone(transformer).fit(*SEEN)))
    with pytest.raises(ValueError, match="trained on these rows"):
        ek.cross_fit({"m": member}, *SEEN, cv=2)
    assert np.isfinite(ek.cross_fit({"m": member}, *NEW, cv=2).scores()["m"])


def test_a_transformer_that_ignores_the_target_may_have_seen_the_rows():
    member = before_linear(FrozenEstimator(StandardScaler().fit(*SEEN)))
    assert np.isfinite(ek.cross_fit({"m": member}, *SEEN, cv=2).scores()["m"])


@pytest.mark.parametrize("container", [iter, list])
def test_splits_of_the_whole_table_inside_a_member_get_advice(container):
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=container(KFold(2).split(X)))
    with pytest.raises((TypeError, ek.MemberError), match=r"'m'.*Give it a number or a splitter"):
        ek.cross_fit({"m": search}, X, y, cv=2)
