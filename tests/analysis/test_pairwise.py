import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import cohen_kappa_score, matthews_corrcoef

import ensemblekit as ek
from ensemblekit._analysis.pairwise import contingency, kendall_sampled
from ensemblekit._analysis.pairwise.measures import MEASURES, measures_for
from tests.support import noisy_pool, noisy_predictions

CORRELATIONS = {"pearson": stats.pearsonr, "spearman": stats.spearmanr, "kendall": stats.kendalltau}


def digits(text):
    return [int(digit) for digit in text]


def errors_of(predictions, y):
    if predictions.ndim == 1:
        return predictions - y
    errors = pd.Series(1 - predictions[np.arange(len(y)), y])
    return (errors - errors.groupby(y).transform("mean")).round(12).to_numpy()


def by_definition(measure, a, b, y, shared):
    """One pair's measure, on the rows that both predict."""
    if measure.startswith("error_"):
        return CORRELATIONS[measure[6:]](errors_of(a, y)[shared], errors_of(b, y)[shared])[0]
    a, b, y = a[shared], b[shared], y[shared]
    if measure in CORRELATIONS:
        return CORRELATIONS[measure](*(v if v.ndim == 1 else v[:, 1] for v in (a, b)))[0]
    a, b = a.argmax(axis=1), b.argmax(axis=1)
    n11, n10, n01, n00 = (np.mean(((a == y) == i) & ((b == y) == j)) for i in (True, False) for j in (True, False))
    return {
        "q": (n11 * n00 - n01 * n10) / (n11 * n00 + n01 * n10),
        "correlation": np.corrcoef(a == y, b == y)[0, 1],
        "disagreement": n01 + n10,
        "double_fault": n00,
        "label_disagreement": np.mean(a != b),
        "kappa": cohen_kappa_score(a, b),
    }[measure]


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("absent", [0, 0.3])
def test_every_measure_matches_its_definition_on_shared_rows(n_classes, absent, monkeypatch):
    monkeypatch.setattr(contingency, "CHUNK_CELLS", 300)
    predictions, y = noisy_predictions(n_classes, 3, absent=absent)
    if n_classes < 3:
        predictions = {name: values.round(1) for name, values in predictions.items()}  # ties
    predictions["twin"] = np.where(
        np.isnan(predictions["m0"]), np.nan, np.nan_to_num(predictions["m1"], nan=1 / max(n_classes, 1))
    )
    pool = ek.Pool.from_predictions(predictions, y)
    for measure in set(measures_for(pool)) - (set(CORRELATIONS) if n_classes == 3 else set()):
        table = ek.pairwise(pool, measure)
        assert table.equals(table.T)
        for first, second in [("m0", "m1"), ("m2", "m1"), ("m0", "twin"), ("twin", "m2"), ("m2", "m2")]:
            shared = pool.present[[first, second]].all(axis=1).to_numpy()
            expected = by_definition(measure, predictions[first], predictions[second], y, shared)
            assert table.loc[first, second] == pytest.approx(expected), (measure, first, second)


def test_published_pair():
    pool = ek.Pool.from_predictions({"A": digits("0001010000"), "B": digits("1001100011")}, digits("0010000111"))
    assert ek.pairwise(pool, "disagreement").loc["A", "B"] == 0.5
    assert ek.pairwise(pool, "correlation").loc["A", "B"] == 0


def test_two_wrong_labels_differ_but_are_one_outcome():
    pool = ek.Pool.from_predictions({"a": list("xyyz"), "b": list("xzzz")}, list("xxxz"))
    assert ek.pairwise(pool, "disagreement").loc["a", "b"] == 0
    assert ek.pairwise(pool, "label_disagreement").loc["a", "b"] == 0.5


@pytest.mark.parametrize("method", CORRELATIONS)
def test_many_classes_are_pooled_as_in_the_matthews_correlation(method):
    predictions, _ = noisy_predictions(4, 3)
    a, b = predictions["m0"].argmax(axis=1), predictions["m1"].argmax(axis=1)
    for members in [{"a": a, "b": b}, {"a": a, "b": b, "soft": predictions["m2"]}]:
        pool = ek.Pool.from_predictions(members, task="classification")
        assert ek.pairwise(pool, method).loc["a", "b"] == pytest.approx(matthews_corrcoef(a, b))


@given(st.sampled_from([0, 2, 3]), st.sampled_from([0, 0.2]), st.integers(0, 1000))
def test_weights_count_as_repeated_rows_in_any_order_of_members(n_classes, absent, seed):
    predictions, y = noisy_predictions(n_classes, 3, 60, absent, seed)
    times = np.random.default_rng(seed).integers(4, size=60)
    weighted = ek.Pool.from_predictions(predictions, y, sample_weight=times / 7)
    repeated = {name: values.repeat(times, axis=0) for name, values in reversed(predictions.items())}
    repeated = ek.Pool.from_predictions(repeated, y.repeat(times))
    with warnings.catch_warnings(action="ignore", category=UndefinedMetricWarning):
        for measure in measures_for(weighted):
            expected = ek.pairwise(repeated, measure).iloc[::-1, ::-1]
            np.testing.assert_allclose(ek.pairwise(weighted, measure), expected, atol=1e-10, err_msg=measure)


def test_rows_that_were_never_held_out_are_left_out():
    predictions, y = noisy_predictions()
    pool = ek.Pool.from_predictions(predictions, y, folds=np.arange(300) // 100 - 1)
    held_out = ek.Pool.from_predictions({name: values[100:] for name, values in predictions.items()}, y[100:])
    for measure in MEASURES:
        np.testing.assert_allclose(ek.pairwise(pool, measure), ek.pairwise(held_out, measure), atol=1e-12)


def test_what_needs_no_truth_works_without_it():
    predictions, y = noisy_predictions()
    bare, full = ek.Pool.from_predictions(predictions), ek.Pool.from_predictions(predictions, y)
    assert measures_for(bare) == ["pearson", "spearman", "kendall", "label_disagreement", "kappa"]
    for measure in measures_for(bare):
        assert ek.pairwise(bare, measure).equals(ek.pairwise(full, measure))
    assert [ek.pairwise(pool).attrs["measure"] for pool in (bare, full)] == ["pearson", "error_pearson"]
    with pytest.raises(ValueError, match=r"'q' needs the truth.*'kappa'"):
        ek.pairwise(bare, "q")


def test_bad_requests_say_what_would_work():
    with pytest.raises(ValueError, match=r"'kappa' needs classes.*'error_pearson'"):
        ek.pairwise(noisy_pool(0), "kappa")
    with pytest.raises(ValueError, match="Did you mean 'spearman'"):
        ek.pairwise(noisy_pool(), "spearmann")
    with pytest.raises(TypeError, match="from_predictions"):
        ek.pairwise(pd.DataFrame({"a": [1]}))


@pytest.mark.parametrize("weights", [None, np.linspace(0.1, 3, 300)])
@pytest.mark.parametrize(
    ("odd", "measure"),
    [("perfect", m) for m in ("q", "correlation", "error_pearson", "error_spearman")]
    + [("constant", m) for m in CORRELATIONS],
)
def test_undefined_is_nan_with_one_warning_naming_the_member(odd, measure, weights):
    predictions, y = noisy_predictions(2, 2)
    predictions[odd] = y if odd == "perfect" else np.full(300, 0.3)
    with pytest.warns(UndefinedMetricWarning, match=f"for '{odd}'") as caught:
        table = ek.pairwise(ek.Pool.from_predictions(predictions, y, sample_weight=weights), measure)
    assert len(caught) == 1 and caught[0].filename == __file__ and "m0" not in str(caught[0].message)
    assert table[odd].isna().all() and np.isfinite(table.loc["m0", "m1"])
    assert odd in repr(table).splitlines()[-1]


def test_kappa_of_two_members_with_one_label_is_undefined():
    pool = ek.Pool.from_predictions({"a": list("xxx"), "b": list("xxx"), "c": list("xyx")})
    with pytest.warns(UndefinedMetricWarning, match="'a', 'b'"):
        assert np.isnan(ek.pairwise(pool, "kappa").loc["a", "b"])


@pytest.mark.filterwarnings("error")
def test_a_duplicate_is_as_alike_as_the_member_itself():
    predictions, y = noisy_predictions(3, 1)
    pool = ek.Pool.from_predictions({"a": predictions["m0"], "b": predictions["m0"]}, y)
    expected = {"disagreement": 0, "label_disagreement": 0, "double_fault": 1 - pool.scores("accuracy")["a"]}
    for measure in MEASURES:
        assert ek.pairwise(pool, measure).loc["a", "b"] == pytest.approx(expected.get(measure, 1))


@pytest.mark.parametrize("measure", MEASURES)
def test_a_pair_with_no_shared_row_is_undefined(measure):
    predictions, y = noisy_predictions(2, 3)
    predictions["m0"][:150] = predictions["m1"][150:] = np.nan
    with pytest.warns(UndefinedMetricWarning, match=r"\('m0', 'm1'\).*no rows in common"):
        table = ek.pairwise(ek.Pool.from_predictions(predictions, y), measure)
    assert table.isna().to_numpy().sum() == 2


def test_precision_near_a_billion():
    predictions, y = noisy_predictions(0, absent=0.1)
    far = ek.Pool.from_predictions({name: values + 1e9 for name, values in predictions.items()}, y + 1e9)
    for measure in ("pearson", "error_pearson"):
        np.testing.assert_allclose(
            ek.pairwise(far, measure), ek.pairwise(noisy_pool(0, absent=0.1), measure), atol=1e-6
        )


def test_counts_are_exact_past_the_reach_of_single_precision():
    rows = 2**24 + 3
    a = np.zeros(rows, np.int8)
    b = a.copy()
    b[-1] = 1
    pool = ek.Pool.from_predictions({"a": a, "b": b}, a, classes=[0, 1])
    assert contingency.contingency_tables(pool).both.tolist() == [[rows, rows - 1], [rows - 1, rows - 1]]
    assert ek.pairwise(pool, "disagreement").loc["a", "b"] == 1 / rows


@pytest.mark.parametrize("n_rows", [3, 64, 65, 128, 129, 700])
@pytest.mark.parametrize("distinct", [3, 10**6])
@pytest.mark.parametrize("weighted", [False, True])
def test_kendall_by_merging_counts_every_pair_of_rows(n_rows, distinct, weighted):
    rng = np.random.default_rng(n_rows)
    a, b = rng.integers(distinct, size=(2, n_rows)) + 0.5
    b, weights = a + b, rng.random(n_rows) if weighted else np.ones(n_rows)
    first, second = (np.sign(v[:, None] - v) * np.sqrt(np.outer(weights, weights)) for v in (a, b))
    pool = ek.Pool.from_predictions({"a": a, "b": b}, sample_weight=weights if weighted else None)
    expected = np.vdot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)
    assert ek.pairwise(pool, "kendall").loc["a", "b"] == pytest.approx(expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_hard_labels_with_gaps_match_scikit_learn(weighted, monkeypatch):
    monkeypatch.setattr(contingency, "CHUNK_CELLS", 300)
    rng = np.random.default_rng(0)
    a, b = np.where(rng.random((2, 400)) < 0.5, rng.integers(7, size=400), rng.integers(5, size=(2, 400))) * 1.0
    a[150:200] = b[180:260] = np.nan
    weights, shared = rng.random(400) if weighted else np.ones(400), ~np.isnan(a + b)
    pool = ek.Pool.from_predictions(
        {"a": a, "b": b}, task="classification", sample_weight=weights if weighted else None
    )
    for measure, score in {"kappa": cohen_kappa_score, "pearson": matthews_corrcoef}.items():
        expected = score(a[shared], b[shared], sample_weight=weights[shared])
        assert ek.pairwise(pool, measure).loc["a", "b"] == pytest.approx(expected)


@pytest.fixture
def every_pool_is_large(monkeypatch):
    for name, value in {"FEW_ROWS": 0, "MOST_SORTED": 0, "N_DRAWS": 300_000, "MAX_STANDARD_ERROR": 0.005}.items():
        monkeypatch.setattr(kendall_sampled, name, value)


@pytest.mark.usefixtures("every_pool_is_large")
@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(("absent", "weighted"), [(0, False), (0.2, False), (0, True), (0.2, True)])
def test_estimated_kendall_is_within_its_standard_error(n_classes, absent, weighted):
    predictions, y = noisy_predictions(n_classes, 6, absent=absent)
    if n_classes < 3:
        predictions = {name: values.round(1) for name, values in predictions.items()}  # ties
    weights = np.random.default_rng(0).lognormal(size=300) if weighted else None
    pool = ek.Pool.from_predictions(predictions, y, folds=np.arange(300) % 5 - 1, sample_weight=weights)
    table, exact = ek.pairwise(pool, "kendall"), ek.pairwise(pool, "kendall", exact=True)
    misses = (table - exact).to_numpy()[np.triu_indices(6, 1)] / table.attrs["standard_error"]
    assert 0.1 < np.sqrt(np.mean(misses**2)) < 1.3 and np.abs(misses).max() < 3.5
    assert table.equals(table.round(3)) and table.equals(ek.pairwise(pool[pool.names[::-1]], "kendall").T[::-1].T[::-1])
    assert f"standard error of at most {table.attrs['standard_error']:g}" in repr(table)
    assert exact.attrs["standard_error"] == 0 and not exact.attrs["notes"]


@pytest.mark.usefixtures("every_pool_is_large")
def test_pairs_that_a_sample_says_little_about_are_sorted_after_all():
    predictions, _ = noisy_predictions(0, 3, 3000)
    predictions["m2"][12:] = np.nan
    predictions |= {"rare": np.where(np.arange(3000) < 4, predictions["m0"], 0.5), "constant": np.full(3000, 0.5)}
    pool = ek.Pool.from_predictions(predictions, task="regression")
    with pytest.warns(UndefinedMetricWarning, match="'constant'"):
        table, exact = ek.pairwise(pool, "kendall"), ek.pairwise(pool, "kendall", exact=True)
    assert table.attrs["standard_error"] > 0
    assert table[["m2", "rare", "constant"]].equals(exact[["m2", "rare", "constant"]].round(3))


@pytest.mark.parametrize(
    ("n_members", "n_rows", "weighted", "large"),
    [(300, 10_000, True, False), (20, 200_000, False, False), (20, 200_000, True, True), (40, 200_000, False, True)],
)
def test_only_sizes_decide_whether_kendall_is_estimated(n_members, n_rows, weighted, large):
    members = dict.fromkeys(range(n_members), np.linspace(0, 9, n_rows))
    pool = ek.Pool.from_predictions(members, sample_weight=np.linspace(1, 2, n_rows) if weighted else None)
    assert kendall_sampled.is_too_large_to_sort(pool) == large
