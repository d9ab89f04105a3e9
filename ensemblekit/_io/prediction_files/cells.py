"""What the cells of one column mean: numbers, labels or ids."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblekit._io.prediction_files.file_table import Sheet, as_text

_NO_NUMBER = pa.array(["", "na", "nan", "n/a", "#n/a", "<na>", "null", "none"])
NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
_LIKE_A_NUMBER = r"^[^\pL]*\d[^\pL]*([eE][-+]?\d[^\pL]*)*$"  # also 12%, $1,200 and [0.1 0.9]
_AMBIGUOUS = (
    "may have a decimal or a thousands mark. Save the file with commas between cells, decimal points and no thousands "
    "marks."
)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def all_match(text: pa.Array, pattern: str) -> bool:
    """Whether every cell matches. Where not, the first few nearly always settle it."""
    return all(matches(part, pattern).all() for part in (text[:100], text))


def exact_integers(text: pa.Array) -> pa.Array | None:
    """The text as integers, if each of them would be written just as it was read."""
    if (integers := _cast(text, pa.int64(), r"^-?\d+$")) is None:
        return None
    doubtful = pc.or_(pc.starts_with(text, "0"), pc.less_equal(integers, 0))  # Arrow also reads 007, 0x1F and -0
    return integers if integers.filter(doubtful).cast(pa.string()).equals(text.filter(doubtful)) else None


def _cast(text: pa.Array, kind: pa.DataType, pattern: str) -> pa.Array | None:
    """None if a cell is not of this kind. A cast that fails is slow, so the first cells must fit the pattern."""
    try:
        return text.cast(kind) if matches(text[:100], pattern).all() else None
    except pa.ArrowInvalid:
        return None


def read_values(sheet: Sheet, name: str, labels: bool = False) -> np.ndarray:
    """A column as numbers with NaN in the gaps, or as objects (text or booleans) with None in them.

    With `labels`, a column that mixes numbers and text is text; without, the odd cell is an error.
    """
    cells = sheet.columns[name]
    if pa.types.is_boolean(cells.type):
        return cells.to_numpy(zero_copy_only=False).astype(object)
    if pa.types.is_integer(cells.type):
        return cells.to_numpy(zero_copy_only=False)
    if pa.types.is_floating(cells.type):
        numbers = cells.to_numpy(zero_copy_only=False).astype(float, copy=False)
    else:
        text = as_text(cells)
        if (integers := exact_integers(text)) is not None:
            return integers.to_numpy()
        if (found := _numbers(sheet, name, text, labels)) is None:
            return _labels(text)
        numbers = found
    if (infinite := np.isinf(numbers)).any():
        raise bad_cell(sheet, name, infinite, "is not a plain, finite number. Mend it.")
    return numbers


def bad_cell(sheet: Sheet, name: str, wrong: np.ndarray, complaint: str) -> ValueError:
    """An error that points at the first wrong cell."""
    first, others = wrong.argmax(), np.count_nonzero(wrong) - 1
    cell = as_text(sheet.columns[name][first : first + 1])[0].as_py()
    shown = repr(cell[:60]) if cell else "the empty cell"
    more = f" (and {others:,} more)" if others else ""
    return ValueError(f"{sheet.path}, row {sheet.rows[first]}{more}, column {name!r}: {shown} {complaint}")


def _numbers(sheet: Sheet, name: str, text: pa.Array, labels: bool) -> np.ndarray | None:
    """None for a column of labels."""
    if all_match(text, r"^\d*$") and matches(text, r"^0\d").any():
        return None  # codes such as 007
    if sheet.delimiter == ";" and _may_be_thousands(text, r"\."):
        raise bad_cell(sheet, name, matches(text, r"\."), _AMBIGUOUS)
    if (numbers := _cast(text, pa.float64(), r"^[-+.\deE]+$")) is not None:
        return numbers.to_numpy()
    coded = text.dictionary_encode()  # labels repeat, so each is examined once
    words, places = coded.dictionary, coded.indices.to_numpy()
    gaps = pc.is_in(pc.utf8_lower(words), _NO_NUMBER).to_numpy(zero_copy_only=False)[places]
    if (wrong := ~gaps & ~matches(words, NUMBER)[places]).any():
        if labels or 2 * matches(words, _LIKE_A_NUMBER)[places].sum() < np.count_nonzero(~gaps):
            return None
        advice = 'Mend it (no units or thousands marks) or, if these are labels, pass task="classification".'
        raise bad_cell(sheet, name, wrong, f"is not a plain, finite number. {advice}")
    commas = matches(text, ",")
    if commas.any() and (matches(text, r"\.").any() or (sheet.delimiter != ";" and _may_be_thousands(text, ","))):
        raise bad_cell(sheet, name, commas, _AMBIGUOUS)
    return pc.if_else(gaps, "nan", pc.replace_substring(text, ",", ".")).cast(pa.float64()).to_numpy()


def _may_be_thousands(text: pa.Array, mark: str) -> bool:
    """Whether the mark occurs, and only ever where a thousands mark would."""
    marked = pc.filter(text, matches(text, mark))
    return bool(len(marked) and matches(marked, rf"^[-+]?[1-9]\d{{0,2}}{mark}\d{{3}}$").all())


def _labels(text: pa.Array) -> np.ndarray:
    coded = text.dictionary_encode()
    distinct = [label or None for label in coded.dictionary.to_pylist()]
    if {label.lower() for label in distinct if label} <= {"true", "false"}:
        distinct = [label and label.lower() == "true" for label in distinct]
    return np.array(distinct, object)[coded.indices.to_numpy()]
