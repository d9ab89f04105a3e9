import ensemblekit as ek
from tests.support import noisy_predictions


def test_every_row_is_drawn_and_names_stay_text():
    predictions, y = noisy_predictions(0)
    table = ek.compare(ek.Pool.from_predictions(predictions | {"$x_$": y + 50}, y), ["stack"])
    ax = ek.plot.compare(table)
    ax.figure.canvas.draw()
    drawn = [x for line in ax.lines[1:] for x in line.get_xdata()]
    assert sorted(drawn) == sorted(table["gain"].drop("$x_$"))
    assert [text.get_text() for text in ax.texts] == [f"← {table.loc['$x_$', 'gain']:.3g}"]
    assert "rmse over best" in ax.get_xlabel()
    (reference,) = [line for line in ax.lines if line.get_label() == "reference"]
    assert reference.get_xydata().tolist() == [[0, table.index.get_loc("best")]]
