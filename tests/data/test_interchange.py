"""polars and pyarrow give the answers that pandas gives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import ensemblekit as ek

RNG = np.random.default_rng(0)
N = 90
NUMBERS = pd.DataFrame(RNG.normal(size=(N, 3)), columns=list("abc"))
TABLE = NUMBERS.assign(
    gappy=np.where(RNG.random(N) < 0.3, np.nan, RNG.normal(size=N)),
    colour=RNG.choice(["red", "blue", None], N),
    note=[" ".join(RNG.choice(["good", "bad", "fine", "slow"], 6)) for _ in range(N)],
    day=pd.Timestamp("2021") + pd.to_timedelta(RNG.integers(900, size=N), "D"),
)
Y = (NUMBERS["a"] + RNG.normal(size=N)).rename("y")
GROUPS = pd.Series(np.repeat([f"g{number}" for number in range(30)], 3))
WEIGHTS = pd.Series(RNG.uniform(1, 2, N))


def as_arrow(values):
    return pa.table(values) if values.ndim == 2 else pa.array(values)


@pytest.fixture(params=[pl.from_pandas, as_arrow], ids=["polars", "pyarrow"])
def convert(request):
    return request.param


def assert_same_predictions(make_blend, X, convert):
    """`make_blend` takes the conversion. New rows may be of either library, with their columns in any order."""
    expected = make_blend(lambda values: values)
    blend = make_blend(convert)
    backwards = X[X.columns[::-1]]
    for fitted, new in [(blend, convert(backwards)), (blend, backwards), (expected, convert(backwards))]:
        np.testing.assert_allclose(fitted.predict(new), expected.predict(X))
    return blend, expected


@pytest.mark.parametrize("combiner", ["mean", "gated"])
def test_views_and_prepare(convert, combiner):
    members = {
        "all": make_pipeline(ek.Prepare(), Ridge()),
        "gappy": ek.View(Ridge(), "gappy"),
        "some": ek.View(Ridge(), slice("a", "c"), rows=lambda X: X["a"] > -1),
        "text": ek.View(make_pipeline(CountVectorizer(), Ridge()), "note"),
    }

    def make_blend(to):
        return ek.blend(ek.cross_fit(members, to(TABLE), to(Y), 3, to(GROUPS), to(WEIGHTS)), combiner)

    assert_same_predictions(make_blend, TABLE, convert)


def test_bags_and_passthrough(convert):
    members = ek.bag(DecisionTreeRegressor(), 2, "patches")

    def make_blend(to):
        return ek.blend(ek.cross_fit(members, to(NUMBERS), to(Y), 3), Ridge(), passthrough=["b"])

    assert_same_predictions(make_blend, NUMBERS, convert)


def test_column_importance(convert):
    tables = [ek.column_importance(ek.cross_fit([Ridge()], X, Y, 3)) for X in (NUMBERS, convert(NUMBERS))]
    pd.testing.assert_frame_equal(*tables)


def test_view_tables(convert):
    members = ek.per_view(Ridge(), {"first": ["a", "colour"], "second": ["gappy"]}, early=True)
    tables = [ek.view_loss(ek.cross_fit(members, X, Y, 3), "mean") for X in (TABLE, convert(TABLE))]
    pd.testing.assert_frame_equal(*tables)


def test_sources_are_matched_by_position_or_by_their_ids(convert):
    ids = pd.Series(RNG.permutation(N))
    y = Y.set_axis(ids)
    members = ek.per_view(Ridge(), {"table": "table", "text": "text"})
    expected = ek.cross_fit(members, {"table": NUMBERS.set_axis(ids), "text": TABLE["note"].set_axis(ids)[:70]}, y, 3)
    sources = {"table": convert(NUMBERS), "text": (convert(TABLE["note"][:70]), convert(ids[:70]))}
    pd.testing.assert_frame_equal(ek.cross_fit(members, sources, y, 3).to_frame(), expected.to_frame())


def test_predictions_are_matched_by_position_and_classes_by_heading(convert):
    y = pd.Series(["no", "yes", "yes"], index=[2, 0, 1])
    proba = pd.DataFrame({"yes": [0.1, 0.8, 0.7], "no": [0.9, 0.2, 0.3]})
    pool = ek.Pool.from_predictions({"a": convert(proba)}, y, folds=convert(pd.Series([0, 1, 1])), X=convert(proba))
    assert pool.to_frame()["a", "yes"].to_dict() == {2: 0.1, 0: 0.8, 1: 0.7}
    pool = ek.Pool.from_predictions(convert(NUMBERS), convert(Y))
    pd.testing.assert_series_equal(pool.scores(), ek.Pool.from_predictions(NUMBERS, Y).scores())
    with pytest.raises(ValueError, match="Member 'a' has 3 rows but the pool has 90"):
        ek.Pool.from_predictions({"a": convert(proba)}, Y)


def test_a_frame_without_an_index_takes_that_of_y(convert):
    y = Y.set_axis(RNG.permutation(N))
    pd.testing.assert_series_equal(ek.cross_fit([Ridge()], convert(NUMBERS), y).y, y)


def test_estimators(convert):
    labels = pd.Series(np.where(Y > 0, "up", "down"))
    expected = ek.EnsembleClassifier([LogisticRegression()], "mean").fit(NUMBERS, labels)
    model = ek.EnsembleClassifier([LogisticRegression()], "mean").fit(convert(NUMBERS), convert(labels))
    np.testing.assert_allclose(model.predict_proba(convert(NUMBERS)), expected.predict_proba(NUMBERS))
    assert model.score(convert(NUMBERS), convert(labels)) == expected.score(NUMBERS, labels)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(convert(NUMBERS[list("cba")]))


def test_members_get_polars_as_given_also_after_saving(tmp_path):
    member = make_pipeline(FunctionTransformer(lambda X: X.select(pl.col("a") * 2)), Ridge())
    blend = ek.blend(ek.cross_fit({"m": member, "v": ek.View(member, ["a"])}, pl.from_pandas(NUMBERS), Y), "mean")
    ek.save(blend, tmp_path / "blend.ek")
    np.testing.assert_allclose(ek.load(tmp_path / "blend.ek", trusted=True).predict(NUMBERS), blend.predict(NUMBERS))


def test_a_query_is_refused():
    with pytest.raises(TypeError, match="collect"):
        ek.cross_fit([Ridge()], pl.from_pandas(NUMBERS).lazy(), Y)
