"""Boosters stop early on rows of the training fold, and their refit takes the folds' rounds."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import ensemblekit as ek
from ensemblekit._fitting.member import REFIT
from ensemblekit._fitting.scheduler import run_fits
from ensemblekit._members.context import FitContext
from ensemblekit._members.inner_splits import validation_split

X, y = make_classification(300, 5, flip_y=0.3, random_state=0)
WORDS = np.array(["no", "yes"])[y]
WEIGHTS = np.random.default_rng(0).uniform(0.1, 5, 300)
LIMIT = 300
LGB = {"n_estimators": LIMIT, "num_leaves": 4, "learning_rate": 0.3, "verbose": -1, "n_jobs": 1}
XGB = {"n_estimators": LIMIT, "max_depth": 2, "n_jobs": 1}
CAT = {"iterations": LIMIT, "depth": 2, "learning_rate": 0.5, "thread_count": 1}
BOOSTERS = {
    "lightgbm": LGBMClassifier(early_stopping_round=3, **LGB),
    "xgboost": XGBClassifier(early_stopping_rounds=3, enable_categorical=True, **XGB),
    "catboost": CatBoostClassifier(early_stopping_rounds=3, **CAT),
}
OTHER_SPELLINGS = {
    "lightgbm aliases": LGBMClassifier(n_iter_no_change=3, num_boost_round=LIMIT, **LGB),
    "lightgbm callback": LGBMClassifier(callbacks=[lightgbm.early_stopping(3, verbose=False)], **LGB),
    "xgboost callback": XGBClassifier(callbacks=[xgboost.callback.EarlyStopping(rounds=3)], **XGB),
    "catboost detector": CatBoostClassifier(od_type="Iter", od_wait=3, use_best_model=True, **CAT),
    "catboost fraction": CatBoostClassifier(od_wait=3, eval_fraction=0.3, **CAT),
}


def rounds(model):
    """The number of rounds with which a booster predicts."""
    if hasattr(model, "tree_count_"):
        return model.tree_count_
    if hasattr(model, "booster_"):
        return model.booster_.current_iteration()
    return getattr(model, "best_iteration", model.get_booster().num_boosted_rounds() - 1) + 1


def fitted(pool, key):
    (member,) = pool._members.values()
    run_fits([(member, key)], "", need_models=True)
    return member.fits[key].model.estimator


@pytest.mark.parametrize("name", BOOSTERS | OTHER_SPELLINGS)
def test_the_refit_has_all_rows_and_the_folds_rounds(name, capfd):
    table = pd.DataFrame(X).add_prefix("x")
    if name in BOOSTERS:
        table["kind"] = pd.Categorical(np.where(X[:, 0] > 0, "u", "v"))
    pool = ek.cross_fit([(BOOSTERS | OTHER_SPELLINGS)[name]], table, WORDS, cv=3, sample_weight=WEIGHTS, refit=True)
    in_folds = [rounds(fitted(pool, (fold,))) for fold in range(3)]
    model = fitted(pool, REFIT)
    assert max(in_folds) < 100 and rounds(model) == round(np.mean(in_folds))
    assert pool.scores("accuracy").item() > 0.65 and capfd.readouterr().out == ""
    options = {"cat_features": ["kind"]} if name == "catboost" else {}
    by_hand = type(model).mro()[name.startswith("xgboost")](**model.get_params())
    by_hand.fit(table, y, sample_weight=WEIGHTS, **options)
    np.testing.assert_allclose(model.predict_proba(table), by_hand.predict_proba(table), atol=1e-6)


@pytest.mark.parametrize("name", BOOSTERS)
def test_the_validation_loss_is_that_of_the_transformed_and_weighted_rows(name):
    member = make_pipeline(StandardScaler(), BOOSTERS[name])
    pool = ek.cross_fit([member], 50 + 9 * X, WORDS, cv=[(np.arange(60, 300), np.arange(60))], sample_weight=WEIGHTS)
    model = fitted(pool, (0,))
    train, held_out = (60 + rows for rows in validation_split(WORDS[60:], FitContext(task="classification")))
    np.testing.assert_allclose(model[0].mean_, 50 + 9 * X[train].mean(axis=0))
    *_, history = model[-1].evals_result_.values()
    (losses,) = history.values()
    expected = log_loss(y[held_out], model.predict_proba(50 + 9 * X[held_out]), sample_weight=WEIGHTS[held_out])
    assert min(losses) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "member",
    [
        LGBMClassifier(**LGB | {"n_estimators": 5}),
        LGBMClassifier(early_stopping_round=0, **LGB | {"n_estimators": 5}),
        XGBClassifier(**XGB | {"n_estimators": 5}),
        CatBoostClassifier(random_seed=0, verbose=0, allow_writing_files=False, **CAT | {"iterations": 5}),
        HistGradientBoostingClassifier(max_iter=5),
        HistGradientBoostingClassifier(max_iter=5, early_stopping=True, random_state=0),
    ],
)
def test_a_booster_that_needs_no_validation_rows_trains_as_it_does_alone(member):
    expected = cross_val_predict(member, X, y, cv=KFold(2), method="predict_proba")
    np.testing.assert_allclose(ek.cross_fit([member], X, y, cv=KFold(2)).to_frame(), expected, atol=1e-6)


WRAPPINGS = {
    "bare": lambda model: model,
    "view": lambda model: ek.View(make_pipeline(StandardScaler(), model), [0, 1, 2]),
    "bag": lambda model: ek.bag(model, 1, name="m")["m-0"],
    "smote": lambda model: make_sampling_pipeline(SMOTE(sampling_strategy={0: 150, 1: 150}), model),
    "search": lambda model: GridSearchCV(model, {}, cv=2, error_score="raise"),
    "calibrator": lambda model: CalibratedClassifierCV(model, cv=2),
    "voter": lambda model: VotingClassifier([("m", model)], voting="soft"),
}


@pytest.mark.parametrize(
    ("name", "wrapping"), [*((name, "bare") for name in BOOSTERS), *(("xgboost", way) for way in list(WRAPPINGS)[1:])]
)
def test_no_scored_row_steers_a_fold_or_a_nested_fit(name, wrapping):
    """On noise, other labels and weights for the scored rows leave their predictions as they were."""
    rng = np.random.default_rng(0)
    noise = rng.integers(2, size=200)

    def predictions(target, weights):
        member = WRAPPINGS[wrapping](BOOSTERS[name])
        weights = None if wrapping == "smote" else weights
        pool = ek.cross_fit({"m": member}, X[:200], target, cv=KFold(4), sample_weight=weights)
        run_fits([(pool._members["m"], (0, 1))], "")
        return pool.to_frame().to_numpy(), pool._members["m"].fits[0, 1].column

    is_scored = np.arange(200) < 50
    folds, nested = predictions(noise, WEIGHTS[:200])
    other_folds, other_nested = predictions(np.where(is_scored, 1 - noise, noise), WEIGHTS[:200] + 9 * is_scored)
    np.testing.assert_array_equal(folds[:50], other_folds[:50])
    np.testing.assert_array_equal(nested, other_nested)
    assert not np.array_equal(folds[50:], other_folds[50:])


@pytest.mark.parametrize(
    "booster",
    [
        LGBMRegressor(early_stopping_round=3, **LGB),
        XGBRegressor(early_stopping_rounds=3, **XGB),
        CatBoostRegressor(early_stopping_rounds=3, **CAT),
    ],
)
def test_rounds_outlive_the_models_and_pass_through_a_target_transform(booster, tmp_path):
    member = TransformedTargetRegressor(make_pipeline(StandardScaler(), booster), func=np.log, inverse_func=np.exp)
    target = np.exp(X[:, 0] + y)
    pool = ek.cross_fit([member], X, target, cv=2)
    expected = round(np.mean([rounds(fitted(pool, (fold,)).regressor_[-1]) for fold in range(2)]))
    ek.save(ek.cross_fit([member], X, target, cv=2, keep_models=False), tmp_path / "pool.ek")
    opened = ek.load(tmp_path / "pool.ek", trusted=True)
    model = fitted(opened, REFIT).regressor_
    assert rounds(model[-1]) == expected and model[0].n_samples_seen_ == 300


def test_catboosts_refit_keeps_the_learning_rate_that_it_derived():
    pool = ek.cross_fit([CatBoostClassifier(early_stopping_rounds=2, depth=1, thread_count=1)], X, y, cv=2)
    rates = [fitted(pool, (fold,)).learning_rate_ for fold in range(2)]
    assert fitted(pool, REFIT).learning_rate_ == pytest.approx(np.mean(rates))


def test_a_bag_stops_early_out_of_bag_and_on_no_copy_of_a_training_row():
    noise = np.random.default_rng(0).integers(2, size=300)
    memoriser = XGBClassifier(n_estimators=50, early_stopping_rounds=5, min_child_weight=0, max_depth=12, n_jobs=1)
    pool = ek.cross_fit(ek.bag(memoriser, 4), X, noise, cv="oob")
    assert pool.scores("log_loss").max() < 0.85


def test_scikit_learns_booster_validates_on_whole_groups():
    rng, groups = np.random.default_rng(0), np.tile(np.arange(60), 5)
    member = HistGradientBoostingClassifier(early_stopping=True, min_samples_leaf=2, n_iter_no_change=2, max_iter=40)
    pool = ek.cross_fit([member], X[groups], rng.integers(2, size=60)[groups], cv=2, groups=groups)
    assert fitted(pool, (0,)).n_iter_ < 20


def test_a_training_fold_that_is_too_small():
    with pytest.raises(ek.MemberError, match=r"'lightgbm' failed in fold 0.* 6 rows is too small.*early stopping off"):
        ek.cross_fit(BOOSTERS, X[:12], y[:12], cv=2)
    with pytest.raises(ek.MemberError, match="150 rows in 1 group is too small"):
        ek.cross_fit(BOOSTERS, X, y, cv=2, groups=np.arange(300) // 150)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.integers(30, 300), st.booleans(), st.booleans())
def test_validation_rows(seed, n_rows, is_grouped, is_ordered):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n_rows, p=[0.7, 0.28, 0.02])
    groups = rng.integers(12, size=n_rows) if is_grouped else None
    times = rng.permutation(n_rows) if is_ordered else None
    if is_ordered:
        labels %= 2
    train, held_out = validation_split(labels, FitContext(None, groups, times, task="classification", seed=seed))
    assert sorted([*train, *held_out]) == list(range(n_rows)) and 0 < len(held_out) < len(train)
    assert set(labels[train]) == set(labels)
    if is_grouped:
        assert set(groups[train]).isdisjoint(groups[held_out])
    elif is_ordered:
        assert times[train].max() < times[held_out].min()
    else:
        assert np.abs(np.bincount(labels[held_out], minlength=3) - np.bincount(labels, minlength=3) / 5).max() < 1
