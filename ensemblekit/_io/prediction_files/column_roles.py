"""Which columns of a file are the id, the truth, the folds and the predictions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from ensemblekit._io.prediction_files.cells import NUMBER, matches
from ensemblekit._io.prediction_files.file_table import Sheet, as_text, is_blank, plain
from ensemblekit._utils.messages import listing, unknown

Names = str | Sequence[str]

_ROW_NUMBER = re.compile(r"|unnamed: 0(\.\d+)?|index|level_0|__index_level_\d+__", re.IGNORECASE)
_ID = re.compile(r"(?i:(.*[ _.-])?(id|idx|uuid|key)|id[ _.-].*|\.?row)|.*[a-z](Id|ID)")
_FOLD = re.compile(r"(k|cv|test|val)?[ _.-]?folds?[ _.-]?(id|idx|no|num|number|index)?")
_REMARKS = re.compile(r"remarks?|notes?|comments?")
_TRUTH = re.compile(r"(.+[ _.-])?(true|truth|actual|observed)|(true|actual|observed)[ _.-].+|ytrue|y_(test|val|obs)|gt")


@dataclass(frozen=True)
class Request:
    """The columns that the user named. With `optional`, a file may lack all but the id, as a test set does."""

    id: Names | Literal[False] | None = None
    columns: Names | None = None
    truth: str | None = None
    folds: str | Literal[False] | None = None
    optional: bool = False


@dataclass(frozen=True)
class Roles:
    """Column names as the file spells them."""

    ids: list[str]
    truth: str | None
    folds: str | None
    predictions: list[str]


def as_names(names: Names | None) -> list[str]:
    return [] if names is None else [str(name) for name in np.atleast_1d(np.asarray(names, object))]


def assign_roles(sheet: Sheet, request: Request, first: Roles | None = None) -> tuple[Sheet, Roles]:
    """The roles of the columns, and the sheet without its blank rows. Later files follow the `first` if they can."""
    wanted = as_names(request.columns)
    if request.optional and not all(sheet.find(name) is not None for name in wanted):
        wanted = []
    chosen = [_require(sheet, name) for name in wanted]
    truth = sheet.find(request.truth) if request.truth else None
    folds = sheet.find(request.folds) if request.folds else None
    ids = [_require(sheet, name) for name in as_names(request.id)] if request.id not in (None, False) else None
    if not request.optional and (clash := [name for name in chosen if name in (truth, folds, *(ids or []))]):
        raise ValueError(f"{listing(clash)} cannot be a prediction as well as the id, the truth or the folds.")

    free = [name for name in sheet.columns if name not in (truth, folds, *chosen, *(ids or []))]
    fold_like = [name for name in free if _FOLD.fullmatch(plain(name))]
    if request.folds is None and len(fold_like) == 1:
        folds = fold_like[0]
    numbering = [name for name in free if _ROW_NUMBER.fullmatch(name.strip())]
    free = [name for name in free if name not in fold_like + numbering]
    stand_in = request.optional and truth is not None  # submissions often name the prediction after the target
    if ids is None:
        # The last free column is kept for the predictions, unless they are known or it can only be the id.
        last_is_free = bool(chosen or stand_in) or [plain(name) for name in free] == ["id"]
        ids = _guess_ids(sheet, free if last_is_free or len(free) > 1 else [], numbering, first, last_is_free)
    left = [name for name in free if name not in ids]
    predictions = chosen or [name for name in left if not _holds_remarks(sheet, name)] or left
    if stand_in and truth is not None and predictions in ([], [truth]):
        predictions, truth = [truth], None
    if not predictions:
        taken = f", as {truth!r} is named as the truth" if truth else ""
        raise ValueError(f"{sheet.path} has no column left for predictions among {listing(sheet.columns, 20)}{taken}.")
    suspects = [name for name in predictions if _TRUTH.fullmatch(plain(name))]
    if suspects and not chosen and not any("false" in plain(name) for name in predictions):  # True may be a class
        if request.truth:
            _require(sheet, request.truth)
        raise unclear(sheet, f"{suspects[0]!r} looks like the truth")
    if request.id is False:
        ids = []
    sheet = _without_blank_rows(sheet, only_last=len(predictions) == len(sheet.columns))
    if request.id in (None, False) and not chosen:
        _require_header(sheet)
    return sheet, Roles(ids, truth, folds, predictions)


def _holds_remarks(sheet: Sheet, name: str) -> bool:
    """A class or a target may have such a heading too, but then there are numbers below it."""
    return bool(_REMARKS.fullmatch(plain(name))) and not matches(as_text(sheet.columns[name]), NUMBER).any()


def unclear(sheet: Sheet, reason: str) -> ValueError:
    return ValueError(
        f"{sheet.path} has the columns {listing(sheet.columns, 20)}, and it is unclear which is which: {reason}. "
        "Name the predictions with columns=, or the other columns with id=, truth= and folds=."
    )


def _require(sheet: Sheet, name: str) -> str:
    if (found := sheet.find(name)) is None:
        raise ValueError(f"{sheet.path}: {unknown('column', name, sheet.columns)}")
    return found


def _guess_ids(
    sheet: Sheet, spare: list[str], numbering: list[str], first: Roles | None, last_is_free: bool
) -> list[str]:
    """A real key wins over pandas' row numbers, which start afresh whenever the index is reset."""
    found = [sheet.find(name) for name in first.ids] if first and sheet.named else []
    if found and all(name in spare for name in found):
        return [str(name) for name in found]
    if stored := [name for name in sheet.index if name in spare]:
        return stored
    if named := [name for name in spare if _ID.fullmatch(name.strip())]:
        return named if last_is_free or named != spare else named[:-1]
    for name in [] if sheet.path.suffix == ".npy" else spare:
        text = as_text(sheet.columns[name][:1000])
        sample = pc.filter(text, ~is_blank(text))
        numbers, distinct = matches(sample, NUMBER), 0 < len(sample) == len(pc.unique(sample))
        if name == spare[0]:
            fractions = (
                2 * np.count_nonzero(numbers) > len(sample) and matches(pc.filter(sample, numbers), r"[.,]|[eE]-").any()
            )
            key_like = not fractions and (distinct or not numbering)
        else:
            key_like = distinct and not numbers.any() and not numbering
        if key_like and not _TRUTH.fullmatch(plain(name)):
            return [name]
    return numbering[-1:]  # each trip through pandas puts new row numbers in front


def _without_blank_rows(sheet: Sheet, only_last: bool) -> Sheet:
    """Where a file holds predictions alone, a blank row is a missing one: dropping it would shift the rest."""
    if sheet.delimiter:
        filled = sheet.filled()
        sheet = sheet.keep(np.maximum.accumulate(filled[::-1])[::-1] if only_last and not filled.all() else filled)
    if not len(sheet.rows):
        raise ValueError(f"{sheet.path} has a header but no rows.")
    return sheet


def _require_header(sheet: Sheet) -> None:
    """Refuse a first row that may be data, as taking it for a header would lose it."""
    names = [name.strip() for name in sheet.columns]
    if not sheet.delimiter or not sheet.named or any(_ID.fullmatch(n) or _ROW_NUMBER.fullmatch(n) for n in names):
        return
    below = as_text(list(sheet.columns.values())[-1][:1000])
    if re.match(NUMBER, names[-1]):  # 0, 1, 2 above fractions are classes
        like_data = not names[-1].isdigit() or bool(matches(below, r"^-?\d*$").all())
    else:
        like_data = names[-1] in below.to_pylist()
    if like_data:
        raise ValueError(
            f"{sheet.path} seems to have no header: {listing(names)} look like the rows below. Add a line of column "
            "names, or, if these are names, give them with id= or columns=."
        )
