"""Read prediction files into a `Pool`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from ensemblekit._io.prediction_files.cells import cell_error, read_values
from ensemblekit._io.prediction_files.column_roles import ColumnOptions, Names, assign_roles
from ensemblekit._io.prediction_files.consistency import sum_to_one
from ensemblekit._io.prediction_files.file_table import read_table
from ensemblekit._io.prediction_files.ids import Ids
from ensemblekit._io.prediction_files.joining import JoinedFiles, describe_shape, join_files
from ensemblekit._io.prediction_files.names import as_label, match_columns, named_paths
from ensemblekit._io.prediction_files.pairing import by_member_name
from ensemblekit._io.prediction_files.unlabelled import join_unlabelled_files
from ensemblekit._pool.add_predictions import add_test_predictions
from ensemblekit._pool.pool import Pool
from ensemblekit._pool.task_inference import normalise_label
from ensemblekit._pool.unlabelled import class_named_by
from ensemblekit._utils.messages import listing
from ensemblekit._utils.types import FilePath, Vector


def read_predictions(
    paths: FilePath | Iterable[FilePath] | Mapping[str, FilePath],
    id: Names | Literal[False] | None = None,
    columns: Names | None = None,
    truth: str | Vector | None = None,
    folds: str | Vector | Literal[False] | None = None,
    task: str | None = None,
    classes: Vector | None = None,
    allow_absent: bool = False,
    positive: object = None,
    test: FilePath | Iterable[FilePath] | Mapping[str, FilePath] | None = None,
) -> Pool:
    r"""Read CSV, Parquet or NPY files of predictions into a pool, with a member for each file.

    Use it for out-of-fold or test predictions that were made elsewhere, such as Kaggle submissions. Rows are joined
    by id, and come in the first file's order.

    Parameters
    ----------
    paths : str, path, list of these, or dict of {str: path}
        Files, folders or patterns such as ``"oof/*.csv"``, or a file for each member name. Without a dict, members
        are named after their files, with the folder where two names are the same.
    id : str, list of str or False, optional
        The column or columns that identify a row. By default: columns named like an id, or else a first column of
        text or whole numbers, or else pandas' unnamed index. With no such column, or with False, rows are matched by
        position.
    columns : str or list of str, optional
        The column of predictions, or a column for each class. By default, the columns that have no other role. Here and
        in `id`, each file uses the names that it has.
    truth : str or array-like of shape (n_rows,), optional
        The target: the name of a column on which the files agree, or the values. A Series is aligned by id.
    folds : str, array-like of shape (n_rows,) or False, optional
        The fold that held out each row, given like `truth`. By default a column named like ``fold``, which False
        ignores.
    task : {"classification", "regression"}, optional
        Needed where the values could be either. Without `truth`, one column of fractions is read as plain numbers.
    classes : array-like of shape (n_classes,), optional
        The classes. For test files, give those of the out-of-fold pool.
    allow_absent : bool, default=False
        If True, an empty cell, or an id that a file lacks, makes that member absent on that row. The longest file
        must have every id, and gives the order. If False, such missing values are an error.
    positive : label, optional
        The positive one of two classes, and the class that a single probability is of. By default the class that
        heads that column in every file. Failing that it is chosen as in `cross_fit`, and the column is of the last.
    test : str, path, list of these, or dict of {str: path}, optional
        The members' files of test predictions, which become `Pool.test`. They are paired with `paths` by name, less
        any start or end that all share, as in ``oof_knn.csv`` and ``test_knn.csv``. They have a truth only if they
        hold its column beside the predictions.

    Returns
    -------
    Pool
        A member for each file, with the ids as its index.

    See Also
    --------
    write_predictions : Write a blend's predictions in the shape of one of the files.
    Pool.from_predictions : Make a pool from predictions that are already in memory.

    Examples
    --------
    >>> import ensemblekit as ek
    >>> import tempfile
    >>> from pathlib import Path
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "forest.csv").write_text("id,price\n007,1.5\n008,2.5\n")
    ...     _ = Path(folder, "ridge.csv").write_text("id,guess\n008,4.5\n007,3.5\n")
    ...     pool = ek.read_predictions(folder)
    >>> pool.to_frame().loc["007"].to_dict()
    {'forest': 1.5, 'ridge': 3.5}
    """
    truth_column, truth_values = _column_or_values(truth)
    folds_column, folds_values = _column_or_values(folds)
    options = ColumnOptions(id, columns, truth=truth_column or None, folds=folds_column)
    labels = task == "classification" or classes is not None or positive is not None
    files = join_files(named_paths(paths), options, allow_absent, labels)
    if has_several_targets(files, task):
        names = files.roles.predictions
        raise ValueError(
            f"{files.first_table.path} has {describe_shape(files.first_table, names)}, which are not class "
            "probabilities that sum to 1 in every file. "
            f"A pool has one target: read each with columns=, such as columns={names[0]!r}. If the columns are "
            "members or repeats, pass them to ek.Pool.from_predictions. If one holds true values, name it with truth=."
        )
    truth_values = _align_to_ids(truth_values, files.index)
    folds_values = _align_to_ids(folds_values, files.index)
    pool = make_pool(files, task, classes, truth=truth_values, folds=folds_values, positive=positive)
    if test is None:
        return pool
    test_paths = by_member_name(pool.names, named_paths(test))
    test_files = join_unlabelled_files(test_paths, options, allow_absent, labels, oof=files)
    test_truth = None
    if test_files.roles.truth is not None:
        test_truth = read_truth(test_files.first_table.path, test_files.roles.truth, test_files, labels)
    test_classes = pool.classes if pool._encoding.named else None
    test_pool = make_pool(test_files.without_truth(), pool.task, test_classes)
    return add_test_predictions(pool, (test_pool, test_truth), pool.names)


def _column_or_values(argument: Any) -> tuple[str | Literal[False] | None, Any]:
    """`truth` or `folds` as the column to read, and the values. With values, no column is looked for."""
    if isinstance(argument, str) or argument is None or argument is False:
        return argument, None
    return False, argument


def has_several_targets(files: JoinedFiles, task: str | None) -> bool:
    """Whether the files have several prediction columns that are not the probabilities of one target's classes."""
    if len(files.roles.predictions) < 2:
        return False
    return task == "regression" or not all(map(sum_to_one, files.members.values()))


def make_pool(
    files: JoinedFiles,
    task: str | None,
    classes: Any = None,
    target: int = 0,
    truth: Any = None,
    folds: Any = None,
    positive: Any = None,
) -> Pool:
    """The pool of the files' class columns, or of one of their targets. `truth` and `folds` replace the files'."""
    if truth is None:
        truth = files.truth
    if folds is None:
        folds = files.folds
    labels = [] if task == "regression" else _known_classes(truth, classes)
    positive = _spelled_as(positive, labels)
    if len(files.roles.predictions) > 1 and not has_several_targets(files, task):
        return Pool.from_predictions(_probability_frames(files, labels), truth, classes, task, folds, positive=positive)

    members = {
        name: pd.Series(columns[target], files.index, name=files.column_names[name][target], copy=False)
        for name, columns in files.members.items()
    }
    if positive is None:
        positive = _class_of_headings(members, labels)
    if task is None and not labels and positive is None and any(map(_has_fractions, members.values())):
        task = "regression"
    return Pool.from_predictions(members, truth, classes, task, folds, positive=positive)


def _probability_frames(files: JoinedFiles, known_classes: list[Any]) -> dict[str, pd.DataFrame]:
    """For each member, a table with a column for each class."""
    labels = None
    if files.first_table.has_header:
        labels = _class_labels(files.roles.predictions, known_classes)
    return {name: pd.DataFrame(np.transpose(columns), files.index, labels) for name, columns in files.members.items()}


def read_truth(path: Path, name: str, files: JoinedFiles, labels: bool = False, role: str = "truth") -> pd.Series:
    """One column of another file, such as the training table, for the rows of the prediction files."""
    table = read_table(path)
    missing_ids = [column or "index" for column in files.roles.ids if table.find(column) is None]
    if missing_ids:
        raise ValueError(
            f"{files.first_table.path} has the id {listing(missing_ids)}, but {path} has only "
            f"{listing(table.columns, 20)}. Give both the same id, or pass id=False to match rows by position."
        )
    table, roles = assign_roles(table, ColumnOptions(id=files.roles.ids or False, columns=name, folds=False))
    positions = Ids.of(files.first_table, files.roles.ids).positions_in(Ids.of(table, roles.ids))
    column = roles.predictions[0]
    truth = read_values(table, column, labels)
    missing = pd.isna(truth[positions])
    if missing.any():
        wrong = np.isin(np.arange(len(truth)), positions[missing])
        raise cell_error(table, column, wrong, f"gives no {role}. Fill it in, or delete that row everywhere.")
    return pd.Series(truth[positions], files.index, name=name)


def _known_classes(truth: Any, classes: Any) -> list[Any]:
    if classes is not None:
        return np.asarray(classes).tolist()
    if truth is not None:
        return pd.unique(np.asarray(truth)).tolist()
    return []


def _spelled_as(positive: Any, labels: list[Any]) -> Any:
    """The label that `positive` stands for. The command line gives numbers and booleans as text."""
    if not isinstance(positive, str) or positive in labels:
        return positive
    return next((label for label in labels if normalise_label(label) == normalise_label(positive)), positive)


def _class_of_headings(members: dict[str, pd.Series], labels: list[Any]) -> Any:
    """The one of two classes after which every file's one probability column is named, or None."""
    if len(labels) != 2 or not all(map(_has_fractions, members.values())):
        return None
    position, *others = {class_named_by(values.name, labels) for values in members.values()}
    return None if position is None or others else labels[position]


def _has_fractions(values: pd.Series) -> bool:
    if values.dtype.kind != "f":
        return False
    return any((part % 1 > 0).any() for part in (values.iloc[:64], values))  # the first rows nearly always tell


def _class_labels(columns: list[str], known: list[Any]) -> list[Any]:
    """The class of each column, spelled as the truth spells it."""
    labels = [as_label(name) for name in columns]
    if any(isinstance(label, str) for label in labels):
        labels = [name.strip() for name in columns]
    positions = match_columns(columns, known)
    if labels == list(range(len(labels))) and None in positions and len(known) == len(labels):
        return labels  # pandas' default header gives positions, not names
    return [label if position is None else known[position] for label, position in zip(labels, positions)]


def _align_to_ids(values: Any, index: pd.Index) -> Any:
    """A Series in the order of the files' rows. Anything else as it is."""
    if not isinstance(values, pd.Series):
        return values
    found = index.isin(values.index)
    if values.index.has_duplicates or not found.any():
        raise ValueError(
            f"The Series {values.name!r} has the index {listing(values.index)}, which does not match the files' ids "
            f"{listing(index)} one to one. Index it by those, or pass an array in the first file's order."
        )
    if not found.all():
        raise ValueError(f"The Series {values.name!r} lacks the ids {listing(index[~found])}. Give it every row.")
    return values.reindex(index)
