"""Align the rows of two files by their ids, which are compared as text."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemblekit._io.prediction_files.cells import all_match, cell_error, exact_integers, matches
from ensemblekit._io.prediction_files.file_table import FileTable, as_text, is_blank, is_visible_ascii
from ensemblekit._utils.messages import count, listing

Order = np.ndarray | None  # for each row of the first file, its position in another or -1; None if they agree
_SEPARATOR = "\x1f"  # joins the parts of an id that has several columns
_SUMMARY = r"(?i)^((grand )?totals?|sum|average|mean):?$"  # a spreadsheet's last row, below numbered ones


@dataclass(frozen=True, eq=False)
class Ids:
    """The id columns of one file, as text. With none, its rows are matched by position."""

    path: Path
    columns: dict[str, pa.Array]
    n_rows: int

    @classmethod
    def of(cls, table: FileTable, names: list[str]) -> "Ids":
        for name in names:
            _check_id_column(table, name)
        return cls(table.path, {name: _id_text(table.columns[name]) for name in names}, table.n_rows)

    def index(self) -> pd.Index:
        """Integers where that changes no spelling, and otherwise text."""
        levels = []
        for name, text in self.columns.items():
            values = exact_integers(text)
            if values is None:
                values = text
            levels.append(pd.Index(values.to_pandas(), name=name.strip() or None))
        if not levels:
            return pd.RangeIndex(self.n_rows)
        if len(levels) == 1:
            return levels[0]
        return pd.MultiIndex.from_arrays(levels)

    @cached_property
    def text(self) -> pa.Array:
        """One string for each row."""
        text, *others = self.columns.values()
        if others:
            text = pc.binary_join_element_wise(text, *others, _SEPARATOR)
        if is_visible_ascii(text) or pc.all(pc.string_is_ascii(text)).as_py():
            return text
        return pa.array([normalize("NFC", key) for key in text.to_pylist()])  # macOS spells é as two characters

    def listing(self, rows: np.ndarray) -> str:
        """The ids of the first few of these rows, for a message."""
        return listing(key.replace(_SEPARATOR, ", ") for key in self.text.take(rows[:6]).to_pylist())

    def check_unique(self) -> None:
        if not self.columns or len(pc.unique(self.text)) == self.n_rows:
            return
        codes = self.text.dictionary_encode().indices.to_numpy()
        _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
        repeated = first_rows[counts > 1]
        raise ValueError(
            f"{self.path} repeats {count(len(repeated), 'id')} in {listing(self.columns)}: {self.listing(repeated)}. "
            "Drop the repeats, name all the key's columns with id=, or pass id=False to match rows by position."
        )

    def order_of(self, first: "Ids", allow_absent: bool = False) -> Order:
        """How to bring this file into the order of the first, whose ids are distinct."""
        self._check_comparable(first)
        if not self.columns or self.text.equals(first.text):
            return None
        order = self._order_by_sorting(first)
        if order is not None:
            return order
        order = first._join(self)
        missing = np.flatnonzero(order < 0)
        if self.n_rows > first.n_rows - len(missing):  # some rows are not matched
            self.check_unique()
            extra = np.setdiff1d(np.arange(self.n_rows), order)
            problem = f"has {count(len(extra), 'id')} missing from {first.path} ({self.listing(extra)})"
            if len(missing):
                problem = f"{first._describe_missing(missing)} and {problem}"
            advice = "Give one file all the ids" if allow_absent else "Give every file the same ids"
            raise ValueError(f"{self.path} {problem}. {advice}, spelled alike.")
        if len(missing) and not allow_absent:
            raise ValueError(
                f"{self.path} {first._describe_missing(missing)}. Add them, or pass allow_absent=True to blend the "
                "files present."
            )
        return order

    def positions_in(self, other: "Ids") -> np.ndarray:
        """The position of each row in another file, which may have more rows."""
        other._check_comparable(self)
        if not self.columns:
            return np.arange(self.n_rows)
        other.check_unique()
        positions = self._join(other)
        missing = np.flatnonzero(positions < 0)
        if len(missing):
            raise ValueError(f"{other.path} {self._describe_missing(missing)}. Give it every row.")
        return positions

    def _join(self, other: "Ids") -> np.ndarray:
        """The position of each id in the other file, or -1."""
        return pc.index_in(self.text, other.text).fill_null(-1).to_numpy()

    def _order_by_sorting(self, first: "Ids") -> np.ndarray | None:
        """The order if both files have the same integer ids, or else None. Sorting is much faster than `_join`."""
        if first._sorted_integers is None or self._sorted_integers is None:
            return None
        first_ids, first_rows = first._sorted_integers
        ids, rows = self._sorted_integers
        if not np.array_equal(ids, first_ids):
            return None
        order = np.empty_like(rows)
        order[first_rows] = rows
        return order

    @cached_property
    def _sorted_integers(self) -> tuple[np.ndarray, np.ndarray] | None:
        """If the ids are integers: the ids in increasing order, and the row of each."""
        integers = exact_integers(self.text)
        if integers is None:
            return None
        ids = integers.to_numpy()
        rows = np.argsort(ids)
        return ids.take(rows), rows

    def _describe_missing(self, rows: np.ndarray) -> str:
        """What to say of another file that lacks these rows."""
        return f"lacks {count(len(rows), 'id')} of {self.path} ({self.listing(rows)})"

    def _describe_columns(self) -> str:
        if not self.columns:
            return "no id"
        return f"the id {listing(self.columns)}"

    def _check_comparable(self, first: "Ids") -> None:
        if len(self.columns) != len(first.columns):
            raise ValueError(
                f"{first.path} has {first._describe_columns()}, but {self.path} has {self._describe_columns()}. Give "
                "every file the same id, list each file's in id=, or pass id=False if their rows are in the same order."
            )
        if not self.columns and self.n_rows != first.n_rows:
            raise ValueError(
                f"{first.path} has {count(first.n_rows, 'row')}, but {self.path} has {self.n_rows:,}. With no id, "
                "rows are matched by position, so the lengths must agree."
            )


def reorder(values: np.ndarray, order: Order) -> np.ndarray:
    """The values in the first file's order, with missing values on the rows that they lack."""
    if order is None:
        return values
    if len(values) < len(order):
        missing = None if values.dtype == object else np.nan
        values = np.append(values, np.array([missing]))  # the position -1 picks it
    return values.take(order)


def _check_id_column(table: FileTable, name: str) -> None:
    cells = table.columns[name]
    blank = is_blank(cells)
    if blank.any():
        raise cell_error(table, name, blank, "is no id. Fill it in, or delete the row.")
    ends_in_summary = len(cells) > 1 and matches(as_text(cells[-1:]), _SUMMARY)[0]
    if ends_in_summary and all_match(as_text(cells[:-1]), r"^\d+$"):
        is_last = table.row_numbers == table.row_numbers[-1]
        raise cell_error(table, name, is_last, "seems to sum up the rows. Delete that row.")


def _id_text(cells: pa.Array) -> pa.Array:
    """Ids spelled alike whether they were saved as text, dates, integers or the floats that pandas makes of those."""
    if pa.types.is_temporal(cells.type):
        return pa.array(cells.to_pandas().astype(str), pa.string())
    text = as_text(cells)
    if all_match(text, r"^-?\d+\.0$"):
        return pc.utf8_slice_codeunits(text, 0, -2)
    return text
