"""A function as a member: it trains on the rows that it is given, and returns anything that predicts."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from ensemblekit._data.alignment import numbers_rows
from ensemblekit._data.frames import is_pandas, take_rows
from ensemblekit._data.outputs import NUMBERS, PROBABILITIES, kind_of
from ensemblekit._data.positive import ranks_below_chance
from ensemblekit._members.context import FitContext
from ensemblekit._members.inner_splits import set_validation_aside
from ensemblekit._members.libraries.adapter import VALIDATION_NAMES, named_arguments
from ensemblekit._members.models_in_code import trainable_in_code
from ensemblekit._members.tasks import task_of, task_of_target
from ensemblekit._plugins.signatures import parameter_names, parameters_of
from ensemblekit._plugins.snapshot import snapshot
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing

OFFERED_NAMES = ("X_val", "y_val", "sample_weight", "sample_weight_val", "groups", "seed")
PROBE_ROWS = 64
REGRESSION_ADVICE = 'If y is a quantity, pass task="regression"'


class FunctionMember(BaseEstimator):
    """The estimator that stands for a function. `model_` is what the function returned.

    A lone probability is of the label `positive`, or else of the last. As a parameter, it is part of the cache's key.
    """

    positive: Any = None

    def __init__(self, function: Callable[..., Any], random_state: int | None = None, positive: Any = None) -> None:
        self.function = function
        self.random_state = random_state
        self.positive = positive

    def __repr__(self) -> str:  # type: ignore[override]
        return f"{function_name(self.function)}(...)"

    def fit(self, X: Any, y: Any, sample_weight: Array | None = None, groups: Array | None = None) -> Self:
        return self._fit_in_context(X, y, FitContext(sample_weight, groups))

    def _fit_in_context(self, X: Any, y: Any, context: FitContext) -> Self:
        y = np.asarray(y)
        context = replace(context, task=context.task or task_of_target(y))
        if context.validation is None and self._wants_validation():
            context.require_groups(self)
            X, y, context = set_validation_aside(X, y, context)
        labels = np.unique(y) if context.task == "classification" else None
        rows = np.arange(min(len(y), PROBE_ROWS))
        if labels is not None and len(labels) == 2:
            rows = np.sort(np.concatenate([np.flatnonzero(y == label)[:PROBE_ROWS] for label in labels]))
        probe = take_rows(X, rows)  # now, as the function may edit X and y
        y_probe = y[rows]
        seed = context.seed if self.random_state is None else self.random_state
        arguments = named_arguments(self.function, context, seed)
        if "y_val" in arguments and context.validation is not None:
            arguments["y_val"] = _indexed_like(context.validation[0], arguments["y_val"])
        self.model_ = _call_afresh(self.function, X, _indexed_like(X, y), arguments)
        self._check_model(context.task)
        if labels is not None:
            self.classes_ = np.asarray(getattr(self.model_, "classes_", labels))
            _check_not_codes(self.classes_.tolist(), labels.tolist())
            self.gives_proba_ = hasattr(self.model_, "predict_proba") or self._are_probabilities(self._output(probe))
            if self.gives_proba_ and len(labels) == 2 and not hasattr(self.model_, "classes_"):
                self._check_not_upside_down(probe, y_probe)
        return self

    def _check_not_upside_down(self, X: Any, y: Array) -> None:
        """A model does not rank its own training rows worse than chance, unless it means the other class."""
        first, last = self.classes_.tolist()
        meant = first if self._lone_is_first else last
        proba = self.predict_proba(X)[:, -1]
        if ranks_below_chance(proba[y == last], proba[y != last]):
            raise ValueError(
                f"read as the probability of {meant!r}, the model ranks its own training rows clearly worse than "
                f"chance. Give the probability of {meant!r}, or the columns of {first!r} and {last!r} in that order, "
                "or name the class that it is of with positive="
            )

    @property
    def _lone_is_first(self) -> bool:
        return self.positive is not None and self.classes_.tolist()[0] == self.positive

    def _wants_validation(self) -> bool:
        return not parameter_names(self.function).isdisjoint(VALIDATION_NAMES)

    def _takes_weights(self) -> bool:
        return "sample_weight" in parameter_names(self.function)

    def _check_model(self, task: str | None) -> None:
        model = self.model_
        if not (hasattr(model, "predict") or hasattr(model, "predict_proba") or callable(model)):
            returned = "nothing" if model is None else f"a {type(model).__name__}, which cannot predict"
            raise TypeError(
                f"the function returned {returned}. End it with `return model`: anything that has `predict` or "
                "`predict_proba`, or a function of X"
            )
        if task_of(model) not in (None, task):
            raise ValueError(
                f"the function returned a model for {task_of(model)}, but the pool is for {task}. "
                f'Pass task="{task_of(model)}"'
            )

    def _output(self, X: Any) -> Array:
        """What the model predicts, with a lone column as a vector."""
        output = self._ask(getattr(self.model_, "predict", self.model_), X)
        return output.ravel() if output.shape[1:] == (1,) else output

    def _ask(self, method: Callable[[Any], Any], X: Any) -> Array:
        """The method's answer in the order of X and of the classes, if it is labelled by them."""
        index = X.index if is_pandas(X) else None  # now, as the method may sort X in place
        output = method(X)
        if is_pandas(output) and index is not None and _is_reordering(output.index, index):
            output = output if numbers_rows(output.index) else output.loc[index]
        classes = pd.Index(getattr(self, "classes_", []))
        if isinstance(output, pd.DataFrame) and _is_reordering(output.columns, classes):
            output = output if numbers_rows(output.columns) else output.iloc[:, output.columns.get_indexer(classes)]
        return np.asarray(output)

    def _are_probabilities(self, output: Array) -> bool:
        """Networks and the boosters' own interfaces give probabilities from `predict`."""
        if kind_of(output) is PROBABILITIES:
            return True
        if kind_of(output) is not NUMBERS:
            return False
        if pd.Series(output).isin(self.classes_).all() and self.classes_.tolist() != [0, 1]:
            return False
        if len(self.classes_) > 2:
            raise ValueError(f"the function's model predicts numbers that are no classes of y. {REGRESSION_ADVICE}")
        return True

    def predict(self, X: Any) -> Array:
        has_own_labels = hasattr(self.model_, "predict_proba") and hasattr(self.model_, "predict")
        if hasattr(self, "predict_proba") and not has_own_labels:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return self._output(X)

    @available_if(lambda self: getattr(self, "gives_proba_", False))
    def predict_proba(self, X: Any) -> Array:
        proba = self._ask(self.model_.predict_proba, X) if hasattr(self.model_, "predict_proba") else self._output(X)
        if proba.min(initial=0) < 0 or proba.max(initial=0) > 1 + 1e-6:
            raise ValueError(
                "the function's model predicts numbers outside 0 to 1. Give labels or probabilities, not logits. "
                + REGRESSION_ADVICE
            )
        if proba.size == len(proba):
            return np.column_stack([proba, 1 - proba] if self._lone_is_first else [1 - proba, proba])
        return proba

    @available_if(lambda self: hasattr(getattr(self, "model_", None), "decision_function"))
    def decision_function(self, X: Any) -> Array:
        return self._ask(self.model_.decision_function, X)


def _call_afresh(function: Callable[..., Any], X: Any, y: Any, arguments: dict[str, Any]) -> Any:
    """Each fit gets its own copy of the models made outside the function, or one fold would train another's."""
    outside = list(trainable_in_code(function, set()))
    if outside:
        function = snapshot(function, apart=outside).value
    model = function(X, y, **arguments)
    if any(model is shared for shared in outside):
        raise ValueError(
            f"the function returned a {type(model).__name__} that was made outside it, so all folds would share one "
            "model. Make the model inside the function, or fit sklearn.base.clone(model)"
        )
    return model


def _check_not_codes(classes: list[Any], labels: list[Any]) -> None:
    if classes == list(range(len(labels))) and set(classes) != set(labels):
        raise ValueError(
            f"the function's model has the classes {listing(classes)}, but y has {listing(labels)}. Fit it on y as "
            f"given, or return model.predict_proba if its columns stand for {listing(labels)} in that order"
        )


def _is_reordering(labels: pd.Index, wanted: pd.Index) -> bool:
    if len(labels) != len(wanted) or labels.equals(wanted):
        return False
    return labels.is_unique and wanted.is_unique and bool(labels.isin(wanted).all())


def _indexed_like(X: Any, y: Array) -> Any:
    """Beside a pandas frame the target is a Series with its index, as in a hand-written fold loop."""
    if isinstance(X, pd.DataFrame):
        return pd.Series(y, index=X.index)
    return y


def function_name(function: Any) -> str:
    function = getattr(function, "func", function)  # of a partial
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def is_function(member: Any) -> bool:
    return callable(member) and not isinstance(member, type) and not hasattr(member, "fit")


def as_estimator(member: Any, name: Any) -> Any:
    """The member with an estimator in place of its function, also at the end of a pipeline or inside a wrapper."""

    def wrap(last: Any) -> Any:
        if not is_function(last):
            return last
        _check_signature(last, name)
        return FunctionMember(last)

    return _change_last(member, wrap)


def with_positive(member: Any, positive: Any) -> Any:
    """The member, with its function told which class a lone probability is of."""

    def tell(last: Any) -> Any:
        if isinstance(last, FunctionMember) and not hasattr(last, "model_"):
            return FunctionMember(last.function, last.random_state, positive)
        return last

    return _change_last(member, tell)


def _change_last(member: Any, change: Callable[[Any], Any]) -> Any:
    """The member with its innermost estimator changed. What holds that one is copied, and only if it did change."""
    if isinstance(member, Pipeline) and member.steps:
        step_name, last = member.steps[-1]
        estimator = _change_last(last, change)
        if estimator is not last:
            member = copy(member)
            member.steps = [*member.steps[:-1], (step_name, estimator)]
    elif isinstance(member, TransformedTargetRegressor):
        member = _with_estimator(member, "regressor", change)
    elif hasattr(member, "_fit_in_context") and hasattr(member, "estimator"):
        member = _with_estimator(member, "estimator", change)
    else:
        member = change(member)
    return member


def _with_estimator(wrapper: Any, parameter: str, change: Callable[[Any], Any]) -> Any:
    inner = getattr(wrapper, parameter)
    estimator = _change_last(inner, change)
    if estimator is not inner:
        wrapper = copy(wrapper)
        setattr(wrapper, parameter, estimator)
    return wrapper


def _check_signature(function: Any, name: Any) -> None:
    parameters = parameters_of(function)
    first_two = [p for p in parameters[:2] if p.kind <= p.POSITIONAL_OR_KEYWORD and p.name not in OFFERED_NAMES]
    if len(first_two) < 2 and not any(p.kind is p.VAR_POSITIONAL for p in parameters):
        raise TypeError(f"Member {name!r} is a function, so it must take X and y first, and return a fitted model.")
    required = [
        p.name for p in parameters[2:] if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    unknown = [parameter for parameter in required if parameter not in OFFERED_NAMES]
    if unknown:
        raise TypeError(
            f"Member {name!r} asks for {listing(unknown)}. After X and y a function may name "
            f"{', '.join(OFFERED_NAMES)}. Give its other parameters defaults."
        )
