"""The one door to every sampler: what it is given, and what it must give back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import Parameter, isclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ensemblekit._data.frames import count_columns, take_columns, take_rows
from ensemblekit._plugins.errors import PluginError
from ensemblekit._plugins.pickling import PluginPickleMixin
from ensemblekit._plugins.registry import samplers
from ensemblekit._plugins.signatures import parameters_of
from ensemblekit._plugins.traits import TASKS, traits_of
from ensemblekit._utils.arrays import Array, take
from ensemblekit._utils.messages import listing, unknown

INPUTS = {"groups", "sample_weight", "n_classes"}  # what a sampler gets by naming it, after X, y and rng


@dataclass(frozen=True, eq=False)
class Sample:
    """What one member trains on. None means all rows, all columns, or equal weights.

    Attributes
    ----------
    rows
        Positions within the training fold, which may repeat, or a mask.
    columns
        Positions, a mask, or a DataFrame's column names.
    weights
        One for each entry of `rows`. They multiply any `sample_weight`; a row of weight 0 counts as left out.
    """

    rows: Any = None
    columns: Any = None
    weights: Any = None

    def _counts(self, n_rows: int) -> Array:
        """How much each training row counts in a checked sample: the times it was drawn, or its total weight."""
        if self.rows is None:
            return np.ones(n_rows, int) if self.weights is None else self.weights
        return np.bincount(self.rows, self.weights, n_rows)


class Sampler(PluginPickleMixin):
    """A sampler with its parameters, for wherever a sampler is asked for.

    Parameters
    ----------
    plugin
        A registered name, a function of ``(X, y, rng)``, or a list of a row sampler and a column sampler. In a list,
        each sees only what those before it drew.
    **params
        The plugin's parameters.

    Examples
    --------
    >>> sampler = Sampler([Sampler("subsample", size=3), Sampler("subspace", size=2)])
    >>> sample = sampler.draw(np.zeros((10, 5)), np.zeros(10), np.random.default_rng(0))
    >>> len(sample.rows), len(sample.columns)
    (3, 2)
    """

    _holds = "sampler", "plugin"

    def __init__(self, plugin: Any, **params: Any) -> None:
        if isinstance(plugin, Sampler):
            plugin, params = plugin.plugin, plugin.params | params
        self.params: dict[str, Any] = params
        if isinstance(plugin, list | tuple) and plugin:
            if params:
                raise TypeError(
                    f"It is unclear which sampler of the list {listing(params)} is for. Give each its own, as in "
                    '["bootstrap", ek.Sampler("subspace", size=0.5)].'
                )
            self.plugin: Any = tuple(map(Sampler, plugin))
            return
        self.plugin = samplers[plugin] if isinstance(plugin, str) else plugin
        if isclass(self.plugin) or not callable(self.plugin):
            raise TypeError(f"{plugin!r} is not a sampler. Give a name from ek.samplers or a function of (X, y, rng).")
        own = parameters_of(self.plugin)[3:]
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in own):
            known = {parameter.name for parameter in own} - INPUTS
            for name in params.keys() - known:
                advice = unknown("parameter", name, sorted(known)) if known else "It has no parameters."
                raise TypeError(f"The sampler {self.name!r} takes no {name!r}. {advice}")

    @property
    def name(self) -> str:
        if isinstance(self.plugin, tuple):
            return "+".join(part.name for part in self.plugin)
        return traits_of(self.plugin).name

    @property
    def _tasks(self) -> tuple[str, ...]:
        if isinstance(self.plugin, tuple):
            return tuple(task for task in TASKS if all(task in part._tasks for part in self.plugin))
        return traits_of(self.plugin).tasks

    @property
    def _needs_groups(self) -> bool:
        if isinstance(self.plugin, tuple):
            return any(part._needs_groups for part in self.plugin)
        return any(p.name == "groups" and p.default is Parameter.empty for p in parameters_of(self.plugin)[3:])

    def draw(
        self,
        X: Any,
        y: Array,
        rng: np.random.Generator,
        groups: Array | None = None,
        sample_weight: Array | None = None,
        n_classes: int = 0,
    ) -> Sample:
        """One checked sample, of whole groups, as arrays of positions and positive weights.

        `n_classes` is 0 for regression.
        """
        if isinstance(self.plugin, tuple):
            return self._draw_in_turn(X, y, rng, groups, sample_weight, n_classes)
        if (task := "classification" if n_classes else "regression") not in self._tasks:
            raise ValueError(f"The sampler {self.name!r} does not apply to {task}. Choose another, such as bootstrap.")
        wanted = {p.name for p in parameters_of(self.plugin)[3:]} & INPUTS
        if groups is None and self._needs_groups:
            raise ValueError(f"The sampler {self.name!r} needs groups. Pass groups= when fitting.")

        def call(X: Any, y: Array, sample_weight: Array | None) -> Sample:
            given = {"groups": groups, "sample_weight": sample_weight, "n_classes": n_classes}
            try:
                sample = self.plugin(X, y, rng, **{name: given[name] for name in wanted}, **self.params)
            except Exception as error:
                raise PluginError(f"The sampler {self.name!r} failed: {type(error).__name__}: {error}") from error
            try:
                return _checked(sample, X, len(y))
            except (TypeError, ValueError) as error:
                raise PluginError(
                    f"The sampler {self.name!r} gave a wrong sample: {error}", getattr(error, "fault", "shape")
                ) from error

        if groups is None:
            return call(X, y, sample_weight)
        units = pd.factorize(groups)[0]
        if "groups" not in wanted:
            shown = _representatives(units, y if n_classes else None)
            totals = None if sample_weight is None else np.bincount(units, sample_weight)
            return whole_groups(call(take_rows(X, shown), y[shown], totals), units)
        sample = call(X, y, sample_weight)
        drawn = sample._counts(len(y)) > 0
        if (split := ~drawn & (np.bincount(units, drawn) > 0)[units]).any():
            raise PluginError(
                f"The sampler {self.name!r} drew only part of the groups {listing(pd.unique(groups[split]))}, so their "
                "other rows would pass for unseen. Draw whole groups, or drop its groups parameter to have that done."
            )
        return sample

    def _draw_in_turn(
        self, X: Any, y: Array, rng: np.random.Generator, groups: Array | None, weights: Array | None, n_classes: int
    ) -> Sample:
        rows, columns = Sample(), None
        for part in self.plugin:
            seen = slice(None) if rows.rows is None else rows.rows
            table = take_columns(X if rows.rows is None else take_rows(X, seen), columns)
            drawn = part.draw(table, y[seen], rng, take(groups, seen), take(weights, seen), n_classes)
            if drawn.rows is not None or drawn.weights is not None:
                if rows.rows is not None or rows.weights is not None:
                    raise ValueError(f"Two parts of {self.name!r} sample rows. Join a row and a column sampler.")
                rows = drawn
            if drawn.columns is not None:
                columns = drawn.columns if columns is None else columns[drawn.columns]
        return Sample(rows.rows, columns, rows.weights)

    def __sklearn_clone__(self) -> "Sampler":
        return self  # it never changes

    def __repr__(self) -> str:
        plugin = list(self.plugin) if isinstance(self.plugin, tuple) else self.name
        return f"Sampler({', '.join([repr(plugin), *(f'{k}={v!r}' for k, v in self.params.items())])})"


SamplerLike: TypeAlias = str | Sampler | Callable[..., Sample] | Sequence[str | Sampler | Callable[..., Sample]]


def whole_groups(sample: Sample, units: Array) -> Sample:
    """A sample of group numbers as one of their rows. `units` numbers each row's group from 0."""
    if sample.rows is None:
        return Sample(None, sample.columns, take(sample.weights, units))
    sizes = np.bincount(units)
    lengths, ends = sizes[sample.rows], np.cumsum(sizes)[sample.rows]
    places = np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)
    weights = None if sample.weights is None else np.repeat(sample.weights, lengths)
    return Sample(np.argsort(units, kind="stable")[places], sample.columns, weights)


def _representatives(units: Array, labels: Array | None) -> Array:
    """A row to stand for each group: its first, of its rarest class, so that sampling by class finds that class."""
    rank = np.arange(len(units))
    if labels is not None:
        codes = pd.factorize(labels)[0]
        rank += np.bincount(codes)[codes] * len(units)
    lowest = np.full(units.max() + 1, rank.max())
    np.minimum.at(lowest, units, rank)
    return lowest % len(units)


def _checked(sample: Any, X: Any, n_rows: int) -> Sample:
    if not isinstance(sample, Sample):
        raise TypeError(f"a {type(sample).__name__}. Return ek.Sample(rows=..., columns=..., weights=...).")
    rows = None if sample.rows is None else _positions(sample.rows, n_rows, "rows")
    columns = None if sample.columns is None else _columns(sample.columns, X)
    if sample.weights is None:
        return Sample(rows, columns)
    weights, expected = np.array(sample.weights, float), n_rows if rows is None else len(rows)
    if weights.shape != (expected,):
        raise ValueError(f"weights of shape {weights.shape} for {expected:,} rows. Give one for each row drawn.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise PluginError("weights that are negative, not finite or all zero. Use 0 to leave out some rows.", "finite")
    if weights.all():
        return Sample(rows, columns, weights)
    kept = np.flatnonzero(weights)  # an estimator may still learn from a row of weight 0, by scaling or binning
    return Sample(kept if rows is None else rows[kept], columns, weights[kept])


def _columns(given: Any, X: Any) -> Array:
    if isinstance(X, pd.DataFrame) and np.ndim(given) == 1 and any(isinstance(name, str) for name in given):
        for name in (name for name in given if name not in X.columns):
            raise ValueError(unknown("column", name, X.columns))
        given = X.columns.get_indexer(given)
    columns = _positions(given, count_columns(X), "columns")
    if np.bincount(columns).max() > 1:
        raise ValueError("some columns twice. Draw columns without replacement.")
    return columns


def _positions(given: Any, size: int, what: str) -> Array:
    values = np.asarray(given)
    if values.dtype == bool and values.shape == (size,):
        values = np.flatnonzero(values)
    if values.size == 0:
        raise ValueError(f"no {what}. A member needs at least one.")
    if values.ndim != 1 or values.dtype.kind not in "iu":
        raise ValueError(
            f"{what} of type {values.dtype} and shape {values.shape}. Give positions or a mask of {size:,}."
        )
    if values.min() < 0 or values.max() >= size:
        outside = listing(values[(values < 0) | (values >= size)], 3)
        raise ValueError(f"the {what} {outside}. Give positions from 0 to {size - 1:,}, not index labels.")
    return values.astype(np.intp, copy=False)
