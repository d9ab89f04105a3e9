"""A member's own `predict`, where it is not the likeliest class."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, recall_score
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils import all_estimators

import ensemblekit as ek
from ensemblekit._members.decisions import LIKELIEST, predicts_likeliest_class

X, Y = make_classification(240, 5, weights=[0.8], class_sep=0.6, random_state=1)
CV = StratifiedKFold(3)


class Wary(GaussianNB):
    def predict(self, X):
        return self.classes_[(self.predict_proba(X)[:, 1] > 0.1).astype(int)]


MEMBERS = {
    "fixed": FixedThresholdClassifier(LogisticRegression(), threshold=0.15),
    "wary": make_pipeline(Wary()),
    "plain": LogisticRegression(),
}
HELD_OUT = pd.DataFrame({name: cross_val_predict(member, X, Y, cv=CV) for name, member in MEMBERS.items()})
MAJORITY = (HELD_OUT.sum(axis=1) >= 2).astype(int)


@pytest.fixture(scope="module")
def pool():
    return ek.cross_fit(MEMBERS, X, Y, cv=CV)


def test_metrics_of_labels_score_what_a_member_predicts(pool):
    expected = HELD_OUT.apply(lambda predicted: recall_score(Y, predicted))
    assert expected["fixed"] > expected["plain"] + 0.1
    assert np.allclose(pool.scores("recall"), expected)
    assert np.allclose(ek.compare(pool, ["vote"], metric="recall")["score"][pool.names], expected)
    assert pool.scores("log_loss")["fixed"] == pool.scores("log_loss")["plain"]


def test_diversity_and_agreement_count_what_members_predict(pool):
    disagreement = ek.pairwise(pool, "disagreement").loc["fixed", "plain"]
    assert disagreement == pytest.approx((HELD_OUT["fixed"] != HELD_OUT["plain"]).mean())
    assert np.allclose(ek.confidence(ek.blend(pool, "vote"))["agreement"], HELD_OUT.eq(MAJORITY, axis=0).mean(axis=1))


@pytest.mark.parametrize("combiner", ["vote", "naive_bayes"])
def test_rules_for_labels_equal_those_on_a_pool_of_the_labels(pool, combiner):
    labels = ek.Pool.from_predictions(HELD_OUT, Y)
    assert np.allclose(ek.blend(pool, combiner).predict_proba(pool), ek.blend(labels, combiner).predict_proba(labels))


def test_votes_survive_the_cache_and_saving(pool, tmp_path):
    for _ in range(2):
        cached = ek.cross_fit(MEMBERS, X, Y, cv=CV, cache=tmp_path / "cache")
    ek.save(cached, tmp_path / "pool.ek", models=False)
    assert np.array_equal(ek.blend(ek.load(tmp_path / "pool.ek"), "vote").predict(), MAJORITY)
    ek.save(ek.blend(pool, "vote"), tmp_path / "blend.ek")
    expected = VotingClassifier(list(MEMBERS.items())).fit(X, Y).predict(X)
    assert np.array_equal(ek.load(tmp_path / "blend.ek", trusted=True).predict(X), expected)


def test_nested_fits_and_repeats_keep_the_decisions():
    splits = list(CV.split(X, Y))
    for cv in (splits, splits * 2):
        table = ek.compare(ek.cross_fit(MEMBERS, X, Y, cv=cv), ["vote", "naive_bayes"], metric="accuracy", nested=True)
        assert table["score"]["vote"] == pytest.approx(accuracy_score(Y, MAJORITY))
        assert table["score"]["wary"] == pytest.approx(accuracy_score(Y, HELD_OUT["wary"]))


def test_the_best_member_is_picked_by_its_own_labels_and_predicts_them(pool):
    best = HELD_OUT.eq(Y, axis=0).mean().idxmax()
    assert ek.blend(pool, "best", metric="accuracy").uses == [best] == ["plain"]
    assert ek.blend(pool[["fixed", "wary"]], "best", metric="accuracy").uses == ["wary"]
    assert np.array_equal(ek.blend(pool["wary"], "best").predict(), HELD_OUT["wary"])


def test_the_test_rows_keep_the_decisions():
    pool = ek.cross_fit(MEMBERS, X, Y, cv=CV, test=X[:80] + 0.1, refit=True)
    blend = ek.blend(pool, "vote")
    assert np.array_equal(
        blend.predict(pool.test), VotingClassifier(list(MEMBERS.items())).fit(X, Y).predict(X[:80] + 0.1)
    )


def test_copies_of_a_tuned_member_do_not_beat_it():
    members = dict.fromkeys(
        "ab", FixedThresholdClassifier(LogisticRegression(class_weight={0: 1, 1: 50}), threshold=0.97)
    )
    table = ek.compare(ek.cross_fit(members, X, Y, cv=CV), ["vote"], metric="accuracy")
    assert table["score"].nunique() == 1


def test_without_a_refit_the_fold_models_vote(pool):
    votes = [clone(MEMBERS["fixed"]).fit(X[train], Y[train]).predict(X) for train, _ in CV.split(X, Y)]
    assert np.array_equal(ek.blend(pool["fixed"], "vote", refit=False).predict(X), np.sum(votes, axis=0) >= 2)


def test_a_plugin_gets_the_decisions_of_the_members_present():
    def any_alarm(predictions, decisions):
        return np.eye(2)[decisions.max(axis=0)]

    gappy = np.where(np.arange(240)[:, None] % 4 == 0, [np.nan, 1, 1, 1, 1], 1) * X
    members = {"a": ek.View(Wary(), columns=[0]), "b": ek.View(Wary(), columns=[1])}
    pool = ek.cross_fit(members, gappy, Y, cv=CV)
    alarms = [ek.blend(pool[name], "vote").predict().fillna(0) for name in members]
    assert np.array_equal(ek.blend(pool, any_alarm).predict(), np.max(alarms, axis=0))


@pytest.mark.parametrize("passthrough", [False, True])
def test_a_stack_follows_its_final_estimator(passthrough):
    final = FixedThresholdClassifier(LogisticRegression(), threshold=0.15)
    theirs = StackingClassifier(list(MEMBERS.items()), final, cv=CV, passthrough=passthrough).fit(X, Y)
    ours = ek.EnsembleClassifier(MEMBERS, ek.Combiner(final, passthrough=passthrough), cv=CV).fit(X, Y)
    assert np.array_equal(ours.predict(X), theirs.predict(X))
    assert np.allclose(ours.predict_proba(X), theirs.predict_proba(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(LIKELIEST["sklearn"]))
def test_the_known_classifiers_do_predict_their_likeliest_class(name):
    options = {"VotingClassifier": {"estimators": [("a", GaussianNB())], "voting": "soft"}}.get(name, {})
    model = dict(all_estimators("classifier"))[name](**options)
    model.set_params(**dict.fromkeys(model.get_params().keys() & {"n_estimators", "max_iter", "n_neighbors"}, 4))
    rng = np.random.default_rng(0)
    counts = rng.integers(4, size=(200, 3))  # few distinct rows, so that probabilities tie
    for n_classes in (2, 3):
        model.fit(counts, rng.integers(n_classes, size=200))
        assert predicts_likeliest_class(model)
        assert np.array_equal(model.predict(counts), model.predict_proba(counts).argmax(axis=1))


@pytest.mark.parametrize(("library", "name"), [("xgboost", "XGBClassifier"), ("lightgbm", "LGBMClassifier")])
def test_boosters_predict_their_likeliest_class_and_are_asked_once(library, name):
    member = getattr(pytest.importorskip(library), name)(n_estimators=5, n_jobs=1)
    pool = ek.cross_fit({"a": member}, X, np.where(Y, "died", "survived"), cv=2)
    model = pool._members["a"].fits[0,].model
    assert not model.has_own_decision
    assert np.array_equal(model.estimator.predict(X), pool.classes[model.predict(X)[0].argmax(axis=1)])


def test_wrappers_are_looked_through_and_overrides_are_noticed():
    class Renamed(GaussianNB):
        pass

    for inner, expected in [(GaussianNB(), True), (Renamed(), True), (Wary(), False)]:
        for model in (inner, make_pipeline(inner), GridSearchCV(inner, {}, cv=2), ek.View(inner, columns=[0])):
            assert predicts_likeliest_class(model.fit(X, Y)) is expected
    patched = GaussianNB()
    patched.predict = np.zeros_like
    assert not predicts_likeliest_class(patched)
