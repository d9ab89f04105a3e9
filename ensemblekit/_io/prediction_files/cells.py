"""Convert the cells of one column to numbers or labels."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblekit._io.prediction_files.file_table import FileTable, as_text

_MISSING_MARKERS = pa.array(["", "na", "nan", "n/a", "#n/a", "<na>", "null", "none"])
_BOOLEANS = {"true": True, "false": False}
NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
_LIKE_A_NUMBER = r"^[^\pL]*\d[^\pL]*([eE][-+]?\d[^\pL]*)*$"  # also 12%, $1,200 and [0.1 0.9]
_DATE_OR_TIME = r"^\d{1,4}([-/]\d{1,2}|\.\d\d\.\d\d(\d\d)?$|:\d\d)"
_N_SAMPLE_CELLS = 100  # a test on the first cells nearly always saves a slow pass that would fail
_AMBIGUOUS = (
    "may have a decimal or a thousands mark. Save the file with commas between cells, decimal points and no thousands "
    "marks."
)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def all_match(text: pa.Array, pattern: str) -> bool:
    return bool(matches(text[:_N_SAMPLE_CELLS], pattern).all() and matches(text, pattern).all())


def exact_integers(text: pa.Array) -> pa.Array | None:
    """The text as integers, if each of them would be written just as it was read."""
    integers = _try_cast(text, pa.int64(), r"^-?\d+$")
    if integers is None:
        return None
    doubtful = pc.or_(pc.starts_with(text, "0"), pc.less_equal(integers, 0))  # Arrow also reads 007, 0x1F and -0
    if integers.filter(doubtful).cast(pa.string()).equals(text.filter(doubtful)):
        return integers
    return None


def _try_cast(text: pa.Array, arrow_type: pa.DataType, pattern: str) -> pa.Array | None:
    """None if a cell is not of this type. A cast that fails is slow, so the first cells must fit the pattern."""
    if not matches(text[:_N_SAMPLE_CELLS], pattern).all():
        return None
    try:
        return text.cast(arrow_type)
    except pa.ArrowInvalid:
        return None


def read_values(table: FileTable, name: str, labels: bool = False) -> np.ndarray:
    """A column as numbers or as objects (text or booleans). Missing values are NaN or None.

    With `labels`, a column that mixes numbers and text is text. Without, text among numbers is an error.
    """
    cells = table.columns[name]
    if pa.types.is_boolean(cells.type):
        return cells.to_numpy(zero_copy_only=False).astype(object)
    if pa.types.is_integer(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    if pa.types.is_floating(cells.type):
        numbers = cells.to_numpy(zero_copy_only=False).astype(float, copy=False)
    else:
        text = as_text(cells)
        integers = exact_integers(text)
        if integers is not None:
            return integers.to_numpy()
        parsed = _parse_numbers(table, name, text, labels)
        if parsed is None:
            return _parse_labels(text)
        numbers = parsed
    infinite = np.isinf(numbers)
    if infinite.any():
        raise cell_error(table, name, infinite, "is not a plain, finite number. Mend it.")
    return numbers


def cell_error(table: FileTable, name: str, wrong: np.ndarray, problem: str) -> ValueError:
    """An error that points at the first wrong cell."""
    first = wrong.argmax()
    location = f"row {table.row_numbers[first]}"
    n_others = np.count_nonzero(wrong) - 1
    if n_others:
        location += f" (and {n_others:,} more)"
    cell = as_text(table.columns[name][first : first + 1])[0].as_py()
    shown = repr(cell[:60]) if cell else "the empty cell"
    return ValueError(f"{table.path}, {location}, column {name!r}: {shown} {problem}")


def _parse_numbers(table: FileTable, name: str, text: pa.Array, labels: bool) -> np.ndarray | None:
    """The text as floats, or None for a column of labels."""
    if all_match(text, r"^\d*$") and matches(text, r"^0\d").any():
        return None  # codes such as 007
    expects_decimal_commas = table.delimiter == ";"
    if expects_decimal_commas and _may_be_thousands(text, r"\."):
        raise cell_error(table, name, matches(text, r"\."), _AMBIGUOUS)
    numbers = _try_cast(text, pa.float64(), r"^[-+.\deE]+$")
    if numbers is not None:
        return numbers.to_numpy()

    encoded = text.dictionary_encode()  # labels repeat, so each is examined once
    distinct = encoded.dictionary
    codes = encoded.indices.to_numpy()
    missing = pc.is_in(pc.utf8_lower(distinct), _MISSING_MARKERS).to_numpy(zero_copy_only=False)[codes]
    wrong = ~missing & ~matches(distinct, NUMBER)[codes]
    if wrong.any():
        if labels or all_match(text.filter(~missing), _DATE_OR_TIME):
            return None
        n_like_numbers = matches(distinct, _LIKE_A_NUMBER)[codes].sum()
        if n_like_numbers < np.count_nonzero(~missing) / 2:
            return None
        advice = 'Mend it (no units or thousands marks) or, if these are labels, pass task="classification".'
        raise cell_error(table, name, wrong, f"is not a plain, finite number. {advice}")

    commas = matches(text, ",")
    if commas.any():
        has_points = matches(text, r"\.").any()
        if has_points or (not expects_decimal_commas and _may_be_thousands(text, ",")):
            raise cell_error(table, name, commas, _AMBIGUOUS)
    return pc.if_else(missing, "nan", pc.replace_substring(text, ",", ".")).cast(pa.float64()).to_numpy()


def _may_be_thousands(text: pa.Array, mark: str) -> bool:
    """Whether the mark occurs, and only ever where a thousands mark would."""
    marked = pc.filter(text, matches(text, mark))
    return bool(len(marked) and matches(marked, rf"^[-+]?[1-9]\d{{0,2}}{mark}\d{{3}}$").all())


def _parse_labels(text: pa.Array) -> np.ndarray:
    encoded = text.dictionary_encode()
    distinct = [label or None for label in encoded.dictionary.to_pylist()]
    if {label.lower() for label in distinct if label} <= _BOOLEANS.keys():
        distinct = [_BOOLEANS[label.lower()] if label else None for label in distinct]
    return np.array(distinct, object)[encoded.indices.to_numpy()]
