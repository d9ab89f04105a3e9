"""Samplers that draw rows, columns or both, all with equal probability."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from ensemblekit._data.frames import Features, count_columns
from ensemblekit._plugins.registry import samplers
from ensemblekit._samplers.builtin.sizes import draw_positions
from ensemblekit._samplers.protocol import Sample


@samplers.register("bootstrap")
def bootstrap(X: Features, y: np.ndarray, rng: Generator, size: float = 1.0) -> Sample:
    """Draw rows with replacement, as in bagging.

    At the default size, about 37% of the rows are left out (Breiman, Bagging predictors, 1996).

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

    Returns
    -------
    Sample
        The rows, which may repeat.

    See Also
    --------
    subsample : Draw rows without replacement.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> sample = ek.Sampler("bootstrap").draw(np.zeros((100_000, 1)), np.zeros(100_000), rng)
    >>> round(1 - len(set(sample.rows)) / 100_000, 2)
    0.37
    """
    return Sample(rows=draw_positions(rng, len(y), size, replace=True))


@samplers.register("subsample")
def subsample(X: Features, y: np.ndarray, rng: Generator, size: float = 0.5) -> Sample:
    """Draw rows without replacement.

    This is called pasting (Breiman, 1999), or subagging.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (n_rows, n_columns)
        The training rows.
    y : ndarray of shape (n_rows,)
        Their labels or numbers.
    rng : numpy.random.Generator
        The source of randomness.
    size : float or int, default=0.5
        How many rows to draw: a share if it is a float, and a count if it is an int. With groups, it counts groups.

    Returns
    -------
    Sample
        The rows, in their original order.

    See Also
    --------
    bootstrap : Draw rows with replacement.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> ek.Sampler("subsample", size=3).draw(np.zeros((10, 4)), np.zeros(10), rng).rows
    array([5, 6, 9])
    """
    return Sample(rows=draw_positions(rng, len(y), size, replace=False))


@samplers.register("subspace")
def subspace(X: Features, y: np.ndarray, rng: Generator, size: float = 0.5) -> Sample:
    """Draw some columns, and keep every row.

    No row is out of bag (Ho, The random subspace method, 1998).

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (n_rows, n_columns)
        The training rows.
    y : ndarray of shape (n_rows,)
        Their labels or numbers.
    rng : numpy.random.Generator
        The source of randomness.
    size : float or int, default=0.5
        How many columns to draw: a share if it is a float, and a count if it is an int.

    Returns
    -------
    Sample
        The columns, in their original order.

    See Also
    --------
    patches : Draw rows as well.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> ek.Sampler("subspace").draw(np.zeros((10, 4)), np.zeros(10), rng).columns
    array([2, 3])
    """
    return Sample(columns=draw_positions(rng, count_columns(X), size, replace=False))


@samplers.register("patches")
def patches(X: Features, y: np.ndarray, rng: Generator, rows: float = 0.5, columns: float = 0.5) -> Sample:
    """Draw some rows and some columns, both without replacement.

    See Louppe and Geurts, Ensembles on random patches, 2012.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix of shape (n_rows, n_columns)
        The training rows.
    y : ndarray of shape (n_rows,)
        Their labels or numbers.
    rng : numpy.random.Generator
        The source of randomness.
    rows : float or int, default=0.5
        How many rows to draw: a share if it is a float, and a count if it is an int. With groups, it counts groups.
    columns : float or int, default=0.5
        How many columns to draw: a share if it is a float, and a count if it is an int.

    Returns
    -------
    Sample
        The rows and the columns, in their original order.

    See Also
    --------
    subsample : Draw only rows.
    subspace : Draw only columns.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> sample = ek.Sampler("patches").draw(np.zeros((10, 4)), np.zeros(10), rng)
    >>> len(sample.rows), len(sample.columns)
    (5, 2)
    """
    return Sample(rows=subsample(X, y, rng, size=rows).rows, columns=subspace(X, y, rng, size=columns).columns)
