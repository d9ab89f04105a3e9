import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import ensemblekit as ek


def draw(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    logits = 1.5 * rng.normal(size=n_rows)
    y = (rng.random(n_rows) < expit(logits)).astype(int)
    return {f"m{number}": expit(logits + rng.normal(size=n_rows)) for number in range(6)}, y


def repeated(predictions, y, rows, **options):
    return ek.Pool.from_predictions({name: values[rows] for name, values in predictions.items()}, y[rows], **options)


@pytest.mark.parametrize(
    "convert",
    [
        lambda proba: proba,
        lambda proba: proba.round(6),
        lambda proba: proba.astype(np.float32),
        lambda proba: softmax(np.outer(proba, [1, -1]), axis=1),
        lambda proba: np.where(proba % 0.01 < 0.001, np.nan, proba),
    ],
    ids=["exact", "rounded", "float32", "columns", "absent"],
)
def test_copies_become_groups(convert):
    predictions, y = draw(100)
    predictions = {name: convert(values) for name, values in predictions.items()} | {"sure": np.full(100, 0.5)}
    rows = np.tile(np.arange(100), 3)
    np.testing.assert_array_equal(repeated(predictions, y, rows).groups, rows)


def test_numbers_are_compared_too_and_folds_that_split_copies_are_obeyed():
    predictions, y = draw(100)
    y = y + predictions.pop("m0")
    rows = np.tile(np.arange(100), 2)
    np.testing.assert_array_equal(repeated(predictions, y, rows, folds=rows % 5).groups, rows)
    assert repeated(predictions, y, rows, folds=np.repeat([0, 1], 100)).groups is None


@pytest.mark.parametrize("digits", [0, 1, 2, 4])
def test_coarse_predictions_that_repeat_by_chance_are_no_copies(digits):
    predictions, y = draw(5000)
    pool = ek.Pool.from_predictions({name: values.round(digits) for name, values in predictions.items()}, y)
    assert pool.groups is None


def test_rows_that_members_cannot_tell_apart_are_no_copies_if_their_targets_differ():
    predictions, _ = draw(300)
    rng = np.random.default_rng(1)
    rows = rng.integers(300, size=1500)
    y = (rng.random(1500) < predictions["m0"][rows]).astype(int)
    assert ek.Pool.from_predictions({name: values[rows] for name, values in predictions.items()}, y).groups is None


def test_auto_neither_learns_copies_by_heart_nor_is_flattered_by_them():
    pool = repeated(*draw(200), np.repeat(np.arange(200), 10))
    new_predictions, new_y = draw(5000, seed=1)
    new = ek.Pool.from_predictions(new_predictions, new_y)
    losses = {name: log_loss(new_y, ek.blend(pool, name).predict_proba(new)) for name in ("auto", "mean")}
    assert losses["auto"] < losses["mean"] + 0.02
    scores = ek.compare(pool, ["auto", "mean"])["score"]
    assert scores["auto"] > scores["mean"] - 0.02


def test_copies_are_found_where_no_member_has_enough_digits_alone():
    predictions, y = draw(1000)
    rows = np.tile(np.arange(1000), 2)
    rounded = {name: values.round(3) for name, values in predictions.items()}
    np.testing.assert_array_equal(repeated(rounded, y, rows).groups, rows)


def test_folds_that_split_copies_are_named_by_the_pool_and_by_compare():
    rng = np.random.default_rng(0)
    rows = np.tile(np.arange(100), 2)
    X = rng.normal(size=(100, 3))[rows]
    y = X.sum(axis=1)
    fitted = ek.cross_fit({"linear": Ridge()}, X, y, cv=KFold(5))
    given = ek.Pool.from_predictions({"a": y + rng.normal(size=200)}, y, X=X, folds=np.arange(200) // 40)
    for pool in (fitted, given):
        assert "copies in other folds" in " ".join(repr(pool).split())
        assert "copies in other folds" in " ".join(ek.compare(pool, ["mean"]).attrs["notes"])
    assert "other folds" not in " ".join(ek.compare(ek.cross_fit({"linear": Ridge()}, X, y), ["mean"]).attrs["notes"])
