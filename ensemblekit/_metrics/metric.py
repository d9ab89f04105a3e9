"""`Metric`: a registered function with its parameters, which scores one column of predictions."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy, deepcopy
from functools import cached_property
from inspect import Parameter
from math import isnan
from typing import Any, cast

import numpy as np

from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES, OutputKind, as_codes, as_supports, kind_of
from ensemblekit._metrics.registry import INPUTS, MetricTraits, how_to_register, is_registered, metrics
from ensemblekit._plugins.errors import PluginError
from ensemblekit._plugins.pickling import PluginPickleMixin
from ensemblekit._plugins.signatures import parameter_names, parameters_of
from ensemblekit._plugins.traits import traits_of
from ensemblekit._utils.arrays import Array, Rows
from ensemblekit._utils.messages import unknown

# A score, and a function that gives its influence values: one a row, with a weighted mean of 0, whose spread gives the
# score's standard error. They are computed only on demand, since searches call metrics in a loop.
Measured = tuple[float, Callable[[], Array] | None]


class OutOfDomainError(PluginError):
    """A metric refused some predictions, such as a negative number under a logarithm. Searches pass over those."""


class Metric(PluginPickleMixin):
    """A metric together with its parameters.

    Wherever a metric is asked for, its name is enough. Use this class when you also want to set its parameters.

    A combiner that names `metric` gets one that knows the pool's classes. Calling it with ``(y, predictions,
    sample_weight=None)`` gives the score, where classes are positions, as in all arrays that combiners get.

    Parameters
    ----------
    name : str or callable
        A name from `ek.metrics`, or a function that was registered there. It is looked up once, here.
    **parameters : dict
        The metric's own parameters, such as ``quantile`` for "pinball".

    Attributes
    ----------
    name : str
        The name that it was registered under.
    params : dict
        The parameters that were given.

    See Also
    --------
    check_metric : Test a metric that you wrote.
    compare : Score members and combiners by a metric.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> pool = ek.Pool.from_predictions({"low": [0.5, 1.5], "high": [2.5, 3.5]}, y=[1.5, 2.5])
    >>> pool.scores(ek.Metric("pinball", quantile=0.75)).to_dict()
    {'low': 0.75, 'high': 0.25}
    """

    _holds = "metric", "_function"
    # What it knows of a pool. For a metric of labels on a regression pool, the classes are the target's grades.
    _classes: Array | None = None
    _positive: int | None = None
    _on_grades = False
    _groups: Array | None = None  # of the rows that it is called on, if it names them
    _scorer: Any = None  # the scikit-learn scorer, or scorer's name, that it stands for

    def __init__(self, name: str | Callable[..., Any], **parameters: object) -> None:
        function = metrics[name] if isinstance(name, str) else name
        if not is_registered(function):
            raise TypeError(f"{getattr(name, '__name__', name)!r} is not a metric yet. {how_to_register(name)}")
        self._function = function
        self.name = traits_of(function).name
        self.params = deepcopy(parameters)
        self._check_params()

    @property
    def needs(self) -> OutputKind:
        """What it reads: "numbers", "labels", "probabilities", or "scores" if only their ranks count."""
        return self._traits.needs

    @property
    def greater_is_better(self) -> bool:
        """Whether it is a score to raise, rather than a loss to lower."""
        return self._traits.greater_is_better

    @property
    def sign(self) -> int:
        """1 if greater is better, or else -1."""
        return 1 if self.greater_is_better else -1

    @property
    def bounds(self) -> tuple[float, float]:
        """The lowest and highest score that it can give, as far as is known."""
        return self._traits.bounds

    @property
    def built_in(self) -> str | None:
        """The name of the built-in metric that prefers the same predictions, if one is known."""
        if metrics._is_built_in(self._traits.name, self._function):
            return self._traits.name
        return self._traits.like

    @property
    def n_classes(self) -> int:
        """The number of the pool's classes, or 0 for regression."""
        if self._classes is None or self._on_grades:
            return 0
        return len(self._classes)

    def measure(
        self, y: Array, predictions: Array, sample_weight: Array | None = None, groups: Array | None = None
    ) -> Measured:
        """Give the score together with the rows' influence on it.

        Parameters
        ----------
        y : ndarray of shape (n_rows,)
            Numbers or class positions.
        predictions : ndarray of shape (n_rows,) or (n_rows, n_classes)
            Numbers, class positions or supports, none absent.
        sample_weight, groups : ndarray of shape (n_rows,), optional
            The rows' weights and groups. The groups are by default those of the rows that a combiner is fitted on.

        Returns
        -------
        score : float
            NaN where it is undefined.
        influence : callable or None
            Gives each row's influence value, if the metric knows them.

        See Also
        --------
        Metric.loss : The score, signed so that lower is better.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> import numpy as np
        >>> score, influence = ek.Metric("mae").measure(np.zeros(2), np.array([1.0, 3.0]))
        >>> score, influence().tolist()
        (2.0, [-1.0, 1.0])
        """
        if len(y) == 0 or (sample_weight is not None and not sample_weight.any()):
            return np.nan, lambda: np.zeros(len(y))
        if self._classes is None and self._reads_classes(y):
            return self._for_positions(y, predictions).measure(y, predictions, sample_weight, groups)
        inputs = self._fixed_inputs | self._row_inputs(len(y), sample_weight, groups)
        return self._evaluate(self._truth(y), self._predicted(predictions), inputs)

    def __call__(
        self, y: Array, predictions: Array, sample_weight: Array | None = None, groups: Array | None = None
    ) -> float:
        return self.measure(y, predictions, sample_weight, groups)[0]

    def loss(
        self, y: Array, predictions: Array, sample_weight: Array | None = None, groups: Array | None = None
    ) -> float:
        """Give the score, signed so that lower is better.

        Parameters
        ----------
        y : ndarray of shape (n_rows,)
            Numbers or class positions.
        predictions : ndarray of shape (n_rows,) or (n_rows, n_classes)
            Numbers, class positions or supports, none absent.
        sample_weight, groups : ndarray of shape (n_rows,), optional
            The rows' weights and groups. The groups are by default those of the rows that a combiner is fitted on.

        Returns
        -------
        float
            Infinite where the score is undefined, or the predictions are outside the metric's domain.

        See Also
        --------
        Metric.measure : The score with its influence values.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> import numpy as np
        >>> ek.Metric("r2").loss(np.array([1.0, 3.0]), np.array([1.0, 3.0]))
        -1.0
        """
        return self._as_loss(lambda: self.measure(y, predictions, sample_weight, groups))

    def __repr__(self) -> str:
        arguments = [repr(self.name)] + [f"{name}={value!r}" for name, value in self.params.items()]
        return f"Metric({', '.join(arguments)})"

    @cached_property
    def _traits(self) -> MetricTraits:
        return cast(MetricTraits, traits_of(self._function))

    @cached_property
    def _named(self) -> set[str]:
        """The inputs that the function names."""
        return parameter_names(self._function) & INPUTS

    @property
    def _takes_weights(self) -> bool:
        return "sample_weight" in self._named

    def _requires(self, name: str) -> bool:
        """Whether the function names this input without a default value, and so cannot do with None."""
        return any(p.name == name and p.default is p.empty for p in parameters_of(self._function))

    def _parameter(self, name: str) -> Any:
        """The value of one of its own parameters, given or by default."""
        defaults = {parameter.name: parameter.default for parameter in parameters_of(self._function)}
        return (defaults | self.params)[name]

    def _check_params(self) -> None:
        own = [parameter for parameter in parameters_of(self._function)[2:] if parameter.name not in INPUTS]
        named = {p.name: p for p in own if p.kind not in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)}
        takes_any = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in own)
        for name in self.params:
            if name in INPUTS:
                raise TypeError(f"The metric {self.name!r} gets {name} from the pool. Set it there.")
            if name not in named and not takes_any:
                advice = unknown("parameter", name, named) if named else "It has no parameters."
                raise TypeError(f"The metric {self.name!r} takes no {name!r}. {advice}")
        for name, parameter in named.items():
            if parameter.default is Parameter.empty and name not in self.params:
                raise TypeError(f"The metric {self.name!r} needs {name}. Pass ek.Metric({self.name!r}, {name}=...).")

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which a changed copy must not keep, and which would alter its fingerprint."""
        return {name: value for name, value in vars(self).items() if name not in ("_traits", "_named", "_fixed_inputs")}

    def _with(self, **attributes: Any) -> Metric:
        changed = copy(self)
        vars(changed).update(attributes)
        return changed

    def _with_groups(self, groups: Array | None) -> Metric:
        """The metric for rows that have these groups."""
        if "groups" not in self._named:
            return self
        return self._with(_groups=groups)

    def _on_rows(self, rows: Rows) -> Metric:
        """The metric for some of the rows that it is for."""
        if self._groups is None:
            return self
        return self._with_groups(self._groups[rows])

    def _reads_classes(self, y: Array) -> bool:
        if self.needs is NUMBERS:
            return False
        return self.needs in (LABELS, PROBABILITIES) or kind_of(y) is LABELS

    def _for_positions(self, y: Array, predictions: Array) -> Metric:
        """Without a pool, the classes are 0, 1, 2 and so on."""
        if kind_of(y) is not LABELS or kind_of(predictions) is NUMBERS or y.min() < 0:
            raise TypeError(f"{self!r} knows no classes yet. Pass it as metric=, for example to pool.scores.")
        n_classes = predictions.shape[1] if kind_of(predictions) is PROBABILITIES else int(predictions.max()) + 1
        n_classes = max(n_classes, int(y.max()) + 1, 2)
        return self._with(_classes=np.arange(n_classes), _positive=1 if n_classes == 2 else None)

    @cached_property
    def _fixed_inputs(self) -> dict[str, Any]:
        positive = self._positive
        if positive is not None and self._classes is not None and not self._traits.takes_codes:
            positive = self._classes[positive]
        inputs = {"classes": self._classes, "positive": positive, "with_influence": True}
        return self.params | {name: value for name, value in inputs.items() if name in self._named}

    def _row_inputs(self, n_rows: int, sample_weight: Array | None, groups: Array | None) -> dict[str, Any]:
        inputs: dict[str, Any] = {}
        if self._takes_weights:
            inputs["sample_weight"] = _read_only(sample_weight)
        elif sample_weight is not None:
            raise PluginError(f"The rows have weights, but the metric {self.name!r} takes no sample_weight. Add it.")
        if "groups" in self._named:
            if groups is None:
                groups = self._groups
            if groups is not None and len(groups) != n_rows:
                raise PluginError(f"The metric {self.name!r} reads groups. To score some rows, pass theirs as groups=.")
            inputs["groups"] = _read_only(groups)
        return inputs

    def _truth(self, y: Array) -> Any:
        """The truth as the function asks for it."""
        if self._classes is not None:
            if self._on_grades:
                y = nearest_grade(y, self._classes)
            if not self._traits.takes_codes:
                y = self._classes.take(y)
        return _read_only(y)

    def _predicted(self, column: Array) -> Any:
        """A column as the function asks for it."""
        if self._classes is None:
            return _read_only(column)
        if self.needs is LABELS:
            return self._truth(column if self._on_grades else as_codes(column))
        supports = as_supports(column, len(self._classes))
        return _read_only(supports[:, self._positive] if self._reads_one_class else supports)

    @property
    def _reads_one_class(self) -> bool:
        """Whether the function gets only the positive class's support."""
        return self.n_classes == 2 and self.needs is not LABELS and not self._traits.takes_codes

    def _evaluate(self, truth: Array, predicted: Array, inputs: dict[str, Any]) -> Measured:
        try:
            result = _call(self._function, (truth, predicted), inputs)
        except Exception as error:
            kind = OutOfDomainError if isinstance(error, ValueError | ArithmeticError) else PluginError
            raise kind(f"The metric {self.name!r} failed: {type(error).__name__}: {error}") from error
        return self._check_result(result)

    def _as_loss(self, measure: Callable[[], Measured]) -> float:
        try:
            score, _ = measure()
        except OutOfDomainError:
            return np.inf
        if isnan(score):
            return np.inf
        return -self.sign * score

    def _check_result(self, result: Any) -> Measured:
        influence = None
        if "with_influence" in self._named and isinstance(result, tuple):
            result, influence = result
        if isinstance(result, float) or (np.ndim(result) == 0 and np.asarray(result).dtype.kind in "biuf"):
            return float(result), influence
        given = f"shape {np.shape(result)}" if np.ndim(result) else repr(result)
        raise PluginError(f"The metric {self.name!r} gave {given} in place of one number.", "shape")


def nearest_grade(column: Array, grades: Array) -> Array:
    """The position of the grade that is nearest to each number. Positions stay as they are."""
    if kind_of(column) is LABELS:
        return column
    return np.searchsorted((grades[1:] + grades[:-1]) / 2, column)


def _call(function: Callable[..., Any], arrays: tuple[Array, Array], inputs: dict[str, Any]) -> Any:
    """Only a function that writes into its arrays pays for copies of them."""
    try:
        return function(*arrays, **inputs)
    except ValueError as error:
        if "read-only" not in str(error):
            raise
    return function(*map(np.copy, arrays), **deepcopy(inputs))


def _read_only(values: Array | None) -> Array | None:
    """A view that a plugin cannot change the pool through."""
    if not isinstance(values, np.ndarray):
        return values
    view = values.view()
    view.setflags(write=False)
    return view
