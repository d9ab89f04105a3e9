"""`Sources`: features that come as several tables, each covering some of the rows."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemblekit._data.source_parsing import as_index, check_comparable_ids, parse_source, union_of_ids
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing, unknown
from ensemblekit._utils.types import Matrix, Vector


class Sources:
    """Multimodal features: several tables or arrays, joined by their row ids.

    Each source may lack some rows. A dict given as X becomes a `Sources` by itself. Build one yourself to choose the
    rows and their order, or for scikit-learn's `train_test_split`, `cross_val_score` and searches, which cannot split
    a dict.

    ``X["lab"]`` is one source on all rows, with missing values (NaN, or zeros if sparse) on the rows that it lacks.
    ``X[positions]`` is some rows of all sources.

    Parameters
    ----------
    sources : dict of {str: DataFrame, Series, array-like or tuple}
        The sources by name. A tuple is a pair ``(values, ids)`` whose values are an array of any shape, a sparse
        matrix or a list of texts. Values without ids must cover every row, in order.
    index : array-like of shape (n_rows,), optional
        The ids of the rows. By default every id: in the order of the first source that has them all, or else sorted.

    Attributes
    ----------
    index : pandas.Index of shape (n_rows,)
        The ids of the rows.

    See Also
    --------
    View : A base learner that reads only some sources or columns.
    per_view : Build a base learner for each source.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import numpy as np
    >>> import pandas as pd
    >>> age = pd.Series({"ann": 61, "bo": 47, "cy": 55})
    >>> X = ek.Sources({"age": age, "scan": (np.ones((1, 8, 8)), ["cy"])})
    >>> X
    Sources on 3 rows: age (3), scan (1)
    >>> X["scan"].shape
    (3, 8, 8)
    """

    def __init__(self, sources: Mapping[Any, Matrix | tuple[Matrix, Vector]], index: Vector | None = None) -> None:
        if not sources:
            raise ValueError("X is an empty dict. Give at least one source.")
        parsed = {name: parse_source(name, source) for name, source in sources.items()}
        ids_by_source = {name: ids for name, (_, ids) in parsed.items() if ids is not None and len(ids)}
        check_comparable_ids(ids_by_source)
        self._values = {name: values for name, (values, _) in parsed.items()}

        self._has_order = True  # whether the order of the rows is unambiguous, so that they can be matched by position
        if index is not None:
            self.index = as_index(index)
        elif ids_by_source:
            self.index, self._has_order = union_of_ids(list(ids_by_source.values()))
        else:
            self.index = pd.RangeIndex(max(values.shape[0] for values in self._values.values()))

        # Each row's position in each source, or -1. Taking rows changes only these, and copies no values.
        self._positions: dict[Any, Array] = {}
        for name, (_, ids) in parsed.items():
            if ids is None:
                self._positions[name] = self._match_by_position(name, ids_by_source.values())
            elif len(ids):
                self._positions[name] = ids.get_indexer(self.index)
            else:
                self._positions[name] = self._no_positions()

    def _match_by_position(self, name: Any, other_ids: Iterable[pd.Index]) -> Array:
        """The positions of a source that has no ids."""
        n_rows = self._values[name].shape[0]
        if n_rows == 0:
            return self._no_positions()
        advice = "Give it its ids, as a pair (values, ids)."
        if n_rows != len(self):
            raise ValueError(f"Source {name!r} has no index, and {count(n_rows, 'row')} of {len(self):,}. {advice}")
        if not self._has_order or any(self._is_reordering(ids) for ids in other_ids):
            raise ValueError(f"Source {name!r} has no index, and the others give the rows in no one order. {advice}")
        return np.arange(n_rows)

    def _is_reordering(self, ids: pd.Index) -> bool:
        """Whether the ids are those of the rows, in another order."""
        return len(ids) == len(self) and not ids.equals(self.index) and bool(ids.isin(self.index).all())

    def _no_positions(self) -> Array:
        """The positions of a source that covers no row."""
        return np.full(len(self), -1)

    @property
    def names(self) -> list[Any]:
        """The names of the sources."""
        return list(self._values)

    @property
    def shape(self) -> tuple[int]:
        """The number of rows, as ``(n_rows,)``."""
        return (len(self.index),)

    def __len__(self) -> int:
        return len(self.index)

    def covers(self, name: Hashable) -> np.ndarray:
        """Tell which rows a source has.

        Parameters
        ----------
        name : str
            The name of the source.

        Returns
        -------
        ndarray of bool, of shape (n_rows,)
            False where the source is missing.

        See Also
        --------
        view_presence : Which views each row of a pool has.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> X = ek.Sources({"age": ([61, 47], ["ann", "bo"]), "pulse": ([72], ["bo"])})
        >>> X.covers("pulse")
        array([False,  True])
        """
        return self._positions[name] >= 0

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and key[-1] is Ellipsis:  # how scikit-learn asks for rows
            key = key[0]
        if np.isscalar(key):
            return self._source(key)
        positions = {name: self._positions[name][key] for name in self._positions}
        return self._replace(index=self.index[key], _positions=positions, _has_order=True)

    def _source(self, name: Any) -> Any:
        if name not in self._values:
            raise KeyError(unknown("source", name, self.names))
        values = self._values[name]
        positions = self._positions[name]
        if isinstance(values, pd.Series | pd.DataFrame):
            return values.reset_index(drop=True).reindex(positions).set_axis(self.index)
        covered = self.covers(name)
        if covered.all():
            return values[positions]
        if sparse.issparse(values):
            empty_row = type(values)((1, values.shape[1]), dtype=values.dtype)
            return sparse.vstack([values, empty_row], "csr")[positions]  # the position -1 picks the empty row
        dtype = float if values.dtype.kind in "biuf" else object
        filled = np.full((len(self), *values.shape[1:]), np.nan, dtype)
        filled[covered] = values[positions[covered]]
        return filled

    def _replace(self, **attributes: Any) -> Sources:
        changed = copy(self)
        vars(changed).update(attributes)
        return changed

    def select(self, names: Iterable[Hashable]) -> Sources:
        """Keep some of the sources, on the same rows.

        Parameters
        ----------
        names : list of str
            The sources to keep, in the order wanted.

        Returns
        -------
        Sources
            A new object that shares its values with this one.

        See Also
        --------
        View : A base learner that reads only some sources or columns.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> X = ek.Sources({"age": ([61, 47], ["ann", "bo"]), "pulse": ([72], ["bo"])})
        >>> X.select(["pulse"])
        Sources on 2 rows: pulse (1)
        """
        values = {name: self._values[name] for name in names}
        positions = {name: self._positions[name] for name in values}
        return self._replace(_values=values, _positions=positions)

    @property
    def _pandas_names(self) -> list[Any]:
        """The sources that have named columns."""
        return [name for name, values in self._values.items() if isinstance(values, pd.Series | pd.DataFrame)]

    def to_frame(self) -> pd.DataFrame:
        """Put the sources that are DataFrames or Series side by side in one table.

        Arrays, sparse matrices and lists are left out.

        Returns
        -------
        DataFrame of shape (n_rows, n_columns)
            NaN where a source lacks a row. A Series is named after its source, and a column name that two sources
            share becomes ``source.column``.

        See Also
        --------
        Sources.select : Keep some of the sources.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> import pandas as pd
        >>> X = ek.Sources({"age": pd.Series({"ann": 61, "bo": 47}), "pulse": pd.Series({"bo": 72})})
        >>> X.to_frame()
             age  pulse
        ann   61    NaN
        bo    47   72.0
        """
        frames = {}
        for name in self._pandas_names:
            source = self[name]
            if isinstance(source, pd.Series):
                source = source.to_frame(name)
            frames[name] = source
        if not frames:
            return pd.DataFrame(index=self.index)
        columns = pd.Index([column for frame in frames.values() for column in frame])
        shared = columns[columns.duplicated()]
        renamed = []
        for name, frame in frames.items():
            renamed.append(frame.rename(columns={column: f"{name}.{column}" for column in shared}))
        return pd.concat(renamed, axis=1)

    def _masked(self, names: Iterable[Any]) -> Sources:
        """A copy in which these sources cover no row."""
        return self._replace(_positions=self._positions | {name: self._no_positions() for name in names})

    def _like(self, schema: Sources) -> Sources:
        """A copy with the sources of `schema`, in its order. A source that is missing here covers no row."""
        missing = [name for name in schema.names if name not in self._values]
        extra = [name for name in self.names if name not in schema.names]
        if missing and extra:  # probably a misspelled name
            raise ValueError(f"X lacks {listing(missing)}. {unknown('source', extra[0], schema.names)}")
        values = dict(schema._values)
        positions = {name: self._no_positions() for name in schema.names}
        for name in schema.names:
            if name in self._values and self.covers(name).any():
                values[name] = self._values[name]
                positions[name] = self._positions[name]
        return self._replace(_values=values, _positions=positions)

    def _schema(self) -> Sources:
        """The sources' names, types and widths, without any of the data."""
        empty = self[:0]
        return empty._replace(index=pd.RangeIndex(0), _values={name: empty[name] for name in self.names})

    def _map_frames(self, function: Callable[[Any, pd.DataFrame], pd.DataFrame]) -> Sources:
        """A copy in which each source that is a DataFrame is replaced by ``function(name, frame)``."""
        values = dict(self._values)
        for name, source in self._values.items():
            if isinstance(source, pd.DataFrame):
                values[name] = function(name, source)
        return self._replace(_values=values)

    def _to_table(self) -> Any:
        """Everything side by side: a DataFrame, with arrays flattened, or a sparse matrix if any source is one."""
        frames = [self.to_frame()]
        matrices = []
        for name in self.names:
            if name in self._pandas_names:
                continue
            values = self[name]
            if sparse.issparse(values):
                matrices.append(values)
            else:
                flat = values.reshape(len(self), int(np.prod(values.shape[1:])))
                frames.append(pd.DataFrame(flat, self.index).add_prefix(f"{name}."))
        frame = pd.concat(frames, axis=1)
        if not matrices:
            return frame
        not_numeric = [column for column, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
        if not_numeric:
            raise TypeError(
                f"The columns {listing(not_numeric)} cannot join a sparse source. ek.per_view encodes them."
            )
        return sparse.hstack([sparse.csr_matrix(frame.to_numpy(float, na_value=np.nan)), *matrices], "csr")

    def copy(self) -> Sources:
        """Copy the values of every source.

        Returns
        -------
        Sources
            A new object, which later edits to the original tables and arrays do not change.

        See Also
        --------
        Sources.select : Keep some of the sources, without copying them.

        Examples
        --------
        >>> import ensemblekit as ek
        >>> import numpy as np
        >>> age = np.array([61, 47])
        >>> X = ek.Sources({"age": age}).copy()
        >>> age[0] = 0
        >>> X["age"]
        array([61, 47])
        """
        return self._replace(_values={name: values.copy() for name, values in self._values.items()})

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError(
            f"X is several sources ({listing(self.names)}), not one table. Say which one a member reads with "
            f"ek.View(estimator, {self.names[0]!r}), or build the members with ek.per_view."
        )

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} ({self.covers(name).sum():,})" for name in self.names)
        return f"Sources on {count(len(self), 'row')}: {sizes}"


def align_to_sources(values: Any, X: Any, name: str) -> Any:
    """Groups or row weights in the order of X. Like the sources, they are joined by index if they have one."""
    if not isinstance(X, Sources) or not isinstance(values, pd.Series) or values.index.equals(X.index):
        return values
    if not values.index.is_unique or not X.index.isin(values.index).all():
        raise ValueError(f"{name} must have each of the rows {listing(X.index, 3)} once. Give it the index of y.")
    return values.reindex(X.index)
