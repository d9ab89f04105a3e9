import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, nnls
from sklearn.metrics import make_scorer, mean_pinball_loss

import ensemblekit as ek
from ensemblekit._combiners.optimal_weights import NonNegativeLeastSquares, Simplex
from ensemblekit._combiners.solvers import chunking, logistic
from ensemblekit._combiners.solvers import simplex as simplex_solver
from ensemblekit._combiners.solvers.simplex import simplex_weights
from ensemblekit._combiners.voting import mean
from tests.support import noisy_predictions

SMOOTH = [(0, "rmse"), (0, "mae"), (2, "log_loss"), (3, "log_loss"), (2, "brier"), (3, "brier")]


def arrays(n_classes, absent=0.0):
    members, y = noisy_predictions(n_classes, rows=600, absent=absent)
    values = np.array(list(members.values()))
    present = ~np.isnan(values.reshape(4, 600, -1)[..., 0])
    rows = present.any(axis=0)
    return values[:, rows], y[rows], present[:, rows], np.random.default_rng(1).random(rows.sum())


@pytest.mark.parametrize("absent", [0.0, 0.3])
@pytest.mark.parametrize(("n_classes", "name"), SMOOTH)
def test_simplex_is_as_good_as_a_general_optimiser(monkeypatch, n_classes, name, absent):
    monkeypatch.setattr(chunking, "CHUNK_CELLS", 1)
    monkeypatch.setattr(simplex_solver, "WARM_START_ROWS", 100)
    values, y, present, rows = arrays(n_classes, absent)

    def loss(weights):
        return ek.Metric(name).loss(y, mean(values, weights, present), rows)

    total = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    general = minimize(loss, np.full(4, 0.25), method="SLSQP", bounds=[(1e-9, 1)] * 4, constraints=total, tol=1e-10)
    simplex = Simplex()
    simplex.fit(values.copy(), y, present, ek.Metric(name), rows)
    assert simplex.weights_.min() >= 0
    assert simplex.weights_.sum() == pytest.approx(1)
    assert loss(simplex.weights_) <= general.fun * (1 + 1e-4)


def test_shrinkage_adds_the_divergence_from_equal_weights():
    values, y, present, rows = arrays(3)

    def definition(logits):
        weights = logistic.softmax(logits)
        return ek.Metric("log_loss")(y, mean(values, weights), rows) + 0.05 * weights @ np.log(4 * weights)

    expected = logistic.softmax(minimize(definition, np.zeros(4)).x)
    assert_allclose(simplex_weights(values, y, present, rows, "log", 0.05), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["simplex", "nnls"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_opposite_errors_cancel_and_a_useless_member_is_dropped(name, offset):
    rng = np.random.default_rng(0)
    y, error = offset + rng.normal(size=200), rng.normal(size=200)
    members = {"a": y + error, "b": y - 3 * error, "wild": y + 1e4 * rng.normal(size=200)}
    blend = ek.blend(ek.Pool.from_predictions(members, y), name)
    assert_allclose(blend.weights, [0.75, 0.25, 0], atol=1e-5)


@pytest.mark.parametrize("name", ["simplex", "nnls"])
def test_duplicates_share_and_a_perfect_member_takes_all(name):
    members, y = noisy_predictions(0, 2)
    weights = ek.blend(ek.Pool.from_predictions(members | {"twin": members["m0"]}, y), name).weights
    assert weights["twin"] == pytest.approx(weights["m0"], abs=1e-4)
    assert ek.blend(ek.Pool.from_predictions(members | {"truth": y}, y), name).weights["truth"] == pytest.approx(1)


def test_simplex_follows_a_scorer():
    y = np.random.default_rng(0).normal(size=400)
    pool = ek.Pool.from_predictions({"low": np.full(400, -2.0), "high": np.full(400, 2.0)}, y)
    scorer = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    assert ek.blend(pool, "simplex", scorer).predict(pool).iloc[0] == pytest.approx(np.quantile(y, 0.9), abs=0.1)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_nnls_equals_scipy(monkeypatch, n_classes):
    monkeypatch.setattr(chunking, "CHUNK_CELLS", 1)
    values, y, present, rows = arrays(n_classes)
    roots, truth = np.repeat(rows**0.5, n_classes or 1), np.eye(3)[y] if n_classes else y
    expected = nnls((values.reshape(4, -1) * roots).T, truth.ravel() * roots)[0]
    for normalise, weights in [(False, expected), (True, expected / expected.sum())]:
        learner = NonNegativeLeastSquares(normalise)
        learner.fit(values.copy(), y, present, rows)
        assert_allclose(learner.weights_, weights, atol=1e-7)
        assert_allclose(learner.combine(values), np.tensordot(weights, values, 1), atol=1e-6)


@pytest.mark.parametrize("name", ["simplex", "nnls"])
def test_a_good_member_is_not_punished_for_being_absent(name):
    rng = np.random.default_rng(0)
    y = rng.normal(5, 1, 1000)
    good = np.where(rng.random(1000) < 0.7, np.nan, y + 0.1 * rng.normal(size=1000))
    pool = ek.Pool.from_predictions({"good": good, "poor": y + rng.normal(size=1000)}, y)
    assert ek.blend(pool, name).weights["good"] > 0.9
