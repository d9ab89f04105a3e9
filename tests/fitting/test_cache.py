import errno
import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import ensemblekit as ek
from ensemblekit._fitting import scheduler
from ensemblekit._fitting.fingerprint import NoFingerprintError, fingerprint
from tests.support import data, members, weighable

X, Y = data(0, rows=60)


@pytest.fixture
def fits(monkeypatch):
    """The keys of the fits that really ran."""
    made, real = [], scheduler._fit
    monkeypatch.setattr(scheduler, "_fit", lambda *arguments: made.append(arguments[2]) or real(*arguments))
    return made


def test_folds_nested_fits_and_refits_are_made_once(tmp_path, fits):
    def run():
        pool = ek.cross_fit(members(0), X, Y, cache=tmp_path)
        return ek.compare(pool, ["mean"]), ek.blend(pool, "mean").predict(X)

    first, again = run(), run()
    assert len(fits) == len(ek.Cache(tmp_path)) == 3 * 16
    assert all(a.equals(b) for a, b in zip(first, again))


@pytest.mark.parametrize(
    "change",
    [
        {"members": {"m": Ridge(2)}},
        {"X": pd.DataFrame(X + 1e-9)},
        {"X": pd.DataFrame(X).add_prefix("x")},
        {"X": pd.DataFrame(X).astype("Float64")},
        {"y": Y[::-1]},
        {"sample_weight": np.arange(60)},
        {"groups": np.arange(60)},
        {"cv": 0.2},
        {"random_state": 1},
    ],
)
def test_any_change_is_fitted_again(change, tmp_path, fits):
    arguments = {"members": {"m": Ridge()}, "X": pd.DataFrame(X), "y": Y, "cache": tmp_path}
    ek.cross_fit(**arguments)
    fits.clear()
    assert len(ek.cross_fit(**arguments | change)._job.folds) == len(fits)


def test_equal_frames_match_however_they_were_built():
    whole = pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "x"], "c": [3.0, 4.0]})
    pieced = whole[["a"]].assign(b=["x", "".join(["x"])], c=np.array([4.0, 3.0])[::-1])
    assert fingerprint(whole) == fingerprint(pieced) != fingerprint(whole.astype({"b": "category"}))


CELL = """
import functools, re
import numpy as np
from dataclasses import dataclass
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.pipeline import make_pipeline

OFFSET, TABLE, WORDS, PATTERN = 10, np.array([11]), {"a", "b12"}, re.compile("x13")

@dataclass
class Settings:
    level: int = 14

@functools.lru_cache
def cached():
    return 15

def helper(default=16):
    return default + OFFSET + sum([TABLE[0] for _ in WORDS]) + len(PATTERN.pattern) + Settings().level + cached()

def close_over(value):
    return lambda: value

closure = close_over(17)

class Step(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self
    def transform(self, X):
        return X + 18

class Base(RegressorMixin, BaseEstimator):
    shift = 19
    @property
    def extra(self):
        return 20

class Mine(Base):
    def fit(self, X, y):
        self.level_ = helper() + closure() + self.shift + self.extra + X.mean() + 21
        return self
    def predict(self, X):
        return np.full(len(X), self.level_)

member = make_pipeline(Step(), Mine())
"""


def run_cell(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace


@pytest.mark.parametrize("constant", range(10, 22))
def test_an_edit_anywhere_in_the_users_code_is_seen(constant):
    before = fingerprint(run_cell(CELL)["member"])
    assert fingerprint(run_cell("\n\n# only a comment\n" + CELL)["member"]) == before
    assert fingerprint(run_cell(CELL.replace(str(constant), "99"))["member"]) != before


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_stored_or_returned_models_do_not_freeze_a_notebooks_globals(n_jobs, tmp_path):
    cell = run_cell(CELL.replace("@functools.lru_cache", ""))  # such a wrapper pickles only by name

    def level():
        return ek.cross_fit([cell["member"]], X, Y, cache=tmp_path, n_jobs=n_jobs).to_frame().iloc[0, 0]

    first = level()
    assert (level(), len(ek.Cache(tmp_path))) == (first, 5)
    cell["OFFSET"] += 1
    assert level() == pytest.approx(first + 1)


def test_an_edit_to_the_users_module_is_seen(tmp_path, monkeypatch):
    (tmp_path / "my_features.py").write_text("SCALE = 1\ndef scaled(X):\n    return X * SCALE\n")
    monkeypatch.syspath_prepend(tmp_path)
    function = run_cell("def f(X):\n    import my_features\n    return my_features.scaled(X)")["f"]
    before = fingerprint(function)
    sys.modules["my_features"].SCALE = 2
    assert fingerprint(function) != before


def test_what_cannot_be_fingerprinted_is_fitted_again(tmp_path, fits):
    lock = threading.Lock()
    member = make_pipeline(FunctionTransformer(lambda X: X + lock.locked()), Ridge())
    for _ in range(2):
        with pytest.warns(UserWarning, match="'locked' cannot be cached"):
            ek.cross_fit({"locked": member}, X, Y, cache=tmp_path)
    assert len(fits) == 10
    with pytest.raises(NoFingerprintError, match="eval"):
        fingerprint(lambda: eval("anything"))


def test_a_truncated_entry_is_refitted_and_clearing_spares_other_files(tmp_path, fits):
    first = ek.cross_fit([Ridge()], X, Y, cache=tmp_path).to_frame()
    entry = next(tmp_path.iterdir())
    entry.write_bytes(entry.read_bytes()[:-9])
    (tmp_path / "notes.fit").write_text("mine")
    cache = ek.Cache(tmp_path)
    assert ek.cross_fit([Ridge()], X, Y, cache=cache).to_frame().equals(first)
    assert (len(fits), len(cache)) == (6, 5)
    assert cache.size == sum(path.stat().st_size for path in tmp_path.iterdir()) - 4
    cache.clear()
    assert [path.name for path in tmp_path.iterdir()] == ["notes.fit"]


def test_a_full_disk_is_explained_and_loses_nothing(tmp_path, monkeypatch):
    ek.cross_fit({"a": Ridge()}, X, Y, cache=tmp_path)

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left on device\. The fits stored so far are safe"):
        ek.cross_fit({"a": Ridge(), "b": Ridge(2)}, X, Y, cache=tmp_path)
    assert (len(list(tmp_path.iterdir())), ek.recover().names) == (5, ["a"])


SCRIPT = """
import os, sys
import numpy as np
from sklearn.linear_model import Ridge
import ensemblekit as ek

class Logged(Ridge):
    def fit(self, X, y):
        with open("log", "a") as log:
            if log.tell() == 3 and os.path.exists("doomed"):
                os._exit(9)
            log.write(".")
        return super().fit(X, y)

X = np.arange(40.0)[:, None]
print(ek.cross_fit([Logged()], X, X[:, 0] ** 2, cache="fits").scores().item())
"""


def test_after_a_kill_only_unfinished_fits_run_and_kernels_can_share_a_folder(tmp_path):
    def start():
        return subprocess.Popen([sys.executable, "-c", SCRIPT], cwd=tmp_path, stdout=subprocess.PIPE)

    (tmp_path / "doomed").touch()
    with start() as killed:
        assert killed.wait() == 9
    stored = {path: path.stat().st_mtime_ns for path in (tmp_path / "fits").iterdir()}
    (tmp_path / "doomed").unlink()
    first, second = (kernel.communicate()[0] for kernel in [start(), start()])
    assert float(first) == float(second)
    assert (len(stored), len(ek.Cache(tmp_path / "fits"))) == (3, 5)
    assert all(path.stat().st_mtime_ns == written for path, written in stored.items())


class Interrupted(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        raise KeyboardInterrupt


def test_an_interrupt_leaves_the_finished_members_reachable():
    with pytest.raises(KeyboardInterrupt):
        ek.cross_fit({"a": Ridge(), "slow": Interrupted()}, X, Y)
    assert ek.recover().to_frame().equals(ek.cross_fit({"a": Ridge()}, X, Y).to_frame())


@pytest.mark.parametrize("refit", [True, False])
def test_dropped_models_are_made_again_when_needed(refit):
    pool = ek.cross_fit(weighable(0), X, Y)
    for light in (pool.without_models(), ek.cross_fit(weighable(0), X, Y, keep_models=False)):
        assert not any(fit.model for member in light._members.values() for fit in member.fits.values())
        assert ek.blend(light, "mean", refit=refit).predict(X).equals(ek.blend(pool, "mean", refit=refit).predict(X))


def test_large_integers_beside_gaps_are_told_apart():
    columns = [pd.Series(values, dtype="Int64") for values in ([None, 2**60], [None, 2**60 + 1], [0, 2**60])]
    assert len({fingerprint(column.to_frame()) for column in columns}) == 3
