import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import TimeSeriesSplit

import ensemblekit as ek
from ensemblekit._combiners import protocol
from tests.support import data, members, noisy_pool, noisy_predictions


def part(predictions, rows, y=None, **options):
    cut = {name: values[rows] for name, values in predictions.items()}
    return ek.Pool.from_predictions(cut, None if y is None else y[rows], **options)


def held_out(predictions, y, **options):
    return ek.blend(ek.Pool.from_predictions(predictions, y, **options), "online", half_life=10)._column()[0]


def test_the_weights_are_the_definition():
    pool = noisy_pool(0, rows=40, ordered=True)
    errors, memory = (pool._predictions.supports() - pool._target) ** 2, 0.5 ** (np.arange(40)[::-1] / 7)
    losses = errors @ memory + np.average(errors.mean(axis=0), weights=memory)
    expected = np.exp(-3 * losses / losses.min())
    assert_allclose(ek.blend(pool, "online", half_life=7, rate=3).weights, expected / expected.sum())


@pytest.mark.parametrize("n_classes", [0, 3])
def test_each_row_is_predicted_from_all_rows_before_it(n_classes, monkeypatch):
    monkeypatch.setattr(protocol, "CHUNK_CELLS", 0)
    monkeypatch.setattr(protocol, "MIN_CHUNK_ROWS", 4)
    predictions, y = noisy_predictions(n_classes, 6, 100, absent=0.2)
    weights = 1 + np.arange(100) % 3
    column = held_out(predictions, y, ordered=True, sample_weight=weights)
    assert np.isnan(column[:10]).all()
    for row in (10, 11, 15, 58, 99):
        past = ek.blend(
            part(predictions, slice(row), y, ordered=True, sample_weight=weights[:row]), "online", half_life=10
        )
        assert_allclose(past._column(part(predictions, [row]))[0][0], column[row])


@pytest.mark.parametrize(
    ("options", "first_to_know"),
    [
        ({"ordered": True}, 56),
        ({"ordered": True, "groups": np.arange(100) // 10}, 60),
        ({"ordered": True, "folds": np.repeat([1, 0, 2, 3, 4], 20)}, 60),  # positions do not tell the time
    ],
)
def test_a_truth_reaches_only_later_rows(options, first_to_know):
    predictions, y = noisy_predictions(0, rows=100)
    before, after = (held_out(predictions, truth, **options) for truth in (y, y + 9 * (np.arange(100) == 55)))
    assert np.flatnonzero(np.abs(before - after) > 0)[0] == first_to_know


@pytest.mark.parametrize(("gap", "first_to_know"), [(0, 96), (5, 120)])
def test_the_members_gap_is_kept(gap, first_to_know):
    X, y = data(0)
    cv = TimeSeriesSplit(4, gap=gap)
    pools = (ek.cross_fit(members(0), X, truth, cv=cv) for truth in (y, y + 500 * (np.arange(150) == 95)))
    before, after = (ek.blend(pool, "online").predict() for pool in pools)
    assert np.flatnonzero(np.abs(before - after) > 0)[0] == first_to_know


def test_without_time_order_no_row_hears_of_its_fold_or_of_positions():
    predictions, y = noisy_predictions(0, rows=100)
    folds = np.arange(100) % 5
    before = held_out(predictions, y, folds=folds)
    assert_allclose(held_out(predictions, y + 9 * (folds == 2), folds=folds)[folds == 2], before[folds == 2])
    assert_allclose(held_out({n: p[::-1] for n, p in predictions.items()}, y[::-1], folds=folds[::-1])[::-1], before)


def test_it_follows_a_change_that_fixed_weights_miss():
    rng, early = np.random.default_rng(0), np.arange(2000) // 500 % 2 == 0
    y = rng.normal(size=2000)
    predictions = {
        n: y + rng.normal(size=2000) * np.where(good, 0.2, 2) for n, good in {"a": early, "b": ~early}.items()
    }
    pool = ek.Pool.from_predictions(predictions, y, ordered=True)
    scores = ek.compare(pool, [ek.Combiner("online", half_life=10), "score_weighted"])["score"]
    assert scores["online"] < 0.5 * scores["score_weighted"]


@pytest.mark.parametrize("n_classes", [0, 3])
def test_updates_equal_one_fit_and_leave_the_old_blend(n_classes):
    predictions, y = noisy_predictions(n_classes, absent=0.2)
    first = ek.blend(part(predictions, slice(100), y, ordered=True), "online")
    weights = first.weights
    last = first.update(part(predictions, slice(100, 299), y)).update(part(predictions, [299]), y[299:])
    assert_allclose(last.weights, ek.blend(part(predictions, slice(None), y, ordered=True), "online").weights)
    assert first.weights.equals(weights)


def test_a_member_may_join():
    predictions, y = noisy_predictions(0)
    first = ek.blend(part(predictions, slice(100), y, ordered=True), "online")
    predictions = {"late": np.where(np.arange(300) < 100, np.nan, y + 0.01)} | predictions
    grown = first.update(part(predictions, slice(100, 300), y))
    whole = ek.blend(pool := part(predictions, slice(None), y, ordered=True), "online")
    assert grown.weights["late"] > 0.99
    assert_allclose(grown.predict(pool), whole.predict(pool))
    assert_allclose(grown.predict(), first.predict())
    assert "late" not in first.pool


def test_an_update_from_features_and_labels():
    X, y = data()
    y = np.array(["no", "yes"])[y]
    blend = ek.blend(ek.cross_fit(members(), X[:100], y[:100]), "online", half_life=5)
    updated = blend.update(X[100:], y[100:])
    assert not np.allclose(updated.weights, blend.weights)
    shuffled = pd.Series(y[100:]).sample(frac=1, random_state=0)
    assert_allclose(blend.update(blend._member_predictions(X[100:]), shuffled).weights, updated.weights)


@pytest.mark.parametrize(
    ("y", "message"),
    [(None, "needs the truth"), ([0, 1], "2 rows"), ([0, 1, 7], "not among the classes"), ([0, 1, np.nan], "NaN")],
)
def test_bad_updates(y, message):
    predictions, _ = noisy_predictions(rows=3)
    with pytest.raises(ValueError, match=message):
        ek.blend(noisy_pool(), "online").update(ek.Pool.from_predictions(predictions), y)


def test_other_combiners_keep_their_weights():
    predictions, y = noisy_predictions(0)
    blend = ek.blend(part(predictions, slice(100), y), "greedy")
    assert blend.update(part(predictions, slice(100, 300), y)).weights.equals(blend.weights)


@pytest.mark.parametrize("n_wild", [1, 300])
@pytest.mark.parametrize("scale", [1e4, 1e200])
def test_a_wild_member_does_not_level_the_others(scale, n_wild):
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    spreads = {"good": 0.2, "fair": 0.6, "poor": 1, "wild": np.where(np.arange(300) >= 300 - n_wild, scale, 1)}
    predictions = {name: y + spread * rng.normal(size=300) for name, spread in spreads.items()}
    first = ek.blend(part(predictions, slice(100), y, ordered=True), "online")
    weights = first.update(part(predictions, slice(100, 300), y)).weights
    assert weights["good"] > 0.99
    assert weights["wild"] == 0
