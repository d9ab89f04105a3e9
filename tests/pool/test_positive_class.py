"""The positive class, and the class that a single probability is of."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, recall_score, roc_auc_score
from sklearn.naive_bayes import GaussianNB

import ensemblekit as ek
from ensemblekit._cli import main

from_predictions = ek.Pool.from_predictions
X, DIED = make_classification(200, 4, weights=[0.75], random_state=0)
Y = np.where(DIED, "died", "survived")
RISKS = {name: (0.25 + 0.5 * DIED + 0.1 * X[:, column]).clip(0.01, 0.99) for column, name in enumerate("ab")}
MEAN_RISK = (RISKS["a"] + RISKS["b"]) / 2


@pytest.mark.parametrize(
    ("y", "positive"),
    [
        ([1, 1, 0], 1),
        ([-1, 7, 7], 7),
        ([True, True, False], True),
        (pd.Categorical([2, 2, 1], [2, 1]), 2),
        (pd.Categorical(["high", "high", "low"], ["low", "high"], ordered=True), "high"),
        (pd.Categorical(["yes", "no", "no"], ["yes", "no"], ordered=True), "no"),
        (["Yes", "Yes", "no"], "Yes"),
        (["true", "true", "unknown"], "true"),
        (["died", "survived", "survived"], "died"),
        (["died", "died", "survived"], "survived"),
        (["cat", "dog"], "dog"),
        (["a", "b", "c"], None),
    ],
)
def test_the_default_positive_class(y, positive):
    assert from_predictions({"a": y}, y, task="classification").positive == positive


def test_every_way_to_a_pool_takes_it_and_keeps_the_order_of_classes():
    forest = RandomForestClassifier(3, random_state=0).fit(X[:100], Y[:100])
    for chosen, expected in [(None, "died"), ("survived", "survived")]:
        for pool in (
            ek.cross_fit([GaussianNB()], X, Y, positive=chosen),
            from_predictions({"a": Y}, Y, positive=chosen),
            ek.Pool.from_ensemble(forest, X[100:], Y[100:], positive=chosen),
            clone(ek.EnsembleClassifier([GaussianNB()], "mean", positive=chosen)).fit(X, Y).pool_,
        ):
            assert (pool.positive, pool.classes.tolist()) == (expected, ["died", "survived"])
            assert f"positive: '{expected}'" in repr(pool)


@pytest.mark.parametrize("metric", ["f1", "average_precision"])
def test_answers_do_not_depend_on_how_the_classes_are_spelled(metric):
    by_word = from_predictions(RISKS, Y, positive="died", folds=np.arange(200) % 3)
    by_number = from_predictions(RISKS, DIED, folds=np.arange(200) % 3)
    words, numbers = (ek.compare(pool, ["mean", "rank_mean"], metric)["score"] for pool in (by_word, by_number))
    assert np.allclose(words, numbers[words.index])
    booster = GradientBoostingClassifier(n_estimators=3, random_state=0)
    curves = [ek.size_curve(booster.fit(X[:100], y[:100]), X[100:], y[100:], metric=metric) for y in (Y, DIED)]
    assert np.allclose(*curves)


def test_tables_and_plots_name_it_where_it_matters():
    pool = from_predictions(RISKS, Y, positive="died")
    table = ek.compare(pool, ["mean"], "recall")
    assert "recall of 'died'" in repr(table)
    assert "recall of 'died'" in ek.plot.compare(table).get_xlabel()
    assert "died" not in repr(ek.compare(pool, ["mean"], "log_loss"))
    assert "died" not in repr(ek.compare(pool, ["mean"], make_scorer(recall_score, pos_label="survived")))


def test_it_survives_selecting_adding_and_saving(tmp_path):
    pool = ek.cross_fit({"a": GaussianNB()}, X, Y, positive="survived").add({"b": LogisticRegression()})["b"]
    assert pool.positive == "survived"
    ek.save(pool, tmp_path / "pool.ek")
    assert ek.load(tmp_path / "pool.ek", trusted=True).positive == "survived"
    assert ek.cross_fit({"c": GaussianNB()}, X, Y).add(pool).positive == "survived"
    with pytest.raises(ValueError, match="different positive classes"):
        ek.cross_fit({"c": GaussianNB()}, X, Y, positive="died").add(pool)


def test_a_positive_class_that_cannot_be_is_refused():
    with pytest.raises(ValueError, match=r"'dead' is unknown. Give 'died' or 'survived'"):
        ek.cross_fit([GaussianNB()], X, Y, positive="dead")
    with pytest.raises(ValueError, match="has 3 classes"):
        ek.cross_fit([GaussianNB()], X, np.arange(200) % 3, positive=1)
    with pytest.raises(ValueError, match="this is regression"):
        ek.cross_fit([Ridge()], X, X[:, 0], positive=1)
    with pytest.raises(ValueError, match="Give both with classes="):
        from_predictions(RISKS, positive="died")


def test_a_single_probability_is_of_the_given_class_or_else_of_the_last():
    assert np.array_equal(from_predictions(RISKS, Y, positive="died").to_frame()["a", "died"], RISKS["a"])
    pool = from_predictions({"a": 1 - RISKS["a"]}, Y)
    assert pool.positive == "died"
    assert np.allclose(pool.to_frame()["a", "died"], RISKS["a"])


def test_single_probabilities_that_are_all_upside_down_are_refused():
    with pytest.raises(ValueError, match=r"worse than chance.*pass positive='died'"):
        from_predictions(RISKS, Y)
    with pytest.raises(ValueError, match="pass positive='survived'"):
        from_predictions({"a": 1 - RISKS["a"]}, Y, positive="died")
    assert from_predictions({"a": RISKS["a"], "b": 1 - RISKS["b"]}, Y).names == ["a", "b"]
    assert from_predictions({"a": np.column_stack([1 - RISKS["a"], RISKS["a"]])}, Y).names == ["a"]


def test_a_function_that_gives_the_probability_of_the_first_class_is_refused():
    def risk_of(label):
        def train(X, y):
            model = LogisticRegression().fit(X, y == label)
            return lambda X: model.predict_proba(X)[:, 1]

        return train

    assert ek.cross_fit({"a": risk_of("survived")}, X, Y).scores("roc_auc")["a"] > 0.8
    with pytest.raises(ek.MemberError, match="Give the probability of 'survived'"):
        ek.cross_fit({"a": risk_of("died")}, X, Y)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(2, 60), st.floats(0, 2))
def test_the_refusal_follows_the_auc_and_its_standard_error(seed, n_rows, shift):
    y = np.repeat([0, 1], [2 * n_rows, n_rows])
    proba = expit(np.random.default_rng(seed).normal(-shift * y).round(1))  # with ties
    limit = min(0.45, 0.5 - 3 * np.sqrt((3 * n_rows + 1) / (24 * n_rows**2)))
    is_refused = roc_auc_score(y, proba) < limit
    with pytest.raises(ValueError, match="worse than chance") if is_refused else nullcontext():
        from_predictions({"a": proba}, y)


def test_members_without_skill_are_not_refused():
    rng = np.random.default_rng(0)
    for _ in range(50):
        assert from_predictions({"a": rng.random(200)}, Y).names == ["a"]


@pytest.mark.parametrize(
    "options",
    [{"task": "classification"}, {"classes": ["died", "survived"]}, {"classes": ["survived", "died"]}],
)
def test_single_probabilities_of_new_rows_are_read_as_the_pools_were(options, tmp_path):
    ek.save(ek.blend(from_predictions(RISKS, Y, positive="died"), "mean"), tmp_path / "blend.ek")
    ek.save(from_predictions(RISKS, **options), tmp_path / "new.ek")
    proba = ek.load(tmp_path / "blend.ek").predict_proba(ek.load(tmp_path / "new.ek"))
    assert np.allclose(proba["died"], MEAN_RISK)


def test_joined_members_keep_the_class_that_each_was_read_in():
    lone = {"a": 1 - RISKS["a"], "b": RISKS["b"]}
    pool = from_predictions({"a": lone["a"]}, Y).add(from_predictions({"b": lone["b"]}, Y, positive="died"))
    for new in (pool, from_predictions(lone, task="classification")):
        assert np.allclose(ek.blend(pool, "mean").predict_proba(new)["died"], MEAN_RISK)


def test_two_columns_of_new_rows_keep_the_order_of_classes():
    new = from_predictions({"a": np.column_stack([RISKS["a"], 1 - RISKS["a"]]), "b": RISKS["b"]})
    blend = ek.blend(from_predictions(RISKS, Y, positive="died"), "mean")
    assert np.allclose(blend.predict_proba(new)["died"], MEAN_RISK)


def write_files(folder, heading, y=Y):
    for kind, truth in [("oof", {"y": y}), ("test", {})]:
        (folder / kind).mkdir()
        for name, risk in RISKS.items():
            pd.DataFrame({"id": range(200), heading: risk, **truth}).to_csv(folder / kind / f"{name}.csv", index=False)


@pytest.mark.parametrize(("heading", "positive"), [("risk", "died"), ("prob_died", None)])
def test_files_are_written_in_the_class_that_they_were_read_in(tmp_path, heading, positive):
    write_files(tmp_path, heading)
    pool = ek.read_predictions(tmp_path / "oof", truth="y", positive=positive)
    assert (pool.positive, pool.classes.tolist()) == ("died", ["died", "survived"])
    proba = ek.blend(pool, "mean").predict_proba(ek.read_predictions(tmp_path / "test", classes=pool.classes))
    ek.write_predictions(proba, tmp_path / "out.csv", like=tmp_path / "test" / "a.csv")
    assert np.allclose(pd.read_csv(tmp_path / "out.csv")[heading], MEAN_RISK)


@pytest.mark.parametrize(("y", "positive"), [(Y, "died"), (1 - DIED, "0")])
def test_the_command_line_takes_it(tmp_path, capsys, y, positive):
    write_files(tmp_path, "risk", y)
    command = ["blend", f"{tmp_path}/test", "--oof", f"{tmp_path}/oof", "--truth", "y", "--combiner", "mean"]
    command += ["-o", f"{tmp_path}/out.csv"]
    assert main(command) == 1
    assert "pass --positive " in capsys.readouterr().err
    assert main([*command, "--positive", positive]) == 0
    assert np.allclose(pd.read_csv(tmp_path / "out.csv")["risk"], MEAN_RISK)
