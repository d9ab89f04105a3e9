import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import UndefinedMetricWarning

import ensemblekit as ek
from ensemblekit._analysis.pairwise import contingency
from tests.support import noisy_pool, noisy_predictions

# From the tests of the brew library: a word a row, a digit a member, 1 for right.
PUBLISHED = """1000001000 0100101000 1011010110 1001110011 1101110001 1111010000 1010001011 0000100001
               0010011001 0100100000 0000010011 1011000001 0101100110 1011111010 1111001001"""


def pool_of(outcomes):
    """A word a row and a digit a member: 1 is right, 0 is wrong and - is absent."""
    rows = [[np.nan if digit == "-" else int(digit) for digit in word] for word in outcomes.split()]
    return ek.Pool.from_predictions(dict(enumerate(np.transpose(rows))), [1] * len(rows), classes=[0, 1])


def test_published_values():
    expected = {
        "q": 0.0231,
        "correlation": 0.0156,
        "disagreement": 0.4889,
        "double_fault": 0.3156,
        "kohavi_wolpert": 0.2200,
        "interrater_kappa": 0.0079,
        "entropy": 0.7200,
        "difficulty": 0.0264,
        "generalized_diversity": 0.4365,
        "coincident_failure": 0.4889,
    }
    assert ek.diversity(pool_of(PUBLISHED))[list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)


def test_by_hand_where_disagreement_and_coincident_failure_differ():
    result = ek.diversity(pool_of("111 110 100 000"))
    expected = {"disagreement": 1 / 3, "coincident_failure": 1 / 2, "entropy": 1 / 2, "oracle": 3 / 4}
    assert result[list(expected)].to_dict() == pytest.approx(expected)
    assert result.attrs["shares"] == [0.25] * 4
    assert result.attrs["independent"] == pytest.approx(np.array([3, 13, 13, 3]) / 32)


def test_each_row_counts_with_the_members_present():
    result = ek.diversity(pool_of("111 10- -01 000 0-- ---"))
    expected = {"kohavi_wolpert": 1 / 8, "entropy": 1 / 2, "coincident_failure": 2 / 3, "oracle": 3 / 5}
    assert result[list(expected)].to_dict() == pytest.approx(expected)
    assert "independent" not in result.attrs


@given(st.sampled_from([0, 2, 4]), st.sampled_from([0, 0.3]), st.booleans(), st.integers(0, 1000))
def test_the_loss_of_the_mean_is_member_loss_less_ambiguity(n_classes, absent, labels, seed):
    predictions, y = noisy_predictions(n_classes, 4, 200, absent, seed)
    if labels and n_classes:
        predictions = {n: np.where(np.isnan(v[:, 0]), np.nan, v.argmax(axis=1)) for n, v in predictions.items()}
    weights = np.random.default_rng(seed).random(200)
    pool = ek.Pool.from_predictions(predictions, y, sample_weight=weights)
    result, covered = ek.diversity(pool), pool._predictions.covered
    mean = np.nanmean(pool._predictions.supports()[:, covered], axis=0)
    metric, power = (pool._resolve_metric("brier"), 1) if n_classes else (pool._resolve_metric("rmse"), 2)
    assert result["ensemble_loss"] == pytest.approx(metric(y[covered], mean, weights[covered]) ** power)
    assert result["ensemble_loss"] == pytest.approx(result["member_loss"] - result["ambiguity"], rel=1e-12)
    if not absent:
        assert result["member_loss"] == pytest.approx((pool.scores(metric) ** power).mean())


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_weights_count_as_repeated_rows_whatever_the_chunks(n_classes, monkeypatch):
    predictions, y = noisy_predictions(n_classes, absent=0.2)
    times = np.random.default_rng(0).integers(3, size=300)
    repeated = {name: values.repeat(times, axis=0) for name, values in reversed(predictions.items())}
    expected = ek.diversity(ek.Pool.from_predictions(repeated, y.repeat(times)))
    monkeypatch.setattr(contingency, "CHUNK_CELLS", 1)
    result = ek.diversity(ek.Pool.from_predictions(predictions, y, sample_weight=times))
    assert result.to_dict() == pytest.approx(expected.to_dict())
    assert result.attrs["shares"] == pytest.approx(expected.attrs["shares"])


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_effective_members_sees_through_copies(n_classes):
    predictions, y = noisy_predictions(n_classes, 4, 5000)
    for copies in (1, 3):
        members = {f"{name}-{copy}": values for name, values in predictions.items() for copy in range(copies)}
        assert ek.diversity(ek.Pool.from_predictions(members, y))["effective_members"] == pytest.approx(4, rel=0.06)


def test_regression_oracle_and_errors_that_cancel():
    y = np.array([0.5, 1.5, 2.5])
    errors = np.array([1, -2, 2])
    result = ek.diversity(ek.Pool.from_predictions({"a": y + errors, "b": y - 2 * errors}, y))
    assert result["oracle"] == pytest.approx(3**0.5) and result["effective_members"] == np.inf


@pytest.mark.parametrize(("n_classes", "names"), [(0, ["ambiguity"]), (3, ["label_disagreement", "ambiguity"])])
def test_without_truth(n_classes, names):
    result = ek.diversity(ek.Pool.from_predictions(noisy_predictions(n_classes)[0]))
    assert result.to_dict() == pytest.approx(ek.diversity(noisy_pool(n_classes))[names].to_dict())


def test_a_perfect_member_gives_nan_and_one_warning():
    predictions, y = noisy_predictions()
    with pytest.warns(UndefinedMetricWarning, match="'perfect'") as caught:
        result = ek.diversity(ek.Pool.from_predictions(predictions | {"perfect": y}, y))
    assert len(caught) == 1 and caught[0].filename == __file__
    assert list(result.index[result.isna()]) == ["effective_members", "error_pearson", "q", "correlation"]
    assert result["oracle"] == 1


def test_all_members_perfect():
    with pytest.warns(UndefinedMetricWarning, match="coincident_failure") as caught:
        result = ek.diversity(pool_of("11 11 11"))
    assert len(caught) == 1
    assert result[["interrater_kappa", "generalized_diversity", "coincident_failure"]].isna().all()


@pytest.mark.filterwarnings("error")
def test_pairs_that_share_no_row_are_left_out_of_the_means():
    assert ek.diversity(pool_of("11- 00- 10- -11 -00"))["disagreement"] == pytest.approx((1 / 3 + 0) / 2)


def test_a_pair_that_shares_too_few_rows_is_left_out_with_a_warning():
    with pytest.warns(UndefinedMetricWarning, match=r"\('0', '2'\).*leaves them out"):
        result = ek.diversity(pool_of("111 00- -00 -10 -01 -01"))
    assert result["q"] == pytest.approx((1 - 1 / 3) / 2)


def test_nothing_to_compare():
    with pytest.raises(ValueError, match="only 'm0'"):
        ek.diversity(noisy_pool(n_members=1))
    with pytest.raises(ValueError, match="No two members"):
        ek.diversity(pool_of("1- -0"))


def test_rows_that_are_equally_hard_but_for_rounding_share_a_bar():
    y = np.random.default_rng(0).normal(size=50)
    values = ek.diversity(ek.Pool.from_predictions({"a": y + 0.3, "b": y + 1}, y))
    assert max(values.attrs["shares"]) == pytest.approx(1)


def test_a_rare_class_does_not_hide_that_members_are_independent():
    rng = np.random.default_rng(0)
    y = (rng.random(20_000) < 0.02).astype(int)
    logits = 0.8 * (rng.normal(size=(4, len(y))) + 0.8 * y) - 4.2
    members = dict(zip("abcd", 1 / (1 + np.exp(-logits))))
    with warnings.catch_warnings(action="ignore"):  # Q may be undefined
        result = ek.diversity(ek.Pool.from_predictions(members, y))
    assert result.index[0] == "effective_members"
    assert result["effective_members"] == pytest.approx(4, rel=0.1)

    within = pd.DataFrame(members).rsub(y, axis=0).abs().groupby(y).transform(lambda errors: errors - errors.mean())
    np.testing.assert_allclose(ek.pairwise(ek.Pool.from_predictions(members, y)), within.corr(), atol=1e-9)
