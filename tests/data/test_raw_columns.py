"""`Prepare` reads dates, gaps and ids as a CSV file leaves them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import ensemblekit as ek
from ensemblekit._data.raw_columns import id_columns

RNG = np.random.default_rng(0)
N = 120
DAYS = pd.Series(pd.Timestamp("2021") + pd.to_timedelta(RNG.permutation(900)[:N], "D"))
SIZE = pd.Series(RNG.normal(size=N))


def features(train, new):
    return ek.Prepare().fit(pd.DataFrame({"x": train})).transform(pd.DataFrame({"x": new}))


@pytest.mark.parametrize(
    "written",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%Y-%m-%dT%H:%M:%S+02:00", "%d %b %Y", "%B %d, %Y"],
)
def test_dates_as_text_equal_dates(written):
    text = DAYS.dt.strftime(written).mask(DAYS.index == 3, "?")
    dates = DAYS.mask(DAYS.index == 3)
    np.testing.assert_allclose(features(text, text), features(dates, dates), atol=1e-9)


def test_the_format_of_training_decides_an_ambiguous_date():
    expected = features(DAYS, [pd.Timestamp("2022-02-01")])
    for new in ("01/02/2022", "2022-02-01", pd.Timestamp("2022-02-01")):
        np.testing.assert_allclose(features(DAYS.dt.strftime("%d/%m/%Y"), [new]), expected)
    np.testing.assert_allclose(features(DAYS.dt.date, ["2022-02-01"]), expected)
    np.testing.assert_allclose(features(DAYS, ["2022-02-01"]), expected)


@pytest.mark.parametrize("gap", ["?", "N/A", " ? ", "", "null"])
def test_words_for_gaps_equal_nan_also_if_training_had_none(gap):
    numbers = SIZE.mask(SIZE > 1)
    text = SIZE.astype(str).mask(SIZE > 1, gap)
    np.testing.assert_allclose(features(text, text), features(numbers, numbers))
    np.testing.assert_allclose(features(SIZE, text), features(SIZE, numbers))


def test_other_words_are_refused_in_new_rows_and_are_categories_in_training():
    with pytest.raises(ValueError, match="'x' held numbers in training, but here holds 'big'"):
        features(SIZE, ["1", "?", "big"])
    with pytest.raises(ValueError, match=r"held dates .* but here holds 'soon'"):
        features(DAYS.astype(str), ["soon"])
    assert features(["1", "2", "3+"], ["3+"]).tolist() == [[0, 0, 1]]


IDS = {
    "PassengerId": RNG.permutation(10**6)[:N],
    "customer_id": np.arange(N) * 1000.0,
    "Unnamed: 0": np.arange(N),
    "ticket": RNG.permutation(N) + 5000,
    "code": [f"CUST-{number:04}" for number in range(N)],
    "padded": [f"{number:06}" for number in range(N)],
}
FEATURES = {
    "size": SIZE,
    "price": RNG.permutation(10**6)[:N],
    "year": np.arange(N) + 1900,
    "shop_id": np.arange(N) % 40,
    "valid": RNG.permutation(10**6)[:N],
    "key_figure": RNG.permutation(10**6)[:N],
    "when": DAYS.astype(str),
    "note": [f"seen {number} times" for number in range(N)],
}


@pytest.mark.parametrize("rows", [np.arange(N), RNG.integers(N, size=N)], ids=["all", "bootstrap"])
def test_ids_are_told_from_features(rows):
    assert id_columns(pd.DataFrame(IDS | FEATURES).iloc[rows]) == list(IDS)


def test_an_id_changes_nothing_and_is_named():
    X = pd.DataFrame({"customer_id": range(N), "code": IDS["code"], "size": SIZE})
    y = np.arange(N) + SIZE
    members = {"m": make_pipeline(ek.Prepare(), Ridge())}
    pool = ek.cross_fit(members, X, y)
    without = ek.cross_fit(members, X[["size"]], y)
    pd.testing.assert_frame_equal(pool.to_frame(), without.to_frame())
    assert "leaves out ids: 'customer_id', 'code'" in repr(pool)
    assert "leaves out" not in repr(without)

    expected = ek.blend(without, "mean").predict(X[["size"]])
    model = ek.EnsembleRegressor(members, "mean").fit(X, y)
    np.testing.assert_allclose(model.predict(X[["size"]]), expected)
    with pytest.raises(Exception, match="'size' were there in training"):
        model.predict(X[["code"]])
    assert ek.Prepare(drop_ids=False).fit_transform(X[["customer_id", "size"]]).shape == (N, 2)


def test_a_view_needs_no_id_and_ids_alone_tell_nothing():
    X = pd.DataFrame({"id": range(N), "size": SIZE})
    blend = ek.blend(ek.cross_fit(ek.per_view(Ridge(), {"view": ["id", "size"]}), X, SIZE), "mean")
    np.testing.assert_array_equal(blend.predict(X[["size"]]), blend.predict(X))
    assert ek.Prepare().fit(X[["id"]]).transform(X[:2]).tolist() == [[0], [0]]
    with pytest.raises(ValueError, match="Every column is empty"):
        ek.Prepare().fit(X * np.nan)


def test_a_gate_on_raw_columns_opens_without_trust(tmp_path):
    X = pd.DataFrame(
        {"id": range(N), "day": DAYS.dt.strftime("%d/%m/%Y"), "size": SIZE.astype(str).mask(SIZE > 1, "?")}
    )
    pool = ek.Pool.from_predictions({"a": SIZE + RNG.normal(size=N), "b": SIZE / 2}, SIZE, X=X)
    blend = ek.blend(pool, "gated")
    ek.save(blend, tmp_path / "blend.ek")
    np.testing.assert_array_equal(ek.load(tmp_path / "blend.ek").predict(pool), blend.predict(pool))


def test_plain_columns_do_not_load_skrub():
    code = "import ensemblekit as ek, sys; ek.Prepare().fit(ek.datasets.load('credit').X)"
    code += "; assert 'skrub' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
