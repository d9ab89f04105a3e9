"""Metrics of the user's own, and scikit-learn's scorers."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score

import ensemblekit as ek
from ensemblekit._cli import main
from tests.combiners.test_greedy import check_losses, problem
from tests.support import noisy_pool

RNG = np.random.default_rng(0)
DIED = RNG.random(200) < 0.3
OUTCOME = np.where(DIED, "died", "survived")
RISKS = {name: 1 / (1 + np.exp(1 - 2 * DIED + RNG.normal(size=200))) for name in "ab"}
PATIENTS = ek.Pool.from_predictions(RISKS, OUTCOME, positive="died")


def register(function, needs="numbers", greater_is_better=False, **traits):
    ek.metrics.register("own", needs=needs, greater_is_better=greater_is_better, replace=True, **traits)(function)
    return "own"


def squared(y, prediction, sample_weight=None):
    return np.average((y - prediction) ** 2, weights=sample_weight)


def test_a_metric_sees_labels_and_the_positive_class_probability():
    missed = register(lambda y, called: ((y == "died") & (called == "survived")).sum(), "labels")
    assert PATIENTS.scores(missed)["a"] == (DIED & (RISKS["a"] < 0.5)).sum()
    brier = register(lambda y, risk, positive: np.mean(((y == positive) - risk) ** 2), "probabilities")
    assert PATIENTS.scores(brier)["a"] == pytest.approx(sk.brier_score_loss(DIED, RISKS["a"]))


def test_a_function_that_takes_the_other_class_for_positive_is_refused():
    with pytest.raises(ek.PluginError, match="y == positive"):
        PATIENTS.scores(register(sk.roc_auc_score, "ranks", True))


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("precision", sk.precision_score(DIED, RISKS["a"] > 0.5)),
        ("f1", sk.f1_score(DIED, RISKS["a"] > 0.5)),
        ("jaccard", sk.jaccard_score(DIED, RISKS["a"] > 0.5)),
        ("specificity", sk.recall_score(~DIED, RISKS["a"] < 0.5)),
        ("average_precision", sk.average_precision_score(DIED, RISKS["a"])),
        (ek.Metric("cost", false_negative=5), np.mean(((RISKS["a"] > 0.5) != DIED) * (1 + 4 * DIED))),
        (
            ek.Metric("cost", costs=pd.DataFrame({"died": [0, 2], "survived": [0, 0]}, ["died", "survived"])),
            2 * np.mean(~DIED & (RISKS["a"] > 0.5)),
        ),
    ],
)
def test_metrics_follow_the_positive_class(metric, expected):
    assert PATIENTS.scores(metric)["a"] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["f1", "average_precision"])
def test_greedy_follows_the_positive_class(metric):
    by_number = ek.Pool.from_predictions(RISKS, DIED)
    pd.testing.assert_series_equal(*(ek.blend(pool, "greedy", metric).weights for pool in (PATIENTS, by_number)))


@pytest.mark.parametrize("combiner", ["auto", "best", "greedy", "simplex", "hill_climb"])
def test_combiners_aim_for_a_metric_of_groups(combiner):
    def large_shops(y, prediction, groups):
        assert ((y > 100) == (groups >= 10)).all()  # the groups are those of these rows
        return np.mean(np.abs(y - prediction) * (groups >= 10))

    rng = np.random.default_rng(0)
    groups = rng.integers(0, 20, 400)
    y = rng.normal(size=400) + 200 * (groups >= 10)
    members = {"here": y + rng.normal(size=400) * np.where(groups >= 10, 0.01, 3), "there": y + rng.normal(size=400)}
    pool = ek.Pool.from_predictions(members, y, groups=groups)
    assert ek.compare(pool, [combiner], register(large_shops)).loc[combiner, "score"] < 0.05


@pytest.mark.parametrize(
    ("n_classes", "needs"), [(0, "numbers"), *product([2, 3], ["labels", "probabilities", "ranks"])]
)
def test_the_searchs_shortcuts_give_a_functions_plain_losses(n_classes, needs):
    def uneven(y, prediction, sample_weight):
        errors = np.abs(y - prediction.reshape(len(y), -1)[:, -1]) ** 1.5 * (1 + (y > 0))
        return np.average(errors, weights=sample_weight)

    for kind, absent in product(["smooth", "coarse", "labels"], [0, 0.4]):
        task = problem(n_classes, register(uneven, needs), kind, absent, weighted=True, folded=True)
        check_losses(*task, [(1, 1.0), (3, 1.0), (0, 0.25), (2, 1.0)])


def test_like_uses_the_built_ins_solver():
    pool = noisy_pool(0)
    own = ek.blend(pool, "simplex", register(squared, like="rmse"))
    assert own.weights.equals(ek.blend(pool, "simplex", "rmse").weights)
    assert ek.check_metric("own")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, prediction: np.nan, "'own' gave NaN"),
        (lambda y, prediction: 1 // 0, "'own' failed: ZeroDivisionError"),
        (lambda y, prediction: y - prediction, "in place of one number"),
        (lambda y, prediction, groups: 0, "Pass groups="),
        (sk.mean_poisson_deviance, "No member can be scored.*non-negative y"),
    ],
)
def test_a_metric_that_cannot_score_the_pool_is_refused_at_once(function, message):
    with pytest.raises(ValueError, match=message):
        ek.blend(noisy_pool(0), "mean", register(function))


def test_weights_are_never_ignored():
    with pytest.raises(ek.PluginError, match="takes no sample_weight"):
        noisy_pool(0, 3, 30, sample_weight=np.arange(30)).scores(register(lambda y, prediction: 0))


def test_one_member_outside_the_domain_leaves_the_others_scores():
    pool = ek.Pool.from_predictions({"a": [-3.5, 1.5], "b": [0.5, 1.5]}, [0.5, 1.5])
    with pytest.warns(UserWarning, match="'a' has no score.*above -1"):
        np.testing.assert_array_equal(pool.scores("rmsle"), [np.nan, 0])


def test_a_metric_cannot_change_the_pool():
    def careless(y, prediction):
        prediction -= y
        return np.abs(prediction).mean()

    pool = noisy_pool(0)
    before = pool.scores("mae")
    np.testing.assert_allclose(pool.scores(register(careless)), before)
    assert pool.scores("mae").equals(before)


def test_slips_are_named():
    with pytest.raises(TypeError, match=r'ek.metrics.register\("max_error", needs='):
        noisy_pool(0).scores(sk.max_error)
    with pytest.raises(TypeError, match="Did you mean 'quantile'"):
        ek.Metric("pinball", quantil=0.9)
    with pytest.raises(ValueError, match="between 0 and 1"):
        noisy_pool(0).scores(ek.Metric("pinball", quantile=90))
    with pytest.raises(ValueError, match="false_negative"):
        PATIENTS.scores("cost")
    with pytest.raises(ValueError, match="Unknown needs"):
        register(squared, "number")


@pytest.mark.parametrize(
    ("check", "function", "traits"),
    [
        ("direction", squared, {"greater_is_better": True}),
        ("shape", lambda y, p: y - p, {}),
        ("finite", lambda y, p: np.log(squared(y, p)), {}),
        ("input", lambda y, p: np.abs(np.subtract(p, y, out=p)).mean(), {}),
        ("repeatable", lambda y, p: squared(y, p) + np.random.default_rng().random() / 100, {}),
        ("row order", lambda y, p: squared(y[:50], p[:50]), {}),
        ("weights", lambda y, p, sample_weight: squared(y, p), {}),
        ("declarations", squared, {"like": "mae"}),
        ("declarations", squared, {"bounds": (0, 1)}),
    ],
)
def test_the_check_finds_each_fault(check, function, traits):
    assert check in ek.check_metric(register(function, **traits)).failures


def test_a_saved_blend_keeps_its_metric(tmp_path):
    cost = ek.Metric("cost", costs={("died", "survived"): 5})
    ek.save(ek.blend(PATIENTS, "greedy", cost), tmp_path / "cost.ek")
    assert PATIENTS.scores(ek.load(tmp_path / "cost.ek").metric).equals(PATIENTS.scores(cost))

    pool = noisy_pool(0)
    blend = ek.blend(pool, "greedy", ek.Metric(register(lambda y, p, power: np.mean(abs(y - p) ** power)), power=1))
    ek.save(blend, tmp_path / "own.ek")
    dumped = pickle.dumps(blend)
    ek.metrics.remove("own")
    for opened in (ek.load(tmp_path / "own.ek", trusted=True), pickle.loads(dumped)):
        np.testing.assert_allclose(pool.scores(opened.metric), pool.scores("mae"))


def test_a_name_reaches_workers():
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = ek.EnsembleRegressor([Ridge(), Ridge(99)], "greedy", cv=2, metric=register(lambda y, p: -p.var()))
    scores = [cross_val_score(model, X, X[:, 0], cv=2, n_jobs=n_jobs, error_score="raise") for n_jobs in (1, 2)]
    np.testing.assert_allclose(*scores)


def test_the_command_line_takes_parameters_and_lists_metrics(tmp_path, capsys):
    for name in "ab":
        table = {"id": range(60), "p": np.arange(60) + (0.5 if name == "a" else -0.5), "y": np.arange(60.0)}
        pd.DataFrame(table).to_csv(tmp_path / f"{name}.csv", index=False)
    files = [str(tmp_path / f"{name}.csv") for name in "ab"]
    options = [
        "--truth",
        "y",
        "--combiner",
        "best",
        "--metric",
        "pinball:quantile=0.1",
        "-o",
        str(tmp_path / "out.csv"),
    ]
    main(["blend", *files, "--oof", *files, *options])
    assert pd.read_csv(tmp_path / "out.csv")["p"][0] == -0.5
    main(["plugins"])
    assert "map_at_k" in capsys.readouterr().out.partition("Metrics")[2]


def test_the_explorer_offers_the_metrics_that_apply():
    register(squared)
    explorer = ek.explore(noisy_pool(0))
    offered = set(explorer.controls["metric"].options)
    explorer.close()
    assert {"own", "pinball"} <= offered and not offered & {"rmsle", "qwk", "cost", "f1"}


@pytest.mark.parametrize("labels", [["ok", "fraud"], [10, 0, 1], ["c", "a", "b"]])
def test_scorers_equal_scikit_learn_whatever_the_classes_order(labels):
    rng = np.random.default_rng(0)
    codes = rng.integers(len(labels), size=150)
    X, y = rng.normal(size=(150, 2)) + codes[:, None], np.array(labels)[codes]
    model = LogisticRegression().fit(X, y)
    proba = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    pool = ek.Pool.from_predictions({"m": proba}, y, classes=labels)
    scorers = [sk.get_scorer(name) for name in ("neg_log_loss", "roc_auc_ovo", "f1_weighted")]
    scorers.append(sk.make_scorer(sk.top_k_accuracy_score, response_method="predict_proba", k=1))
    scorers.append(sk.make_scorer(sk.hinge_loss, response_method="decision_function"))
    if 10 in labels:
        scorers.append("neg_mean_absolute_error")
    for scorer in scorers:
        assert pool.scores(scorer).item() == pytest.approx(sk.get_scorer(scorer)(model, X, y)), scorer


def test_a_scorer_of_ranks_is_averaged_over_folds_whatever_its_name():
    pool = ek.Pool.from_predictions(RISKS, DIED, folds=np.arange(200) % 4)
    ranks = sk.make_scorer(lambda y, p: sk.roc_auc_score(y, p), response_method="predict_proba")
    np.testing.assert_allclose(pool.scores(ranks), pool.scores("roc_auc"))

    def roc_auc_or_not(y, p):
        return sk.brier_score_loss(y, p)

    assert (
        pool._resolve_metric(sk.make_scorer(roc_auc_or_not, response_method="predict_proba")).needs == "probabilities"
    )


def test_a_package_offers_a_metric(tmp_path, monkeypatch):
    (tmp_path / "shop_metrics.py").write_text(
        "import ensemblekit as ek\n"
        "@ek.metrics.register('worst', needs='numbers', greater_is_better=False)\n"
        "def worst(y, prediction): return abs(y - prediction).max()\n"
    )
    info = tmp_path / "shop_metrics-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: shop-metrics\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[ensemblekit.metrics]\nworst = shop_metrics:worst\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert ek.Pool.from_predictions({"a": [1.5, 4.5]}, [1.0, 2.5]).scores("worst")["a"] == 2
    assert ek.metrics.table().loc["worst", "origin"] == "package shop-metrics"
