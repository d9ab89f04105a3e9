"""Predictions out, in the shape of a file that came in."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ensemblekit._io.prediction_files.cells import NUMBER, exact_integers, matches, read_values
from ensemblekit._io.prediction_files.column_roles import Names, Request, Roles, assign_roles
from ensemblekit._io.prediction_files.csv_reader import COMPRESSED
from ensemblekit._io.prediction_files.file_table import PARQUET, SUFFIXES, THREADS, Sheet, as_text, read_sheet
from ensemblekit._io.prediction_files.ids import Keys
from ensemblekit._io.prediction_files.names import match_columns
from ensemblekit._utils.atomic import atomic_write
from ensemblekit._utils.messages import count, listing

_BATCH = 1 << 16  # rows turned into text at a time


def write_predictions(
    predictions: pd.Series | pd.DataFrame,
    path: str | os.PathLike[str],
    like: str | os.PathLike[str],
    id: Names | Literal[False] | None = None,
    columns: Names | None = None,
    truth: str | None = None,
) -> None:
    """Write a copy of a prediction file with new predictions in it, atomically and at full precision.

    Parameters
    ----------
    predictions
        From `Blend.predict` or `Blend.predict_proba`, or a column for each target; matched by id and by name.
        Where `like` has a single probability, it gets that of the last class.
    path
        Its suffix picks the format: ``.csv``, ``.tsv``, either with ``.gz``, ``.parquet`` or ``.npy``.
    like
        The file whose header, row order, ids and other columns are kept. It is never overwritten.
    id, columns, truth
        As in `read_predictions`.

    Examples
    --------
    >>> folder = getfixture("tmp_path")
    >>> _ = (folder / "a.csv").write_text("id,price\\n007,1.5\\n008,2.5\\n")
    >>> write_predictions(pd.Series({"008": 1 / 3, "007": 2.5}), folder / "out.csv", like=folder / "a.csv")
    >>> (folder / "out.csv").read_text().split()
    ['id,price', '007,2.5', '008,0.3333333333333333']
    """
    if not isinstance(predictions, pd.Series | pd.DataFrame):
        raise TypeError(f"Pass blend.predict(new) or blend.predict_proba(new), not a {type(predictions).__name__}.")
    path, like = Path(path).expanduser(), Path(like).expanduser()
    check_output(path, [like])
    sheet = read_sheet(like)
    if id is None and all(name and sheet.find(name) is not None for name in predictions.index.names):
        id = [str(name) for name in predictions.index.names]
    sheet, roles = assign_roles(sheet, Request(id, columns, truth, optional=columns is None))
    index = Keys.of(sheet, roles.ids).index()
    if not index.equals(predictions.index):
        if index.has_duplicates or len(index) != len(predictions) or not index.isin(predictions.index).all():
            raise ValueError(
                f"The predictions are for {count(len(predictions), 'row')} ({listing(predictions.index)}), which are "
                f"not the {len(index):,} of {like} ({listing(index)}). Give the file that they were read from as like=."
            )
        predictions = predictions.reindex(index)
    write_sheet(path, sheet, roles, as_columns(predictions, sheet, roles.predictions))


def refuse_overwriting(path: Path, inputs: Iterable[Path]) -> None:
    if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
        raise ValueError(f"{path} is one of the inputs, which are never overwritten. Write to another file.")


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    refuse_overwriting(path, inputs)
    suffix = _format_of(path)
    if suffix not in ("", *SUFFIXES) or (path.suffix in COMPRESSED and suffix in (".npy", *PARQUET)):
        raise ValueError(f"{path} is in no format that is written. End it in .csv, .tsv, .csv.gz, .parquet or .npy.")


def as_columns(predictions: pd.Series | pd.DataFrame, sheet: Sheet, names: list[str]) -> dict[str, pd.Series]:
    """The predictions under the file's own column names."""
    table = predictions.to_frame() if isinstance(predictions, pd.Series) else predictions
    positions = match_columns(names, list(table))
    if len(names) == 1 and table.shape[1] <= 2:
        # As on reading, a lone probability is that of the last class, whatever the column is called.
        targets = table.shape[1] == 2 and (table.sum(axis=1, skipna=False) - 1).abs().gt(1e-6).any()
        if not (targets and positions[0] is not None):
            return {names[0]: table.iloc[:, -1]}
    if len(names) == table.shape[1] and None in positions and names == [str(i) for i in range(len(names))]:
        positions = list(range(len(names)))
    if None in positions or (len(names) != table.shape[1] and len(names) > 1):
        raise ValueError(
            f"{sheet.path} has the prediction columns {listing(names, 10)}, but the predictions have "
            f"{listing(table, 10)}. Use predict_proba for a column a class and predict for a single column."
        )
    return {name: table.iloc[:, position] for name, position in zip(names, positions)}


def write_sheet(path: Path, sheet: Sheet, roles: Roles, predictions: Mapping[str, pd.Series]) -> None:
    """Write `sheet` with these columns replaced."""
    # Arrow asks a Series for attributes, which pandas would look up among a million ids.
    cells = sheet.columns | {name: pa.array(values.reset_index(drop=True)) for name, values in predictions.items()}
    for name in cells.keys() - {*predictions, *roles.ids} if sheet.delimiter == ";" else ():
        if matches(as_text(cells[name]), f"{NUMBER}|^$").all():  # the output has decimal points throughout
            cells[name] = pc.replace_substring(cells[name], ",", ".")
    suffix = _format_of(path)
    with atomic_write(path) as temporary:
        if suffix == ".npy":
            _write_npy(temporary, list(predictions.values()))
        elif suffix in PARQUET:
            _write_parquet(temporary, sheet, roles, cells)
        else:
            header = list(cells) if sheet.named else None
            _write_csv(temporary, header, pa.table(cells), "\t" if suffix == ".tsv" else ",")


def _format_of(path: Path) -> str:
    return (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix.lower()


def _write_npy(path: Path, columns: list[pd.Series]) -> None:
    array = np.transpose([column.infer_objects().to_numpy() for column in columns])
    if array.dtype == object:
        array = np.where(pd.isna(array), "", array).astype(str)  # objects would need pickle
    with path.open("wb") as file:
        np.save(file, array[:, 0] if len(columns) == 1 else array)


def _write_parquet(path: Path, sheet: Sheet, roles: Roles, cells: dict[str, Any]) -> None:
    from pyarrow.parquet import write_table

    if sheet.delimiter:  # give the columns that were copied as text a type
        for name in (name for name in cells if name not in roles.predictions):
            if name == roles.truth:
                cells[name] = pa.array(read_values(sheet, name, labels=True))
            elif (integers := exact_integers(cells[name])) is not None:
                cells[name] = integers
    table = pa.table(cells)
    if sheet.index:
        frame = table.to_pandas().set_index(sheet.index)
        table = pa.Table.from_pandas(frame.rename_axis([name or None for name in sheet.index]), preserve_index=True)
    write_table(table, path)


def _write_csv(path: Path, header: list[str] | None, table: pa.Table, delimiter: str) -> None:
    # Arrow's own writer quotes all text or none, and pandas' is ten times slower.
    batches = [[pa.array([name]) for name in header]] if header else []
    batches += [batch.columns for batch in table.to_batches(_BATCH)]
    with pa.output_stream(path) as stream, ThreadPoolExecutor(THREADS) as threads:
        for lines in threads.map(partial(_csv_lines, delimiter=delimiter), batches):
            stream.write(lines)
            stream.write(b"\n")


def _csv_lines(columns: list[pa.Array], delimiter: str) -> pa.Buffer:
    lines = pc.binary_join_element_wise(*(_csv_cells(column, delimiter) for column in columns), delimiter)
    if len(columns) == 1:
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # a blank line would be skipped by most readers
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()


def _csv_cells(column: pa.Array, delimiter: str) -> pa.Array:
    if pa.types.is_boolean(column.type):
        column = pc.if_else(column, "True", "False")
    text = column.cast(pa.string()).fill_null("")  # floats get the fewest digits that read back the same
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text
    if not pc.any(special := pc.match_substring_regex(text, f'["\r\n{delimiter}]')).as_py():
        return text
    return pc.if_else(special, pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', ""), text)
