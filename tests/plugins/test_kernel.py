"""Plugins written in the cells of a real kernel, and used by name in real workers."""

import re
import sys
from textwrap import dedent

import pytest
from jupyter_client import KernelManager

SETUP = """
import joblib, os, threading
import numpy as np
from sklearn.datasets import make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
import ensemblekit as ek

X, y = make_regression(48, 3, random_state=0)
HOME, LOCK = os.getpid(), threading.Lock()

def ensemble(combiner, members=None):
    return ek.EnsembleRegressor(members or [Ridge()], combiner, cv=2)

def level(estimator, X, y):
    return estimator.predict(X).mean()

def searched(estimator, grid):
    search = GridSearchCV(estimator, grid, scoring=level, cv=2, n_jobs=2, refit=False, error_score="raise")
    return search.fit(X, y).cv_results_["mean_test_score"].tolist()

@ek.combiners.register("away")
def away(predictions):  # 7 in a worker, 0 at home
    return np.full(predictions.shape[1:], 7.0 * (os.getpid() != HOME))

@ek.combiners.register("learned")
class Learned:
    def fit(self, predictions, y):
        self.level_ = 8.0 * (os.getpid() != HOME)
    def combine(self, predictions):
        return np.full(predictions.shape[1:], self.level_)

@ek.combiners.register("locked")  # it must trouble only those who use it
def locked(predictions):
    with LOCK:
        return predictions.mean(axis=0)

@ek.samplers.register("largest")
def largest(X, y, rng):
    return ek.Sample(rows=[y.argmax()])

@ek.samplers.register("held")
def held(X, y, rng):
    with LOCK:
        return ek.Sample()
"""


class CellError(Exception):
    pass


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Run a cell as JupyterLab does, with its id. A hang fails the test."""
    manager = KernelManager()
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager.start_kernel(cwd=tmp_path_factory.mktemp("kernel"))
    client = manager.client()
    client.start_channels()

    def run_cell(code, cell=None):
        content = {"code": dedent(code), "silent": False, "stop_on_error": False}
        client.shell_channel.send(client.session.msg("execute_request", content, metadata={"cellId": cell}))
        while (message := client.get_shell_msg(timeout=300))["msg_type"] != "execute_reply":
            pass  # a slow start leaves answers to repeated greetings
        reply = message["content"]
        if reply["status"] != "ok":
            raise CellError(re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(reply["traceback"])))

    try:
        client.wait_for_ready(300)
        run_cell(SETUP)
        yield run_cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel()


CASES = {
    "cross_val_score": "assert set(cross_val_score(ensemble('away'), X, y, scoring=level, cv=2, n_jobs=2)) == {7}",
    "names in a grid": "assert searched(ensemble('mean'), {'combiner': ['away', 'learned']}) == [7, 8]",
    "in a Combiner": "assert searched(ensemble(ek.Combiner('mean')), {'combiner__plugin': ['away']}) == [7]",
    "pipeline": "assert searched(make_pipeline(ensemble('mean')), {'ensembleregressor__combiner': ['away']}) == [7]",
    "a search inside cross_val_score": """
        search = GridSearchCV(ensemble("mean"), {"combiner": ["away"]}, cv=2, n_jobs=2)
        assert set(cross_val_score(search, X, y, scoring=level, cv=2, n_jobs=2)) == {7}
    """,
    "samplers in a grid": """
        bag, tops = ek.bag(Ridge(), 1, name="b"), (y[:24].max() + y[24:].max()) / 2
        assert np.allclose(searched(ensemble("mean", bag), {"b-0__sampler": ["largest"]}), tops)
        assert np.allclose(searched(bag["b-0"], {"sampler": ["largest"]}), tops)
    """,
    "members under cross_fit": """
        members = {
            "plain": ensemble("away"),
            "layered": ensemble(ensemble("learned")),
            "search": GridSearchCV(ensemble("mean"), {"combiner": ["away"]}, cv=2, n_jobs=2),
        }
        pool = ek.cross_fit(members, X, y, cv=2, n_jobs=2)
        assert pool.to_frame()[list(members)].drop_duplicates().to_numpy().tolist() == [[7, 8, 7]]
    """,
    "fitted estimators come home": """
        model = cross_validate(ensemble("learned"), X, y, cv=2, n_jobs=2, return_estimator=True)["estimator"][0]
        assert model.combiner == "learned" and level(model, X, y) == 8 and level(model.fit(X, y), X, y) == 0
    """,
    "a classifier's methods follow its plugin": """
        ek.combiners.register("margin", output="scores")(lambda predictions: predictions[0] - 0.5)
        model = ek.EnsembleClassifier([LogisticRegression()], "margin", cv=2)
        assert min(cross_val_score(model, X, y > 0, scoring="roc_auc", cv=2, n_jobs=2, error_score="raise")) > 0.8
    """,
    "an overridden built-in, edited and removed": """
        plain = cross_val_predict(ensemble("mean"), X, y, cv=2)
        for value in (1.0, 2.0):
            ek.combiners.register("mean", replace=True)(lambda predictions: predictions[0] * 0 + value)
            assert set(cross_val_predict(ensemble("mean"), X, y, cv=2, n_jobs=2)) == {value}
        ek.combiners.remove("mean")
        assert np.allclose(cross_val_predict(ensemble("mean"), X, y, cv=2, n_jobs=2), plain)
    """,
    "an override reaches a worker's own workers": """
        ek.combiners.register("median", replace=True)(away)
        outer = ek.EnsembleRegressor([ensemble("median")], "mean", cv=2, n_jobs=2)
        def fitted_in_processes(estimator, X, y):
            with joblib.parallel_config("loky"):
                return estimator.fit(X, y).pool_.to_frame().iloc[0, 0]
        assert joblib.Parallel(2)([joblib.delayed(fitted_in_processes)(outer, X, y)]) == [7]
    """,
    "a folder's plugin": """
        os.mkdir("mine")
        with open("mine/nine.py", "w") as file:
            file.write("import ensemblekit as ek; ek.combiners.register('nine')(lambda p: p[0] * 0 + 9)")
        ek.load_plugins("mine")
        assert searched(ensemble("mean"), {"combiner": ["nine"]}) == [9]
    """,
}


@pytest.mark.parametrize("cell", CASES.values(), ids=CASES)
def test_workers_get_the_plugin(run, cell):
    run(cell)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("cross_val_score(ensemble('locked'), X, y, cv=2, n_jobs=2)", "The combiner 'locked' cannot be pickled"),
        ("searched(ensemble('mean'), {'combiner': [ek.Combiner(locked)]})", "combiner 'locked' cannot be pickled"),
        ("ek.cross_fit({'m': ensemble('locked')}, X, y, n_jobs=2)", "'m' failed.*combiner 'locked' cannot be pickled"),
        ("ek.cross_fit(ek.bag(Ridge(), 2, 'held'), X, y, n_jobs=2)", "The sampler 'held' cannot be pickled"),
    ],
)
def test_a_plugin_that_cannot_be_pickled_is_named(run, cell, message):
    with pytest.raises(CellError, match=message):
        run(cell)
    run(cell.replace("n_jobs=2", "n_jobs=1").replace("searched", "print"))


def test_a_member_that_cannot_be_pickled_is_named_and_spares_the_rest(run):
    run("""
        class Guarded(Ridge):
            def fit(self, X, y):
                with LOCK:
                    return super().fit(X, y)
        try:
            ek.cross_fit({"guarded": Guarded(), "plain": Ridge()}, X, y, cv=2, n_jobs=2)
        except ek.MemberError as error:
            caught = error
        assert "'guarded'" in str(caught) and "cannot be pickled" in str(caught) and caught.pool.names == ["plain"]
    """)


def test_a_cell_replaces_only_its_own_plugin(run):
    cell = "@ek.combiners.register('own')\ndef {}(predictions): return {}\nassert ek.combiners['own'](0) == {}".format
    run(cell("first", 1, 1), "A")
    run(cell("first", 2, 2), "A")
    run(cell("renamed", 3, 3), "A")
    run(cell("renamed", 4, 4), "a copy of A")
    with pytest.raises(CellError, match="belongs to renamed in this notebook, so other in this notebook"):
        run(cell("other", 5, 5), "B")
    with pytest.raises(CellError, match="belongs to renamed in this notebook, so second in this notebook"):
        run(cell("renamed", 6, 6) + "\n" + cell("second", 7, 7), "C")
    for identity in ("D", "D"):
        run("ek.combiners.register('nameless')(lambda predictions: 0)", identity)
    with pytest.raises(CellError, match="belongs to <lambda>"):
        run("ek.combiners.register('nameless')(lambda predictions: 1)", "E")
