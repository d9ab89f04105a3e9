import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

import ensemblekit as ek
from ensemblekit._analysis.member_subsets.budget import within_budget
from ensemblekit._analysis.member_subsets.shapley import exact_values, sampled_values, sets_in_sweep
from ensemblekit._blend.evaluation import evaluation_plan
from ensemblekit._combiners.stack import Stack
from tests.support import Spy, data, members, noisy_pool, noisy_predictions


def test_shapley_values_of_the_security_council():
    """Five vetoes and nine votes of fifteen: Shapley-Shubik indices of 0.1963 and 0.0019."""
    values = exact_values(lambda players: float(set(range(5)) <= set(players) and len(players) >= 9), 15)
    np.testing.assert_allclose(values, [421 / 2145] * 5 + [4 / 2145] * 10)


@given(st.integers(1, 6), st.integers(0, 1000))
def test_sampled_values_sum_to_the_total_and_near_the_exact_ones(n_players, seed):
    payoffs = np.random.default_rng(seed).random(2**n_players)

    def payoff(players):
        return payoffs[sum(2**player for player in players)]

    values, errors = sampled_values(payoff, n_players, 60)
    assert values.sum() == pytest.approx(payoffs[-1] - payoffs[0])
    assert (np.abs(values - exact_values(payoff, n_players)) <= 4.5 * errors + 1e-12).all()
    assert errors.max() < 0.04


@pytest.mark.parametrize(
    "game",
    [np.max, np.mean, np.sum, lambda worths: worths.max() + worths.mean() / len(worths)],
    ids=["best", "mean", "sum", "mixed"],
)
def test_one_sweep_is_exact_for_a_game_that_the_controls_explain(game):
    worths = np.random.default_rng(0).random(10)

    def payoff(players):
        return game(worths[list(players)]) if len(players) else 0.0

    values, _ = sampled_values(payoff, 10, 1)
    np.testing.assert_allclose(values, exact_values(payoff, 10), atol=1e-5)


def test_a_sweep_that_meets_no_surprise_does_not_claim_to_be_exact():
    worths = np.random.default_rng(0).random(10)

    def payoff(players):  # few sets have four given players and lack two others
        is_unlucky = {0, 1, 2, 3} <= set(players) and not {4, 5} & set(players)
        return worths[list(players)].max(initial=0) - 0.02 * is_unlucky

    values, errors = sampled_values(payoff, 10, 1)
    misses = np.abs(values - exact_values(payoff, 10))
    assert misses.max() > 1e-4
    assert (misses < 2 * errors).all()


def test_the_standard_error_of_one_sweep_matches_its_errors():
    """The game is the fall in variance from the best weights for ten correlated errors."""
    rng = np.random.default_rng(0)
    scores = []
    for _ in range(20):
        covariance = np.cov(rng.normal(size=(10, 30)) * rng.uniform(0.5, 2, (10, 1)) + rng.normal(size=30))

        def payoff(players, covariance=covariance):
            block = covariance[np.ix_(list(players), list(players))]
            return 5 - 1 / np.linalg.inv(block).sum() if len(players) else 0.0

        values, errors = sampled_values(payoff, 10, 1)
        scores.extend((values - exact_values(payoff, 10)) / errors)
    assert np.mean(np.abs(scores) < 2) > 0.9
    assert np.mean(np.abs(scores) < 0.5) < 0.65


def test_the_sets_of_a_sweep_are_counted():
    asked = []
    sampled_values(lambda players: asked.append(len(players)) or 0.0, 9, 2)
    assert sum(1 < size < 8 for size in asked) == 2 * sets_in_sweep(9)


def test_the_mean_by_hand():
    y = np.random.default_rng(0).normal(size=50)
    table = ek.contributions(ek.Pool.from_predictions({"a": y + 1, "b": y - 1, "c": y + 6}, y), "mean")
    assert table.index.tolist() == ["b", "a", "c"]
    np.testing.assert_allclose(table["score"], [1, 1, 6])
    np.testing.assert_allclose(table["weight"], 1 / 3)
    np.testing.assert_allclose(table["gain"], [3.5 - 2, 2.5 - 2, 0 - 2], atol=1e-12)
    # a and b differ only beside c (errors of 3.5 and 2.5), which is half of the orders' weight
    assert table.loc["b", "shapley"] - table.loc["a", "shapley"] == pytest.approx(0.5)
    assert table["shapley"].sum() == pytest.approx(y.std() - 2, abs=0.05)
    assert table["share"].isna().all()  # there is no gain to share


@pytest.mark.parametrize(("n_classes", "metric"), [(0, "r2"), (2, "roc_auc"), (3, "log_loss"), (3, "accuracy")])
def test_a_gain_is_the_change_in_the_held_out_score(n_classes, metric):
    pool = noisy_pool(n_classes, 3, folds=np.arange(300) % 3, sample_weight=np.linspace(1, 2, 300))
    table = ek.contributions(pool, "greedy", metric)
    whole, rest = (ek.compare(p, "greedy", metric).loc["greedy", "score"] for p in (pool, pool[["m1", "m2"]]))
    assert table.loc["m0", "gain"] == pytest.approx(pool._resolve_metric(metric).sign * (whole - rest))
    assert table.loc["m0", "gain_low"] < table.loc["m0", "gain"] < table.loc["m0", "gain_high"]
    assert table["weight"].to_dict() == ek.blend(pool, "greedy", metric).weights.to_dict()
    assert table["share"].sum() == pytest.approx(1)


@pytest.mark.parametrize(("n_classes", "absent"), [(0, 0.0), (2, 0.0), (3, 0.2)])
def test_questions_by_auto_answer_as_plain_fits_of_each_subset_do(n_classes, absent):
    predictions, y = noisy_predictions(n_classes, 3, 200, absent)
    predictions["m0"] = np.nan_to_num(predictions["m0"], nan=1 / 3)  # so that every row has a member
    folds = np.arange(200) % 2
    metric = ek.Metric("log_loss" if n_classes else "rmse")

    def plain_score(names):
        column = np.empty(predictions["m0"].shape)
        for test in (folds == 0, folds == 1):
            known = ek.Pool.from_predictions({name: predictions[name][~test] for name in names}, y[~test])
            new = ek.Pool.from_predictions({name: predictions[name][test] for name in names}, y[test])
            blend = ek.blend(known, "auto")
            column[test] = blend.predict_proba(new) if n_classes else blend.predict(new)
        return metric(y, column)

    pool = ek.Pool.from_predictions(predictions, y, folds=folds)
    whole, rest = plain_score(["m0", "m1", "m2"]), plain_score(["m0", "m2"])
    assert ek.compare(pool, "auto").loc["auto", "score"] == pytest.approx(whole, abs=1e-9)
    assert ek.view_subsets(pool, search="mean").attrs["score_of_all"] == pytest.approx(whole, abs=1e-9)
    for question in (ek.contributions, ek.view_contributions):
        assert question(pool, shapley=False).loc["m1", "gain"] == pytest.approx(rest - whole, abs=1e-9)


def test_twins_are_not_missed_but_share_the_credit():
    predictions, y = noisy_predictions(2, 2)
    table = ek.contributions(ek.Pool.from_predictions(predictions | {"twin": predictions["m0"]}, y), "greedy")
    assert table.loc[["m0", "twin"], "gain"].tolist() == [0, 0]
    assert table.loc["m0", "shapley"] == pytest.approx(table.loc["twin", "shapley"])


@pytest.mark.parametrize("combiner", ["mean", "greedy"])
def test_a_member_is_credited_with_the_rows_that_only_it_serves(combiner):
    y = np.random.default_rng(0).normal(size=200)
    first = np.arange(200) < 40
    pool = ek.Pool.from_predictions(
        {"few": np.where(first, y, np.nan), "many": np.where(first, np.nan, y)}, y, folds=np.arange(200) // 40
    )
    table = ek.contributions(pool, combiner, "mae")
    assert table.loc["few", "gain"] == pytest.approx(np.abs(y[first] - y[~first].mean()).sum() / 200)


def test_sets_of_members_are_dropped_together():
    y = np.random.default_rng(0).normal(size=50)
    pool = ek.Pool.from_predictions({"a": y + 1, "b": y - 2, "c": y + 7}, y)
    table = ek.contributions(pool, "mean", members={"near": ["a", "b"], "far": "c"})
    np.testing.assert_allclose(table[["score", "weight", "gain"]], [[0.5, 2 / 3, 5], [7, 1 / 3, -1.5]])
    assert ek.contributions(pool, "mean", members={"far": ["c"]}).loc["far", "shapley"] == pytest.approx(-1.5)


def test_given_weights_follow_their_members():
    table = ek.contributions(noisy_pool(0, 3), ek.Combiner("mean", weights=[2, 1, 0]))
    assert table.loc["m2", ["weight", "gain", "shapley"]].tolist() == [0, 0, 0]


def test_labels_only_and_a_single_member():
    pool = ek.Pool.from_predictions({"right": list("aab" * 10)}, list("aab" * 10))
    row = ek.contributions(pool, "vote").loc["right"]
    assert row[["score", "gain", "shapley", "share"]].tolist() == pytest.approx([1, 1 / 3, 1 / 3, 1])


@pytest.mark.parametrize("question", [ek.contributions, ek.prune])
def test_members_are_fitted_again_only_on_request(question):
    pool = ek.cross_fit({"a": Spy(), "b": Spy()}, np.arange(60.0)[:, None], np.linspace(0, 1, 60), cv=3)
    before = len(Spy.log)
    question(pool)
    assert len(Spy.log) == before
    assert "nested" in repr(question(pool, "greedy", nested=True))
    assert len(Spy.log) == before + 6


@pytest.mark.parametrize("question", [ek.contributions, ek.prune])
@pytest.mark.parametrize("split", [{"cv": TimeSeriesSplit(4)}, {"cv": 0.4}, {"groups": np.arange(150) // 10}])
def test_other_splits(question, split):
    X, y = data(3)
    table = question(ek.cross_fit(members(3), X, np.array(list("xyz"))[y], **split), "greedy")
    assert len(table) == 3
    assert np.isfinite(table[["score", "gain"]]).all(axis=None)


def test_sampled_values_agree_with_exact_ones():
    pool = noisy_pool(0, 8)
    exact, sampled = (ek.contributions(pool, "mean", shapley=how) for how in ("exact", 10))
    np.testing.assert_allclose(sampled["shapley"], exact["shapley"], atol=0.02)
    assert sampled["shapley"].sum() == pytest.approx(exact["shapley"].sum())
    assert "sampled in 10 sweeps" in repr(sampled)


@pytest.mark.parametrize("question", [ek.contributions, ek.prune])
def test_past_the_budget_the_answer_is_still_that_of_the_named_combiner(question):
    pool = noisy_pool(0, 3)
    quick, whole = (question(pool, "stack", budget=budget) for budget in (0.001, None))
    np.testing.assert_array_equal(quick["gain"], whole["gain"])


@pytest.mark.parametrize(("n_members", "has_values"), [(10, True), (28, True), (29, False)])
def test_a_learned_combiner_gets_shapley_values_for_up_to_28_members(n_members, has_values):
    table = ek.contributions(noisy_pool(0, n_members, rows=40, folds=np.arange(40) % 2), "best")
    assert table["shapley"].notna().all() == has_values


@pytest.mark.parametrize(
    ("options", "n_steps"),
    [({}, 2), ({"groups": np.arange(30_000) // 100}, 5), ({"ordered": True}, 9)],
    ids=["rows", "few groups", "time"],
)
def test_a_sample_keeps_to_the_steps_of_the_plan(options, n_steps):
    row_numbers = np.arange(30_000)
    plan = evaluation_plan(noisy_pool(0, 2, rows=30_000, X=row_numbers[:, None], **options))
    sample = within_budget(plan, ek.Combiner("stack"), plan.pool._resolve_metric(), 2000).plan
    rows = sample.pool.X[:, 0]
    (repeat,) = sample.repeats
    assert len(repeat.steps) == n_steps
    for step, whole in zip(repeat.steps, plan.repeats[0].steps):
        assert len(step.train) == 2000
        assert np.isin(rows[step.train], whole.train).all()
        assert np.isin(rows[step.test], whole.test).all()
    tested = np.sort(np.concatenate([step.test for step in repeat.steps]))
    np.testing.assert_array_equal(np.flatnonzero(sample.in_folds), tested)
    assert len(tested) == pytest.approx(8000, abs=3)


def test_teams_are_scored_alone_within_the_budget_too(monkeypatch):
    pool, fits, fit = noisy_pool(0, 4, rows=30_000), [], Stack.fit
    monkeypatch.setattr(Stack, "fit", lambda self, predictions, y: fits.append(len(y)) or fit(self, predictions, y))
    teams = {"first": ["m0", "m1"], "last": ["m2", "m3"]}
    table = ek.contributions(pool, "stack", shapley=False, budget=0.005, members=teams)
    assert [rows for rows in fits if rows > 2000] == [30_000]  # for the weights
    monkeypatch.undo()
    alone = ek.compare(pool[teams["first"]], "stack").loc["stack", "score"]
    assert table.loc["first", "score"] == pytest.approx(alone, rel=0.05)


def test_shortcuts_are_named_and_can_be_refused():
    pool = noisy_pool(0, 3, rows=30_000, groups=np.arange(30_000) // 3)
    quick, whole = (ek.contributions(pool, "stack", shapley=False, budget=budget) for budget in (0.005, None))
    assert "stack, on a sample of" in repr(quick)
    assert "sample" not in repr(whole)
    assert quick.index.tolist() == whole.index.tolist() == ["m0", "m1", "m2"]


def test_shapley_values_past_the_budget_are_left_out():
    table = ek.contributions(noisy_pool(0, 30), "mean", budget=0.1)
    assert table["shapley"].isna().all()
    assert "shapley=2 computes them" in repr(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapley": "exact"}, "40 members would score 1,099,511,627,775 ensembles"),
        ({"shapley": 10**6}, "the limit is 1,000,000"),
        ({"shapley": "sampled"}, "shapley must be"),
        ({"budget": 0}, "budget must be"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        ek.contributions(noisy_pool(0, 40), **options)
