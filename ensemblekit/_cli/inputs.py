"""From the options that commands share to files, pools and plugins."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from ensemblekit._io.prediction_files.collection import Collection, collect, sum_to_one
from ensemblekit._io.prediction_files.column_roles import Request, unclear
from ensemblekit._io.prediction_files.read import has_several_targets, make_pool, read_truth
from ensemblekit._plugins.folders import load_plugins
from ensemblekit._pool.pool import Pool


def load_plugin_folders(arguments: Namespace) -> None:
    for folder in arguments.plugins:
        load_plugins(folder)


def read(paths: dict[str, Path], arguments: Namespace, task: str | None, **changes: Any) -> Collection:
    named = {name: getattr(arguments, name) for name in ("id", "columns", "truth", "folds")}
    return collect(paths, Request(**named | changes), arguments.allow_absent, task == "classification")


def pools_by_target(files: Collection, task: str | None) -> dict[str | None, Pool]:
    """A pool for each target column, or, under None, the one pool of all the prediction columns."""
    if has_several_targets(files, task):
        return {name: make_pool(files, task, target=i) for i, name in enumerate(files.roles.predictions)}
    return {None: make_pool(files, task)}


def scored_pool(paths: dict[str, Path], arguments: Namespace, task: str | None) -> Pool:
    """The pool of out-of-fold files, with their truth."""
    if arguments.truth is None:
        raise ValueError(
            "Scoring needs the true values. Name their column with --truth, with --truth-file if it is elsewhere."
        )
    files = read(paths, arguments, task, **({"truth": None} if arguments.truth_file else {}))
    if has_several_targets(files, task):
        raise unclear(
            files.sheet, "the predictions do not sum to 1 as classes would, and one target is scored at a time"
        )
    labels = task == "classification"
    truth = read_truth(arguments.truth_file, arguments.truth, files, labels) if arguments.truth_file else None
    return make_pool(files, task, truth=truth)


def holds_numbers(files: Collection) -> bool:
    return all(columns[0].dtype != object for columns in files.members.values())


def is_quantity(files: Collection) -> bool:
    """Whether the predictions are numbers, other than a probability for each class."""
    return holds_numbers(files) and not all(map(sum_to_one, files.members.values()))
