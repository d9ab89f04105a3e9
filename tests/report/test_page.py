import os

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer

import ensemblekit as ek
from ensemblekit._report.page import leading_combiner, verdict_sentence
from tests.pages import KINDS, ODD_NAMES, Page, oddly_named
from tests.support import data, members, noisy_pool, noisy_predictions


@pytest.fixture
def read(tmp_path):
    return lambda pool, **options: Page(ek.report(pool, tmp_path / "report.html", **options).read_text("utf-8"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_pool_gets_every_section(kind, read):
    page = read(KINDS[kind]())
    titles = [text for tag, _, text in page.pieces if tag == "h2"]
    views = ["Views"] * (kind in ("absence", "views"))
    assert titles == ["Comparison", "Diversity", "Contributions", *views, "Confidence"]
    assert page.said("error") == page.said("why") == []
    assert page.count("svg") == 6 + 2 * len(views)
    assert page.said("verdict")[0].startswith("Combining")


@pytest.mark.filterwarnings("error")
def test_names_stay_text_and_nothing_is_fetched(read):
    page = read(oddly_named())
    cells = [text for tag, _, text in page.pieces if tag in ("th", "td")]
    assert all(name in page.plotted and name in cells for name in ODD_NAMES)
    assert page.count("b") == page.count("script") == 0 and not page.said("error")
    links = [value for _, attrs in page.tags for name, value in attrs.items() if name.endswith(("href", "src"))]
    assert links and all(link.startswith(("#", "data:")) for link in links)
    assert not any("url(" in text or "@import" in text for tag, _, text in page.pieces if tag == "style")


def test_the_verdict_is_that_of_compare_in_the_chosen_metric(read):
    pool = noisy_pool(0, 3, folds=np.arange(300) % 5)
    table = ek.compare(pool, metric="mae")
    (sentence,) = read(pool, metric="mae").said("verdict")
    assert sentence.startswith(f"Combining helps: the combiner {table.index[0]!r}")
    assert f"{table['score'].iloc[0]:.4f} in mae against {table['score']['best']:.4f}" in sentence


def test_a_loss_and_a_draw_are_called_so():
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    pool = ek.Pool.from_predictions({"good": y + rng.normal(0, 0.1, 300), "noise": rng.normal(size=300)}, y)
    assert verdict_sentence(ek.compare(pool, ["mean"])).startswith("Combining does harm")
    table = ek.compare(pool, ["mean", "greedy"])
    assert leading_combiner(table) == "greedy" and verdict_sentence(table).startswith("Combining shows no clear gain")


def test_sections_that_cannot_be_computed_say_why(read):
    page = read(ek.Pool.from_predictions(noisy_predictions(0)[0]))
    assert len(page.said("why")) == 3 and all("truth" in why for why in page.said("why"))
    assert page.said("verdict")[0].startswith("No verdict") and "m0" in page.plotted
    page = read(noisy_pool(0, n_members=1, rows=60))
    assert "nothing to combine" in page.said("verdict")[0] and "two members" in page.said("why")[0]
    page = read(noisy_pool(0, 2, 20, groups=np.zeros(20)))
    assert page.said("verdict")[0].startswith("No verdict") and "Too few" in page.said("error")[0]


def test_bad_input_leaves_the_old_page(tmp_path):
    pool, path = noisy_pool(0), tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(ValueError, match="Did you mean 'rmse'"):
        ek.report(pool, path, metric="rsme")
    with pytest.raises(TypeError, match="Expected a Pool"):
        ek.report(ek.blend(pool, "mean"), path)
    with pytest.raises(FileNotFoundError, match="no folder"):
        ek.report(pool, tmp_path / "nowhere" / "report.html")

    def interrupt(y_true, y_pred):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ek.report(pool, path, metric=make_scorer(interrupt))
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["report.html"]


def test_views_get_contributions_of_their_own_only_where_those_differ_from_the_members(read):
    X, y = data(0)
    views = {"left": [0, 1], "right": [2, 3]}
    pool = ek.cross_fit(ek.per_view(Ridge(), views), X, y, cv=3)
    assert "What each view adds" not in read(pool, nested=False).text
    page = read(pool.add({"left too": ek.View(Ridge(100), views["left"])}), nested=False)
    assert "What each view adds" in page.text and page.count("svg") == 7


def test_members_on_the_same_columns_get_no_section_on_views(tmp_path):
    X, y = data(0)
    pool = ek.cross_fit(ek.per_view(members(0), {name: [0, 1] for name in members(0)}), X, y)
    assert "What each view adds" not in ek.report(pool, tmp_path / "page.html").read_text(encoding="utf-8")
