import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ensemblekit as ek
from ensemblekit._samplers.protocol import whole_groups

NAMES = "bootstrap subsample subspace patches stratified balanced group block bayesian importance".split()  # noqa: SIM905
X = pd.DataFrame(np.arange(600.0).reshape(100, 6), range(500, 600), list("abcdef"))
Y = np.array(["common"] * 90 + ["rare"] * 10)


def draw(sampler, seed=0, X=X, y=Y, groups=None, **params):
    n_classes = 0 if y.dtype.kind == "f" else 2
    return ek.Sampler(sampler, **params).draw(X, y, np.random.default_rng(seed), groups, None, n_classes)


def test_sizes_are_shares_or_counts():
    assert len(draw("bootstrap").rows) == 100 > len(set(draw("bootstrap").rows))
    assert len(draw("bootstrap", size=2.5).rows) == 250
    assert len(set(draw("subsample").rows)) == 50 and len(set(draw("subsample", size=7).rows)) == 7
    assert draw("subspace").rows is None and len(set(draw("subspace").columns)) == 3
    patch = draw("patches", rows=0.2, columns=2)
    assert (len(set(patch.rows)), len(patch.columns)) == (20, 2)


@pytest.mark.parametrize("size", [0, -1, 1.5, 101, "half", np.nan, True])
def test_impossible_sizes(size):
    with pytest.raises(ek.PluginError, match=r"'subsample' failed.*size"):
        draw("subsample", size=size)


def test_classes_keep_their_shares_or_are_balanced():
    assert pd.Series(Y[draw("stratified").rows]).value_counts().to_dict() == {"common": 90, "rare": 10}
    assert pd.Series(Y[draw("balanced").rows]).value_counts().to_dict() == {"common": 10, "rare": 10}
    assert "rare" in Y[draw("stratified", size=0.02).rows]
    numbers = np.arange(100.0)
    assert np.bincount(draw("stratified", y=numbers).rows // 10).tolist() == [10] * 10
    with pytest.raises(ValueError, match="does not apply to regression"):
        draw("balanced", y=numbers)


def test_a_group_counts_under_its_rarest_class():
    y, groups = np.where(np.arange(100) % 50 == 4, "rare", "common"), np.arange(100) // 5
    assert all((y[draw("balanced", seed, y=y, groups=groups).rows] == "rare").sum() == 2 for seed in range(5))


def test_blocks_are_runs_and_favour_no_row():
    assert (np.diff(draw("block", length=10).rows.reshape(10, 10)) % 100 == 1).all()
    counts = np.mean([draw("block", seed, length=20)._counts(100) for seed in range(500)], axis=0)
    assert np.abs(counts - 1).max() < 0.2


def test_bayesian_weights_vary_like_bootstrap_counts():
    weights = np.array([draw("bayesian", seed).weights for seed in range(100)])
    assert np.allclose(weights.sum(axis=1), 100) and weights.var() == pytest.approx(99 / 101, abs=0.08)


def test_importance_follows_the_chances_however_they_are_given():
    chances = np.repeat([0.0, 1, 3, 0], 25)
    rows = draw("importance", rows=chances, size=40.0).rows
    assert np.bincount(rows // 25, minlength=4) / 4000 == pytest.approx([0, 0.25, 0.75, 0], abs=0.03)
    for same in ("trust", lambda X: X["trust"], pd.Series(chances, X.index)[::-1]):
        assert np.array_equal(draw("importance", X=X.assign(trust=chances), rows=same, size=40.0).rows, rows)
    samples = [draw("importance", seed, columns={"a": 0, "f": 1000}) for seed in range(20)]
    assert all(s.rows is None and 5 in s.columns and 0 not in s.columns for s in samples)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"rows": np.ones(120)}, "cannot follow its rows"),
        ({"rows": -np.ones(100)}, "none negative"),
        ({"rows": pd.Series(np.ones(100))}, "no chance for 500"),
        ({"columns": {"z": 2}}, "Unknown column 'z'"),
    ],
)
def test_wrong_chances(params, message):
    with pytest.raises(ek.PluginError, match=message):
        draw("importance", **params)


def first_half(X, y, rng):
    return ek.Sample(rows=np.arange(len(y)) < len(y) / 2)


@pytest.mark.parametrize("sampler", [*NAMES, first_half, ["bootstrap", "subspace"]])
@given(seed=st.integers(0, 99))
def test_every_sampler_draws_whole_groups_and_repeats_with_its_seed(sampler, seed):
    groups = np.random.default_rng(seed).choice(list("pqrstuvwxyz"), 100)
    counts = draw(sampler, seed, groups=groups)._counts(100)
    assert counts.any() and (pd.Series(counts).groupby(groups).nunique() == 1).all()
    assert np.array_equal(counts, draw(sampler, seed, groups=groups)._counts(100))


def test_groups_become_rows():
    sample = whole_groups(ek.Sample(np.array([2, 0, 2]), None, np.array([1.0, 2, 3])), np.array([0, 1, 2, 0, 2]))
    assert (sample.rows.tolist(), sample.weights.tolist()) == ([2, 4, 0, 3, 2, 4], [1, 1, 2, 2, 3, 3])


def test_groups_are_needed_or_kept_whole():
    def careless(X, y, rng, groups):
        return ek.Sample([0, 1, 2])

    with pytest.raises(ValueError, match="'group' needs groups"):
        draw("group")
    with pytest.raises(ek.PluginError, match="'careless' drew only part of the groups 1"):
        draw(careless, groups=np.arange(100) // 2)


def test_a_column_sampler_sees_only_the_rows_drawn_before_it():
    seen = []

    def by_name(X, y, rng):
        seen.extend(X.index - 500)
        return ek.Sample(columns=["e", "b"])

    sample = draw([ek.Sampler("subsample", size=9), by_name])
    assert sample.rows.tolist() == seen and sample.columns.tolist() == [4, 1]
    with pytest.raises(ValueError, match=r"Two parts of 'bootstrap\+patches' sample rows"):
        draw(["bootstrap", "patches"])


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (np.arange(5), "a ndarray"),
        (None, "a NoneType"),
        (ek.Sample([]), "no rows"),
        (ek.Sample(X.index[:3]), "the rows 500, 501, 502"),
        (ek.Sample([-1]), "the rows -1"),
        (ek.Sample([0.5]), "type float64"),
        (ek.Sample([True, False]), "mask of 100"),
        (ek.Sample(columns=[6]), "the columns 6"),
        (ek.Sample(columns=[1, 1]), "twice"),
        (ek.Sample(columns=["z"]), "Unknown column"),
        (ek.Sample([1, 2], weights=[1]), "for 2 rows"),
        (ek.Sample([1, 2], weights=[1, np.nan]), "not finite"),
        (ek.Sample([1, 2], weights=[0, 0]), "all zero"),
    ],
)
def test_a_wrong_sample_names_the_plugin(output, message):
    def mine(X, y, rng):
        return output

    with pytest.raises(ek.PluginError, match=f"'mine' gave a wrong sample.*{message}"):
        draw(mine)


def test_mistakes_show_before_any_draw():
    with pytest.raises(ValueError, match="Did you mean 'bootstrap'"):
        ek.Sampler("bootsrap")
    with pytest.raises(TypeError, match="Did you mean 'size'"):
        ek.Sampler("subsample", sise=0.5)
    with pytest.raises(TypeError, match="unclear which sampler"):
        ek.Sampler(["bootstrap", "subspace"], size=0.5)
    with pytest.raises(TypeError, match="not a sampler"):
        ek.Sampler(0.5)


def test_a_list_of_samplers_applies_only_to_the_tasks_that_all_its_parts_do():
    assert ek.Sampler(["balanced", "subspace"])._tasks == ("classification",)
    assert ek.check_sampler(["balanced", "subspace"])
