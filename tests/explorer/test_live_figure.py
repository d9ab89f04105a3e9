import ensemblekit as ek


def test_a_control_redraws_and_an_error_shows_as_text():
    def draw(ax, top):
        ax.plot([0, 1 / top])
        return f"<{top}>"

    live = ek.LiveFigure(draw, top=(0, 4))
    _, image, text = live.children
    before = bytes(image.value)
    live.controls["top"].value = 4
    assert bytes(image.value) != before
    assert (repr(live), text.value) == ("<4>", "&lt;4&gt;")
    live.controls["top"].value = 0
    assert "ZeroDivisionError" in text.value
