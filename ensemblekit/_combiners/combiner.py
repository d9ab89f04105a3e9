"""`Combiner`: a plugin with its parameters, which can be fitted on a pool."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from inspect import Parameter, isclass
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone

from ensemblekit._combiners.decisions import step
from ensemblekit._combiners.diverged import sound_members
from ensemblekit._combiners.final_estimator import FinalEstimator, estimator_traits, meta_learner, passes_features
from ensemblekit._combiners.fold_offsets import hide_fold_offsets
from ensemblekit._combiners.parameters import normalise_weights
from ensemblekit._combiners.protocol import ROW_INPUTS, SETTINGS, FittedCombiner
from ensemblekit._combiners.signature_checks import check_estimator, check_signatures
from ensemblekit._data.column_kinds import reading_part_of
from ensemblekit._data.outputs import NUMBERS, PROBABILITIES, SCORES
from ensemblekit._data.predictions import Predictions
from ensemblekit._metrics.metric import Metric
from ensemblekit._plugins.pickling import PluginPickleMixin
from ensemblekit._plugins.registry import Plugins, combiners
from ensemblekit._plugins.signatures import parameter_names, parameters_of
from ensemblekit._plugins.traits import Traits, traits_of
from ensemblekit._plugins.workers import plugins_named_in, use_plugins
from ensemblekit._pool.pool import Pool
from ensemblekit._pool.scoring import default_metric
from ensemblekit._utils.arrays import ALL, Array, Rows, take
from ensemblekit._utils.messages import unknown
from ensemblekit._utils.types import Estimator


class Combiner(PluginPickleMixin):
    """A combiner together with its parameters.

    A combiner turns the members' predictions into one: by a fixed rule such as soft voting, or by a meta-learner as in
    stacking. Wherever a combiner is asked for, its name is enough. Use this class when you also want to set its
    parameters, for example to compare several settings or to tune them in a grid search.

    Parameters
    ----------
    plugin : str, callable, estimator or Combiner
        A name from `ek.combiners`, a plugin (function, class or instance), or a scikit-learn estimator to use as the
        meta-learner. Another `Combiner` is copied, and `params` replace its parameters of the same names.
    **params : dict
        The plugin's parameters. An estimator also takes ``passthrough``: True or some columns, to see features too.
        ``threshold`` fixes the decision as in `blend`, unless the plugin has a parameter of that name.

    Attributes
    ----------
    plugin : callable or object
        The function, class, instance or estimator. A name is looked up once, when the `Combiner` is made.
    params : dict
        The parameters that were given.

    See Also
    --------
    blend : Fit a combiner on a pool.
    compare : Score several combiners on held-out rows.
    check_combiner : Test a combiner that you wrote.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> weighted = ek.Combiner("mean", weights={"a": 3, "b": 1})
    >>> weighted
    Combiner('mean', weights={'a': 3, 'b': 1})
    >>> pool = ek.Pool.from_predictions({"a": [1.0, 2.0], "b": [5.0, 6.0]}, task="regression")
    >>> ek.blend(pool, weighted).predict().tolist()
    [2.0, 3.0]
    """

    _holds = "combiner", "plugin"
    _fitted_class = FittedCombiner
    # A meta-learner may name plugins in its own parameters. This is what those names meant when it was given.
    _named_plugins: Plugins | None = None

    def __init__(self, plugin: CombinerLike, **params: object) -> None:
        inherited = plugin._named_plugins if isinstance(plugin, Combiner) else None
        with use_plugins(inherited):
            self._named_plugins = plugins_named_in([plugin, params])
        if isinstance(plugin, Combiner):
            params = plugin.params | params
            plugin = plugin.plugin
        self.plugin: Any = combiners[plugin] if isinstance(plugin, str) else plugin
        self.params: dict[str, Any] = params
        self._is_estimator = hasattr(self.plugin, "predict") and not self._is_object

        is_function = callable(self.plugin) and not isclass(self.plugin)
        if not (self._is_estimator or self._is_object or is_function):
            raise TypeError(
                f"{plugin!r} is not a combiner. Give a name from ek.combiners, a function of the predictions, a class "
                "with fit and combine, or a scikit-learn estimator."
            )
        check = check_estimator if self._is_estimator else check_signatures
        check(self.plugin, self.name)
        self._check_params()

    @property
    def name(self) -> str:
        """The name that the plugin was registered under, or else that of its function or class."""
        return traits_of(self.plugin).name

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the plugin and its parameters, as scikit-learn's searches ask for them.

        Parameters
        ----------
        deep : bool, default=True
            Ignored. It is there for compatibility with scikit-learn.

        Returns
        -------
        dict
            The plugin under ``"plugin"``, and the parameters that were given. Defaults are left out.

        See Also
        --------
        Combiner.set_params : Change the parameters.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> ek.Combiner("top_k", k=2).get_params()["k"]
        2
        """
        return {"plugin": self.plugin, **self.params}

    def set_params(self, **params: object) -> Combiner:
        """Change parameters in place, as scikit-learn's searches do.

        Parameters
        ----------
        **params : dict
            New values for the plugin's parameters, or another plugin as ``plugin=``. The others keep their values.

        Returns
        -------
        Combiner
            This same object.

        See Also
        --------
        Combiner.get_params : Read the parameters.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> ek.Combiner("greedy", rounds=10).set_params(rounds=20)
        Combiner('greedy', rounds=20)
        """
        updated = Combiner(**(self.get_params() | params))
        vars(self).update(vars(updated))
        return self

    def __sklearn_clone__(self) -> Combiner:
        return Combiner(self)

    def __repr__(self) -> str:
        arguments = [repr(self.name)] + [f"{name}={value!r}" for name, value in self.params.items()]
        return f"Combiner({', '.join(arguments)})"

    @property
    def _traits(self) -> Traits:
        if self._is_estimator:
            return estimator_traits(self.plugin)
        return traits_of(self.plugin)

    @property
    def _is_object(self) -> bool:
        """Whether the plugin is a class or an instance that has `combine`."""
        return hasattr(self.plugin, "combine")

    def _check_params(self) -> None:
        known = self._known_params()
        unexpected = [name for name in self.params if name not in {*known, "threshold"}]
        step.check_threshold(self._threshold)
        if unexpected:
            advice = "It has no parameters."
            if known:
                advice = unknown("parameter", unexpected[0], sorted(known))
            if unexpected[0] == "positive":
                advice = "The positive class belongs to the pool: pass positive= to cross_fit, or wherever you make it."
            raise TypeError(f"The combiner {self.name!r} takes no {unexpected[0]!r}. {advice}")

    def _known_params(self) -> set[str]:
        """The names of the parameters that a user may set."""
        if self._is_estimator:
            return {"passthrough", *self.plugin.get_params()}
        parameters: tuple[Parameter, ...] = ()
        if isclass(self.plugin) or not self._is_object:
            parameters = parameters_of(self.plugin)
        if any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters):
            return set(self.params) - {"threshold"} | {parameter.name for parameter in parameters}
        if not self._is_object:
            parameters = parameters[1:]  # a function's first parameter takes the predictions
        known = {parameter.name for parameter in parameters} - ROW_INPUTS - SETTINGS
        if self._asks_for("weights"):
            known.add("weights")
        return known

    @property
    def _threshold(self) -> float | None:
        """The threshold that fixes its decision. A plugin's own parameter of that name is not one."""
        if "threshold" in self.params and "threshold" not in self._known_params():
            return self.params["threshold"]
        return None

    def _asks_for(self, name: str) -> bool:
        """Whether any part of the plugin names this input."""
        if self._is_estimator:
            return name == "X" and passes_features(self.params.get("passthrough"))
        parts = [getattr(self.plugin, method) for method in ("fit", "combine") if hasattr(self.plugin, method)]
        if isclass(self.plugin) or not self._is_object:
            parts.append(self.plugin)
        return any(name in parameter_names(part) for part in parts)

    @property
    def _target_parameter(self) -> Parameter | None:
        """The parameter of `fit` that takes the target: the one after the predictions."""
        plugin = FinalEstimator if self._is_estimator else self.plugin
        fit = getattr(plugin, "fit", None)
        if fit is None:
            return None
        position = 2 if isclass(plugin) else 1  # on a class, `self` comes first
        parameters = parameters_of(fit)
        if len(parameters) <= position or parameters[position].name in ROW_INPUTS | SETTINGS:
            return None
        return parameters[position]

    def _learns(self, pool: Pool, metric: Metric | None = None) -> bool:
        """Whether it reads the pool's target, and so must not be scored on the rows that it was fitted on.

        With `metric`, tuning its decision for that metric counts too.
        """
        if metric is not None and step.is_tuned(pool, metric, self._threshold):
            return True
        return self._target_parameter is not None and pool._target is not None

    def _resolve_metric(self, pool: Pool, metric: Any = None) -> Metric:
        """The metric asked for, or else the default for what this combiner makes of the pool."""
        if metric is None and pool._kind is PROBABILITIES:
            return default_metric(pool, self._traits.output)
        return pool._resolve_metric(metric)

    def _check_compatible(self, pool: Pool, metric: Metric | None = None) -> None:
        """Raise a ValueError if it cannot serve this pool and metric."""
        traits = self._traits
        if pool.task not in traits.tasks:
            raise ValueError(f"The combiner {self.name!r} is for {traits.tasks[0]}, but the pool is for {pool.task}.")
        target_parameter = self._target_parameter
        needs_target = target_parameter is not None and target_parameter.default is Parameter.empty
        if needs_target and pool._target is None:
            raise ValueError(
                f"The combiner {self.name!r} learns from the truth, which this pool lacks. Pass y= (truth= for "
                'files), or use a fixed rule such as "mean".'
            )
        if self._threshold is not None:
            step.check_has_threshold(pool._predictions.n_classes)
        if metric is None or traits.output is not SCORES:
            return
        if metric.needs is PROBABILITIES:
            raise ValueError(
                f"The combiner {self.name!r} gives scores, not probabilities, so {metric.name} does not apply. "
                'Use metric="roc_auc" or "accuracy".'
            )
        if metric.needs is NUMBERS and (metric.built_in or metric._scorer is None):  # a scorer may read only ranks
            raise ValueError(
                f"The combiner {self.name!r} gives scores, not the target's units, so {metric.name} does not apply. "
                'Use a metric of ranks, or "median".'
            )

    def _for_members(self, names: list[str], all_names: list[str]) -> tuple[Combiner, list[str]]:
        """The combiner for the members `names`, and those of them that have any weight.

        The user's weights are for `all_names`.
        """
        if self.params.get("weights") is None or not self._asks_for("weights"):
            return self, names
        weights = dict(zip(all_names, normalise_weights(self.params["weights"], all_names)))
        names = [name for name in names if weights[name]]
        return Combiner(self, weights={name: weights[name] for name in names}), names

    def _fit(
        self, pool: Pool, metric: Metric, rows: Rows = ALL, predictions: Predictions | None = None
    ) -> FittedCombiner:
        """Fit the rule and then the decision on some rows of a pool. `predictions`, if given, replace the pool's."""
        self._check_compatible(pool)
        if predictions is None:
            predictions = pool._predictions
        rule_metric = step.metric_for_rule(self.plugin, pool, metric, self._threshold)
        rule_predictions = step.predictions_for_rule(self.plugin, pool, metric, self._threshold, predictions, rows)
        fit_rule = partial(self._fit_without_decision, pool, rule_metric, rule_predictions)
        fitted = fit_rule(rows)
        if isinstance(rule_metric, step.AfterDecision):
            fitted.settings["metric"] = metric  # it is stored
        if step.is_tuned(pool, metric, self._threshold):
            fit_again = fit_rule if self._learns(pool) else None
            fitted.decision = step.tune_decision(fitted, pool, metric, predictions, rows, fit_again)
        else:
            fitted.decision = step.fixed_decision(pool, self._threshold, fitted.output_kind is SCORES)
        return fitted

    @property
    def _skips_diverged(self) -> bool:
        return getattr(self.plugin, "skips_diverged", False)

    def _fit_without_decision(self, pool: Pool, metric: Metric, predictions: Predictions, rows: Rows) -> FittedCombiner:
        params = dict(self.params)
        if "threshold" in params and "threshold" not in self._known_params():
            del params["threshold"]
        names = sound_members(pool, predictions, rows) if self._skips_diverged else pool.names
        weights = None
        if self._asks_for("weights"):
            weights = normalise_weights(params.pop("weights", None), names)
            names = [name for name, weight in zip(names, weights) if weight > 0]
            weights = weights[weights > 0]
        settings = {
            "weights": weights,
            "metric": metric,
            "target_quantile": metric._parameter("quantile") if metric.built_in == "pinball" else None,
            "n_classes": pool._predictions.n_classes,
            "ordered": pool.ordered,
            "out_of_bag": pool.out_of_bag,
            "overwrite": True,  # the plugin always gets a copy of the predictions
        }
        fitted = self._fitted_class(self.name, self._traits, self.plugin, names, settings)
        if self._is_estimator:
            passthrough = params.pop("passthrough", False)
            fitted.rule = meta_learner(clone(self.plugin).set_params(**params), pool.classes, pool.X, passthrough)
        elif isclass(self.plugin):
            fitted.rule = fitted.call(self.plugin, **params)
        elif self._is_object:
            fitted.rule = deepcopy(self.plugin)
        else:
            fitted.params = params

        if hasattr(fitted.rule, "fit"):
            with use_plugins(self._named_plugins), reading_part_of(pool.X):
                self._fit_rule(fitted, pool, predictions.select(names), rows)
        return fitted

    def _fit_rule(self, fitted: FittedCombiner, pool: Pool, predictions: Predictions, rows: Rows) -> None:
        """Call the plugin's `fit` with what it names."""
        rows = self._training_rows(pool, predictions, rows)
        if self._learns(pool):
            predictions = hide_fold_offsets(pool, predictions, rows)
        present = predictions.present_on(rows)
        sample_inputs = {}
        sample = _draw_rows(fitted, pool, rows, present)
        if sample:
            drawn, sample_inputs["chances"] = sample
            rows = np.arange(predictions.n_rows)[rows][drawn]
            present = predictions.present_on(rows)

        fitted.settings["metric"] = fitted.settings["metric"]._with_groups(take(pool._metric_groups, rows))
        takes_target = self._target_parameter is not None
        y = None
        if takes_target and pool._target is not None:
            y = pool._target[rows].copy()
        row_metadata = {name: getattr(pool, name) for name in ("X", "groups", "sample_weight", "folds")}
        values, y, inputs = fitted.fit_arguments(predictions, rows, y, present, row_metadata)
        if takes_target:
            fitted.call(fitted.rule.fit, values, y, **inputs, **sample_inputs)
        else:
            fitted.call(fitted.rule.fit, values, **inputs, **sample_inputs)
            if rows is ALL and hasattr(fitted.rule, "own_"):
                fitted.training_predictions = predictions

    def _training_rows(self, pool: Pool, predictions: Predictions, rows: Rows) -> Rows:
        """Those of the rows that may be learned from, earliest first. If it can, it keeps a slice, which is faster."""
        usable = (predictions.covered & pool._usable)[rows]
        if not usable.any():
            raise ValueError(f"The combiner {self.name!r} has no predicted rows to learn from. Hold out more rows.")
        if not usable.all():
            rows = np.arange(predictions.n_rows)[rows][usable]
        if pool.ordered and pool.folds is not None and (np.diff(pool.folds[rows]) < 0).any():
            rows = pool._earliest_first(np.arange(predictions.n_rows)[rows])
        return rows


CombinerLike: TypeAlias = str | Combiner | Callable[..., Any] | Estimator


def _draw_rows(fitted: FittedCombiner, pool: Pool, rows: Rows, present: Array) -> tuple[Array, Array] | None:
    """The sample that the rule wants to learn from, if any, so that the other rows need not be copied.

    It is given as positions within `rows`, and the probability with which each was drawn.
    """
    draws = hasattr(fitted.rule, "draw_rows") and "chances" in parameter_names(fitted.rule.fit)
    if not draws or pool._target is None:
        return None
    return fitted.call(fitted.rule.draw_rows, pool._target[rows], present, take(pool.sample_weight, rows))
