"""What the kit asks of a library. The answers here are those of scikit-learn's conventions."""

from typing import Any

from sklearn.base import clone

from ensemblekit._members.context import FitContext, Stopping
from ensemblekit._plugins.signatures import parameter_names, parameters_of
from ensemblekit._utils.arrays import Array

VALIDATION_NAMES = {"X_val", "y_val"}


class Adapter:
    """Each method concerns one estimator, and not the estimators inside it."""

    library = "sklearn"
    seed_names: tuple[str, ...] = ()  # if `random_state` is not the only name: the one to set, and then its aliases
    reads_polars_categories = True
    weighs_score = True  # whether its `score`, which is accuracy or R², takes row weights

    def copy(self, estimator: Any) -> Any:
        """An unfitted copy."""
        return clone(estimator, safe=False)

    def configure(self, estimator: Any, threads: int | None) -> None:
        """Make it fit to run beside others. Workers limit OpenMP and BLAS, but `n_jobs` would override that."""
        n_jobs = getattr(estimator, "n_jobs", None)
        if threads and n_jobs is not None and not 0 < n_jobs <= threads and hasattr(estimator, "set_params"):
            estimator.set_params(n_jobs=threads)

    def needs_adapter(self, estimator: Any, context: FitContext) -> bool:
        """Whether another estimator would go wrong in cloning and fitting it by itself."""
        names = parameter_names(estimator.fit)
        if "seed" in names or ("groups" in names and context.groups is not None):
            return True
        return not names.isdisjoint(VALIDATION_NAMES)

    def wants_validation(self, estimator: Any, context: FitContext, n_rows: int) -> bool:
        if hasattr(estimator, "_wants_validation"):  # it stands for a function
            return estimator._wants_validation()
        return not parameter_names(estimator.fit).isdisjoint(VALIDATION_NAMES)

    def validation_fraction(self, estimator: Any) -> float | None:
        """The share of rows that it asks to validate on, if it has a say."""
        fraction = getattr(estimator, "validation_fraction", None)
        return fraction if isinstance(fraction, float) else None

    def stops_early(self, estimator: Any) -> bool:
        """Whether it is a booster that asks for early stopping, whose refit can take the folds' rounds."""
        return False

    def stopping(self, fitted: Any) -> Stopping:
        """Where a booster that `stops_early` stopped."""
        raise NotImplementedError

    def fix_rounds(self, estimator: Any, stopping: Stopping) -> None:
        """Turn a booster's early stopping off, and set its rounds."""
        raise NotImplementedError

    def own_folds(self, estimator: Any, context: FitContext) -> Any:
        """Its `cv` if the kit must make those folds in its place; otherwise None."""
        return None

    def resamples(self, step: Any) -> bool:
        """Whether this step of a pipeline changes the rows in training, and is skipped in prediction."""
        return False

    def resample(self, step: Any, X: Any, y: Array, context: FitContext) -> tuple[Any, Array, FitContext]:
        raise NotImplementedError

    def fit(self, estimator: Any, X: Any, y: Any, context: FitContext, method: str = "fit") -> Any:
        """Call `fit` or `fit_transform` with what it names."""
        return getattr(estimator, method)(X, y, **fit_arguments(estimator, context))


def fit_arguments(estimator: Any, context: FitContext) -> dict[str, Any]:
    """What its `fit` names, and the weights, which it may take as further keywords."""
    seed = getattr(estimator, "random_state", None)
    arguments = named_arguments(estimator.fit, context, seed if isinstance(seed, int) else context.seed)
    if context.sample_weight is not None:
        arguments["sample_weight"] = context.sample_weight
    return arguments


def named_arguments(function: Any, context: FitContext, seed: int) -> dict[str, Any]:
    """What a function asks for by its parameters' names. None does not replace a default."""
    offered = {"sample_weight": context.sample_weight, "groups": context.groups, "seed": seed}
    if context.validation is not None:
        offered |= dict(zip(("X_val", "y_val", "sample_weight_val"), context.validation))
    return {
        parameter.name: offered[parameter.name]
        for parameter in parameters_of(function)
        if parameter.name in offered and (offered[parameter.name] is not None or parameter.default is parameter.empty)
    }


class BoosterAdapter(Adapter):
    """A library whose parameters have aliases, and which uses every core unless it is told otherwise."""

    thread_names: tuple[str, ...]  # the one to set, and then its aliases

    def configure(self, estimator: Any, threads: int | None) -> None:
        if threads:
            counts = given(estimator.get_params(), self.thread_names) or {self.thread_names[0]: -1}
            estimator.set_params(**{name: threads for name, count in counts.items() if not 0 < count <= threads})

    def needs_adapter(self, estimator: Any, context: FitContext) -> bool:
        return True

    def wants_validation(self, estimator: Any, context: FitContext, n_rows: int) -> bool:
        return context.stopping is None and self.stops_early(estimator)


def given(parameters: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """Those of these parameters that are set."""
    return {name: parameters[name] for name in names if parameters.get(name) is not None}
