"""Read several prediction files, and align their rows and columns with those of the first."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemblekit._io.prediction_files.cells import cell_error, read_values
from ensemblekit._io.prediction_files.column_roles import ColumnOptions, ColumnRoles, as_names, assign_roles
from ensemblekit._io.prediction_files.consistency import FileValues, agreed_column, check_only_predictions, unify_labels
from ensemblekit._io.prediction_files.file_table import N_THREADS, FileTable, find_name, is_blank, read_table
from ensemblekit._io.prediction_files.ids import Ids, Order, reorder
from ensemblekit._io.prediction_files.names import match_columns
from ensemblekit._utils.messages import count, listing, unknown


@dataclass(frozen=True, eq=False)
class JoinedFiles:
    """Each member's prediction columns, with rows and columns in the order of the first file."""

    first_table: FileTable
    roles: ColumnRoles  # of the first file's columns
    index: pd.Index
    members: dict[str, list[np.ndarray]]
    truth: pd.Series | None
    folds: pd.Series | None
    column_names: dict[str, list[str]]  # each file's names for its prediction columns
    headers: dict[str, list[str]]  # all of each file's columns

    def without_truth(self) -> "JoinedFiles":
        """For rows that are only predicted: a combiner must not learn from their targets."""
        return replace(self, truth=None, folds=None)

    def columns_as_members(self) -> "JoinedFiles":
        """For a single file that has a column for each member."""
        (columns,) = self.members.values()
        names = self.roles.predictions
        return replace(
            self,
            roles=replace(self.roles, predictions=names[:1]),
            members={name.strip(): [column] for name, column in zip(names, columns)},
            column_names={name.strip(): [name] for name in names},
        )


def join_files(
    paths: dict[str, Path], options: ColumnOptions, allow_absent: bool = False, labels: bool = False
) -> JoinedFiles:
    """Read and join the files. With `labels`, cells that are not numbers are class labels and never mistakes.

    With `allow_absent`, the longest file takes the place of the first.
    """
    first_path = next(iter(paths.values()))
    if allow_absent:
        first_path = max(paths.values(), key=lambda path: _read_with_roles(path, options)[0].n_rows)
    reader = _AlignedReader(first_path, options, allow_absent, labels)
    with ThreadPoolExecutor(N_THREADS) as threads:
        files = list(threads.map(reader.read, paths.values()))
    pa.default_memory_pool().release_unused()  # or the files' text would stay in memory beside the pool

    first_table = reader.first_table
    roles = reader.first_roles
    complete_first = sorted(files, key=lambda file: file.path != first_path)
    truth = agreed_column("truth", complete_first, has_ids=bool(roles.ids))
    folds = agreed_column("folds", complete_first, has_ids=bool(roles.ids))
    for name, found in ((options.truth, truth), (options.folds, folds)):
        if name and found is None and not options.optional:
            raise ValueError(f"{first_table.path}: {unknown('column', name, first_table.columns)}")
    if len(roles.predictions) > 1 and options.columns is None:
        check_only_predictions(first_table, roles.predictions, files)
    for position in range(len(roles.predictions)):
        unify_labels(files, position)

    members = {member: file.predictions for member, file in zip(paths, files)}
    column_names = {member: file.column_names for member, file in zip(paths, files)}
    headers = {member: file.header for member, file in zip(paths, files)}
    joined = JoinedFiles(first_table, roles, reader.index, members, truth, folds, column_names, headers)
    if not options.lenient:
        check_names_occur(options, joined)
    return joined


def check_names_occur(options: ColumnOptions, *file_sets: JoinedFiles) -> None:
    """Refuse a name in `id` or `columns` that no file has."""
    headers = [header for files in file_sets for header in files.headers.values()]
    for name in as_names(options.id) + as_names(options.columns):
        if all(find_name(name, header) is None for header in headers):
            known = dict.fromkeys(column for header in headers for column in header)
            raise ValueError(f"{file_sets[0].first_table.path} and the other files: {unknown('column', name, known)}")


def _read_with_roles(
    path: Path, options: ColumnOptions, first: ColumnRoles | None = None
) -> tuple[FileTable, ColumnRoles]:
    table = read_table(path)
    return assign_roles(table, options.for_table(table), first)


class _AlignedReader:
    """Reads files in the row and column order of the first."""

    def __init__(self, first_path: Path, options: ColumnOptions, allow_absent: bool, labels: bool) -> None:
        self.options = options
        self.allow_absent = allow_absent
        self.labels = labels
        self.first_table, self.first_roles = _read_with_roles(first_path, options)
        self.first_ids = Ids.of(self.first_table, self.first_roles.ids)
        self.first_ids.check_unique()
        self.index = self.first_ids.index()

    def read(self, path: Path) -> FileValues:
        if path == self.first_table.path:
            table = self.first_table
            roles = self.first_roles
            names = roles.predictions
            ids = self.first_ids
        else:
            table, roles = _read_with_roles(path, self.options, self.first_roles)
            names = _match_predictions(table, roles.predictions, self.first_table, self.first_roles.predictions)
            ids = Ids.of(table, roles.ids)
        order = ids.order_of(self.first_ids, self.allow_absent)

        row_metadata = {}
        for role, name, first_name in (
            ("truth", roles.truth, self.first_roles.truth),
            ("folds", roles.folds, self.first_roles.folds),
        ):
            is_unused = role == "truth" and self.options.optional
            if name is None or is_unused or self._repeats_first(table, name, first_name, order):
                continue
            values = read_values(table, name, labels=self.labels or role == "folds")
            _check_complete(values, table, name, ids, advice="delete the row")
            row_metadata[role] = pd.Series(reorder(values, order), self.index, name=name.strip())

        predictions = []
        for name in names:
            values = read_values(table, name, self.labels)
            if not self.allow_absent:
                _check_complete(values, table, name, ids, advice="pass allow_absent=True to blend the files present")
            predictions.append(reorder(values, order))
        return FileValues(path, predictions, names, list(table.columns), row_metadata)

    def _repeats_first(self, table: FileTable, name: str, first_name: str | None, order: Order) -> bool:
        """Whether a later file's column has the same cells as the first file's, so that it need not be parsed."""
        if table is self.first_table or first_name is None or table.n_rows != self.first_table.n_rows:
            return False
        cells = table.columns[name]
        if order is not None:
            cells = cells.take(order)
        return cells.equals(self.first_table.columns[first_name])


def _check_complete(values: np.ndarray, table: FileTable, name: str, ids: Ids, advice: str) -> None:
    missing = pd.isna(values)
    if not missing.any():
        return
    problem = "gives no value"
    if ids.columns:
        problem += f" for id {ids.listing(missing.argmax(keepdims=True))}"
    raise cell_error(table, name, missing, f"{problem}. Fill it in, or {advice}.")


def _match_predictions(table: FileTable, names: list[str], first: FileTable, first_names: list[str]) -> list[str]:
    """A later file's names for the first file's prediction columns."""
    if len(names) > len(first_names):  # there may be remarks beside the predictions
        extra = [name for name in names if first.find(name) not in first_names]
        if all(_is_text_or_blank(table, name) for name in extra) and len(extra) < len(names):
            names = [name for name in names if name not in extra]
    if len(names) == len(first_names):
        if len(names) == 1 or names == first_names or not (table.has_header and first.has_header):
            return names
        positions = match_columns(names, first_names)
        if None not in positions:
            return [names[positions.index(position)] for position in range(len(first_names))]
    raise ValueError(
        f"{table.path} has {describe_shape(table, names)}, but {first.path} has {describe_shape(first, first_names)}. "
        "Give every file the same classes or targets, or list each file's predictions in columns=. "
        "Average any repeats first."
    )


def _is_text_or_blank(table: FileTable, name: str) -> bool:
    return read_values(table, name, labels=True).dtype == object or bool(is_blank(table.columns[name]).all())


def describe_shape(table: FileTable, names: list[str]) -> str:
    """A file's prediction columns, for a message."""
    if table.has_header:
        return f"{count(len(names), 'prediction column')} ({listing(names, 20)})"
    if len(names) > 1:
        return f"shape ({table.n_rows}, {len(names)})"
    return f"shape ({table.n_rows},)"
