"""Any table of features as a few comparable numbers, for combiners whose weights depend on the row."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemblekit._data.sources import Sources
from ensemblekit._members.prepare import Prepare
from ensemblekit._utils.arrays import Array

MAX_DIMENSIONS = 64


class FeatureSpace:
    """Learns from the rows given how to place any row, without looking at the target.

    It is `Prepare`, with a flag for each column of numbers that has gaps, as what was not measured often tells which
    member to trust. Wide results, such as those of text, are cut to their leading directions.

    >>> FeatureSpace(pd.DataFrame({"age": [20, 40], "sex": ["f", "m"]}))(pd.DataFrame({"sex": ["m"], "age": [50]}))
    array([[2., 0., 1.]])
    """

    def __init__(self, X: Any) -> None:
        from sklearn.utils.extmath import randomized_svd

        table = _table(X)
        self.has_column_names, self.columns, self.incomplete_columns = isinstance(X, pd.DataFrame), None, []
        if isinstance(table, pd.DataFrame):
            self.columns, numbers = table.columns, table.select_dtypes(["number", "datetime", "datetimetz"])
            self.incomplete_columns = list(numbers.columns[numbers.isna().any() & numbers.notna().any()])
        self.prepare = Prepare().fit(table)
        points = self._points(table)
        wide = points.shape[1] > MAX_DIMENSIONS
        self.projection = randomized_svd(points, MAX_DIMENSIONS, n_iter=2, random_state=0)[2].T if wide else None

    def __call__(self, X: Any) -> Array:
        """Floats of shape (rows, dimensions)."""
        table = _table(X)
        if self.columns is not None and not (self.has_column_names and isinstance(X, pd.DataFrame)):
            if table.shape[1] != len(self.columns):
                raise ValueError(f"The new rows have {table.shape[1]} features, but the pool has {len(self.columns)}.")
            table = pd.DataFrame(table.toarray() if sparse.issparse(table) else table).set_axis(self.columns, axis=1)
        points = self._points(table)
        points = points if self.projection is None else points @ self.projection
        return points.toarray() if sparse.issparse(points) else points

    def _points(self, table: Any) -> Any:
        points = self.prepare.transform(table)
        if not self.incomplete_columns:
            return points
        join = sparse.hstack if sparse.issparse(points) else np.hstack
        return join([points, table[self.incomplete_columns].isna().to_numpy(float)])


def _table(X: Any) -> Any:
    if sparse.issparse(X):
        matrix = sparse.csr_matrix(X, dtype=float, copy=True)
        matrix.data[np.isnan(matrix.data)] = 0
        return matrix
    if isinstance(X, Sources | pd.DataFrame):
        return X
    array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    return pd.DataFrame(array.reshape(len(array), -1)).infer_objects()
