import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import ensemble as sk
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import ensemblekit as ek
from tests.support import data

VOTERS = [("linear", LogisticRegression()), ("gone", "drop"), ("bayes", GaussianNB()), ("knn", KNeighborsClassifier())]
BAGS = {
    "forest": sk.RandomForestClassifier(12),
    "forest of numbers": sk.RandomForestRegressor(12),
    "shallow forest": sk.RandomForestClassifier(12, max_depth=2),
    "patches": sk.BaggingClassifier(n_estimators=12, max_samples=0.5, max_features=0.5, bootstrap=False),
    "bag of neighbours": sk.BaggingClassifier(KNeighborsClassifier(), 12),
    "bag of labels": sk.BaggingClassifier(RidgeClassifier(), 12),
    "bag of numbers": sk.BaggingRegressor(Ridge(), 12),
    "bag of pipelines": sk.BaggingRegressor(make_pipeline(StandardScaler(), Ridge()), 12),
    "pipeline": make_pipeline(StandardScaler(), sk.RandomForestClassifier(12)),
}
OTHERS = {
    "extra trees": sk.ExtraTreesClassifier(8),
    "extra trees of numbers": sk.ExtraTreesRegressor(8),
    "soft": sk.VotingClassifier(VOTERS, voting="soft", weights=[3, 9, 1, 2]),
    "hard": sk.VotingClassifier(VOTERS),
    "weighted hard": sk.VotingClassifier(VOTERS, weights=[1, 9, 1, 2]),
    "mean": sk.VotingRegressor([("linear", Ridge()), ("tree", DecisionTreeRegressor())], weights=[2, 1]),
    "adaboost": sk.AdaBoostClassifier(n_estimators=15),
    "adaboost that stops": sk.AdaBoostClassifier(DecisionTreeClassifier()),
    "adaboost of numbers": sk.AdaBoostRegressor(n_estimators=15),
}


def fitted_on_half(ensemble, n_classes=3):
    X, y = data(n_classes if is_classifier(ensemble) else 0, rows=300)
    X = pd.DataFrame(X, range(1000, 1300)).add_prefix("x")
    y = np.array(["c", "a", "b"])[y] if is_classifier(ensemble) else y
    ensemble = clone(ensemble)
    ensemble.set_params(**{key: 0 for key in ensemble.get_params() if key.endswith("random_state")})
    return ensemble.fit(X[:150], y[:150]), X, y


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", BAGS | OTHERS)
def test_the_blend_is_the_ensemble_and_equally_many_new_rows_are_held_out(name, n_classes):
    ensemble, X, y = fitted_on_half((BAGS | OTHERS)[name], n_classes)
    pool = ek.Pool.from_ensemble(ensemble, X[150:], y[150:])
    assert pool.frozen and pool.present.all(axis=None) and pool.index.equals(X.index[150:])
    blend = ek.blend(pool, ek.combiner_of(ensemble))
    for ours, rows in [(None, X[150:]), (X[:20], X[:20])]:
        clear = np.ones(len(rows), bool)
        if hasattr(ensemble, "predict_proba"):
            probabilities = ensemble.predict_proba(rows)
            assert np.allclose(blend.predict_proba(ours), probabilities)
            lead = np.diff(np.sort(probabilities))[:, -1]
            clear = (lead == 0) | (lead > 1e-12)  # scikit-learn lets rounding errors break ties
        assert blend.predict(ours)[clear].tolist() == pytest.approx(ensemble.predict(rows)[clear].tolist())


@pytest.mark.parametrize("name", BAGS)
def test_training_rows_are_used_out_of_bag(name):
    ensemble, X, y = fitted_on_half(BAGS[name])
    pool = ek.Pool.from_ensemble(ensemble, X[:150], y[:150])
    assert pool.out_of_bag and not pool.frozen
    bag = ensemble[-1] if name == "pipeline" else ensemble
    for present, drawn in zip(pool._predictions.present, bag.estimators_samples_):
        assert set(np.flatnonzero(~present)) == set(drawn)


def test_out_of_bag_predictions_are_scikit_learns():
    forest, X, y = fitted_on_half(sk.RandomForestClassifier(40, oob_score=True))
    blend = ek.blend(ek.Pool.from_ensemble(forest, X[:150], y[:150]), "mean")
    assert np.allclose(blend.predict_proba(), forest.oob_decision_function_)
    assert np.allclose(blend.predict_proba(X), forest.predict_proba(X))


@pytest.mark.parametrize("name", [*OTHERS, "forest", "forest of numbers", "patches"])
def test_shuffled_training_rows_are_refused(name):
    ensemble, X, y = fitted_on_half((BAGS | OTHERS)[name])
    order = np.random.default_rng(0).permutation(150)
    with pytest.raises(ValueError, match=r"trained on|training rows"):
        ek.Pool.from_ensemble(ensemble, X.iloc[order], y[order])
    assert ek.Pool.from_ensemble(ensemble, X.iloc[order]).present.all(axis=None)
    assert ek.Pool.from_ensemble(ensemble, X.iloc[order], y[order], out_of_bag=False).frozen


@pytest.mark.parametrize("name", ["forest of numbers", "extra trees"])
def test_the_whole_table_is_refused_after_a_split(name):
    ensemble, X, y = fitted_on_half((BAGS | OTHERS)[name])
    with pytest.raises(ValueError, match="trained on"):
        ek.Pool.from_ensemble(ensemble, X[:200][::-1], y[:200][::-1])


def test_what_is_not_truly_out_of_bag_is_refused():
    forest, X, y = fitted_on_half(BAGS["forest"])
    with pytest.raises(ValueError, match="without regard to groups"):
        ek.Pool.from_ensemble(forest, X[:150], y[:150], groups=np.arange(150) // 3)
    with pytest.raises(ValueError, match="more than these 100 rows"):
        ek.Pool.from_ensemble(forest, X[:100], y[:100], out_of_bag=True)
    with pytest.raises(ValueError, match="bootstrap=True"):
        ek.Pool.from_ensemble(fitted_on_half(OTHERS["extra trees"])[0], X[:150], y[:150])
    with pytest.raises(ValueError, match="leaves no rows out"):
        ek.Pool.from_ensemble(fitted_on_half(OTHERS["adaboost"])[0], X[:150], y[:150], out_of_bag=True)
    encoded = make_pipeline(TargetEncoder(), sk.RandomForestClassifier(12, random_state=0)).fit(X.round(1), y)
    with pytest.raises(ValueError, match="learned from their targets"):
        ek.Pool.from_ensemble(encoded, X.round(1), y)


def test_sparse_rows_gaps_and_a_class_that_training_never_met():
    X, y = data(3)
    known = y < 2
    for table in (sparse.csr_array(X), np.where(X > 1.5, np.nan, X)):
        forest = sk.RandomForestClassifier(5, random_state=0).fit(table[known][:60], y[known][:60])
        probabilities = ek.blend(ek.Pool.from_ensemble(forest, table[110:], y[110:]), "mean").predict_proba()
        assert np.allclose(probabilities[[0, 1]], forest.predict_proba(table[110:])) and not probabilities[2].any()


def test_an_opened_pool_takes_only_members_that_it_can_score():
    forest, X, y = fitted_on_half(BAGS["forest"])
    pool = ek.Pool.from_ensemble(forest, X[150:], y[150:])
    assert pool.add({"bayes": FrozenEstimator(GaussianNB().fit(X[:150], y[:150]))}).present.all(axis=None)
    with pytest.raises(ValueError, match="none to train 'bayes' on"):
        pool.add({"bayes": GaussianNB()})
    assert ek.compare(pool, ["mean"])["evaluation"].eq("held-out").all()
    assert len(ek.Pool.from_ensemble(forest, X[:150], y[:150]).add(ek.bag(GaussianNB(), 2)).names) == 14


def test_other_things_are_refused():
    X, y = data(0)
    with pytest.raises(TypeError, match=r"ek\.size_curve"):
        ek.Pool.from_ensemble(sk.GradientBoostingRegressor(), X)
    with pytest.raises(NotFittedError):
        ek.Pool.from_ensemble(sk.RandomForestRegressor(), X)
    with pytest.raises(ValueError, match="several targets"):
        ek.Pool.from_ensemble(sk.RandomForestRegressor(2).fit(X, np.c_[y, y]), X)
