import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import ensemblekit as ek
from tests.support import noisy_pool, noisy_predictions

OF_PAIRS = [ek.plot.pairwise, ek.plot.member_map, ek.plot.kappa_error]


def two_families():
    rng = np.random.default_rng(0)
    y, *shared = rng.normal(size=(3, 400))
    members = {f"{'ab'[k % 2]}{k}": y + shared[k % 2] + 0.1 * (k + 1) * rng.normal(size=400) for k in range(6)}
    return ek.Pool.from_predictions(members, y)


def test_the_heatmap_puts_alike_members_together_with_their_own_values():
    table = ek.pairwise(two_families())
    ax = ek.plot.pairwise(table)
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert "".join(name[0] for name in names) in ("aaabbb", "bbbaaa")
    assert ax.images[0].get_array()[0, 4] == table.loc[names[0], names[4]]


def test_the_map_keeps_families_apart_and_colours_by_score():
    pool = two_families()
    dots = ek.plot.member_map(ek.pairwise(pool)).collections[0]
    sides = np.sign(dots.get_offsets()[:, 0])
    assert (sides == sides[0] * np.array([1, -1] * 3)).all()
    assert dots.get_array().tolist() == pytest.approx(pool.scores().tolist())


def test_kappa_error_has_a_point_a_pair_and_marks_the_unbeaten():
    pool = noisy_pool(3, 6)
    table = ek.pairwise(pool, "kappa")
    points, front = (line.get_xydata() for line in ek.plot.kappa_error(table).lines)
    assert len(points) == 15
    assert points[0] == pytest.approx([table.loc["m0", "m1"], 1 - pool[["m0", "m1"]].scores("accuracy").mean()])
    unbeaten = [p for p in points.tolist() if not ((points <= p).all(axis=1) & (points < p).any(axis=1)).any()]
    assert front.tolist() == sorted(unbeaten)


@pytest.mark.parametrize(("n_classes", "label"), [(0, "squared error"), (2, "wrong")])
def test_difficulty_accounts_for_every_row(n_classes, label):
    ax = ek.plot.diversity(ek.diversity(noisy_pool(n_classes)), Figure().add_subplot())
    assert ax.patches[0].get_data().values.sum() == pytest.approx(1)
    assert label in ax.get_xlabel() and not plt.get_fignums()


@pytest.mark.parametrize("plot", OF_PAIRS)
@pytest.mark.parametrize("names", [["m0"], ["perfect", "m0"], ["$x_$", "m0", "perfect", "twin", "nowhere"]])
def test_odd_pools_draw_on_the_given_axes_only(plot, names):
    predictions, y = noisy_predictions()
    odd = {"perfect": y, "$x_$": predictions["m1"], "twin": predictions["m0"], "nowhere": np.full((300, 2), np.nan)}
    with pytest.warns(UserWarning, match="undefined"):
        table = ek.pairwise(ek.Pool.from_predictions(predictions | odd, y), "q").loc[names, names]
    ax = Figure().add_subplot()
    with warnings.catch_warnings(action="error"):
        assert plot(table, ax) is ax
        ax.figure.draw_without_rendering()
    assert not plt.get_fignums()


def test_plots_say_what_they_take():
    bare = ek.Pool.from_predictions(noisy_predictions()[0])
    assert len(ek.plot.member_map(ek.pairwise(bare)).collections[0].get_offsets()) == 4
    with pytest.raises(ValueError, match="has the truth"):
        ek.plot.kappa_error(ek.pairwise(bare, "kappa"))
    with pytest.raises(ValueError, match="has the truth"):
        ek.plot.diversity(ek.diversity(bare))
    with pytest.raises(ValueError, match=r"ek\.pairwise"):
        ek.plot.pairwise(ek.diversity(bare))
