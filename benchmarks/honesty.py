"""Count how often the kit reports a gain where there is none, and how often it finds one that is real.

Usage: python -m benchmarks.honesty [--runs 120] [--jobs -1] [--metrics NAME ...] [LAYOUT ...]

Each member is a least-squares fit, or its linear discriminant, on a few features. A run takes the next metric, of all
those in the registry and a few awkward ones, and the next of these sets of members, which no combiner can improve on:

- constant: members that see only noise, and one that predicts the mean of its training rows;
- many: 24 members that see only noise, where a leak between folds is largest, and that constant;
- duplicated: two copies of a good member, and that constant;
- equally good: members that share one clue, each with a noise feature of its own.

A run is a false alarm if `compare` calls any default combiner better. For real gains, each member has its own clue.
`blend.predict()`, `contributions` and `prune` are asked about a good member and a constant, which adds nothing to it.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.model_selection import LeaveOneOut, TimeSeriesSplit

import ensemblekit as ek

MAX_FALSE_ALARMS = 0.05
FLATTERY = 0.9  # a loss below this share of the best member's, where nothing can be gained
N_CLUES = 8
N_FEATURES = 120
NO_GAIN = {
    "constant": [[], [0, 1], [2, 3], [4, 5], [6, 7]],
    "many": [[], *np.arange(N_FEATURES).reshape(24, -1).tolist()],
    "duplicated": [[0], [0], []],
    "equally good": [[0, 1], [0, 2], [0, 3], [0, 4]],
}
OWN_CLUES = [[column] for column in range(N_CLUES)]
PARAMETERS = {"cost": {"false_positive": 1, "false_negative": 3}, "map_at_k": {"k": 2}}
SCORERS = ["neg_median_absolute_error", "neg_max_error"]  # not smooth, and without influence functions


@dataclass(frozen=True)
class Layout:
    rows: int = 200
    cv: object = 5
    groups: int = 0  # each has an effect of its own on the target
    positives: int = 0  # if the class is rare
    bare: bool = False  # predictions without their models
    known_folds: bool = True
    nested: bool = True


LAYOUTS = {
    "nested": Layout(),
    "5 positives": Layout(rows=300, positives=5),
    "10 positives": Layout(rows=300, positives=10),
    "4 groups": Layout(rows=240, cv=4, groups=4),
    "8 groups": Layout(rows=240, cv=4, groups=8),
    "12 groups": Layout(rows=240, groups=12),
    "leave-one-out": Layout(rows=60, cv=LeaveOneOut(), nested=False),
    "time order": Layout(rows=400, cv=TimeSeriesSplit(8)),
    "hold-out": Layout(rows=400, cv=0.5),
    "bare with folds": Layout(bare=True),
    "bare without folds": Layout(bare=True, known_folds=False),
}


class LeastSquares(RegressorMixin, BaseEstimator):
    def __init__(self, columns=()):
        self.columns = columns

    def fit(self, X, y):
        own = X[:, self.columns]
        self.centre_, self.level_ = own.mean(axis=0), y.mean()
        self.slopes_ = np.linalg.lstsq(own - self.centre_, y - self.level_)[0]
        return self

    def predict(self, X):
        return self.level_ + (X[:, self.columns] - self.centre_) @ self.slopes_


class Discriminant(ClassifierMixin, BaseEstimator):
    def __init__(self, columns=()):
        self.columns = columns

    def fit(self, X, y):
        low, high = (X[y == label][:, self.columns].mean(axis=0) for label in (0, 1))
        self.classes_, self.direction_, self.middle_ = np.arange(2), high - low, (high + low) / 2
        self.prior_ = special.logit(y.mean())
        return self

    def predict_proba(self, X):
        chance = special.expit(self.prior_ + (X[:, self.columns] - self.middle_) @ self.direction_)
        return np.column_stack([1 - chance, chance])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def rank_correlation(y, prediction):
    if np.ptp(prediction) == 0:
        return 0.0
    return np.corrcoef(stats.rankdata([y, prediction], axis=1))[0, 1]


def worst_group(y, prediction, groups):
    _, numbers = np.unique(groups, return_inverse=True)
    return (np.bincount(numbers, np.abs(y - prediction)) / np.bincount(numbers)).max()


def register_plugins():
    ek.metrics.register("spearman", needs="ranks", greater_is_better=True, tasks="regression", replace=True)(
        rank_correlation
    )
    ek.metrics.register("worst_group", needs="numbers", greater_is_better=False, replace=True)(worst_group)


def task_of(metric):
    if metric in SCORERS or metric == "spearman" or ek.Metric(metric).needs == "numbers":
        return "regression"
    return "classification"


def metrics_for(layout, wanted=None):
    register_plugins()
    names = [name for name in wanted or [*ek.metrics, *SCORERS] if layout.groups or name != "worst_group"]
    return [name for name in names if not layout.positives or task_of(name) == "classification"]


def make_pool(layout, task, member_columns, n_clues, seed):
    """A pool in which the first `n_clues` features each say something about the target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(layout.rows, N_FEATURES))
    hidden = rng.normal(size=layout.rows)
    groups = None
    if layout.groups:
        groups = np.arange(layout.rows) % layout.groups
        hidden += 0.7 * rng.normal(size=layout.groups)[groups]
    if task == "regression":
        y = 30 + hidden + X[:, :n_clues].sum(axis=1)  # positive, for the metrics of counts
    else:
        y = (stats.rankdata(-hidden) <= (layout.positives or 0.4 * layout.rows)).astype(int)
        X[:, :n_clues] += y[:, None]

    model = LeastSquares if task == "regression" else Discriminant
    members = {f"m{number}": model(columns) for number, columns in enumerate(member_columns)}
    pool = ek.cross_fit(members, X, y, cv=layout.cv, groups=groups)
    if not layout.bare:
        return pool
    return ek.Pool.from_predictions(pool.to_frame(), y, folds=pool.folds if layout.known_folds else None)


def says_better(layout, metric, members, seed, combiners=None):
    """Whether `compare` calls any combiner better. `members` names a set without a gain, or is "own clues"."""
    register_plugins()
    n_clues = {"constant": 0, "many": 0, "own clues": N_CLUES}.get(members, 1)
    pool = make_pool(layout, task_of(metric), NO_GAIN.get(members, OWN_CLUES), n_clues, seed)
    if metric in PARAMETERS:
        metric = ek.Metric(metric, **PARAMETERS[metric])
    table = ek.compare(pool, combiners, metric, nested=layout.nested)
    return bool((table["verdict"] == "better").any())


def credits_a_constant(layout, seed):
    """Which of the other questions find a gain in a constant member, by the default metric."""
    task = "classification" if layout.positives or seed % 2 else "regression"
    combiner = "auto" if seed % 4 < 2 else "stack"
    pool = make_pool(layout, task, [[0], []], 1, seed)
    members = ek.compare(pool, [], against="m0", nested=layout.nested)["score"]

    blend = ek.blend(pool, combiner)
    own = blend.predict() if task == "regression" else blend.predict_proba()
    scored = ek.Pool.from_predictions({"own": own, "m0": pool.to_frame()["m0"]}, pool.y)
    own_gain = ek.compare(scored, [], against="m0").loc["own", "gain"]
    gains = ek.contributions(pool, combiner, shapley=False, nested=layout.nested, budget=None)
    sizes = ek.prune(pool, combiner, nested=layout.nested, budget=None)
    return {
        "blend.predict()": own_gain > (1 - FLATTERY) * members.min(),
        "contributions": gains.loc["m1", "gain_low"] > 0,
        "prune": sizes["score"].min() < FLATTERY * members.min(),
    }


def trials(name, n_runs, member_sets, wanted):
    """The settings of a layout's runs. Each has a seed of its own."""
    metrics = metrics_for(LAYOUTS[name], wanted)
    for run in range(n_runs if metrics else 0):
        turn = run + 7 * list(LAYOUTS).index(name)
        members = member_sets[(turn // len(metrics) + turn % len(metrics)) % len(member_sets)]
        yield name, metrics[turn % len(metrics)], members, 10_000 * list(LAYOUTS).index(name) + run


def verdicts(options, n_runs, member_sets):
    settings = [trial for name in options.layouts for trial in trials(name, n_runs, member_sets, options.metrics)]
    better = Parallel(options.jobs)(delayed(says_better)(LAYOUTS[name], *rest) for name, *rest in settings)
    return pd.DataFrame(settings, columns=["layout", "metric", "members", "seed"]).assign(better=better)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("layouts", nargs="*", default=list(LAYOUTS))
    parser.add_argument("--runs", type=int, default=120, help="for each layout; a fifth as many have a real gain")
    parser.add_argument("--metrics", nargs="+")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()

    alarms = verdicts(options, options.runs, list(NO_GAIN))
    found = verdicts(options, options.runs // 5, ["own clues"])
    rates = []
    for by in ("layout", "metric", "members"):
        table = alarms.groupby(by, sort=False)["better"].agg(**{"runs": "size", "false alarms": "mean"})
        rates += table["false alarms"].tolist()
        if by != "members":
            table["real gains found"] = found.groupby(by)["better"].mean()
        print(table.to_string(float_format="{:.1%}".format), end="\n\n", flush=True)

    runs = [(name, seed) for name in options.layouts for seed in range(options.runs // 3)]
    credits = Parallel(options.jobs)(delayed(credits_a_constant)(LAYOUTS[name], seed) for name, seed in runs)
    table = pd.DataFrame(credits).groupby(np.array([name for name, _ in runs]), sort=False).mean()
    print(f"A constant member gets credit, of {options.runs // 3} runs:")
    print(table.to_string(float_format="{:.1%}".format))
    raise SystemExit(int(max(*rates, table.max(axis=None)) > MAX_FALSE_ALARMS))


if __name__ == "__main__":
    main()
