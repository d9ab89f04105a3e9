import numpy as np
import pytest
from sklearn.linear_model import Ridge, SGDRegressor

import ensemblekit as ek

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 4))
Y = X.sum(axis=1) + RANDOM.normal(size=400)
SANE = {"a": X[:, :3].sum(axis=1), "b": X[:, 1:].sum(axis=1)}
LEARNERS = ["auto", "best", "top_k", "stack", "gated", "score_weighted", "greedy", "hill_climb", "simplex", "nnls"]


def pool_with(**others):
    return ek.Pool.from_predictions(SANE | others, Y, X=X)


@pytest.mark.parametrize("combiner", LEARNERS)
@pytest.mark.parametrize("scale, n_rows", [(1e4, 400), (1e200, 400), (1e12, 40)])
def test_a_diverged_member_changes_nothing(combiner, scale, n_rows):
    diverged = Y.copy()
    diverged[:n_rows] = scale * np.random.default_rng(1).normal(size=n_rows)
    pool = pool_with(diverged=diverged)
    blend = ek.blend(pool, combiner)
    assert "diverged" not in blend.uses
    np.testing.assert_allclose(blend.predict(pool), ek.blend(pool_with(), combiner).predict(pool_with()))


def test_a_diverged_member_is_not_run_on_new_rows_even_after_saving(tmp_path):
    members = {"ridge": Ridge(), "sgd": SGDRegressor(learning_rate="constant", eta0=5.0, max_iter=2, tol=None)}
    pool = ek.cross_fit(members, X[:300], Y[:300])
    assert pool.scores()["sgd"] > 1e6
    ek.save(ek.blend(pool, "stack"), tmp_path / "blend.ek")
    blend = ek.load(tmp_path / "blend.ek", trusted=True)
    assert blend.weights["sgd"] == 0
    np.testing.assert_allclose(blend.predict(X[300:]), ek.blend(pool[["ridge"]], "stack").predict(X[300:]))


def test_a_member_in_other_units_is_kept():
    blend = ek.blend(pool_with(cents=1000 * Y), "stack", alpha=0)
    assert blend.weights["cents"] == pytest.approx(0.001)


def test_members_that_all_miss_the_range_are_all_kept():
    assert ek.blend(ek.Pool.from_predictions(SANE, Y + 1e6), "stack").uses == ["a", "b"]


@pytest.mark.parametrize("elsewhere", [np.nan, SANE["a"] + X[:, 3] / 2], ids=["stopped", "fine"])
def test_a_member_that_diverged_in_one_fold_is_left_out_in_all(elsewhere, tmp_path):
    folds = np.arange(400) % 5
    diverged = np.where(folds == 0, 1e8 * np.random.default_rng(1).normal(size=400), elsewhere)
    pool = ek.Pool.from_predictions(SANE | {"diverged": diverged}, Y, folds=folds)
    blend = ek.blend(pool)
    np.testing.assert_allclose(blend.predict(), ek.blend(pool[["a", "b"]]).predict())
    ek.save(blend, tmp_path / "blend.ek")
    np.testing.assert_array_equal(ek.load(tmp_path / "blend.ek").predict(pool), blend.predict(pool))


@pytest.mark.parametrize("combiner", ["auto", "greedy"])
@pytest.mark.parametrize("scale", [1e8, 1e200])
@pytest.mark.filterwarnings("ignore:overflow encountered in square")  # in that member's own score
def test_a_diverged_member_is_pruned_and_has_no_shapley_value(combiner, scale):
    diverged = scale * np.random.default_rng(1).normal(size=400)
    pool = ek.Pool.from_predictions({"diverged": diverged} | SANE, Y)
    sizes = ek.prune(pool, combiner)
    assert sizes.attrs["order"][-1] == "diverged"
    assert sorted(sizes.attrs["keep"]) == ["a", "b"]
    expected = ek.contributions(pool[["a", "b"]], combiner)["shapley"].to_dict()
    assert ek.contributions(pool, combiner)["shapley"].to_dict() == pytest.approx(expected | {"diverged": 0})


@pytest.mark.parametrize("combiner", LEARNERS)
def test_one_number_that_cannot_be_squared_leaves_its_member_out(combiner):
    pool = pool_with(overflowed=np.where(np.arange(400) == 7, -1e200, Y))
    np.testing.assert_allclose(ek.blend(pool, combiner).predict(), ek.blend(pool_with(), combiner).predict())


@pytest.mark.parametrize("combiner", ["mean", "stack"])
@pytest.mark.parametrize("scale", [1e4, 1e100])
@pytest.mark.filterwarnings("error")
def test_one_wild_row_does_not_widen_every_interval(combiner, scale):
    sane = Y + X[:, 0]
    pools = [pool_with(other=other) for other in (sane, np.where(np.arange(400) == 7, scale, sane))]
    new = ek.Pool.from_predictions({name: values + 0.1 for name, values in (SANE | {"other": sane}).items()})
    clean, wild = (ek.confidence(ek.blend(pool, combiner), new) for pool in pools)
    assert (wild["high"] - wild["low"]).mean() == pytest.approx((clean["high"] - clean["low"]).mean(), rel=0.05)
    assert wild["expected_error"].mean() == pytest.approx(clean["expected_error"].mean(), rel=0.05)


@pytest.mark.parametrize("n_rows", [30, 400])
def test_auto_reads_a_wild_number_as_absent_also_after_saving(n_rows, tmp_path):
    def pool(value, y=None):
        first = np.where(np.arange(400) == 7, value, SANE["a"])
        return ek.Pool.from_predictions({"a": first[:n_rows], "b": SANE["b"][:n_rows]}, y)

    expected = ek.blend(pool(np.nan, Y[:n_rows])).predict(pool(np.nan))
    ek.save(ek.blend(pool(1e9, Y[:n_rows])), tmp_path / "blend.ek")
    np.testing.assert_allclose(ek.load(tmp_path / "blend.ek").predict(pool(-1e12)), expected)


def test_auto_follows_members_that_all_extrapolate():
    new = ek.Pool.from_predictions({"a": [1e4, 1e4], "b": [1e4, np.nan]}, task="regression")
    assert (ek.blend(pool_with()).predict(new) > 5e3).all()


def test_a_sampled_shapley_value_of_a_diverged_member_is_zero():
    pool = pool_with(c=Y + X[:, 0], d=Y + X[:, 1], diverged=1e8 * X[:, 2] * X[:, 3])
    table = ek.contributions(pool, "greedy", shapley=2)
    assert table.loc["diverged", ["shapley", "shapley_error"]].tolist() == [0, 0]
    expected = ek.contributions(pool[["a", "b", "c", "d"]], "greedy", shapley=2)["shapley"]
    np.testing.assert_allclose(table["shapley"][expected.index], expected)
