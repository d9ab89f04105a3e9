"""`Sources`: features that come as several tables, each covering some of the rows."""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing, unknown


class Sources:
    """Several sources of features, joined by index. A dict given as X becomes one of these.

    Build it yourself to choose the rows and their order, or for scikit-learn's `train_test_split`, `cross_val_score`
    and searches, which cannot split a dict. ``sources["lab"]`` is one source with a row for every case (NaN, or zeros
    if sparse, where it has none), and ``sources[positions]`` is some rows of all of them.

    Parameters
    ----------
    sources : dict
        By name, a DataFrame, a Series, or a pair ``(values, ids)`` whose values are an array of any shape, a sparse
        matrix or a list of texts. Values without ids must cover every row, in order.
    index : array-like, optional
        The rows. By default every id: in the order of the first source that has them all, or else sorted.

    Examples
    --------
    >>> age = pd.DataFrame({"age": [61, 47, 55]}, ["ann", "bo", "cy"])
    >>> X = Sources({"age": age, "scan": (np.ones((1, 8, 8)), ["cy"])})
    >>> X.covers("scan"), X["scan"].shape
    (array([False, False,  True]), (3, 8, 8))
    """

    def __init__(self, sources: Mapping[Any, Any], index: Any = None) -> None:
        if not sources:
            raise ValueError("X is an empty dict. Give at least one source.")
        parts = {name: _values_and_ids(name, source) for name, source in sources.items()}
        ids = {name: own for name, (_, own) in parts.items() if own is not None and len(own)}
        _check_comparable(ids)
        self._values = {name: values for name, (values, _) in parts.items()}
        if index is None and ids:
            self.index, self._has_order = _union(list(ids.values()))
        else:
            n_rows = max(values.shape[0] for values in self._values.values())
            self.index, self._has_order = pd.RangeIndex(n_rows) if index is None else _as_index(index), True
        # For each row, where the source keeps it; -1 if it does not. Taking rows touches only these.
        self._positions = {
            name: self._by_position(name, ids.values()) if own is None else _locate(own, self.index)
            for name, (_, own) in parts.items()
        }

    def _by_position(self, name: Any, others: Iterable[pd.Index]) -> Array:
        n_rows = self._values[name].shape[0]
        advice = "Give it its ids, as a pair (values, ids)."
        if n_rows not in (0, len(self)):
            raise ValueError(f"Source {name!r} has no index, and {count(n_rows, 'row')} of {len(self):,}. {advice}")
        reordered = (len(o) == n_rows and not o.equals(self.index) and o.isin(self.index).all() for o in others)
        if n_rows and (not self._has_order or any(reordered)):
            raise ValueError(f"Source {name!r} has no index, and the others give the rows in no one order. {advice}")
        return np.arange(n_rows) if n_rows else np.full(len(self), -1)

    @property
    def names(self) -> list[Any]:
        return list(self._values)

    @property
    def shape(self) -> tuple[int]:
        return (len(self.index),)

    def __len__(self) -> int:
        return len(self.index)

    def covers(self, name: Any) -> Array:
        """Which rows the source has."""
        return self._positions[name] >= 0

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and key[-1] is Ellipsis:  # how scikit-learn asks for rows
            key = key[0]
        if np.isscalar(key):
            return self._source(key)
        positions = {name: positions[key] for name, positions in self._positions.items()}
        return self._with(index=self.index[key], _positions=positions, _has_order=True)

    def _source(self, name: Any) -> Any:
        if name not in self._values:
            raise KeyError(unknown("source", name, self.names))
        values, positions, covered = self._values[name], self._positions[name], self.covers(name)
        if isinstance(values, pd.Series | pd.DataFrame):
            return values.reset_index(drop=True).reindex(positions).set_axis(self.index)
        if covered.all():
            return values[positions]
        if sparse.issparse(values):
            return sparse.vstack([values, type(values)((1, values.shape[1]), dtype=values.dtype)], "csr")[positions]
        filled = np.full((len(self), *values.shape[1:]), np.nan, float if values.dtype.kind in "biuf" else object)
        filled[covered] = values[positions[covered]]
        return filled

    def _with(self, **changes: Any) -> "Sources":
        changed = copy(self)
        vars(changed).update(changes)
        return changed

    def select(self, names: Iterable[Any]) -> "Sources":
        """Some of the sources, on the same rows."""
        values = {name: self._values[name] for name in names}
        return self._with(_values=values, _positions={name: self._positions[name] for name in values})

    @property
    def _tables(self) -> list[Any]:
        """The sources that have named columns."""
        return [name for name, values in self._values.items() if isinstance(values, pd.Series | pd.DataFrame)]

    def to_frame(self) -> pd.DataFrame:
        """The DataFrames and Series side by side. A column name that two share becomes ``source.column``."""
        frames = {name: self[name] for name in self._tables}
        frames = {name: part.to_frame(name) if part.ndim == 1 else part for name, part in frames.items()}
        names = pd.Index([column for frame in frames.values() for column in frame])
        shared = names[names.duplicated()]
        parts = [part.rename(columns={c: f"{name}.{c}" for c in shared}) for name, part in frames.items()]
        return pd.concat(parts, axis=1) if parts else pd.DataFrame(index=self.index)

    def _without(self, names: Iterable[Any]) -> "Sources":
        """The same rows, none of them covered by these sources."""
        return self._with(_positions=self._positions | {name: np.full(len(self), -1) for name in names})

    def _like(self, other: "Sources") -> "Sources":
        """With the sources of `other`, in its order; those that are left out here cover no row."""
        if lacking := [name for name in other.names if name not in self._values]:
            for name in (name for name in self.names if name not in other.names):
                raise ValueError(f"X lacks {listing(lacking)}. {unknown('source', name, other.names)}")
        given = [name for name in other.names if name in self._values and self.covers(name).any()]
        return self._with(
            _values={name: (self if name in given else other)._values[name] for name in other.names},
            _positions={
                name: self._positions[name] if name in given else np.full(len(self), -1) for name in other.names
            },
        )

    def _schema(self) -> "Sources":
        """The sources' names, types and widths, without any of the data."""
        return self[:0]._with(index=pd.RangeIndex(0), _values={name: self[:0][name] for name in self.names})

    def _edited(self, edit: Callable[[Any, pd.DataFrame], pd.DataFrame]) -> "Sources":
        """With each source that is a DataFrame replaced by ``edit(name, table)``."""
        frames = {name: edit(name, v) for name, v in self._values.items() if isinstance(v, pd.DataFrame)}
        return self._with(_values=self._values | frames)

    def _to_table(self) -> Any:
        """Everything side by side: a DataFrame, with arrays flattened, or a sparse matrix if any source is one."""
        frames, matrices = [self.to_frame()], []
        for name in (name for name in self.names if name not in self._tables):
            if sparse.issparse(values := self[name]):
                matrices.append(values)
            else:
                flat = values.reshape(len(self), int(np.prod(values.shape[1:])))
                frames.append(pd.DataFrame(flat, self.index).add_prefix(f"{name}."))
        frame = pd.concat(frames, axis=1)
        if not matrices:
            return frame
        if texts := [column for column, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
            raise TypeError(f"The columns {listing(texts)} cannot join a sparse source. ek.per_view encodes them.")
        return sparse.hstack([sparse.csr_matrix(frame.to_numpy(float, na_value=np.nan)), *matrices], "csr")

    def copy(self) -> "Sources":
        return self._with(_values={name: values.copy() for name, values in self._values.items()})

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError(
            f"X is several sources ({listing(self.names)}), not one table. Say which one a member reads with "
            f"ek.View(estimator, {self.names[0]!r}), or build the members with ek.per_view."
        )

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} ({self.covers(name).sum():,})" for name in self.names)
        return f"Sources on {count(len(self), 'row')}: {sizes}"


def join_sources(X: Mapping[Any, Any] | Sources, y: Any = None) -> Sources:
    """The sources on the rows of y: by its index if it has one, or else by position where that is beyond doubt."""
    if not isinstance(y, pd.Series | pd.DataFrame):
        X = X if isinstance(X, Sources) else Sources(X)
        if y is not None and len(y) != len(X):
            raise ValueError(
                f"y has {count(len(y), 'row')}, but joining by index gives {X!r}. If the sources should share these "
                "rows, give them the same index; make y a Series by id to choose among them."
            )
        if y is not None and not X._has_order:
            raise ValueError("y has no index, and the sources give the rows in no one order. Make y a Series by id.")
        return X
    if isinstance(X, Sources):
        if X.index.equals(y.index):
            return X[:]
        X = {name: (X[X.covers(name)][name], X.index[X.covers(name)]) for name in X.names}
    ids = {name: own for name, source in X.items() if (own := _values_and_ids(name, source)[1]) is not None}
    for name, own in ids.items():
        if len(own) and not own.isin(y.index).any():
            raise ValueError(
                f"Source {name!r} shares no index with y: it has {listing(own, 3)} where y has {listing(y.index, 3)}. "
                "Index every source and y by the same ids, of the same type."
            )
    if ids and y.index.equals(pd.RangeIndex(len(y))):
        everyone = _union(list(ids.values()))[0]
        if len(everyone) == len(y) and not everyone.isin(y.index).all():
            raise ValueError(
                f"y is numbered from 0, but the sources have other ids ({listing(everyone.difference(y.index), 3)}), "
                "so joining them would mix up the rows. Index y by the same ids."
            )
    return Sources(X, y.index)


def align_to_sources(values: Any, X: Any, name: str) -> Any:
    """Groups or row weights: like the sources, they are joined by index if they have one."""
    if not (isinstance(X, Sources) and isinstance(values, pd.Series)) or values.index.equals(X.index):
        return values
    if not values.index.is_unique or not X.index.isin(values.index).all():
        raise ValueError(f"{name} must have each of the rows {listing(X.index, 3)} once. Give it the index of y.")
    return values.reindex(X.index)


def _as_index(ids: Any) -> pd.Index:
    return ids if isinstance(ids, pd.Index) else pd.Index(ids)


def _locate(own: pd.Index, index: pd.Index) -> Array:
    return own.get_indexer(index) if len(own) else np.full(len(index), -1)


def _values_and_ids(name: Any, source: Any) -> tuple[Any, pd.Index | None]:
    paired = isinstance(source, tuple) and len(source) == 2 and pd.api.types.is_list_like(source[1])
    values, ids = (source[0], _as_index(source[1])) if paired else (source, None)
    if isinstance(values, Mapping):
        values = pd.Series(values)
    if isinstance(values, pd.Series | pd.DataFrame):
        ids = values.index if ids is None else ids
    elif sparse.issparse(values):
        values = values.tocsr()
    elif not pd.api.types.is_list_like(values):
        raise TypeError(f"Source {name!r} must hold a row for each case, not be a {type(values).__name__}.")
    else:  # through pandas, lest every text be padded to the longest
        values = np.asarray(values) if hasattr(values, "shape") else pd.Series(list(values)).to_numpy()
    if len(values.shape) == 1 and values.dtype == object:
        values = _stacked(values)
    if ids is not None and len(ids) != values.shape[0]:
        raise ValueError(f"Source {name!r} has {count(values.shape[0], 'row')} but {count(len(ids), 'id')}.")
    if ids is not None and not ids.is_unique:
        raise ValueError(
            f"Source {name!r} repeats the ids {listing(ids[ids.duplicated()].unique())}. Give it one row for each, "
            "for instance with groupby(level=0).last()."
        )
    return values, ids


def _stacked(cells: Any) -> Any:
    """Arrays of one shape, such as a list of images, as one array in which None is NaN. Anything else as it is."""
    shapes = set()
    for cell in (cell for cell in cells if cell is not None and not isinstance(cell, float)):
        if not isinstance(cell, np.ndarray | list | tuple) or np.asarray(cell).dtype.kind not in "biuf":
            return cells
        shapes.add(np.shape(cell))
    if len(shapes) != 1:
        return cells
    return np.stack([cell if np.ndim(cell) else np.full(min(shapes), np.nan) for cell in cells])


def _check_comparable(ids: dict[Any, pd.Index]) -> None:
    """Sources may well cover different rows, but 7 and "7" are one row spelt in two ways."""
    kinds = {(own.nlevels, isinstance(own[0], Number)): name for name, own in ids.items()}
    if len(kinds) > 1:
        a, b = list(kinds.values())[:2]
        if not ids[a].isin(ids[b].to_flat_index()).any():
            raise ValueError(
                f"The sources {a!r} and {b!r} share no index: one has {listing(ids[a], 3)} and the other "
                f"{listing(ids[b], 3)}. Index every source by the same ids, of the same type."
            )


def _union(indexes: list[pd.Index]) -> tuple[pd.Index, bool]:
    """Every id, and whether the sources leave no doubt about their order."""
    everyone = indexes[0].append(indexes[1:]).unique()
    if complete := [index for index in indexes if len(index) == len(everyone)]:
        return complete[0], all(index.equals(complete[0]) for index in complete)
    return everyone.sort_values(), all(index.is_monotonic_increasing for index in indexes)
