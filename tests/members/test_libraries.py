"""Each part of a member gets its seed, threads, labels, weights and groups, at any depth."""

import pickle
from typing import ClassVar

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from catboost import CatBoostClassifier
from imblearn.ensemble import EasyEnsembleClassifier
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostRegressor, BaggingRegressor, StackingRegressor, VotingRegressor
from sklearn.feature_selection import SelectFromModel, SequentialFeatureSelector
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    PredefinedSplit,
    TunedThresholdClassifierCV,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder
from sklearn.svm import SVR
from xgboost import XGBClassifier, XGBRegressor

import ensemblekit as ek
from ensemblekit._members.context import FitContext
from ensemblekit._members.libraries.lightgbm import PATIENCE_NAMES, ROUND_NAMES, LightGBM
from ensemblekit._members.model import fit_model
from ensemblekit._members.seeding import seeded

X, y = make_classification(120, 5, random_state=0)
WORDS = np.array(["no", "yes"])[y]
WEIGHTS = np.random.default_rng(0).uniform(0.1, 5, 120)
ROWS = np.arange(120)
NUMBERED = np.column_stack([ROWS, ROWS]).astype(float)
GROUPS = ROWS % 30


def refit(member, X, y, **options):
    """The member as the kit fits it on all rows."""
    classes = np.unique(y) if sklearn.base.is_classifier(member) else None
    return fit_model(member, X, y, classes, FitContext(**options)).estimator


class Witness(RegressorMixin, BaseEstimator):
    """It notes the rows, numbered by the first column, and the weights of each fit."""

    fits: ClassVar[list] = []

    def fit(self, X, y, sample_weight=None):
        self.rows_ = X[:, 0].astype(int)
        self.fits.append((self.rows_, sample_weight))
        return self

    def predict(self, X):
        return X[:, 0]


def search(estimator, **options):
    return GridSearchCV(estimator, {}, error_score="raise", **{"cv": 2} | options)


def piped(estimator):
    return make_pipeline(FunctionTransformer(), estimator)


NESTINGS = {
    "search": lambda: search(Witness()),
    "shuffled search": lambda: search(Witness(), cv=KFold(2, shuffle=True)),
    "search in a search": lambda: search(piped(search(Witness(), cv=GroupKFold(2)))),
    "target transform": lambda: TransformedTargetRegressor(search(piped(Witness()))),
    "voter": lambda: VotingRegressor([("a", piped(search(Witness()))), ("b", Ridge())]),
    "stack": lambda: StackingRegressor([("a", piped(Witness()))], cv=2),
    "stack in a search": lambda: search(StackingRegressor([("a", search(Witness()))], cv=2)),
    "view": lambda: search(ek.View(piped(search(Witness())))),
    "selector": lambda: make_pipeline(SequentialFeatureSelector(Witness(), n_features_to_select=1, cv=2), Ridge()),
    "candidate": lambda: GridSearchCV(Pipeline([("m", Ridge())]), {"m": [search(Witness())]}, cv=2),
    "ensemble": lambda: search(ek.EnsembleRegressor([search(Witness())], "mean", cv=2)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("nesting", NESTINGS)
def test_every_fit_has_whole_groups_and_its_own_weights(nesting, routing):
    Witness.fits.clear()
    with sklearn.config_context(enable_metadata_routing=routing):
        fitted = refit(NESTINGS[nesting](), NUMBERED, ROWS * 1.0, groups=GROUPS, sample_weight=WEIGHTS)
        fitted.predict(NUMBERED)
    assert min(len(rows) for rows, _ in Witness.fits) < 120
    for rows, weights in Witness.fits:
        assert set(np.bincount(GROUPS[rows])) <= {0, 4}
        np.testing.assert_array_equal(weights, WEIGHTS[rows])
    assert b"delegation" not in pickle.dumps(fitted)


class OwnSplit(RegressorMixin, BaseEstimator):
    def __init__(self, estimator):
        self.estimator = estimator

    def fit(self, X, y):
        self.estimator_ = clone(self.estimator).fit(X[20:], y[20:], eval_set=[(X[:20], y[:20])], verbose=False)
        return self


def test_a_wrapper_that_stops_its_booster_itself_is_obeyed():
    member = OwnSplit(XGBRegressor(n_estimators=9, early_stopping_rounds=2))
    fitted = refit(member, X, X[:, 0]).estimator_
    assert type(fitted) is XGBRegressor
    assert fitted.evals_result() == member.fit(X, X[:, 0]).estimator_.evals_result()


def test_a_pipeline_keeps_its_cache(tmp_path):
    steps = StandardScaler(), XGBClassifier(n_estimators=9, early_stopping_rounds=2)
    cached, plain = (
        refit(make_pipeline(*steps, memory=memory), X + 9, WORDS, sample_weight=WEIGHTS)
        for memory in (str(tmp_path), None)
    )
    assert list(tmp_path.rglob("output.pkl")) and cached[-1].evals_result() == plain[-1].evals_result()


def test_a_search_may_have_workers_of_its_own():
    booster = LGBMClassifier(n_estimators=9, early_stopping_round=2, n_jobs=1, verbose=-1)
    alone, parallel = (refit(search(booster, n_jobs=n_jobs), X, WORDS, groups=GROUPS) for n_jobs in (1, 2))
    assert alone.best_score_ == parallel.best_score_


def test_a_bagger_passes_groups_on():
    Witness.fits.clear()
    refit(BaggingRegressor(search(Witness()), 2), NUMBERED, ROWS * 1.0, groups=GROUPS)
    assert all(set(np.bincount(GROUPS[rows])) <= {0, 4} for rows, _ in Witness.fits)


@pytest.mark.parametrize(
    "member",
    [AdaBoostRegressor(search(Ridge())), make_sampling_pipeline(SMOTE(), LogisticRegressionCV(cv=2))],
    ids=["AdaBoostRegressor", "SMOTE"],
)
def test_folds_of_rows_whose_groups_are_hidden_are_refused(member, request):
    with pytest.raises(ek.MemberError, match=f"{request.node.callspec.id} hides their groups"):
        ek.cross_fit([member], X, y, groups=GROUPS)


def test_groups_and_weights_follow_a_resampler():
    Witness.fits.clear()
    member = make_sampling_pipeline(RandomOverSampler(random_state=0), search(Witness()))
    refit(member, NUMBERED, (ROWS < 30) * 1, groups=GROUPS, sample_weight=WEIGHTS)
    (first, weights), (second, _), (whole, _) = Witness.fits
    assert len(whole) == 180 and set(GROUPS[first]).isdisjoint(GROUPS[second])
    np.testing.assert_array_equal(weights, WEIGHTS[first])


def test_a_target_encoder_does_not_learn_a_groups_own_target():
    table = pd.DataFrame({"patient": GROUPS.astype(str)})
    target = np.random.default_rng(0).normal(size=30)[GROUPS]
    member = make_pipeline(make_column_transformer((TargetEncoder(), ["patient"])), Ridge())
    assert refit(member, table, target)[-1].coef_[0] > 0.8
    assert refit(member, table, target, groups=GROUPS)[-1].coef_[0] < 0


@pytest.mark.parametrize("routing", [False, True])
def test_reruns_of_a_target_encoder_agree(routing):
    table = pd.DataFrame({"kind": GROUPS.astype(str), "x": X[:, 0]})
    encoder = make_column_transformer((TargetEncoder(), ["kind"]), remainder="passthrough")
    member = make_pipeline(encoder, LogisticRegression())
    with sklearn.config_context(enable_metadata_routing=routing):
        first, again = (ek.cross_fit([member], table, y, cv=2).to_frame() for _ in range(2))
    pd.testing.assert_frame_equal(first, again, check_exact=True)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: GridSearchCV(model, {}, scoring="neg_log_loss"),
        lambda model: GridSearchCV(model, {}),
        CalibratedClassifierCV,
    ],
)
def test_weights_reach_a_pipeline_as_they_reach_a_bare_model(wrap):
    ours = refit(wrap(piped(LogisticRegression())), X, y, sample_weight=WEIGHTS)
    theirs = wrap(LogisticRegression()).fit(X, y, sample_weight=WEIGHTS)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert getattr(ours, "best_score_", 0) == pytest.approx(getattr(theirs, "best_score_", 0))


def test_weights_reach_the_score_of_a_tuned_threshold():
    member = TunedThresholdClassifierCV(piped(LogisticRegression(C=0.01)), scoring="accuracy", cv=2)
    shares = [refit(member, X, y, sample_weight=1.0 + 30 * (y == heavy)).predict(X).mean() for heavy in (0, 1)]
    assert shares[0] < 0.5 < shares[1]


def test_a_calibrator_whose_classifier_takes_no_weights_is_refused():
    with pytest.raises(ValueError, match="takes no sample_weight"):
        ek.cross_fit([CalibratedClassifierCV(KNeighborsClassifier())], X, y, sample_weight=WEIGHTS)


def test_a_transformer_gets_the_weights_that_it_requests():
    with sklearn.config_context(enable_metadata_routing=True):
        member = make_pipeline(StandardScaler().set_fit_request(sample_weight=True), LogisticRegression())
        fitted = refit(member, X, y, sample_weight=WEIGHTS)
    np.testing.assert_allclose(fitted[0].mean_, np.average(X, axis=0, weights=WEIGHTS))


def test_only_xgboost_sees_codes():
    selector = SelectFromModel(XGBRegressor(n_estimators=3, random_state=0))
    member = make_pipeline(selector, LogisticRegression(class_weight={1: 10}))
    np.testing.assert_allclose(refit(member, X, y + 1).predict_proba(X), clone(member).fit(X, y + 1).predict_proba(X))

    candidates = [XGBClassifier(n_estimators=3), LogisticRegression(class_weight={"yes": 10})]
    grid = GridSearchCV(Pipeline([("m", LogisticRegression())]), {"m": candidates}, cv=2, error_score="raise")
    scores = refit(grid, X, WORDS).cv_results_["mean_test_score"]
    candidates[1].class_weight = {1: 10}
    np.testing.assert_allclose(scores, grid.fit(X, y).cv_results_["mean_test_score"])


def test_xgboost_answers_in_labels_also_from_a_file(tmp_path):
    member = XGBClassifier(n_estimators=3)
    ek.save(ek.cross_fit({"xgb": member}, X, WORDS, cv=2, refit=True), tmp_path / "pool.ek")
    expected = np.array(["no", "yes"])[clone(member).fit(X, y).predict(X)]
    assert list(ek.blend(ek.load(tmp_path / "pool.ek", trusted=True), "mean").predict(X)) == list(expected)
    fitted = pickle.loads(pickle.dumps(refit(member, X, WORDS)))
    assert isinstance(fitted, XGBClassifier) and list(fitted.predict(X)) == list(expected)
    assert type(clone(fitted)) is XGBClassifier


@pytest.mark.parametrize("wrap", [lambda model: model, piped, ek.View, lambda model: search(piped(model))])
def test_catboost_is_copied_seeded_and_quiet(wrap, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(X[:, 0] > 0, "u", "v"))
    member = wrap(CatBoostClassifier(iterations=3, depth=2, cat_features=["kind"], class_weights={"no": 1, "yes": 2}))
    model = ek.EnsembleClassifier({"a": member, "b": member}, "mean", cv=2, refit=False)
    first, again = (clone(model).fit(table, WORDS).pool_.scores() for _ in range(2))
    assert first.equals(again) and first["a"] != first["b"]
    assert not list(tmp_path.iterdir()) and capfd.readouterr().out == ""


def test_a_search_over_catboost_weighs_its_scores():
    booster = CatBoostClassifier(iterations=2, depth=1)
    ours, named = (refit(search(booster, scoring=name), X, y, sample_weight=WEIGHTS) for name in (None, "accuracy"))
    assert ours.best_score_ == named.best_score_


def test_catboost_on_a_fold_of_one_class():
    pool = ek.cross_fit([CatBoostClassifier(iterations=2)], X, np.r_[[0] * 60, y[60:]], cv=KFold(2))
    assert (pool.to_frame().iloc[60:] == [1, 0]).all(axis=None)


@pytest.mark.parametrize(
    "booster",
    [
        LGBMClassifier(n_estimators=5, early_stopping_round=2, min_child_samples=5, verbose=-1),
        CatBoostClassifier(iterations=5, depth=2, early_stopping_rounds=2),
    ],
)
def test_polars_categories_and_lists_are_read_as_pandas_is(booster):
    def predicted(table, member=booster):
        return ek.blend(ek.cross_fit([member], table, y, cv=2), "mean").predict_proba(table)

    table = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(WORDS)})
    np.testing.assert_allclose(predicted(pl.from_pandas(table)), predicted(table))
    np.testing.assert_allclose(predicted(X.tolist()), predicted(X))
    with pytest.raises(ek.MemberError, match="cannot read polars categories"):
        predicted(pl.from_pandas(table), piped(booster))


def test_an_ensemble_that_routes_nothing_still_fits_under_groups():
    member = EasyEnsembleClassifier(2, XGBClassifier(n_estimators=2), random_state=0)
    np.testing.assert_allclose(refit(member, X, y, groups=GROUPS).predict_proba(X), member.fit(X, y).predict_proba(X))


def test_the_members_of_a_bag_of_catboost_have_their_own_seeds():
    bag = ek.bag(CatBoostClassifier(iterations=2, depth=1, random_state=1), 2)
    models = [refit(seeded(member, 0, name), X, y).estimator_ for name, member in bag.items()]
    assert models[0].random_seed_ != models[1].random_seed_


@pytest.mark.parametrize(
    "member",
    [
        LGBMClassifier(seed=7),
        LGBMClassifier(random_seed=7),
        XGBClassifier(seed=7),
        CatBoostClassifier(random_state=7),
    ],
)
def test_a_seed_under_an_alias_is_kept(member):
    assert seeded(piped(member), 0, "name")[-1].get_params() == member.get_params()


@pytest.mark.parametrize(
    ("member", "name", "expected"),
    [
        (LGBMClassifier(n_estimators=1, verbose=-1), "n_jobs", 2),
        (LGBMClassifier(n_estimators=1, verbose=-1, num_threads=8), "num_threads", 2),
        (LGBMClassifier(n_estimators=1, verbose=-1, n_jobs=1), "n_jobs", 1),
        (XGBClassifier(n_estimators=1, nthread=-1), "nthread", 2),
        (CatBoostClassifier(iterations=1), "thread_count", 2),
        (KNeighborsClassifier(n_jobs=-1), "n_jobs", 2),
    ],
)
def test_threads_are_capped_also_among_candidates(member, name, expected):
    grid = GridSearchCV(Pipeline([("m", LogisticRegression())]), {"m": [member]}, cv=2)
    assert refit(grid, X, y, threads=2).best_estimator_[-1].get_params()[name] == expected


def test_the_aliases_are_lightgbms():
    from lightgbm.basic import _ConfigAliases

    assert set(ROUND_NAMES) == _ConfigAliases.get("num_iterations")
    assert set(PATIENCE_NAMES) == _ConfigAliases.get("early_stopping_round")
    assert set(LightGBM.seed_names) == _ConfigAliases.get("seed")
    assert set(LightGBM.thread_names) == _ConfigAliases.get("num_threads")


@pytest.mark.parametrize("refit", [False, True])
def test_a_precomputed_kernel_equals_the_kernel_that_it_stands_for(refit):
    target, folds = X[:100, 0], KFold(3)
    members = {"kernel": SVR(kernel="precomputed"), "linear": SVR(kernel="linear")}
    pool = ek.cross_fit({"m": members["kernel"]}, X[:100] @ X[:100].T, target, cv=folds)
    expected = cross_val_predict(members["linear"], X[:100], target, cv=folds)
    np.testing.assert_allclose(pool.to_frame()["m"], expected, atol=1e-2)
    linear = ek.blend(ek.cross_fit({"m": members["linear"]}, X[:100], target, cv=folds), "mean", refit=refit)
    predicted = ek.blend(pool, "mean", refit=refit).predict(X[100:] @ X[:100].T)
    np.testing.assert_allclose(predicted, linear.predict(X[100:]), atol=1e-2)


def test_a_bag_of_precomputed_kernels():
    def frame(kernel, table):
        return ek.cross_fit(ek.bag(SVR(kernel=kernel), 2, name="m"), table, X[:, 0], cv=2).to_frame()

    np.testing.assert_allclose(frame("precomputed", X @ X.T), frame("linear", X), atol=1e-2)


def test_predefined_folds_may_keep_groups_whole():
    pool = ek.cross_fit([LogisticRegression()], X, y, cv=PredefinedSplit(GROUPS % 3), groups=GROUPS)
    np.testing.assert_array_equal(pool.folds, GROUPS % 3)
    with pytest.raises(ValueError, match="on both sides"):
        ek.cross_fit([LogisticRegression()], X, y, cv=PredefinedSplit(ROWS // 40), groups=GROUPS)


def test_weights_cannot_be_taken_for_groups():
    with pytest.raises(TypeError, match="positional"):
        ek.EnsembleClassifier([LogisticRegression()]).fit(X, y, WEIGHTS)


@pytest.mark.parametrize("setting", [{"transform_output": "pandas"}, {"enable_metadata_routing": True}])
def test_scikit_learns_settings_change_no_answer(setting):
    table = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(X[:, 0] > 0, "u", "v"))

    def answers():
        members = ek.per_view(LogisticRegression(), {"a": ["x0", "kind"], "b": ["x1", "x2"]})
        members |= ek.bag(make_pipeline(ek.Prepare(), StandardScaler(), LogisticRegression()), 1)
        pool = ek.cross_fit(members, table, y, cv=3, sample_weight=WEIGHTS)
        combiners = ["auto", "stack", "gated", "knora_u", make_pipeline(StandardScaler(), LogisticRegression())]
        return [ek.blend(pool, combiner).predict_proba(table) for combiner in combiners]

    expected = answers()
    with sklearn.config_context(**setting):
        np.testing.assert_allclose(answers(), expected, atol=1e-6)
