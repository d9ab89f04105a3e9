"""Any table of features as a few comparable numbers, for combiners whose weights depend on the row."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemblekit._data.interchange import to_pandas
from ensemblekit._data.sources import Sources
from ensemblekit._members.prepare import Prepare
from ensemblekit._utils.arrays import Array

MAX_DIMENSIONS = 64


class FeatureSpace:
    """Turns rows into points. It is fitted on the rows given, without the target.

    It is `Prepare`, with an indicator for each numeric column that has missing values, because what was not measured
    often tells which member to trust. Wide results, such as those of text, are reduced by a truncated SVD.

    >>> space = FeatureSpace(pd.DataFrame({"age": [20, 40], "sex": ["f", "m"]}))
    >>> space(pd.DataFrame({"sex": ["m"], "age": [50]}))
    array([[2., 0., 1.]])
    """

    def __init__(self, X: Any) -> None:
        from sklearn.utils.extmath import randomized_svd

        X = to_pandas(X)
        table = _as_table(X)
        self.has_column_names = isinstance(X, pd.DataFrame)
        self.columns = None
        self.incomplete_columns = []
        if isinstance(table, pd.DataFrame):
            self.columns = table.columns
            numbers = table.select_dtypes(["number", "datetime", "datetimetz"])
            self.incomplete_columns = list(numbers.columns[numbers.isna().any() & numbers.notna().any()])
        self.prepare = Prepare().fit(table)

        points = self._encode(table)
        self.projection = None
        if points.shape[1] > MAX_DIMENSIONS:
            _, _, components = randomized_svd(points, MAX_DIMENSIONS, n_iter=2, random_state=0)
            self.projection = components.T

    def __call__(self, X: Any) -> Array:
        """Floats of shape (rows, dimensions)."""
        X = to_pandas(X)
        table = _as_table(X)
        match_by_name = self.has_column_names and isinstance(X, pd.DataFrame)
        if self.columns is not None and not match_by_name:
            table = _with_column_names(table, self.columns)
        points = self._encode(table)
        if self.projection is not None:
            points = points @ self.projection
        if sparse.issparse(points):
            return points.toarray()
        return points

    def _encode(self, table: Any) -> Any:
        points = self.prepare.transform(table)
        if not self.incomplete_columns:
            return points
        indicators = table[self.incomplete_columns].isna().to_numpy(float)
        if sparse.issparse(points):
            return sparse.hstack([points, indicators])
        return np.hstack([points, indicators])


def _as_table(X: Any) -> Any:
    """A sparse matrix without NaN, a `Sources`, or else a DataFrame."""
    if sparse.issparse(X):
        matrix = sparse.csr_matrix(X, dtype=float, copy=True)
        matrix.data[np.isnan(matrix.data)] = 0
        return matrix
    if isinstance(X, Sources | pd.DataFrame):
        return X
    if isinstance(X, list | tuple):
        X = np.asarray(X, dtype=object)  # or numbers beside text would become text
    array = np.asarray(X)
    return pd.DataFrame(array.reshape(len(array), -1)).infer_objects()


def _with_column_names(table: Any, columns: pd.Index) -> pd.DataFrame:
    if table.shape[1] != len(columns):
        raise ValueError(f"The new rows have {table.shape[1]} features, but the pool has {len(columns)}.")
    if sparse.issparse(table):
        table = table.toarray()
    return pd.DataFrame(table).set_axis(columns, axis=1)
