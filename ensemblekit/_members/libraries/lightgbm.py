"""LightGBM. The aliases are those of its `config_auto.cpp`."""

import warnings
from copy import copy
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from ensemblekit._members.context import FitContext, Stopping
from ensemblekit._members.libraries.adapter import BoosterAdapter, given

PATIENCE_NAMES = ("early_stopping_round", "early_stopping_rounds", "early_stopping", "n_iter_no_change")
ROUND_NAMES = (
    "n_estimators",
    "num_iterations",
    "num_iteration",
    "n_iter",
    "num_tree",
    "num_trees",
    "num_round",
    "num_rounds",
    "nrounds",
    "num_boost_round",
    "max_iter",
)
FIT_ONLY_NAMES = ("callbacks", "eval_metric")  # its constructor accepts these, but only `fit` obeys them


class LightGBM(BoosterAdapter):
    library = "lightgbm"
    seed_names = ("random_state", "seed", "random_seed")
    thread_names = ("n_jobs", "num_threads", "num_thread", "nthread", "nthreads")
    reads_polars_categories = False  # they abort the process

    def stops_early(self, estimator: Any) -> bool:
        parameters = vars(estimator)  # it keeps its further keywords as attributes too
        has_patience = any(patience > 0 for patience in given(parameters, PATIENCE_NAMES).values())
        if has_patience or any(map(_is_stopper, parameters.get("callbacks") or [])):
            return True
        return getattr(estimator, "best_iteration_", 0) > 0  # once fitted, it no longer holds its callbacks

    def stopping(self, fitted: Any) -> Stopping:
        return {"n_estimators": fitted.best_iteration_ or fitted.booster_.current_iteration()}

    def fix_rounds(self, estimator: Any, stopping: Stopping) -> None:
        parameters = estimator.get_params()
        estimator.set_params(**dict.fromkeys(given(parameters, PATIENCE_NAMES), 0))
        estimator.set_params(**dict.fromkeys(given(parameters, ROUND_NAMES), stopping["n_estimators"]))
        if parameters.get("callbacks"):
            kept = [call for call in parameters["callbacks"] if not _is_stopper(call)]
            estimator.set_params(callbacks=[_cut_schedule(call, int(stopping["n_estimators"])) for call in kept])

    def fit(self, estimator: Any, X: Any, y: Any, context: FitContext, method: str = "fit") -> Any:
        arguments = given(vars(estimator), FIT_ONLY_NAMES)
        estimator.set_params(**dict.fromkeys(arguments))
        if context.sample_weight is not None:
            arguments["sample_weight"] = context.sample_weight
        validation = context.validation
        if validation is None:
            return estimator.fit(X, y, **arguments)
        X_val = np.asarray(validation.X) if isinstance(validation.X, list | tuple) else validation.X
        arguments["eval_set"] = [(X_val, validation.y)]
        if validation.sample_weight is not None:
            arguments["eval_sample_weight"] = [validation.sample_weight]
        if is_classifier(estimator) and estimator.class_weight is not None:
            arguments["eval_class_weight"] = [estimator.class_weight]
        with warnings.catch_warnings():  # its successor in LightGBM 4.7, eval_y, does not encode the labels
            warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
            return estimator.fit(X, y, **arguments)


def _cut_schedule(callback: Any, rounds: int) -> Any:
    """`reset_parameter` takes lists with exactly one value a round."""
    if type(callback).__name__ != "_ResetParameterCallback":
        return callback
    callback = copy(callback)
    callback.kwargs = {
        name: values[:rounds] if isinstance(values, list) else values for name, values in callback.kwargs.items()
    }
    return callback


def _is_stopper(callback: Any) -> bool:
    return getattr(callback, "stopping_rounds", 0) > 0
