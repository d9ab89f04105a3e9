"""One CSV, Parquet or NPY file as named columns. CSV cells stay text until their role is known."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemblekit._io.prediction_files.csv_reader import COMPRESSED, read_delimited
from ensemblekit._utils.messages import listing

PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".npy", *PARQUET, *COMPRESSED)
N_THREADS = min(os.cpu_count() or 1, 4)  # Arrow releases the GIL, but each thread holds a whole file as text
_UNSUPPORTED = (".zip", ".xlsx", ".xls", ".npz", ".xz", ".json", ".pkl", ".feather")
_MAX_NPY_COLUMNS = 100_000


@dataclass(frozen=True, eq=False)
class FileTable:
    """The cells of one file.

    `row_numbers` are as the user would count: by line in a text file, and from 1 in others. Without a header the
    columns are called "0", "1", ... Only a text file has a `delimiter`. `index_columns` are the columns that pandas
    stored as its index.
    """

    path: Path
    columns: dict[str, pa.Array]
    row_numbers: np.ndarray
    has_header: bool = True
    delimiter: str = ""
    index_columns: list[str] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return len(self.row_numbers)

    def find(self, name: object) -> str | None:
        """The file's spelling of a column name, or None."""
        return find_name(name, list(self.columns))

    def filter(self, mask: np.ndarray) -> "FileTable":
        if mask.all():
            return self
        columns = {name: pc.filter(cells, mask) for name, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[mask])

    def filled_rows(self) -> np.ndarray:
        """Which rows hold anything."""
        filled = np.zeros(self.n_rows, bool)
        for cells in self.columns.values():
            if filled.all():
                break
            filled |= ~is_blank(cells)
        return filled


def normalize_name(name: object) -> str:
    """A name or label in lower case, without surrounding space, and with its accents in one encoding."""
    return normalize("NFC", str(name).strip().casefold())


def find_name(name: object, names: list[str]) -> str | None:
    """The name itself if it is among the names, or else the only one that equals it once both are normalized."""
    if str(name) in names:
        return str(name)
    similar = [other for other in names if normalize_name(other) == normalize_name(name)]
    if len(similar) == 1:
        return similar[0]
    return None


def is_visible_ascii(text: pa.Array) -> bool:
    """True only if no cell holds a space or an accent. This test is ten times as fast as trimming or normalizing."""
    characters = np.frombuffer(text.buffers()[2] or b"", np.int8)  # as signed bytes, all but ASCII are negative
    return bool(characters.min(initial=127) > ord(" "))


def as_text(cells: pa.Array) -> pa.Array:
    """The cells as text without surrounding space; a missing cell is empty."""
    text = cells.cast(pa.string()).fill_null("")
    if is_visible_ascii(text):
        return text
    return pc.utf8_trim_whitespace(text)


def is_blank(cells: pa.Array) -> np.ndarray:
    if pa.types.is_string(cells.type):
        return pc.binary_length(as_text(cells)).to_numpy() == 0
    return cells.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)


def read_table(path: Path) -> FileTable:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    if not path.stat().st_size:
        raise ValueError(f"{path} is empty.")
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise ValueError(f"{path}: {suffix} files are not read. Unpack it, or save it as CSV, Parquet or NPY.")
    if suffix == ".npy":
        table = _read_npy(path)
    elif suffix in PARQUET:
        table = _read_parquet(path)
    else:
        table = _read_csv(path)
    if table.columns and table.n_rows:
        return table
    if table.has_header:
        raise ValueError(f"{path} has a header but no rows.")
    raise ValueError(f"{path} is empty.")


def _read_npy(path: Path) -> FileTable:
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles, and checks the size before reading
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path} is not a whole NPY array of numbers or plain text: {error}") from error
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufU" or array.shape[1:] > (_MAX_NPY_COLUMNS,):
        raise ValueError(
            f"{path} has shape {array.shape} and type {array.dtype}. Save numbers or text of shape (rows,) or "
            "(rows, classes)."
        )
    native = array.dtype.newbyteorder("=")
    columns = {str(i): pa.array(np.array(cells, native)) for i, cells in enumerate(np.atleast_2d(array.T))}
    return FileTable(path, columns, np.arange(len(array)) + 1, has_header=False)


def _read_parquet(path: Path) -> FileTable:
    try:
        with path.open("rb") as file:  # given a path, Arrow would add columns for folders such as fold=1
            frame = pd.read_parquet(file)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from error
    _check_unique_names(path, [str(name) for name in frame.columns])
    columns = {str(name): _as_cells(path, name, values) for name, values in frame.items()}
    index = {}
    if any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame))):
        for level, name in enumerate(frame.index.names):
            default_name = f"__index_level_{level}__" if level else ""
            index[str(name or default_name)] = _as_cells(path, name, frame.index.get_level_values(level))
    return FileTable(path, index | columns, np.arange(len(frame)) + 1, index_columns=list(index))


def _as_cells(path: Path, name: object, values: pd.Series | pd.Index) -> pa.Array:
    """A column in one of Arrow's plain types. UUIDs, periods and the like become text."""
    cells = pa.chunked_array([pa.array(pd.Series(values.array))]).combine_chunks()
    if pa.types.is_nested(cells.type):
        raise ValueError(f"{path}: column {name!r} holds {cells.type}. Save a column for each class.")
    if isinstance(cells.type, pa.BaseExtensionType):
        return pa.array(pd.Series(values.array).map(str, na_action="ignore"), pa.string())
    return cells.cast(_simple_type(cells.type))


def _simple_type(arrow_type: pa.DataType) -> pa.DataType:
    """The type without dictionary encoding, and with one type for all text."""
    if pa.types.is_dictionary(arrow_type):
        arrow_type = arrow_type.value_type
    if pa.types.is_large_string(arrow_type):
        return pa.string()
    return arrow_type


def _read_csv(path: Path) -> FileTable:
    header, columns, line_numbers = read_delimited(path)
    names = header.names or [str(i) for i in range(len(columns))]
    # Spreadsheets save empty columns beside a table.
    kept = [(name, cells) for name, cells in zip(names, columns) if name.strip() or not is_blank(cells).all()]
    _check_unique_names(path, [name.strip() for name, _ in kept])
    return FileTable(path, dict(kept), line_numbers, has_header=bool(header.names), delimiter=header.delimiter)


def _check_unique_names(path: Path, names: list[str]) -> None:
    repeated = [name for name, times in Counter(names).items() if times > 1]
    if repeated:
        raise ValueError(f"{path} has several columns named {listing(repeated)}. Give each a name of its own.")
