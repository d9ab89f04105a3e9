"""Line up the rows of several files by their ids."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemblekit.pool.files.cells import bad_cell, exact_integers
from ensemblekit.pool.files.sheets import Sheet, as_text, is_blank
from ensemblekit.wording import count, listing

Order = np.ndarray | None  # for each row of the first file, its position in another or -1; None if they agree


@dataclass(frozen=True, eq=False)
class Keys:
    """The id columns of one file: integers where that changes no spelling, otherwise text."""

    path: Path
    columns: dict[str, pa.Array]
    n_rows: int

    @classmethod
    def of(cls, sheet: Sheet, ids: list[str]) -> "Keys":
        columns = {}
        for name in ids:
            if (blank := is_blank(sheet.columns[name])).any():
                raise bad_cell(sheet, name, blank, "is an empty id. Fill it in, or delete the row.")
            text = _id_text(sheet.columns[name])
            integers = exact_integers(text)
            columns[name] = text if integers is None else integers
        return cls(sheet.path, columns, len(sheet.rows))

    def index(self) -> pd.Index:
        levels = [pd.Index(cells.to_pandas(), name=name.strip() or None) for name, cells in self.columns.items()]
        if not levels:
            return pd.RangeIndex(self.n_rows)
        return levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)

    def text(self) -> pa.Array:
        return pc.binary_join_element_wise(*(cells.cast(pa.string()) for cells in self.columns.values()), "\x1f")

    def show(self, rows: np.ndarray) -> str:
        return listing(key.replace("\x1f", ", ") for key in self.text().take(rows[:6]).to_pylist())


def row_orders(files: list[Keys], allow_absent: bool = False) -> list[Order]:
    """How to bring each file into the order of the first."""
    first = files[0]
    for other in files:
        if len(other.columns) != len(first.columns):
            raise ValueError(
                f"{first.path} has {_described(first)}, but {other.path} has {_described(other)}. Give every file the "
                "same id, or pass id=False if their rows are in the same order."
            )
        if not first.columns and other.n_rows != first.n_rows:
            raise ValueError(
                f"{first.path} has {count(first.n_rows, 'row')}, but {other.path} has {other.n_rows:,}. With no id, "
                "rows are matched by position, so the lengths must agree."
            )
    if not first.columns:
        return [None] * len(files)
    all_integers = all([cells.type for cells in file.columns.values()] == [pa.int64()] for file in files)
    keys = [next(iter(file.columns.values())) if all_integers else file.text() for file in files]
    unlike = [i for i, key in enumerate(keys) if i == 0 or not key.equals(keys[0])]
    # One hash table serves every file. It numbers ids as they appear, so the first file's are 0, 1, 2, ...
    coded = pa.chunked_array([keys[i] for i in unlike]).dictionary_encode()
    orders = {
        i: _order(files[i], first, part.indices.to_numpy(), allow_absent) for i, part in zip(unlike, coded.chunks)
    }
    return [orders.get(i) if i else None for i in range(len(files))]


def positions_among(wanted: Keys, table: Keys) -> np.ndarray:
    """Where each wanted row stands in a table, which may have others too."""
    order = row_orders([table, wanted], allow_absent=True)[1]
    return np.arange(table.n_rows) if order is None else np.argsort(order)[table.n_rows - wanted.n_rows :]


def reorder(values: np.ndarray, order: Order) -> np.ndarray:
    """The values in the first file's order, with gaps where it has rows that they lack."""
    if order is None:
        return values
    if len(values) == len(order):
        return values.take(order)
    return np.append(values, [None if values.dtype == object else np.nan]).take(order)  # type: ignore[arg-type]


def _order(file: Keys, first: Keys, codes: np.ndarray, allow_absent: bool) -> np.ndarray:
    order = np.full(max(first.n_rows, codes.max() + 1), -1, np.int32)
    order[codes] = np.arange(len(codes))
    if np.count_nonzero(order >= 0) < len(codes):
        repeated = order[np.bincount(codes, minlength=len(order)) > 1]
        raise ValueError(
            f"{file.path} repeats {count(len(repeated), 'id')} in {listing(file.columns)}: {file.show(repeated)}. "
            "Drop the repeats, name all the key's columns with id=, or pass id=False to match rows by position."
        )
    missing, extra = np.flatnonzero(order[: first.n_rows] < 0), np.flatnonzero(codes >= first.n_rows)
    faults = [f"lacks {count(len(missing), 'id')} of {first.path} ({first.show(missing)})"] if len(missing) else []
    if len(extra):
        faults.append(f"has {count(len(extra), 'id')} missing from {first.path} ({file.show(extra)})")
        raise ValueError(f"{file.path} {' and '.join(faults)}. Give every file the same ids, spelled alike.")
    if faults and not allow_absent:
        raise ValueError(f"{file.path} {faults[0]}. Add them, or pass allow_absent=True to blend the files present.")
    return order[: first.n_rows]


def _described(keys: Keys) -> str:
    return f"the id {listing(keys.columns)}" if keys.columns else "no id"


def _id_text(cells: pa.Array) -> pa.Array:
    """Typed ids as pandas would write them in a CSV file, so that the two formats can be joined."""
    return pa.array(cells.to_pandas().astype(str), pa.string()) if pa.types.is_temporal(cells.type) else as_text(cells)
