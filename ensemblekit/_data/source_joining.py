"""Join sources with the target."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ensemblekit._data.source_parsing import parse_source, union_of_ids
from ensemblekit._data.sources import Sources
from ensemblekit._utils.messages import count, listing


def join_sources(X: Mapping[Any, Any] | Sources, y: Any = None) -> Sources:
    """The sources on the rows of y: by its index if it has one, or else by position where that is unambiguous."""
    if isinstance(y, pd.Series | pd.DataFrame):
        return _join_by_index(X, y.index)
    if not isinstance(X, Sources):
        X = Sources(X)
    if y is None:
        return X
    if len(y) != len(X):
        raise ValueError(
            f"y has {count(len(y), 'row')}, but joining by index gives {X!r}. If the sources should share these "
            "rows, give them the same index; make y a Series by id to choose among them."
        )
    if not X._has_order:
        raise ValueError("y has no index, and the sources give the rows in no one order. Make y a Series by id.")
    return X


def _join_by_index(X: Mapping[Any, Any] | Sources, y_index: pd.Index) -> Sources:
    if isinstance(X, Sources):
        if X.index.equals(y_index):
            return X[:]  # taking rows marks their order as unambiguous
        X = {name: _values_and_ids(X, name) for name in X.names}
    ids_by_source = {}
    for name, source in X.items():
        _, ids = parse_source(name, source)
        if ids is not None:
            ids_by_source[name] = ids
    _check_ids_match_target(ids_by_source, y_index)
    return Sources(X, y_index)


def _values_and_ids(X: Sources, name: Any) -> tuple[Any, pd.Index]:
    covered = X[X.covers(name)]
    return covered[name], covered.index


def _check_ids_match_target(ids_by_source: dict[Any, pd.Index], y_index: pd.Index) -> None:
    for name, ids in ids_by_source.items():
        if len(ids) and not ids.isin(y_index).any():
            raise ValueError(
                f"Source {name!r} shares no index with y: it has {listing(ids, 3)} where y has {listing(y_index, 3)}. "
                "Index every source and y by the same ids, of the same type."
            )
    if ids_by_source and y_index.equals(pd.RangeIndex(len(y_index))):
        all_ids, _ = union_of_ids(list(ids_by_source.values()))
        if len(all_ids) == len(y_index) and not all_ids.isin(y_index).all():
            raise ValueError(
                f"y is numbered from 0, but the sources have other ids ({listing(all_ids.difference(y_index), 3)}), "
                "so joining them would mix up the rows. Index y by the same ids."
            )
