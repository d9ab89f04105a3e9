import os
import pickle
import subprocess
import sys

import joblib
import pytest

import ensemblekit as ek
from tests.support import data, members

POOL = ek.Pool.from_predictions({"a": [1.0, 2.0], "b": [3.0, 6.0]}, task="regression")


def rule(name, body="predictions.max(axis=0)", options=""):
    return (
        f"import ensemblekit as ek\n@ek.combiners.register({name!r}{options})\ndef rule(predictions):\n return {body}\n"
    )


def answer(name):
    return ek.blend(POOL, name).predict().tolist()


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("1 / 0", "ZeroDivisionError: division by zero (line 5)"),
        ("def (", "SyntaxError"),
        ("import no_such_library", "no_such_library"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("ek.samplers.register('bootstrap')(rule)", "belongs to the built-in bootstrap"),
    ],
)
def test_a_broken_file_registers_nothing_and_spares_the_rest(tmp_path, ending, error):
    (tmp_path / "bad.py").write_text(rule("mean", options=", replace=True") + ending)
    (tmp_path / "good.py").write_text(rule("good"))
    with pytest.warns(UserWarning, match="bad.py failed to load"):
        table = ek.load_plugins(tmp_path)
    assert answer("mean") == [2, 4] and answer("good") == [3, 6]
    assert error in table["error"].iloc[-1] and error in repr(ek.combiners) and error in repr(ek.samplers)
    with pytest.raises(KeyError, match=r"bad\.py failed to load"):
        ek.combiners["from_the_bad_file"]
    (tmp_path / "bad.py").write_text(rule("mended"))
    assert list(ek.load_plugins(tmp_path).index) == ["good", "mended"]
    assert "failed" not in repr(ek.combiners)


def test_loading_again_picks_up_an_edit_of_the_same_size_and_time(tmp_path):
    (tmp_path / "mine.py").write_text("import _shared\n" + rule("mine", "predictions.max(axis=0) + _shared.BONUS"))
    blends = []
    for bonus in (1, 2):
        (tmp_path / "_shared.py").write_text(f"BONUS = {bonus}")
        os.utime(tmp_path / "_shared.py", (0, 0))
        ek.load_plugins(tmp_path)
        blends.append(ek.blend(POOL, "mine"))
    assert [blend.predict(POOL).tolist() for blend in blends] == [[4, 7], [5, 8]]
    assert {path.name for path in tmp_path.iterdir()} == {"mine.py", "_shared.py"}
    assert str(tmp_path) not in sys.path and "_shared" not in sys.modules


def test_loading_again_follows_moves_and_removals(tmp_path):
    (tmp_path / "b.py").write_text(rule("moved"))
    (tmp_path / "c.py").write_text(rule("mean", options=", replace=True"))
    (tmp_path / "d.py").write_text(rule("deleted"))
    ek.load_plugins(tmp_path)
    earlier = ek.blend(POOL, "mean")
    for path in list(tmp_path.iterdir()):
        path.unlink()
    (tmp_path / "a.py").write_text(rule("moved", "predictions.min(axis=0)"))
    assert list(ek.load_plugins(tmp_path).index) == ["moved"]
    assert answer("moved") == [1, 2] and answer("mean") == [2, 4] and "deleted" not in ek.combiners
    assert earlier.predict(POOL).tolist() == [3, 6]


def test_loading_again_leaves_an_override_in_place(tmp_path):
    (tmp_path / "a.py").write_text(rule("mine"))
    ek.load_plugins(tmp_path)
    ek.combiners.register("mine", replace=True)(lambda predictions: predictions[0])
    ek.load_plugins(tmp_path)
    assert answer("mine") == [1, 2]
    ek.combiners.remove("mine")
    assert answer("mine") == [3, 6]


def test_plugins_of_an_imported_library_outlast_a_reload(tmp_path, monkeypatch):
    (tmp_path / "rule_library.py").write_text(rule("borrowed"))
    monkeypatch.syspath_prepend(tmp_path)
    (folder := tmp_path / "folder").mkdir()
    (folder / "a.py").write_text("import rule_library")
    ek.load_plugins(folder)
    ek.load_plugins(folder)
    del sys.modules["rule_library"]
    assert answer("borrowed") == [3, 6]


def test_files_of_one_name_in_two_folders_clash(tmp_path):
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "a.py").write_text(rule("mine"))
    ek.load_plugins(tmp_path / "one")
    with pytest.warns(UserWarning, match=r"belongs to rule in .*one/a\.py, so rule in .*two/a\.py cannot"):
        ek.load_plugins(tmp_path / "two")


def test_what_is_not_a_folder_is_refused(tmp_path):
    (tmp_path / "a.py").touch()
    with pytest.raises(NotADirectoryError, match="the folder that holds it"):
        ek.load_plugins(tmp_path / "a.py")
    with pytest.raises(FileNotFoundError, match="working directory"):
        ek.load_plugins(tmp_path / "missing")
    assert repr(ek.load_plugins(tmp_path)) == "No plugins."


LEARNED = """\ufeff# 均值
from __future__ import annotations
from dataclasses import dataclass
import ensemblekit as ek
from _shared import centre

@ek.combiners.register("shifted")
@dataclass
class Shifted:
    extra: float = 7.0
    def fit(self, predictions, y):
        self.shift_ = (y - centre(predictions)).mean() + self.extra
    def combine(self, predictions):
        return centre(predictions) + self.shift_
"""
ELSEWHERE = """
import joblib, pickle, sys, ensemblekit as ek
X = pickle.load(open("X", "rb"))
print(joblib.load("model").predict(X)[0], ek.load("blend", trusted=True).predict(X)[0], "shifted" in ek.combiners)
"""


def test_a_saved_blend_and_a_dumped_estimator_need_no_folder(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    (folder / "shifted.py").write_text(LEARNED, encoding="utf-8")
    (folder / "_shared.py").write_text("def centre(predictions): return predictions.mean(axis=0)")
    ek.load_plugins(folder)
    X, y = data(0)
    model = ek.EnsembleRegressor(members(0), "shifted").fit(X, y)
    joblib.dump(model, tmp_path / "model")
    ek.save(model.blend_, tmp_path / "blend")
    (tmp_path / "X").write_bytes(pickle.dumps(X))
    folder.rename(tmp_path / "gone")
    output = subprocess.check_output([sys.executable, "-c", ELSEWHERE], cwd=tmp_path, text=True).split()
    assert [float(output[0]), float(output[1])] == pytest.approx([model.predict(X)[0]] * 2) and output[2] == "False"
