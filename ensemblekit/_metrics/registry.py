"""`metrics`, the registry of ways to score predictions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from inspect import isclass
from typing import Any, Literal

import numpy as np

from ensemblekit._data.outputs import LABELS, NUMBERS, PROBABILITIES, SCORES, OutputKind
from ensemblekit._plugins.origins import Origin
from ensemblekit._plugins.registry import REGISTRIES, Plugin, Registry
from ensemblekit._plugins.signatures import parameters_of
from ensemblekit._plugins.traits import TASKS, Traits, traits_of
from ensemblekit._utils.messages import unknown

NEEDS = {"numbers": NUMBERS, "labels": LABELS, "probabilities": PROBABILITIES, "ranks": SCORES}
# A metric gets these by naming them as parameters.
INPUTS = {"sample_weight", "groups", "classes", "positive", "with_influence"}
# The metrics for which some combiner has a shortcut, and what they need.
SHORTCUTS = {
    **dict.fromkeys(["rmse", "mae", "r2"], NUMBERS),
    **dict.fromkeys(["accuracy", "balanced_accuracy", "f1", "precision", "recall", "specificity", "mcc"], LABELS),
    **dict.fromkeys(["log_loss", "brier"], PROBABILITIES),
    **dict.fromkeys(["roc_auc", "average_precision"], SCORES),
}


@dataclass(frozen=True)
class MetricTraits(Traits):
    """The keywords of `metrics.register`."""

    needs: OutputKind = NUMBERS
    greater_is_better: bool = False
    like: str | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)


def how_to_register(function: Any, needs: str | None = None, greater_is_better: bool | None = None) -> str:
    """The line that makes a function a metric. What is not known is left blank, as a wrong guess would be pasted."""
    name = getattr(function, "__name__", "")
    if not name.isidentifier():
        name = "my_metric"
    traits = "needs=..., greater_is_better=..."
    if needs is not None:
        traits = f'needs="{needs}", greater_is_better={greater_is_better}'
    return (
        f'Register it: ek.metrics.register("{name}", {traits})({name}), and pass '
        f'metric="{name}". needs is "numbers", "labels", "probabilities" or "ranks".'
    )


class MetricRegistry(Registry):
    """The metrics by name: `ek.metrics`.

    It is a read-only mapping from each name to its function, and it displays as a table.

    See Also
    --------
    Metric : Set a metric's parameters.
    check_metric : Test a metric of your own.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> "rmsle" in ek.metrics
    True
    """

    def register(  # type: ignore[override]
        self,
        name: str,
        *,
        needs: Literal["numbers", "labels", "probabilities", "ranks"],
        greater_is_better: bool,
        replace: bool = False,
        tasks: str | tuple[str, ...] | None = None,
        takes_codes: bool = False,
        like: str | None = None,
        bounds: tuple[float, float] = (-np.inf, np.inf),
    ) -> Callable[[Plugin], Plugin]:
        """Make a function of ``(y, prediction)`` known as a metric, wherever a built-in one works.

        The function may also name ``sample_weight``, ``groups``, ``classes`` and ``positive``, and parameters of its
        own, which `Metric` sets. It raises a ValueError for predictions that it cannot score.

        Parameters
        ----------
        name : str
            What to call it in `compare`, `blend`, the explorer and the command line.
        needs : {"numbers", "labels", "probabilities", "ranks"}
            What `prediction` holds. `y` and labels are the target's own values. Probabilities are those of the positive
            class of two, or else have a column for each of ``classes``. Ranks have the shape of probabilities or
            numbers, but only their order counts, so they are scored within each fold.
        greater_is_better : bool
            Whether it is a score to raise, rather than a loss to lower.
        replace : bool, default False
            Take the name from a metric defined elsewhere, until `remove`. Running a cell again needs no flag.
        tasks : {"classification", "regression"} or tuple of them, optional
            The tasks that it serves. By default, all that can supply what it needs.
        takes_codes : bool, default False
            Pass `y`, labels and ``positive`` as positions in ``classes``, and always a column for each class.
        like : str, optional
            A built-in metric that always prefers the same predictions, as "rmse" does for the mean squared error.
            Combiners then use their fast solvers for that one.
        bounds : tuple of two floats, default (-inf, inf)
            The lowest and the highest score that it can give.

        Returns
        -------
        callable
            A decorator that registers the function and returns it.

        See Also
        --------
        check_metric : Test a metric.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> @ek.metrics.register("worst_error", needs="numbers", greater_is_better=False)
        ... def worst_error(y, prediction):
        ...     return abs(prediction - y).max()
        >>> ek.Pool.from_predictions({"a": [1.5, 4.5]}, y=[1.0, 2.5]).scores("worst_error").to_dict()
        {'a': 2.0}
        """
        if needs not in NEEDS:
            raise ValueError(unknown("needs", needs, NEEDS))
        if not isinstance(greater_is_better, bool | np.bool_):
            raise TypeError(f"greater_is_better must be True or False, not {greater_is_better!r}.")
        kind = NEEDS[needs]
        if like is not None and SHORTCUTS.get(like) is not kind:
            raise ValueError(unknown("like", like, [other for other in SHORTCUTS if SHORTCUTS[other] is kind]))
        traits = MetricTraits(
            name,
            _tasks(tasks, kind),
            takes_codes=takes_codes,
            needs=kind,
            greater_is_better=bool(greater_is_better),
            like=like,
            bounds=bounds,
        )
        return self._decorator(traits, replace)

    def _add(self, plugin: Any, traits: Traits, origin: Origin, override: bool = False) -> Any:
        if not isinstance(traits, MetricTraits):
            raise TypeError(f"The metric {traits.name!r} does not say what it needs. {how_to_register(plugin)}")
        if isclass(plugin) or not callable(plugin) or not _takes_two_arrays(plugin):
            raise TypeError(f"The metric {traits.name!r} must be a function of (y, prediction), not {plugin!r}.")
        return super()._add(plugin, traits, origin, override)


def _tasks(tasks: str | tuple[str, ...] | None, needs: OutputKind) -> tuple[str, ...]:
    possible = {NUMBERS: ("regression",), PROBABILITIES: ("classification",)}.get(needs, TASKS)
    if tasks is None:
        return possible
    if isinstance(tasks, str):
        tasks = (tasks,)
    if set(tasks) & (set(TASKS) - set(possible)):
        raise ValueError(f"A metric of {needs} is for {possible[0]} only. Leave out tasks.")
    return tuple(tasks)


def _takes_two_arrays(function: Any) -> bool:
    parameters = parameters_of(function)[:2]
    return len(parameters) == 2 and all(p.kind <= p.POSITIONAL_OR_KEYWORD and p.name not in INPUTS for p in parameters)


def is_registered(function: Any) -> bool:
    return isinstance(traits_of(function), MetricTraits)


metrics = MetricRegistry("metric")
REGISTRIES.append(metrics)
