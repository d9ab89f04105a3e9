"""The built-in samplers.

A `size` is a share if it is a float and a count if it is an int. With groups it counts groups.
"""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from ensemblekit._data.frames import count_columns, is_pandas
from ensemblekit._plugins.registry import samplers
from ensemblekit._samplers.protocol import Sample, whole_groups
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import listing, unknown

REGRESSION_STRATA = 10
MAX_OVERSAMPLING = 100


def _how_many(size: float, available: int, replace: bool) -> int:
    if isinstance(size, bool) or not isinstance(size, Real) or not 0 < size < np.inf:
        raise ValueError(f"a size must be a positive share (0.5) or count (100), not {size!r}")
    wanted = int(size) if isinstance(size, Integral) else max(1, round(size * available))
    if wanted > (most := available * (MAX_OVERSAMPLING if replace else 1)):
        raise ValueError(f"a size of {size!r} asks for {wanted:,} of {available:,}; the most is {most:,}")
    return wanted


def _pick(rng: Generator, available: int, size: float, replace: bool, chances: Array | None = None) -> Array:
    drawn = rng.choice(available, _how_many(size, available, replace), replace, chances, shuffle=False)
    return drawn if replace else np.sort(drawn)


def _strata(y: Array, n_classes: int) -> list[Array]:
    """The rows of each class, or of each tenth of a numeric target."""
    if not n_classes:
        return np.array_split(np.argsort(y, kind="stable"), min(REGRESSION_STRATA, max(1, len(y) // 10)))
    codes = pd.factorize(y)[0]
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


@samplers.register("bootstrap")
def bootstrap(X: Any, y: Array, rng: Generator, size: float = 1.0) -> Sample:
    """Rows with replacement (Breiman, Bagging predictors, 1996). About 37% are left out.

    >>> rows = bootstrap(None, np.zeros(100_000), np.random.default_rng(0)).rows
    >>> round(1 - len(set(rows)) / 100_000, 2)
    0.37
    """
    return Sample(_pick(rng, len(y), size, replace=True))


@samplers.register("subsample")
def subsample(X: Any, y: Array, rng: Generator, size: float = 0.5) -> Sample:
    """Rows without replacement: pasting (Breiman, 1999), or subagging."""
    return Sample(_pick(rng, len(y), size, replace=False))


@samplers.register("subspace")
def subspace(X: Any, y: Array, rng: Generator, size: float = 0.5) -> Sample:
    """Some columns of every row (Ho, The random subspace method, 1998)."""
    return Sample(columns=_pick(rng, count_columns(X), size, replace=False))


@samplers.register("patches")
def patches(X: Any, y: Array, rng: Generator, rows: float = 0.5, columns: float = 0.5) -> Sample:
    """Some columns of some rows, both without replacement (Louppe and Geurts, Ensembles on random patches, 2012)."""
    return Sample(subsample(X, y, rng, rows).rows, subspace(X, y, rng, columns).columns)


@samplers.register("stratified")
def stratified(X: Any, y: Array, rng: Generator, size: float = 1.0, replace: bool = True, n_classes: int = 0) -> Sample:
    """Rows within each class, or each tenth of a numeric target, so that all keep their shares."""
    share = _how_many(size, len(y), replace) / len(y)
    return Sample(np.concatenate([rows[_pick(rng, len(rows), share, replace)] for rows in _strata(y, n_classes)]))


@samplers.register("balanced", tasks="classification")
def balanced(X: Any, y: Array, rng: Generator, size: float = 1.0, replace: bool = True) -> Sample:
    """Equally many rows of each class; `size` is measured on the rarest (Chen, Liaw and Breiman, 2004).

    The members' probabilities then hold for balanced classes, not for the real ones.
    """
    strata = _strata(y, n_classes=1)
    each = _how_many(size, min(map(len, strata)), replace)
    return Sample(np.concatenate([rows[_pick(rng, len(rows), each, replace)] for rows in strata]))


@samplers.register("group")
def group(X: Any, y: Array, rng: Generator, groups: Array, size: float = 1.0, replace: bool = True) -> Sample:
    """Whole groups: the cluster bootstrap. Unlike the other samplers, it refuses to run without `groups`."""
    units = pd.factorize(groups)[0]
    return whole_groups(Sample(_pick(rng, units.max() + 1, size, replace)), units)


@samplers.register("block")
def block(X: Any, y: Array, rng: Generator, length: float | None = None, size: float = 1.0) -> Sample:
    """Runs of `length` consecutive rows, by default the cube root of their number.

    Runs wrap around the end, so the latest rows are drawn as often as any: Politis and Romano's circular bootstrap.
    """
    n_rows, wanted = len(y), _how_many(size, len(y), replace=True)
    length = round(n_rows ** (1 / 3)) if length is None else _how_many(length, n_rows, replace=False)
    starts = rng.integers(n_rows, size=-(-wanted // length))
    return Sample((starts[:, None] + np.arange(length)).ravel()[:wanted] % n_rows)


@samplers.register("bayesian")
def bayesian(X: Any, y: Array, rng: Generator) -> Sample:
    """Every row, with flat Dirichlet weights of mean 1 (Rubin, The Bayesian bootstrap, 1981)."""
    return Sample(weights=rng.dirichlet(np.ones(len(y))) * len(y))


@samplers.register("importance")
def importance(
    X: Any,
    y: Array,
    rng: Generator,
    rows: Any = None,
    columns: Any = None,
    size: float = 1.0,
    n_columns: float = 0.5,
    groups: Array | None = None,
) -> Sample:
    """A bootstrap with unequal chances for rows, columns or both. Nothing corrects for them: the tilt is the point.

    Parameters
    ----------
    rows
        Relative chances: a column's name, a function of X, a Series on X's index, or an array with one for each
        training row. A group's chance is the mean of its rows'.
    columns
        Relative chances, by name or in order; a dict may leave out columns, which then have a chance of 1.
        With `columns` alone, every row is kept.
    size, n_columns
        How many rows to draw, with replacement, and how many columns, without.
    """
    picked = None
    if columns is not None:
        chances = _column_chances(columns, X)
        wanted = min(_how_many(n_columns, len(chances), replace=False), int(np.count_nonzero(chances)))
        picked = _pick(rng, len(chances), wanted, False, chances)
        if rows is None:
            return Sample(columns=picked)
    chances = np.ones(len(y)) if rows is None else _row_chances(rows, X, len(y))
    units = np.arange(len(y)) if groups is None else pd.factorize(groups)[0]
    chances = np.bincount(units, chances) / np.bincount(units)
    return whole_groups(Sample(_pick(rng, len(chances), size, True, chances / chances.sum()), picked), units)


def _row_chances(given: Any, X: Any, n_rows: int) -> Array:
    if isinstance(given, str):
        if given not in (names := getattr(X, "columns", [])):
            raise ValueError(unknown("column", given, names))
        given = X[given]
    elif callable(given):
        given = given(X)
    elif isinstance(given, pd.Series) and is_pandas(X) and not given.index.equals(X.index):
        if not (known := X.index.isin(given.index)).all():
            raise ValueError(f"rows has no chance for {listing(X.index[~known])}. Give it the index of X")
        given = given.reindex(X.index)
    advice = "An array cannot follow its rows into a fold: give a function of X, or a Series on a DataFrame's index"
    return _chances(given, n_rows, "rows", advice)


def _column_chances(given: Any, X: Any) -> Array:
    n_columns = count_columns(X)
    if isinstance(given, dict | pd.Series):
        names = getattr(X, "columns", range(n_columns))
        for name in (name for name, _ in given.items() if name not in names):
            raise ValueError(unknown("column", name, names))
        given = [given.get(name, 1.0) for name in names]
    return _chances(given, n_columns, "columns", "Give one for each")


def _chances(given: Any, expected: int, what: str, advice: str) -> Array:
    chances = np.asarray(given, float)
    if chances.shape != (expected,):
        raise ValueError(f"there are {chances.size:,} chances for {expected:,} {what}. {advice}")
    if not (np.isfinite(chances).all() and chances.min() >= 0 and chances.any()):
        raise ValueError(f"the chances of the {what} must be finite, none negative and some positive")
    return chances / chances.sum()
