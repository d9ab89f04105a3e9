from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import make_scorer, matthews_corrcoef, max_error

import ensemblekit as ek
from ensemblekit._combiners.greedy import Greedy
from ensemblekit._combiners.greedy_scoring import any_metric, label_metrics, make_mixture, ranking_metrics, row_losses
from ensemblekit._combiners.voting import mean
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._metrics.scorers import get_metric
from tests.support import noisy_pool, noisy_predictions

FOR_CLASSES = ["log_loss", "brier", "accuracy", "balanced_accuracy", "f1", "roc_auc", "average_precision"]
JOBS = [(0, metric) for metric in ("rmse", "mae", "r2")] + list(product([2, 4], FOR_CLASSES))


def plain_loss(supports, weights, present, evaluator, signed=False):
    """The definition: the metric of the weighted mean. Rounding makes ties of what differs in the last bits only."""
    column = mean(supports, weights, present)
    if signed and column.ndim == 2:
        column = any_metric.as_probabilities(column)
    if evaluator.metric.needs in ("labels", "scores"):
        digits, exponents = np.frexp(column)
        column = np.ldexp(digits.round(11), exponents)
    score = evaluator.score(column)
    return np.inf if np.isnan(score) else -evaluator.metric.sign * score


def plain_greedy(supports, present, evaluator, rounds):
    picks, best, kept = np.zeros(len(supports)), np.inf, np.full(len(supports), 1 / len(supports))
    uncovered = present.sum(axis=0) > 1
    for number in range(rounds):
        losses = np.round([plain_loss(supports, picks + step, present, evaluator) for step in np.eye(len(picks))], 11)
        if number == 0:
            alone = losses
        if uncovered.mean() > 0.05:
            covers = present[:, uncovered].sum(axis=1)
            losses = np.where(covers >= 0.5 * covers.max(), losses, np.inf)
        member = np.lexsort([alone, picks, losses])[0]
        picks[member] += 1
        uncovered &= ~present[member]
        if losses.min() < best and uncovered.mean() <= 0.05:
            best, kept = losses.min(), picks / picks.sum()
    return kept


def problem(n_classes, metric, kind="smooth", absent=0.0, weighted=False, folded=False, rows=80, seed=0):
    """What a combiner is given, the same as floats, who is present, and the evaluator."""
    rng = np.random.default_rng(seed)
    members, y = noisy_predictions(n_classes, 5, rows, seed=seed)
    supports = given = np.array(list(members.values()))
    if n_classes and kind == "coarse":  # like five neighbours' votes: many ties, and probabilities of 0
        supports = given = rng.multinomial(5, supports) / 5
    if n_classes and kind == "labels":
        given = supports.argmax(axis=2).astype(np.int8)
        supports = np.eye(n_classes)[given]
    present = rng.random((5, rows)) >= absent
    present[rng.integers(5, size=rows), np.arange(rows)] = True
    supports[~present], given[~present] = np.nan, -1 if given.dtype == np.int8 else np.nan
    weights, folds = rng.random(rows) + 0.1 if weighted else None, np.arange(rows) % 3 if folded else None
    return (
        given,
        supports,
        present,
        ScoreEvaluator(get_metric(metric, np.arange(n_classes) if n_classes else None), y, weights, folds),
    )


def check_losses(given, supports, present, evaluator, steps, signed=False):
    mixture, untouched = make_mixture(given, present, evaluator, signed), given.copy()
    for member, step in steps:
        candidates = mixture.weights + step * np.eye(len(given))
        expected = [plain_loss(supports, weights, present, evaluator, signed) for weights in candidates]
        np.testing.assert_allclose(mixture.losses(step), expected, rtol=1e-9, atol=1e-12)
        mixture.add(member, step)
    np.testing.assert_array_equal(given, untouched)


@pytest.mark.parametrize(("n_classes", "metric"), JOBS)
@pytest.mark.parametrize("kind", ["smooth", "coarse", "labels"])
def test_every_shortcut_gives_the_plain_losses(n_classes, metric, kind, monkeypatch):
    for module in (row_losses, label_metrics, ranking_metrics):
        monkeypatch.setattr(module, "TILE_CELLS", 200)
    monkeypatch.setattr(row_losses, "TILE_ROWS", 32)
    for absent, weighted in product([0, 0.4], [False, True]):
        task = problem(n_classes, metric, kind, absent, weighted, folded=weighted, rows=83)
        check_losses(*task, [(1, 1.0), (3, 1.0), (0, 1.0), (1, 0.25), (2, 1.0)])


@pytest.mark.parametrize(("n_classes", "metric"), JOBS)
def test_negative_steps_give_the_plain_losses(n_classes, metric):
    check_losses(*problem(n_classes, metric, "coarse"), [(0, 1.0), (1, -0.25), (2, 0.5), (3, -0.25)], signed=True)


@given(
    st.sampled_from(JOBS),
    st.sampled_from(["smooth", "coarse", "labels"]),
    st.sampled_from([0, 0.5, 0.9]),
    st.booleans(),
    st.integers(1, 20),
    st.lists(st.tuples(st.integers(0, 4), st.sampled_from([0.5, 1.0])), min_size=1, max_size=4),
)
def test_tiny_pools_give_the_plain_losses(job, kind, absent, weighted, rows, steps):
    check_losses(*problem(*job, kind, absent, weighted, rows=rows, seed=rows), steps)


@pytest.mark.parametrize(("n_classes", "metric"), JOBS)
@pytest.mark.parametrize("absent", [0, 0.3])
def test_greedy_picks_as_the_definition_does(n_classes, metric, absent):
    given, supports, present, evaluator = problem(n_classes, metric, absent=absent, weighted=True)
    greedy = Greedy(8)
    greedy.fit(given, evaluator.y, present, evaluator.metric, evaluator.sample_weight)
    np.testing.assert_allclose(greedy.weights_, plain_greedy(supports, present, evaluator, 8))


@pytest.mark.parametrize(("n_classes", "function"), [(3, matthews_corrcoef), (0, max_error)])
def test_a_scorer_is_not_taken_for_the_built_in_of_its_name(n_classes, function):
    def scorer(*arguments):
        return make_scorer(function, greater_is_better=n_classes > 0)(*arguments)

    scorer.__name__ = "accuracy" if n_classes else "rmse"
    check_losses(*problem(n_classes, scorer, absent=0.2), [(0, 1.0), (1, 1.0)])


@pytest.mark.parametrize("combiner", ["greedy", "hill_climb"])
@pytest.mark.parametrize("metric", ["accuracy", "f1", "roc_auc", "log_loss"])
def test_ties_do_not_follow_the_members_order(combiner, metric):
    for seed in range(4):
        members, y = noisy_predictions(2, 6, 12, seed=seed)
        pool = ek.Pool.from_predictions({name: values.argmax(axis=1) for name, values in members.items()}, y)
        forward, backward = (ek.blend(p, combiner, metric, rounds=9) for p in (pool, pool[pool.names[::-1]]))
        np.testing.assert_allclose(forward.predict_proba(pool), backward.predict_proba(pool), atol=1e-12)


def test_a_copy_of_a_member_is_not_used_too():
    members, y = noisy_predictions(0)
    weights = ek.blend(ek.Pool.from_predictions(members | {"copy": members["m0"]}, y), "greedy").weights
    assert weights["copy"] == 0 < weights["m0"]


def test_votes_get_past_the_best_voter():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2000)
    pool = ek.Pool.from_predictions({f"m{n}": y ^ (rng.random(2000) < 0.25 + n / 100) for n in range(7)}, y)
    assert (ek.blend(pool, "greedy").predict() == y).mean() > 0.87 > 0.78 > pool.scores().max()


def test_where_no_picked_voter_is_present_the_others_vote():
    pool = ek.Pool.from_predictions({"right": list("abab"), "x": list("bbaa"), "z": list("bbaa")}, list("abab"))
    new = ek.Pool.from_predictions({"right": ["a", None], "x": ["b", "b"], "z": ["b", "b"]})
    assert ek.blend(pool, "greedy").predict(new).tolist() == ["a", "b"]


@pytest.mark.parametrize("combiner", ["greedy", "hill_climb"])
@pytest.mark.parametrize(("metric", "absent"), [("rmse", 0), ("rmse", 0.2), ("mae", 0), ("r2", 0)])
def test_a_target_near_a_billion_changes_nothing(combiner, metric, absent):
    members, y = noisy_predictions(0, absent=absent)
    near, far = (ek.Pool.from_predictions({n: v + shift for n, v in members.items()}, y + shift) for shift in (0, 1e9))
    np.testing.assert_allclose(ek.blend(far, combiner, metric).weights, ek.blend(near, combiner, metric).weights)


@pytest.mark.parametrize("combiner", ["greedy", "hill_climb"])
def test_a_metric_undefined_on_the_training_rows_leaves_equal_weights(combiner):
    pool = ek.Pool.from_predictions({"a": [0.2, 0.4, 0.1], "b": [0.6, 0.3, 0.9]}, [1, 1, 0])
    fitted = ek.Combiner(combiner)._fit(pool, pool._resolve_metric("roc_auc"), np.arange(2))
    assert fitted.weights.tolist() == [0.5, 0.5]


def test_hill_climbing_finds_the_inverse_variance_weights():
    precision = 1 / (1 + np.arange(4) / 5) ** 2
    weights = ek.blend(noisy_pool(0, rows=20_000), "hill_climb").weights
    np.testing.assert_allclose(weights, precision / precision.sum(), atol=0.02)


def test_negative_weights_cancel_a_shared_error():
    y, error = np.random.default_rng(0).normal(size=(2, 400))
    pool = ek.Pool.from_predictions({"a": y + error, "b": y + 2 * error}, y)
    assert ek.blend(pool, "hill_climb").weights.tolist() == [1, 0]
    np.testing.assert_allclose(ek.blend(pool, "hill_climb", negative=True).weights, [2, -1], atol=0.02)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_negative_weights_still_give_probabilities(n_classes):
    pool = noisy_pool(n_classes, rows=100, absent=0.1)
    flat = ek.Pool.from_predictions({"flat": np.full((100, n_classes), 1 / n_classes)}, pool.y)
    blend = ek.blend(pool.add(flat), "hill_climb", negative=True, rounds=8)
    supports = blend.predict_proba(blend.pool)
    assert blend.weights["flat"] < 0 < supports.min(axis=None)
    np.testing.assert_allclose(supports.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("combiner", "params"), [("greedy", {"rounds": 0}), ("greedy", {"rounds": 2.5}), ("hill_climb", {"tolerance": -1})]
)
def test_bad_parameters_are_named(combiner, params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        ek.blend(noisy_pool(), combiner, **params)


@pytest.mark.parametrize("combiner", ["greedy", "hill_climb"])
@pytest.mark.parametrize("n_present", [10, 400, 1_800])
def test_a_member_gets_no_credit_for_being_absent(combiner, n_present):
    rng = np.random.default_rng(0)
    y = rng.normal(size=2_000)
    members = {f"m{number}": y + rng.normal(size=2_000) for number in range(30)}
    new = ek.Pool.from_predictions(members)
    members["m0"] = np.where(np.arange(2_000) < n_present, members["m0"], np.nan)
    errors = ek.blend(ek.Pool.from_predictions(members, y), combiner).predict(new) - y
    assert errors.std() < 1.25 / np.sqrt(30)  # one member alone has 1


@pytest.mark.parametrize("combiner", ["greedy", "hill_climb"])
def test_members_that_the_rounds_cannot_cover_the_rows_with_get_equal_weights(combiner):
    members, y = noisy_predictions(0, 40, 400)
    for number, values in enumerate(members.values()):
        values[np.arange(400) % 20 != number % 20] = np.nan
    assert ek.blend(ek.Pool.from_predictions(members, y), combiner, rounds=5).weights.tolist() == [1 / 40] * 40
