"""Text files of delimited cells: find the delimiter and the header, and leave the rest to Arrow."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from io import TextIOWrapper
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ensemblekit._utils.messages import count

COMPRESSED = (".gz", ".bz2", ".zst")
_DELIMITERS = "\t;|, "  # of those that fit equally the first wins, as a comma may be a decimal mark
_PEEK_LINES = 100  # where the header is looked for
_MEASUREMENT = re.compile(r"[-+]?\d*\.\d{4,}([eE][-+]?\d+)?")  # nobody names a column so


@dataclass(frozen=True)
class Header:
    """`names` is empty if the file starts with data. `skip` lines come before the first row."""

    delimiter: str
    names: list[str]
    width: int
    skip: int


def read_delimited(path: Path) -> tuple[Header, list[pa.Array], np.ndarray]:
    """The header, the columns below it as text, and the line of each row."""
    try:
        with TextIOWrapper(pa.input_stream(path), "utf-8-sig") as text:
            head = [line.removesuffix("\n") for line in islice(text, _PEEK_LINES)]
        if "\0" in "".join(head):
            raise UnicodeError
        header = _find_header(path, head)
        return (header, *_parse(path, header)) if len(head) > header.skip else (header, [], np.arange(0))
    except (UnicodeError, csv.Error, pa.ArrowInvalid) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise ValueError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
        raise ValueError(f"{path} cannot be read as CSV: {error}") from error
    except OSError as error:
        if path.suffix not in COMPRESSED or error.errno:
            raise
        raise ValueError(
            f"{path} is not a whole compressed file ({error}). If it is plain text, drop {path.suffix} from its name."
        ) from error


def _find_header(path: Path, lines: list[str]) -> Header:
    """The first line that is as wide as most, split by the delimiter that makes the most lines equally wide."""
    used = {i: line for i, line in enumerate(lines) if line.strip()}
    if not used:
        raise ValueError(f"{path} is empty.")
    first, *body = used.values()
    lone_numbers = body and "," not in first and all(re.fullmatch(r"-?\d+(,\d+)?([eE].?\d+)?", line) for line in body)
    start = next((i for i, line in used.items() if not line.startswith("#")), min(used))
    best = 0, ";" if lone_numbers else ",", start, [used[start].strip('"')]  # unless a delimiter fits: one column
    for delimiter in "" if lone_numbers else _DELIMITERS:
        if delimiter == " " and not all(_MEASUREMENT.fullmatch(cell) for cell in first.split(" ")):
            continue  # only numpy.savetxt splits by spaces; elsewhere they belong to labels
        reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter)
        rows = [(reader.line_num - 1, cells) for cells in reader if "".join(cells).strip()]
        widths = Counter(len(cells) for _, cells in rows)
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        for last, cells in rows:
            # A title fills one cell, however many delimiters a spreadsheet pads it with.
            if len(cells) == width and "".join(cells[1:]).strip() and not cells[0].startswith("# "):
                best = max(best, (widths[width], delimiter, last, cells), key=itemgetter(0))
                break
    _, delimiter, last, cells = best
    named = last > min(used) or not any(_MEASUREMENT.fullmatch(cell.strip()) for cell in cells)
    return Header(delimiter, cells if named else [], len(cells), last + named)


def _parse(path: Path, header: Header) -> tuple[list[pa.Array], np.ndarray]:
    odd: list[pyarrow.csv.InvalidRow] = []

    def is_harmless(row: pyarrow.csv.InvalidRow) -> bool:
        return row.text.startswith("# ") or not row.text.strip(f' \t"{header.delimiter}')

    def on_odd_row(row: pyarrow.csv.InvalidRow) -> str:
        odd.append(row)
        return "skip" if is_harmless(row) else "error"

    names = [str(i) for i in range(header.width)]
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(use_threads=False, skip_rows=header.skip, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_row,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if not odd or is_harmless(odd[-1]):
            raise
        raise ValueError(
            f"{path}, row {odd[-1].number}: {odd[-1].text[:80]!r} has {count(odd[-1].actual_columns, 'cell')}, where "
            f"the header has {header.width}. Mend or delete that row."
        ) from error
    lines = np.arange(header.skip + 1, header.skip + 1 + len(table) + len(odd), dtype=np.int32)
    skipped = [row.number - header.skip - 1 for row in odd]
    return [cells.combine_chunks() for cells in table.columns], np.delete(lines, skipped) if odd else lines
