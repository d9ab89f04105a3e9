"""Several prediction files, checked against each other and lined up with the first."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemblekit._io.prediction_files.cells import bad_cell, read_values
from ensemblekit._io.prediction_files.column_roles import Request, Roles, assign_roles, unclear
from ensemblekit._io.prediction_files.file_table import THREADS, Sheet, is_blank, plain, read_sheet
from ensemblekit._io.prediction_files.ids import Keys, reorder
from ensemblekit._io.prediction_files.names import match_columns
from ensemblekit._utils.messages import count, listing, unknown


@dataclass(frozen=True, eq=False)
class Collection:
    """Each member's prediction columns, with rows and columns in the order of the first file, which is `sheet`."""

    sheet: Sheet
    roles: Roles
    index: pd.Index
    members: dict[str, list[np.ndarray]]
    truth: pd.Series | None
    folds: pd.Series | None
    headings: dict[str, list[str]]  # each file's own names for its columns

    def without_truth(self) -> "Collection":
        """For rows that are only predicted: a combiner must not learn from their answers."""
        return replace(self, truth=None, folds=None)


@dataclass(frozen=True, eq=False)
class _File:
    """What is kept of a file once it is read: its values, in the first file's order."""

    path: Path
    predictions: list[np.ndarray]
    row_metadata: dict[str, pd.Series]  # the truth and the folds, unless it lacks them or repeats the first file's
    headings: list[str]


def collect(paths: dict[str, Path], request: Request, allow_absent: bool = False, labels: bool = False) -> Collection:
    """Read and join the files. With `labels`, cells that are not numbers are class labels and never mistakes."""
    first, roles = assign_roles(read_sheet(next(iter(paths.values()))), request)
    first_keys = Keys.of(first, roles.ids)
    first_keys.require_distinct()
    index = first_keys.index()

    def read(path: Path) -> _File:
        sheet, own = (first, roles) if path == first.path else assign_roles(read_sheet(path), request, roles)
        names = _prediction_names(sheet, own.predictions, first, roles.predictions)
        keys = first_keys if sheet is first else Keys.of(sheet, own.ids)
        order = keys.order_of(first_keys, allow_absent)

        def values(name: str, way_out: str | None, labels: bool) -> np.ndarray:
            column = read_values(sheet, name, labels)
            if way_out and (gaps := pd.isna(column)).any():
                whose = f" for id {keys.show(gaps.argmax(keepdims=True))}" if own.ids else ""
                raise bad_cell(sheet, name, gaps, f"gives no value{whose}. Fill it in, or {way_out}.")
            return reorder(column, order)

        def repeats_first(name: str, theirs: str | None) -> bool:
            if sheet is first or theirs is None or len(sheet.rows) != len(first.rows):
                return False
            cells = sheet.columns[name]
            return (cells if order is None else cells.take(order)).equals(first.columns[theirs])

        way_out = None if allow_absent else "pass allow_absent=True to blend the files present"
        row_metadata = {
            role: pd.Series(values(name, "delete the row", labels or role == "folds"), index, name=name.strip())
            for role, name, theirs in (("truth", own.truth, roles.truth), ("folds", own.folds, roles.folds))
            if name is not None and not repeats_first(name, theirs)
        }
        return _File(path, [values(name, way_out, labels) for name in names], row_metadata, names)

    with ThreadPoolExecutor(THREADS) as readers:
        files = list(readers.map(read, paths.values()))
    pa.default_memory_pool().release_unused()  # or the files' text would stay in memory beside the pool
    truth, folds = (_agreed(role, files, bool(roles.ids)) for role in ("truth", "folds"))
    for name, found in ((request.truth, truth), (request.folds, folds)):
        if name and found is None and not request.optional:
            raise ValueError(f"{first.path}: {unknown('column', name, first.columns)}")
    members = {member: file.predictions for member, file in zip(paths, files)}
    if len(roles.predictions) > 1 and request.columns is None:
        _refuse_bystanders(first, roles, list(members.values()))
    for position in range(len(roles.predictions)):
        _spell_alike(files, position)
    headings = {member: file.headings for member, file in zip(paths, files)}
    return Collection(first, roles, index, members, truth, folds, headings)


def _prediction_names(sheet: Sheet, ours: list[str], first: Sheet, theirs: list[str]) -> list[str]:
    """This file's names for the first file's prediction columns."""
    if len(ours) > len(theirs):  # remarks beside the predictions
        extras = [name for name in ours if first.find(name) not in theirs]
        if all(
            read_values(sheet, name, labels=True).dtype == object or is_blank(sheet.columns[name]).all()
            for name in extras
        ):
            ours = [name for name in ours if name not in extras] or ours
    if len(ours) == len(theirs):
        if len(ours) == 1 or ours == theirs or not (sheet.named and first.named):
            return ours
        if None not in (positions := match_columns(ours, theirs)):
            return [ours[positions.index(position)] for position in range(len(theirs))]
    raise ValueError(
        f"{sheet.path} has {shape_of(sheet, ours)}, but {first.path} has {shape_of(first, theirs)}. Give every file "
        "the same classes or targets, or pick the predictions with columns=. Average any repeats first."
    )


def shape_of(sheet: Sheet, names: list[str]) -> str:
    if sheet.named:
        return f"{count(len(names), 'prediction column')} ({listing(names, 20)})"
    return f"shape {(len(sheet.rows), len(names)) if len(names) > 1 else (len(sheet.rows),)}"


def _refuse_bystanders(sheet: Sheet, roles: Roles, members: list[list[np.ndarray]]) -> None:
    """Among several columns, an unnamed id, truth or fold gives itself away: it is text, or alike in all files."""
    by_name = dict(zip(roles.predictions, zip(*members)))
    if 0 < len(text := [name for name, columns in by_name.items() if columns[0].dtype == object]) < len(by_name):
        raise unclear(sheet, f"{listing(text)} holds text, and the others numbers")
    shared = [name for name, columns in by_name.items() if all(_same_cells(columns[0], c) for c in columns[1:])]
    varying = [name for name in shared if (by_name[name][0] != by_name[name][0][0]).any()]
    if varying and len(shared) < len(by_name) and not all(map(sum_to_one, members)):
        raise unclear(sheet, f"{listing(varying)} is the same in every file, as an id, a truth or a fold would be")


def _same_cells(ours: np.ndarray, theirs: np.ndarray) -> bool:
    if ours.dtype == object or theirs.dtype == object:
        return np.array_equal(ours, theirs)
    return np.array_equal(np.sort(ours), np.sort(theirs), equal_nan=True)


def sum_to_one(columns: list[np.ndarray]) -> bool:
    """Whether these are class probabilities, perhaps rounded to two decimals."""
    if len(columns) < 2 or any(column.dtype == object or (column < 0).any() for column in columns):
        return False
    return not (np.abs(sum(columns, np.zeros(1)) - 1) > min(0.0051 * len(columns), 0.05)).any()


def _spell_alike(files: list[_File], position: int) -> None:
    """Give each label the spelling of the first file that has it, so that 'Cat' and 'cat' vote together."""
    columns = [file.predictions[position] for file in files]
    if all(column.dtype != object for column in columns):
        return
    coded = [pd.factorize(column) for column in columns]
    # A gap makes floats of whole labels.
    vocabularies = [[int(x) if isinstance(x, float) and x % 1 == 0 else x for x in own.tolist()] for _, own in coded]
    case_matters = any(len({plain(label) for label in labels}) < len(labels) for labels in vocabularies)
    key = str if case_matters else plain
    text = next(i for i, column in enumerate(columns) if column.dtype == object)
    spellings: dict[str, object] = {}
    for column, labels in zip(columns, vocabularies):
        if column.dtype == object:
            spellings = {key(label): label for label in labels} | spellings
    for file, column, (codes, _), labels in zip(files, columns, coded, vocabularies):
        if column.dtype != object and labels and not any(key(label) in spellings for label in labels):
            raise ValueError(
                f"{file.path} holds numbers ({listing(labels, 3)}), but {files[text].path} holds labels "
                f"({listing(vocabularies[text], 3)}). Save the same kind of prediction in every file."
            )
        file.predictions[position] = np.array([*(spellings.get(key(x), str(x)) for x in labels), None], object)[codes]


def _agreed(role: str, files: list[_File], has_ids: bool) -> pd.Series | None:
    """The truth or the folds, which the files that have them must agree on."""
    columns = {file.path: file.row_metadata[role] for file in files if role in file.row_metadata}
    if not columns:
        return None
    (first, ours), *others = columns.items()
    for path, theirs in others:
        if (wrong := _differences(ours.to_numpy(), theirs.to_numpy(), role)).any():
            row = int(wrong.argmax())
            where = f"id {listing([ours.index[row]])}" if has_ids else f"position {row + 1}"
            raise ValueError(
                f"{path} and {first} disagree on the {role} ({ours.name!r}) in {count(int(wrong.sum()), 'row')}, first "
                f"at {where}: {listing([theirs.iloc[row], ours.iloc[row]])}. Check that they describe the same rows"
                + (", or pass folds=False if the members were split differently." if role == "folds" else ".")
            )
    return ours


def _differences(ours: np.ndarray, theirs: np.ndarray, role: str) -> np.ndarray:
    both = ~pd.isna(ours) & ~pd.isna(theirs)
    wrong = np.zeros(len(ours), bool)
    ours, theirs = ours[both], theirs[both]
    if role == "folds":  # how they are numbered is of no account
        wrong[both] = pd.factorize(ours)[0] != pd.factorize(theirs)[0]
    elif ours.dtype.kind + theirs.dtype.kind == "ff":  # one may have been saved in single precision
        wrong[both] = abs(ours - theirs) > np.minimum(1e-6 * abs(ours), 1e-3 * ours.std())
    else:
        wrong[both] = ours != theirs
    return wrong
