import numpy as np
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble as sk
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_hastie_10_2
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRegressor

import ensemblekit as ek
from tests.support import data

LIGHT = {"verbose": -1, "n_jobs": 1, "min_child_samples": 5, "random_state": 0}
ENSEMBLES = [
    sk.RandomForestClassifier(random_state=0),
    sk.ExtraTreesRegressor(random_state=0),
    sk.BaggingRegressor(random_state=0),
    sk.AdaBoostClassifier(random_state=0),
    sk.AdaBoostRegressor(random_state=0),
    sk.GradientBoostingClassifier(random_state=0),
    sk.GradientBoostingRegressor(random_state=0),
    sk.GradientBoostingClassifier(subsample=0.5, random_state=0),
    sk.HistGradientBoostingClassifier(),
    sk.HistGradientBoostingRegressor(),
    LGBMClassifier(**LIGHT),
    LGBMClassifier(boosting_type="rf", subsample=0.7, subsample_freq=1, **LIGHT),
    LGBMRegressor(**LIGHT),
    LGBMRegressor(objective="poisson", **LIGHT),
    XGBClassifier(n_jobs=1),
    XGBRegressor(n_jobs=1),
]


def of_size(ensemble, size):
    return clone(ensemble).set_params(**{"max_iter" if hasattr(ensemble, "max_iter") else "n_estimators": size})


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("ensemble", ENSEMBLES, ids=lambda ensemble: type(ensemble).__name__)
def test_each_size_scores_as_an_ensemble_of_that_size_and_never_on_its_training_rows(ensemble, n_classes):
    X, y = data(n_classes if is_classifier(ensemble) else 0, rows=300)
    y, metric = np.abs(y), "neg_log_loss" if is_classifier(ensemble) else "r2"
    full = of_size(ensemble, 6).fit(X[:150], y[:150])
    curve = ek.size_curve(full, X[150:], y[150:], metric)
    assert curve.index.tolist() == [1, 2, 3, 4, 5, 6] and (curve["rows"] == 150).all()
    for size in (1, 3, 6):
        expected = get_scorer(metric)(of_size(ensemble, size).fit(X[:150], y[:150]), X[150:], y[150:])
        assert curve.loc[size, "score"] == pytest.approx(expected, rel=1e-5)
    if hasattr(ensemble, "estimators_samples_") or getattr(ensemble, "bootstrap", False):
        assert ek.size_curve(full, X[:150], y[:150]).loc[1, "rows"] < 75
    else:
        with pytest.raises(ValueError, match="trained on"):
            ek.size_curve(full, X[:150], y[:150])


def test_unseeded_stochastic_boosting_knows_its_training_rows():
    X, y = data(0, rows=300)
    booster = sk.GradientBoostingRegressor(n_estimators=3, subsample=0.5, max_depth=1).fit(X[:150], y[:150])
    assert len(ek.size_curve(booster, X[150:], y[150:])) == 3
    with pytest.raises(ValueError, match="trained on"):
        ek.size_curve(booster, X[:150], y[:150])


def test_a_booster_in_a_pipeline_with_weights_and_a_class_that_it_never_met():
    X, y = data(3)
    y, weights = np.array(["b", "c", "a"])[y], np.arange(50.0)
    known = np.flatnonzero(y[:100] != "a")
    booster = make_pipeline(StandardScaler(), sk.GradientBoostingClassifier(n_estimators=4)).fit(X[known], y[known])
    curve = ek.size_curve(booster, X[100:], y[100:], "accuracy", weights)
    assert curve.loc[4, "score"] == pytest.approx(booster.score(X[100:], y[100:], sample_weight=weights))


def test_out_of_bag_it_ends_at_the_forests_own_score():
    X, y = data(0)
    forest = sk.RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    curve = ek.size_curve(forest, X, y, "r2")
    assert curve.loc[30].tolist() == pytest.approx([forest.oob_score_, 150]) and curve["rows"].is_monotonic_increasing
    with pytest.raises(ValueError, match="Give a pool alone"):
        ek.size_curve(forest, X)


def test_the_errors_in_elements_of_statistical_learning():
    X, y = make_hastie_10_2(12_000, random_state=1)
    train, test = (X[:2000], y[:2000]), (X[2000:], y[2000:])
    adaboost = sk.AdaBoostClassifier(n_estimators=400, random_state=0).fit(*train)
    gradient = sk.GradientBoostingClassifier(loss="exponential", learning_rate=1, n_estimators=400, max_depth=1)
    errors = 1 - ek.size_curve(adaboost, *test)["score"]
    assert errors[[1, 400]].tolist() == pytest.approx([0.459, 0.116], abs=0.001)
    assert 1 - ek.size_curve(gradient.fit(*train), *test, "accuracy").loc[400, "score"] == pytest.approx(
        0.061, abs=0.001
    )
    assert 1 - DecisionTreeClassifier(random_state=0).fit(*train).score(*test) == pytest.approx(0.245, abs=0.005)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_booster_that_held_back_random_rows_knows_its_training_rows(n_classes):
    X, y = data(n_classes, rows=602)
    kind = sk.HistGradientBoostingClassifier if n_classes else sk.HistGradientBoostingRegressor
    booster = kind(max_iter=4, early_stopping=True).fit(X[:301], y[:301])  # the default past 10,000 rows
    assert len(ek.size_curve(booster, X[301:], y[301:])) == 4
    with pytest.raises(ValueError, match="was trained on"):
        ek.size_curve(booster, X[:301], y[:301])


@pytest.mark.parametrize("kind", [sk.RandomForestRegressor, sk.ExtraTreesRegressor, sk.BaggingRegressor])
def test_deep_regression_trees_know_a_part_of_their_training_rows(kind):
    X, y = data(0, rows=300)
    forest = kind(n_estimators=5, random_state=0).fit(X[:200], y[:200])
    assert len(ek.size_curve(forest, X[200:], y[200:])) == 5
    with pytest.raises(ValueError, match="was trained on"):
        ek.size_curve(forest, X[50:100], y[50:100])


def test_row_weights_beside_a_pool_are_not_ignored():
    pool = ek.Pool.from_predictions({"a": [3.5, 4.5]}, y=[1.5, 2.5])
    with pytest.raises(ValueError, match="its own row weights"):
        ek.size_curve(pool, sample_weight=[1, 0])
