"""Leaving out by one Newton step, against fits that really lack the rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error

import ensemblekit as ek
from ensemblekit._combiners.auto import layers
from ensemblekit._combiners.solvers.leave_one_out import LeaveOneOut
from ensemblekit._combiners.solvers.logistic import CrossEntropy, fit_logistic
from ensemblekit._combiners.solvers.simplex import left_out_weights, simplex_weights
from ensemblekit._combiners.voting import mean, mean_by_row
from tests.support import noisy_pool, noisy_predictions

ROWS = 120
GROUPS = {"rows": None, "pairs": np.arange(ROWS) // 2}


def refitted(predict, groups):
    """For each row, on the last axis, `predict(kept)` from a fit that lacks its group."""
    groups = np.arange(ROWS) if groups is None else groups
    return np.concatenate([predict(groups != group)[..., groups == group] for group in np.unique(groups)], axis=-1)


def relative_error(shifts, true_shifts):
    return np.linalg.norm(shifts - true_shifts) / np.linalg.norm(true_shifts)


def centred(logits):
    return logits - logits.mean(axis=0)


def ridge(features, y, weights):
    hessian = features * weights @ features.T + 2 * np.eye(len(features))
    return hessian, np.linalg.solve(hessian, features @ (weights * y)) @ features


def test_a_ridge_regression_gets_the_left_out_predictions_of_scikit_learn():
    rng = np.random.default_rng(0)
    features, y, weights = rng.normal(size=(10, ROWS)), rng.normal(size=ROWS), np.ones(ROWS)
    hessian, fitted = ridge(features, y, weights)
    shifts = LeaveOneOut(None).of_ridge(features, hessian, weights, y - fitted)
    peer = RidgeCV([2.0], fit_intercept=False, store_cv_results=True).fit(features.T, y)
    assert_allclose((y - fitted - shifts) ** 2, peer.cv_results_[:, 0])


def test_weighted_copies_of_a_row_are_left_out_together_and_exactly():
    rng = np.random.default_rng(0)
    features, y = rng.normal(size=(10, ROWS // 2)).repeat(2, axis=1), rng.normal(size=ROWS // 2).repeat(2)
    weights = rng.random(ROWS) + 0.5
    hessian, fitted = ridge(features, y, weights)
    shifts = LeaveOneOut(GROUPS["pairs"]).of_ridge(features, hessian, weights, y - fitted)
    assert_allclose(fitted + shifts, refitted(lambda kept: ridge(features, y, weights * kept)[1], GROUPS["pairs"]))


@pytest.mark.parametrize("groups", GROUPS.values(), ids=GROUPS)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_logistic_step_lands_near_the_refit(n_classes, groups):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(6, n_classes, ROWS))
    y = (features[0] + rng.gumbel(size=(n_classes, ROWS))).argmax(axis=0)

    def logits(kept):
        coefficients, intercepts = fit_logistic(features, y, 1.0 * kept, np.zeros(6), 2.0, 2.0, tolerance=1e-10)
        return np.tensordot(coefficients, features, 1) + intercepts[:, None]

    fitted = logits(np.ones(ROWS, bool))
    loss = CrossEntropy(y, np.ones(ROWS), n_classes)
    shifts = LeaveOneOut(groups).of_logistic(features, np.full(n_classes + 6, 2.0), loss, fitted)
    assert relative_error(centred(shifts), centred(refitted(logits, groups) - fitted)) < 0.05


@pytest.mark.parametrize("groups", GROUPS.values(), ids=GROUPS)
def test_a_multinomial_step_lands_near_the_refit_of_scikit_learn(groups):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(6, ROWS))
    y = (features[:3] / 2 + rng.gumbel(size=(3, ROWS))).argmax(axis=0)

    def logits(kept):
        model = LogisticRegression(C=0.2, fit_intercept=False, tol=1e-8).fit(features.T[kept], y[kept])
        return model.decision_function(features.T).T

    fitted = logits(np.ones(ROWS, bool))
    shifts = LeaveOneOut(groups).of_multinomial(features, 5.0, CrossEntropy(y, np.ones(ROWS), 3), fitted)
    assert relative_error(shifts, refitted(logits, groups) - fitted) < 0.3


@pytest.mark.parametrize("groups", GROUPS.values(), ids=GROUPS)
@pytest.mark.parametrize("absent", [0, 0.1])
@pytest.mark.parametrize(("n_classes", "loss"), [(0, "squared"), (3, "log")])
def test_left_out_weights_cost_what_refitted_ones_do(n_classes, loss, absent, groups):
    members, y = noisy_predictions(n_classes, 6, ROWS, absent)
    predictions = np.array(list(members.values()))
    present = ~np.isnan(predictions.reshape(6, ROWS, -1)[..., 0])

    def weights_of(kept):
        return simplex_weights(predictions, y, present, 1.0 * kept, loss, 2 / kept.sum(), tolerance=1e-10)

    def loss_of(column):
        return -np.log(column[np.arange(ROWS), y]).mean() if n_classes else np.mean((column - y) ** 2)

    weights = weights_of(np.ones(ROWS, bool))
    stepped = left_out_weights(predictions, y, present, np.ones(ROWS), loss, 2 / ROWS, weights, LeaveOneOut(groups))
    true = refitted(lambda kept: weights_of(kept)[:, None].repeat(ROWS, axis=1), groups)
    flattered = loss_of(mean(predictions, weights, present))
    costs = [loss_of(mean_by_row(predictions, each, present)) - flattered for each in (stepped, true)]
    assert costs[0] == pytest.approx(costs[1], rel=0.25)


@pytest.mark.parametrize(
    ("metric", "options", "n_fits"),
    [
        ("rmse", {}, 1),
        ("rmse", {"groups": np.arange(300) // 2}, 1),
        ("rmse", {"groups": np.arange(300) // 10}, 6),
        ("rmse", {"ordered": True}, 5),
        ("rmse", {"n_members": 65}, 6),
        ("mae", {}, 6),
    ],
)
def test_auto_refits_its_layers_only_where_one_step_will_not_do(monkeypatch, metric, options, n_fits):
    fits = []
    mean_weights = layers.mean_weights
    monkeypatch.setattr(layers, "mean_weights", lambda *given: fits.append(1) or mean_weights(*given))
    ek.blend(noisy_pool(0, **options), "auto", metric)
    assert len(fits) == n_fits


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("n_classes", [0, 2, 4])
def test_the_kernel_gets_no_credit_for_fitting_noise(n_classes, copies):
    members, _ = noisy_predictions(n_classes, 20, 5_200)
    y = noisy_predictions(n_classes, 1, 5_200, seed=1)[1]

    def pool_of(rows, **options):
        return ek.Pool.from_predictions({name: values[rows] for name, values in members.items()}, y[rows], **options)

    train = np.arange(200).repeat(copies)
    pool, new = pool_of(train, groups=train), pool_of(slice(200, None))
    auto, stack = (ek.blend(pool, combiner) for combiner in ("auto", "stack"))
    if n_classes:
        assert log_loss(new.y, auto.predict_proba(new)) < 1.07 * np.log(n_classes)
    else:
        assert mean_squared_error(new.y, auto.predict(new)) < mean_squared_error(new.y, stack.predict(new))
