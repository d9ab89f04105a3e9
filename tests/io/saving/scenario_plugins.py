"""A user's plugins inside blends and pools, and estimators that were pickled without `ek.save`."""

from functools import partial

from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

import ensemblekit as ek

from . import scenario_cells as cells
from . import scenario_data as data
from .scenario_answers import Scenario, estimator_answers, on_predictions
from .scenario_members import pool_and_blend


def combiner(place, run, name):
    kind = "numbers"
    if name == "traits":
        kind = "labels"

    def build():
        run(cells.COMBINERS[name])
        return ek.blend(data.bare_pool(kind, folds=data.FOLDS), "mine")

    return Scenario(f"{place}-{name}", build, on_predictions(kind))


def replacement(place, run):
    def build():
        run(cells.REPLACEMENT)
        blend = ek.blend(data.bare_pool("numbers"), "mean")
        ek.combiners.remove("mean")
        return blend

    return Scenario(f"{place}-replaces-built-in", build, on_predictions("numbers"))


def naming_members(place, run):
    def sampled():
        run(cells.SAMPLER)
        return ek.bag(Ridge(), 1, "mine", share=0.7) | ek.bag(Ridge(), 1, ["mine-imported", "subspace"])

    def layered():
        run(cells.COMBINERS["function"])
        return {"layer": ek.EnsembleRegressor(data.members("numbers"), "mine", cv=2)}

    yield from pool_and_blend(f"{place}-sampler", "numbers", sampled, data.numeric)
    yield from pool_and_blend(f"{place}-in-member", "numbers", layered, data.numeric)


def search():
    """Its estimator is unfitted, and only the grid names the plugin."""
    cells.run_cell(cells.COMBINERS["function"])
    layer = ek.EnsembleRegressor([Ridge(), Ridge(30)], "min", cv=2, refit=False)
    return GridSearchCV(layer, {"combiner": ["mine"]}, cv=2, error_score="raise")


def in_cells():
    def subclassed():
        view = cells.run_cell(cells.VIEW)["Clipped"]
        return {"clipped": view(Ridge(), ["a", "b"]), "plain": ek.View(Ridge(), "d")}

    def build_search():
        return ek.blend(data.bare_pool("numbers", folds=data.FOLDS % 2), search())

    def build_unregistered():
        plugin = cells.run_cell("def last(predictions, power=1): return predictions[-1] ** power")["last"]
        return ek.blend(data.bare_pool("numbers"), plugin, power=2)

    def build_scorer():
        source = "def worst(model, X, y, sample_weight=None): return -np.abs(model.predict(X) - y).max()"
        return ek.blend(data.bare_pool("numbers"), "best", cells.run_cell(source)["worst"])

    yield from pool_and_blend("cell-view-subclass", "numbers", subclassed, data.gappy)
    yield from pool_and_blend("cell-in-search", "numbers", lambda: {"search": search()}, data.numeric)
    yield Scenario("cell-in-search-as-combiner", build_search, on_predictions("numbers"))
    yield Scenario("cell-unregistered", build_unregistered, on_predictions("numbers"))
    yield Scenario("cell-scorer", build_scorer, on_predictions("numbers"))


def columns(table, names):
    return tuple(f"{table}/columns/{name}" for name in names.split())


def dumped():
    def classifier():
        members = ek.per_view(data.linear("two"), {"left": ["a", "b"], "right": ["c", "colour"]})
        members["labels"] = ek.View(LinearSVC(), "d")
        model = ek.EnsembleClassifier(members, cv=3, metric="f1").fit(data.mixed(), data.target("two"))
        ek.confidence(model.blend_)  # what this leaves on the blend is pickled too
        return model

    def regressor():
        model = ek.EnsembleRegressor(ek.bag(data.tree("numbers"), 3), ek.Combiner("greedy", rounds=5), cv=3)
        model.fit(data.numeric(), data.target("numbers"))
        ek.confidence(model.blend_, data.numeric(data.NEW))
        return model

    def with_plugins():
        cells.run_cell(cells.COMBINERS["class"] + cells.SAMPLER)
        model = ek.EnsembleRegressor(ek.bag(Ridge(), 3, "mine"), "mine", cv=3)
        return model.fit(data.numeric(), data.target("numbers"))

    ask_classifier = partial(estimator_answers, kind="two", features=data.mixed)
    ask_regressor = partial(estimator_answers, kind="numbers", features=data.numeric)
    # A dump has the pool's rows, so it calibrates when asked, and predicts its own rows by new fits for each fold.
    own_rows = ("own rows/values", *columns("own confidence", "low high covered"))
    new_intervals = columns("blend/confidence", "low high")
    retuned = (
        "own rows/values",
        *columns("own confidence", "prediction confidence set risk agreement margin correct covered abstain"),
        *columns("blend/confidence", "confidence set risk"),
    )
    yield Scenario("joblib-classifier", classifier, ask_classifier, writer="joblib", changed=retuned)
    yield Scenario(
        "joblib-cell-plugins", with_plugins, ask_regressor, writer="joblib", changed=own_rows + new_intervals
    )
    # This one was calibrated for new rows before it was dumped.
    yield Scenario("pickle-regressor", regressor, ask_regressor, writer="pickle", changed=own_rows)


def scenarios():
    for place, run in {"cell": cells.run_cell, "folder": cells.run_folder}.items():
        for name in cells.COMBINERS:
            yield combiner(place, run, name)
        yield replacement(place, run)
        yield from naming_members(place, run)
    yield from in_cells()
    yield from dumped()
