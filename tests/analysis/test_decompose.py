from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, rel_entr
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import TimeSeriesSplit, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

import ensemblekit as ek
from tests.support import data, members, weighable


class NoisyMean(RegressorMixin, BaseEstimator):
    """The mean of y plus a random number: both of its variances are known."""

    def __init__(self, scale=1.0, random_state=None):
        self.scale, self.random_state = scale, random_state

    def fit(self, X, y):
        self.value_ = y.mean() + self.scale * np.random.default_rng(self.random_state).normal()
        return self

    def predict(self, X):
        return np.full(len(X), self.value_)


class Witness(DummyRegressor):
    """Logs the row numbers, in the first feature, that it is fitted on and asked about."""

    log: ClassVar[list] = []

    def fit(self, X, y):
        self.rows_ = X[:, 0]
        return super().fit(X, y)

    def predict(self, X):
        self.log.append((self.rows_, X[:, 0]))
        return super().predict(X)


def fitted_by_hand(n_classes, rounds=4):
    """The arguments of decompose, and predictions of shape (rounds, members, rows, classes)."""
    X, y = data(n_classes, 50 * (rounds + 1))
    (X, y), *sets = zip(np.split(X, rounds + 1), np.split(y, rounds + 1))
    models = members(n_classes)
    fits = [[clone(model).fit(*pair) for model in models.values()] for pair in sets]
    predictions = [[m.predict_proba(X) if n_classes else m.predict(X)[:, None] for m in row] for row in fits]
    return {"members": models, "X": X, "y": y, "training_sets": sets}, np.array(predictions)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_squared_terms_match_their_definitions(n_classes):
    arguments, predictions = fitted_by_hand(n_classes)
    table = ek.decompose(**arguments, loss="squared")
    y = np.eye(n_classes)[arguments["y"]] if n_classes else arguments["y"][:, None]
    for size in (1, 2, 3):
        q = predictions[:, :size]
        mean = q.mean(axis=1)
        parts = [mean - y, q.mean(axis=0) - y, q - q.mean(axis=0), q - mean[:, None]]
        parts += [mean.mean(axis=0) - y, mean - mean.mean(axis=0)]
        expected = [(part**2).sum(axis=-1).mean() / (2 if n_classes == 2 else 1) for part in parts]
        assert table.loc[size].tolist() == pytest.approx(expected)


def test_log_terms_are_divergences_from_geometric_means():
    def centroid(q, axis):
        means = np.exp(np.log(q).mean(axis=axis, keepdims=True))
        return means / means.sum(axis=-1, keepdims=True)

    arguments, q = fitted_by_hand(3)
    q, y = np.maximum(q, np.finfo(float).eps), np.eye(3)[arguments["y"]]
    pairs = [(y, centroid(q, 1)), (y, centroid(q, 0)), (centroid(q, 0), q), (centroid(q, 1), q)]
    expected = [rel_entr(*pair).sum(axis=-1).mean() for pair in pairs]
    assert ek.decompose(**arguments, loss="log").loc[3].tolist()[:4] == pytest.approx(expected)


def test_zero_one_by_hand_with_a_tie_and_a_harmful_vote():
    always = {label: DummyClassifier(strategy="constant", constant=label) for label in "ab"}
    sets = [(np.zeros((3, 1)), list(labels)) for labels in ("aab", "abb", "abb")]
    table = ek.decompose(always | {"prior": DummyClassifier()}, np.zeros((4, 1)), list("aaab"), training_sets=sets)
    # "a" errs on 1/4, "b" on 3/4, and "prior" sides with b twice in three rounds, so the vote does too.
    assert table["loss"].tolist() == pytest.approx([1 / 4, 1 / 2, 7 / 12])
    assert table.loc[3, ["bias_and_noise", "variance", "diversity"]].tolist() == pytest.approx(
        [7 / 12, -1 / 18, -1 / 18]
    )


def test_mlxtends_documented_tree_on_iris():
    X, y = load_iris(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=123, stratify=y)
    draws = np.random.RandomState(123).choice(len(y_train), (200, len(y_train)))
    sets = ((X_train[rows], y_train[rows]) for rows in draws)
    table = ek.decompose(DecisionTreeClassifier(random_state=123), X_test, y_test, training_sets=sets)
    assert table.loc[1].tolist()[:3] == pytest.approx([0.062, 0.022, 0.040], abs=1e-3)


@settings(max_examples=12)
@given(st.sampled_from([(0, "squared"), (2, "squared"), (2, "log"), (3, "log"), (3, "zero_one")]), st.integers(0, 99))
def test_terms_add_up_and_the_whole_ignores_the_order_of_members(case, seed):
    X, y = data(case[0], 60)
    options = {"loss": case[1], "rounds": 3, "sample_weight": np.arange(60) % 3, "random_state": seed}
    table = ek.decompose(weighable(case[0]), X, y, **options)
    np.testing.assert_allclose(table["loss"], table.eval("bias_and_noise + variance - diversity"), rtol=1e-12)
    np.testing.assert_allclose(table["loss"], table.eval("ensemble_bias_and_noise + ensemble_variance"), rtol=1e-12)
    backwards = ek.decompose(dict(reversed(weighable(case[0]).items())), X, y, **options)
    np.testing.assert_allclose(table.loc[2], backwards.loc[2], atol=1e-9)


def test_weights_on_test_rows_count_as_repeats():
    arguments, _ = fitted_by_hand(2)
    times = np.arange(50) % 3
    repeated = arguments | {name: arguments[name].repeat(times, axis=0) for name in "Xy"}
    np.testing.assert_allclose(ek.decompose(**arguments, sample_weight=times), ek.decompose(**repeated), atol=1e-12)


def test_the_true_function_splits_out_the_noise():
    def draw(rows):
        X = rng.normal(size=(rows, 1))
        return X, 3 * X[:, 0] + 2 * rng.normal(size=rows)

    rng = np.random.default_rng(0)
    arguments = {"training_sets": [draw(50) for _ in range(100)], "truth": lambda X: 3 * X[:, 0]}
    line, flat = (ek.decompose(m, *draw(5000), **arguments).loc[1] for m in (LinearRegression(), DummyRegressor()))
    assert line["noise"] == pytest.approx(4, rel=0.05) and 0 < line["bias"] < 0.01
    assert line["variance"] == pytest.approx(2 * 4 / 50, rel=0.25)  # two coefficients, each of variance 4 / 50
    assert flat["bias"] == pytest.approx(9, rel=0.05)
    assert flat["loss"] == pytest.approx(flat[["noise", "bias", "variance"]].sum())


@pytest.mark.parametrize("loss", ["squared", "log", "zero_one"])
def test_true_chances_give_the_bayes_loss_as_noise(loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 1))
    p = expit(2 * X[:, 0])
    y = np.where(rng.random(3000) < p, "yes", "no")
    row = ek.decompose(LogisticRegression(), X, y, loss, 5, [(range(1, 3000, 2), range(0, 3000, 2))], truth=p).loc[1]
    p, q = p[::2], 1 - p[::2]
    noise = {"squared": p * q, "log": -p * np.log(p) - q * np.log(q), "zero_one": np.minimum(p, q)}[loss]
    assert row["noise"] == pytest.approx(noise.mean()) and 0 <= row["bias"] < 0.005
    assert row["loss"] == pytest.approx(row[["noise", "bias", "variance"]].sum())


def test_rho_is_unbiased_where_the_plain_estimate_is_four_times_too_high():
    rng = np.random.default_rng(0)
    X = np.zeros((2, 1))
    sets = [(X, np.full(2, mean)) for mean in rng.normal(scale=0.05**0.5, size=1500)]
    table = ek.decompose([NoisyMean(0.95**0.5, random_state=0)] * 5, X, [0.5, 1.5], training_sets=sets)
    assert table.attrs["rho"] == pytest.approx(0.05, abs=0.02)
    assert table.attrs["s2"] == pytest.approx(1, rel=0.05)
    assert table.attrs["randomisation_variance"] == pytest.approx(0.95, rel=0.05)
    assert table.loc[5, "measured_variance"] / table.attrs["s2"] > 0.2
    np.testing.assert_allclose(table["measured_variance"], table["predicted_variance"], rtol=0.1)
    np.testing.assert_allclose(table["measured_variance"] * 1499 / 1500, table["ensemble_variance"])
    enough, rho = table.attrs["enough"], table.attrs["rho"]
    assert rho + (1 - rho) / enough <= 1.05 * rho < rho + (1 - rho) / (enough - 1)


def test_copies_that_are_not_random_gain_nothing():
    table = ek.decompose([Ridge()] * 3, *data(0), rounds=3)
    assert (table.attrs["rho"], table.attrs["enough"]) == (1, 1) and not table["diversity"].any()


@pytest.mark.parametrize(
    ("models", "copies"),
    [
        (ek.bag(Ridge(), 2), True),
        (ek.bag(ek.View(Ridge(), [0, 1]), 2, "subsample"), True),
        (ek.bag(Ridge(), 1) | ek.bag(Ridge(), 1, size=0.5, name="half"), False),
        (ek.bag(Ridge(), 1) | ek.bag(Ridge(), 1, "subsample"), False),
        ([make_pipeline(SimpleImputer(), ExtraTreeRegressor(random_state=seed)) for seed in (1, 2)], True),
        ([ExtraTreeRegressor(max_depth=depth) for depth in (1, 2)], False),
    ],
)
def test_rho_is_given_for_copies_only(models, copies):
    table = ek.decompose(models, *data(0), rounds=3)
    assert ("predicted_variance" in table) == ("rho" in table.attrs) == copies
    assert table.loc[2, "diversity"] > 0


@pytest.mark.parametrize("options", [{}, {"groups": np.arange(60) // 4}, {"cv": TimeSeriesSplit(3)}])
def test_no_training_set_touches_the_test_rows(options):
    Witness.log.clear()
    ek.decompose(Witness(), np.arange(60)[:, None], np.linspace(0, 1, 60), rounds=5, **options)
    unit = 4 if "groups" in options else 1
    assert len({tuple(train) for train, _ in Witness.log}) == 5 and len({tuple(test) for _, test in Witness.log}) == 1
    for train, test in Witness.log:
        assert not set(train // unit) & set(test // unit)
        if "cv" in options:
            assert train.max() < test.min() and (np.diff(train) == 1).mean() > 0.5


def test_an_absent_member_leaves_its_rows_to_the_others():
    X, y = data(0)
    X = pd.DataFrame(X, columns=list("abcde"))
    segment = ek.View(DummyRegressor(strategy="constant", constant=10), rows=lambda X: X["a"] > 0)
    everywhere = DummyRegressor(strategy="constant", constant=0)
    table = ek.decompose([segment, everywhere], X, y, training_sets=[(X, -y)] * 2)
    inside = (X["a"] > 0).to_numpy()
    assert table["loss"].tolist() == pytest.approx([np.mean((y[inside] - 10) ** 2), np.mean((y - 5 * inside) ** 2)])
    assert table.loc[2, "diversity"] == pytest.approx(25 * inside.mean()) and "differ in their rows" in repr(table)
    with pytest.raises(ValueError, match="no rows for 'view'"):
        ek.decompose(segment, X, y, training_sets=[(X, -y), (X[~inside], -y[~inside])])


def test_labels_only_and_a_class_that_the_test_rows_lack():
    X, y = data(3)
    y = np.array(["x", "y", "z"])[y]
    table = ek.decompose(RidgeClassifier(), X[y != "x"], y[y != "x"], training_sets=[(X + 0.1, y)] * 2)
    assert table.loc[1, "loss"] == pytest.approx(1 - RidgeClassifier().fit(X + 0.1, y).score(X[y != "x"], y[y != "x"]))


def test_the_same_for_any_n_jobs_and_near_a_billion():
    X, y = data(0)
    models = ek.bag(Ridge(), 3)
    table = ek.decompose(models, X, y, rounds=4, sampler="bayesian")
    assert table.equals(ek.decompose(models, X, y, rounds=4, sampler="bayesian", n_jobs=2))
    np.testing.assert_allclose(ek.decompose(models, X, y + 1e9, rounds=4, sampler="bayesian"), table, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Ridge(), {"loss": "log"}, "does not apply to regression"),
        (Ridge(), {"loss": "sqared"}, "Did you mean 'squared'"),
        (RidgeClassifier(), {"loss": "log"}, "'ridgeclassifier' cannot give"),
        (Ridge(), {"rounds": 1}, "from 2 to"),
        (Ridge(), {"cv": "oob"}, "no test rows"),
        (Ridge(), {"sampler": "subspace"}, "ek.bag"),
        (Ridge(), {"truth": [1.5, 2.5]}, "'truth' has 2 rows"),
        (Ridge(), {"truth": np.full(150, np.nan)}, "truth has no value"),
        (Ridge(), {"training_sets": data()}, "pair"),
        (FrozenEstimator(Ridge().fit(*data())), {}, "unfitted"),
        (DecisionTreeRegressor(max_depth=-1), {}, "'decisiontreeregressor' failed on training set 0"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ek.decompose(model, *data(), **options)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_training_sets_may_not_be_the_test_rows(n_classes):
    X, y = map(np.asarray, data(n_classes))
    for trained, tested in [(slice(60), slice(None)), (slice(None), slice(60))]:
        with pytest.raises(ValueError, match="shares its rows"):
            ek.decompose(members(n_classes), X[tested], y[tested], training_sets=[(X[trained], y[trained])] * 2)
