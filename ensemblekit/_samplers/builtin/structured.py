"""Samplers that respect the structure of the rows: their classes, groups or order."""

from __future__ import annotations

from math import ceil

import numpy as np
import pandas as pd
from numpy.random import Generator

from ensemblekit._data.frames import Features
from ensemblekit._plugins.registry import samplers
from ensemblekit._samplers.builtin.sizes import draw_positions, size_as_count
from ensemblekit._samplers.protocol import Sample, whole_groups
from ensemblekit._utils.arrays import Array

MAX_TARGET_BINS = 10
MIN_ROWS_PER_BIN = 10


@samplers.register("stratified")
def stratified(
    X: Features, y: np.ndarray, rng: Generator, size: float = 1.0, replace: bool = True, n_classes: int = 0
) -> Sample:
    """Draw rows within each class, or each tenth of a numeric target.

    Every class keeps its share of the rows, so no member misses a rare one.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (n_rows, n_columns)
        The training rows.
    y : ndarray of shape (n_rows,)
        Their labels or numbers.
    rng : numpy.random.Generator
        The source of randomness.
    size : float or int, default=1.0
        How many rows to draw: a share if it is a float, and a count if it is an int. With groups, it counts groups.
    replace : bool, default=True
        Whether to draw with replacement.
    n_classes : int, default=0
        The number of classes, or 0 for regression. The kit passes it.

    Returns
    -------
    Sample
        The rows.

    See Also
    --------
    balanced : Draw equally many rows of each class.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat([0, 1], [90, 10])
    >>> sample = ek.Sampler("stratified").draw(np.zeros((100, 1)), y, rng, n_classes=2)
    >>> np.bincount(y[sample.rows])
    array([90, 10])
    """
    share = size_as_count(size, len(y), replace) / len(y)
    if n_classes:
        return _draw_from_each(_rows_by_class(y), rng, share, replace)
    return _draw_from_each(_rows_by_quantile(y), rng, share, replace)


@samplers.register("balanced", tasks="classification")
def balanced(X: Features, y: np.ndarray, rng: Generator, size: float = 1.0, replace: bool = True) -> Sample:
    """Draw equally many rows of each class, for imbalanced data.

    The members' probabilities then hold for balanced classes, not for the real ones (Chen, Liaw and Breiman, 2004).

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (n_rows, n_columns)
        The training rows.
    y : ndarray of shape (n_rows,)
        Their labels or numbers.
    rng : numpy.random.Generator
        The source of randomness.
    size : float or int, default=1.0
        How many rows to draw of each class: a share of the rarest class if it is a float, and a count if it is an int.
        With groups, it counts groups.
    replace : bool, default=True
        Whether to draw with replacement.

    Returns
    -------
    Sample
        The rows.

    See Also
    --------
    stratified : Keep the classes' shares.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> y = np.repeat([0, 1], [90, 10])
    >>> sample = ek.Sampler("balanced").draw(np.zeros((100, 1)), y, rng, n_classes=2)
    >>> np.bincount(y[sample.rows])
    array([10, 10])
    """
    strata = _rows_by_class(y)
    n_rarest = min(len(rows) for rows in strata)
    return _draw_from_each(strata, rng, size_as_count(size, n_rarest, replace), replace)


@samplers.register("group")
def group(
    X: Features, y: np.ndarray, rng: Generator, groups: np.ndarray, size: float = 1.0, replace: bool = True
) -> Sample:
    """Draw whole groups: the cluster bootstrap.

    Unlike the other samplers, it refuses to run without `groups`.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (n_rows, n_columns)
        The training rows.
    y : ndarray of shape (n_rows,)
        Their labels or numbers.
    rng : numpy.random.Generator
        The source of randomness.
    groups : ndarray of shape (n_rows,)
        The group of each row. The kit passes it.
    size : float or int, default=1.0
        How many groups to draw: a share if it is a float, and a count if it is an int.
    replace : bool, default=True
        Whether to draw with replacement.

    Returns
    -------
    Sample
        All the rows of each group drawn.

    See Also
    --------
    block : Draw runs of consecutive rows.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> patients = np.array(["a", "a", "b", "b", "c", "c"])
    >>> sample = ek.Sampler("group").draw(np.zeros((6, 1)), np.zeros(6), rng, groups=patients)
    >>> patients[sample.rows].tolist()
    ['c', 'c', 'b', 'b', 'b', 'b']
    """
    group_ids = pd.factorize(groups)[0]
    drawn = draw_positions(rng, group_ids.max() + 1, size, replace)
    return whole_groups(Sample(rows=drawn), group_ids)


@samplers.register("block", draws_blocks=True)
def block(X: Features, y: np.ndarray, rng: Generator, length: float | None = None, size: float = 1.0) -> Sample:
    """Draw blocks of consecutive rows, for time series.

    Blocks wrap around the end, so the latest rows are drawn as often as any others. This is Politis and Romano's
    circular bootstrap.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (n_rows, n_columns)
        The training rows.
    y : ndarray of shape (n_rows,)
        Their labels or numbers.
    rng : numpy.random.Generator
        The source of randomness.
    length : float or int, optional
        The rows in a block, as a share or a count. By default it is the cube root of the number of rows.
    size : float or int, default=1.0
        How many rows to draw: a share if it is a float, and a count if it is an int. With groups, it counts groups.

    Returns
    -------
    Sample
        The rows, block after block.

    See Also
    --------
    bootstrap : Draw independent rows.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> ek.Sampler("block", length=3).draw(np.zeros((9, 1)), np.zeros(9), rng).rows
    array([7, 8, 0, 5, 6, 7, 4, 5, 6])
    """
    n_rows = len(y)
    n_drawn = size_as_count(size, n_rows, replace=True)
    block_length = round(n_rows ** (1 / 3))
    if length is not None:
        block_length = size_as_count(length, n_rows, replace=False)
    starts = rng.integers(n_rows, size=ceil(n_drawn / block_length))
    blocks = starts[:, None] + np.arange(block_length)
    return Sample(rows=blocks.ravel()[:n_drawn] % n_rows)


def _rows_by_class(y: Array) -> list[Array]:
    codes = pd.factorize(y)[0]
    class_ends = np.cumsum(np.bincount(codes))
    return np.split(np.argsort(codes, kind="stable"), class_ends[:-1])


def _rows_by_quantile(y: Array) -> list[Array]:
    n_bins = min(MAX_TARGET_BINS, max(1, len(y) // MIN_ROWS_PER_BIN))
    return np.array_split(np.argsort(y, kind="stable"), n_bins)


def _draw_from_each(strata: list[Array], rng: Generator, size: float, replace: bool) -> Sample:
    drawn = [rows[draw_positions(rng, len(rows), size, replace)] for rows in strata]
    return Sample(rows=np.concatenate(drawn))
