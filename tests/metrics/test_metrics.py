from functools import partial
from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics as sk

import ensemblekit as ek
from ensemblekit._metrics.evaluator import ScoreEvaluator
from ensemblekit._metrics.scorers import NEGATED, get_metric
from tests.support import noisy_pool, noisy_predictions


def one_hot(y, p):
    return np.eye(p.shape[1])[y]


def ranking(score):
    return lambda y, p, **w: score(y, p[:, 1], **w) if p.shape[1] == 2 else score(one_hot(y, p), p, **w)


def of_labels(score):
    return lambda y, p, **w: score(y, p.argmax(1), average="binary" if p.shape[1] == 2 else "macro", **w)


def specificity(y, p, **w):
    classes = [1] if p.shape[1] == 2 else range(p.shape[1])
    return np.mean([sk.recall_score(y != label, p.argmax(1) != label, **w) for label in classes])


def reciprocal_rank(y, p, sample_weight):
    """Within the first two, averaged over every way to break ties."""
    credits = []
    for order in permutations(range(p.shape[1])):
        ranked = np.array(order)[np.argsort(-p[:, order], axis=1, kind="stable")]
        credits.append((ranked[:, 0] == y) + (ranked[:, 1] == y) / 2)
    return np.average(np.mean(credits, axis=0), weights=sample_weight)


REFERENCES = {
    "log_loss": sk.log_loss,
    "brier": lambda y, p, **w: sk.mean_squared_error(one_hot(y, p), p, **w) * (1 if p.shape[1] == 2 else p.shape[1]),
    "accuracy": lambda y, p, **w: sk.accuracy_score(y, p.argmax(1), **w),
    "balanced_accuracy": lambda y, p, **w: sk.balanced_accuracy_score(y, p.argmax(1), **w),
    "f1": lambda y, p, **w: sk.f1_score(y, p.argmax(1), average="binary" if p.shape[1] == 2 else "macro", **w),
    "roc_auc": ranking(sk.roc_auc_score),
    "average_precision": ranking(sk.average_precision_score),
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "r2": sk.r2_score,
    "rmsle": sk.root_mean_squared_log_error,
    "mape": sk.mean_absolute_percentage_error,
    "poisson": sk.mean_poisson_deviance,
    "pinball": partial(sk.mean_pinball_loss, alpha=0.8),
    "mcc": lambda y, p, **w: sk.matthews_corrcoef(y, p.argmax(1), **w),
    "qwk": lambda y, p, **w: sk.cohen_kappa_score(y, p.argmax(1), weights="quadratic", **w),
    "precision": of_labels(sk.precision_score),
    "recall": of_labels(sk.recall_score),
    "specificity": specificity,
    "map_at_k": reciprocal_rank,
    "cost": lambda y, p, sample_weight: np.average(
        (y != p.argmax(1)) + 4 * ((y == 1) & (p.argmax(1) == 0)), weights=sample_weight
    ),
}
PARAMETERS = {"pinball": {"quantile": 0.8}, "map_at_k": {"k": 2}, "cost": {"costs": {(1, 0): 5}}}
BUILT_IN = {name: ek.Metric(name, **PARAMETERS.get(name, {})) for name in ek.metrics._built_in()}
CASES = [(name, k) for name, metric in BUILT_IN.items() for k in ([0] if metric.needs == "numbers" else [2, 3])]


def case(name, n_classes, rows=200):
    predictions, y = noisy_predictions(n_classes, 2, rows)
    column = predictions["m0"]
    if n_classes:  # coarse, so that there are ties
        column = (column.round(1) + 0.01) / (column.round(1) + 0.01).sum(axis=1, keepdims=True)
    elif name in ("rmsle", "mape", "poisson"):
        y, column = abs(y) + 0.1, abs(column) + 0.1
    return get_metric(BUILT_IN[name], np.arange(n_classes) if n_classes else None), y, column


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_equals_scikit_learn(name, n_classes, weighted):
    metric, y, column = case(name, n_classes)
    weights = np.random.default_rng(1).integers(0, 4, len(y)).astype(float) if weighted else None
    assert metric(y, column, weights) == pytest.approx(REFERENCES[name](y, column, sample_weight=weights))


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_influence_is_the_derivative_by_row_weight(name, n_classes):
    metric, y, column = case(name, n_classes, rows=40)
    weights, step = np.random.default_rng(1).uniform(0.5, 2, len(y)), 1e-6
    score, influence = metric.measure(y, column, weights)
    slopes = [(metric(y, column, weights + step * row) - score) / step for row in np.eye(len(y))]
    np.testing.assert_allclose(influence() / weights.sum(), slopes, atol=1e-6)


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_ins_pass_the_check_of_plugins(name):
    results = ek.check_metric(BUILT_IN[name])
    assert results, results


def test_standard_error_of_a_mean_is_the_textbook_one():
    errors = np.array([1.0, 2.0, 4.0, 9.0])
    estimate = ScoreEvaluator(ek.Metric("mae"), np.zeros(4)).estimate(errors)
    assert estimate.standard_error == pytest.approx(errors.std(ddof=1) / 2)
    assert estimate.margin() == pytest.approx(3.182446 * errors.std(ddof=1) / 2)


def test_copies_of_a_row_in_one_group_add_no_certainty():
    errors = np.array([1.0, 2.0, 4.0, 9.0])
    grouped = ScoreEvaluator(ek.Metric("mae"), np.zeros(40), units=np.repeat(range(4), 10)).estimate(
        np.repeat(errors, 10)
    )
    assert grouped.margin() == pytest.approx(ScoreEvaluator(ek.Metric("mae"), np.zeros(4)).estimate(errors).margin())


def test_ranking_metrics_are_averaged_over_folds_which_are_units_too():
    y, scores = np.array([0, 1, 0, 1, 0, 1]), np.array([0.1, 0.2, 0.8, 0.9, 0.6, 0.5])
    folds = np.repeat([0, 1, 2], 2)
    estimate = ScoreEvaluator(ek.Metric("roc_auc"), y, None, folds, folds).estimate(
        np.column_stack([1 - scores, scores])
    )
    assert estimate.value == pytest.approx(2 / 3)
    assert estimate.standard_error == pytest.approx(np.std([1, 1, 0], ddof=1) / 3**0.5)


@pytest.mark.parametrize(
    ("scorer", "own", "n_classes"),
    [("neg_log_loss", "log_loss", 3), ("f1_macro", "f1", 3), ("neg_mean_absolute_error", "mae", 0)],
)
def test_a_scorer_gives_the_same_score_and_a_similar_error(scorer, own, n_classes):
    metric, y, column = case(own, n_classes, rows=600)
    theirs = get_metric(sk.get_scorer(scorer), np.array(list("abc")) if n_classes else None)
    ours, theirs = ScoreEvaluator(metric, y).estimate(column), ScoreEvaluator(theirs, y).estimate(column)
    assert theirs.value == pytest.approx(metric.sign * ours.value)
    assert theirs.standard_error == pytest.approx(ours.standard_error, rel=0.35)


def test_a_scorer_sees_the_users_labels():
    recall_of_no = get_metric(sk.make_scorer(sk.recall_score, pos_label="no"), np.array(["no", "yes"]))
    assert recall_of_no(np.array([0, 0, 1]), np.array([0, 1, 1])) == 0.5
    assert recall_of_no.needs == "labels"


def test_the_last_class_is_positive_for_a_named_scorer():
    recall = get_metric("recall", np.array(["no", "yes"]))
    assert recall(np.array([0, 1, 1]), np.array([0, 0, 1])) == 0.5


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("logloss", "Did you mean 'log_loss'"),
        ("rmse", "does not apply to classification"),
        (sk.f1_score, "make_scorer"),
    ],
)
def test_wrong_metrics_are_explained(metric, message):
    with pytest.raises((ValueError, TypeError), match=message):
        get_metric(metric, np.arange(2))


@pytest.mark.parametrize("weights", [None, np.array([1.0, 2.0, 3.0])])
def test_scorers_of_probabilities_cope_with_rows_that_lack_a_class(weights):
    y, supports = np.array([0, 2, 2]), np.array([[0.5, 0.25, 0.25], [0.25, 0.25, 0.5], [0.125, 0.625, 0.25]])
    expected = np.average(np.log([0.5, 0.5, 0.25]), weights=weights)
    assert get_metric(sk.get_scorer("neg_log_loss"), np.arange(3))(y, supports, weights) == pytest.approx(expected)
    auc = (1 + sk.roc_auc_score(y == 2, supports[:, 2], sample_weight=weights)) / 2
    assert get_metric("roc_auc_ovr", np.arange(3))(y, supports, weights) == pytest.approx(auc)


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [(name, 0 if own in ("rmse", "mae") else 2) for name, (own, _) in NEGATED.items()]
    + [("neg_log_loss", 3), ("f1_macro", 2), ("f1_macro", 3)],
)
def test_scikit_learns_names_give_what_its_scorers_give(name, n_classes):
    pool = noisy_pool(n_classes, 3, 600, sample_weight=1 + np.arange(600) % 3)
    by_name, by_scorer = (ek.compare(pool, ["mean", "greedy"], metric) for metric in (name, sk.get_scorer(name)))
    np.testing.assert_allclose(by_name[["score", "gain"]], by_scorer[["score", "gain"]], atol=1e-9)
    widths = [(table["gain_high"] - table["gain_low"])["mean"] for table in (by_name, by_scorer)]
    assert widths[0] == pytest.approx(widths[1], rel=0.4)  # the scorer's comes from a jackknife of 30 blocks


def test_scikit_learns_errors_of_numbers_also_score_ordered_classes():
    pool = ek.Pool.from_predictions({"a": [0, 2, 2, 3]}, [0, 1, 2, 1], task="classification")
    assert pool.scores("neg_mean_absolute_error").tolist() == [-0.75]
    assert pool.scores("neg_mean_squared_error").tolist() == [-1.25]
