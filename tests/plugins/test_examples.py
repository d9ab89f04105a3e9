import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ensemblekit as ek

EXAMPLES = Path(__file__).parents[2] / "plugins"
CHECKS = {"combiner": ek.check_combiner, "sampler": ek.check_sampler, "metric": ek.check_metric}


@pytest.fixture
def loaded():
    return ek.load_plugins(EXAMPLES)


def test_every_example_passes_its_checks(loaded):
    assert loaded["kind"].to_dict() == {"bks": "combiner", "owa": "combiner", "recent": "sampler", "smape": "metric"}
    for name, kind in loaded["kind"].items():
        assert CHECKS[kind](name)


def test_owa_by_hand(loaded):
    pool = ek.Pool.from_predictions({"a": [1.0], "b": [10.0], "c": [4.0]}, task="regression")
    assert ek.blend(pool, "owa").predict()[0] == pytest.approx(5)
    assert ek.blend(pool, "owa", power=2).predict()[0] == pytest.approx((1 * 10 + 3 * 4 + 5 * 1) / 9)


def test_smape_by_hand(loaded):
    pool = ek.Pool.from_predictions({"a": [0.0, 1.5]}, [0.0, 0.5])
    assert pool.scores("smape")["a"] == 0.5


def test_bks_by_hand(loaded):
    seen = ek.Pool.from_predictions({"a": list("xxxy"), "b": list("xxxy")}, list("yyxx"))
    new = ek.Pool.from_predictions({"a": list("xyx"), "b": list("xyy")})
    assert_allclose(ek.blend(seen, "bks", prior=2).predict_proba(new)["y"], [2 / 5, 2 / 3, 1 / 2])


def test_recent_halves_the_chance_with_each_half_life(loaded):
    rows = ek.Sampler("recent").draw(None, np.zeros(100_000), np.random.default_rng(0)).rows
    assert_allclose(np.bincount(rows // 25_000) / len(rows), np.array([1, 2, 4, 8]) / 15, atol=0.005)


def test_the_example_package_installs_and_is_found(tmp_path, monkeypatch):
    source = shutil.copytree(EXAMPLES / "example_package", tmp_path / "source")
    options = ["--quiet", "--disable-pip-version-check", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *options, "--target", tmp_path / "site", source], check=True
    )
    assert "trimean" not in ek.combiners
    monkeypatch.syspath_prepend(tmp_path / "site")
    try:
        assert ek.check_combiner("trimean") and ek.check_sampler("poisson")
        assert ek.combiners["trimean"](np.array([[0.0], [1], [2], [7], [100]])) == (1 + 2 * 2 + 7) / 4
        assert ek.samplers.table().loc["poisson", "origin"] == "package ensemblekit-example"
    finally:
        sys.modules.pop("ensemblekit_example", None)
