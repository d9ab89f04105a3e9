"""Pools by every way of splitting and of making them, and blends that ask their own models."""

from functools import partial

import pandas as pd
from sklearn import ensemble
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

import ensemblekit as ek

from . import scenario_data as data
from .scenario_answers import Scenario, blend_answers, on_features, pool_answers, pool_facts, predicted

EARLY = slice(0, 70)
LATE = slice(70, data.N_OLD)


def fitted_pool(kind, cv=3, **options):
    return ek.cross_fit(data.members(kind), data.numeric(), data.target(kind), cv=cv, **options)


def ask_pool(kind):
    return lambda pool: pool_answers(pool, data.numeric(data.NEW), data.linear(kind))


def splits():
    def nested(kind, **options):
        pool = fitted_pool(kind, **options)
        ek.compare(pool, ["stack"])
        return pool

    def categorical():
        y = data.target("three").astype(pd.CategoricalDtype(["low", "middle", "high"], ordered=True))
        return ek.cross_fit(data.members("three"), data.numeric(), y, cv=3)

    repeated = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    builders = {
        "plain": partial(fitted_pool, "numbers"),
        "nested": partial(nested, "numbers"),
        "refit": partial(fitted_pool, "numbers", refit=True),
        "no-models-kept": partial(nested, "numbers", keep_models=False),
        "models-dropped": lambda: nested("numbers").without_models(),
        "repeated": partial(nested, "numbers", cv=repeated),
        "hold-out": partial(fitted_pool, "numbers", cv=0.4),
        "time-gap": partial(fitted_pool, "numbers", cv=TimeSeriesSplit(4, gap=5)),
        "groups-weights": partial(nested, "numbers", groups=data.GROUPS, sample_weight=data.WEIGHTS, random_state=7),
        "selected": lambda: nested("numbers")["counted"],
    }
    for name, build in builders.items():
        yield Scenario(f"pool-{name}", build, ask_pool("numbers"))
    yield Scenario("pool-nested-classes", partial(nested, "two", refit=True), ask_pool("two"))
    yield Scenario("pool-categorical", categorical, ask_pool("three"))


def joined():
    def build():
        other = ek.cross_fit({"narrow": data.CountedRidge()}, data.array()[:, :2], data.target("numbers"), cv=3)
        return fitted_pool("numbers").add(other)

    def ask(pool):
        answers = pool_facts(pool)
        answers["compare"] = ek.compare(pool, ["stack"])
        answers["wide"] = pool_answers(pool[["counted", "tree"]], data.numeric(data.NEW), Ridge(9))
        answers["narrow"] = pool_answers(pool["narrow"], data.array(data.NEW)[:, :2], Ridge(9))
        return answers

    def ask_blend(blend):
        columns = data.predictions("numbers", data.NEW, True, 3)
        new = ek.Pool.from_predictions(dict(zip(blend.pool.names, columns.values())), task="regression")
        answers = blend_answers(blend, new)
        # Such a blend is saved without models, which changes the hint on the last line.
        answers["repr"] = answers["repr"].splitlines()[:-1]
        return answers

    yield Scenario("pool-joined", build, ask)
    yield Scenario("blend-joined", lambda: ek.blend(build(), "simplex"), ask_blend)


def given_features(features):
    def build():
        return data.bare_pool("two", absent=True, X=features(), folds=data.FOLDS)

    def ask(pool):
        answers = pool_facts(pool)
        answers["compare"] = ek.compare(pool, ["mean"])
        answers["gated"] = predicted(ek.blend(pool, "gated"), data.new_pool("two", 3, features))
        return answers

    return Scenario(f"pool-given-{features.__name__}", build, ask)


def blends():
    def build(kind, combiner, refit=True, **options):
        return lambda: ek.blend(fitted_pool(kind, **options), combiner, refit=refit)

    def ask_online(blend):
        new = data.numeric(data.NEW)
        later = blend.update(new, data.target("numbers", data.NEW))
        return blend_answers(blend, new) | {"updated": predicted(later, new)}

    ask = on_features(data.numeric)
    for kind in ("numbers", "three"):
        yield Scenario(f"blend-refit-{kind}", build(kind, "auto"), ask)
        yield Scenario(f"blend-fold-models-{kind}", build(kind, "stack", refit=False), ask)
    yield Scenario("blend-one-member-used", build("numbers", "best"), ask)
    yield Scenario("blend-gated-with-models", build("two", "gated"), ask)
    yield Scenario("blend-no-models-kept", build("numbers", "mean", refit=False, keep_models=False), ask)
    yield Scenario("blend-online-with-models", build("numbers", "online", cv=TimeSeriesSplit(4, gap=5)), ask_online)


def frozen(kind):
    def build():
        members = {}
        for name, member in data.members(kind).items():
            members[name] = FrozenEstimator(member.fit(data.numeric(EARLY), data.target(kind, EARLY)))
        return ek.cross_fit(members, data.numeric(LATE), data.target(kind, LATE), cv=3)

    yield Scenario(f"frozen-{kind}-pool", build, ask_pool(kind))
    yield Scenario(f"frozen-{kind}-blend", lambda: ek.blend(build(), "stack"), on_features(data.numeric))


def opened(name, kind, make, out_of_bag=False):
    def fitted():
        if out_of_bag:
            return make().fit(data.numeric(), data.target(kind))
        return make().fit(data.numeric(EARLY), data.target(kind, EARLY))

    def build():
        if out_of_bag:
            return ek.Pool.from_ensemble(fitted(), data.numeric(), data.target(kind))
        return ek.Pool.from_ensemble(fitted(), data.numeric(LATE), data.target(kind, LATE))

    def ask(pool):
        answers = pool_answers(pool, data.numeric(data.NEW), compare=False)
        answers["compare"] = ek.compare(pool, ["mean"])
        if out_of_bag:
            answers["bag"] = [ek.jackknife_variance(pool, data.numeric(data.NEW)), ek.column_importance(pool)]
        return answers

    yield Scenario(f"opened-{name}-pool", build, ask)
    yield Scenario(
        f"opened-{name}-blend", lambda: ek.blend(build(), ek.combiner_of(fitted())), on_features(data.numeric)
    )


def ensembles():
    def forest():
        return ensemble.RandomForestClassifier(7, max_depth=3, random_state=0)

    def bagger():
        return make_pipeline(ek.Prepare(), ensemble.BaggingRegressor(Ridge(), 3, max_features=3, random_state=0))

    def voter(voting):
        members = [("linear", LogisticRegression()), ("bayes", data.CountedBayes())]
        return ensemble.VotingClassifier(members, voting=voting, weights=[2, 1])

    few = {"n_estimators": 3, "random_state": 0}
    yield from opened("forest-out-of-bag", "three", forest, out_of_bag=True)
    yield from opened("forest-held-out", "numbers", partial(ensemble.RandomForestRegressor, max_depth=3, **few))
    yield from opened("bagger-in-pipeline", "numbers", bagger)
    yield from opened("soft-voter", "two", partial(voter, "soft"))
    yield from opened("hard-voter", "three", partial(voter, "hard"))
    yield from opened("adaboost-classifier", "three", partial(ensemble.AdaBoostClassifier, **few))
    yield from opened("adaboost-regressor", "numbers", partial(ensemble.AdaBoostRegressor, **few))


def scenarios():
    yield from splits()
    yield from joined()
    yield given_features(data.mixed)
    yield given_features(data.sources)
    yield from blends()
    yield from frozen("numbers")
    yield from frozen("two")
    yield from ensembles()
