"""One CSV, Parquet or NPY file as named columns. CSV cells stay text until their role is known."""

import csv
import json
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ensemblekit.wording import count, listing

PARQUET = (".parquet", ".pq")
COMPRESSED = (".gz", ".bz2", ".zst")
SUFFIXES = (".csv", ".tsv", ".txt", ".npy", *PARQUET, *COMPRESSED)
_DELIMITERS = "\t;|, "  # a comma comes late, as it may be a decimal mark
_PEEK = 1 << 20  # bytes in which the header is looked for
_MEASUREMENT = re.compile(r"[-+]?\d*\.\d{4,}([eE][-+]?\d+)?")  # nobody names a column so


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
        columns = {name: cells.filter(wanted) for name, cells in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[wanted])

    def filled(self) -> np.ndarray:
        """Which rows hold anything."""
        return np.any([~is_blank(cells) for cells in self.columns.values()], axis=0)


def plain(name: object) -> str:
    return str(name).strip().casefold()


def match(name: object, names: list[str]) -> str | None:
    if str(name) in names:
        return str(name)
    alike = [other for other in names if plain(other) == plain(name)]
    return alike[0] if len(alike) == 1 else None


def as_text(cells: pa.Array) -> pa.Array:
    """The cells as text without surrounding space; a missing cell is empty."""
    return pc.utf8_trim_whitespace(cells.cast(pa.string()).fill_null(""))


def is_blank(cells: pa.Array) -> np.ndarray:
    blank = pc.equal(as_text(cells), "") if pa.types.is_string(cells.type) else cells.is_null(nan_is_null=True)
    return blank.to_numpy(zero_copy_only=False)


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
    try:
        with pa.input_stream(path) as stream:
            content = stream.read_buffer()
    except OSError as error:
        if path.suffix not in COMPRESSED:
            raise
        raise ValueError(
            f"{path} is not a whole compressed file ({error}). If it is plain text, drop {path.suffix} from its name."
        ) from error
    head = content[:_PEEK].to_pybytes()
    try:
        lines = [line.decode("utf-8-sig") for line in head.splitlines()[: -1 if len(content) > _PEEK else None][:100]]
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    if "\0" in "".join(lines):
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.")
    try:
        delimiter, start, header = _find_header(path, lines)
    except csv.Error as error:
        raise ValueError(f"{path} cannot be read as CSV: {error}.") from error
    named = any(line.strip() for line in lines[:start]) or not any(_MEASUREMENT.fullmatch(c.strip()) for c in header)
    cells, rows = _parse(path, content, delimiter, start + named, len(header))
    names = header if named else [str(i) for i in range(len(header))]
    # Spreadsheets save empty columns beside a table.
    kept = [(name, column) for name, column in zip(names, cells) if name.strip() or not is_blank(column).all()]
    _refuse_repeats(path, [name.strip() for name, _ in kept])
    return Sheet(path, dict(kept), rows, named, delimiter)


def _find_header(path: Path, lines: list[str]) -> tuple[str, int, list[str]]:
    """The delimiter, and the position and cells of the first line that is as wide as most."""
    used = {i: line for i, line in enumerate(lines) if line.strip()}
    if not used:
        raise ValueError(f"{path} is empty.")
    first, *body = used.values()
    decimal_commas = body and "," not in first and all(re.fullmatch(r"-?\d+(,\d+)?([eE].?\d+)?", t) for t in body)
    for delimiter in "" if decimal_commas else _DELIMITERS:
        if delimiter == " " and not all(_MEASUREMENT.fullmatch(cell) for cell in first.split(" ")):
            continue  # only numpy.savetxt splits by spaces; elsewhere they belong to labels
        split = {i: next(csv.reader([line], delimiter=delimiter)) for i, line in used.items()}
        widths = Counter(len(cells) for cells in split.values())
        width = max(widths, key=lambda w: (widths[w], w))
        for i, cells in split.items():
            # A title fills one cell, however many delimiters a spreadsheet pads it with.
            if any(cell.strip() for cell in cells[1:]) and len(cells) == width and not cells[0].startswith("# "):
                return delimiter, i, cells
    start = next((i for i, line in used.items() if not line.startswith("#")), min(used))
    return ";" if decimal_commas else ",", start, [used[start].strip('"')]


def _parse(path: Path, content: pa.Buffer, delimiter: str, skip: int, width: int) -> tuple[list[pa.Array], np.ndarray]:
    """The columns below the header, and the line of each row."""
    odd: list[pyarrow.csv.InvalidRow] = []

    def on_odd_row(row: pyarrow.csv.InvalidRow) -> str:
        odd.append(row)
        return "error" if row.text.strip(f' \t"{delimiter}') and not row.text.startswith("#") else "skip"

    names = [str(i) for i in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=skip, column_names=names, block_size=1 << 24),
            pyarrow.csv.ParseOptions(
                delimiter, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=on_odd_row
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if "skip initial" in str(error) or "Empty CSV" in str(error):
            return [], np.arange(0)
        if "UTF8" in str(error):
            raise ValueError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
        if not odd:
            raise ValueError(f"{path} cannot be read as CSV: {error}") from error
        raise ValueError(
            f"{path}, row {odd[-1].number}: {odd[-1].text[:80]!r} has {count(odd[-1].actual_columns, 'cell')}, where "
            f"the header has {width}. Mend or delete that row."
        ) from error
    lines = np.arange(len(table) + len(odd)) + skip + 1
    return [cells.combine_chunks() for cells in table.columns], np.delete(lines, [r.number - skip - 1 for r in odd])


def _refuse_repeats(path: Path, names: list[str]) -> None:
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ValueError(f"{path} has several columns named {listing(repeated)}. Give each a name of its own.")
