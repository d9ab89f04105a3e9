"""Align the rows of predictions that were made elsewhere, by index where they have one."""

from typing import Any

import pandas as pd

from ensemblekit._data.frames import count_rows, is_pandas, take_rows
from ensemblekit._data.validation import check_per_row
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing


def common_index(members: dict[str, Any], y: Any, row_metadata: dict[str, Any]) -> pd.Index:
    """The pool's rows: those of y if it has an index, or else all that some member predicts."""
    if is_pandas(y):
        return y.index
    indexes = [values.index for values in members.values() if is_pandas(values)]
    if not indexes:
        for values in row_metadata.values():
            if is_pandas(values):
                return values.index
        if y is not None:
            return pd.RangeIndex(len(y))
        first_member = next(iter(members.values()))
        return pd.RangeIndex(len(first_member))
    if all(index.equals(indexes[0]) for index in indexes):
        return indexes[0]
    inputs = {"y": y, **row_metadata}
    inputs |= {f"Member {name!r}": values for name, values in members.items()}
    for name, values in inputs.items():
        if values is not None and not is_pandas(values):
            raise ValueError(
                f"{name} has no index, and the members' rows differ, so its rows cannot be matched with theirs. "
                "Give it as a pandas object with an index."
            )
    return indexes[0].append(indexes[1:]).unique()


def positions_in(index: pd.Index, values: Any, owner: str) -> Array | None:
    """Where the rows of `values` belong in the pool; None if they are already in its order."""
    if not is_pandas(values):
        check_per_row(values, owner)
        if count_rows(values) != len(index):
            raise ValueError(
                f"{owner} has {count(count_rows(values), 'row')} but the pool has {len(index):,}. Give every row "
                "(a member may give NaN), or a pandas object with an index."
            )
        return None
    if values.index.equals(index):
        return None
    for labels in (values.index, index):
        if labels.has_duplicates:
            raise ValueError(
                f"{owner} cannot be aligned: the index repeats {listing(labels[labels.duplicated()].unique())}. "
                "Give each row its own label."
            )
    return index.get_indexer(values.index)


def numbers_rows(index: pd.Index) -> bool:
    """Whether this is the index that pandas gives by default, which need not hold ids."""
    return isinstance(index, pd.RangeIndex) and index.name is None and index.equals(pd.RangeIndex(len(index)))


def is_ambiguous(given: pd.Index, index: pd.Index) -> bool:
    """Whether `given` matches every row of `index` both as ids and as positions, but differently."""
    if not numbers_rows(given) or len(given) != len(index) or given.equals(index):
        return False
    return bool(given.isin(index).all())


def check_not_ambiguous(values: Any, index: pd.Index, owner: str) -> None:
    if is_pandas(values) and is_ambiguous(values.index, index):
        raise ValueError(
            f"{owner} has the default index 0, 1, 2, ..., and the pool has those numbers in another order "
            f"({listing(index, 3)}). If they are ids, pass it as .loc[index]; if its rows are already in the pool's "
            "order, as .set_axis(index). The index is pool.index, or pool.test.index for test rows."
        )


def align_rows(values: Any, index: pd.Index, owner: str) -> Any:
    """Something that every row has (folds, groups, weights, features), in the pool's order."""
    if values is None or positions_in(index, values, owner) is None:
        return values
    positions = values.index.get_indexer(index)
    if (positions < 0).any():
        raise ValueError(f"{owner} lacks the rows {listing(index[positions < 0])}. Give it the members' index.")
    return take_rows(values, positions)
