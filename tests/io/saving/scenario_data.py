"""Small, seeded data for the scenarios. The first rows are for learning, and the rest are new."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import ensemblekit as ek

N_OLD = 150
N_NEW = 21
N_ROWS = N_OLD + N_NEW
OLD = slice(0, N_OLD)
NEW = slice(N_OLD, N_ROWS)
INDEX = pd.Index([f"row-{number:03}" for number in range(N_ROWS)], name="id")
FOLDS = np.arange(N_OLD) % 3
GROUPS = np.array([f"site-{number % 30}" for number in range(N_OLD)])
WEIGHTS = 1 + np.arange(N_OLD) % 4 / 2
SIGNALS = np.random.default_rng(0).normal(size=(N_ROWS, 4))
LEVEL = SIGNALS @ [1.0, -0.8, 0.6, 0.3] + np.random.default_rng(1).normal(0, 0.4, N_ROWS)

# What the members give: numbers, probabilities of two or three classes, or labels of three classes.
KINDS = ("numbers", "two", "three", "labels")
CLASSES = {"two": ["no", "yes"], "three": ["high", "low", "middle"], "labels": ["high", "low", "middle"]}

# A stored fit that was lost would be made again and give the same numbers, so only a count shows the loss.
FITS = []


class CountedRidge(Ridge):
    def fit(self, X, y, sample_weight=None):
        FITS.append(len(y))
        return super().fit(X, y, sample_weight)


class CountedBayes(GaussianNB):
    def fit(self, X, y, sample_weight=None):
        FITS.append(len(y))
        return super().fit(X, y, sample_weight)


def squashed(values):
    """Between 0 and 1, which every rule for numbers accepts."""
    return 1 / (1 + np.exp(-values / 2))


def target(kind, rows=OLD):
    if kind == "numbers":
        values = squashed(LEVEL)
    elif kind == "two":
        values = np.where(LEVEL > 0.4, "yes", "no")
    else:
        values = np.array(["low", "middle", "high"])[np.digitize(LEVEL, [-0.6, 0.7])]
    return pd.Series(values, INDEX, name="outcome").iloc[rows]


def linear(kind):
    if kind == "numbers":
        return Ridge()
    return LogisticRegression()


def tree(kind):
    if kind == "numbers":
        return DecisionTreeRegressor(max_depth=3)
    return DecisionTreeClassifier(max_depth=3)


def members(kind):
    if kind == "numbers":
        return {"counted": CountedRidge(), "tree": tree(kind)}
    return {"counted": CountedBayes(), "tree": tree(kind)}


def numeric(rows=OLD):
    return pd.DataFrame(SIGNALS, INDEX, list("abcd")).iloc[rows].copy()


def array(rows=OLD):
    return SIGNALS[rows].copy()


def gappy(rows=OLD):
    table = numeric(slice(None))
    table.iloc[::5, :2] = np.nan
    table.iloc[1::7, 2] = np.nan
    return table.iloc[rows]


def wide(rows=OLD):
    """More columns than the combiners that read features keep."""
    noise = np.random.default_rng(2).normal(size=(N_ROWS, 70))
    return np.hstack([SIGNALS, noise])[rows]


def matrix(rows=OLD):
    """Sparse, and wide enough to be cut to components."""
    noise = np.random.default_rng(3).normal(size=(N_ROWS, 110))
    values = np.hstack([SIGNALS, noise * (noise > 1)])
    return sparse.csr_matrix(np.abs(values))[rows]


@cache
def _notes():
    rng = np.random.default_rng(4)
    notes = []
    for level in LEVEL:
        words = [f"word{number}" for number in rng.integers(130, size=7)]
        mood = ["poor", "good"][int(level > 0)]
        notes.append(" ".join([mood, *words]))
    return notes


def texts(rows=OLD):
    return _notes()[rows]


def mixed(rows=OLD):
    """Gaps, categories, text and dates. There are over 100 towns, and the new rows bring unseen ones."""
    table = gappy(slice(None))
    table["flag"] = SIGNALS[:, 3] > 0
    table["colour"] = pd.Categorical(np.resize(["red", "green", None, "blue"], N_ROWS))
    table["town"] = [f"town{number % 120}" for number in range(N_OLD)] + ["town3", "unseen", None] * 7
    table["note"] = _notes()
    table["day"] = pd.date_range("2020-01-01", periods=N_ROWS, tz="UTC")
    table.loc[INDEX[::11], "day"] = pd.NaT
    return table.iloc[rows]


def sources(rows=OLD):
    """One source of each type. Only the first covers every row."""
    ids = INDEX[rows]
    return {
        "basics": numeric(rows)[["a", "b"]],
        "lab": gappy(rows)["c"].dropna(),
        "scan": (array(rows).reshape(-1, 2, 2)[::2], ids[::2]),
        "counts": (matrix(rows)[3:, :8], ids[3:]),
        "notes": (texts(rows)[:-4], ids[:-4]),
    }


def _column(kind, number):
    rng = np.random.default_rng(10 + number)
    # Each member is a specialist, so that weights by row have something to find.
    noise = (0.4 + 0.1 * number) * (1 + (SIGNALS[:, number % 4] > 0))
    guess = LEVEL + noise * rng.normal(size=N_ROWS)
    if kind == "numbers":
        return pd.Series(squashed(guess), INDEX)
    centres = {"two": [-0.4, 1.2], "three": [1.4, -1.3, 0.0], "labels": [1.4, -1.3, 0.0]}[kind]
    supports = np.exp(-((guess[:, None] - centres) ** 2) / 2)
    table = pd.DataFrame(supports / supports.sum(axis=1, keepdims=True), INDEX, CLASSES[kind])
    if kind == "labels":
        return table.idxmax(axis=1)
    return table


def predictions(kind, rows, absent, n_members):
    """With `absent`, the rows go through the patterns of presence, and each row keeps some member."""
    patterns = np.arange(N_ROWS) % 7 + 1
    patterns[:N_OLD:2] = 7
    columns = {}
    for number in range(n_members):
        column = _column(kind, number)
        if absent:
            column.loc[(patterns >> number % 3) & 1 == 0] = np.nan
        columns[f"m{number}"] = column.iloc[rows]
    return columns


def bare_pool(kind, absent=False, n_members=3, rows=OLD, truth=True, **options):
    if truth:
        options["y"] = target(kind, rows)
    if kind == "numbers":
        options["task"] = "regression"
    columns = predictions(kind, rows, absent, n_members)
    return ek.Pool.from_predictions(columns, classes=CLASSES.get(kind), **options)


@cache
def new_pool(kind, n_members=3, features=None):
    """New rows with their truth, in every pattern of presence."""
    X = None
    if features is not None:
        X = features(NEW)
    return bare_pool(kind, absent=True, n_members=n_members, rows=NEW, X=X)
