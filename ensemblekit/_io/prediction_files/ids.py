"""Line up the rows of two files by their ids, which are compared as text."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemblekit._io.prediction_files.cells import all_match, bad_cell, exact_integers, matches
from ensemblekit._io.prediction_files.file_table import Sheet, as_text, is_blank, is_visible_ascii
from ensemblekit._utils.messages import count, listing

Order = np.ndarray | None  # for each row of the first file, its position in another or -1; None if they agree
_BETWEEN = "\x1f"  # joins the columns of a key
_SUMMARY = r"(?i)^((grand )?totals?|sum|average|mean):?$"  # as a spreadsheet's last row, below numbered ones
_MULTIPLIERS = np.random.default_rng(0).integers(2**64, size=16, dtype=np.uint64) | 1  # for ids of up to 128 bytes


@dataclass(frozen=True, eq=False)
class Keys:
    """The id columns of one file, as text. With none, its rows are matched by position."""

    path: Path
    columns: dict[str, pa.Array]
    n_rows: int

    @classmethod
    def of(cls, sheet: Sheet, ids: list[str]) -> "Keys":
        for name in ids:
            if (blank := is_blank(sheet.columns[name])).any():
                raise bad_cell(sheet, name, blank, "is no id. Fill it in, or delete the row.")
            cells = sheet.columns[name]
            if (
                matches(as_text(cells[-1:]), _SUMMARY)[0]
                and len(cells) > 1
                and all_match(as_text(cells[:-1]), r"^\d+$")
            ):
                raise bad_cell(sheet, name, sheet.rows == sheet.rows[-1], "seems to sum up the rows. Delete that row.")
        return cls(sheet.path, {name: _id_text(sheet.columns[name]) for name in ids}, len(sheet.rows))

    def index(self) -> pd.Index:
        """Integers where that changes no spelling, and otherwise text."""
        levels = [
            pd.Index((exact_integers(text) or text).to_pandas(), name=name.strip() or None)
            for name, text in self.columns.items()
        ]
        if not levels:
            return pd.RangeIndex(self.n_rows)
        return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)

    @cached_property
    def text(self) -> pa.Array:
        columns = list(self.columns.values())
        text = columns[0] if len(columns) == 1 else pc.binary_join_element_wise(*columns, _BETWEEN)
        if is_visible_ascii(text) or pc.all(pc.string_is_ascii(text)).as_py():
            return text
        return pa.array([normalize("NFC", key) for key in text.to_pylist()])  # macOS spells é as two characters

    def show(self, rows: np.ndarray) -> str:
        return listing(key.replace(_BETWEEN, ", ") for key in self.text.take(rows[:6]).to_pylist())

    def require_distinct(self) -> None:
        if not self.columns or np.diff(np.sort(_hashes(self.text))).all():
            return
        codes = self.text.dictionary_encode().indices.to_numpy()
        if len(repeated := np.unique(codes, return_index=True)[1][np.bincount(codes) > 1]):
            raise ValueError(
                f"{self.path} repeats {count(len(repeated), 'id')} in {listing(self.columns)}: {self.show(repeated)}. "
                "Drop the repeats, name all the key's columns with id=, or pass id=False to match rows by position."
            )

    def order_of(self, first: "Keys", allow_absent: bool = False) -> Order:
        """How to bring this file into the order of the first, whose ids are distinct."""
        self._require_same_kind(first)
        if not self.columns or self.text.equals(first.text):
            return None
        if self.n_rows == first.n_rows and (order := self._shuffle_of(first)) is not None:
            return order
        order = first._positions(self)
        missing, extra = np.flatnonzero(order < 0), np.setdiff1d(np.arange(self.n_rows), order)
        faults = [self._lack(first, missing)] if len(missing) else []
        if len(extra):
            faults.append(f"has {count(len(extra), 'id')} missing from {first.path} ({self.show(extra)})")
            raise ValueError(f"{self.path} {' and '.join(faults)}. Give every file the same ids, spelled alike.")
        if faults and not allow_absent:
            raise ValueError(
                f"{self.path} {faults[0]}. Add them, or pass allow_absent=True to blend the files present."
            )
        return order

    def positions_in(self, table: "Keys") -> np.ndarray:
        """Where each row stands in a table that may have others too."""
        table._require_same_kind(self)
        positions = self._positions(table) if self.columns else np.arange(self.n_rows)
        if len(missing := np.flatnonzero(positions < 0)):
            raise ValueError(f"{table.path} {table._lack(self, missing)}. Give it every row.")
        return positions

    def _shuffle_of(self, first: "Keys") -> Order:
        """The usual case, several times as quick as a join: the same ids in another order. None if it is not that."""
        if first._count is not None and self._count is not None and self._count[0] == first._count[0]:
            places = np.full(self.n_rows, -1, np.int32)
            places[self._count[1]] = np.arange(self.n_rows, dtype=np.int32)
            return places.take(first._count[1]) if places.min() >= 0 else None
        order = np.argsort(_hashes(self.text)).take(first._hash_ranks)
        return order if self.text.take(order).equals(first.text) else None

    @cached_property
    def _count(self) -> tuple[int, np.ndarray] | None:
        """For ids that count the rows, in any order: the lowest, and each one's distance from it."""
        if (integers := exact_integers(self.text)) is None:
            return None
        low, high = (end.as_py() for end in pc.min_max(integers).values())
        return (low, integers.to_numpy() - low) if high - low == self.n_rows - 1 else None

    @cached_property
    def _hash_ranks(self) -> np.ndarray:
        ranks = np.empty(self.n_rows, np.intp)
        ranks[np.argsort(_hashes(self.text))] = np.arange(self.n_rows)
        return ranks

    def _positions(self, other: "Keys") -> np.ndarray:
        other.require_distinct()
        return pc.index_in(self.text, other.text).fill_null(-1).to_numpy()

    def _lack(self, first: "Keys", missing: np.ndarray) -> str:
        return f"lacks {count(len(missing), 'id')} of {first.path} ({first.show(missing)})"

    def _require_same_kind(self, first: "Keys") -> None:
        if len(self.columns) != len(first.columns):
            theirs, ours = (f"the id {listing(keys.columns)}" if keys.columns else "no id" for keys in (first, self))
            raise ValueError(
                f"{first.path} has {theirs}, but {self.path} has {ours}. Give every file the same id, or pass "
                "id=False if their rows are in the same order."
            )
        if not self.columns and self.n_rows != first.n_rows:
            raise ValueError(
                f"{first.path} has {count(first.n_rows, 'row')}, but {self.path} has {self.n_rows:,}. With no id, "
                "rows are matched by position, so the lengths must agree."
            )


def reorder(values: np.ndarray, order: Order) -> np.ndarray:
    """The values in the first file's order, with gaps where it has rows that they lack."""
    if order is None:
        return values
    if len(values) < len(order):
        values = np.append(values, np.array([None if values.dtype == object else np.nan]))
    return values.take(order)


def _hashes(text: pa.Array) -> np.ndarray:
    """A number for each id, the same for equal ids and almost never for others. Very long ids all get 0."""
    n_words = -(-pc.max(pc.binary_length(text)).as_py() // 8)
    if n_words > len(_MULTIPLIERS):
        return np.zeros(len(text), np.uint64)
    padded = pc.ascii_rpad(text, 8 * n_words, "\0")
    words = np.frombuffer(padded.buffers()[2], np.uint64, len(text) * n_words).reshape(-1, n_words)
    # Multiplying carries only upwards, so a word's high bytes are first folded into its low ones.
    return words[:, 0] if n_words == 1 else (words ^ (words >> 32)) @ _MULTIPLIERS[:n_words]


def _id_text(cells: pa.Array) -> pa.Array:
    """Ids spelled alike whether they were saved as text, dates, integers or the floats that pandas makes of those."""
    if pa.types.is_temporal(cells.type):
        return pa.array(cells.to_pandas().astype(str), pa.string())
    text = as_text(cells)
    return pc.utf8_slice_codeunits(text, 0, -2) if all_match(text, r"^-?\d+\.0$") else text
