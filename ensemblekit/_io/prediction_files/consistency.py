"""Check the values of several prediction files against each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemblekit._io.prediction_files.column_roles import unclear_roles_error
from ensemblekit._io.prediction_files.file_table import FileTable, normalize_name
from ensemblekit._utils.messages import count, listing

TEXT_ADVICE = "Name the predictions with columns=, and with id= any column that helps to identify a row."


@dataclass(frozen=True, eq=False)
class FileValues:
    """What is kept of a file once it is read: its values, in the first file's order."""

    path: Path
    predictions: list[np.ndarray]
    column_names: list[str]  # of the predictions
    header: list[str]
    row_metadata: dict[str, pd.Series]  # the truth and the folds, unless it lacks them or repeats the first file's


def sum_to_one(columns: list[np.ndarray]) -> bool:
    """Whether these are class probabilities, perhaps rounded to two decimals."""
    if len(columns) < 2 or any(column.dtype == object or (column < 0).any() for column in columns):
        return False
    tolerance = min(0.0051 * len(columns), 0.05)
    return not (np.abs(sum(columns, np.zeros(1)) - 1) > tolerance).any()  # a row with NaN passes


def check_only_predictions(first: FileTable, names: list[str], files: list[FileValues]) -> None:
    """Refuse an id, a truth or folds among the prediction columns: text beside numbers, or the same in all files."""
    columns = {name: [file.predictions[position] for file in files] for position, name in enumerate(names)}
    text = [name for name in names if columns[name][0].dtype == object]
    if 0 < len(text) < len(names):
        raise unclear_roles_error(first, f"{listing(text)} holds text, and the others numbers", TEXT_ADVICE)
    shared = [name for name in names if _same_in_all_files(columns[name])]
    suspects = [name for name in shared if not _is_constant(columns[name][0])]
    if suspects and len(shared) < len(names) and not all(sum_to_one(file.predictions) for file in files):
        reason = f"{listing(suspects)} is the same in every file, as an id, a truth or a fold would be"
        raise unclear_roles_error(first, reason)


def _is_constant(column: np.ndarray) -> bool:
    return bool((column == column[0]).all())


def _same_in_all_files(columns: list[np.ndarray]) -> bool:
    return all(_same_cells(columns[0], column) for column in columns[1:])


def _same_cells(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two columns hold the same text, or the same numbers in any order."""
    if a.dtype == object or b.dtype == object:
        return np.array_equal(a, b)
    return np.array_equal(np.sort(a), np.sort(b), equal_nan=True)


def unify_labels(files: list[FileValues], position: int) -> None:
    """Give each label the spelling of the first file that has it, in place, so that 'Cat' and 'cat' vote together."""
    text_files = [file for file in files if file.predictions[position].dtype == object]
    if not text_files:
        return
    codes = {}
    labels = {}
    for file in files:
        codes[file], labels[file] = _factorize(file.predictions[position])
    case_matters = any(len(set(map(normalize_name, distinct))) < len(distinct) for distinct in labels.values())
    key = str if case_matters else normalize_name
    spellings: dict[str, object] = {}
    for file in reversed(text_files):
        spellings |= {key(label): label for label in labels[file]}

    for file in files:
        if file not in text_files and labels[file] and not any(key(label) in spellings for label in labels[file]):
            raise ValueError(
                f"{file.path} holds numbers ({listing(labels[file], 3)}), but {text_files[0].path} holds labels "
                f"({listing(labels[text_files[0]], 3)}). Save the same kind of prediction in every file."
            )
        respelled = [spellings.get(key(label), str(label)) for label in labels[file]]
        file.predictions[position] = np.array([*respelled, None], object)[codes[file]]  # the code -1 picks None


def _factorize(column: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Codes and distinct labels. Integer labels that a missing value has turned into floats are integers again."""
    codes, distinct = pd.factorize(column)
    return codes, [int(label) if isinstance(label, float) and label % 1 == 0 else label for label in distinct.tolist()]


def agreed_column(role: str, files: list[FileValues], has_ids: bool) -> pd.Series | None:
    """The truth or the folds. All files that have the column must agree on it."""
    columns = {file.path: file.row_metadata[role] for file in files if role in file.row_metadata}
    if not columns:
        return None
    (first_path, first), *others = columns.items()
    for path, other in others:
        differs = _differences(first.to_numpy(), other.to_numpy(), role)
        if not differs.any():
            continue
        visibly = differs & (first.to_numpy() != other.to_numpy())  # folds may be numbered in other ways
        row = int((visibly if visibly.any() else differs).argmax())
        where = f"id {listing([first.index[row]])}" if has_ids else f"position {row + 1}"
        advice = "Check that they describe the same rows"
        if role == "folds":
            advice += ", or pass folds=False if the members were split differently"
        raise ValueError(
            f"{path} and {first_path} disagree on the {role} ({first.name!r}) in {count(int(differs.sum()), 'row')}, "
            f"first at {where}: {listing([other.iloc[row], first.iloc[row]])}. {advice}."
        )
    return first


def _differences(first: np.ndarray, other: np.ndarray, role: str) -> np.ndarray:
    """The rows on which both columns have a value, and the values differ."""
    in_both = ~pd.isna(first) & ~pd.isna(other)
    differs = np.zeros(len(first), bool)
    first = first[in_both]
    other = other[in_both]
    if role == "folds":  # how they are numbered does not matter
        differs[in_both] = _outside_matched_folds(first, other)
    elif first.dtype.kind == other.dtype.kind == "f":  # one may have been saved in single precision
        tolerance = np.minimum(1e-6 * abs(first), 1e-3 * first.std())
        differs[in_both] = abs(first - other) > tolerance
    else:
        differs[in_both] = first != other
    return differs


def _outside_matched_folds(first: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Match the folds one to one, those that share most rows first, and mark the rows in no matched pair."""
    pairs = pd.MultiIndex.from_arrays([first, other], names=["first", "other"])
    by_size = pairs.to_frame(index=False).value_counts().index.to_frame(index=False)
    matched = by_size.drop_duplicates("first").drop_duplicates("other")
    return ~pairs.isin(pd.MultiIndex.from_frame(matched))
