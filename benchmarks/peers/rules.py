"""Jobs that learn nothing: diversity measures, votes, ranks and blending files."""

import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from inspect import getsource
from io import StringIO
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from scipy.spatial.distance import pdist, squareform
from scipy.stats import mode, rankdata
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import VotingClassifier

import ensemblekit as ek
from benchmarks.peers.data import labels, predictions
from benchmarks.peers.race import Race, largest_gap
from ensemblekit._cli import main

DESLIB_PAIRS = 50  # it loops over the rows in Python, so all 4,950 pairs take many minutes


def pairwise(options):
    from deslib.util import diversity

    members, y = labels(100, options.rows(100_000), 10)
    pairs = list(combinations(members.values(), 2))

    def ours():
        pool = ek.Pool.from_predictions(members, y, task="classification")
        tables = (ek.pairwise(pool, measure) for measure in ("q", "correlation", "disagreement", "double_fault"))
        return np.array([squareform(table.to_numpy(), checks=False) for table in tables])

    def scipy():
        right = np.array([values == y for values in members.values()])
        q, correlation = 1 - pdist(right, "yule"), 1 - pdist(right, "correlation")
        return [q, correlation, pdist(right, "hamming"), 1 - pdist(~right, "russellrao")]

    def deslib():
        names = ["Q_statistic", "correlation_coefficient", "disagreement_measure", "double_fault"]
        return [[getattr(diversity, name)(y, *pair) for pair in pairs[:DESLIB_PAIRS]] for name in names]

    def gap_in_first(ours, theirs):
        return largest_gap(ours[:, :DESLIB_PAIRS], theirs)

    race = partial(Race, "Four pairwise measures", f"100 x {len(y):,}")
    yield race("SciPy pdist", 20, ours, scipy)
    yield race("DESlib", 60, ours, deslib, gap_in_first, part=DESLIB_PAIRS / len(pairs))


class Column(ClassifierMixin, BaseEstimator):
    """A member that costs nothing: it predicts one column of X."""

    def __init__(self, number):
        self.number = number

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return X[:, self.number]


def vote(options):
    members, y = labels(25, options.rows(1_000_000), 10)
    weights, table = np.random.default_rng(0).uniform(0.5, 1.5, 25), np.array(list(members.values()))

    def ours(**params):
        return ek.blend(ek.Pool.from_predictions(members, task="classification"), "vote", **params).predict()

    def voter():
        columns = [(name, Column(number)) for number, name in enumerate(members)]
        return VotingClassifier(columns, weights=list(weights)).fit(table.T[:10], np.arange(10)).predict(table.T)

    size = f"25 x {len(y):,}, 10 classes"
    yield Race("Vote", size, "SciPy mode", 8, ours, lambda: mode(table, axis=0).mode)
    yield Race("Weighted vote", size, "VotingClassifier", 15, partial(ours, weights=weights), voter)


def ranks(options):
    members, y = predictions(20, options.rows(1_000_000), 0)

    def ours():
        return ek.blend(ek.Pool.from_predictions(members, task="regression"), "rank_mean").predict()

    def scipy():
        return (sum(map(rankdata, members.values())) / len(members) - 1) / (len(y) - 1)

    yield Race("Rank mean", f"20 x {len(y):,}", "SciPy rankdata", 4, ours, scipy)


def pandas_script(output, *paths):
    """What one would write by hand. Its source is also run as a program, so it has its own import."""
    import pandas as pd

    merged = pd.read_csv(paths[0]).rename(columns={"target": paths[0]})
    for path in paths[1:]:
        merged = merged.merge(pd.read_csv(path).rename(columns={"target": path}), on="id")
    merged[["id"]].assign(target=merged[list(paths)].mean(axis=1)).to_csv(output, index=False)


def files(options):
    members, y = predictions(20, options.rows(1_000_000), 0)
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as folder:
        *paths, our_path, their_path = (str(Path(folder, f"{name}.csv")) for name in [*members, "ours", "theirs"])
        command = ["blend", *paths, "-o", our_path]

        def write(ids):
            for path, values in zip(paths, members.values()):
                pyarrow.csv.write_csv(pa.table({"id": ids, "target": values}).take(rng.permutation(len(y))), path)

        def ours():
            with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as messages:
                if main(command):
                    raise RuntimeError(messages.getvalue())

        def program(*words):
            """A new interpreter, with its bytecode cached from the second run on, as it is after installing."""
            cached = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
            return partial(subprocess.run, [sys.executable, *words], env=cached, stdout=subprocess.DEVNULL, check=True)

        def gap(*_):
            ours, theirs = pd.read_csv(our_path), pd.read_csv(their_path)
            return largest_gap(ours["target"], theirs["target"]) if ours["id"].equals(theirs["id"]) else np.inf

        race = partial(Race, size=f"20 x {len(y):,}", peer="pandas script", target=2, gap=gap)
        write(np.arange(len(y)))
        yield race("Blend shuffled files", ours=ours, theirs=partial(pandas_script, their_path, *paths))
        if not options.cpu:  # that clock leaves out other processes
            script = f"{getsource(pandas_script)}import sys; pandas_script(*sys.argv[1:])"
            sides = {
                "ours": program("-m", "ensemblekit", *command),
                "theirs": program("-c", script, their_path, *paths),
            }
            yield race("The same from a shell", **sides)
            write([f"{number:016x}" for number in rng.integers(2**63, size=len(y))])
            yield race("The same from a shell, text ids", **sides)
