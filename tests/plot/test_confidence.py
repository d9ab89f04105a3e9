import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import ensemblekit as ek
from tests.support import noisy_pool, noisy_predictions


@pytest.fixture(scope="module")
def classes():
    predictions, y = noisy_predictions(2, 2, absent=0.2)
    labels = np.array(["$x_$", "<b>"])
    pool = ek.Pool.from_predictions(dict(zip(["$a_$", "b"], predictions.values())), labels[y], classes=labels)
    return ek.confidence(ek.blend(pool, "mean"), max_error=0.2)


@pytest.fixture(scope="module")
def numbers():
    return ek.confidence(ek.blend(noisy_pool(0, rows=200), "mean"))


def drawn(name, table):
    ax = Figure().add_subplot()
    assert getattr(ek.plot, name)(table, ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel() and not plt.get_fignums()
    return ax


@pytest.mark.parametrize(
    ("name", "line", "x", "y"),
    [("reliability", 1, "confidence", "accuracy"), ("risk_coverage", 0, "answered", "error")],
)
def test_curves_show_their_tables(classes, name, line, x, y):
    table = getattr(ek, name)(classes)
    np.testing.assert_array_equal(drawn(name, table).lines[line].get_xydata(), table[[x, y]])


def test_bars_show_their_tables(classes):
    levels, worst = ek.agreement(classes), ek.mistakes(classes)
    assert [bar.get_height() for bar in drawn("agreement", levels).patches] == levels["accuracy"].tolist()
    assert [bar.get_width() for bar in drawn("mistakes", worst).patches] == worst["confidence"].tolist()
    assert drawn("confidence", classes).patches[1].get_data().values.sum() == (~classes["correct"]).sum()


@pytest.mark.parametrize("by", ["class", "pattern"])
def test_coverage_marks_each_kind(classes, by):
    table = ek.coverage(classes, by)
    marks = np.concatenate([line.get_xdata() for line in drawn("coverage", table).lines[:-1]])
    assert sorted(marks) == sorted(table["coverage"])


def test_intervals_mark_the_misses(numbers, classes):
    assert len(drawn("intervals", numbers).lines[-1].get_xdata()) == (~numbers["covered"]).sum()
    assert len(drawn("confidence", numbers.drop(columns=["covered", "truth"])).lines) == 1
    assert len(drawn("mistakes", ek.mistakes(numbers, 4)).get_yticks()) == 4
    with pytest.raises(ValueError, match="regression"):
        ek.plot.intervals(classes)


def test_nothing_to_show(classes, numbers):
    assert not drawn("mistakes", ek.mistakes(classes[classes["correct"].fillna(False)])).patches
    assert not len(drawn("intervals", numbers.assign(low=-np.inf, high=np.inf)).collections[0].get_segments())
