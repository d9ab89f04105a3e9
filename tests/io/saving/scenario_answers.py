"""What a scenario is, and the questions that are put to a blend, a pool or an estimator."""

import pickle
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone

import ensemblekit as ek

from . import scenario_data as data


@dataclass(frozen=True)
class Scenario:
    """`build()` makes something to save, and may leave plugins registered. `ask` puts the questions to it.

    `bare` marks a blend of bare predictions by a built-in combiner with a named (or the default) metric.
    `writer` is "ek", or for an estimator "joblib" or "pickle".
    `changed` has the paths of the answers that no file holds and that a later release works out otherwise. They must
    equal those of the same thing built today. A path is keys joined by "/", and passes through every item of a list.
    `refused` marks what only the code of format 1 will build.
    """

    name: str
    build: Callable
    ask: Callable
    bare: bool = False
    writer: str = "ek"
    changed: tuple[str, ...] = ()
    refused: bool = False

    def save(self, item, path):
        if self.writer == "ek":
            ek.save(item, path)
        elif self.writer == "joblib":
            joblib.dump(item, path)
        else:
            with open(path, "wb") as file:
                pickle.dump(item, file)

    def answers(self, item):
        """Plain data. Asking may add fits to a pool, so ask each object only once, and save it before."""
        with warnings.catch_warnings(action="ignore"):  # so few rows draw warnings about intervals and limits
            return plain(self.ask(item))


def plain(value):
    """Dicts, lists, text, numbers and None, which JSON gives back unchanged."""
    if isinstance(value, pd.DataFrame):
        columns = {str(name): column.tolist() for name, column in value.items()}
        types = [dtype.kind for dtype in value.dtypes]
        return plain({"index": value.index, "order": list(columns), "types": types, "columns": columns})
    if isinstance(value, pd.Series):
        return plain({"index": value.index, "name": value.name, "values": value.tolist()})
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic | pd.Index):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    if value is pd.NA or value is pd.NaT or isinstance(value, pd.Timestamp):
        return str(value)
    raise TypeError(f"A {type(value).__name__} is no plain answer.")


def predicted(blend, new):
    answers = {"predict": blend.predict(new), "weights": blend.weights, "uses": blend.uses}
    if blend.classes is not None:
        answers["predict_proba"] = blend.predict_proba(new)
    return answers


def confidence_tables(blend, new):
    if blend.classes is None:
        return [ek.confidence(blend, new, 0.7), ek.confidence(blend, new, 0.9, max_error=0.09)]
    return [ek.confidence(blend, new, 0.7), ek.confidence(blend, new, 0.9, max_error=0.3, by_class=True)]


def metric_scores(blend):
    """No prediction calls the stored metric, so it is called here as a plugin would."""
    rng = np.random.default_rng(0)
    if blend.classes is None:
        y = rng.random(12)
        result = rng.random(12)
    else:
        y = np.arange(12) % len(blend.classes)
        result = rng.dirichlet(np.ones(len(blend.classes)), 12)
    return [blend.metric(y, result, data.WEIGHTS[:12]), blend.metric.loss(y, result, None)]


def blend_answers(blend, new, confidence=True):
    answers = predicted(blend, new)
    answers["repr"] = repr(blend)
    answers["classes"] = blend.classes
    answers["refit"] = blend.refit
    answers["metric"] = metric_scores(blend)
    answers["combiner"] = repr(blend.combiner)
    answers["pool"] = [blend.pool.names, blend.pool.task, blend.pool.ordered, blend.pool.out_of_bag, blend.pool.frozen]
    if confidence:
        answers["confidence"] = confidence_tables(blend, new)
    return answers


def searches(combiner):
    searchers = ek.combiners["greedy"], ek.combiners["hill_climb"]
    return isinstance(combiner.plugin, type) and issubclass(combiner.plugin, searchers)


def on_predictions(kind, n_members=3, features=None, confidence=True):
    """The questions for a blend that is given its members' predictions."""

    def ask(blend):
        new = data.new_pool(kind, n_members, features)
        answers = blend_answers(blend, new, confidence)
        # Only a new fit reads the stored combiner's parameters.
        training = new
        if searches(blend.combiner):  # 0.2 searches otherwise where members are absent
            training = data.bare_pool(kind, n_members=n_members, rows=data.NEW)
        answers["fitted again"] = predicted(ek.blend(training, blend.combiner), new)
        return answers

    return ask


def on_features(features, confidence=True):
    """The questions for a blend that asks its own models."""
    return lambda blend: blend_answers(blend, features(data.NEW), confidence)


def pool_facts(pool):
    names = "names classes task y index present folds groups sample_weight ordered out_of_bag frozen"
    answers = {name: getattr(pool, name) for name in names.split()}
    answers["to_frame"] = pool.to_frame()
    if pool.y is not None:
        answers["scores"] = pool.scores()
    if isinstance(pool.X, pd.DataFrame | np.ndarray):
        answers["X"] = pool.X
    return answers


def pool_answers(pool, new, newcomer=None, compare=True):
    """The questions for a pool with models, each with the number of fits that it took."""
    questions = {}
    if compare:
        questions["compare"] = lambda: ek.compare(pool, ["mean", "stack"])
    questions["fold models"] = lambda: predicted(ek.blend(pool, "mean", refit=False), new)
    questions["refit"] = lambda: predicted(ek.blend(pool, "mean"), new)
    questions["without models"] = lambda: predicted(ek.blend(pool[pool.names[0]].without_models(), "mean"), new)
    if newcomer is not None:
        questions["add"] = lambda: pool.add({"newcomer": newcomer}).to_frame()
    answers = pool_facts(pool)
    for name, question in questions.items():
        data.FITS.clear()
        answers[name] = {"answer": question(), "fits": len(data.FITS)}
    return answers


def estimator_answers(model, kind, features):
    new = features(data.NEW)
    answers = {"predict": model.predict(new), "score": model.score(new, data.target(kind, data.NEW))}
    if kind != "numbers":
        answers["predict_proba"] = model.predict_proba(new)
    answers["blend"] = blend_answers(model.blend_, new)
    answers["own rows"] = model.blend_.predict()
    answers["own confidence"] = confidence_tables(model.blend_, None)
    answers["pool"] = pool_facts(model.pool_)
    answers["fitted again"] = clone(model).fit(features(), data.target(kind)).predict(new)
    return answers
