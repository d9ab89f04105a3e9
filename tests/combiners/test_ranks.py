import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import rankdata

import ensemblekit as ek
from tests.support import noisy_pool, noisy_predictions

NARROW, WIDE = [0.35000056, 0.35000002, 0.35000098, 0.35000111], [0.57, 0.04, 0.99, 0.96]


def binary(**members):
    return ek.Pool.from_predictions(members, task="classification")


def test_the_worked_example():
    assert_allclose(ek.combiners["rank_mean"](np.array([NARROW])), [1 / 3, 0, 2 / 3, 1])
    assert_allclose(ek.blend(binary(a=NARROW, b=WIDE), "rank_mean").predict_proba()[1], [1 / 3, 0, 5 / 6, 5 / 6])


@given(seed=st.integers(0, 99), n_classes=st.sampled_from([0, 2, 3]), absent=st.sampled_from([0, 0.3]))
def test_own_rows_and_new_rows_have_scipys_ranks(seed, n_classes, absent):
    predictions, _ = noisy_predictions(n_classes, 3, 15, absent, seed)
    predictions["full"] = noisy_predictions(n_classes, 1, 15, 0, seed + 1)[0]["m0"]
    predictions = {name: np.concatenate([values, values[:5]]) for name, values in predictions.items()}  # ties
    values = np.array(list(predictions.values()))
    ranks = (rankdata(values, axis=1, nan_policy="omit") - 1) / ((~np.isnan(values)).sum(axis=1, keepdims=True) - 1)
    blend = ek.blend(ek.Pool.from_predictions(predictions), "rank_mean")
    for rows in (None, ek.Pool.from_predictions(predictions)):
        assert_allclose(blend._column(rows)[0], np.nanmean(ranks, axis=0), atol=1e-12)


def test_a_new_row_is_ranked_against_the_pool():
    blend = ek.blend(binary(a=[0.2, 0.4, 0.8]), "rank_mean")
    batch = blend.predict_proba(binary(a=[0.1, 0.3, 0.4, 0.7, 0.9]))[1]
    assert_allclose(batch, [0, 0.25, 0.5, 0.875, 1])
    assert blend.predict_proba(binary(a=[0.7]))[1][0] == batch[3]


@pytest.mark.parametrize("values", [[0.3], [0.3, 0.3, 0.3]])
def test_one_row_or_a_constant_member_ranks_in_the_middle(values):
    assert (ek.blend(binary(a=values), "rank_mean").predict_proba() == 0.5).all(axis=None)


def test_a_rare_class_stays_rare():
    chances = np.linspace(0.01, 0.95, 400) ** 8
    labels = ek.blend(binary(a=chances, b=chances), "rank_mean").predict()
    assert labels.tolist() == (chances > 0.5).tolist()


def test_rows_without_weight_are_ranked_against_the_others():
    pool = ek.Pool.from_predictions({"a": [0.2, 0.3, 0.6]}, task="classification", sample_weight=[1, 0, 1])
    assert_allclose(ek.blend(pool, "rank_mean").predict_proba()[1], [0, 0.25, 1])


def test_scores_are_not_probabilities():
    with pytest.raises(ValueError, match="log_loss does not apply"):
        ek.blend(noisy_pool(), "rank_mean", metric="log_loss")
