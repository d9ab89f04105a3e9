"""A file of new rows: read as the training rows were, predicted, written and scored. For `fit --test` and `predict`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ensemblekit._blend.blend import Blend
from ensemblekit._cli.layout import Layout
from ensemblekit._cli.training_file import NO_LABEL
from ensemblekit._data.frames import take_rows
from ensemblekit._data.outputs import LABELS, NUMBERS
from ensemblekit._io.prediction_files.cells import cell_error
from ensemblekit._io.prediction_files.column_roles import ColumnRoles, is_named_like_id
from ensemblekit._io.prediction_files.features import is_word, read_feature, read_feature_as, read_quantities
from ensemblekit._io.prediction_files.file_table import PARQUET, FileTable, as_text, is_blank
from ensemblekit._io.prediction_files.ids import Ids
from ensemblekit._io.prediction_files.write import write_table
from ensemblekit._pool.seen_rows import check_rows_are_new
from ensemblekit._pool.task_inference import normalise_label
from ensemblekit._report.findings import LabelledRows
from ensemblekit._utils.arrays import Array
from ensemblekit._utils.messages import count, listing

DIGITS = 12
BLOCK_ROWS = 64
Predictor = Callable[[bool], Array]  # gives the decisions, or else the numbers or probabilities


@dataclass(frozen=True, eq=False)
class NewRows:
    """`table` keeps only the ids, and what a score needs. `target` is the file's name for it, if it has one."""

    X: Any
    table: FileTable
    ids: list[str]
    target: str | None


def read_new_rows(table: FileTable, schema: pd.DataFrame | None, target: Any, layout: Layout) -> NewRows:
    """The features that `schema` has. Without one, they are all the columns that have no role, in their order."""
    target = None if target is None else table.find(target)
    ids = _find_ids(table, schema, target, layout)
    Ids.of(table, ids)  # refuses gaps, and a row of totals
    roles = [*ids, target, *(table.find(name) for name in (layout.groups, layout.weights) if name)]
    kept = replace(table, columns={name: table.columns[name] for name in roles if name is not None})
    if schema is None:
        X = _by_position(table, [name for name in table.columns if name not in kept.columns])
    else:
        X = _by_name(table, schema)
    return NewRows(X, kept, ids, target)


def _find_ids(table: FileTable, schema: pd.DataFrame | None, target: str | None, layout: Layout) -> list[str]:
    """Those of training, or else a column that is named like an id and is no feature."""
    if layout.ids == []:
        return []
    attrs = {} if schema is None else schema.attrs
    known_ids = sorted(attrs.get("ids", []), key=lambda name: not is_named_like_id(str(name)))
    for names in (layout.ids, attrs.get("index"), known_ids[:1]):
        found = [table.find(name) for name in names or [] if name is not None]
        if found and None not in found:
            return [str(name) for name in found]
    features = [] if schema is None else schema.columns
    taken = [target, *(table.find(name) for name in (*features, layout.groups) if name is not None)]
    return sorted(name for name in table.columns if is_named_like_id(name) and name not in taken)[:1]


def _by_name(table: FileTable, schema: pd.DataFrame) -> pd.DataFrame:
    found = {name: table.find(name) for name in schema.columns}
    missing = [name for name in found if found[name] is None and name not in schema.attrs.get("ids", [])]
    if missing:
        others = [name for name in table.columns if name not in found.values()]
        raise ValueError(
            f"{table.path} lacks {count(len(missing), 'column')} of the training rows: {listing(missing, 10)}. "
            + (f"Its other columns are {listing(others, 10)}. " if others else "")
            + "Add what is missing, empty if it was not measured, or leave it out of the fit with --drop."
        )
    traits = schema.attrs.get("traits", {})
    columns = {}
    for name, dtype in schema.dtypes.items():
        heading = found[name]
        if heading is not None:
            columns[name] = read_feature_as(table, heading, dtype, traits.get(name, {}))
            table.columns[heading] = pa.nulls(table.n_rows)  # frees the text
    return pd.DataFrame(columns, copy=False)


def _by_position(table: FileTable, names: list[str]) -> Any:
    X = pd.DataFrame({name: read_feature(table, name) for name in names}, copy=False)
    if X.shape[1] == 1 and X.dtypes.iloc[0].kind == "O":  # a list of texts
        return X.iloc[:, 0].fillna("").tolist()
    return X.to_numpy()


def predict_to_file(fitted: Blend, rows: NewRows, layout: Layout, path: Path | None) -> list[str]:
    """Write the predictions, if there is a path, and score them, if there is a target. Returns what to print."""
    members = fitted._member_predictions(_in_whole_blocks(rows.X))

    def predicted(decide: bool) -> Array:
        return fitted._combine(members, decide)[: rows.table.n_rows]

    lines = []
    if path is not None:
        columns, content = _output(fitted, predicted, layout, spelled=path.suffix.lower() not in (".npy", *PARQUET))
        clashes = [name for name in rows.ids if name in columns]
        if clashes:
            columns = {f"prob_{name}": values for name, values in columns.items()}
        ids = replace(rows.table, columns={name: rows.table.columns[name] for name in rows.ids}, index_columns=[])
        write_table(path, replace(ids, has_header=True), ColumnRoles(rows.ids, None, None, list(columns)), columns)
        order = f"with the id {listing(rows.ids)}" if rows.ids else f"without an id, in the order of {rows.table.path}"
        lines.append(f"Wrote {count(rows.table.n_rows, 'row')} to {path}, {order}. {content}")
    try:
        lines += _score(fitted, predicted, rows, layout)
    except ValueError as error:  # no reason to fail, as the predictions do not depend on it
        lines.append(f"No score on {rows.table.path}. {error}")
    return lines


def _in_whole_blocks(X: Any) -> Any:
    """The rows, filled up with copies. BLAS sums the rows left over in another order, which shows in float32."""
    padded = take_rows(X, np.arange(len(X) + -len(X) % BLOCK_ROWS) % len(X))
    return padded.reset_index(drop=True) if isinstance(padded, pd.DataFrame) else padded


def _output(fitted: Blend, predicted: Predictor, layout: Layout, spelled: bool) -> tuple[dict[str, pd.Series], str]:
    """The columns to write, and a sentence on what they hold."""
    encoding = fitted.pool._encoding
    heading = "prediction" if encoding.name is None else str(encoding.name)
    column = predicted(not layout.probabilities)
    if encoding.classes is None:
        return {heading: _rounded(column)}, f"{heading!r} holds the predictions."
    names = [layout.spell(label) for label in encoding.classes.tolist()]
    if not layout.probabilities:
        labels = pd.Series(pd.Categorical.from_codes(column, names) if spelled else encoding.values(column))
        return {heading: labels}, f"{heading!r} holds labels; --probabilities gives probabilities."
    if encoding.positive is not None:
        content = f"{heading!r} holds the probability of {names[encoding.positive]!r}; --labels gives labels."
        return {heading: _rounded(column[:, encoding.positive])}, content
    content = "Each class has a column of probabilities; --labels gives labels."
    return {name: _rounded(values) for name, values in zip(names, column.T)}, content


def _rounded(numbers: Array) -> pd.Series:
    """The last digits of a matrix product depend on the other rows in it."""
    return pd.Series([float(f"{number:.{DIGITS}g}") for number in numbers.tolist()])


@dataclass(frozen=True)
class _Labels:
    """`known` masks the rows that have a target, and the arrays are of those rows."""

    known: Array
    truth: Array
    groups: Array | None
    weights: Array | None


def _read_labels(fitted: Blend, rows: NewRows, layout: Layout) -> _Labels | None:
    if rows.target is None:
        return None
    cells = rows.table.columns[rows.target]
    known = ~(is_blank(cells) | is_word(cells, NO_LABEL))
    if not known.any():
        return None
    table = rows.table.filter(known)
    weights = layout.weights and table.find(layout.weights)
    groups = layout.groups and table.find(layout.groups)
    truth = _truth(fitted, table, rows.target, layout)
    positions = np.flatnonzero(known)
    X = take_rows(rows.X, positions)
    y = fitted.pool._encoding.values(truth)
    check_rows_are_new(fitted.pool, X, y, pd.Index(positions + 1), "The blend", "Give a file without them.")
    return _Labels(
        known,
        truth,
        np.asarray(as_text(table.columns[groups])) if groups else None,
        read_quantities(table, weights).to_numpy(float) if weights else None,
    )


def labelled_rows(fitted: Blend, rows: NewRows, layout: Layout) -> LabelledRows | None:
    """The rows that have a target, for the report."""
    try:
        labels = _read_labels(fitted, rows, layout)
    except ValueError:  # `predict_to_file` says why there is no score
        return None
    if labels is None:
        return None
    y = labels.truth if fitted.classes is None else fitted.classes[labels.truth]
    return LabelledRows(take_rows(rows.X, np.flatnonzero(labels.known)), y, labels.groups, labels.weights)


def _score(fitted: Blend, predicted: Predictor, rows: NewRows, layout: Layout) -> list[str]:
    labels = _read_labels(fitted, rows, layout)
    if labels is None:
        return []
    metric = fitted.metric._with_groups(labels.groups)
    score = metric(labels.truth, predicted(metric.needs is LABELS)[labels.known], labels.weights)
    if not np.isfinite(score):
        raise ValueError(f"{metric.name} is undefined on these rows.")
    weighted = "" if labels.weights is None else f", weighted by {rows.table.find(layout.weights)!r}"
    n_rows = count(len(labels.truth), "row")
    lines = [f"On {n_rows} of {rows.table.path} with a target{weighted}, {metric.name} is {score:.5g}."]
    if not len(fitted.pool.index):
        lines.append("A saved blend does not keep its training rows. If some are among these, the score is too good.")
    return lines


def _truth(fitted: Blend, table: FileTable, target: str, layout: Layout) -> Array:
    """Numbers, or the position of each label among the classes."""
    if fitted.pool._kind is NUMBERS:
        return read_quantities(table, target).to_numpy(float)
    assert fitted.classes is not None
    classes = fitted.classes.tolist()
    positions = {normalise_label(label): position for position, label in enumerate(classes)}
    positions |= {f"{label}.0": position for position, label in enumerate(classes) if not isinstance(label, str)}
    positions |= {layout.spell(label): position for position, label in enumerate(classes)}
    codes, labels = pd.factorize(as_text(table.columns[target]).to_pandas())
    truth = np.array([positions.get(label, positions.get(normalise_label(label), -1)) for label in labels])[codes]
    if (truth < 0).any():
        raise cell_error(table, target, truth < 0, f"is not among the classes {listing(classes, 10)}.")
    return truth
