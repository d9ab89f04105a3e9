"""Write predictions in the shape of a file that was read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemblekit._data.alignment import is_ambiguous
from ensemblekit._io.prediction_files.cells import NUMBER, exact_integers, matches, read_values
from ensemblekit._io.prediction_files.column_roles import ColumnOptions, ColumnRoles, Names, assign_roles
from ensemblekit._io.prediction_files.csv_reader import COMPRESSED
from ensemblekit._io.prediction_files.file_table import N_THREADS, PARQUET, SUFFIXES, FileTable, as_text, read_table
from ensemblekit._io.prediction_files.ids import Ids
from ensemblekit._io.prediction_files.names import match_columns, without_compression
from ensemblekit._pool.unlabelled import class_named_by
from ensemblekit._utils.atomic import atomic_write
from ensemblekit._utils.messages import count, listing
from ensemblekit._utils.types import FilePath

_BATCH_ROWS = 1 << 16  # rows turned into text at a time


def write_predictions(
    predictions: pd.Series | pd.DataFrame,
    path: FilePath,
    like: FilePath,
    id: Names | Literal[False] | None = None,
    columns: Names | None = None,
    truth: str | None = None,
) -> None:
    r"""Write predictions to a file in the shape of another prediction file.

    Use it to turn a blend into a submission. Numbers keep their full precision, and the file is replaced atomically:
    a failure never leaves a part of it.

    Parameters
    ----------
    predictions : Series of shape (n_rows,) or DataFrame of shape (n_rows, n_columns)
        From `Blend.predict` or `Blend.predict_proba`, or a column for each target. Rows are matched by id, and columns
        by name. Where `like` has a single probability, it gets that of the class in its heading, else of the class
        that was given as ``positive=``, else of the last class.
    path : str or path
        The file to write. Its suffix picks the format: ``.csv``, ``.tsv``, either with ``.gz``, ``.parquet`` or
        ``.npy``.
    like : str or path
        The file whose header, row order, ids and other columns are kept. It is never overwritten.
    id : str, list of str or False, optional
        The columns of `like` that identify a row, or False to match rows by position. By default those named like the
        index of `predictions`, or else as in `read_predictions`.
    columns : str or list of str, optional
        The columns of `like` to replace. By default, the columns that have no other role.
    truth : str, optional
        The column of `like` that holds the target. It is copied, unless no other column is left for the predictions.

    See Also
    --------
    read_predictions : Read prediction files into a pool.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import pandas as pd
    >>> import tempfile
    >>> from pathlib import Path
    >>> predictions = pd.Series({"008": 4.25, "007": 2.5})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     sample = Path(folder, "sample.csv")
    ...     _ = sample.write_text("id,price\n007,0\n008,0\n")
    ...     ek.write_predictions(predictions, Path(folder, "submission.csv"), like=sample)
    ...     Path(folder, "submission.csv").read_text().split()
    ['id,price', '007,2.5', '008,4.25']
    """
    if not isinstance(predictions, pd.Series | pd.DataFrame):
        raise TypeError(f"Pass blend.predict(new) or blend.predict_proba(new), not a {type(predictions).__name__}.")
    if not isinstance(like, str | PathLike):
        raise TypeError(f'like= is the path of a file, such as "sample_submission.csv", not a {type(like).__name__}.')
    path = Path(path).expanduser()
    like = Path(like).expanduser()
    check_output(path, [like])
    table = read_table(like)
    if id is None and all(name and table.find(name) is not None for name in predictions.index.names):
        id = [str(name) for name in predictions.index.names]
    table, roles = assign_roles(table, ColumnOptions(id, columns, truth, optional=columns is None))
    index = Ids.of(table, roles.ids).index()
    if id is False:
        predictions = predictions.reset_index(drop=True)
    predictions = _in_order_of(index, predictions, like)
    write_table(path, table, roles, as_columns(predictions, table, roles.predictions))


def _in_order_of(index: pd.Index, predictions: pd.Series | pd.DataFrame, like: Path) -> pd.Series | pd.DataFrame:
    if index.equals(predictions.index):
        return predictions
    if index.name and is_ambiguous(predictions.index, index):
        raise ValueError(
            f"The predictions have the default index 0, 1, 2, ..., and {like} has those numbers as ids in another "
            f"order ({listing(index)}). If they are ids, pass predictions.rename_axis({index.name!r}). If both are in "
            "the same order, pass id=False."
        )
    if len(index) != len(predictions):
        advice = "Predict the rows of that file, as with blend.predict(pool.test), or give another file as like=."
    elif index.has_duplicates or not index.isin(predictions.index).all():
        advice = "Make the ids the index of the test rows. If both are in the same order, pass id=False."
    else:
        return predictions.reindex(index)
    raise ValueError(
        f"The predictions are for {count(len(predictions), 'row')} ({listing(predictions.index)}), which are "
        f"not the {len(index):,} of {like} ({listing(index)}). {advice}"
    )


def check_not_an_input(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise ValueError(f"{path} is one of the inputs, which are never overwritten. Write to another file.")


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    check_not_an_input(path, inputs)
    suffix = _format_of(path)
    if suffix not in ("", *SUFFIXES) or (path.suffix in COMPRESSED and suffix in (".npy", *PARQUET)):
        raise ValueError(f"{path} is in no format that is written. End it in .csv, .tsv, .csv.gz, .parquet or .npy.")


def as_columns(predictions: pd.Series | pd.DataFrame, table: FileTable, names: list[str]) -> dict[str, pd.Series]:
    """The predictions under the file's column names."""
    if isinstance(predictions, pd.Series):
        predictions = predictions.to_frame()
    n_columns = predictions.shape[1]
    positions = match_columns(names, list(predictions))
    if len(names) == 1 and n_columns <= 2:
        names_one_of_two_targets = n_columns == 2 and not _rows_sum_to_one(predictions) and positions[0] is not None
        if not names_one_of_two_targets:
            return {names[0]: predictions.iloc[:, _lone_column(predictions, names[0])]}
    if None in positions and names == [str(position) for position in range(n_columns)]:
        positions = list(range(n_columns))
    if None in positions or (len(names) != n_columns and len(names) > 1):
        raise ValueError(
            f"{table.path} has the prediction columns {listing(names, 10)}, but the predictions have "
            f"{listing(predictions, 10)}. Use predict_proba for a column a class and predict for a single column."
        )
    return {name: predictions.iloc[:, position] for name, position in zip(names, positions)}


def _lone_column(predictions: pd.DataFrame, heading: str) -> int:
    """The position of the class that a single probability would be read as."""
    labels = predictions.columns.tolist()
    named = class_named_by(heading, labels)
    if named is not None:
        return named
    if predictions.attrs.get("given_positive") in labels:
        return labels.index(predictions.attrs["given_positive"])
    return -1


def _rows_sum_to_one(predictions: pd.DataFrame) -> bool:
    errors = (predictions.sum(axis=1, skipna=False) - 1).abs()
    return not errors.gt(1e-6).any()  # a row with NaN passes


def write_table(path: Path, table: FileTable, roles: ColumnRoles, predictions: Mapping[str, pd.Series]) -> None:
    """Write the table with these columns replaced."""
    cells = dict(table.columns)
    for name, values in predictions.items():
        # Arrow asks a Series for attributes, which pandas would look up among a million ids.
        cells[name] = pa.array(values.reset_index(drop=True))
    if table.delimiter == ";":  # the input may have decimal commas, but the output has points throughout
        for name in cells.keys() - {*predictions, *roles.ids}:
            if matches(as_text(cells[name]), f"{NUMBER}|^$").all():
                cells[name] = pc.replace_substring(cells[name], ",", ".")
    suffix = _format_of(path)
    with atomic_write(path) as temporary:
        if suffix == ".npy":
            _write_npy(temporary, list(predictions.values()))
        elif suffix in PARQUET:
            _write_parquet(temporary, table, roles, cells)
        else:
            delimiter = "\t" if suffix == ".tsv" else ","
            _write_csv(temporary, pa.table(cells), delimiter, table.has_header)


def _format_of(path: Path) -> str:
    return without_compression(path).suffix.lower()


def _write_npy(path: Path, columns: list[pd.Series]) -> None:
    array = np.transpose([column.infer_objects().to_numpy() for column in columns])
    if array.dtype == object:
        array = np.where(pd.isna(array), "", array).astype(str)  # objects would need pickle
    if len(columns) == 1:
        array = array[:, 0]
    with path.open("wb") as file:
        np.save(file, array)


def _write_parquet(path: Path, table: FileTable, roles: ColumnRoles, cells: dict[str, Any]) -> None:
    from pyarrow import parquet

    if table.delimiter:  # give the columns that were copied as text a type
        for name in cells.keys() - set(roles.predictions):
            if name == roles.truth:
                cells[name] = pa.array(read_values(table, name, labels=True))
                continue
            integers = exact_integers(cells[name])
            if integers is not None:
                cells[name] = integers
    output = pa.table(cells)
    if table.index_columns:
        frame = output.to_pandas().set_index(table.index_columns)
        index_names = [name or None for name in table.index_columns]
        output = pa.Table.from_pandas(frame.rename_axis(index_names), preserve_index=True)
    parquet.write_table(output, path)


def _write_csv(path: Path, table: pa.Table, delimiter: str, has_header: bool) -> None:
    # Arrow's own writer quotes all text or none, and pandas' is ten times slower.
    batches = [batch.columns for batch in table.to_batches(_BATCH_ROWS)]
    if has_header:
        batches.insert(0, [pa.array([name]) for name in table.column_names])
    with pa.output_stream(path) as stream, ThreadPoolExecutor(N_THREADS) as threads:
        for lines in threads.map(partial(_csv_lines, delimiter=delimiter), batches):
            stream.write(lines)
            stream.write(b"\n")


def _csv_lines(columns: list[pa.Array], delimiter: str) -> pa.Buffer:
    lines = pc.binary_join_element_wise(*(_csv_cells(column, delimiter) for column in columns), delimiter)
    if len(columns) == 1:
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # a blank line would be skipped by most readers
    as_one_list = pa.ListArray.from_arrays([0, len(lines)], lines)
    return pc.binary_join(as_one_list, "\n")[0].as_buffer()


def _csv_cells(column: pa.Array, delimiter: str) -> pa.Array:
    if pa.types.is_boolean(column.type):
        column = pc.if_else(column, "True", "False")
    text = column.cast(pa.string()).fill_null("")  # floats get the fewest digits that read back the same
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text
    needs_quotes = pc.match_substring_regex(text, f'["\r\n{delimiter}]')
    if not pc.any(needs_quotes).as_py():
        return text
    escaped = pc.replace_substring(text, '"', '""')
    quoted = pc.binary_join_element_wise('"', escaped, '"', "")  # the last argument is the separator
    return pc.if_else(needs_quotes, quoted, text)
