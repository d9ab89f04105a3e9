import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import ensemblekit as ek
from ensemblekit._members.prepare import Prepare
from tests.support import Spy

VIEWS = {"body": ["age", "sex"], "lab": ["chol", "sugar"], "note": "note"}


@pytest.fixture
def clinic():
    """Every third patient lacks the laboratory, and every fifth the note."""
    rng, n = np.random.default_rng(0), 120
    y = pd.Series(rng.choice(["ill", "well"], n))
    ill = (y == "ill").to_numpy()
    words = np.where(ill, "sharp pain in the chest", "feels fine and sleeps well")
    X = pd.DataFrame(
        {
            "age": rng.normal(50 + 10 * ill, 10),
            "sex": rng.choice(["f", "m"], n),
            "chol": rng.normal(2 * ill),
            "sugar": rng.normal(ill),
            "note": [f"{text} since day {day}" for day, text in enumerate(words)],
        }
    )
    X.loc[::3, ["chol", "sugar"]] = np.nan
    X.loc[::5, "note"] = None
    return X, y


@pytest.mark.parametrize(
    "columns",
    [
        ["b", "c"],
        ("b", "c"),
        {"c", "b"},
        pd.Index(["b", "c"]),
        [1, 2],
        [-3, -2],
        slice(1, 3),
        slice("b", "c"),
        [False, True, True, False],
        make_column_selector("b|c"),
    ],
)
def test_every_way_to_select_gives_the_same_model(columns):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)), columns=list("abcd"))
    view = ek.View(LinearRegression(), columns).fit(X, 2 * X["b"] - X["c"])
    assert view.estimator_.coef_ == pytest.approx([2, -1])
    assert view.predict(X[list("dcba")]) == pytest.approx(2 * X["b"] - X["c"])


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sparse.coo_matrix, pd.DataFrame])
def test_positions_select_from_any_table(form):
    X = np.random.default_rng(0).normal(size=(20, 3))
    view = ek.View(LinearRegression(), 1).fit(form(X), 3 * X[:, 1])
    assert view.estimator_.coef_ == pytest.approx([3])


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, "", "  "])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_a_row_is_absent_only_if_every_column_is_missing(gap, dtype):
    X = pd.DataFrame({"n": [1, None, None], "t": pd.Series([gap, "x", gap], dtype=dtype), "other": 1})
    assert ek.View(Ridge(), ["n", "t"]).present(X).tolist() == [True, True, False]


def test_a_view_trains_on_just_the_rows_that_have_it_and_are_in_its_segment():
    numbers = np.arange(40.0)
    X = pd.DataFrame({"lab": np.where(numbers % 4 == 0, np.nan, numbers), "age": numbers})
    Spy.log.clear()
    pool = ek.cross_fit({"old": ek.View(Spy(), "lab", rows=lambda X: X["age"] >= 20)}, X, numbers)
    served = {row for row in range(20, 40) if row % 4}
    assert set(np.flatnonzero(pool.present["old"])) == served
    assert sorted(map(sorted, Spy.log)) == sorted(sorted(r for r in served if pool.folds[r] != k) for k in range(5))


def test_weights_follow_the_rows_that_are_kept():
    X, y, weights = np.array([[0], [1], [np.nan], [2], [3.0]]), np.array([0, 2, 99, 1, 5.0]), np.arange(1.0, 6)
    kept = [0, 1, 3, 4]
    expected = Ridge().fit(X[kept], y[kept], weights[kept]).coef_
    assert ek.View(Ridge()).fit(X, y, weights).estimator_.coef_ == pytest.approx(expected)


def test_a_selector_is_not_asked_again_of_new_rows(clinic):
    X, y = clinic
    members = ek.per_view(LogisticRegression(), {"numbers": make_column_selector(dtype_include="number")})
    blend = ek.blend(ek.cross_fit(members, X, y), "mean")
    typed = pd.DataFrame([X.iloc[0].to_dict() | {"chol": None, "sugar": None}])
    assert blend.predict_proba(typed).to_numpy() == pytest.approx(blend.predict_proba(X[:1]).to_numpy())


@pytest.mark.parametrize(
    ("view", "message"),
    [
        (ek.View(GaussianNB(), ["age", "chl"]), "'lab'.*Unknown column 'chl'. Did you mean 'chol'"),
        (ek.View(GaussianNB(), [7]), "Unknown column 7"),
        (ek.View(GaussianNB(), []), "selects no column"),
        (ek.View(GaussianNB(), make_column_selector("^z")), "selects no column"),
        (ek.View(GaussianNB(), [True, False]), "mask has 2 values, but X has 5 columns"),
        (ek.View(GaussianNB(), "age", rows=[True] * 120), "rows must be a function"),
        (ek.View(GaussianNB(), "age", rows=lambda X: X["age"]), "True or False"),
        (ek.View(GaussianNB(), "age", rows=lambda X: X["age"] > X["age"].median()), "each row on its own"),
    ],
)
def test_a_bad_view_is_named(clinic, view, message):
    with pytest.raises(ek.MemberError, match=message):
        ek.cross_fit({"lab": view}, *clinic)


def test_names_need_a_table_with_names_and_new_rows_need_the_columns(clinic):
    X, y = clinic
    with pytest.raises(ValueError, match="no column 'age': it has no names"):
        ek.View(GaussianNB(), "age").fit(X[["age"]].to_numpy(), y)
    blend = ek.blend(ek.cross_fit(ek.per_view(GaussianNB(), VIEWS), X, y), "mean")
    with pytest.raises(ek.MemberError, match=r"'lab' failed on the new rows.*'chol'"):
        blend.predict(X.drop(columns="chol"))


@pytest.mark.parametrize("kept", [slice(0, 0), slice(1, 2), slice(0, 24), slice(0, 30)])
def test_a_view_with_no_rows_in_some_fold_is_absent_there(clinic, kept):
    X, y = clinic
    X = X.assign(rare=X["age"].iloc[kept])
    pool = ek.cross_fit(ek.per_view(LogisticRegression(), VIEWS | {"rare": "rare"}), X, y, cv=KFold(5))
    assert pool.present["rare"].sum() == (30 if kept.stop == 30 else 0)
    table = ek.compare(pool, ["mean", "auto"])
    assert table.loc[["best", "mean", "auto"], "rows"].eq(120).all()
    assert np.isfinite(table.loc[["best", "mean", "auto"], "score"]).all()
    assert ek.blend(pool).predict(X).notna().all()


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        GaussianNB(),
        MultinomialNB(),
        LinearSVC(),
        KNeighborsClassifier(),
        HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=5),
        make_pipeline(StandardScaler(), LogisticRegression()),
        GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_one_call_serves_numbers_categories_and_text(clinic, estimator):
    pool = ek.cross_fit(ek.per_view(estimator, VIEWS, early=True), *clinic, cv=2)
    assert pool.present.sum().to_dict() == {"body": 120, "lab": 80, "note": 96, "early": 120}
    assert (pool.scores("accuracy")[["note", "early"]] > 0.85).all()


def test_pipelines_that_read_raw_columns_get_them(clinic):
    estimators = {
        "body": make_pipeline(make_column_transformer((OneHotEncoder(), ["sex"])), LogisticRegression()),
        "lab": GaussianNB(),
        "note": make_pipeline(TfidfVectorizer(), LogisticRegression()),
    }
    pool = ek.cross_fit(ek.per_view(estimators, VIEWS | {"note": ["note", "sex"]}, early=GaussianNB()), *clinic)
    assert "chest" in pool._members["note"].fits[0,].model.estimator.estimator_[0].vocabulary_
    assert pool._members["body"].fits[0,].model.estimator.estimator_[-1].n_features_in_ == 2


def test_the_baseline_sees_only_columns_that_are_in_a_view(clinic):
    X, y = clinic
    early = ek.per_view(GaussianNB(), {"a": "age", "b": make_column_selector("chol|age")}, early=True)["early"]
    assert early.fit(X.assign(leak=y), y).columns_ == ["age", "chol"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"body": GaussianNB()}, VIEWS), "no estimator for 'lab', 'note'"),
        (({"lob": GaussianNB()}, VIEWS), "Did you mean 'lab'"),
        ((dict.fromkeys(VIEWS, GaussianNB()), VIEWS, True), "early=estimator"),
        ((GaussianNB(), {"early": "age"}, True), "Rename the view"),
        ((GaussianNB, VIEWS), "Call it"),
        ((GaussianNB(), {}), "views must be a dict"),
    ],
)
def test_bad_arguments_of_per_view(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ek.per_view(*arguments)


def test_wrappers_and_bags_keep_the_absence(clinic):
    X, y = clinic
    lab = ek.per_view(LogisticRegression(), VIEWS)["lab"]
    members = {"inside": ek.Unweighted(lab), "outside": ek.View(ek.Unweighted(KNeighborsClassifier()), VIEWS["lab"])}
    members |= {"tuned": GridSearchCV(lab, {"estimator__model__tol": [1e-4]}, cv=2), "piped": make_pipeline(lab)}
    members |= {"calibrated": CalibratedClassifierCV(lab, cv=2)}
    pool = ek.cross_fit(members | ek.bag(lab, 2, "patches"), X, y, sample_weight=np.arange(120) % 2 + 1)
    assert pool.present.eq(X["chol"].notna(), axis=0).all(axis=None)
    out_of_bag = ek.cross_fit(ek.bag(lab, 20), X, y, cv="oob").present
    assert out_of_bag.any(axis=1).equals(X["chol"].notna())


def test_preparing_learns_from_the_training_rows_alone():
    train = pd.DataFrame({"n": [1, 3], "code": pd.Categorical([1, 2]), "day": pd.to_datetime(["2020-1-1", "2020-1-3"])})
    new = pd.DataFrame({"n": ["5", None], "code": [2.0, 7.0], "day": pd.to_datetime(["2020-1-4", None])})
    assert Prepare().fit(train).transform(new).tolist() == [[3, 2, 0, 1], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["typical angina", "no pain"] * 10, "categories"),
        ([f"id{n}" for n in range(20)], "categories"),
        ([f"{n}.5" for n in range(20)], "numbers"),
        ([True, False, None] * 7, "numbers"),
        ([f"nice dress {n}" for n in range(20)], "text"),
        (["胸口很痛已经三天", "今天感觉非常良好"] * 10, "text"),
    ],
)
def test_the_kind_of_a_column(values, kind):
    assert [step.kind for step in Prepare().fit(pd.DataFrame({"c": values})).steps_] == [kind]


@pytest.mark.parametrize(("value", "message"), [("high", "'n' held numbers.*'high'"), (np.inf, "'n' hold infinity")])
def test_a_value_that_is_no_number_is_named(value, message):
    with pytest.raises(ValueError, match=message):
        Prepare().fit(pd.DataFrame({"n": [1, 3]})).transform(pd.DataFrame({"n": [value]}))
