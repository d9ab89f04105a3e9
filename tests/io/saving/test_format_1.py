"""Blends that were saved in format 1 still predict what they did."""

import io
import json
import platform
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

import ensemblekit as ek

# It holds each blend, the new rows for it and its answers, and is never made anew. Combiners that keep scikit-learn's
# objects are left out, as those are tied to one release of it.
ARCHIVE = ZipFile(io.BytesIO(Path(__file__).with_name("format_1_blends.zip").read_bytes()))
ANSWERS = json.loads(ARCHIVE.read("answers.json"))


class Slope:
    """A member that needs no library. The archive names it."""

    def __init__(self, column):
        self.column = column

    def fit(self, X, y):
        self.line = np.polyfit(X[:, self.column], y, 1)

    def predict(self, X):
        return np.polyval(self.line, X[:, self.column])


@pytest.mark.parametrize("name", ANSWERS)
def test_a_blend_of_format_1_gives_its_answers(name, tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "python_version", lambda: "3.11.7")  # no function in them is pickled by value
    monkeypatch.setitem(sys.modules, "tests.saving.test_format_1", sys.modules[__name__])  # where they look for Slope
    monkeypatch.setitem(sys.modules, "tests.saving", sys.modules[__name__])
    blend = ek.load(ARCHIVE.extract(f"{name}.ek", tmp_path), trusted=True, check_libraries=False)
    kind, expected = name.split("/")[0], ANSWERS[name]
    new = np.array(expected["X"]) if kind == "models" else ek.load(ARCHIVE.extract(f"{kind}.ek", tmp_path))
    np.testing.assert_allclose(blend._column(new)[0], expected["column"], rtol=1e-7, atol=1e-10)
    if "trust" in expected:
        table = ek.confidence(blend, new)
        np.testing.assert_allclose(
            table["low" if blend.classes is None else "confidence"], expected["trust"], rtol=1e-7
        )
