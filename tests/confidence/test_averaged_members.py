"""Means of fold models agree more than the held-out predictions did, but err as much."""

import numpy as np
import pytest
from sklearn.tree import ExtraTreeRegressor

import ensemblekit as ek


def rows(n_rows, member_noise, seed, **options):
    rng = np.random.default_rng(seed)
    size = np.exp(rng.normal(0, 0.6, n_rows))
    signal = rng.normal(size=n_rows)
    members = {f"m{number}": signal + member_noise * size * rng.normal(size=n_rows) for number in range(12)}
    return ek.Pool.from_predictions(members, signal + size * rng.normal(size=n_rows), **options)


def test_intervals_cover_rows_on_which_the_members_agree_more_also_after_saving(tmp_path):
    ek.save(ek.blend(rows(2000, 0.5, seed=0), "mean"), tmp_path / "blend.ek")
    table = ek.confidence(ek.load(tmp_path / "blend.ek"), rows(3000, 0.25, seed=1))
    assert table["covered"].mean() == pytest.approx(0.9, abs=0.025)
    assert "agree more" in table.attrs["notes"][0]


@pytest.mark.parametrize(("member_noise", "ordered"), [(0.5, False), (1, False), (0.25, True)])
def test_other_rows_get_the_same_answer_alone_as_together(member_noise, ordered):
    blend = ek.blend(rows(2000, 0.5, seed=0, ordered=ordered), "mean")
    new = rows(3000, member_noise, seed=1)
    alone = ek.Pool.from_predictions(new.to_frame()[:1], task="regression")
    assert ek.confidence(blend, new)["high"].iloc[0] == pytest.approx(ek.confidence(blend, alone)["high"].iloc[0])


def test_the_test_rows_of_a_pool_are_covered():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(4000, 2))
    y = np.exp(3 * X[:, 0]) * rng.normal(size=4000)
    members = {f"tree{seed}": ExtraTreeRegressor(min_samples_leaf=5, random_state=seed) for seed in range(10)}
    pool = ek.cross_fit(members, X[:1500], y[:1500], test=(X[1500:], y[1500:]))
    for blend, new in ((ek.blend(pool, "mean"), pool.test), (ek.blend(pool, "mean", refit=False), X[1500:])):
        assert ek.confidence(blend, new, y=y[1500:])["covered"].mean() == pytest.approx(0.9, abs=0.03)
