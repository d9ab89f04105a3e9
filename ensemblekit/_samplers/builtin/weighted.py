"""Samplers that give rows or columns unequal weights or probabilities."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from ensemblekit._data.frames import Features, count_columns, is_pandas
from ensemblekit._plugins.registry import samplers
from ensemblekit._samplers.builtin.sizes import draw_positions, size_as_count
from ensemblekit._samplers.protocol import Sample, whole_groups
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing, unknown
from ensemblekit._utils.types import Vector


@samplers.register("bayesian")
def bayesian(X: Features, y: np.ndarray, rng: Generator) -> Sample:
    """Keep every row, and give each a random weight.

    The weights follow a flat Dirichlet distribution, scaled to a mean of 1 (Rubin, The Bayesian bootstrap, 1981). The
    base learner must take `sample_weight`, and no row is out of bag.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (n_rows, n_columns)
        The training rows.
    y : ndarray of shape (n_rows,)
        Their labels or numbers.
    rng : numpy.random.Generator
        The source of randomness.

    Returns
    -------
    Sample
        A weight for each row.

    See Also
    --------
    bootstrap : Draw whole numbers of copies.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> ek.Sampler("bayesian").draw(np.zeros((4, 1)), np.zeros(4), rng).weights.round(1)
    array([1.6, 2.4, 0. , 0. ])
    """
    return Sample(weights=rng.dirichlet(np.ones(len(y))) * len(y))


@samplers.register("importance")
def importance(
    X: Features,
    y: np.ndarray,
    rng: Generator,
    rows: str | Vector | Callable[[Features], Vector] | None = None,
    columns: dict[Any, float] | Vector | None = None,
    size: float = 1.0,
    n_columns: float = 0.5,
    groups: np.ndarray | None = None,
) -> Sample:
    """Draw rows, columns or both with unequal probabilities.

    Use it to make the members favour some rows or columns. No weights correct for the unequal probabilities.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (n_rows, n_columns)
        The training rows.
    y : ndarray of shape (n_rows,)
        Their labels or numbers.
    rng : numpy.random.Generator
        The source of randomness.
    rows : str, callable, Series or array of shape (n_rows,), optional
        The rows' relative probabilities: a column's name, a function of X, a Series on X's index, or an array with one
        for each training row. A group gets the mean of its rows.
    columns : dict, Series or array of shape (n_columns,), optional
        The columns' relative probabilities, by name or in order. Columns that a dict leaves out get 1. With `columns`
        alone, every row is kept.
    size : float or int, default=1.0
        How many rows to draw: a share if it is a float, and a count if it is an int. With groups, it counts groups.
    n_columns : float or int, default=0.5
        How many columns to draw: a share if it is a float, and a count if it is an int.
    groups : ndarray of shape (n_rows,), optional
        The group of each row. The kit passes it.

    Returns
    -------
    Sample
        The rows, drawn with replacement, and the columns, drawn without.

    See Also
    --------
    bootstrap : Draw rows with equal probabilities.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> sampler = ek.Sampler("importance", rows=[0, 1, 9], size=100)
    >>> sample = sampler.draw(np.zeros((3, 1)), np.zeros(3), rng)
    >>> np.bincount(sample.rows).round(-1)
    array([ 0, 10, 90])
    """
    drawn_columns = None
    if columns is not None:
        drawn_columns = _draw_columns(rng, _column_proba(columns, X), n_columns)
        if rows is None:
            return Sample(columns=drawn_columns)

    row_proba = np.ones(len(y))
    if rows is not None:
        row_proba = _row_proba(rows, X, len(y))
    group_ids = np.arange(len(y))
    if groups is not None:
        group_ids = pd.factorize(groups)[0]
    group_proba = np.bincount(group_ids, weights=row_proba) / np.bincount(group_ids)
    drawn_groups = draw_positions(rng, len(group_proba), size, replace=True, proba=group_proba / group_proba.sum())
    return whole_groups(Sample(rows=drawn_groups, columns=drawn_columns), group_ids)


def _draw_columns(rng: Generator, proba: Array, size: float) -> Array:
    n_possible = int(np.count_nonzero(proba))
    n_drawn = min(size_as_count(size, len(proba), replace=False), n_possible)
    return draw_positions(rng, len(proba), n_drawn, replace=False, proba=proba)


def _row_proba(rows: Any, X: Any, n_rows: int) -> Array:
    if isinstance(rows, str):
        names = getattr(X, "columns", [])
        if rows not in names:
            raise ValueError(unknown("column", rows, names))
        rows = X[rows]
    elif callable(rows):
        rows = rows(X)
    elif isinstance(rows, pd.Series) and is_pandas(X) and not rows.index.equals(X.index):
        missing = X.index[~X.index.isin(rows.index)]
        if len(missing):
            raise ValueError(f"rows has no chance for {listing(missing)}. Give it the index of X")
        rows = rows.reindex(X.index)
    advice = "An array cannot follow its rows into a fold: give a function of X, or a Series on a DataFrame's index"
    return _as_proba(rows, n_rows, what="rows", advice=advice)


def _column_proba(columns: Any, X: Any) -> Array:
    n_columns = count_columns(X)
    if isinstance(columns, dict | pd.Series):
        names = getattr(X, "columns", range(n_columns))
        for name, _ in columns.items():
            if name not in names:
                raise ValueError(unknown("column", name, names))
        columns = [columns.get(name, 1.0) for name in names]
    return _as_proba(columns, n_columns, what="columns", advice="Give one for each")


def _as_proba(values: Any, n_expected: int, what: str, advice: str) -> Array:
    """Relative probabilities, checked and scaled to sum to 1."""
    relative = np.asarray(values, float)
    if relative.shape != (n_expected,):
        raise ValueError(f"there are {relative.size:,} chances for {n_expected:,} {what}. {advice}")
    if not (np.isfinite(relative).all() and relative.min() >= 0 and relative.any()):
        raise ValueError(f"the chances of the {what} must be finite, none negative and some positive")
    return relative / relative.sum()
