import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, StratifiedKFold, TimeSeriesSplit, cross_val_score, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ensemblekit as ek


@pytest.fixture(scope="module")
def clinic():
    """Five kinds of source, each shuffled, and all but the first covering two thirds of the rows."""
    rng, n = np.random.default_rng(0), 150
    y = pd.Series(rng.integers(2, size=n), [f"p{i:03}" for i in rng.permutation(n)])

    def some():
        return y.sample(100, random_state=rng)

    lab, scan, genes, note = some(), some(), some(), some()
    return {
        "body": pd.DataFrame({"age": rng.normal(y), "sex": rng.choice(["f", "m"], n)}, y.index).sort_index(),
        "lab": pd.DataFrame({"chol": rng.normal(3 * lab), "age": rng.normal(size=100)}, lab.index),
        "scan": (rng.normal(scan.to_numpy()[:, None, None], size=(100, 3, 3)), scan.index),
        "genes": (sparse.coo_matrix(rng.poisson(0.1 + genes.to_numpy()[:, None], (100, 6))), list(genes.index)),
        "note": note.map({0: "feels fine and sleeps well", 1: "sharp pain in the chest"}),
    }, y


@pytest.fixture(scope="module")
def pool(clinic):
    return ek.cross_fit(ek.per_view(LogisticRegression(), clinic[0], early=True), *clinic)


def test_sources_of_every_type_are_joined_by_index(clinic, pool):
    X, y = clinic
    assert pool.index.equals(y.index)
    assert set(pool.index[pool.present["scan"]]) == set(X["scan"][1])
    assert pool.present.sum().tolist() == [150, 100, 100, 100, 100, 150]
    assert (pool.scores("accuracy").drop("body") > 0.85).all()  # a wrong join would give a half


@given(st.lists(st.lists(st.integers(0, 9), min_size=1, unique=True), min_size=1, max_size=3), st.data())
def test_every_row_keeps_its_own_values(ids, data):
    X = ek.Sources({f"s{k}": (np.array(own)[:, None] + 10 * k, own) for k, own in enumerate(ids)})
    assert set(X.index) == set().union(*ids)
    X = X[np.array(data.draw(st.lists(st.integers(0, len(X) - 1), min_size=1)))]
    for k, own in enumerate(ids):
        np.testing.assert_array_equal(X[f"s{k}"][:, 0], [i + 10 * k if i in own else np.nan for i in X.index])


def test_a_dict_gives_the_same_pool_as_one_table():
    data = ek.datasets.load("heart")
    sources = {view: data.X[columns].dropna(how="all")[::-1] for view, columns in data.views.items()}
    expected = ek.cross_fit(ek.per_view(LogisticRegression(), data.views, early=True), data.X, data.y, cv=2)
    for views in (list(sources), data.views):
        pool = ek.cross_fit(ek.per_view(LogisticRegression(), views, early=True), sources, data.y, cv=2)
        pd.testing.assert_frame_equal(pool.to_frame(), expected.to_frame(), atol=1e-6)
        new = {view: table for view, table in sources.items() if view != "imaging"}
        got = ek.blend(pool, "mean").predict_proba(new).sort_index()
        wanted = ek.blend(expected, "mean").predict_proba(data.X.assign(ca=np.nan, thal=None))
        pd.testing.assert_frame_equal(got, wanted, atol=1e-6)


def test_members_get_their_source_as_it_was_given(clinic):
    X, y = clinic
    members = {
        "note": ek.View(make_pipeline(TfidfVectorizer(), LogisticRegression()), "note"),
        "genes": ek.View(LogisticRegression(), "genes"),
        "older": ek.View(GaussianNB(), ["chol", "body.age"], rows=lambda X: X["lab"]["chol"] > -9),
    }
    pool = ek.cross_fit(members, X, y)
    assert pool.present.sum().tolist() == [100, 100, 100]
    assert (pool.scores("accuracy") > 0.85).all()


def test_one_estimator_gets_several_sources_side_by_side(clinic):
    X, y = {name: clinic[0][name] for name in ("lab", "scan")}, clinic[1]
    forest = RandomForestClassifier(10)
    pool = ek.cross_fit({"both": ek.View(forest, ["lab", "scan"]), "lab": ek.View(forest, "lab")}, X, y, cv=2)
    assert pool._members["both"].fits[0,].model.estimator.estimator_.n_features_in_ == 2 + 9
    for blend in (ek.blend(pool, "mean"), ek.blend(pool, forest, passthrough=True)):
        assert (blend.predict({"scan": X["scan"]}) == y[X["scan"][1]]).mean() > 0.85
    joined = ek.Sources(clinic[0], y.index)
    assert joined.select(["lab", "genes"])._to_table().shape == (150, 2 + 6)
    with pytest.raises(TypeError, match="'sex', 'note' cannot join a sparse source"):
        joined._to_table()


def test_lists_of_images_series_of_categories_and_ids_of_two_parts():
    y = pd.Series([0, 1] * 10, pd.MultiIndex.from_product([["north", "south"], range(10)]))
    X = {"scan": [None, *(np.full((2, 2), label) for label in y[1:])], "ward": y[2:].map({0: "a", 1: "b"})}
    members = ek.per_view({"scan": GaussianNB(), "ward": make_pipeline(OneHotEncoder(), LogisticRegression())}, list(X))
    pool = ek.cross_fit(members, X, y)
    assert pool.present.sum().tolist() == [19, 18]
    assert pool.scores("accuracy").tolist() == [1, 1]


def test_new_rows_may_lack_sources_but_not_misspell_them(clinic, pool):
    X, y = clinic
    blend = pickle.loads(pickle.dumps(ek.blend(pool, "product")))
    predicted = blend.predict({"note": X["note"][:5], "lab": X["lab"][:0]})
    assert predicted.equals(y[X["note"].index[:5]])
    assert blend.predict({"scan": X["scan"]}).index.equals(X["scan"][1])
    with pytest.raises(ek.MemberError, match=r"Unknown source 'labs'. Did you mean 'lab'"):
        blend.predict({"labs": X["lab"]})
    with pytest.raises(ek.MemberError, match="'chol'"):
        blend.predict({"lab": X["lab"].drop(columns="chol")})


@pytest.mark.parametrize("cv", [0.3, StratifiedKFold(3), TimeSeriesSplit(3), GroupKFold(3)], ids=str)
def test_splitters_groups_and_weights(clinic, cv):
    X, y = clinic
    groups = pd.Series(np.arange(150) // 5, y.index)[::-1] if isinstance(cv, GroupKFold) else None
    weights = pd.Series(np.arange(1.0, 151), y.index)
    pool = ek.cross_fit(ek.per_view(LogisticRegression(), ["lab", "scan"]), X, y, cv, groups, weights.sort_index())
    assert pool.sample_weight.tolist() == weights.tolist()
    assert groups is None or pool.groups.tolist() == groups[y.index].tolist()
    assert ek.compare(pool, ["mean"], "accuracy").loc["mean", "score"] > 0.85


def test_the_estimators_and_scikit_learns_own_tools(clinic):
    X, y = clinic
    model = ek.EnsembleClassifier(ek.per_view(LogisticRegression(), ["lab", "scan", "note"]), "mean", cv=2)
    joined = ek.Sources(X, y.index)
    assert cross_val_score(model, joined, y, cv=2).min() > 0.9
    train, test, y_train, y_test = train_test_split(joined, y, random_state=0)
    assert np.array_equal(model.fit(train, y_train).predict_proba(test), model.fit(X, y_train).predict_proba(test))
    assert model.score(X, y_test) == model.score(test, y_test) > 0.9
    with pytest.raises(ValueError, match=r"no one order.*ek.Sources"):
        model.predict({name: X[name] for name in ("lab", "scan")})


@pytest.mark.parametrize("combiner", ["gated", "knora_u", "ola"])
def test_combiners_that_read_the_features(clinic, pool, combiner):
    X, y = clinic
    blend = ek.blend(pool, combiner)
    assert (blend.predict() == y).mean() > 0.9
    assert (blend.predict({"scan": X["scan"]}) == y[X["scan"][1]]).mean() > 0.85


def test_bare_predictions_take_sources_by_index(clinic):
    X, y = clinic
    assert ek.Pool.from_predictions({"a": y * 0.9}, y, X=X).X["body"].equals(X["body"].loc[y.index])


def test_pools_on_equal_sources_join_and_later_edits_do_not_reach_them(clinic):
    X, y = {"lab": clinic[0]["lab"].copy(), "scan": clinic[0]["scan"]}, clinic[1]
    first, second = (ek.cross_fit(ek.per_view(GaussianNB(), [name]), X, y) for name in X)
    X["lab"].iloc[:, 0] = 0.0
    assert first.add(second)._shares_features
    assert not second.add(ek.cross_fit(ek.per_view(GaussianNB(), ["lab"]), X, y))._shares_features


def frame(index):
    return pd.DataFrame({"x": np.arange(len(index), dtype=float)}, index)


def test_sources_without_ids_go_by_position_and_disjoint_ones_are_sound():
    y = pd.Series([0, 1] * 10, range(100, 120))
    X = {"all": y.to_numpy()[:, None] + 0.0, "north": frame(y.index[:10]), "south": frame(y.index[10:])}
    pool = ek.cross_fit(ek.per_view(LogisticRegression(), X), X, y)
    assert pool.present.sum().tolist() == [20, 10, 10]
    assert pool.scores("accuracy")["all"] == 1


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ({"a": frame([1, 2]), "b": frame(["1", "2"])}, pd.Series([0, 1], [1, 2]), "'b' shares no index with y"),
        ({"a": frame([1, 2]), "b": frame(["1", "2"])}, [0, 1], "'a' and 'b' share no index"),
        ({"a": frame([1, 2]), "b": frame([7, 8])}, pd.Series([0, 1], [1, 2]), "'b' shares no index with y"),
        ({"a": frame([1, 2]), "b": frame([7, 8])}, [0, 1], "y has 2 rows, but joining by index gives.*4 rows"),
        ({"a": frame([1, 2, 3])}, pd.Series([0, 1, 0]), "y is numbered from 0"),
        ({"a": frame([1, 2]), "b": frame([2, 1])}, [0, 1], "y has no index"),
        ({"a": frame([2, 1]), "b": np.ones((2, 1))}, pd.Series([0, 1], [1, 2]), "'b' has no index, and the others"),
        ({"a": frame([1, 2]), "b": np.ones((1, 1))}, [0, 1], "'b' has no index, and 1 row of 2"),
        ({"a": frame([1, 1])}, [0, 1], "'a' repeats the ids 1"),
        ({"a": (np.ones((3, 1)), [1, 2])}, [0, 1], "'a' has 3 rows but 2 ids"),
        ({"a": "lab.csv"}, [0, 1], "'a' must hold a row for each case"),
        ({}, [0, 1], "empty dict"),
    ],
)
def test_sources_that_cannot_be_joined(X, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ek.cross_fit({"a": ek.View(GaussianNB(), "a")}, X, y, cv=2)


@pytest.mark.parametrize(
    ("member", "message"), [(GaussianNB(), "ek.View"), (ek.View(GaussianNB(), "labs"), "Did you mean 'lab'")]
)
def test_a_member_must_name_a_source(clinic, member, message):
    with pytest.raises(ek.MemberError, match=message):
        ek.cross_fit({"m": member}, *clinic)
