"""Bagging, and the variance of what it makes."""

import warnings

import numpy as np
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import BaggingClassifier, BaggingRegressor, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import ensemblekit as ek
from benchmarks.peers.race import Race

SIZES, ROUNDS = 50, 10


def decompose(options):
    from mlxtend.evaluate import bias_variance_decomp

    X, y = make_friedman1(options.rows(500), noise=1, random_state=0)
    cut = int(0.7 * len(y))

    def ours():
        rng = np.random.RandomState(0)  # draws the very training sets that mlxtend does
        sets = [(X[rows], y[rows]) for rows in (rng.choice(cut, cut) for _ in range(ROUNDS))]
        table = ek.decompose(ek.bag(DecisionTreeRegressor(), SIZES), X[cut:], y[cut:], training_sets=sets)
        return table[["loss", "ensemble_bias_and_noise", "ensemble_variance"]].to_numpy()

    def theirs():
        seeds = np.random.RandomState(0)  # fresh bags for each fit
        bags = (BaggingRegressor(n_estimators=size, random_state=seeds) for size in range(1, SIZES + 1))
        return [bias_variance_decomp(bag, X[:cut], y[:cut], X[cut:], y[cut:], "mse", ROUNDS, 0) for bag in bags]

    def gap(ours, theirs):
        """The bags differ by chance, so this is the worst term's mean difference in proportion."""
        return np.abs(ours / theirs - 1).mean(axis=0).max()

    size = f"{len(y):,} rows, {ROUNDS} rounds"
    yield Race(f"Bias and variance, sizes 1 to {SIZES}", size, "mlxtend", 20, ours, theirs, gap, 1.5 / len(y) ** 0.5)


def jackknife(options):
    from forestci import random_forest_error

    n_rows = options.rows(10_000)
    X, y = make_friedman1(2 * n_rows, noise=1, random_state=0)
    X, y, new = X[:n_rows], y[:n_rows], X[n_rows:]
    forest = RandomForestRegressor(200, max_features=0.3, min_samples_leaf=5, random_state=0).fit(X, y)

    def ours():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "200 members are too few")  # true of both sides
            return ek.jackknife_variance(forest, new)["variance"].to_numpy()

    def theirs():
        return random_forest_error(forest, X.shape, new, calibrate=False, memory_constrained=True, memory_limit=100)

    def gap(ours, theirs):
        """In proportion, where forestci's estimate is positive; the kit gives no negative variance."""
        return np.abs(ours - theirs)[theirs > 0].max() / theirs.max()

    yield Race("Jackknife variance", f"200 trees, {n_rows:,} x {n_rows:,}", "forestci, chunked", 4, ours, theirs, gap)


def bag(options):
    n_rows = options.rows(5000)
    X, y = make_classification(2 * n_rows, 20, n_informative=10, flip_y=0.1, random_state=0)
    (X, new), (y, truth) = np.split(X, 2), np.split(y, 2)

    def ours():
        pool = ek.cross_fit(ek.bag(DecisionTreeClassifier(), 100), X, y, cv="oob", n_jobs=options.workers)
        blend = ek.blend(pool, "mean")
        return np.mean(blend.predict() == y), np.mean(blend.predict(new) == truth)

    def theirs():
        model = BaggingClassifier(n_estimators=100, oob_score=True, n_jobs=options.workers, random_state=0).fit(X, y)
        return model.oob_score_, model.score(new, truth)

    size = f"100 x {n_rows:,}, {options.workers} job(s)"
    yield Race("Bag, score out of bag, predict", size, "BaggingClassifier", 1, ours, theirs, tolerance=1 / n_rows**0.5)
