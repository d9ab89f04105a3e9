"""The sampler protocol: what a sampler is given, and the checks on the `Sample` that it returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import Parameter, isclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ensemblekit._data.frames import Features, copy_table, count_columns, take_columns, take_rows
from ensemblekit._data.interchange import column_names
from ensemblekit._plugins.errors import PluginError
from ensemblekit._plugins.pickling import PluginPickleMixin
from ensemblekit._plugins.registry import samplers
from ensemblekit._plugins.signatures import parameters_of
from ensemblekit._plugins.traits import TASKS, traits_of
from ensemblekit._utils.arrays import Array, take
from ensemblekit._utils.messages import listing, unknown

INPUTS = {"groups", "sample_weight", "n_classes"}  # a sampler gets those that it names after X, y and rng

# A plugin may give any array-like. After `Sampler.draw` has checked the sample, each field is an array or None.
ArrayLike: TypeAlias = Any


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows, columns and weights that one member trains on, as a sampler returns them.

    Parameters
    ----------
    rows : array-like of int or bool, optional
        Positions within the training fold, which may repeat, or a mask. By default all rows.
    columns : array-like of int, bool or str, optional
        Positions, a mask, or a DataFrame's column names. By default all columns.
    weights : array-like of float, optional
        One for each row drawn; by default equal. They multiply any `sample_weight`. A row of weight 0 is left out.

    See Also
    --------
    Sampler : Draws and checks a sample.
    check_sampler : Test a sampler that you wrote.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> def half(X, y, rng):
    ...     return ek.Sample(rows=rng.permutation(len(y))[: len(y) // 2])
    >>> len(ek.Sampler(half).draw(np.zeros((10, 3)), np.zeros(10), np.random.default_rng(0)).rows)
    5
    """

    rows: ArrayLike | None = None
    columns: ArrayLike | None = None
    weights: ArrayLike | None = None

    def _counts(self, n_rows: int) -> Array:
        """How much each training row counts in a checked sample: the times it was drawn, or its total weight."""
        if self.rows is not None:
            return np.bincount(self.rows, self.weights, minlength=n_rows)
        if self.weights is not None:
            return self.weights
        return np.ones(n_rows, int)


class Sampler(PluginPickleMixin):
    """A sampler with its parameters, for `bag` or wherever else a sampler is asked for.

    Parameters
    ----------
    plugin : str, callable, Sampler or list
        A name from `ek.samplers`, a function of ``(X, y, rng)``, or a list of a row sampler and a column sampler. In a
        list, each sampler sees only what those before it drew.
    **params : dict
        The plugin's parameters, such as ``size``.

    See Also
    --------
    bag : Make members that each train on a sample.
    Sample : What a sampler returns.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> sampler = ek.Sampler([ek.Sampler("subsample", size=3), ek.Sampler("subspace", size=2)])
    >>> sample = sampler.draw(np.zeros((10, 5)), np.zeros(10), np.random.default_rng(0))
    >>> len(sample.rows), len(sample.columns)
    (3, 2)
    """

    _holds = "sampler", "plugin"

    def __init__(self, plugin: SamplerLike, **params: object) -> None:
        if isinstance(plugin, Sampler):
            params = plugin.params | params
            plugin = plugin.plugin
        self.params: dict[str, Any] = params
        if isinstance(plugin, list | tuple) and plugin:
            if params:
                raise TypeError(
                    f"It is unclear which sampler of the list {listing(params)} is for. Give each its own, as in "
                    '["bootstrap", ek.Sampler("subspace", size=0.5)].'
                )
            self.plugin: Any = tuple(Sampler(part) for part in plugin)
            return
        self.plugin = samplers[plugin] if isinstance(plugin, str) else plugin
        if isclass(self.plugin) or not callable(self.plugin):
            raise TypeError(f"{plugin!r} is not a sampler. Give a name from ek.samplers or a function of (X, y, rng).")
        self._check_params()

    def _check_params(self) -> None:
        parameters = self._extra_parameters()
        if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            return
        known = {parameter.name for parameter in parameters} - INPUTS
        for name in self.params:
            if name not in known:
                advice = unknown("parameter", name, sorted(known)) if known else "It has no parameters."
                raise TypeError(f"The sampler {self.name!r} takes no {name!r}. {advice}")

    def _extra_parameters(self) -> tuple[Parameter, ...]:
        """The plugin's parameters after X, y and rng."""
        return parameters_of(self.plugin)[3:]

    @property
    def name(self) -> str:
        """The plugin's name, or the names in a list joined by "+"."""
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
        parameters = self._extra_parameters()
        return any(parameter.name == "groups" and parameter.default is Parameter.empty for parameter in parameters)

    @property
    def _draws_blocks(self) -> bool:
        if isinstance(self.plugin, tuple):
            return any(part._draws_blocks for part in self.plugin)
        return traits_of(self.plugin).draws_blocks

    def draw(
        self,
        X: Features,
        y: np.ndarray,
        rng: np.random.Generator,
        groups: np.ndarray | None = None,
        sample_weight: np.ndarray | None = None,
        n_classes: int = 0,
    ) -> Sample:
        """Draw one sample, and check it.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_rows, n_columns)
            The training rows.
        y : ndarray of shape (n_rows,)
            Their labels or numbers.
        rng : numpy.random.Generator
            The source of randomness.
        groups : ndarray of shape (n_rows,), optional
            Rows that belong together. Only whole groups are drawn.
        sample_weight : ndarray of shape (n_rows,), optional
            The row weights, for a sampler that asks for them.
        n_classes : int, default=0
            The number of classes, or 0 for regression.

        Returns
        -------
        Sample
            Its `rows` and `columns` are arrays of positions and its `weights` are positive. Each may be None.

        See Also
        --------
        bag : Make members that each draw a sample when they are fitted.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> import numpy as np
        >>> ek.Sampler("bootstrap").draw(np.zeros((5, 2)), np.zeros(5), np.random.default_rng(0))
        Sample(rows=array([4, 3, 2, 1, 1]), columns=None, weights=None)
        """
        if isinstance(self.plugin, tuple):
            return self._draw_in_turn(X, y, rng, groups, sample_weight, n_classes)
        task = "classification" if n_classes else "regression"
        if task not in self._tasks:
            raise ValueError(f"The sampler {self.name!r} does not apply to {task}. Choose another, such as bootstrap.")
        if groups is None and self._needs_groups:
            raise ValueError(f"The sampler {self.name!r} needs groups. Pass groups= when fitting.")

        available = {"groups": groups, "sample_weight": sample_weight, "n_classes": n_classes}
        requested = {parameter.name for parameter in self._extra_parameters()}
        inputs = {name: value for name, value in available.items() if name in requested}
        if groups is None:
            return self._call(X, y, rng, inputs)
        if "groups" in inputs:
            sample = self._call(X, y, rng, inputs)
            self._check_whole_groups(sample, groups)
            return sample

        # The plugin knows nothing of groups, so it draws from a table with one row for each.
        group_ids = pd.factorize(groups)[0]
        rows = _representative_rows(group_ids, labels=y if n_classes else None)
        if "sample_weight" in inputs and sample_weight is not None:
            inputs["sample_weight"] = np.bincount(group_ids, weights=sample_weight)
        return whole_groups(self._call(take_rows(X, rows), y[rows], rng, inputs), group_ids)

    def _call(self, X: Any, y: Array, rng: np.random.Generator, inputs: dict[str, Any]) -> Sample:
        inputs = {name: copy_table(given) for name, given in inputs.items()}  # the plugin may edit what it gets
        try:
            sample = self.plugin(copy_table(X), y.copy(), rng, **inputs, **self.params)
        except Exception as error:
            raise PluginError(f"The sampler {self.name!r} failed: {type(error).__name__}: {error}") from error
        try:
            return _check_sample(sample, X, len(y))
        except (TypeError, ValueError) as error:
            fault = getattr(error, "fault", "shape")
            raise PluginError(f"The sampler {self.name!r} gave a wrong sample: {error}", fault) from error

    def _check_whole_groups(self, sample: Sample, groups: Array) -> None:
        group_ids = pd.factorize(groups)[0]
        row_is_drawn = sample._counts(len(groups)) > 0
        group_is_drawn = np.bincount(group_ids, weights=row_is_drawn) > 0
        left_behind = group_is_drawn[group_ids] & ~row_is_drawn
        if left_behind.any():
            split_groups = listing(pd.unique(groups[left_behind]))
            raise PluginError(
                f"The sampler {self.name!r} drew only part of the groups {split_groups}, so their "
                "other rows would pass for unseen. Draw whole groups, or drop its groups parameter to have that done."
            )

    def _draw_in_turn(
        self,
        X: Any,
        y: Array,
        rng: np.random.Generator,
        groups: Array | None,
        sample_weight: Array | None,
        n_classes: int,
    ) -> Sample:
        """Each sampler of a list draws from what those before it drew."""
        rows = weights = columns = None
        for part in self.plugin:
            table = take_columns(X, columns)
            drawn = part.draw(table, y, rng, groups, sample_weight, n_classes)
            if drawn.rows is not None or drawn.weights is not None:
                if rows is not None or weights is not None:
                    raise ValueError(f"Two parts of {self.name!r} sample rows. Join a row and a column sampler.")
                rows = drawn.rows
                weights = drawn.weights
            if drawn.rows is not None and part is not self.plugin[-1]:
                X = take_rows(X, drawn.rows)
                y = y[drawn.rows]
                groups = take(groups, drawn.rows)
                sample_weight = take(sample_weight, drawn.rows)
            if drawn.columns is not None:
                columns = drawn.columns if columns is None else columns[drawn.columns]
        return Sample(rows, columns, weights)

    def __sklearn_clone__(self) -> Sampler:
        return self  # it never changes

    def __repr__(self) -> str:
        if isinstance(self.plugin, tuple):
            return f"Sampler({list(self.plugin)!r})"
        arguments = [repr(self.name), *(f"{name}={value!r}" for name, value in self.params.items())]
        return f"Sampler({', '.join(arguments)})"


SamplerLike: TypeAlias = str | Sampler | Callable[..., Sample] | Sequence[str | Sampler | Callable[..., Sample]]


def whole_groups(sample: Sample, group_ids: Array) -> Sample:
    """Turn a sample of groups into a sample of their rows. `group_ids` numbers each row's group from 0."""
    if sample.rows is None:
        return Sample(columns=sample.columns, weights=take(sample.weights, group_ids))
    rows_by_group = np.argsort(group_ids, kind="stable")
    group_sizes = np.bincount(group_ids)
    drawn_sizes = group_sizes[sample.rows]
    # Each drawn group is one run in `rows_by_group` and one in the result. The shift is the distance between them.
    shifts = np.cumsum(group_sizes)[sample.rows] - np.cumsum(drawn_sizes)
    positions = np.arange(drawn_sizes.sum()) + np.repeat(shifts, drawn_sizes)
    weights = None
    if sample.weights is not None:
        weights = np.repeat(sample.weights, drawn_sizes)
    return Sample(rows_by_group[positions], sample.columns, weights)


def _representative_rows(group_ids: Array, labels: Array | None) -> Array:
    """One row for each group: the first of its rarest class, so that a sampler by class can find that class."""
    n_rows = len(group_ids)
    sort_keys = np.arange(n_rows)
    if labels is not None:
        codes = pd.factorize(labels)[0]
        sort_keys += np.bincount(codes)[codes] * n_rows  # by the size of the class, then by position
    lowest_keys = np.full(group_ids.max() + 1, sort_keys.max())
    np.minimum.at(lowest_keys, group_ids, sort_keys)
    return lowest_keys % n_rows


def _check_sample(sample: Any, X: Any, n_rows: int) -> Sample:
    """A plugin's sample as arrays. Each error here completes the sentence "The sampler gave a wrong sample: ..."."""
    if not isinstance(sample, Sample):
        raise TypeError(f"a {type(sample).__name__}. Return ek.Sample(rows=..., columns=..., weights=...).")
    rows = columns = None
    n_drawn = n_rows
    if sample.rows is not None:
        rows = _check_positions(sample.rows, n_rows, "rows")
        n_drawn = len(rows)
    if sample.columns is not None:
        columns = _check_columns(sample.columns, X)
    if sample.weights is None:
        return Sample(rows, columns)

    weights = np.array(sample.weights, float)
    if weights.shape != (n_drawn,):
        raise ValueError(f"weights of shape {weights.shape} for {n_drawn:,} rows. Give one for each row drawn.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise PluginError("weights that are negative, not finite or all zero. Use 0 to leave out some rows.", "finite")
    if weights.all():
        return Sample(rows, columns, weights)
    kept = np.flatnonzero(weights)  # an estimator may still learn from a row of weight 0, by scaling or binning
    if rows is None:
        return Sample(kept, columns, weights[kept])
    return Sample(rows[kept], columns, weights[kept])


def _check_columns(columns: Any, X: Any) -> Array:
    names = column_names(X)
    if names is not None and np.ndim(columns) == 1 and any(isinstance(name, str) for name in columns):
        for name in columns:
            if name not in names:
                raise ValueError(unknown("column", name, names))
        columns = names.get_indexer(columns)
    positions = _check_positions(columns, count_columns(X), "columns")
    if np.bincount(positions).max() > 1:
        raise ValueError("some columns twice. Draw columns without replacement.")
    return positions


def _check_positions(selection: Any, size: int, what: str) -> Array:
    """Positions or a mask, as positions below `size`."""
    values = np.asarray(selection)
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
