"""The migration from format 1, whose pickle names the modules, classes and attributes of ensemblekit 0.1.

Each old class is read as the class of a record of format 2. Once a pickle is loaded, each such object's attributes are
turned into that record's fields. So the tables here follow the stored names, and later renames do not touch them.
"""

import io
import pickle
from collections.abc import Callable, Iterable
from functools import partial, reduce
from importlib import import_module
from typing import IO, Any
from unittest.mock import patch

import joblib
import numpy as np
from sklearn.metrics import get_scorer_names
from sklearn.pipeline import Pipeline

from ensemblekit._combiners.decisions.rules import ClassFactors, Decision, Threshold
from ensemblekit._combiners.protocol import FittedCombiner
from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES, OutputKind
from ensemblekit._io.saving.record import Fields
from ensemblekit._io.saving.schema import RECORDS, STORED_OBJECTS, record_of
from ensemblekit._members.encoders import SvdEncoder, encoder_from_sklearn
from ensemblekit._members.prepare import PrepareStep
from ensemblekit._plugins.pickling import DeferredPickle, PluginBundle

NEIGHBOURS = "index_=points_ overall_=overall_errors_ seen_=row_weights_ space_=feature_space_"

# For each old class: its record, then its attributes that have another name there (old=new) or are dropped (old=).
CLASSES = {
    "analysis.trust.abstention.RiskCurve": "risk_curve",
    "analysis.trust.calibration.Chance": (
        "correctness_model scores=support_is_score centre=input_mean scale=input_scale slopes=coef"
    ),
    "analysis.trust.calibration.ErrorSize": "error_size_model slopes=coef",
    "analysis.trust.conformal.Conformal": "conformal kinds=strata _alike=",
    "analysis.trust.conformal.Quantiles": "score_quantiles shares=cumulative_shares rows=n_rows worth=n_effective",
    "analysis.trust.lesson.Lesson": (
        "confidence_model calibrator=estimator curves=risk_curves fewest=min_members patterns=seen_patterns sign="
    ),
    "analysis.trust.teacher.Teacher": "calibrator heard=active lesson=model replays=masked_models",
    "blending.Blend": "blend _own_rows= fold_fits= models= uses=",
    "combining.auto.absence.Filler": "factor_imputer noise=noise_variances",
    "combining.auto.classes.ClassStacks": "classification_stacks free=unconstrained_fit linear=linear_fit",
    "combining.auto.classes.Vote": "weighted_vote",
    "combining.auto.combiner.Auto": "auto factors_=class_factors_ method_=description_",
    "combining.auto.kernel.Kernel": (
        "kernel directions=scaled_landmarks dual=dual_coef lengths=squared_norms means=mean_similarities"
    ),
    "combining.auto.layers.Layers": "layers filler=imputer known=seen_members",
    "combining.auto.numbers.NumberStacks": (
        "regression_stacks again=linear_adjustment linear=linear_coef ranked=ranked_coef reaches=limits "
        "spreads=scales typical=typical_scale"
    ),
    "combining.combiner.Combiner": "combiner _named=named_plugins",
    "combining.door.Fitted": "fitted_combiner answered=",
    "combining.estimator.FinalEstimator": "final_estimator",
    "combining.estimator.PassingThrough": "passthrough_estimator outline_=schema_",
    "combining.feature_space.FeatureSpace": (
        "feature_space directions=projection gappy=incomplete_columns named=has_column_names"
    ),
    "combining.gating.Gated": "gated slopes_=coef_ space_=feature_space_",
    "combining.greedy.Greedy": "greedy",
    "combining.greedy.HillClimb": "hill_climb fills_=imputes_",
    "combining.neighbours.KnoraEliminate": f"knora_e {NEIGHBOURS}",
    "combining.neighbours.KnoraUnion": f"knora_u {NEIGHBOURS}",
    "combining.neighbours.LocalError": f"local_error {NEIGHBOURS}",
    "combining.neighbours.OverallLocalAccuracy": f"ola {NEIGHBOURS}",
    "combining.online.Online": "online sums_=loss_sums_",
    "combining.optimal.NonNegativeLeastSquares": "nnls",
    "combining.optimal.Simplex": "simplex",
    "combining.profiles.DecisionTemplates": "decision_templates",
    "combining.profiles.DempsterShafer": "dempster_shafer",
    "combining.profiles.NaiveBayes": "naive_bayes evidence_=log_likelihoods_",
    "combining.ranks.RankMean": "rank_mean scales_=rank_tables_ _ensemblekit_traits=traits own_=",
    "combining.selection.Best": "best",
    "combining.selection.ScoreWeighted": "score_weighted",
    "combining.selection.TopK": "top_k",
    "combining.stack.Stack": "stack",
    "estimators.EnsembleClassifier": "ensemble_classifier",
    "estimators.EnsembleRegressor": "ensemble_regressor",
    "extending.traits.Traits": "traits",
    "metrics.Metric": "metric built_in= greater_is_better=",
    "pool.core.Pool": "pool labels=encoding",
    "pool.members.Fit": "fit",
    "pool.members.Job": "job",
    "pool.members.Member": "member",
    "pool.models.Model": "model positions=class_positions coded=fitted_on_codes",
    "pool.parts.Part": "ensemble_member prepared=takes_member_input",
    "pool.predictions.Predictions": "predictions _one_hot= complete= covered= present=",
    "pool.preparing.Prepare": "prepare",
    "pool.sources.Sources": "sources _values=values _places=positions",
    "pool.splits.Splits": "splits repeats=",
    "pool.target.Labels": "target_encoding",
    "pool.views.EarlyFusion": "early_fusion outline_=schema_",
    "pool.views.View": "view outline_=schema_",
    "pool.views._AllOf": "column_union",
    "pool.wrappers.Unweighted": "unweighted",
    "sampling.door.Sampler": "sampler",
    "sampling.member.Bagged": (
        "bagged _classes=classes _labels=code_labels _names=feature_names _plain=uses_fast_path _width=n_features"
    ),
}
# Other old names, with the stored names of the same objects.
OBJECTS = {
    "analysis.tables.Table": "class table",
    "combining.native.lower_median": "combiner adaboost_median",
    "combining.native.samme": "combiner adaboost_samme",
    "combining.order_statistics.maximum": "combiner max",
    "combining.order_statistics.minimum": "combiner min",
    "extending.display.PluginTable": "class plugin_table",
    "sampling.bagging.Bag": "class bag",
}
# What is only read for its attributes, or is made again on need.
UNUSED_CLASSES = {
    "analysis.trust.evidence.Evidence",
    "analysis.trust.record.Assessment",
    "analysis.trust.teacher.Part",
    "evaluation.Step",
    "pickling.Luggage",
}
RENAMED_ATTRIBUTES = {
    record: dict(change.split("=") for change in changes) for record, *changes in map(str.split, CLASSES.values())
}
RECORD_NAMES = {RECORDS[name]: name for name in RENAMED_ATTRIBUTES}


def needs_trust(manifest: dict[str, Any]) -> list[str]:
    """Format 1 pickled every combiner."""
    return ["ensemblekit 0.1"] if manifest["kind"] == "blend" else []


def read_pickle(payload: bytes) -> Fields:
    """A pool's members and features, or a blend's fields and members, by their names in format 2."""
    return _blend_fields(_loads(payload))


def is_dump(file: IO[bytes]) -> bool:
    """Whether the file may be from `joblib.dump` or `pickle.dump`, and is not even a damaged archive."""
    start = file.read(2)
    file.seek(0)
    return start not in (b"", b"PK")


def read_dump(file: IO[bytes]) -> Any:
    """What `joblib.dump` or `pickle.dump` wrote of an estimator, a pool or a blend of ensemblekit 0.1."""

    class DumpUnpickler(_OldNames, joblib.numpy_pickle.NumpyUnpickler):
        def load(self) -> Any:
            loaded = super().load()
            if not self.met_old_name:
                raise ValueError("it holds nothing of ensemblekit 0.1; open it with joblib.load")
            _upgrade_all(self.memo.values())
            return loaded

    with patch.object(joblib.numpy_pickle, "NumpyUnpickler", DumpUnpickler):  # joblib takes no unpickler of ours
        return joblib.load(file)


class _Unused:
    """Stands for an old class or function that has no successor."""

    def __init__(self, *arguments: Any) -> None:
        pass


class _OldNames:
    """Makes an unpickler find today's objects under the old names."""

    met_old_name = False

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) in (("_pickle", "loads"), ("pickle", "loads")):  # a plugin in a pickle of its own
            return _loads
        if module.startswith("cloudpickle") and name == "subimport":
            return _import_module
        if not module.startswith("ensemblekit.") or module.startswith("ensemblekit._"):
            return super().find_class(module, name)  # type: ignore[misc]
        self.met_old_name = True
        first, *attributes = name.split(".")
        return reduce(getattr, attributes, _successor(module.removeprefix("ensemblekit."), first))


class _Unpickler(_OldNames, pickle.Unpickler):
    pass


def _loads(payload: bytes) -> Any:
    unpickler = _Unpickler(io.BytesIO(payload))
    loaded = unpickler.load()
    _upgrade_all(unpickler.memo.copy().values())  # the memo holds every object that was made
    return loaded


def _import_module(name: str) -> Any:
    """A plugin's code refers to the kit's old modules only because cloudpickle guessed that it might use them."""
    is_gone = name.startswith("ensemblekit.") and name not in ("ensemblekit.plot", "ensemblekit.datasets")
    return import_module("ensemblekit" if is_gone else name)


def _successor(module: str, name: str) -> Any:
    path = f"{module}.{name}"
    if path in CLASSES:
        return RECORDS[CLASSES[path].split()[0]].cls
    if path in OBJECTS:
        return STORED_OBJECTS[OBJECTS[path]]
    if path in UNUSED_CLASSES or module in ("metrics", "scorers"):
        return _Unused
    if path == "pickling.Parcel":
        return _named_plugin
    if module == "sampling.builtin":
        return STORED_OBJECTS[f"sampler {name}"]
    if module.startswith("combining.") and f"combiner {name}" in STORED_OBJECTS:
        return STORED_OBJECTS[f"combiner {name}"]
    package = "ensemblekit.datasets" if module.startswith("datasets.") else "ensemblekit"
    return getattr(import_module(package), name)


def _named_plugin(description: str, value: Any, payload: bytes | None, error: str | None) -> DeferredPickle:
    """As in format 1, a plugin that cannot be loaded fails only where it is used."""
    if payload is not None and error is None:
        try:
            value = _loads(payload)
        except Exception as failure:
            error = f"{description} cannot be loaded: {type(failure).__name__}: {failure}"
    return DeferredPickle(description, value, error=error)


def _upgrade_all(objects: Iterable[Any]) -> None:
    objects = list(objects)
    for obj in objects:
        record = record_of(type(obj))
        if record not in RECORD_NAMES:
            continue
        name = RECORD_NAMES[record]
        state = {RENAMED_ATTRIBUTES[name].get(old, old): value for old, value in vars(obj).items()}
        state.pop("", None)
        state = CONVERSIONS.get(name, dict)(state)
        fields = {field: state.pop(field) for field in [*record.attributes, "calibrators"] if field in state}
        vars(obj).clear()
        record.restore(obj, fields)
        vars(obj).update(state)  # what a user's subclass added
    for obj in objects:
        if isinstance(obj, FittedCombiner):
            obj.decision = _take_decision(obj.rule)


def _take_decision(rule: Any) -> Decision | None:
    """Only `auto` tuned its decision, and it kept that itself, as a factor for each class."""
    if not isinstance(rule, RECORDS["auto"].cls):
        return None
    factors = vars(rule).pop("class_factors_", None)
    if factors is None:
        return None
    if len(factors) > 2:
        return ClassFactors(factors, description="The classes' thresholds are tuned to the metric.")
    threshold = float(factors[0] / factors.sum())
    description = f"It predicts the last class above a probability of {threshold:.2g}."
    return Threshold(threshold + 1e-12 / float(factors.sum()), 1, description=description)  # a tie went to the first


def _blend_fields(state: Fields) -> Fields:
    state["calibrators"] = list(state.pop("memory", {}).get("teachers", {}).values())
    return state


def _traits(state: Fields) -> Fields:
    return state | {"output": OutputKind(state["output"]), "draws_blocks": False}


def _metric(state: Fields) -> Fields:
    definition = state.pop("definition")
    has_scorer = isinstance(definition, partial) and len(definition.args) == 2 and type(definition.args[1]) is _Unused
    if not has_scorer:
        return state
    scorer, model = definition.args
    if state["name"] in get_scorer_names() and type(scorer).__module__.startswith("sklearn."):
        return state
    return state | {"scorer": scorer, "classes": getattr(model, "classes_", None), "needs": OutputKind(state["needs"])}


def _fit(state: Fields) -> Fields:
    return state | {"stopping": None}


def _model(state: Fields) -> Fields:
    kind = LABELS if state.pop("gives_labels") else PROBABILITIES
    return state | {"kind": NUMBERS if state["classes"] is None else kind, "has_own_decision": False, "columns": None}


def _target_encoding(state: Fields) -> Fields:
    is_binary = state["classes"] is not None and len(state["classes"]) == 2
    return state | {
        "positive": 1 if is_binary else None,
        "positive_given": False,
        "sorted_columns": False,
        "lone_members": (),
    }


def _final_estimator(state: Fields) -> Fields:
    return state | {"decides_": False}


def _prepare(state: Fields) -> Fields:
    if "steps_" in state:
        state["steps_"] = [_prepare_step(*step) for step in state["steps_"]]
    return state | {"drop_ids": False}


def _prepare_step(source: Any, kind: str, columns: Any, transformer: Any) -> PrepareStep:
    if not isinstance(transformer, Pipeline):
        return PrepareStep(source, kind, columns, encoder_from_sklearn(transformer), None)
    svd = SvdEncoder.from_sklearn(transformer[1])
    return PrepareStep(source, kind, columns, encoder_from_sklearn(transformer[0]), svd)


def _neighbours(state: Fields) -> Fields:
    if "points_" in state:
        state["points_"] = state["points_"]._fit_X  # NearestNeighbors has no public way to its points
    return state


def _estimator(state: Fields) -> Fields:
    plugins = getattr(state.pop("_luggage", None), "parcels", None)
    if plugins:
        state["_plugin_bundle"] = PluginBundle(plugins, process="")
    return state


def _classifier(state: Fields) -> Fields:
    return _estimator(state) | {"threshold": None, "positive": None}


def _correctness_model(state: Fields) -> Fields:
    state["min_members"], state["max_members"] = map(int, state.pop("counts"))
    state["input_min"], state["input_max"] = state.pop("range")
    return state


def _error_size_model(state: Fields) -> Fields:
    levels = state.pop("levels")
    return state | {"patterns": levels.index.to_numpy(np.uint64), "pattern_factors": levels.to_numpy()}


def _confidence_model(state: Fields) -> Fields:
    return state | {"covers_classes": False, "side_scales": np.ones(2), "bounds": np.array([-np.inf, np.inf])}


def _conformal(state: Fields) -> Fields:
    cells = {-1 if label is None else label: cell for label, cell in state.pop("cells").items()}
    state["overall_quantiles"] = {label: overall for label, (overall, _) in cells.items()}
    state["stratum_quantiles"] = {label: by_stratum for label, (_, by_stratum) in cells.items()}
    return state


# By record, the changes that are more than a new name.
CONVERSIONS: dict[str, Callable[[Fields], Fields]] = {
    "blend": _blend_fields,
    "traits": _traits,
    "metric": _metric,
    "fit": _fit,
    "model": _model,
    "target_encoding": _target_encoding,
    "prepare": _prepare,
    **dict.fromkeys(["final_estimator", "passthrough_estimator"], _final_estimator),
    **dict.fromkeys(["knora_e", "knora_u", "local_error", "ola"], _neighbours),
    **dict.fromkeys(["ensemble_regressor", "bagged"], _estimator),
    "ensemble_classifier": _classifier,
    "correctness_model": _correctness_model,
    "error_size_model": _error_size_model,
    "confidence_model": _confidence_model,
    "conformal": _conformal,
}
