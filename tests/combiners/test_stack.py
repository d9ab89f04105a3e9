import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

import ensemblekit as ek
from ensemblekit._combiners import stack
from ensemblekit._combiners.solvers import chunking
from ensemblekit._combiners.stack import SMOOTHING, Stack
from tests.support import noisy_pool, noisy_predictions


@pytest.mark.parametrize("offset", [0, 1e9])
def test_numbers_get_ridge_regression_around_the_plain_mean(monkeypatch, offset):
    monkeypatch.setattr(chunking, "CHUNK_CELLS", 1)
    members, y = noisy_predictions(0, rows=700)
    X, weights = np.array(list(members.values())).T, np.resize([0.5, 1.5], 700)
    residuals = y - X.mean(axis=1)
    alpha = 40 * np.cov(residuals, aweights=weights, ddof=0)
    ridge = Ridge(float(alpha)).fit(X, residuals, weights)
    stack = Stack(alpha=40)
    stack.fit(X.T + offset, y + offset, 1000 * weights)
    assert_allclose(stack.weights_, 1 / 4 + ridge.coef_, atol=1e-6)
    assert_allclose(stack.combine(X.T + offset) - offset, X.mean(axis=1) + ridge.predict(X), atol=1e-5)


def test_two_classes_get_logistic_regression_on_the_log_odds():
    members, y = noisy_predictions(2)
    supports, weights = np.array(list(members.values())), np.resize([1.0, 3.0], len(y))
    odds = np.diff(np.log(supports + SMOOTHING))[..., 0].T
    model = LogisticRegression(tol=1e-9).fit(odds, y, 1e9 * weights)
    stack = Stack(alpha=0)
    stack.fit(supports.copy(), y, weights)
    assert_allclose(stack.combine(supports), model.predict_proba(odds), atol=1e-4)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_strong_shrinkage_gives_equal_weights(n_classes):
    assert_allclose(ek.blend(noisy_pool(n_classes), "stack", alpha=1e9).weights, 0.25, atol=1e-5)


@pytest.mark.parametrize("alpha", [0, 1])
def test_duplicates_share_their_weight(alpha):
    members, y = noisy_predictions(0, 2)
    weights = ek.blend(ek.Pool.from_predictions(members | {"twin": members["m0"]}, y), "stack", alpha=alpha).weights
    assert weights["twin"] == pytest.approx(weights["m0"], abs=1e-4)


def test_negative_shrinkage_is_refused():
    with pytest.raises(ValueError, match="alpha must be 0 or more"):
        ek.blend(noisy_pool(), "stack", alpha=-1)


def test_a_sample_of_a_large_pool_gives_nearly_the_same_stack(monkeypatch):
    pool = noisy_pool(3, rows=12_000, sample_weight=np.tile([1.0, 5.0], 6000))
    whole = ek.blend(pool, "stack").weights
    monkeypatch.setattr(stack, "MAX_CELLS", 1)
    monkeypatch.setattr(stack, "MIN_SAMPLE_ROWS", 5000)
    sampled = ek.blend(pool, "stack").weights
    assert 0 < (sampled / whole - 1).abs().max() < 0.1
