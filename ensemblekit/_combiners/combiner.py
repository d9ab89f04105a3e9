"""`Combiner`: a plugin with its parameters, which can be fitted on a pool."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from inspect import Parameter, isclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.base import clone

from ensemblekit._combiners.final_estimator import FinalEstimator
from ensemblekit._combiners.protocol import ROW_INPUTS, SETTINGS, FittedCombiner
from ensemblekit._data.outputs import (
    NUMBERS,
    PROBABILITIES,
    SCORES,
)
from ensemblekit._data.predictions import Predictions
from ensemblekit._metrics.definitions import Metric
from ensemblekit._plugins.pickling import PluginPickleMixin
from ensemblekit._plugins.registry import combiners
from ensemblekit._plugins.signatures import parameter_names, parameters_of
from ensemblekit._plugins.traits import Traits, traits_of
from ensemblekit._plugins.workers import Plugins, plugins_named_in, use_plugins
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.arrays import ALL, Array, Rows, take
from ensemblekit._utils.messages import listing, unknown
from ensemblekit._utils.types import Estimator


class Combiner(PluginPickleMixin):
    """A combiner with its parameters, for wherever a combiner is asked for.

    Parameters
    ----------
    plugin
        A registered name, a plugin (function, class or instance) or a scikit-learn estimator.
    **params
        The plugin's parameters. An estimator takes ``passthrough=True`` to see the original features too.

    Examples
    --------
    >>> Combiner("greedy", rounds=10)
    Combiner('greedy', rounds=10)
    """

    _holds = "combiner", "plugin"
    _door = FittedCombiner
    _named_plugins: Plugins | None = None  # what the names inside a second layer meant when this was made

    def __init__(self, plugin: Any, **params: Any) -> None:
        with use_plugins(plugin._named_plugins if isinstance(plugin, Combiner) else None):
            self._named_plugins = plugins_named_in([plugin, params])
        if isinstance(plugin, Combiner):
            plugin, params = plugin.plugin, plugin.params | params
        self.plugin: Any = combiners[plugin] if isinstance(plugin, str) else plugin
        self.params: dict[str, Any] = params
        self._is_estimator = hasattr(self.plugin, "predict") and not hasattr(self.plugin, "combine")
        if self._is_estimator and (isclass(self.plugin) or not hasattr(self.plugin, "fit")):
            raise TypeError(f"The combiner {self.name!r} must be an estimator instance, such as Ridge().")
        if not (
            self._is_estimator
            or hasattr(self.plugin, "combine")
            or (callable(self.plugin) and not isclass(self.plugin))
        ):
            raise TypeError(
                f"{plugin!r} is not a combiner. Give a name from ek.combiners, a function of the predictions, a class "
                "with fit and combine, or a scikit-learn estimator."
            )
        self._check_params()

    def _check_params(self) -> None:
        if self._is_estimator:
            known = {"passthrough", *self.plugin.get_params()}
        else:
            own = parameters_of(self.plugin) if isclass(self.plugin) or not self._is_object else ()
            if any(parameter.kind is parameter.VAR_KEYWORD for parameter in own):
                return
            known = {parameter.name for parameter in own[0 if self._is_object else 1 :]} - ROW_INPUTS - SETTINGS
            known |= {"weights"} if self._asks_for("weights") else set()
        for name in self.params.keys() - known:
            advice = unknown("parameter", name, sorted(known)) if known else "It has no parameters."
            raise TypeError(f"The combiner {self.name!r} takes no {name!r}. {advice}")

    @property
    def name(self) -> str:
        return traits_of(self.plugin).name

    @property
    def _traits(self) -> Traits:
        return FinalEstimator.traits(self.plugin) if self._is_estimator else traits_of(self.plugin)

    @property
    def _is_object(self) -> bool:
        return hasattr(self.plugin, "combine")

    def _asks_for(self, name: str) -> bool:
        """Whether any part of the plugin names this input."""
        if self._is_estimator:
            return name == "X" and bool(self.params.get("passthrough"))
        parts = [getattr(self.plugin, method) for method in ("fit", "combine") if hasattr(self.plugin, method)]
        parts += [self.plugin] if isclass(self.plugin) or not self._is_object else []
        return any(name in parameter_names(part) for part in parts)

    @property
    def _target(self) -> Parameter | None:
        """The parameter of `fit` that takes the target: the one after the predictions."""
        fit = FinalEstimator.fit if self._is_estimator else getattr(self.plugin, "fit", None)
        rest = () if fit is None else parameters_of(fit)[2 if self._is_estimator or isclass(self.plugin) else 1 :]
        return rest[0] if rest and rest[0].name not in ROW_INPUTS | SETTINGS else None

    def _learns(self, pool: Pool) -> bool:
        """Whether it reads the pool's target, and so must not be scored on the rows that it was fitted on."""
        return self._target is not None and pool._target is not None

    def _resolve_metric(self, pool: Pool, metric: Any = None) -> Metric:
        """The metric asked for, or else the pool's default, or AUC where that needs probabilities and it gives none."""
        aim = pool._resolve_metric(metric)
        if metric is None and aim.needs is PROBABILITIES and self._traits.output is SCORES:
            return pool._resolve_metric("roc_auc")
        return aim

    def _check_compatible(self, pool: Pool, metric: Metric | None = None) -> None:
        """Raise a ValueError if it cannot serve this pool and metric."""
        if pool.task not in self._traits.tasks:
            raise ValueError(
                f"The combiner {self.name!r} is for {self._traits.tasks[0]}, but the pool is for {pool.task}."
            )
        if pool._target is None and self._target is not None and self._target.default is Parameter.empty:
            raise ValueError(
                f"The combiner {self.name!r} learns from the truth, which this pool lacks. Pass y= (truth= for "
                'files), or use a fixed rule such as "mean".'
            )
        if metric is None or self._traits.output is not SCORES:
            return
        if metric.needs is PROBABILITIES:
            raise ValueError(
                f"The combiner {self.name!r} gives scores, not probabilities, so {metric.name} does not apply. "
                'Use metric="roc_auc" or "accuracy".'
            )
        if metric.needs is NUMBERS and metric.built_in:
            raise ValueError(
                f"The combiner {self.name!r} gives scores, not the target's units, so {metric.name} does not apply. "
                'Use a scorer of rank correlation, or "median".'
            )

    def _among(self, names: list[str], everyone: list[str]) -> tuple["Combiner", list[str]]:
        """The combiner for some of the members that its weights are for, and those of them that have any weight."""
        if self.params.get("weights") is None or not self._asks_for("weights"):
            return self, names
        weights = dict(zip(everyone, member_weights(self.params["weights"], everyone)))
        names = [name for name in names if weights[name]]
        return Combiner(self, weights={name: weights[name] for name in names}), names

    def _fit(
        self, pool: Pool, metric: Metric, rows: Rows = ALL, predictions: Predictions | None = None
    ) -> FittedCombiner:
        """Fit on some rows of a pool, optionally with other predictions of them than the pool's."""
        self._check_compatible(pool)
        params = dict(self.params)
        weights = member_weights(params.pop("weights", None), pool.names) if self._asks_for("weights") else None
        names = pool.names if weights is None else [name for name, w in zip(pool.names, weights) if w > 0]
        settings = {
            "weights": None if weights is None else weights[weights > 0],
            "metric": metric,
            "n_classes": pool._predictions.n_classes,
            "ordered": pool.ordered,
            "out_of_bag": pool.out_of_bag,
            "overwrite": True,  # `predictions` is always the plugin's own copy
        }
        fitted = self._door(self.name, self._traits, self.plugin, names, settings)
        if self._is_estimator:
            passthrough = params.pop("passthrough", False)
            fitted.rule = FinalEstimator.of(clone(self.plugin).set_params(**params), pool.classes, passthrough)
        elif isclass(self.plugin):
            fitted.rule = fitted.call(self.plugin, **params)
        elif self._is_object:
            fitted.rule = deepcopy(self.plugin)
        else:
            fitted.params = params
        if hasattr(fitted.rule, "fit"):
            with use_plugins(self._named_plugins):
                self._teach(fitted, pool, (predictions or pool._predictions).select(names), rows)
        return fitted

    def _teach(self, fitted: FittedCombiner, pool: Pool, predictions: Predictions, rows: Rows) -> None:
        usable = predictions.covered if pool.folds is None else predictions.covered & (pool.folds >= 0)
        usable = usable if pool.sample_weight is None else usable & (pool.sample_weight > 0)
        if not usable[rows].any():
            raise ValueError(f"The combiner {self.name!r} has no predicted rows to learn from. Hold out more rows.")
        if not usable[rows].all():
            rows = np.arange(len(usable))[rows][usable[rows]]
        if pool.ordered and pool.folds is not None and (np.diff(pool.folds[rows]) < 0).any():
            rows = np.arange(len(usable))[rows][np.argsort(pool.folds[rows], kind="stable")]
        row_metadata = {name: getattr(pool, name) for name in ("X", "groups", "sample_weight", "folds")}
        present, drawing = predictions.present_on(rows), {}
        draws = hasattr(fitted.rule, "draw_rows") and "chances" in parameter_names(fitted.rule.fit)
        if draws and pool._target is not None:  # the other rows need not be copied
            known = pool._target[rows], present, take(pool.sample_weight, rows)
            if drawn := fitted.call(fitted.rule.draw_rows, *known):
                rows, drawing = np.arange(len(usable))[rows][drawn[0]], {"chances": drawn[1]}
                present = predictions.present_on(rows)
        y = None if self._target is None or pool._target is None else pool._target[rows].copy()
        values, y, inputs = fitted.teaching(predictions, rows, y, present, row_metadata)
        truth = [] if self._target is None else [y]
        fitted.call(fitted.rule.fit, values, *truth, **inputs, **drawing)
        if rows is ALL and not truth and hasattr(fitted.rule, "own_"):
            fitted.training_predictions = predictions

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"plugin": self.plugin, **self.params}

    def set_params(self, **params: Any) -> "Combiner":
        vars(self).update(vars(Combiner(**self.get_params() | params)))
        return self

    def __sklearn_clone__(self) -> "Combiner":
        return Combiner(self)

    def __repr__(self) -> str:
        return f"Combiner({', '.join([repr(self.name), *(f'{k}={v!r}' for k, v in self.params.items())])})"


CombinerLike: TypeAlias = str | Combiner | Callable[..., Any] | Estimator


def member_weights(weights: Any, names: list[str]) -> Array:
    """The user's weights, by name or in the members' order, scaled to sum to 1."""
    if weights is None:
        return np.full(len(names), 1 / len(names))
    if isinstance(weights, Mapping | pd.Series):
        weights = {str(name): weight for name, weight in weights.items()}
        for name in (name for name in weights if name not in names):
            raise ValueError(f"In weights: {unknown('member', name, names)}")
        if missing := [name for name in names if name not in weights]:
            raise ValueError(f"weights has none for {listing(missing)}. Give every member one; 0 leaves it out.")
        weights = [weights[name] for name in names]
    array = np.array(weights, dtype=float)
    if array.shape != (len(names),):
        raise ValueError(f"There are {array.size} weights for {len(names)} members ({listing(names)}). Give one each.")
    if bad := [name for name, weight in zip(names, array) if not 0 <= weight < np.inf]:
        raise ValueError(f"The weights of {listing(bad)} are negative or not finite. Use 0 to leave a member out.")
    if not array.any():
        raise ValueError("The weights are all zero. At least one member needs a positive weight.")
    return array / array.sum()
