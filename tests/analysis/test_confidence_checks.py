import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

import ensemblekit as ek
from tests.support import noisy_pool, noisy_predictions


@pytest.fixture(scope="module")
def table():
    return ek.confidence(ek.blend(noisy_pool(3, 3, rows=1000), "mean"), max_error=0.1)


def test_reliability_is_scikit_learns_curve(table):
    accuracy, confidence = calibration_curve(table["correct"].astype(int), table["confidence"], strategy="quantile")
    result = ek.reliability(table, bins=5)
    assert result["accuracy"].tolist() == pytest.approx(accuracy)
    assert result["confidence"].tolist() == pytest.approx(confidence)
    assert result.attrs["calibration_error"] == pytest.approx(np.abs(accuracy - confidence).mean())


def test_coverage_by_class_with_exact_intervals(table):
    for label, row in ek.coverage(table, "class").iterrows():
        held = [label in plausible for plausible in table["set"][table["truth"] == label]]
        interval = binomtest(sum(held), len(held)).proportion_ci()
        assert row[["rows", "coverage", "low", "high"]].tolist() == pytest.approx([len(held), np.mean(held), *interval])


def test_coverage_by_pattern_names_the_members_and_leaves_out_empty_rows():
    pool = noisy_pool(0, 2, rows=500, absent=0.3)
    result = ek.coverage(ek.confidence(ek.blend(pool, "mean")))
    assert result.index.tolist() == ["all", "m0", "m1"]
    assert result["rows"].sum() == pool.present.any(axis=1).sum()
    assert result["width"].idxmin() == "all"


def test_too_many_patterns_are_counted():
    table = ek.confidence(ek.blend(noisy_pool(0, 14, rows=600, absent=0.4), "mean"))
    assert "8 members" in ek.coverage(table).index


def test_agreement_keeps_lone_members_apart():
    table = pd.DataFrame({"agreement": 1.0, "members": [1, 1, 3], "correct": [True, False, True], "confidence": 0.7})
    result = ek.agreement(table)
    assert result["accuracy"].tolist() == [1.0, 0.5] and np.isnan(result.index[1])


def test_weights_and_groups_reach_the_tables():
    rows = pd.DataFrame({"confidence": 0.5, "correct": np.repeat([True, False] * 5, 20)})
    weighted = rows.assign(weight=1.0 + 2 * rows["correct"])
    assert ek.reliability(weighted)["accuracy"].item() == 1 - ek.risk_coverage(weighted)["error"].item() == 0.75
    grouped = ek.reliability(rows.assign(unit=np.arange(200) // 20))
    assert grouped["low"].item() == pytest.approx(binomtest(5, 10).proportion_ci().low)


def test_risk_coverage_is_the_error_above_each_threshold(table):
    for row in ek.risk_coverage(table, steps=7).itertuples():
        kept = table["confidence"] >= row.threshold
        assert (row.answered, row.error) == pytest.approx((kept.mean(), 1 - table["correct"][kept].mean()))


@pytest.mark.parametrize("metric", ["rmse", "mae"])
def test_regression_error_is_the_blends_metric(metric):
    pool = noisy_pool(0, 1)
    curve = ek.risk_coverage(ek.confidence(ek.blend(pool, "mean", metric)))
    assert curve["error"].iloc[-1] == pytest.approx(pool.scores(metric).item())


def test_mistakes_find_a_wrong_label():
    predictions, y = noisy_predictions(0, rows=500)
    y[123] += 10
    assert ek.mistakes(ek.confidence(ek.blend(ek.Pool.from_predictions(predictions, y), "mean"))).index[0] == 123


def test_mistakes_are_wrong_and_sorted(table):
    worst = ek.mistakes(table, 5)
    assert (
        worst["confidence"].tolist() == table["confidence"][table["truth"] != table["prediction"]].nlargest(5).tolist()
    )


@pytest.mark.parametrize("summary", [ek.reliability, ek.agreement, ek.coverage, ek.risk_coverage, ek.mistakes])
def test_summaries_ask_for_what_they_lack(summary):
    blend = ek.blend(noisy_pool(), "mean")
    with pytest.raises(TypeError, match=r"table from ek\.confidence"):
        summary(blend)
    with pytest.raises(ValueError, match=r"needs the truth.*y="):
        summary(ek.confidence(blend, ek.Pool.from_predictions(noisy_predictions(seed=1)[0])))


def test_bad_options(table):
    with pytest.raises(ValueError, match="Did you mean 'pattern'"):
        ek.coverage(table, "patern")
    with pytest.raises(ValueError, match="bins=0"):
        ek.reliability(table, bins=0)
    with pytest.raises(ValueError, match="is for classes"):
        ek.reliability(ek.confidence(ek.blend(noisy_pool(0), "mean")))


def test_an_exact_prediction_is_no_mistake():
    table = pd.DataFrame({"error": [0.0, 2.0, 0.0, 1.0], "expected_error": 1.0})
    assert ek.mistakes(table).index.tolist() == [1, 3]


def test_mistakes_keep_whole_labels_though_other_rows_have_no_prediction():
    table = ek.confidence(ek.blend(noisy_pool(3, 2, absent=0.4), "mean"))
    assert table["prediction"].hasnans and set(map(str, ek.mistakes(table)["prediction"])) <= set("012")
