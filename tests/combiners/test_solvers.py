import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special
from scipy.optimize import minimize

from ensemblekit._combiners.solvers import chunking, least_squares, logistic, subsampling


@given(st.integers(0, 999), st.integers(0, 5))
def test_bounded_quadratic_meets_the_optimality_conditions(seed, n_free):
    rng = np.random.default_rng(seed)
    design, vector = rng.normal(size=(12, 5)), rng.normal(size=5)
    solution = least_squares.solve_nonnegative(design.T @ design, vector, n_free)
    gradient = design.T @ design @ solution - vector
    at_bound = (np.arange(5) >= n_free) & (solution == 0)
    assert (solution[n_free:] >= 0).all()
    assert (gradient[at_bound] > 0).all()
    assert_allclose(gradient[~at_bound], 0, atol=1e-7)


def test_rows_are_drawn_in_proportion_to_their_weights():
    rows, counts = subsampling.systematic_sample(np.array([1.0, 0, 3, 2]), 12)
    assert (rows.tolist(), counts.tolist()) == ([0, 2, 3], [2, 6, 4])


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("cells", [300, 10**6], ids=["Hessian and start from a sample", "all rows"])
def test_logistic_fit_is_the_minimum_of_its_definition(monkeypatch, nonnegative, cells):
    monkeypatch.setattr(logistic, "HESSIAN_SAMPLE_CELLS", cells)
    monkeypatch.setattr(logistic, "WARM_START_CELLS", cells)
    rng = np.random.default_rng(0)
    features, weights, prior = rng.normal(size=(3, 600, 3)), rng.random(600), np.array([1.0, 0, 0])
    y = (2 * features[0] - features[1] + [1, 0, 0] + rng.gumbel(size=(600, 3))).argmax(axis=1)

    def definition(theta):
        logs = special.log_softmax(np.tensordot(theta[:3], features, 1) + theta[3:], axis=1)
        return -weights @ logs[np.arange(600), y] + np.sum((theta[:3] - prior) ** 2) + 2.5 * np.sum(theta[3:] ** 2)

    bounds = [(0 if nonnegative else None, None)] * 3 + [(None, None)] * 3
    found = logistic.fit_logistic(
        features.transpose(0, 2, 1), y, weights, prior, 2.0, 5.0, nonnegative, tolerance=1e-10
    )
    assert_allclose(np.concatenate(found), minimize(definition, np.zeros(6), bounds=bounds).x, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_curvature_in_chunks_is_the_hessian_of_the_log_loss(monkeypatch, n_classes):
    monkeypatch.setattr(logistic, "HESSIAN_CHUNK_CELLS", 1)
    rng = np.random.default_rng(0)
    features, weights = rng.normal(size=(4, 70, n_classes)), rng.random(70)
    proba = rng.dirichlet(np.ones(n_classes), 70)
    design = np.concatenate([np.eye(n_classes)[:, None].repeat(70, axis=1), features])
    covariances = proba[:, :, None] * (np.eye(n_classes) - proba[:, None])
    expected = np.einsum("frc,rcd,grd,r->fg", design, covariances, design, weights)
    assert_allclose(logistic.log_loss_hessian(features.transpose(0, 2, 1), proba.T, weights), expected)


def test_a_gram_matrix_in_halves_is_the_whole(monkeypatch):
    monkeypatch.setattr(chunking, "MAX_GRAM_CELLS", 20)
    rng = np.random.default_rng(0)
    values, weights = rng.normal(size=(3, 41, 2)), rng.random(41)
    assert_allclose(chunking.gram(values, weights), np.einsum("mrc,nrc,r->mn", values, values, weights))
