"""The threshold controls of the explorer."""

import pytest
from sklearn.metrics import f1_score, recall_score

import ensemblekit as ek
from ensemblekit._explorer import tabs
from tests.blend.test_decisions import graded, rare


@pytest.fixture(autouse=True)
def quick_opening(monkeypatch):
    monkeypatch.setattr(tabs, "SMALL_POOL_CELLS", 0)


def test_the_line_of_code_gives_the_blend_on_screen():
    pool = rare(500)
    explorer = ek.explore(pool, metric="f1")
    slider, tick = explorer.controls["decision_threshold"], explorer.controls["fix_threshold"]

    def check(threshold):
        namespace = {"ek": ek, "pool": pool}
        exec(explorer.code, namespace)
        predicted = namespace["blend"].predict()
        assert namespace["blend"].threshold == explorer.blend.threshold == threshold
        assert slider.value == pytest.approx(threshold, abs=5e-4)
        assert explorer.result["score"] == pytest.approx(f1_score(pool.y, predicted))
        assert f"recall {recall_score(pool.y, predicted):.1%}" in explorer.headline.value
        assert explorer.result["hand_tuned"] == tick.value

    tuned = ek.blend(pool, "mean", "f1").threshold
    check(tuned)
    assert not tick.value
    for value in (0.4, 0.999, 0.0):
        slider.value = value
        assert tick.value
        check(value)
    tick.value = False
    check(tuned)


def test_only_two_classes_have_the_controls():
    assert "decision_threshold" not in ek.explore(graded(100)).controls
