import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import make_scorer, mean_pinball_loss

import ensemblekit as ek
from ensemblekit._combiners.auto import Auto, regression, training_data
from ensemblekit._combiners.auto.imputation import FactorImputer
from ensemblekit._combiners.auto.layer_weights import best_shares, geometric_mean
from ensemblekit._combiners.auto.layers import LayerFit
from ensemblekit._combiners.auto.shortlist import Shortlist
from ensemblekit._combiners.auto.training_data import TrainingData
from tests.support import noisy_pool, noisy_predictions

log_loss, rmse = ek.Metric("log_loss"), ek.Metric("rmse")


def fitted(predictions, y, **inputs):
    auto = Auto()
    auto.fit(predictions.copy(), y, present(predictions), **inputs)
    return auto


def present(predictions):
    return ~np.isnan(predictions.reshape(*predictions.shape[:2], -1)[..., 0])


def answer(auto, predictions):
    return auto.combine(predictions, present(predictions))


def stacked(n_classes, **options):
    members, y = noisy_predictions(n_classes, **options)
    return np.array(list(members.values())), y


def hidden(shape, share, rng):
    """Absent cells, with some member left on each row."""
    absent = rng.random(shape) < share
    absent[rng.integers(shape[0], size=shape[1]), np.arange(shape[1])] &= ~absent.all(axis=0)
    return absent


def views(n_rows, prior, absent, seed, copies=(0, 1, 2)):
    """Members that copy three independent views' exact posteriors, the truth, and the posterior of those present."""
    rng = np.random.default_rng(seed)
    y = rng.choice(len(prior), n_rows, p=prior)
    evidence = np.eye(len(prior))[y] + rng.normal(size=(3, n_rows, len(prior)))
    supports = softmax(evidence + np.log(prior), axis=2)[list(copies)]
    supports[hidden(supports.shape[:2], absent, rng)] = np.nan
    seen = np.array([present(supports)[np.equal(copies, view)].any(axis=0) for view in range(3)])
    return supports, y, softmax((evidence * seen[..., None]).sum(axis=0) + np.log(prior), axis=1)


@pytest.mark.parametrize("absent_in_training", [0.0, 0.4])
@pytest.mark.parametrize("copies", [(0, 1, 2), (0, 0, 0, 1, 2)], ids=["independent", "with duplicates"])
@pytest.mark.parametrize("prior", [[0.8, 0.2], [0.5, 0.3, 0.2]], ids=str)
def test_evidence_adds_up_as_in_the_exact_posterior(prior, copies, absent_in_training):
    auto = fitted(*views(2000, prior, absent_in_training, 0, copies)[:2])
    supports, y, exact = views(8000, prior, 0.4, 1, copies)
    assert log_loss(y, answer(auto, supports)) < 1.03 * log_loss(y, exact)


@pytest.mark.parametrize("absent_in_training", [0.0, 0.4])
def test_parts_of_a_sum_near_a_billion_add_up_whichever_are_present(absent_in_training):
    rng = np.random.default_rng(0)
    parts = rng.normal(size=(3, 4000))
    y = 1e9 + parts.sum(axis=0) + rng.normal(size=4000)
    old, new = (np.where(hidden(parts.shape, share, rng), np.nan, parts) for share in (absent_in_training, 0.4))
    auto, new = fitted(1e9 + old[:, :1500], y[:1500]), new[:, 1500:]
    assert rmse(y[1500:], answer(auto, 1e9 + new)) < 1.015 * rmse(y[1500:], 1e9 + np.nansum(new, axis=0))


@pytest.mark.parametrize("classes", [False, True])
def test_it_finds_an_interaction_that_no_linear_rule_can(classes):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(2, 2000))
    y = numbers.prod(axis=0) + 0.1 * rng.normal(size=2000)
    if classes:
        numbers, y = expit(numbers[..., None] * [-1, 1]), (y > 0).astype(int)
    auto, metric = fitted(numbers[:, :1000], y[:1000]), log_loss if classes else rmse
    assert auto.shares_[2] > 0.9
    assert metric(y[1000:], answer(auto, numbers[:, 1000:])) < 0.4  # a linear rule gets 0.69, or 1


def test_it_loses_little_where_one_member_cannot_be_bettered():
    rng = np.random.default_rng(0)
    best = rng.normal(size=5300)
    numbers, y = np.vstack([best, best + rng.normal(size=(7, 5300))]), best + rng.normal(size=5300)
    auto = fitted(numbers[:, :300], y[:300])
    assert rmse(y[300:], answer(auto, numbers[:, 300:])) < 1.02 * rmse(y[300:], best[300:])
    assert auto.weights_.argmax() == 0


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("rmse", 1),
        ("mae", np.log(2)),
        ("neg_mean_absolute_error", np.log(2)),
        (make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False), np.log(10)),
    ],
)
def test_under_exponential_noise_it_aims_for_the_mean_median_or_quantile(metric, expected):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=1500)
    members = {name: signal + 0.05 * rng.normal(size=1500) for name in "ab"}
    pool = ek.Pool.from_predictions(members, signal + rng.exponential(size=1500))
    assert (ek.blend(pool, metric=metric).predict(pool) - signal).mean() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("prior", [[0.93, 0.07], [0.85, 0.1, 0.05]], ids=str)
@pytest.mark.parametrize("name", ["balanced_accuracy", "f1"])
def test_thresholds_come_close_to_the_best_and_leave_the_probabilities_alone(name, prior):
    old, y_old, _ = views(2000, prior, 0, 0, copies=[0])
    new, y, exact = views(20_000, prior, 0, 1, copies=[0])
    metric = ek.Metric(name)
    pool = ek.Pool.from_predictions(dict(enumerate(old)), y_old)
    new_pool = ek.Pool.from_predictions(dict(enumerate(new)))
    blend = ek.blend(pool, metric=name)
    best = max(metric(y, exact / np.power(prior, power)) for power in np.linspace(0, 1, 11))
    assert metric(y, exact) + 0.03 < best - 0.02 < metric(y, blend.predict(new_pool).to_numpy())
    assert_array_equal(blend.predict_proba(new_pool), ek.blend(pool).predict_proba(new_pool))


def test_labels_get_a_vote_weighted_by_the_log_odds_of_being_right():
    rng = np.random.default_rng(0)
    y, right = rng.integers(2, size=8000), np.array([0.9, 0.7, 0.6, 0.5])
    labels = np.where(rng.random((4, 8000)) < right[:, None], y, 1 - y)
    blend = ek.blend(pool := ek.Pool.from_predictions(dict(zip("abcd", labels)), y, task="classification"))
    odds = np.log(right / (1 - right))
    assert_allclose(blend.weights, odds / odds.sum(), atol=0.03)
    assert_array_equal(blend.predict(pool), blend.weights.to_numpy() @ labels > 0.5)
    assert "vote with learned weights" in repr(blend)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_without_a_target_or_out_of_bag_it_is_the_plain_mean(n_classes):
    values, y = stacked(n_classes, absent=0.1)
    for auto in (fitted(values, None), fitted(values, y, out_of_bag=True)):
        assert_allclose(answer(auto, values), np.nanmean(values, axis=0))


def test_the_repr_says_what_it_did():
    assert "linear stack" in repr(ek.blend(noisy_pool()))
    assert "rows are too few" in repr(ek.blend(noisy_pool(rows=30)))
    assert "from a probability of 0." in repr(ek.blend(noisy_pool(), metric="f1"))


@pytest.mark.parametrize("ordered", [False, True])
def test_inner_splits_keep_groups_whole_and_time_in_order(ordered):
    values, y = stacked(2)
    groups = np.arange(300) // 7
    splits = list(TrainingData.from_arrays(values, y, present(values), None, groups).splits(ordered))
    assert len(splits) == 5 - ordered
    for train, test in splits:
        assert not set(groups[train]) & set(groups[test])
        assert not ordered or train.max() < test.min()


def test_in_time_order_it_removes_a_steady_bias_but_does_not_chase_a_drifting_one():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=1000)
    numbers, y = signal + 0.1 * rng.normal(size=(2, 1000)), signal + rng.normal(size=1000)
    for bias, kept in [(2, 2), (np.linspace(0, 4, 1000), 0)]:
        auto = fitted(numbers, y + bias, ordered=True)
        assert np.mean(answer(auto, numbers) - signal) == pytest.approx(kept, abs=0.15)


def test_groups_keep_it_from_trusting_what_it_learned_by_heart():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 20)
    numbers = rng.normal(size=(4, 30))[:, groups] + 0.01 * rng.normal(size=(4, 600))
    y = numbers.mean(axis=0) + rng.normal(size=30)[groups]
    assert fitted(numbers, y, groups=groups).shares_[2] < 0.3 < 0.9 < fitted(numbers, y).shares_[2]


@pytest.mark.parametrize("n_classes", [0, 3])
def test_weights_pick_the_rows_that_count_whatever_their_scale(n_classes):
    values, y = stacked(n_classes, n_members=2)
    truth = 0.9 * np.eye(3)[y] + 0.1 / 3 if n_classes else y
    values[0, :150], values[1, 150:] = truth[:150], truth[150:]
    weights = np.repeat([1.0, 0.001], 150)
    auto = fitted(values, y, sample_weight=weights)
    assert auto.weights_[0] > 0.8 > 0.2 > fitted(values, y, sample_weight=weights[::-1]).weights_[0]
    assert_allclose(answer(fitted(values, y, sample_weight=1e6 * weights), values), answer(auto, values), atol=1e-6)


@pytest.mark.parametrize("kind", ["numbers", "probabilities", "labels"])
def test_on_few_rows_weights_equal_repeats(kind):
    values, y = stacked(0 if kind == "numbers" else 3, rows=15)
    values = np.eye(3)[values.argmax(axis=2)] if kind == "labels" else values
    counts = np.resize([1, 2, 4], 15)
    repeated = fitted(values.repeat(counts, axis=1), y.repeat(counts))
    assert_allclose(answer(fitted(values, y, sample_weight=1.0 * counts), values), answer(repeated, values), atol=1e-9)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_unit_of_the_target_does_not_matter(scale):
    values, y = stacked(0, absent=0.1)
    assert_allclose(
        answer(fitted(values * scale, y * scale), values * scale) / scale, answer(fitted(values, y), values)
    )


def test_a_sample_of_many_rows_spares_rare_classes_and_members_and_is_unbiased(monkeypatch):
    monkeypatch.setattr(training_data, "MAX_SAMPLE_ROWS", 1000)  # and as many again to hold out
    values, y = np.full((2, 50_000, 2), 0.5), (np.arange(50_000) % 500 == 0).astype(int)
    values[1, 150:] = np.nan
    data = TrainingData.from_arrays(values, y, present(values), None, None)
    assert len(data) < 2500
    assert (data.y.sum(), data.present[1].sum()) == (100, 150)
    assert np.average(data.y, weights=data.weights) == pytest.approx(1 / 500, rel=0.1)


@pytest.mark.parametrize("n_classes", [0, 2])
def test_a_member_never_seen_in_training_is_taken_at_its_word_when_alone(n_classes):
    values, y = stacked(n_classes)
    old, new = values.copy(), values.copy()
    old[0], new[1:] = np.nan, np.nan
    auto = fitted(old, y)
    assert auto.weights_[0] == 0
    assert_allclose(answer(auto, new), values[0])


def test_a_class_unseen_in_training_keeps_some_probability():
    values, y = stacked(3)
    assert answer(fitted(values[:, y < 2], y[y < 2]), values)[:, 2].min() > 0


def test_a_target_that_is_never_negative_is_not_predicted_so():
    numbers = np.linspace(0, 5, 300)[None]
    assert answer(fitted(numbers + 1, numbers[0]), np.array([[0.2, 3]])) == pytest.approx([0, 2], abs=0.01)


def test_a_member_with_negative_weight_cannot_drag_the_blend_far_by_going_wild():
    signal, error = np.random.default_rng(0).normal(size=(2, 500))
    auto = fitted(np.array([signal + error, signal + 2 * error]), signal)
    usual, wild = answer(auto, np.array([[1.0, 0], [2, 1000]]))
    assert usual == pytest.approx(0, abs=0.05)
    assert abs(wild) < 10  # the linear rule 2a - b gives -1000


def test_it_is_deterministic_and_survives_pickling():
    values, y = stacked(3, absent=0.1)
    assert_array_equal(answer(pickle.loads(pickle.dumps(fitted(values, y))), values), answer(fitted(values, y), values))


@pytest.mark.parametrize("n_classes", [0, 3])
def test_rows_drawn_before_they_are_copied_give_the_same_fit(n_classes, monkeypatch):
    monkeypatch.setattr(training_data, "MAX_SAMPLE_ROWS", 1000)
    weights = np.random.default_rng(0).uniform(0.5, 2, 4000)
    pool = noisy_pool(n_classes, 3, 4000, absent=0.2, sample_weight=weights, groups=np.arange(4000) // 4)
    early = ek.blend(pool)._combine(pool)
    monkeypatch.delattr(Auto, "draw_rows")
    np.testing.assert_allclose(early, ek.blend(pool)._combine(pool), atol=1e-7)


@pytest.mark.parametrize("row_metadata", [{}, {"ordered": True}, {"groups": np.arange(4000) // 4}])
def test_a_large_pool_spares_its_held_out_rows_unless_they_are_the_latest_or_whole_groups(row_metadata, monkeypatch):
    monkeypatch.setattr(training_data, "MAX_SAMPLE_ROWS", 1000)
    fit_sizes, fit = [], LayerFit.__init__
    monkeypatch.setattr(
        LayerFit, "__init__", lambda self, data, *rest: fit_sizes.append(len(data)) or fit(self, data, *rest)
    )
    ek.blend(noisy_pool(0, 3, 4000, **row_metadata))
    assert fit_sizes[-1] == pytest.approx(2000 if row_metadata else 1000, rel=0.1)
    assert (len(fit_sizes) > 1) == bool(row_metadata)


def test_imputing_by_pattern_gives_each_row_its_conditional_mean():
    predictions, y = stacked(0, n_members=10, absent=0.2)
    imputer = FactorImputer(TrainingData.from_arrays(predictions, y, present(predictions), None, None))
    covariance = imputer.loadings @ imputer.loadings.T + np.diag(imputer.noise_variances)
    centre = imputer.centre[:, 0]
    for row, imputed in zip(predictions.T, imputer.impute(predictions, present(predictions)).T):
        seen = ~np.isnan(row)
        expected = centre + covariance[:, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], (row - centre)[seen])
        assert_allclose(imputed, np.where(seen, row, expected), atol=1e-9)


def test_the_geometric_mean_of_layers_gives_a_zero_of_the_mean_no_veto():
    columns = np.array([[[0.5, 0.5], [0, 1]], [[0.9, 0.1], [0.9, 0.1]]])
    pooled = geometric_mean(np.array([0.5, 0.5]), columns)
    assert_allclose(pooled[0], [0.75, 0.25])
    assert pooled[1, 0] > 0.005


@pytest.mark.parametrize("slope", [0, 0.1, 0.2, 1])
def test_the_factor_on_the_penalty_has_the_highest_marginal_likelihood(slope):
    rng = np.random.default_rng(0)
    features, penalty = rng.normal(size=(6, 80)), np.arange(1.0, 7)
    target = slope * features.sum(axis=0) + rng.normal(size=80)

    def deviance(factor):
        covariance = np.eye(80) + features.T / (factor * penalty) @ features
        return 80 * np.log(target @ np.linalg.solve(covariance, target)) + np.linalg.slogdet(covariance)[1]

    factor = regression._likeliest_factor(features @ features.T, features @ target, target @ target, 80, penalty)
    assert factor == min(regression.PENALTY_FACTORS, key=deviance)


def test_equally_good_layers_get_the_shares_of_the_prior():
    column, y = np.random.default_rng(0).normal(size=(2, 100))
    columns = np.array([column] * 3)
    data = TrainingData.from_arrays(columns, y, present(columns), None, None)
    assert_allclose(best_shares(columns, data, data.weights, "squared"), [4 / 9, 4 / 9, 1 / 9], atol=0.01)


def tuning_run(n_classes, n_rows, seed, n_members=90):
    """Near-copies of three good members, which are the first three, among poor ones."""
    rng = np.random.default_rng(seed)
    shape = (n_rows, n_classes) if n_classes else (n_rows,)
    signal = 2 * rng.normal(size=shape)
    families = signal + rng.normal(size=(3, *shape))
    noise = np.select([np.arange(n_members) < 3, np.arange(n_members) < 20], [0, 0.01], 3)
    values = families[np.arange(n_members) % 3] + (noise * rng.normal(size=(n_members, *shape)).T).T
    if n_classes:
        return softmax(values, axis=2), (signal + rng.gumbel(size=shape)).argmax(axis=1)
    return values, signal + rng.normal(size=shape)


@pytest.mark.parametrize("absent", [0, 0.2])
@pytest.mark.parametrize("n_classes", [0, 3])
def test_of_many_members_it_reads_a_few_and_does_as_well_as_the_best_mean(n_classes, absent):
    values, y = tuning_run(n_classes, 2000, 0)
    best_mean, metric = values[:3, 1000:].mean(axis=0), log_loss if n_classes else rmse
    values[hidden(values.shape[:2], absent, np.random.default_rng(0))] = np.nan
    auto, new = fitted(values[:, :1000], y[:1000]), values[:, 1000:]
    assert auto.used_.sum() == 32
    assert not auto.weights_[~auto.used_].any()
    assert metric(y[1000:], answer(auto, new)) < 1.05 * metric(y[1000:], best_mean)
    assert_allclose(answer(auto, np.where(auto.used_, new.T, np.nan).T), answer(auto, new))


def test_a_row_without_any_shortlisted_member_gets_the_mean_of_the_others():
    values, y = tuning_run(0, 2000, 0)
    blend = ek.blend(ek.Pool.from_predictions(dict(enumerate(values[:, :1000])), y[:1000]))
    used = blend._fitted.used
    assert used.sum() == 32
    values[used, :10] = np.nan
    predicted = blend.predict(ek.Pool.from_predictions(dict(enumerate(values)), task="regression"))
    assert_allclose(predicted[:10], values[~used, :10].mean(axis=0))


def test_the_shortlist_covers_rows_that_few_members_predict():
    values, y = tuning_run(0, 400, 0)
    values[:80, :100], values[80:, 100:] = np.nan, np.nan
    data = TrainingData.from_arrays(values, y, present(values), None, None)
    assert Shortlist(data, "squared", 16).choose()[80:].sum() >= 5


def test_a_shortlist_does_not_read_the_rows_that_are_held_out():
    values, y = tuning_run(0, 300, 0)
    train, shortlists = np.arange(200), []
    for target in (y, np.concatenate([y[:200], values[-1, 200:]])):
        data = TrainingData.from_arrays(values, target, present(values), None, None)
        shortlists.append(Shortlist(data, "squared", 8))
    assert_array_equal(*(shortlist.choose(train) for shortlist in shortlists))
    assert (shortlists[0].choose() != shortlists[1].choose()).any()


def test_it_reads_all_of_many_members_if_each_knows_a_part():
    parts = np.random.default_rng(0).normal(size=(70, 1000))
    auto = fitted(parts[:, :500], parts[:, :500].sum(axis=0))
    assert auto.used_.all()
    assert rmse(parts[:, 500:].sum(axis=0), answer(auto, parts[:, 500:])) < 0.5  # 32 parts leave 6.2


@pytest.mark.parametrize("kind", ["few rows", "labels"])
def test_a_vote_or_a_mean_alone_reads_the_long_list(kind, monkeypatch):
    monkeypatch.setattr("ensemblekit._combiners.auto.combiner.LONG_LIST", 16)
    values, y = tuning_run(3, 40 if kind == "few rows" else 300, 0)
    values[-1] = 0.9 * np.eye(3)[y] + 0.1 / 3
    auto = fitted(np.eye(3)[values.argmax(axis=2)] if kind == "labels" else values, y)
    assert (auto.used_.sum(), auto.weights_.argmax()) == (16, 89)
