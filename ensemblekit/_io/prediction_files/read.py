"""Prediction files in, `Pool` out."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ensemblekit._io.prediction_files.cells import bad_cell, read_values
from ensemblekit._io.prediction_files.collection import Collection, collect, shape_of, sum_to_one
from ensemblekit._io.prediction_files.column_roles import Names, Request, assign_roles
from ensemblekit._io.prediction_files.file_table import read_sheet
from ensemblekit._io.prediction_files.ids import Keys
from ensemblekit._io.prediction_files.names import as_label, match_columns, named_paths
from ensemblekit._pool.from_predictions import names_class
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.messages import listing


def read_predictions(
    paths: Any,
    id: Names | Literal[False] | None = None,
    columns: Names | None = None,
    truth: Any = None,
    folds: Any = None,
    task: str | None = None,
    classes: Any = None,
    allow_absent: bool = False,
) -> Pool:
    """A pool with a member for each CSV, Parquet or NPY file. Rows are joined by id, in the first file's order.

    Parameters
    ----------
    paths : list, dict by member name, folder or pattern
        Members are named after their files, with the folder where two names clash.
    id : str, list of str or False, optional
        The column or columns that identify a row. By default: columns named like an id, or else a first column of
        text or whole numbers, or else pandas' unnamed index. With none, or False, rows are matched by position.
    columns : str or list of str, optional
        The prediction, or a column for each class. By default, those that are left.
    truth, folds : str or array-like, optional
        A column on which the files agree, or the values themselves (a Series is aligned by id). A column named like
        ``fold`` gives the folds unless ``folds=False``.
    task : {"classification", "regression"}, optional
        Needed where the values could be either. Without a truth, one column of fractions is read as plain numbers.
    classes : array-like, optional
        The classes. For test files, give those of the out-of-fold pool.
    allow_absent : bool
        Whether an empty cell, or an id that only a later file lacks, makes that member absent and is not an error.

    Examples
    --------
    >>> folder = getfixture("tmp_path")
    >>> _ = (folder / "a.csv").write_text("id,price\\n007,1.5\\n008,2.5\\n")
    >>> _ = (folder / "b.csv").write_text("id,guess\\n008,4.5\\n007,3.5\\n")
    >>> read_predictions(folder).to_frame().loc["007"].to_dict()
    {'a': 1.5, 'b': 3.5}
    """
    truth_name, truth = (truth or None, None) if isinstance(truth, str) or truth is False else (None, truth)
    named = isinstance(folds, str) or folds is None or folds is False
    request, folds = Request(id, columns, truth_name, folds if named else False), None if named else folds
    files = collect(named_paths(paths), request, allow_absent, task == "classification" or classes is not None)
    if has_several_targets(files, task):
        names = files.roles.predictions
        raise ValueError(
            f"{files.sheet.path} has {shape_of(files.sheet, names)}, which are not class probabilities that sum to 1 "
            "in every file. "
            f"A pool has one target: read each with columns=, such as columns={names[0]!r}. If the columns are "
            "members or repeats, pass them to ek.Pool.from_predictions."
        )
    return make_pool(files, task, classes, truth=_for_ids(truth, files.index), folds=_for_ids(folds, files.index))


def has_several_targets(files: Collection, task: str | None) -> bool:
    several = len(files.roles.predictions) > 1
    return several and (task == "regression" or not all(map(sum_to_one, files.members.values())))


def make_pool(
    files: Collection, task: str | None, classes: Any = None, target: int = 0, truth: Any = None, folds: Any = None
) -> Pool:
    """The pool of the files' class columns, or of one of their targets. `truth` and `folds` replace the files' own."""
    truth, folds = files.truth if truth is None else truth, files.folds if folds is None else folds
    members: dict[str, Any]
    if len(files.roles.predictions) == 1 or has_several_targets(files, task):
        members = {
            name: pd.Series(own[target], files.index, name=files.headings[name][target], copy=False)
            for name, own in files.members.items()
        }
        if classes is None and truth is not None and task != "regression":
            classes = _headed_class_last(members, truth)
        if task is None and truth is None and classes is None and any(map(_has_fractions, members.values())):
            task = "regression"
    else:
        known = classes if classes is not None else [] if truth is None else pd.unique(np.asarray(truth))
        header = _class_labels(files.roles.predictions, np.asarray(known).tolist()) if files.sheet.named else None
        members = {name: pd.DataFrame(np.transpose(own), files.index, header) for name, own in files.members.items()}
    return Pool.from_predictions(members, truth, classes, task, folds)


def read_truth(path: Path, name: str, files: Collection, labels: bool = False) -> pd.Series:
    """One column of another file, such as the training table, for the rows of the prediction files."""
    sheet = read_sheet(path)
    if lacking := [column for column in files.roles.ids if sheet.find(column) is None]:
        raise ValueError(
            f"{files.sheet.path} has the id {listing(column or 'index' for column in lacking)}, but {path} has only "
            f"{listing(sheet.columns, 20)}. Give both the same id, or pass id=False to match rows by position."
        )
    sheet, roles = assign_roles(sheet, Request(files.roles.ids or False, name, folds=False))
    positions = Keys.of(files.sheet, files.roles.ids).positions_in(Keys.of(sheet, roles.ids))
    truth = read_values(sheet, roles.predictions[0], labels)
    if (gaps := pd.isna(truth[positions])).any():
        wrong = np.isin(np.arange(len(truth)), positions[gaps])
        raise bad_cell(sheet, roles.predictions[0], wrong, "gives no truth. Fill it in, or delete that row everywhere.")
    return pd.Series(truth[positions], files.index, name=name)


def _headed_class_last(members: dict[str, pd.Series], truth: Any) -> list[Any] | None:
    """The two classes, if every file's one probability is headed by the same of them: that is the positive one."""
    if all(map(_has_fractions, members.values())) and len(labels := pd.unique(pd.Series(truth)).tolist()) == 2:
        for order in (labels, labels[::-1]):
            if all(names_class(values.name, order[1]) for values in members.values()):
                return order
    return None


def _has_fractions(values: pd.Series) -> bool:
    return values.dtype.kind == "f" and any((part % 1 > 0).any() for part in (values.iloc[:64], values))


def _class_labels(columns: list[str], known: list[Any]) -> list[Any]:
    """The class of each column, spelled as the truth spells it."""
    labels = [as_label(name) for name in columns]
    if any(isinstance(label, str) for label in labels):
        labels = [name.strip() for name in columns]
    positions = match_columns(columns, known)
    if labels == list(range(len(labels))) and None in positions and len(known) == len(labels):
        return labels  # pandas' default header gives positions, not names
    return [label if position is None else known[position] for label, position in zip(labels, positions)]


def _for_ids(values: Any, index: pd.Index) -> Any:
    """Values given in Python, for the files' rows."""
    if not isinstance(values, pd.Series):
        return values
    if values.index.has_duplicates or not (found := index.isin(values.index)).any():
        raise ValueError(
            f"The Series {values.name!r} has the index {listing(values.index)}, which does not match the files' ids "
            f"{listing(index)} one to one. Index it by those, or pass an array in the first file's order."
        )
    if not found.all():
        raise ValueError(f"The Series {values.name!r} lacks the ids {listing(index[~found])}. Give it every row.")
    return values.reindex(index)
