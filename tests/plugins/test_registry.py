import pickle
import sys

import numpy as np
import pytest

import ensemblekit as ek
from ensemblekit._plugins.pickling import dumps
from tests.support import noisy_pool


def lowest(predictions):
    return predictions.min(axis=0)


def highest(predictions):
    return predictions.max(axis=0)


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(KeyError, match="Did you mean 'greedy'"):
        ek.combiners["gready"]
    assert "gready" not in ek.combiners and ek.combiners.get("gready") is None


def test_a_clash_names_both_origins_and_changes_nothing():
    mine = ek.combiners.register("mine")(lowest)
    with pytest.raises(ValueError, match=r"belongs to lowest in .*test_registry, so highest in .*test_registry"):
        ek.combiners.register("mine")(highest)
    with pytest.raises(ValueError, match=r"belongs to the built-in mean, so highest in .*replace=True"):
        ek.combiners.register("mean")(highest)
    assert ek.combiners["mine"] is mine


def test_removing_an_override_brings_back_the_built_in():
    built_in = ek.combiners["mean"]
    for _ in range(2):
        ek.combiners.register("mean", replace=True)(lambda predictions: predictions[0])
    assert ek.combiners.table().loc["mean", "origin"].endswith("replacing built-in")
    ek.combiners.remove("mean")
    assert ek.combiners["mean"] is built_in
    with pytest.raises(ValueError, match="is built in"):
        ek.combiners.remove("mean")
    with pytest.raises(KeyError, match="Unknown combiner"):
        ek.combiners.remove("nothing")


@pytest.mark.parametrize("name", ["mean", "greedy", "rank_mean"])
def test_a_second_name_leaves_the_first_alone(name):
    before = ek.Combiner(name)._traits
    ek.combiners.register("alias", tasks="regression")(ek.combiners[name])
    assert ek.Combiner(name)._traits == before
    alias = pickle.loads(dumps(ek.Combiner("alias")))
    assert (alias.name, alias._traits.tasks) == ("alias", ("regression",))
    pool = noisy_pool(0)
    np.testing.assert_array_equal(ek.blend(pool, alias).predict(pool), ek.blend(pool, name).predict(pool))


def test_a_subclass_of_a_built_in_has_its_own_name():
    class Mine(ek.combiners["greedy"]):
        pass

    assert ek.Combiner(Mine).name == ek.Combiner(Mine()).name == "Mine"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda register: register(lowest), "Give the combiner a name"),
        (lambda register: register("x", tasks="regresion"), "Did you mean 'regression'"),
        (lambda register: register("x", output="score"), "Did you mean 'scores'"),
        (lambda register: register("x")(3), "must be a function or a class"),
    ],
)
def test_a_wrong_registration_says_why(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(ek.combiners.register)


def test_the_table_shows_every_plugin_and_names_stay_text():
    @ek.combiners.register("<b>$x_$均值")
    def odd(predictions):
        """Less <i> more."""

    html = ek.combiners._repr_html_()
    assert "&lt;b&gt;$x_$均值" in html and "Less &lt;i&gt; more." in html and "mathjax_ignore" in html
    assert [line.split()[0] for line in repr(ek.combiners).splitlines()] == ["name", *ek.combiners]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay out a package as pip would."""
    monkeypatch.syspath_prepend(tmp_path)

    def lay_out(package, code, *points):
        (info := tmp_path / f"{package}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (info / "entry_points.txt").write_text("\n".join(["[ensemblekit.combiners]", *points]))
        (tmp_path / f"{package}.py").write_text(f"import ensemblekit as ek\n{code}")
        monkeypatch.syspath_prepend(tmp_path)

    yield lay_out
    for path in tmp_path.glob("*.py"):
        sys.modules.pop(path.stem, None)


PLAIN = "def f(predictions): return predictions.max(axis=0)\n"


def test_a_package_is_imported_only_when_needed(install):
    install("wanted", PLAIN, "wanted = wanted:f")
    install("unwanted", PLAIN, "unwanted = unwanted:f")
    ek.blend(noisy_pool(0), "mean")
    assert "wanted" not in sys.modules
    assert ek.blend(noisy_pool(0), "wanted").combiner.name == "wanted"
    assert "unwanted" not in sys.modules
    assert ek.combiners.table().loc["unwanted", "origin"] == "package unwanted"


@pytest.mark.parametrize("point", ["declared = declaring:f", "anything = declaring"])
@pytest.mark.parametrize("imported_first", [False, True])
def test_a_package_may_use_the_decorator_too(install, point, imported_first):
    install("declaring", "@ek.combiners.register('declared', output='scores')\n" + PLAIN, point)
    if imported_first:
        __import__("declaring")
    assert ek.Combiner("declared")._traits.output == "scores"
    assert "failed" not in repr(ek.combiners)


@pytest.mark.parametrize(
    ("code", "point", "error"),
    [
        ("import no_such_library", "", "no_such_library"),
        (PLAIN, "second = broken:missing", "no attribute 'missing'"),
        (PLAIN, "mean = broken:f", "belongs to the built-in mean, so f in package broken"),
        ("@ek.combiners.register('mean', replace=True)\n" + PLAIN, "", "belongs to the built-in mean"),
    ],
)
def test_a_broken_package_registers_nothing_and_spares_the_rest(install, code, point, error):
    built_in = ek.combiners["mean"]
    install("broken", code, "first = broken:f", point)
    install("sound", PLAIN, "sound = sound:f")
    with pytest.raises(KeyError, match=f"package broken failed to load.*{error}"):
        ek.combiners["first"]
    assert error in ek.combiners.table().loc["package broken", "error"]
    assert "sound" in ek.combiners and ek.combiners["mean"] is built_in


def test_a_name_clashes_with_a_package_that_was_not_loaded_yet(install):
    install("earlier", PLAIN, "taken = earlier:f")
    with pytest.raises(ValueError, match="belongs to f in package earlier"):
        ek.combiners.register("taken")(lowest)
