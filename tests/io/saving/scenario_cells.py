"""A user's own code, as text. It is pickled by value, with whatever it names of the kit."""

import tempfile
from pathlib import Path

import ensemblekit as ek

IMPORTS = """
import os
from types import SimpleNamespace
import numpy as np
import pandas as pd
import ensemblekit as ek
"""

# Each registers a combiner by the name "mine".
COMBINERS = {
    "function": """
TILT = 0.3

@ek.combiners.register("mine")
def midrange(predictions, power=1):
    return TILT * predictions.min(axis=0) ** power + (1 - TILT) * predictions.max(axis=0)
""",
    "class": """
@ek.combiners.register("mine", tasks="regression")
class Debiased:
    def __init__(self, strength=0.5):
        self.strength = strength

    def fit(self, predictions, y):
        self.bias_ = (predictions[:2].mean(axis=0) - y).mean()
        self.weights_ = np.array([0.5, 0.5, 0])
        self.used_ = self.weights_ > 0

    def combine(self, predictions):
        return predictions[:2].mean(axis=0) - self.strength * self.bias_

    def describe(self):
        return f"It takes off {self.bias_:.3f}."
""",
    "instance": """
class Shrunk:
    def __init__(self, share):
        self.share = share

    def fit(self, predictions, y):
        self.level_ = y.mean()

    def combine(self, predictions):
        return self.share * self.level_ + (1 - self.share) * predictions.mean(axis=0)

ek.combiners.register("mine")(Shrunk(0.25))
""",
    "traits": """
@ek.combiners.register("mine", tasks="classification", output="scores", takes_codes=True)
def tally(predictions, n_classes):
    return 2.0 * (predictions[:, :, None] == np.arange(n_classes)).sum(axis=0)
""",
    "calls-built-in": """
@ek.combiners.register("mine")
def raised(predictions, weights):
    return ek.combiners["mean"](predictions, weights) + 0.01
""",
    "holds-built-in": """
MEAN = ek.combiners["mean"]
SIMPLEX = ek.combiners["simplex"]

@ek.combiners.register("mine")
def raised(predictions, weights):
    return MEAN(predictions, weights) + 0.01 * (SIMPLEX is ek.combiners["simplex"])
""",
    "holds-registry": """
from ensemblekit import combiners, samplers

def raised(predictions, weights):
    assert samplers is ek.samplers
    return combiners["median"](predictions, weights) + 0.01

ek.combiners.register("mine")(raised)
""",
    "subclass": """
@ek.combiners.register("mine")
class Mine(ek.combiners["greedy"]):
    def __init__(self, rounds=3):
        super().__init__(rounds=2 * rounds)

    def describe(self):
        return f"Mine, with a top weight of {self.weights_.max():.3f}."
""",
    "renamed-function": 'ek.combiners.register("mine", tasks="regression")(ek.combiners["median"])',
    "renamed-class": 'ek.combiners.register("mine", tasks="regression")(ek.combiners["top_k"])',
    "estimator": """
from sklearn.linear_model import Ridge

ek.combiners.register("mine")(Ridge(0.1))
""",
    # cloudpickle takes such attribute names for submodules of `ek`, and writes imports of those into the pickle.
    "submodule-names": """
OPTIONS = SimpleNamespace(pool=SimpleNamespace(core=0.01, models=0.02), metrics=0.03, scoring=0.04, registry=0.05)

@ek.combiners.register("mine")
def by_table(predictions, weights):
    width = len(pd.DataFrame(predictions.T).columns)
    extra = OPTIONS.pool.core + OPTIONS.pool.models + OPTIONS.metrics + OPTIONS.scoring + OPTIONS.registry
    return ek.combiners["mean"](predictions, weights) + extra / width
""",
    "keeps-metric": """
@ek.combiners.register("mine")
class Judged:
    def __init__(self, metric):
        self.metric = metric

    def fit(self, predictions, y):
        self.predictions_ = predictions[:, :20].copy()
        self.y_ = y[:20]

    def combine(self, predictions):
        losses = np.array([self.metric.loss(self.y_, member, None) for member in self.predictions_])
        return np.average(predictions, axis=0, weights=1 / losses)
""",
    # A name that was imported from the kit is pickled by the module that defines it.
    "holds-public-names": """
NAMES = '''
Blend Cache Combiner EnsembleClassifier EnsembleRegressor MemberError PluginError Pool Prepare Sample Sampler Sources
Unweighted View agreement bag blend compare confidence contributions coverage cross_fit decompose diversity load
load_plugins mistakes pairwise per_view prune recover reliability risk_coverage save view_contributions view_loss
view_patterns view_presence view_subsets check_combiner check_sampler column_importance jackknife_variance combiner_of
size_curve read_predictions write_predictions datasets
'''
HELD = {name: getattr(ek, name) for name in NAMES.split()}
LOAD = ek.datasets.load

@ek.combiners.register("mine")
def checked(predictions):
    assert LOAD is ek.datasets.load
    assert [name for name in HELD if HELD[name] is not getattr(ek, name)] == []
    return predictions.mean(axis=0)
""",
    "holds-kit-objects": """
DATA = ek.datasets.load("concrete")
POOL = ek.Pool.from_predictions({"a": DATA.y[:30] + 1, "b": DATA.y[:30] * 0.9}, DATA.y[:30], task="regression")
BLEND = ek.blend(POOL, "simplex")
TABLE = ek.compare(POOL, ["mean"])
LISTED = ek.samplers.table()
SAMPLE = ek.Sample(rows=np.arange(3))
CACHE = ek.Cache("fits")
BONUS = len(BLEND.predict()) + len(ek.contributions(POOL, "simplex"))  # both leave cached values behind

@ek.combiners.register("mine")
def informed(predictions):
    assert os.fspath(CACHE).endswith("fits")
    sizes = len(DATA.X) + len(POOL.index) + len(TABLE) + LISTED.size + len(SAMPLE.rows) + BONUS
    return predictions.mean(axis=0) + BLEND.weights["a"] / sizes
""",
}

REPLACEMENT = """
@ek.combiners.register("mean", replace=True)
def lowest(predictions):
    return predictions.min(axis=0)
"""

SAMPLER = """
from ensemblekit import Sample

@ek.samplers.register("mine")
def latest(X, y, rng, share=0.5):
    rows = rng.integers(int(len(y) * (1 - share)), len(y), size=len(y))
    return ek.Sample(rows=rows, columns=X.columns[:3], weights=1 + rng.random(len(y)))

@ek.samplers.register("mine-imported", tasks="regression")
def half(X, y, rng):
    return Sample(rows=rng.permutation(len(y))[: len(y) // 2])
"""

VIEW = """
class Clipped(ek.View):
    def predict(self, X):
        return super().predict(X).clip(0.35, 0.65)
"""


def run_cell(source):
    """Run code as a notebook would, and return its variables."""
    variables = {"__name__": "__main__"}
    exec(IMPORTS + source, variables)
    return variables


def run_folder(source):
    """Load code as a plugin folder, which is gone afterwards."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mine.py").write_text(IMPORTS + source)
        errors = ek.load_plugins(folder)["error"]
    assert (errors == "").all(), errors.tolist()
