from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import ensemblekit as ek
from tests.support import noisy_predictions

TABLES = ["view_patterns", "view_loss", "view_contributions", "view_subsets"]


@pytest.fixture(scope="module")
def pool():
    predictions, y = noisy_predictions(n_members=3, rows=60, absent=0.3)
    return ek.Pool.from_predictions(dict(zip(["$x_$", "<b>", "long " * 20], predictions.values())), y)


def drawn(name, table):
    ax = Figure().add_subplot()
    assert getattr(ek.plot, name)(table, ax) is ax
    ax.figure.savefig(BytesIO(), format="png", dpi=30)  # text read as mathematics would fail here
    return ax


@pytest.mark.parametrize("name", TABLES)
def test_the_marks_are_the_tables_numbers(pool, name):
    table = getattr(ek, name)(pool, combiner="mean")
    marks = np.concatenate([line.get_xydata().ravel() for line in drawn(name, table).lines]).astype(float)
    assert np.isin(table["gain" if name == "view_contributions" else "score"], marks).all()


def test_presence_by_row_and_by_label(pool):
    table = ek.view_presence(pool)
    assert np.array_equal(drawn("view_presence", table).images[0].get_array(), table.T)
    shares = ek.view_presence(pool, by=np.where(np.arange(60) < 30, "$a_$", "b"))
    assert drawn("view_presence", shares).texts[0].get_text() == f"{shares.iloc[0, 0]:.0%}"


def test_many_rows_are_drawn_as_shares():
    image = drawn("view_presence", pd.DataFrame({"a": np.arange(8000) % 4 == 0})).images[0].get_array()
    assert image.shape == (1, 2000) and (image == 0.25).all()
