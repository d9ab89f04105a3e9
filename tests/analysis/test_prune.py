import numpy as np
import pytest

import ensemblekit as ek
from tests.support import data, members, noisy_pool, noisy_predictions


def test_the_mean_by_hand():
    y = np.random.default_rng(0).normal(size=50)
    pool = ek.Pool.from_predictions({"far": y + 7, "under": y - 2, "over": y + 1}, y)
    table = ek.prune(pool, "mean", seconds={"far": 4, "under": 2, "over": 1})
    assert table["added"].tolist() == table.attrs["order"] == ["over", "under", "far"]
    np.testing.assert_allclose(table[["score", "gain", "seconds"]], [[1, -0.5, 1], [0.5, 0, 3], [2, -1.5, 7]])
    assert table["chosen"].tolist() == [False, True, False]
    assert table.attrs["keep"] == ["over", "under"]


def test_the_order_is_held_out_too():
    """The best few of 60 coin flippers look skilled only on the rows that chose them."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    pool = ek.Pool.from_predictions({f"m{number}": rng.random(200) for number in range(60)}, y)
    table = ek.prune(pool, "mean", "roc_auc")
    flattered = ek.compare(pool[table.attrs["order"][:6]], "mean", "roc_auc").loc["mean", "score"]
    assert table.loc[6, "score"] < 0.58 < 0.66 < flattered
    assert sorted(table.attrs["order"]) == sorted(pool.names)
    assert table.index[-1] == 60


@pytest.mark.parametrize(("n_classes", "metric"), [(0, None), (2, "f1"), (3, None)])
def test_the_choice_is_the_smallest_within_a_standard_error(n_classes, metric):
    pool = noisy_pool(n_classes, 7, absent=0.1, sample_weight=np.linspace(1, 2, 300))
    table = ek.prune(pool, "greedy", metric)
    assert table["chosen"].idxmax() == table.query("-gain <= standard_error").index[0] == len(table.attrs["keep"])
    assert table["score"].iloc[-1] == pytest.approx(ek.compare(pool, "greedy", metric).loc["greedy", "score"])


@pytest.mark.parametrize("n_classes", [0, 3])
def test_a_rarely_present_member_does_not_come_first(n_classes):
    predictions, y = noisy_predictions(n_classes, 4)
    predictions = {
        name: values.argmax(axis=1) * 1.0 if n_classes else y + (values - y) / 2 for name, values in predictions.items()
    }
    predictions["rare"] = np.where(np.arange(300) < 10, y, np.nan)
    pool = ek.Pool.from_predictions(predictions, y, task="classification" if n_classes else "regression")
    assert ek.prune(pool, "greedy").attrs["order"][0] == "m0"


def test_times_are_measured_where_there_are_models():
    assert (np.diff([0, *ek.prune(ek.cross_fit(members(), *data()), "mean")["seconds"]]) > 0).all()
    assert ek.prune(noisy_pool(), "mean")["seconds"].isna().all()


@pytest.mark.parametrize(("seconds", "message"), [({"m9": 1}, "seconds names 'm9'"), ({"m0": -1}, "'m0' are negative")])
def test_bad_times_are_named(seconds, message):
    with pytest.raises(ValueError, match=message):
        ek.prune(noisy_pool(), seconds=seconds)


def test_it_needs_rows_to_hold_out():
    with pytest.raises(ValueError, match="to order the members"):
        ek.prune(noisy_pool(0, rows=1), "mean")


def test_it_needs_the_truth():
    with pytest.raises(ValueError, match="prune needs the truth"):
        ek.prune(ek.Pool.from_predictions(noisy_predictions()[0]))
