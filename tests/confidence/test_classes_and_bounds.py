import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import ensemblekit as ek


def rare_pool(n_rows, seed, absent=0.0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.06).astype(int)
    members = {name: expit(y + rng.normal(size=n_rows) - 3.2) for name in "ab"}
    members["b"][rng.random(n_rows) < absent] = np.nan
    return ek.Pool.from_predictions(members, y)


@pytest.mark.parametrize("absent", [0, 0.1])
def test_each_class_is_covered_by_default(absent):
    blend, new = ek.blend(rare_pool(4000, 0, absent), "mean"), rare_pool(30_000, 1, absent)
    covered = ek.confidence(blend, new).groupby("truth")["covered"].mean()
    np.testing.assert_allclose(covered.astype(float), 0.9, atol=0.04)
    assert ek.confidence(blend, new, by_class=False).groupby("truth")["covered"].mean()[1] < 0.2


def test_a_class_with_too_few_rows_shares_the_threshold_of_all():
    blend, new = ek.blend(rare_pool(80, 0), "mean"), rare_pool(500, 1)
    assert blend.pool.y.sum() < 9
    default, overall = (ek.confidence(blend, new, by_class=by_class)["set"] for by_class in (None, False))
    assert [1 in labels for labels in default] == [1 in labels for labels in overall]


def test_sets_of_an_ordered_target_have_no_holes():
    rng = np.random.default_rng(0)
    grades = ["poor", "fair", "good", "great"]
    codes = rng.integers(4, size=600)
    proba = {
        name: pd.DataFrame(softmax(np.eye(4)[codes] + rng.normal(size=(600, 4)), 1), columns=grades) for name in "ab"
    }

    def holes(ordered):
        y = pd.Series(pd.Categorical.from_codes(codes, grades, ordered=ordered))
        sets = ek.confidence(ek.blend(ek.Pool.from_predictions(proba, y), "mean"))["set"]
        return sum(np.ptp([grades.index(grade) for grade in labels]) >= len(labels) for labels in sets if labels)

    assert holes(ordered=True) == 0 < holes(ordered=False)


def intervals(draw):
    def pool(seed):
        rng = np.random.default_rng(seed)
        mean, y = draw(rng, 5000)
        members = {name: mean + rng.normal(0, 0.02, len(y)) for name in "ab"}
        return ek.Pool.from_predictions(members, y, task="regression")

    return ek.confidence(ek.blend(pool(0), "mean"), pool(1))


def test_intervals_stay_within_the_targets_bounds():
    counts = intervals(lambda rng, n: (np.full(n, 0.7), rng.poisson(0.7, n).astype(float)))
    losses = intervals(lambda rng, n: (np.full(n, -0.7), -rng.poisson(0.7, n).astype(float)))
    shares = intervals(lambda rng, n: (np.full(n, 0.5), rng.beta(0.1, 0.1, n)))
    assert counts["low"].min() == losses["high"].max() == shares["low"].min() == 0 and shares["high"].max() == 1
    assert min(table["covered"].mean() for table in (counts, losses, shares)) > 0.88


def test_intervals_follow_the_skew():
    table = intervals(lambda rng, n: (np.zeros(n), rng.exponential(size=n) - 1))
    assert table["covered"].mean() == pytest.approx(0.9, abs=0.015)
    assert table["high"].mean() > -1.4 * table["low"].mean()
