"""Read several prediction files, and align their rows and columns with those of the first."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemblekit._io.prediction_files.cells import cell_error, read_values
from ensemblekit._io.prediction_files.column_roles import ColumnOptions, ColumnRoles, assign_roles
from ensemblekit._io.prediction_files.consistency import FileValues, agreed_column, check_only_predictions, unify_labels
from ensemblekit._io.prediction_files.file_table import N_THREADS, FileTable, is_blank, read_table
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

    def without_truth(self) -> "JoinedFiles":
        """For rows that are only predicted: a combiner must not learn from their targets."""
        return replace(self, truth=None, folds=None)


def join_files(
    paths: dict[str, Path], options: ColumnOptions, allow_absent: bool = False, labels: bool = False
) -> JoinedFiles:
    """Read and join the files. With `labels`, cells that are not numbers are class labels and never mistakes."""
    reader = _AlignedReader(next(iter(paths.values())), options, allow_absent, labels)
    with ThreadPoolExecutor(N_THREADS) as threads:
        files = list(threads.map(reader.read, paths.values()))
    pa.default_memory_pool().release_unused()  # or the files' text would stay in memory beside the pool

    first_table = reader.first_table
    roles = reader.first_roles
    truth = agreed_column("truth", files, has_ids=bool(roles.ids))
    folds = agreed_column("folds", files, has_ids=bool(roles.ids))
    for name, found in ((options.truth, truth), (options.folds, folds)):
        if name and found is None and not options.optional:
            raise ValueError(f"{first_table.path}: {unknown('column', name, first_table.columns)}")
    if len(roles.predictions) > 1 and options.columns is None:
        check_only_predictions(first_table, roles.predictions, files)
    for position in range(len(roles.predictions)):
        unify_labels(files, position)

    members = {member: file.predictions for member, file in zip(paths, files)}
    column_names = {member: file.column_names for member, file in zip(paths, files)}
    return JoinedFiles(first_table, roles, reader.index, members, truth, folds, column_names)


class _AlignedReader:
    """Reads files in the row and column order of the first."""

    def __init__(self, first_path: Path, options: ColumnOptions, allow_absent: bool, labels: bool) -> None:
        self.options = options
        self.allow_absent = allow_absent
        self.labels = labels
        self.first_table, self.first_roles = assign_roles(read_table(first_path), options)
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
            table, roles = assign_roles(read_table(path), self.options, self.first_roles)
            names = _match_predictions(table, roles.predictions, self.first_table, self.first_roles.predictions)
            ids = Ids.of(table, roles.ids)
        order = ids.order_of(self.first_ids, self.allow_absent)

        row_metadata = {}
        for role, name, first_name in (
            ("truth", roles.truth, self.first_roles.truth),
            ("folds", roles.folds, self.first_roles.folds),
        ):
            if name is None or self._repeats_first(table, name, first_name, order):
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
        return FileValues(path, predictions, names, row_metadata)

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
        "Give every file the same classes or targets, or pick the predictions with columns=. Average any repeats first."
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
