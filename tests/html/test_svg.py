import re

import matplotlib
import numpy as np
import pytest

from ensemblekit._html.svg import draw
from tests.pages import Page


@pytest.mark.parametrize("label", ["short", "far too long " * 12])
def test_a_dot_falls_on_its_point(label):
    def plot(point, ax):
        ax.plot(*point, "o", color="#123456")
        ax.set(xlim=(0, 10), ylim=(0, 1), xlabel=label)
        return ax

    before = dict(matplotlib.rcParams)
    page = Page(draw(plot, (3, 0.8), "A point").html((3, 0.8)))
    assert dict(matplotlib.rcParams) == before
    left, top, width, height = map(float, page.tags[1][1]["viewbox"].split())
    (mark,) = [attrs for tag, attrs in page.tags if tag == "use" and "#123456" in attrs["style"]]
    drawn = (float(mark["x"]) - left) / width, 1 - (float(mark["y"]) - top) / height
    laid = np.array(re.findall(r"[\d.]+", page.tags[-1][1]["style"]), float) / 100
    assert laid == pytest.approx(drawn, abs=0.002)
    assert (width > 500) == (label != "short")  # the picture grows to hold it


def test_plots_of_one_size_name_their_clips_apart():
    def plot(table, ax):
        return ax.plot([0, 1])[0].axes

    first, second = (re.findall(r'clipPath id="(\w+)"', draw(plot, None, about).svg) for about in ("One", "Another"))
    assert first and second and not set(first) & set(second)
