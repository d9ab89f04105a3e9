"""Load the files, pools and plugins that the shared options name."""

from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ensemblekit._io.prediction_files.column_roles import ColumnOptions, unclear_roles_error
from ensemblekit._io.prediction_files.consistency import sum_to_one
from ensemblekit._io.prediction_files.joining import JoinedFiles, join_files
from ensemblekit._io.prediction_files.read import has_several_targets, make_pool, read_truth
from ensemblekit._io.prediction_files.unlabelled import join_unlabelled_files
from ensemblekit._metrics.metric import Metric
from ensemblekit._metrics.registry import metrics
from ensemblekit._plugins.folders import load_plugins
from ensemblekit._pool.pool import Pool


def load_plugin_folders(arguments: Namespace) -> None:
    for folder in arguments.plugins:
        load_plugins(folder)


def chosen_metric(arguments: Namespace) -> Metric | str | None:
    """What ``--metric`` names, once the plugins are loaded."""
    if arguments.metric is None:
        return None
    name, parameters = arguments.metric
    try:
        return Metric(name, **parameters) if parameters or name in metrics else name
    except TypeError as error:
        raise ValueError(f"{error} Parameters follow the name: --metric {name}:NAME=VALUE.") from None


def input_paths(arguments: Namespace, paths: Iterable[Path]) -> list[Path]:
    """These prediction files, and the file of true values if there is one."""
    if arguments.truth_file:
        return [*paths, arguments.truth_file]
    return list(paths)


def column_options(arguments: Namespace) -> ColumnOptions:
    return ColumnOptions(arguments.id, arguments.columns, arguments.truth, arguments.folds)


def read_files(paths: dict[str, Path], arguments: Namespace) -> JoinedFiles:
    labels = arguments.task == "classification"
    return join_files(paths, column_options(arguments), arguments.allow_absent, labels)


def pools_by_target(files: JoinedFiles, task: str | None) -> dict[str | None, Pool]:
    """A pool for each target column, or, under None, the one pool of all the prediction columns."""
    if has_several_targets(files, task):
        return {name: make_pool(files, task, target=i) for i, name in enumerate(files.roles.predictions)}
    return {None: make_pool(files, task)}


def read_oof_files(paths: dict[str, Path], arguments: Namespace) -> JoinedFiles:
    """Out-of-fold files, with their truth. They need not have the named columns: see `check_names_occur`."""
    if arguments.truth is None:
        raise ValueError(
            "Scoring needs the true values. Name their column with --truth, with --truth-file if it is elsewhere."
        )
    options = replace(column_options(arguments), lenient=True)
    labels = arguments.task == "classification"
    if not arguments.truth_file:
        return join_files(paths, options, arguments.allow_absent, labels)
    files = join_unlabelled_files(paths, options, arguments.allow_absent, labels)
    if arguments.folds and files.folds is None:
        files = replace(files, folds=read_truth(arguments.truth_file, arguments.folds, files, role="fold"))
    return replace(files, truth=read_truth(arguments.truth_file, arguments.truth, files, labels))


def scored_pool(files: JoinedFiles, arguments: Namespace) -> Pool:
    """The pool of out-of-fold files."""
    if has_several_targets(files, arguments.task):
        raise unclear_roles_error(
            files.first_table, "the predictions do not sum to 1 as classes would, and one target is scored at a time"
        )
    return make_pool(files, arguments.task, positive=arguments.positive)


def holds_numbers(files: JoinedFiles) -> bool:
    return all(columns[0].dtype != object for columns in files.members.values())


def holds_plain_numbers(files: JoinedFiles) -> bool:
    """Whether the predictions are numbers, other than a probability for each class."""
    return holds_numbers(files) and not all(map(sum_to_one, files.members.values()))
