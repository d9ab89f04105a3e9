"""Any table of features as a few comparable numbers, for combiners whose weights depend on the row."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemblekit.columns import ALL, Array, Rows
from ensemblekit.wording import listing

MAX_CATEGORIES = 30  # of a column; rarer and unseen ones are equally far from all of these
MAX_DIMENSIONS = 64
TEXT_DIMENSIONS = 16
FAR = 1e3  # standard deviations

Encoder = Callable[[Any], Array]


def some_rows(n_rows: int, limit: int) -> Rows:
    """All rows, or past the limit a seeded sample of them."""
    return ALL if n_rows <= limit else np.sort(np.random.default_rng(0).choice(n_rows, limit, replace=False))


class FeatureSpace:
    """Learns from the rows given how to place any row, without looking at the target.

    Numbers and times are standardised, and a missing one stands at the mean with a flag. Categories are one-hot.
    Free text, sparse matrices and very wide tables are reduced to their leading directions.

    >>> FeatureSpace(pd.DataFrame({"age": [20, 40], "sex": ["f", "m"]}))(pd.DataFrame({"sex": ["m"], "age": [50]}))
    array([[2., 0., 1.]])
    """

    def __init__(self, X: Any) -> None:
        self.named, self.encoders = isinstance(X, pd.DataFrame) and X.columns.is_unique, None
        table = _table(X)
        self.width, self.columns = table.shape[1], getattr(table, "columns", None)
        if sparse.issparse(table):
            largest = abs(table).max(axis=0).toarray().ravel()
            self.scale = sparse.diags_array(1 / np.where(largest > 0, largest, 1))
        else:
            self.encoders = [_encoder(column) for _, column in table.items()]
        self.directions = _directions(self._encoded(table), MAX_DIMENSIONS)

    def __call__(self, X: Any) -> Array:
        """Floats of shape (rows, dimensions)."""
        if self.named and isinstance(X, pd.DataFrame):
            if missing := [name for name in self.columns if name not in X.columns]:  # type: ignore[union-attr]
                raise ValueError(f"The new rows lack the features {listing(missing)}. Give them the pool's columns.")
            X = X[self.columns]
        if (table := _table(X)).shape[1] != self.width:
            raise ValueError(f"The new rows have {table.shape[1]} features, but the pool has {self.width}.")
        return _projected(self._encoded(table), self.directions)

    def _encoded(self, table: Any) -> Any:
        if self.encoders is None:
            return _table(sparse.csr_array(table)) @ self.scale
        table = pd.DataFrame(table.toarray()) if sparse.issparse(table) else table
        blocks = []
        for encode, (name, column) in zip(self.encoders, table.items()):
            try:
                blocks.append(encode(column))
            except (TypeError, ValueError) as error:
                raise ValueError(f"The feature {name!r} is not of the type that it has in the pool: {error}") from error
        return np.column_stack(blocks)


def _table(X: Any) -> Any:
    if sparse.issparse(X):
        matrix = sparse.csr_array(X, dtype=float, copy=True)
        matrix.data[~np.isfinite(matrix.data)] = 0
        return matrix
    if not isinstance(X, pd.DataFrame | pd.Series):
        X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        X = X.reshape(len(X), -1)
    return pd.DataFrame(X).infer_objects()


def _encoder(column: pd.Series) -> Encoder:
    kind = pd.api.types.infer_dtype(column)
    if column.dtype.kind in "biufmM" or kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
        return _number_encoder(column, _numbers)
    if kind in ("date", "datetime"):
        return _number_encoder(column, _dates)
    counts = _words(column).value_counts().sort_index().sort_values(ascending=False, kind="stable")
    common = counts.iloc[:MAX_CATEGORIES]
    if kind == "string" and common.sum() < len(column) / 2 and counts.index.str.contains(r"\w\s+\w").mean() > 0.5:
        from sklearn.feature_extraction.text import TfidfVectorizer

        words = TfidfVectorizer(token_pattern=r"\w+", max_features=5000, sublinear_tf=True)
        return partial(_topics, words, _directions(words.fit_transform(_words(column)), TEXT_DIMENSIONS))
    return partial(_one_hot, common.index)


def _number_encoder(column: pd.Series, read: Encoder) -> Encoder:
    values = read(column)
    known = values[np.isfinite(values)]
    varies = len(known) and np.ptp(known) > 0
    centre, scale = (known.mean(), known.std()) if varies else (0.0, np.inf)
    return partial(_standardised, read, centre, scale, len(known) < len(values))


def _standardised(read: Encoder, centre: float, scale: float, flagged: bool, column: pd.Series) -> Array:
    missing = ~np.isfinite(values := read(column))
    values = ((np.where(missing, centre, values) - centre) / scale).clip(-FAR, FAR)
    return np.column_stack([values, missing]) if flagged else values


def _numbers(column: pd.Series) -> Array:
    if column.dtype.kind == "M":
        return _dates(column)
    return (column.dt.total_seconds() if column.dtype.kind == "m" else column).to_numpy(float, na_value=np.nan)


def _dates(column: pd.Series) -> Array:
    return _numbers(pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC"))


def _words(column: pd.Series) -> pd.Series:
    """Values as text, with "" for missing. A code reads the same whether it comes as 1 or, beside a gap, as 1.0."""
    codes, distinct = pd.factorize(column)
    words = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in distinct.tolist()]
    return pd.Series(np.array([*words, ""], object)[codes], dtype=object)


def _one_hot(categories: pd.Index, column: pd.Series) -> Array:
    return (categories.get_indexer(pd.Index(_words(column)))[:, None] == np.arange(len(categories))).astype(float)


def _topics(words: Any, directions: Array | None, column: pd.Series) -> Array:
    return _projected(words.transform(_words(column)), directions)


def _directions(points: Any, limit: int) -> Array | None:
    """The leading right singular vectors, if there are more dimensions than the limit."""
    from sklearn.utils.extmath import randomized_svd

    return None if points.shape[1] <= limit else randomized_svd(points, limit, n_iter=2, random_state=0)[2].T


def _projected(points: Any, directions: Array | None) -> Array:
    points = points if directions is None else points @ directions
    return points.toarray() if sparse.issparse(points) else points
