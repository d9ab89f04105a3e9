import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

import ensemblekit as ek
from tests.support import data


@pytest.fixture(scope="module")
def pool():
    X, y = data(0, rows=40)
    return ek.cross_fit(ek.bag(Ridge(), 200), pd.DataFrame(X, columns=["$x_$", *"abcd"]), y, cv="oob")


def drawn(plot, table, **options):
    ax = plot(table, Figure().add_subplot(), **options)
    ax.figure.draw_without_rendering()
    return ax


def test_size_curves_share_axes_and_are_dotted_until_all_rows_are_covered(pool):
    table = ek.size_curve(pool)
    ax = ek.plot.size_curve(table, drawn(ek.plot.size_curve, table, label="$x_$"), label="again")
    dotted, solid, _, other = ax.lines
    assert dotted.get_xdata()[-1] == solid.get_xdata()[0] == (table["rows"] == 40).idxmax()
    assert solid.get_ydata()[-1] == table["score"].iloc[-1] and solid.get_color() != other.get_color()


def test_a_label_keeps_its_colour_and_no_two_curves_look_alike(pool):
    def looks(names):
        ax = Figure().add_subplot()
        for name in names:
            ek.plot.size_curve(table, ax, label=name)
        return {line.get_label(): (line.get_color(), line.get_linestyle()) for line in ax.lines[1::2]}

    table, names = ek.size_curve(pool[pool.names[:5]]), [f"curve {number}" for number in range(12)]
    assert len({colour for colour, _ in looks(names[:7]).values()}) == 7
    for shown in (looks(names), looks(names[::-2])):
        assert all(colour == ek.plot.colour_of(name) for name, (colour, _) in shown.items())
        assert len(set(shown.values())) == len(shown)


def test_importance_shows_the_first_columns(pool):
    table = ek.column_importance(pool[pool.names[:10]])
    ax = drawn(ek.plot.column_importance, table, most=4)
    assert np.allclose(ax.collections[1].get_offsets()[:, 0], table["importance"][:4])
    assert ax.get_title("left") == "The first 4 of 5 columns"


def test_jackknife_bars_reach_one_standard_error(pool):
    table = ek.jackknife_variance(pool, pool.X)
    bars = [bar for bars in drawn(ek.plot.jackknife_variance, table).collections for bar in bars.get_segments()]
    assert np.allclose(sorted(np.ptp(bar[:, 1]) for bar in bars), sorted(2 * table["variance"] ** 0.5))
