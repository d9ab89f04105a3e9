from copy import deepcopy

import numpy as np
import pytest
from catboost import CatBoostClassifier
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from lightgbm import LGBMClassifier, early_stopping
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from xgboost import XGBClassifier

import ensemblekit as ek

X, y = make_classification(1300, 8, n_informative=4, flip_y=0.25, random_state=0)
SEEN = X[:600], y[:600]
NEW = X[600:1200], y[600:1200]
VALIDATION = X[1200:], y[1200:]
LIGHTGBM = {"verbose": -1, "n_jobs": 1}


class KeepsItsFit(RandomForestClassifier):
    def __sklearn_clone__(self):
        return deepcopy(self)

    def fit(self, X, y):
        return self if hasattr(self, "estimators_") else super().fit(X, y)


def forest(cls=RandomForestClassifier):
    return cls(50, random_state=0).fit(*SEEN)


@pytest.mark.parametrize(
    "make",
    [
        lambda: FrozenEstimator(forest()),
        lambda: FrozenEstimator(KNeighborsClassifier(3).fit(*SEEN)),
        lambda: FrozenEstimator(LGBMClassifier(n_estimators=30, boosting_type="dart", **LIGHTGBM).fit(*SEEN)),
        lambda: FrozenEstimator(
            XGBClassifier(early_stopping_rounds=3, n_jobs=1).fit(*SEEN, eval_set=[VALIDATION], verbose=False)
        ),
        lambda: CalibratedClassifierCV(FrozenEstimator(forest())),
        lambda: VotingClassifier([("old", FrozenEstimator(forest())), ("new", GaussianNB())], voting="soft"),
        lambda: forest(KeepsItsFit),
    ],
    ids=["forest", "neighbours", "dart", "stopped early", "calibrated", "in a voter", "keeps its fit"],
)
def test_a_fitted_member_is_refused_its_training_rows_and_not_new_ones(make):
    members = {"old": make()}
    assert ek.cross_fit(members, *NEW).scores().item() > 0.3
    with pytest.raises(ValueError, match=r"'old' holds a \w+ that was trained on these rows"):
        ek.cross_fit(members, *SEEN)


def test_a_part_of_the_training_rows_is_refused():
    with pytest.raises(ValueError, match="trained on"):
        ek.cross_fit({"old": FrozenEstimator(forest())}, X[:400], y[:400])


def test_only_the_scored_rows_must_be_new():
    split = [(np.arange(600), np.arange(600, 700))]
    pool = ek.cross_fit({"old": FrozenEstimator(forest())}, X[:700], y[:700], cv=split)
    assert pool.scores().item() == pytest.approx(log_loss(y[600:700], forest().predict_proba(X[600:700])), rel=0.01)


def test_the_user_may_declare_the_rows_new(tmp_path):
    blend = ek.blend(ek.cross_fit({"old": ek.Pretrained(forest())}, *SEEN), "mean")
    ek.save(blend, tmp_path / "blend.ek")
    loaded = ek.load(tmp_path / "blend.ek", trusted=True)
    np.testing.assert_allclose(loaded.predict_proba(NEW[0]), forest().predict_proba(NEW[0]))


def test_a_voter_of_frozen_members_opens_on_new_rows_alone():
    signs = 2 * y - 1
    frozen = FrozenEstimator(RandomForestClassifier(20, random_state=0).fit(X[:600], signs[:600]))
    voter = VotingClassifier([("old", frozen)], voting="soft").fit(X[1200:], signs[1200:])
    new = X[600:1200], signs[600:1200]
    assert ek.Pool.from_ensemble(voter, *new).scores("accuracy").item() == pytest.approx(voter.score(*new))
    with pytest.raises(ValueError, match="trained on"):
        ek.Pool.from_ensemble(voter, X[:600], signs[:600])


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (XGBClassifier(n_estimators=12, booster="dart", rate_drop=0.3, n_jobs=1), {}),
        (XGBClassifier(early_stopping_rounds=3, n_jobs=1), {"eval_set": [VALIDATION], "verbose": False}),
        (LGBMClassifier(n_estimators=12, boosting_type="dart", **LIGHTGBM), {}),
        (LGBMClassifier(**LIGHTGBM), {"eval_set": [VALIDATION], "callbacks": [early_stopping(3, verbose=False)]}),
        (CatBoostClassifier(12, verbose=0, thread_count=1, allow_writing_files=False), {}),
        (HistGradientBoostingClassifier(max_iter=12, early_stopping=True, validation_fraction=None), {}),
        (make_sampling_pipeline(SMOTE(random_state=0), RandomForestClassifier(40, min_samples_leaf=5)), {}),
        (BalancedRandomForestClassifier(40, min_samples_leaf=5, random_state=0), {}),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_a_size_curve_ends_on_the_models_own_score(model, options):
    model.fit(*SEEN, **options)
    own = log_loss(NEW[1], model.predict_proba(NEW[0]))
    assert ek.size_curve(model, *NEW)["score"].iloc[-1] == pytest.approx(own, rel=1e-4)


def test_a_model_that_cannot_be_cut_short_is_refused():
    class Sharpened(RandomForestClassifier):
        def predict_proba(self, X):
            return super().predict_proba(X).round()

    with pytest.raises(ValueError, match="cannot be cut short"):
        ek.size_curve(Sharpened(5).fit(*SEEN), *NEW)
    with pytest.raises(ValueError, match="linear booster"):
        ek.size_curve(XGBClassifier(n_estimators=3, booster="gblinear").fit(*SEEN), *NEW)
