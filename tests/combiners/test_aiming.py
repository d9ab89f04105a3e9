"""Combiners aim for the metric that they are given, and quantile members stay quantiles."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.linear_model import QuantileRegressor, Ridge
from sklearn.metrics import make_scorer, mean_absolute_error, mean_pinball_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ensemblekit as ek
from ensemblekit._members.quantiles import declared_quantile


def halves(members, y):
    n = len(y) // 2
    parts = (slice(n), slice(n, None))
    return [
        ek.Pool.from_predictions({k: v[rows] for k, v in members.items()}, y[rows], task="regression") for rows in parts
    ]


@pytest.mark.parametrize("combiner", ["auto", "stack", "simplex", "greedy"])
@pytest.mark.parametrize("quantile", [0.1, 0.9])
def test_a_blend_of_quantiles_is_that_quantile(combiner, quantile):
    rng = np.random.default_rng(0)
    centre, spread = rng.normal(size=4000), rng.uniform(0.3, 3, 4000)
    y = centre + spread * rng.normal(size=4000)
    exact = centre + spread * 1.2816 * np.sign(quantile - 0.5)
    old, new = halves({name: exact + rng.normal(0, 0.3, 4000) for name in "abc"}, y)
    predicted = ek.blend(old, combiner, ek.Metric("pinball", quantile=quantile)).predict(new).to_numpy()
    for rows in (spread[2000:] < 1.6, spread[2000:] >= 1.6):
        assert (y[2000:] <= predicted)[rows].mean() == pytest.approx(quantile, abs=0.035)
    best = mean_pinball_loss(y[2000:], exact[2000:], alpha=quantile)
    assert mean_pinball_loss(y[2000:], predicted, alpha=quantile) < 1.04 * best


@pytest.mark.parametrize(("metric", "best_factor"), [("rmsle", 1), ("mape", np.exp(-0.64))])
def test_auto_finds_the_best_multiple_for_a_loss_of_ratios(metric, best_factor):
    rng = np.random.default_rng(0)
    median = np.exp(6 + 1.5 * rng.normal(size=4000))
    y = median * np.exp(0.8 * rng.normal(size=4000))
    old, new = halves({name: median * np.exp(0.32 + rng.normal(0, 0.15, 4000)) for name in "abc"}, y)
    score = ek.Metric(metric)
    predicted = ek.blend(old, metric=metric).predict(new).to_numpy()
    assert score(y[2000:], predicted) < 1.035 * score(y[2000:], best_factor * median[2000:])


@pytest.mark.parametrize("combiner", ["auto", "simplex", "greedy", "hill_climb", "best", "top_k", "score_weighted"])
def test_a_member_outside_the_domain_is_passed_over(combiner):
    rng = np.random.default_rng(0)
    rate = np.exp(rng.normal(-0.5, 1.2, 1200))
    y = rng.poisson(rate).astype(float)
    members = {name: rate * np.exp(rng.normal(0, 0.3, 1200)) for name in "abc"}
    old, new = halves(members | {"linear": rate + rng.normal(0, 0.3, 1200)}, y)
    predicted = ek.blend(old, combiner, "poisson").predict(new).to_numpy()
    assert ek.Metric("poisson")(y[600:], predicted) < 1.2 * ek.Metric("poisson")(y[600:], rate[600:])


def test_auto_does_not_read_a_metrics_name():
    def first(y, prediction):
        return mean_absolute_error(y, prediction)

    def l1_absolute(y, prediction):
        return mean_absolute_error(y, prediction)

    rng = np.random.default_rng(0)
    signal = rng.normal(size=300)
    pool, new = halves({name: signal + rng.normal(size=300) for name in "ab"}, signal + rng.exponential(size=300))
    blends = [ek.blend(pool, metric=make_scorer(f, greater_is_better=False)) for f in (first, l1_absolute)]
    assert blends[0].predict(new).equals(blends[1].predict(new))


@pytest.mark.parametrize(
    ("estimator", "quantile"),
    [
        (QuantileRegressor(quantile=0.2), 0.2),
        (GradientBoostingRegressor(loss="quantile", alpha=0.7), 0.7),
        (make_pipeline(StandardScaler(), HistGradientBoostingRegressor(loss="quantile", quantile=0.3)), 0.3),
        (GridSearchCV(TransformedTargetRegressor(QuantileRegressor()), {}), 0.5),
        (GradientBoostingRegressor(loss="huber", alpha=0.7), None),
        (HistGradientBoostingRegressor(quantile=0.3), None),
        (Ridge(alpha=0.5), None),
    ],
)
def test_declared_quantiles(estimator, quantile):
    assert declared_quantile(estimator) == quantile


@pytest.mark.parametrize(
    ("library", "name", "params"),
    [
        ("lightgbm", "LGBMRegressor", {"objective": "quantile", "alpha": 0.8}),
        ("xgboost", "XGBRegressor", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
        ("catboost", "CatBoostRegressor", {"loss_function": "Quantile:alpha=0.8"}),
    ],
)
def test_boosters_declare_quantiles(library, name, params):
    booster = getattr(pytest.importorskip(library), name)
    assert declared_quantile(booster(**params)) == 0.8
    assert declared_quantile(booster()) is None


def test_quantile_members_set_the_default_metric_also_after_saving(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2))
    members = {f"q{q}": QuantileRegressor(quantile=q, alpha=0) for q in (0.1, 0.9)} | {"a": Ridge(), "b": Ridge(9)}
    fitted = ek.cross_fit(members, X, X[:, 0] + X[:, 1] ** 2, cv=2)
    ek.save(fitted, tmp_path / "pool.ek", models=False)
    for pool in (fitted, ek.load(tmp_path / "pool.ek")):
        assert repr(ek.blend(pool[["q0.9", "a"]], "mean").metric) == "Metric('pinball', quantile=0.9)"
        assert pool[["q0.1", "q0.9"]].scores().name == pool[["q0.9", "a", "b"]].scores().name == "rmse"
