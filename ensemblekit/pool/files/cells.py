"""What the cells of one column mean: numbers, labels or ids."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ensemblekit.pool.files.sheets import Sheet, as_text

_NO_NUMBER = pa.array(["", "na", "nan", "n/a", "#n/a", "<na>", "null", "none"])
NUMBER = r"^[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?$"
_LIKE_A_NUMBER = r"^[^\pL]*\d[^\pL]*([eE][-+]?\d[^\pL]*)*$"  # also 12%, $1,200 and [0.1 0.9]
_AMBIGUOUS = (
    "may have a decimal or a thousands mark. Save the file with commas between cells, decimal points and no thousands "
    "marks."
)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)


def exact_integers(text: pa.Array) -> pa.Array | None:
    """The text as integers, if each of them would be written just as it was read."""
    if not matches(text[:100], r"^-?\d+$").all():  # a cast that fails is slow
        return None
    try:
        integers = text.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return integers if integers.cast(pa.string()).equals(text) else None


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
    if matches(text[:1000], r"^(0\d+|\d*)$").all() and matches(text[:1000], r"^0\d").any():
        return None  # codes such as 007
    if sheet.delimiter == ";" and _may_be_thousands(text, r"\."):
        raise bad_cell(sheet, name, matches(text, r"\."), _AMBIGUOUS)
    if matches(text[:100], r"^[-+.\deE]+$").all():
        try:
            return text.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            pass
    gaps = pc.is_in(pc.utf8_lower(text), _NO_NUMBER).to_numpy(zero_copy_only=False)
    if (wrong := ~gaps & ~matches(text, NUMBER)).any():
        if labels or 2 * matches(text, _LIKE_A_NUMBER).sum() < np.count_nonzero(~gaps):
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
