"""Count how often `compare` says "better" on pure noise, and how often when the gain is real.

Usage: python -m benchmarks.honesty [--runs 200] [--members 24] [SPLIT ...]

Each member is a nearest-mean classifier on its own five features. On noise no feature tells anything about the
class, so every combiner's true AUC is 0.5 and each "better" is a false alarm. With a signal, every member has a
weak clue of its own, so combining them truly helps. A run counts if any of the combiners is called better.
"""

import argparse

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import TimeSeriesSplit

import ensemblekit as ek

ROWS, WIDTH, SIGNAL = 200, 5, 0.25
SPLITS = ["nested", "groups", "time order", "hold-out", "bare with folds", "bare without folds"]


class NearestMean(ClassifierMixin, BaseEstimator):
    def __init__(self, first=0):
        self.first = first

    def fit(self, X, y):
        own = X[:, self.first : self.first + WIDTH]
        low, high = own[y == 0].mean(axis=0), own[y == 1].mean(axis=0)
        self.classes_, self.direction_, self.middle_ = np.arange(2), high - low, (high + low) / 2
        return self

    def predict_proba(self, X):
        chance = special.expit((X[:, self.first : self.first + WIDTH] - self.middle_) @ self.direction_)
        return np.column_stack([1 - chance, chance])


def make_pool(split, signal, n_members, seed):
    rng = np.random.default_rng(seed)
    rows = 2 * ROWS if split in ("time order", "hold-out") else ROWS  # they score only some of their rows
    y = rng.integers(2, size=rows)
    X, groups = rng.normal(size=(rows, n_members * WIDTH)), None
    if split == "groups":  # four near copies of each case
        groups = np.arange(rows) // 4
        X, y = X[groups] + 0.3 * rng.normal(size=X.shape), y[groups]
    X += signal * y[:, None]
    cv = {"time order": TimeSeriesSplit(8), "hold-out": 0.5}.get(split, 5)
    pool = ek.cross_fit({f"m{n}": NearestMean(n * WIDTH) for n in range(n_members)}, X, y, cv=cv, groups=groups)
    if not split.startswith("bare"):
        return pool
    return ek.Pool.from_predictions(pool._predictions.columns, y, folds=pool.folds if "with folds" in split else None)


def says_better(split, signal, n_members, seed, combiners=None):
    table = ek.compare(make_pool(split, signal, n_members, seed), combiners, metric="roc_auc")
    return bool((table["verdict"] == "better").any())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("splits", nargs="*", default=SPLITS)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--members", type=int, default=24)
    parser.add_argument("--combiners", nargs="+")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()

    def rate(split, signal, runs):
        calls = (delayed(says_better)(split, signal, options._members, seed, options.combiners) for seed in range(runs))
        return np.mean(Parallel(options.jobs)(calls))

    rates = {split: (rate(split, 0, options.runs), rate(split, SIGNAL, options.runs // 5)) for split in options.splits}
    table = pd.DataFrame.from_dict(rates, orient="index", columns=["false alarms", "real gains found"])
    print(table.to_string(float_format="{:.1%}".format))
    raise SystemExit(int(table["false alarms"].drop("bare without folds", errors="ignore").max() > 0.05))


if __name__ == "__main__":
    main()
