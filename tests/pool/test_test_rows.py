"""`pool.test`, members with their own columns or made elsewhere, and the pool fold by fold."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import ensemblekit as ek

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(rng.normal(size=(80, 3)), index=rng.permutation(80) + 100, columns=["a", "b", "c"])
TARGET = ROWS["a"] + ROWS["b"] ** 2 + rng.normal(size=80) / 3
X, X_test = ROWS.iloc[:60], ROWS.iloc[60:]
y, y_test = TARGET.iloc[:60], TARGET.iloc[60:]
WIDE, WIDE_TEST = X.assign(d=X["b"] ** 2), X_test.assign(d=X_test["b"] ** 2)
MEMBERS = {"ridge": Ridge(), "lasso": Lasso(0.1)}
same = np.testing.assert_allclose


@pytest.fixture(scope="module")
def pool():
    return ek.cross_fit(MEMBERS, X, y, cv=3, test=X_test)


@pytest.fixture
def fits(monkeypatch):
    """The number of rows of each fit of a ridge."""
    sizes = []
    fit = Ridge.fit

    def counted(self, X, y, sample_weight=None):
        sizes.append(len(y))
        return fit(self, X, y, sample_weight)

    monkeypatch.setattr(Ridge, "fit", counted)
    return sizes


def by_hand(model, splits, X=X, X_test=X_test):
    """A fold loop's out-of-fold and test predictions."""
    oof = pd.Series(np.nan, X.index)
    on_test = []
    for train, test in splits:
        fitted = clone(model).fit(X.iloc[train], y.iloc[train])
        oof.iloc[test] = fitted.predict(X.iloc[test])
        on_test.append(fitted.predict(X_test))
    return oof, pd.Series(np.mean(on_test, axis=0), X_test.index)


def reopened(pool, tmp_path, **options):
    ek.save(pool, tmp_path / "pool.ek", models=bool(options))
    return ek.load(tmp_path / "pool.ek", **options)


@pytest.mark.parametrize("options", [{}, {"keep_models": False}, {"keep_models": False, "n_jobs": 2}])
def test_it_is_the_mean_of_the_fold_models(options):
    pool = ek.cross_fit(MEMBERS, X, y, cv=3, test=X_test[["c", "a", "b"]].assign(extra=1), **options)
    assert pool.test.index.equals(X_test.index)
    same(pool.test.to_frame()["ridge"], by_hand(Ridge(), pool.splits)[1])


def test_it_takes_no_further_fit(fits):
    pool = ek.cross_fit(MEMBERS, X, y, cv=3, test=X_test, keep_models=False)
    ek.blend(pool, "mean").predict(pool.test)
    assert fits == [40] * 3


@pytest.mark.parametrize("refit", [False, True])
def test_a_blend_predicts_it_as_it_does_the_features(refit):
    labels = (y > 1).map({True: "high", False: "low"})
    pool = ek.cross_fit([LogisticRegression(), GaussianNB()], X, labels, cv=3, test=X_test, refit=refit)
    blend = ek.blend(pool, "stack", refit=refit)
    pd.testing.assert_frame_equal(blend.predict_proba(pool.test), blend.predict_proba(X_test))
    pd.testing.assert_frame_equal(ek.confidence(blend, pool.test), ek.confidence(blend, X_test))


def test_nothing_learns_from_its_truth(pool):
    with_truth = ek.cross_fit(MEMBERS, X, y, cv=3, test=(X_test, y_test))
    same(with_truth.test.y, y_test)
    same(ek.blend(with_truth).predict(with_truth.test), ek.blend(pool).predict(pool.test))
    same(ek.blend(with_truth, "online").predict(with_truth.test), ek.blend(pool, "online").predict(pool.test))


def test_a_pool_without_test_rows_does_not_pass_for_one_with():
    with pytest.raises(AttributeError, match=r"no test predictions of 'ridge'.*test="):
        _ = ek.cross_fit([Ridge()], X, y).test


def test_other_test_rows_are_predicted_by_the_cached_models(pool, tmp_path, fits):
    expected = pool.test.to_frame()
    for rows in (None, X_test * 2, X_test):
        cached = ek.cross_fit(MEMBERS, X, y, cv=3, test=rows, cache=tmp_path, keep_models=False)
    assert len(fits) == 3
    same(cached.test.to_frame(), expected)


def test_fitted_members_predict_test_rows_that_come_later(pool, fits):
    later = ek.cross_fit([("ridge", Ridge())], X, y, cv=3).add({"lasso": Lasso(0.1)}, test=X_test)
    assert len(fits) == 3
    same(later.test.to_frame(), pool.test.to_frame())


def test_a_member_has_its_own_columns(pool):
    wide = pool.add({"wide": Ridge()}, X=WIDE[::-1], test=WIDE_TEST[::-1])
    oof, on_test = by_hand(Ridge(), pool.splits, WIDE, WIDE_TEST)
    same(wide.to_frame()["wide"], oof)
    same(wide.test.to_frame()["wide"], on_test)
    assert set(ek.compare(wide, ["stack"])["evaluation"]) >= {"nested"}

    again = wide[["wide", "lasso"]].add({"again": Ridge()})
    assert again.test.names == ["wide", "lasso", "again"]
    same(again.test.to_frame()["again"], pool.test.to_frame()["ridge"])


def test_the_widest_table_serves_members_whose_columns_it_holds(pool, tmp_path):
    wide = pool.add({"wide": Ridge()}, X=WIDE, test=WIDE_TEST)
    blend = ek.blend(wide, "mean", refit=False)
    same(blend.predict(WIDE_TEST), blend.predict(wide.test))
    same(reopened(blend, tmp_path, trusted=True).predict(WIDE_TEST), blend.predict(wide.test))

    doubled = pool.add({"doubled": Ridge()}, X=X * 2, test=X_test * 2)
    with pytest.raises(ValueError, match=r"different features.*pool\.test"):
        ek.blend(doubled, "mean").predict(X_test)


def test_an_id_that_no_member_reads_is_not_needed():
    prepared = {"prepared": make_pipeline(ek.Prepare(), Ridge())}
    pool = ek.cross_fit(prepared, X.assign(id=range(60)), y, cv=3, test=X_test)
    same(pool.test.to_frame(), ek.cross_fit(prepared, X, y, cv=3, test=X_test).test.to_frame())
    with pytest.raises(ValueError, match="test of 'ridge' lacks the columns 'id'"):
        pool.add([Ridge()])


def test_the_models_of_a_function_are_what_it_returned():
    pool = ek.cross_fit({"mine": lambda X, y: Ridge().fit(X, y)}, X, y, cv=3, test=X_test)
    same(pool.test.to_frame()["mine"], np.mean([model.predict(X_test) for model in pool.models("mine")], axis=0))
    assert repr(pool.models("mine")) == "[3 fitted models of 'mine': Ridge]"


def test_predictions_from_elsewhere_are_aligned_and_take_the_folds(pool):
    oof, on_test = by_hand(Ridge(), pickle.loads(pickle.dumps(pool.splits)))
    both = pool.add({"remote": oof.sort_index()}, test={"remote": on_test.sort_index()})
    same(both.scores(by="fold").loc["remote"], pool.scores(by="fold").loc["ridge"])
    same(both.test.to_frame()["remote"], pool.test.to_frame()["ridge"])
    assert "nested" not in set(ek.compare(both, ["stack"])["evaluation"])


def test_a_member_without_test_predictions_is_named(pool):
    larger = pool.add({"remote": y + 1})
    assert "no predictions of 'remote'" in repr(larger)
    with pytest.raises(ValueError, match=r"lack 'remote'.*test="):
        ek.blend(larger, "mean").predict(larger.test)


def test_pools_in_another_order_join_with_their_models(pool):
    order = np.argsort(X.index)
    position = np.argsort(order)
    splits = [(position[train], position[test]) for train, test in pool.splits]
    other = ek.cross_fit({"two": Ridge(2)}, X.iloc[order], y.iloc[order].astype("float32"), splits, test=X_test[::-1])
    joined = pool.add(other)
    expected = pool.add({"two": Ridge(2)})
    same(joined.to_frame(), expected.to_frame(), atol=1e-5)
    same(joined.test.to_frame(), expected.test.to_frame(), atol=1e-5)
    same(ek.compare(joined, ["nnls"])["score"], ek.compare(expected, ["nnls"])["score"], atol=1e-5)
    same(ek.blend(joined, "mean").predict(X_test), ek.blend(expected, "mean").predict(X_test), atol=1e-5)
    same(joined["two"].add({"ridge": Ridge()}).test.to_frame()["ridge"], pool.test.to_frame()["ridge"], atol=1e-5)


@pytest.mark.parametrize(
    "cv",
    [3, 0.3, RepeatedKFold(n_splits=2, n_repeats=2), TimeSeriesSplit(3), TimeSeriesSplit(3, max_train_size=9, gap=2)],
)
def test_a_pool_saved_without_models_is_extended_as_the_original_is(cv, tmp_path):
    pool = ek.cross_fit(MEMBERS, X, y, cv, test=(X_test, y_test), random_state=7)
    tree = {"tree": DecisionTreeRegressor(max_features=1)}
    expected = pool.add(tree).add({"two": Ridge(2)})
    for opened in (
        reopened(pool, tmp_path).add(tree, X=X, test=X_test),
        reopened(pool, tmp_path, trusted=True).add(tree),
    ):
        extended = opened.add({"two": Ridge(2)})
        same(extended.to_frame(), expected.to_frame())
        same(extended.test.y, y_test)
        same(ek.blend(extended, "nnls").predict(extended.test), ek.blend(expected, "nnls").predict(expected.test))


def test_a_saved_blend_holds_no_test_rows(pool, tmp_path):
    ek.save(ek.blend(pool, "mean"), tmp_path / "blend.ek")
    assert X_test["a"].to_numpy().tobytes() not in (tmp_path / "blend.ek").read_bytes()


@pytest.mark.parametrize(
    ("members", "options", "message"),
    [
        ({"new": Ridge()}, {"test": X_test[["a", "b"]]}, "test of 'new' lacks the columns 'c'"),
        ({"new": Ridge()}, {"test": X_test.to_numpy()[:, :2]}, r"test of 'new' has shape \(20, 2\)"),
        ({"new": Ridge()}, {"test": X_test[:5]}, "test of 'new' has 5 rows, but pool.test has 20"),
        ({"new": Ridge()}, {"test": X_test.reset_index(drop=True)}, "test of 'new' lacks the rows"),
        ({"new": Ridge()}, {"X": WIDE}, "not their features for 'new'. Pass them as test="),
        ({"new": Ridge()}, {"X": WIDE, "test": X_test}, "test of 'new' lacks the columns 'd'"),
        ({"new": Ridge()}, {"X": WIDE[1:], "test": WIDE_TEST}, "X of 'new' lacks the rows"),
        ({"new": y.reset_index(drop=True)}, {}, "'new' has 60 ids .* that pool.index"),
        ({"new": y[1:]}, {}, "'new' lacks 1 id"),
        ({"new": y}, {"test": {"new": y_test[1:]}}, "test of 'new' lacks 1 id"),
        ({"new": y}, {"test": {"new": y}}, "test of 'new' has 60 ids .* that pool.test.index"),
        ({"new": y}, {"test": {"old": y_test}}, "predictions of 'old', but the members are 'new'"),
        ({"new": y, "other": Ridge()}, {}, "Only 'new' are predictions"),
        ({"new": Ridge()}, {"test": 0.2}, "test of 'new' is a float"),
        ({}, {"test": X_test}, "No member has yet to predict"),
    ],
)
def test_bad_input_is_refused_before_any_fit(pool, fits, members, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pool.add(members, **options)
    assert fits == []


def test_a_fault_in_the_test_rows_loses_no_fit(pool, fits):
    with pytest.raises(ek.MemberError, match="'ridge' failed on the test rows"):
        ek.cross_fit(MEMBERS, X, y, cv=3, test=X_test.assign(a=np.nan))
    same(ek.recover().add({}, test=X_test).test.to_frame(), pool.test.to_frame())
    same(ek.recover().add({}, test=X_test[3:]).test.to_frame(), pool.test.to_frame()[3:])
    assert len(fits) == 3


def test_recovered_members_keep_their_test_predictions(pool):
    with pytest.raises(ek.MemberError, match="'bad' failed in fold"):
        ek.cross_fit({**MEMBERS, "bad": Ridge(-1)}, X, y, cv=3, test=X_test)
    same(ek.recover().test.to_frame(), pool.test.to_frame())


@pytest.mark.parametrize("positive", [None, "died"])
def test_a_single_probability_is_of_one_class_in_both_sets(positive):
    truth = ["died", "lived", "lived"]
    oof = [0.9, 0.2, 0.3]
    for test in ({"a": oof}, ek.Pool.from_predictions({"a": oof}, task="classification")):
        pool = ek.Pool.from_predictions({"a": oof}, truth, positive=positive, test=(test, truth))
        same(ek.blend(pool, "mean").predict_proba(pool.test), pool.to_frame())
        assert pool.test.y.tolist() == truth


def test_files_are_paired_by_name(pool, tmp_path):
    for name in pool.names:
        oof = pd.DataFrame({"guess": pool.to_frame()[name], "price": y, "fold": pool.folds})
        oof.to_csv(tmp_path / f"oof_{name}.csv", index_label="id")
        pool.test.to_frame()[name].rename("price").to_csv(tmp_path / f"{name}_test.csv", index_label="id")
    read = ek.read_predictions(tmp_path / "oof_*", truth="price", test=tmp_path / "*_test.csv")
    same(read.test.to_frame()[["oof_ridge", "oof_lasso"]], pool.test.to_frame())
    assert read.test.y is None
    with pytest.raises(ValueError, match="not named like the members"):
        ek.read_predictions(tmp_path / "oof_*", truth="price", test=tmp_path / "ridge_test.csv")


@pytest.mark.parametrize("cv", [KFold(3), RepeatedKFold(n_splits=2, n_repeats=2, random_state=0), TimeSeriesSplit(3)])
def test_scores_by_fold_are_scikit_learns(cv):
    scores = ek.cross_fit(MEMBERS, X, y, cv).scores("r2", by="fold")
    same(scores.loc["ridge"], cross_val_score(Ridge(), X, y, cv=cv))


def test_splits_and_models_are_lists_that_print_briefly(pool):
    same(cross_val_predict(Ridge(), X, y, cv=pool.splits), pool.to_frame()["ridge"])
    assert repr(pool.splits) == "[3 splits of positions: 40 to train, 20 to test]"
    assert b"ensemblekit" not in pickle.dumps(pool.splits)
    for model, (train, _) in zip(pool.without_models().models("ridge"), pool.splits, strict=True):
        same(model.coef_, Ridge().fit(X.iloc[train], y.iloc[train]).coef_)
    same(pool.models("ridge", refit=True)[0].coef_, Ridge().fit(X, y).coef_)
    with pytest.raises(ValueError, match="no models for 'remote'"):
        pool.add({"remote": y}).models("remote")


def test_splits_from_folds_in_time_order_train_on_the_past_alone():
    pool = ek.Pool.from_predictions({"a": [0.5] * 5}, [1.5] * 5, folds=[-1, 0, 0, 1, -1], ordered=True)
    assert [(train.tolist(), test.tolist()) for train, test in pool.splits] == [([0], [1, 2]), ([0, 1, 2], [3])]
