"""Several prediction files, checked against each other and lined up with the first."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ensemblekit.pool.files.cells import bad_cell, read_values
from ensemblekit.pool.files.joining import Keys, Order, reorder, row_orders
from ensemblekit.pool.files.naming import match_columns
from ensemblekit.pool.files.roles import Request, Roles, assign_roles, unclear
from ensemblekit.pool.files.sheets import Sheet, plain, read_sheet
from ensemblekit.wording import count, listing, unknown

READERS = 4  # files held as text at once


@dataclass(frozen=True, eq=False)
class Collection:
    """Each member's prediction columns, with rows and columns in the order of the first file, which is `sheet`."""

    paths: dict[str, Path]
    sheet: Sheet
    roles: Roles
    index: pd.Index
    members: dict[str, list[np.ndarray]]
    truth: pd.Series | None
    folds: pd.Series | None

    def without_truth(self) -> "Collection":
        """For rows that are only predicted: a combiner must not learn from their answers."""
        return replace(self, truth=None, folds=None)


@dataclass(frozen=True, eq=False)
class _File:
    """What is kept of a file once its text is read."""

    keys: Keys
    roles: Roles
    named: bool
    values: dict[str, np.ndarray]

    def shape(self) -> str:
        names = self.roles.predictions
        if self.named:
            return f"{count(len(names), 'prediction column')} ({listing(names, 10)})"
        return f"shape {(self.keys.n_rows, len(names)) if len(names) > 1 else (self.keys.n_rows,)}"


def collect(paths: dict[str, Path], request: Request, allow_absent: bool = False, labels: bool = False) -> Collection:
    """Read and join the files. With `labels`, cells that are not numbers are class labels and never mistakes."""
    first_path, *other_paths = paths.values()
    sheet, roles = assign_roles(read_sheet(first_path), request)

    def parse(path: Path) -> _File:
        own = (sheet, roles) if path == first_path else assign_roles(read_sheet(path), request, roles)
        return _parse(*own, allow_absent, labels)

    with ThreadPoolExecutor(READERS) as readers:
        files = list(readers.map(parse, [first_path, *other_paths]))
    names = [_prediction_names(file, files[0]) for file in files]
    orders = row_orders([file.keys for file in files], allow_absent)
    index = files[0].keys.index()
    members = {
        member: [reorder(file.values.pop(name), order) for name in own]
        for member, file, own, order in zip(paths, files, names, orders)
    }
    if len(roles.predictions) > 1 and request.columns is None:
        _refuse_bystanders(sheet, roles, list(members.values()))
    for position in range(len(roles.predictions)):
        _spell_alike(members, position, paths)
    truth, folds = (_agreed(role, files, orders, index) for role in ("truth", "folds"))
    for name, found in ((request.truth, truth), (request.folds, folds)):
        if name and found is None and not request.optional:
            raise ValueError(f"{first_path}: {unknown('column', name, sheet.columns)}")
    return Collection(paths, sheet, roles, index, members, truth, folds)


def _parse(sheet: Sheet, roles: Roles, allow_absent: bool, labels: bool) -> _File:
    keys, values = Keys.of(sheet, roles.ids), {}
    for name in (*roles.predictions, roles.truth, roles.folds):
        if name is not None:
            values[name] = read_values(sheet, name, labels or name == roles.folds)
            predicted = name in roles.predictions
            if not (predicted and allow_absent) and (gaps := pd.isna(values[name])).any():
                way_out = "or pass allow_absent=True to blend the files present" if predicted else "or delete the row"
                whose = f" for id {keys.show(gaps.argmax(keepdims=True))}" if roles.ids else ""
                raise bad_cell(sheet, name, gaps, f"is an empty cell{whose}. Fill it in, {way_out}.")
    return _File(keys, roles, sheet.named, values)


def _prediction_names(file: _File, first: _File) -> list[str]:
    """This file's names for the first file's prediction columns."""
    ours, theirs = file.roles.predictions, first.roles.predictions
    if len(ours) == len(theirs):
        if len(ours) == 1 or ours == theirs or not (file.named and first.named):
            return ours
        if None not in (positions := match_columns(ours, theirs)):
            return [ours[positions.index(position)] for position in range(len(theirs))]
    raise ValueError(
        f"{file.keys.path} has {file.shape()}, but {first.keys.path} has {first.shape()}. Give every file the same "
        "classes or targets, or pick the predictions with columns=. If columns are repeats, average them first."
    )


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


def _spell_alike(members: dict[str, list[np.ndarray]], position: int, paths: dict[str, Path]) -> None:
    """Give each label the spelling of the first file that has it, so that 'Cat' and 'cat' vote together."""
    columns = [own[position] for own in members.values()]
    if all(column.dtype != object for column in columns):
        return
    coded = [pd.factorize(column) for column in columns]
    vocabularies = [distinct.tolist() for _, distinct in coded]
    case_matters = any(len({plain(label) for label in labels}) < len(labels) for labels in vocabularies)
    key = str if case_matters else plain
    text = next(i for i, column in enumerate(columns) if column.dtype == object)
    spellings: dict[str, object] = {}
    for column, labels in zip(columns, vocabularies):
        if column.dtype == object:
            spellings = {key(label): label for label in labels} | spellings
    for member, column, (codes, _), labels in zip(members, columns, coded, vocabularies):
        if column.dtype != object and labels and not any(key(label) in spellings for label in labels):
            raise ValueError(
                f"{paths[member]} holds numbers ({listing(labels, 3)}), but {list(paths.values())[text]} holds labels "
                f"({listing(vocabularies[text], 3)}). Save the same kind of prediction in every file."
            )
        members[member][position] = np.array([*(spellings.get(key(x), str(x)) for x in labels), None], object)[codes]


def _agreed(role: str, files: list[_File], orders: list[Order], index: pd.Index) -> pd.Series | None:
    """The truth or the folds, which the files that have them must agree on."""
    having = [(file, getattr(file.roles, role), order) for file, order in zip(files, orders)]
    columns = [(file, name, reorder(file.values[name], order)) for file, name, order in having if name is not None]
    if not columns:
        return None
    (first, name, ours), *others = columns
    for file, _, theirs in others:
        if (wrong := _differences(ours, theirs, role)).any():
            row = wrong.argmax()
            where = f"id {listing([index[row]])}" if files[0].keys.columns else f"position {row + 1}"
            raise ValueError(
                f"{file.keys.path} and {first.keys.path} disagree on the {role} ({name!r}) in "
                f"{count(int(wrong.sum()), 'row')}, first at {where}: "
                f"{listing([theirs[row], ours[row]])}. Check that they describe the same rows"
                + (", or pass folds=False if the members were split differently." if role == "folds" else ".")
            )
    return pd.Series(ours, index, name=name.strip())


def _differences(ours: np.ndarray, theirs: np.ndarray, role: str) -> np.ndarray:
    both = ~pd.isna(ours) & ~pd.isna(theirs)
    wrong = np.zeros(len(ours), bool)
    ours, theirs = ours[both], theirs[both]
    if role == "folds":  # how they are numbered is of no account
        wrong[both] = pd.factorize(ours)[0] != pd.factorize(theirs)[0]
    elif ours.dtype.kind + theirs.dtype.kind == "ff":  # one may have been saved in single precision
        wrong[both] = np.abs(ours - theirs) > np.minimum(1e-6 * np.abs(ours), 1e-3 * ours.std())
    else:
        wrong[both] = ours != theirs
    return wrong
