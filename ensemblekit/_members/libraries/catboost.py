"""CatBoost, whose `get_params` lists only what was set, and gives copies that scikit-learn's `clone` refuses."""

from copy import deepcopy
from typing import Any

import pandas as pd

from ensemblekit._members.context import FitContext, Stopping
from ensemblekit._members.libraries.adapter import BoosterAdapter, given

ROUND_NAMES = ("iterations", "n_estimators", "num_boost_round", "num_trees")
STOPPING_NAMES = ("early_stopping_rounds", "od_wait", "od_type", "od_pval", "use_best_model", "eval_fraction")
LOG_NAMES = ("verbose", "silent", "logging_level", "verbose_eval")
FILE_NAMES = ("allow_writing_files", "train_dir", "save_snapshot")
# It derives these from the limit on rounds, so with fewer rounds it would be another model.
DERIVED_NAMES = ("learning_rate", "leaf_estimation_iterations", "max_ctr_complexity")


class CatBoost(BoosterAdapter):
    library = "catboost"
    seed_names = ("random_seed", "random_state")
    thread_names = ("thread_count",)
    reads_polars_categories = False  # they abort the process
    weighs_score = False

    def copy(self, estimator: Any) -> Any:
        if estimator.is_fitted():
            return type(estimator)(**estimator.get_params())
        return deepcopy(estimator)

    def configure(self, estimator: Any, threads: int | None) -> None:
        super().configure(estimator, threads)
        parameters = estimator.get_params()
        if not given(parameters, (*LOG_NAMES, "metric_period")):
            estimator.set_params(logging_level="Silent")
        if not given(parameters, FILE_NAMES):
            estimator.set_params(allow_writing_files=False)

    def stops_early(self, estimator: Any) -> bool:
        return any(given(estimator.get_params(), STOPPING_NAMES).values())

    def validation_fraction(self, estimator: Any) -> float | None:
        return estimator.get_params().get("eval_fraction")

    def stopping(self, fitted: Any) -> Stopping:
        best = fitted.get_best_iteration()
        keeps_best = best is not None and fitted.get_params().get("use_best_model", True)
        rounds = best + 1 if keeps_best else fitted.tree_count_
        return {"iterations": rounds, **given(fitted.get_all_params(), DERIVED_NAMES)}

    def fix_rounds(self, estimator: Any, stopping: Stopping) -> None:
        replaced = (*ROUND_NAMES, *STOPPING_NAMES, "best_model_min_trees", "eta")
        kept = {name: value for name, value in estimator.get_params().items() if name not in replaced}
        estimator.__init__()  # it has no other way to unset a parameter
        estimator.set_params(**(stopping | kept))

    def fit(self, estimator: Any, X: Any, y: Any, context: FitContext, method: str = "fit") -> Any:
        from catboost import CatBoostClassifier, Pool

        if isinstance(estimator, CatBoostClassifier) and len(set(y)) == 1:  # its own error is no ValueError
            raise ValueError("CatBoost needs at least two classes")
        parameters = estimator.get_params()
        arguments: dict[str, Any] = {}
        if context.sample_weight is not None:
            arguments["sample_weight"] = context.sample_weight
        columns = given(parameters, ("cat_features", "text_features", "embedding_features"))
        if not columns and isinstance(X, pd.DataFrame):  # it refuses categorical columns that it was not told of
            categorical = [number for number, dtype in enumerate(X.dtypes) if isinstance(dtype, pd.CategoricalDtype)]
            if categorical:
                columns["cat_features"] = arguments["cat_features"] = categorical
        validation = context.validation
        if validation is not None:
            arguments["eval_set"] = Pool(validation.X, validation.y, weight=validation.sample_weight, **columns)
            if parameters.get("eval_fraction"):  # its own cut ignores groups and time
                estimator.set_params(eval_fraction=0.0, use_best_model=parameters.get("use_best_model", True))
        return estimator.fit(X, y, **arguments)
