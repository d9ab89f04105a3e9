"""One CSV, Parquet or NPY file as named columns. CSV cells stay text until their role is known."""

import json
import os
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblekit._io.prediction_files.csv_reader import COMPRESSED, read_delimited
from ensemblekit._utils.messages import listing

PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".npy", *PARQUET, *COMPRESSED)
THREADS = min(os.cpu_count() or 1, 4)  # Arrow works outside Python's lock; each reader holds a file as text


@dataclass(frozen=True, eq=False)
class Sheet:
    """The cells of one file.

    `rows` numbers the rows as the user would: by line in a text file, from 1 in others. Without a header, `named`
    is false and the columns are called "0", "1", ... `index` lists the columns that pandas stored as its index.
    """

    path: Path
    columns: dict[str, pa.Array]
    rows: np.ndarray
    named: bool = True
    delimiter: str = ""
    index: list[str] = field(default_factory=list)

    def find(self, name: object) -> str | None:
        """The column of this name, or else the only one that differs from it in just letter case and spaces."""
        return match(name, list(self.columns))

    def keep(self, wanted: np.ndarray) -> "Sheet":
        if wanted.all():
            return self
        columns = {name: pc.filter(cells, wanted) for name, cells in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[wanted])

    def filled(self) -> np.ndarray:
        """Which rows hold anything."""
        filled = np.zeros(len(self.rows), bool)
        for cells in self.columns.values():
            if not filled.all():
                filled |= ~is_blank(cells)
        return filled


def plain(name: object) -> str:
    """A name or label, whatever its letter case, the space around it and the way its accents are encoded."""
    return normalize("NFC", str(name).strip().casefold())


def match(name: object, names: list[str]) -> str | None:
    if str(name) in names:
        return str(name)
    alike = [other for other in names if plain(other) == plain(name)]
    return alike[0] if len(alike) == 1 else None


def is_visible_ascii(text: pa.Array) -> bool:
    """True only if no cell holds a space or an accent. Seeing that is ten times as quick as mending either."""
    return bool(np.frombuffer(text.buffers()[2] or b"", np.int8).min(initial=127) > ord(" "))


def as_text(cells: pa.Array) -> pa.Array:
    """The cells as text without surrounding space; a missing cell is empty."""
    text = cells.cast(pa.string()).fill_null("")
    return text if is_visible_ascii(text) else pc.utf8_trim_whitespace(text)


def is_blank(cells: pa.Array) -> np.ndarray:
    if pa.types.is_string(cells.type):
        return pc.binary_length(as_text(cells)).to_numpy() == 0
    return cells.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)


def read_sheet(path: Path) -> Sheet:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
    suffix = path.suffix.lower()
    if suffix in (".zip", ".xlsx", ".xls", ".npz", ".xz", ".json", ".pkl", ".feather"):
        raise ValueError(f"{path}: {suffix} files are not read. Unpack it, or save it as CSV, Parquet or NPY.")
    sheet = _read_npy(path) if suffix == ".npy" else _read_parquet(path) if suffix in PARQUET else _read_csv(path)
    if not sheet.columns or not len(sheet.rows):
        raise ValueError(f"{path} has a header but no rows." if sheet.named else f"{path} is empty.")
    return sheet


def _read_npy(path: Path) -> Sheet:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles, and checks the size before reading
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is not a whole NPY array of numbers or plain text: {error}") from error
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufU" or array.shape[1:] > (100_000,):
        raise ValueError(
            f"{path} has shape {array.shape} and type {array.dtype}. Save numbers or text of shape (rows,) or "
            "(rows, classes)."
        )
    table = array[:, None] if array.ndim == 1 else array
    native = array.dtype.newbyteorder("=")
    columns = {str(i): pa.array(np.array(cells, native)) for i, cells in enumerate(table.T)}
    return Sheet(path, columns, np.arange(len(array)) + 1, named=False)


def _read_parquet(path: Path) -> Sheet:
    from pyarrow.parquet import ParquetFile

    try:
        with ParquetFile(path) as file:
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from error
    _refuse_repeats(path, table.column_names)
    columns = {}
    for name, cells in zip(table.column_names, table.columns):
        if pa.types.is_nested(cells.type):
            raise ValueError(f"{path}: column {name!r} holds {cells.type}. Save a column for each class.")
        kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
        columns[name] = cells.cast(pa.string() if pa.types.is_large_string(kind) else kind).combine_chunks()
    index = {}
    for level in json.loads((table.schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", []):
        if isinstance(level, str):
            index["" if level == "__index_level_0__" else level] = columns.pop(level)
        elif level["name"] or (level["start"], level["step"]) != (0, 1):  # a range is stored as its ends alone
            index[str(level["name"] or "")] = pa.array(level["start"] + level["step"] * np.arange(len(table)))
    return Sheet(path, index | columns, np.arange(len(table)) + 1, index=list(index))


def _read_csv(path: Path) -> Sheet:
    header, cells, rows = read_delimited(path)
    names = header.names or [str(i) for i in range(len(cells))]
    # Spreadsheets save empty columns beside a table.
    kept = [(name, column) for name, column in zip(names, cells) if name.strip() or not is_blank(column).all()]
    _refuse_repeats(path, [name.strip() for name, _ in kept])
    return Sheet(path, dict(kept), rows, bool(header.names), header.delimiter)


def _refuse_repeats(path: Path, names: list[str]) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"{path} has several columns named {listing(repeated)}. Give each a name of its own.")
