"""Inputs that 0.2 reads otherwise than 0.1 did. What was saved must go on reading them as it did."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, QuantileRegressor, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline

import ensemblekit as ek

from . import scenario_data as data
from .scenario_answers import Scenario, blend_answers, pool_facts, predicted

GRADES = pd.CategoricalDtype(["low", "middle", "high"], ordered=True)


def raw(rows=data.OLD):
    """As read from a CSV file: with an id, dates as text and "?" for gaps."""
    table = data.numeric(slice(None))
    table["customer_id"] = np.arange(data.N_ROWS) + 1000
    table["day"] = (pd.Timestamp("2020-06-15") + pd.to_timedelta((30 * data.LEVEL).round(), "D")).strftime("%d/%m/%Y")
    table["b"] = table["b"].round(2).astype(str).mask(np.arange(data.N_ROWS) % 9 == 0, "?")
    return table.iloc[rows]


def dated(rows=data.OLD):
    return data.numeric(slice(None)).set_axis(pd.date_range("2020", periods=data.N_ROWS)).iloc[rows]


def copied(rows=data.OLD):
    return data.SIGNALS[np.arange(data.N_ROWS) // 2][rows]


def eager():
    """Its own `predict` is not its likeliest class."""
    return {"eager": FixedThresholdClassifier(LogisticRegression(), threshold=0.1)}


def saved_thrice(name, members, y, combiner, metric=None, features=data.numeric, changed=()):
    """The pool, a blend of it, and a dumped estimator. `changed` is of the pool's facts."""

    def build():
        return ek.cross_fit(members(), features(), y, cv=2)

    def build_estimator():
        cls = ek.EnsembleRegressor if y.dtype == float else ek.EnsembleClassifier
        return cls(members(), combiner, cv=2, metric=metric).fit(features(), y)

    def ask(pool):
        return pool_facts(pool) | {"by metric": pool.scores(metric)}

    def ask_blend(blend):
        return blend_answers(blend, features(data.NEW))

    def ask_estimator(model):
        new = features(data.NEW)
        answers = predicted(model.blend_, new) | {"own": model.predict(new), "pool": ask(model.pool_)}
        if hasattr(model, "classes_"):
            answers["own probabilities"] = [model.classes_, model.predict_proba(new)]
        return answers

    yield Scenario(f"old-{name}-pool", build, ask, changed=changed)
    yield Scenario(f"old-{name}-blend", lambda: ek.blend(build(), combiner, metric), ask_blend)
    of_pool = tuple(f"pool/{path}" for path in changed)
    yield Scenario(f"old-{name}-estimator", build_estimator, ask_estimator, writer="joblib", changed=of_pool)


def with_models():
    def bayes():
        return {"bayes": data.CountedBayes()}

    def linear():
        return {"linear": Ridge()}

    def prepared():
        return {"raw": make_pipeline(ek.Prepare(), Ridge())}

    def quantiles():
        return {f"alpha {alpha}": QuantileRegressor(quantile=0.9, alpha=alpha) for alpha in (0, 0.05)}

    two = data.target("two")
    numbers = data.target("numbers")
    yield from saved_thrice("rare-class-first", bayes, two.map({"yes": "fraud", "no": "honest"}), "auto", "f1")
    yield from saved_thrice("ordered", bayes, data.target("three").astype(GRADES), "mean")
    yield from saved_thrice("ordered-two", bayes, two.astype(pd.CategoricalDtype(["yes", "no"], True)), "auto", "f1")
    yield from saved_thrice("own-decision", eager, two, "vote", "accuracy")
    yield from saved_thrice("quantiles", quantiles, numbers, "stack", "rmse", changed=("scores",))  # now by pinball
    yield from saved_thrice("raw-columns", prepared, numbers, "mean", features=raw)
    yield from saved_thrice("dates", linear, numbers.to_numpy(), "mean", features=dated)
    yield from saved_thrice("copies", linear, numbers.to_numpy(), "mean", features=copied)


def refused_metric():
    """It measured the classes' positions, which text labels no longer allow."""

    def build():
        return ek.blend(data.bare_pool("three", ordered=True), "online", "neg_mean_squared_error")

    def ask(blend):
        new = data.new_pool("three")
        return blend_answers(blend, new) | {"updated": predicted(blend.update(new), new)}

    def build_estimator():
        model = ek.EnsembleClassifier(data.members("three"), "best", cv=2, metric="neg_mean_squared_error")
        return model.fit(data.numeric(), data.target("three"))

    def ask_estimator(model):
        new = data.numeric(data.NEW)
        return blend_answers(model.blend_, new, confidence=False) | {"own": model.predict(new)}

    yield Scenario("old-refused-metric", build, ask, bare=True, refused=True)
    yield Scenario("old-refused-metric-estimator", build_estimator, ask_estimator, writer="joblib", refused=True)


def scenarios():
    yield from with_models()
    yield from refused_metric()
