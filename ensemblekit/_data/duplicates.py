"""Find exact copies of rows, as oversampling or a join leaves them, and tell them from repeats by chance."""

import pickle
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ensemblekit._data.column_selection import has_values
from ensemblekit._data.frames import take_rows
from ensemblekit._data.interchange import to_pandas
from ensemblekit._data.outputs import LABELS, NUMBERS, kind_of
from ensemblekit._data.raw_columns import is_id
from ensemblekit._data.sources import Sources
from ensemblekit._utils.arrays import Array

MAX_CHANCE_REPEATS = 0.1  # a row that is expected to recur more often than this is not taken for a copy
MAX_SHARE = 0.125  # a row that makes up more of the table is a state, such as "all zero", and not one case
MIN_STATE_ROWS = 10
MAX_CODE = 2**31  # so that the product of two codes fits in 64 bits
MAX_WITNESSES = 16  # the members whose predictions are compared
MAX_CHANCE_SHARE = 0.1  # of the predictions that repeat in half of them
MIN_COPIED_SHARE = 0.02  # fewer rows with equal predictions prove nothing, and do no harm
N_BUNDLES = 16  # a sparse matrix is read as this many columns


def find_copies(X: Any, y: Array) -> Array | None:
    """For each row the position of its first copy, in X and y alike, or its own. None if there are no copies."""
    X = to_pandas(X)
    n_rows = len(y)
    columns = _read_if_rows_repeat(X, y)
    if not columns:
        return None
    codes = _row_codes(columns)
    _, first_rows, sizes = np.unique(codes, return_index=True, return_counts=True)
    expected = n_rows * _probabilities([column[first_rows] for column in columns])
    is_rare = expected < MAX_CHANCE_REPEATS
    is_copied = is_rare & (sizes > 1) & (sizes <= max(MAX_SHARE * n_rows, MIN_STATE_ROWS))
    if is_copied.any():
        is_copied[is_copied] = has_values(take_rows(X, first_rows[is_copied]))
    if is_copied.sum() <= expected[is_rare].sum():  # chance would give half as many
        return None
    return np.where(is_copied[codes], first_rows[codes], np.arange(n_rows))


def find_copies_by_predictions(columns: Iterable[Array], y: Array) -> Array | None:
    """`find_copies` without the features, from the first few members that give numbers or probabilities.

    Coarse or rounded predictions also repeat on rows that differ. So where half of the members repeat, the other half
    and y must nearly always repeat too.
    """
    witnesses = []
    n_distinct = []
    for column in islice((column for column in columns if kind_of(column) is not LABELS), MAX_WITNESSES):
        values = column if kind_of(column) is NUMBERS else np.einsum("rc,c->r", column, np.sqrt(range(column.shape[1])))
        ordered = np.sort(values)
        witnesses.append(values)
        n_distinct.append(np.count_nonzero(ordered[1:] > ordered[:-1]) + 1)
        if n_distinct[-1] > len(y) / 2 and not (ordered[1:] == ordered[:-1]).any():  # most pools end here at once
            return None
    if len(witnesses) < 2:
        return None
    witnesses = [witnesses[position] for position in np.argsort(np.negative(n_distinct), kind="stable")]
    # Each further member of the first half leaves fewer rows that repeat, and so less to do.
    rows = np.flatnonzero(~np.logical_and.reduce([np.isnan(values) for values in witnesses[::2]]))
    codes = np.zeros(len(rows), np.int64)
    for values in witnesses[::2]:
        codes = _refine(codes, _codes(values[rows]))
        repeats = np.bincount(codes)[codes] > 1
        if repeats.sum() <= 2 * MIN_COPIED_SHARE * len(y):
            return None
        rows = rows[repeats]
        codes = codes[repeats]
    others = [_codes(values[rows]) for values in (*witnesses[1::2], y)]
    _, first_rows = np.unique(_row_codes([codes, *others]), return_index=True)
    n_variants = np.bincount(codes[first_rows])
    if np.mean(n_variants[n_variants > 0] > 1) > MAX_CHANCE_SHARE:
        return None
    return find_copies(np.column_stack(witnesses), y)


def copies_of_known_rows(X: Any, y: Array, known_X: Any, known_y: Array) -> Array:
    """Which rows are copies of known ones, whatever their index. Only tables with columns in common can tell."""
    return known_originals(X, y, known_X, known_y) >= 0


def known_originals(X: Any, y: Array, known_X: Any, known_y: Array) -> Array:
    """For each row the position of the known row that it copies, or -1."""
    tables = [to_pandas(known_X), to_pandas(X)]
    copies = None
    if all(isinstance(table, pd.DataFrame | np.ndarray) and table.ndim == 2 for table in tables):
        known, new = map(pd.DataFrame, tables)
        if known.columns.is_unique and new.columns.is_unique and known.columns.isin(new.columns).all():
            both = pd.concat([known, new[known.columns]], ignore_index=True)
            copies = find_copies(both, np.concatenate([known_y, y]))
    if copies is None:
        return np.full(len(y), -1)
    originals = copies[len(known_y) :]
    return np.where(originals < len(known_y), originals, -1)


def join_groups(groups: Array | None, copies: Array) -> Array:
    """Groups that hold every copy of a row. Groups that share a row become one, under the name that comes first."""
    if groups is None:
        return copies
    codes, names = pd.factorize(groups)
    links = sparse.coo_matrix((np.ones(len(codes)), (codes, codes[copies])), shape=(len(names), len(names)))
    components = connected_components(links, directed=False)[1][codes]
    _, first_rows = np.unique(components, return_index=True)
    return groups[first_rows[components]]


def _read_if_rows_repeat(X: Any, y: Array) -> list[Array]:
    """The codes of all columns, y last. Empty as soon as all rows differ, which mostly takes a column or two."""
    y_codes = _codes(y)
    rows = np.arange(len(y))
    codes = y_codes
    columns = []
    for column in _columns(X):
        codes = _refine(codes, column[rows])
        repeats = np.bincount(codes)[codes] > 1
        if not repeats.any():
            return []
        rows = rows[repeats]
        codes = codes[repeats]
        columns.append(column.astype(np.min_scalar_type(column.max())))
    return [*columns, y_codes] if columns else []


def _row_codes(columns: list[Array]) -> Array:
    """Equal numbers from 0 for rows that are equal in these columns."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        if codes.max() > MAX_CODE:
            codes = _codes(codes)
        codes = codes * (int(column.max()) + 1) + column
    return _codes(codes)


def _probabilities(columns: list[Array]) -> Array:
    """How likely a new row is to equal each of these distinct rows by chance.

    Independent columns give one estimate. It is too low if they are correlated, so two halves of them give another.
    """
    by_column = reduce(np.multiply, map(_frequencies, columns))
    by_halves = _frequencies(_row_codes(columns[::2])) * _frequencies(_row_codes(columns[1::2]))
    return np.maximum(by_column, by_halves)


def _frequencies(codes: Array) -> Array:
    """The share of the other rows that have each row's value. The fewer values recur, the rarer is a lone one."""
    counts = np.bincount(codes)
    of_lone_value = max(int(np.count_nonzero(counts > 1)), 1) / int(np.count_nonzero(counts)) ** 2
    return np.maximum((counts[codes] - 1) / max(len(codes) - 1, 1), of_lone_value)


def _refine(codes: Array, more_codes: Array) -> Array:
    return pd.factorize(codes * (more_codes.max() + 1) + more_codes)[0]


def _columns(X: Any) -> Iterator[Array]:
    """The codes of each column. An id is skipped, as it would hide copies that were numbered afterwards."""
    if isinstance(X, Sources):
        for name in X.names:
            yield from _columns(X[name])
    elif sparse.issparse(X):
        yield from map(_codes, _bundles(X).T)
    elif isinstance(X, pd.DataFrame):
        for _, column in X.items():
            codes = _codes(column.array if column.dtype.kind == "M" else column.values)  # keeps a time zone
            if codes.max() + 1 < len(X) or not is_id(column):
                yield codes
    elif isinstance(X, np.ndarray):
        yield from map(_codes, np.asarray(X).reshape(len(X), -1).T)
    elif isinstance(X, list | tuple) and all(isinstance(row, list | tuple) for row in X):
        yield from _columns(pd.DataFrame(list(X)))
    elif isinstance(X, list | tuple | pd.Series):
        yield _codes(np.fromiter(X, object, len(X)))


def _bundles(X: Any) -> Array:
    """Random sums of a sparse matrix's columns, which are equal only for equal rows."""
    columns = np.arange(X.shape[1])
    weights = np.random.default_rng(0).uniform(1, 2, len(columns))
    projection = sparse.csr_matrix((weights, (columns, columns % N_BUNDLES)), shape=(len(columns), N_BUNDLES))
    return (X.tocsr().sorted_indices() @ projection).toarray()


def _codes(values: Any) -> Array:
    """Equal numbers from 0 for equal values. Missing is one more value."""
    try:
        return pd.factorize(values, use_na_sentinel=False)[0]
    except (TypeError, ValueError, NotImplementedError):  # cells such as lists, dicts or images
        return pd.factorize(np.fromiter(_contents(values), object))[0]


def _contents(cells: Iterable[Any]) -> Iterator[bytes | int]:
    for cell in cells:
        try:
            yield pickle.dumps(cell)
        except (pickle.PicklingError, TypeError, AttributeError):
            yield id(cell)
