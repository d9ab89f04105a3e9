import datetime
import json
import subprocess
import sys
import threading
import uuid
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import LinearSVC

import ensemblekit as ek
from ensemblekit._io.saving import archive
from tests.support import Spy, data, members, noisy_pool


def reopened(item, folder, **options):
    ek.save(item, folder / "saved.ek")
    return ek.load(folder / "saved.ek", **options)


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours.to_frame(), theirs.to_frame())
    pd.testing.assert_series_equal(ours.y, theirs.y)
    for name in ("classes", "folds", "groups", "sample_weight", "ordered", "out_of_bag", "frozen"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)


@given(st.sampled_from([0, 2, 4]), st.floats(0, 0.5), st.booleans(), st.lists(st.text(), min_size=20, max_size=20))
def test_any_pool_comes_back_whole(tmp_path_factory, n_classes, absent, ordered, groups):
    folds = pd.factorize(np.array(groups, object))[0] % 3
    pool = noisy_pool(n_classes, 3, 20, absent, folds=folds, groups=groups, sample_weight=range(20), ordered=ordered)
    assert_same(reopened(pool, tmp_path_factory.mktemp("pool")), pool)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["007", "NA"], name="id"),
        pd.Index([1, "1"]),
        pd.Index([10**20, 5]),
        pd.Index([datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)]),
        pd.RangeIndex(9, 5, -2, name=("a", 1)),
        pd.date_range("2020-03-01", periods=2, freq="h", tz="Europe/Paris"),
        pd.period_range("2020-03", periods=2, freq="M"),
        pd.interval_range(0, 2),
        pd.CategoricalIndex([3, 1], [3, 2, 1], ordered=True),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["site", None]),
    ],
)
@pytest.mark.parametrize("labels", [[True, False], [2.0, 7.0], pd.Categorical(["z", "a"], ["z", "m", "a"], True)])
def test_indexes_and_labels_keep_their_types(index, labels, tmp_path):
    y = pd.Series(labels, index, name="结果")
    pool = ek.Pool.from_predictions({"../a": [0.2, 0.7], "labels": y}, y, task="classification")
    assert_same(reopened(pool, tmp_path), pool)


def test_a_file_of_format_1_opens():
    pool = ek.load(Path(__file__).with_name("format_1.ek"))
    assert pool.y.to_dict() == {"p1": "no", "p2": "yes", "p3": "yes", "p4": "no"}
    np.testing.assert_array_equal(pool.to_frame()["model", "yes"], [0.25, 0.75, np.nan, 0.5])
    assert pool["rule"].to_frame()["rule"].tolist() == ["no", "yes", "no", "no"]
    assert [a.tolist() for a in (pool.folds, pool.groups, pool.sample_weight)] == [
        [0, 0, 1, 1],
        [7, 7, 8, 9],
        [1, 2, 1, 1],
    ]


def test_an_untrusted_file_runs_no_code(tmp_path, monkeypatch):
    pool = ek.cross_fit(members() | {"svm": LinearSVC()}, *data())
    monkeypatch.setattr(archive, "ArchiveUnpickler", None)
    plain = reopened(pool, tmp_path)
    assert_same(plain, pool)
    assert not plain._members
    stacked = [ek.blend(source, LogisticRegression()).predict_proba(pool) for source in (plain, pool)]
    assert stacked[0].equals(stacked[1])
    with pytest.raises(ValueError, match="trusted=True"):
        reopened(ek.blend(pool, LogisticRegression()), tmp_path)


def test_a_trusted_pool_keeps_its_nested_fits_and_can_grow(tmp_path):
    pool = ek.cross_fit({"spy": Spy(), "linear": Ridge()}, *data(0))
    table = ek.compare(pool, ["stack"])
    Spy.log.clear()
    again = reopened(pool, tmp_path, trusted=True)
    pd.testing.assert_frame_equal(ek.compare(again, ["stack"]), table)
    assert Spy.log == []
    assert again.add({"new": Ridge(9)}).names == ["spy", "linear", "new"]


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("combiner", ["best", "auto", Ridge()])
def test_a_blend_predicts_as_before_and_carries_no_training_rows(combiner, refit, tmp_path):
    X, y = data(0)
    frame = pd.DataFrame(X, [f"patient-{n}" for n in range(150)])
    pool = ek.cross_fit({"linear": Ridge(), "useless": DummyRegressor()}, frame, y, groups=frame.index)
    blend = ek.blend(pool, combiner, refit=refit)
    again = reopened(reopened(blend, tmp_path, trusted=True), tmp_path, trusted=True)
    assert again.predict(frame).equals(blend.predict(frame))
    assert again.predict(pool).equals(blend.predict(pool))
    assert repr(again) == repr(blend)
    content = (tmp_path / "saved.ek").read_bytes()
    assert not any(secret in content for secret in (b"patient-", X[5, 2].tobytes(), y[:3].tobytes()))
    assert (b"DummyRegressor" in content) == ("useless" in blend.uses)
    with pytest.raises(ValueError, match="does not carry its pool's rows"):
        again.predict()


CELL = """
from sklearn.linear_model import Ridge
import ensemblekit as ek

BONUS = 1000

class Mine(Ridge):
    pass

@ek.combiners.register("saved_bonus")
class Bonus:
    def fit(self, predictions, y):
        self.level = y.mean()
    def combine(self, predictions):
        return 0 * predictions[0] + self.level + BONUS

blend = ek.blend(ek.cross_fit([Mine()], [[n] for n in range(11)], range(11)), "saved_bonus")
"""


def test_a_notebooks_plugin_reopens_in_a_new_process(tmp_path):
    exec(CELL, cell := {"__name__": "__main__"})
    ek.save(cell["blend"], tmp_path / "blend.ek")
    script = "import ensemblekit as ek; print(ek.load('blend.ek', trusted=True).predict([[3]]).item())"
    assert float(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) == 1005


def test_a_failed_save_leaves_the_old_file_whole(tmp_path):
    pool = ek.cross_fit([Ridge()], *data(0))
    ek.save(pool, tmp_path / "pool.ek")
    before = (tmp_path / "pool.ek").read_bytes()
    pool._members["ridge"].estimator.lock = threading.Lock()
    with pytest.raises(TypeError, match="models=False"):
        ek.save(pool, tmp_path / "pool.ek")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    ek.save(pool, tmp_path / "pool.ek", models=False)
    assert_same(ek.load(tmp_path / "pool.ek", trusted=True), pool)


def with_manifest(folder, edit):
    ek.save(ek.cross_fit([Ridge()], *data(0)), folder / "pool.ek")
    with ZipFile(folder / "pool.ek") as old, ZipFile(folder / "edited.ek", "w") as new:
        edit(manifest := json.loads(old.read("manifest.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest) if name == "manifest.json" else old.read(name))
    return folder / "edited.ek"


def test_other_versions_are_named(tmp_path):
    with pytest.raises(ValueError, match="format 3, from a newer ensemblekit"):
        ek.load(with_manifest(tmp_path, lambda manifest: manifest.update(version=3)))
    path = with_manifest(tmp_path, lambda manifest: manifest["pickle"].update(python="3.4.0"))
    assert ek.load(path).names == ["ridge"]
    with pytest.raises(ValueError, match=r"Python 3\.4\.0"):
        ek.load(path, trusted=True, check_libraries=False)
    path = with_manifest(tmp_path, lambda manifest: manifest["pickle"]["libraries"].update(sklearn="0.24.2"))
    with pytest.raises(ValueError, match=r"sklearn 0\.24\.2.*check_libraries=False"):
        ek.load(path, trusted=True)
    assert ek.load(path, trusted=True, check_libraries=False)._members


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:999] + b"XY" + b[1001:]])
def test_a_damaged_file_is_named(damage, tmp_path):
    ek.save(noisy_pool(), path := tmp_path / "pool.ek")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=r"pool\.ek is damaged"):
        ek.load(path)


def test_a_blend_of_members_with_different_features_is_saved_for_new_predictions(tmp_path):
    X, y = data(0)
    pool = ek.cross_fit({"a": Ridge()}, X, y).add(ek.cross_fit({"b": Ridge()}, X[:, :2], y))
    ek.save(ek.blend(pool, "mean"), tmp_path / "blend.ek")
    np.testing.assert_allclose(ek.load(tmp_path / "blend.ek", trusted=True).predict(pool), pool.to_frame().mean(axis=1))


@pytest.mark.parametrize(
    "labels",
    [
        pd.bdate_range("2020-01-01", periods=4, freq="C", holidays=["2020-01-02"]),
        pd.date_range("2020-01-15", periods=4, freq=pd.DateOffset(months=1)),
        pd.date_range("2020", periods=4, tz="Europe/Paris"),
        pd.period_range("2020", periods=4, freq="W"),
        pd.interval_range(0, 4),
        pd.Index([uuid.UUID(int=n) for n in range(4)]),
    ],
)
def test_calendars_intervals_and_uuids_come_back_as_index_and_as_groups(labels, tmp_path):
    pool = ek.Pool.from_predictions({"a": pd.Series(1.5, labels)}, groups=pd.Series(labels, labels))
    ek.save(pool, tmp_path / "pool.ek")
    loaded = ek.load(tmp_path / "pool.ek")
    assert list(loaded.index) == list(loaded.groups) == list(labels)


def test_the_kits_own_estimators_inside_a_blend_leave_their_rows_behind_too(tmp_path):
    (X, y), groups = data(0), [f"patient {n // 10}" for n in range(150)]
    layer, path = ek.EnsembleRegressor([Ridge(), Ridge(99)], "greedy", cv=2), tmp_path / "blend.ek"
    blend = ek.blend(ek.cross_fit([layer, Ridge(9)], X, y, cv=3, groups=groups), layer)
    ek.save(blend, path)
    ek.save(ek.load(path, trusted=True), path)
    assert b"patient" not in path.read_bytes() and X[7, 0].tobytes() not in path.read_bytes()
    pd.testing.assert_series_equal(ek.load(path, trusted=True).predict(X), blend.predict(X))
    assert len(blend._models["ensembleregressor"][0].estimator.pool_.index) == 150


def test_a_scripts_plugin_that_uses_a_ufunc_opens_elsewhere(tmp_path):
    saving = """
import multiprocessing  # which lists the script among the modules, ahead of NumPy and SciPy
from numpy import log
from scipy.special import expit
import ensemblekit as ek
def odds(predictions):
    return expit(log(predictions[0]))
ek.save(ek.blend(ek.Pool.from_predictions({"a": [1.5]}), odds), "blend.ek")
"""
    opening = """
import ensemblekit as ek
print(ek.load("blend.ek", trusted=True).predict(ek.Pool.from_predictions({"a": [1.5]})).item())
"""
    subprocess.run([sys.executable, "-c", saving], cwd=tmp_path, check=True)
    assert float(subprocess.check_output([sys.executable, "-c", opening], cwd=tmp_path)) == pytest.approx(0.6)
