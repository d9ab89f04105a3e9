import copy
import pickle
import threading

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import ensemblekit as ek
from ensemblekit._fitting import scheduler
from tests.support import data

X, Y = data(0, rows=40)


def define(name, value):
    ek.combiners.register(name, replace=True)(lambda predictions: predictions[0] * 0 + value)


def ensemble(combiner="mine"):
    return ek.EnsembleRegressor([Ridge()], combiner, cv=2)


NESTINGS = {
    "plain": ensemble,
    "pipeline": lambda: make_pipeline(ensemble()),
    "grid": lambda: GridSearchCV(ensemble("mean"), {"combiner": ["mine"]}, cv=2),
    "second layer": lambda: ensemble(ensemble()),
}


@pytest.mark.parametrize("member", NESTINGS.values(), ids=NESTINGS)
def test_the_cache_follows_a_named_plugin_and_no_other(member, tmp_path, monkeypatch):
    stored, store = [], scheduler._store
    monkeypatch.setattr(scheduler, "_store", lambda *arguments: stored.append(1) or store(*arguments))

    def run():
        stored.clear()
        return set(ek.cross_fit({"m": member()}, X, Y, cv=2, cache=tmp_path).to_frame()["m"]), len(stored)

    define("mine", 1)
    assert run() == ({1}, 2)
    define("unrelated", threading.Lock())
    assert run() == ({1}, 0)
    define("mine", 2)
    assert run() == ({2}, 2)


def test_a_first_plugin_does_not_empty_the_cache():
    before = scheduler.fingerprint([ensemble("mean"), ek.bag(Ridge(), 1)])
    define("unrelated", 1)
    ek.samplers.register("unrelated")(lambda X, y, rng: ek.Sample())
    assert scheduler.fingerprint([ensemble("mean"), ek.bag(Ridge(), 1)]) == before


def test_later_fits_use_the_plugin_that_the_first_ones_did():
    define("mine", 1)
    pool = ek.cross_fit({"m": ensemble()}, X, Y, cv=3)
    layered = ek.blend(pool, ensemble())
    define("mine", 2)
    assert set(ek.blend(pool, "mean").predict(X)) == set(layered.predict()) == {1}


@pytest.mark.parametrize("duplicate", [clone, copy.copy, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))])
def test_at_home_a_name_means_the_latest_plugin(duplicate):
    define("mine", 1)
    twin = duplicate(ensemble())
    define("mine", 2)
    assert twin.get_params()["combiner"] == "mine" and set(twin.fit(X, Y).predict(X)) == {2}


def test_a_saved_pool_has_the_plugins_that_it_names_and_no_other(tmp_path):
    define("mine", 1)
    define("unrelated", "a private table")
    model = ensemble(ensemble()).fit(X, Y)
    ek.save(ek.cross_fit({"m": ensemble()}, X, Y, cv=2), tmp_path / "pool")
    assert b"a private table" in pickle.dumps(clone(model))
    assert b"a private table" not in (tmp_path / "pool").read_bytes()
    ek.save(model.blend_, tmp_path / "blend")
    assert b"a private table" not in (tmp_path / "blend").read_bytes() + pickle.dumps(ensemble().fit(X, Y))
    ek.combiners.remove("mine")
    assert set(ek.blend(ek.load(tmp_path / "pool", trusted=True), "mean").predict(X)) == {1}


def test_saving_names_a_plugin_that_cannot_be_pickled(tmp_path):
    lock = threading.Lock()
    ek.combiners.register("locked")(lambda predictions: predictions[0] + lock.locked())
    blend = ek.blend(ek.Pool.from_predictions({"a": np.arange(3.0)}, task="regression"), "locked")
    with pytest.raises(TypeError, match="The combiner 'locked' cannot be pickled"):
        ek.save(blend, tmp_path / "blend")
    assert copy.copy(blend.combiner).plugin is copy.deepcopy(blend.combiner).plugin is blend.combiner.plugin
