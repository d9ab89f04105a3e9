"""Bounds rule candidates out, and never change a choice."""

from itertools import product

import numpy as np
import pytest

from ensemblekit._combiners.greedy import Greedy, HillClimb
from ensemblekit._combiners.greedy_scoring import any_metric, area_bound, log_sums, make_mixture
from tests.combiners.test_greedy import check_losses, problem
from tests.support import noisy_predictions

METRICS = ["log_loss", "roc_auc", "average_precision"]
STEPS = [(1, 1e-6), (1, 1.0), (3, 1.0), (0, 40.0), (1, 0.25), (2, 1.0), (4, 1.0)]


@pytest.fixture
def always_bounded(monkeypatch):
    monkeypatch.setattr(any_metric, "MIN_BOUND_CELLS", 0)
    monkeypatch.setattr(any_metric, "MIN_BOUND_MEMBERS", 0)
    monkeypatch.setattr(log_sums, "BLOCK_ROWS", 64)


def sharpened(proba, power):
    """Probabilities that float32 cannot tell from 0, 1 or each other."""
    odds = proba**power
    return odds / odds.sum(axis=2, keepdims=True)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("weighted", [False, True])
def test_no_loss_is_below_its_bound(metric, n_classes, weighted, always_bounded):
    grades = [area_bound.ROUGH, area_bound.CLOSE, area_bound.CLOSEST, area_bound.Grade(1, 1000, 2**18)]
    for (kind, power), absent in product([("coarse", 1), ("smooth", 1), ("smooth", 80), ("smooth", 1e-5)], [0, 0.4]):
        given, _, present, evaluator = problem(n_classes, metric, kind, absent, weighted, folded=bool(absent), rows=300)
        mixture = make_mixture(sharpened(given, power), present, evaluator)
        for member, step in STEPS:
            losses = mixture.losses(step)
            if metric != "log_loss" or mixture.weights.any():
                assert (mixture.lower_bounds(step) <= losses + 1e-12).all()
            if metric != "log_loss":  # each grade of bound, on each fold
                for part, grade in product(mixture.ranked, grades):
                    bounds = np.mean([bound.areas(np.arange(5), grade) for bound in part.bounds(step)], axis=0)
                    assert (bounds >= part.areas(slice(0, 5), step) - 1e-12).all()
            mixture.add(member, step)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("combiner", "kind"), [(Greedy(12), "coarse"), (Greedy(12), "smooth"), (HillClimb(rounds=3), "smooth")]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_bounds_leave_the_choice_as_it_is(metric, combiner, kind, weighted, monkeypatch):
    given, _, _, evaluator = problem(3, metric, kind, weighted=weighted, rows=200)
    given = np.concatenate([given, given[:2]])  # copies tie
    arguments = given, evaluator.y, np.ones(given.shape[:2], bool), evaluator.metric, evaluator.sample_weight
    combiner.fit(*arguments)
    expected = combiner.weights_
    monkeypatch.setattr(any_metric.Mixture, "is_worth_bounding", True)
    combiner.fit(*arguments)
    np.testing.assert_array_equal(combiner.weights_, expected)


def test_a_tie_goes_to_the_member_that_is_best_alone_though_a_bound_ruled_both_out_at_first(always_bounded):
    y = np.array([0, 0, 0, 1, 1, 1])
    best = [0.1, 0.2, 0.5, 0.45, 0.8, 0.9]
    fair = [0.6, 0.6, 0.1, 0.9, 0.5, 0.7]
    poor = [0.6, 0.6, 0.1, 0.9, 0.5, 0.5]  # either makes the best one perfect
    for others, chosen in (([fair, poor], 1), ([poor, fair], 2)):
        proba = np.array([best, *others])
        evaluator = problem(2, "roc_auc")[3]
        greedy = Greedy(2)
        greedy.fit(np.stack([1 - proba, proba], axis=2), y, np.ones((3, 6), bool), evaluator.metric)
        assert np.flatnonzero(greedy.weights_).tolist() == [0, chosen]


@pytest.mark.parametrize("metric", METRICS)
def test_bounds_rule_out_most_candidates(metric, always_bounded):
    members, y = noisy_predictions(2, 30, 2000)
    evaluator = problem(2, metric)[3]
    mixture = make_mixture(
        np.array(list(members.values())), np.ones((30, 2000), bool), type(evaluator)(evaluator.metric, y)
    )
    for member in list(range(5)) * 3:
        mixture.add(member, 1.0)
    assert (mixture.lower_bounds(1.0) <= mixture.losses(1.0).min()).sum() <= 5


@pytest.mark.parametrize("metric", ["f1", "precision", "specificity", "mcc", "qwk"])
@pytest.mark.parametrize("kind", ["smooth", "coarse", "labels"])
def test_the_confusion_matrix_gives_the_plain_losses(metric, kind):
    for n_classes, absent, weighted in [(2, 0.4, False), (4, 0, False), (4, 0.6, True)]:
        task = problem(n_classes, metric, kind, absent, weighted)
        check_losses(*task, [(1, 1.0), (3, 1.0), (0, 5.0), (1, 0.25), (2, 1.0)])
