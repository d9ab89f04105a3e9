"""Read prediction files whose truth is unknown, as a submission's is, or is kept elsewhere."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ensemblekit._io.prediction_files.column_roles import ColumnOptions, as_names
from ensemblekit._io.prediction_files.file_table import find_name, read_table
from ensemblekit._io.prediction_files.joining import JoinedFiles, join_files
from ensemblekit._utils.messages import listing


def join_unlabelled_files(
    paths: dict[str, Path], options: ColumnOptions, allow_absent: bool, labels: bool, oof: JoinedFiles | None = None
) -> JoinedFiles:
    """Join the files, and read no truth from them.

    The prediction is the first of these that the files have: the columns that the user named; those of the `oof`
    files; the column named like the truth, if the files differ on it; and the columns that are left.
    """
    options = replace(options, optional=True, lenient=True)
    first = read_table(next(iter(paths.values())))
    if not any(map(first.find, as_names(options.columns))):
        if oof is not None and oof.first_table.has_header and all(map(first.find, oof.roles.predictions)):
            options = replace(options, columns=oof.roles.predictions)
        elif options.truth and first.find(options.truth):
            files = join_files(paths, replace(options, columns=options.truth, truth=None), allow_absent, labels)
            if _all_have(files, options.truth) and _differ(files):
                return files
    files = join_files(paths, options, allow_absent, labels)
    _check_truth_is_unused(files, paths, options)
    return files


def _all_have(files: JoinedFiles, name: str) -> bool:
    return all(find_name(name, header) for header in files.headers.values())


def _differ(files: JoinedFiles) -> bool:
    first, *others = files.members.values()
    return not all(np.array_equal(first, other) for other in others)


def _check_truth_is_unused(files: JoinedFiles, paths: dict[str, Path], options: ColumnOptions) -> None:
    """Where only some files have a column named like the truth, it cannot be told from a prediction."""
    if not options.truth or _all_have(files, options.truth):
        return
    expected = [options.truth, *as_names(options.columns)]
    for member, names in files.column_names.items():
        if find_name(options.truth, files.headers[member]) and not find_name(names[0], expected):
            raise ValueError(
                f"It is unclear whether {paths[member]} has its prediction in {options.truth!r} or in "
                f"{listing(names)}. Name every file's prediction with columns=."
            )
