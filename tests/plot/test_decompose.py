import matplotlib.pyplot as plt
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

import ensemblekit as ek
from tests.support import data, members


@pytest.fixture(scope="module")
def table():
    return ek.decompose(ek.bag(Ridge(), 4), *data(0), rounds=3)


def test_a_line_for_each_term(table):
    ax = ek.plot.decompose(table, Figure().add_subplot())
    drawn = {line.get_label(): list(line.get_ydata()) for line in ax.lines}
    assert len(drawn) == 4 and drawn["bias and noise"] == table["bias_and_noise"].tolist()
    assert not plt.get_fignums()


def test_bars_for_one_size(table):
    heights = [bar.get_height() for bar in ek.plot.decompose(table.loc[[3]]).patches]
    assert heights == table.loc[3].tolist()[:4]


def test_measured_and_predicted_variance_and_the_floor(table):
    measured, predicted, floor = (list(line.get_ydata()) for line in ek.plot.variance(table).lines)
    assert [measured, predicted] == [table[f"{kind}_variance"].tolist() for kind in ("measured", "predicted")]
    assert floor[0] == pytest.approx(table.attrs["rho"] * table.attrs["s2"])


def test_plots_say_what_they_take(table):
    with pytest.raises(ValueError, match="copies"):
        ek.plot.variance(ek.decompose(members(0), *data(0), rounds=2))
    with pytest.raises(ValueError, match=r"loc\[\[size\]\]"):
        ek.plot.decompose(table.loc[3])
