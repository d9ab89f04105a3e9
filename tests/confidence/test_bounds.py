"""The conformal quantile, the error bound, the effective rows and the calibrator's fit, against their definitions."""

from fractions import Fraction
from math import ceil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LogisticRegression

from ensemblekit._confidence.conformal import ScoreQuantiles
from ensemblekit._confidence.correctness_model import PENALTY, logistic_coefficients
from ensemblekit._confidence.risk_curve import ALPHA, RiskCurve, rate_upper_bound
from ensemblekit._confidence.sample_size import effective_sample_size

RESIDUALS = np.array(
    [51, 95, 14, 95, 31, 42, 83, 41, 55, 3, 75, 54, 33, 79, 30, 45, 13, 40, 20, 26, 75, 28, 49, 98, 96]
)


def conformal_quantile(scores, coverage, weights, clusters=None):
    return ScoreQuantiles.fit(scores, weights, clusters).quantile(coverage)


@pytest.mark.parametrize(("coverage", "reach"), [(0.5, 0.45), (0.8, 0.83), (0.9, 0.96), (0.95, 0.98), (0.97, np.inf)])
def test_the_quantile_is_that_of_crepes(coverage, reach):
    """The values are from ConformalRegressor.predict_int of crepes 0.9.1."""
    assert conformal_quantile(RESIDUALS / 100, coverage, np.ones(25)) == reach


@given(st.lists(st.integers(0, 30), min_size=1, max_size=120), st.integers(1, 99), st.sampled_from([0.1, 1, 7]))
def test_the_quantile_is_an_order_statistic_whatever_the_unit_of_weight(scores, percent, weight):
    rank = ceil((len(scores) + 1) * Fraction(percent, 100))
    found = conformal_quantile(np.array(scores, float), percent / 100, np.full(len(scores), weight))
    assert found == [*sorted(scores), np.inf][rank - 1]


@pytest.mark.parametrize(("rows", "coverage"), [(9, 0.9), (19, 0.95), (99, 0.99), (4, 0.8)])
def test_the_fewest_rows_that_give_a_finite_quantile(rows, coverage):
    assert conformal_quantile(np.arange(rows), coverage, np.ones(rows)) == rows - 1
    assert conformal_quantile(np.arange(rows - 1), coverage, np.ones(rows - 1)) == np.inf


def test_weight_moves_the_quantile():
    weights = np.repeat([9.0, 1.0], 500)
    assert conformal_quantile(np.arange(1000.0), 0.45, weights) == 250


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.999])
def test_of_many_scores_the_quantile_is_rounded_up_slightly(coverage):
    above = 99_999 - conformal_quantile(np.arange(100_000.0), coverage, np.ones(100_000))
    exact = 100_000 - ceil(100_001 * coverage)
    assert 0.98 * exact <= above <= exact


def test_copies_within_groups_add_nothing():
    copies, groups = np.repeat(np.arange(8.0), 50), np.repeat(np.arange(8), 50)
    assert conformal_quantile(copies, 0.9, np.ones(400)) == 7
    assert conformal_quantile(copies, 0.9, np.ones(400), groups) == np.inf


def test_groups_of_independent_rows_cost_little():
    values = np.random.default_rng(0).normal(size=2000)
    assert 1500 < effective_sample_size(values, np.ones(2000), np.arange(2000) // 10) <= 2000


@pytest.mark.parametrize(("wrong", "rows"), [(0, 20), (3, 50), (49, 50), (50, 50)])
def test_the_bound_is_clopper_and_pearsons(wrong, rows):
    expected = stats.binomtest(wrong, rows, alternative="less").proportion_ci(0.9).high
    assert rate_upper_bound(np.array([wrong / rows]), np.array([rows]), 0.1) == pytest.approx([expected])


@given(st.integers(0, 100), st.sampled_from([0.05, 0.1, 0.2]))
def test_the_curve_is_a_sequence_of_binomial_tests(seed, limit):
    rng = np.random.default_rng(seed)
    certainty = np.linspace(1, 0, 400)
    errors = (rng.random(400) < 0.4 * (1 - certainty) ** 2) * 1.0
    alpha, answered = 0, 0
    for size in range(4, 401, 4):
        alpha += ALPHA * (size in (16, 60, 200, 400))
        if alpha and stats.binom.cdf(errors[:size].sum(), size, limit) <= alpha:
            answered = size
        else:
            alpha = 0
    curve = RiskCurve.fit(certainty, errors, np.ones(400), None, "error rate")
    assert (curve.risk(certainty) <= limit).sum() == answered


@given(st.integers(0, 100), st.sampled_from([0, 1, 1000]), st.sampled_from([None, 0.1, 5]))
def test_the_calibrators_fit_is_scikit_learns_from_any_start(seed, strength, distance):
    rng = np.random.default_rng(seed)
    design, counts = np.vstack([np.ones(200), rng.normal(size=(4, 200))]), rng.uniform(0.1, 3, 200)
    right = 1 + strength * design[1] + rng.logistic(size=200) > 0
    model = LogisticRegression(C=1 / PENALTY, solver="newton-cholesky", tol=1e-10).fit(design[1:].T, right, counts)
    slopes = logistic_coefficients(design, right, counts, distance and distance * rng.normal(size=5))
    assert slopes == pytest.approx([*model.intercept_, *model.coef_[0]], abs=1e-5)


def test_one_confident_mistake_does_not_silence_the_rest():
    certainty, errors = np.linspace(1, 0, 1000), np.append(1.0, np.zeros(999))
    assert (RiskCurve.fit(certainty, errors, np.ones(1000), None, "error rate").risk(certainty) < 0.01).all()
