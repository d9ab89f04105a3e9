"""``ensemblekit blend``"""

from argparse import Namespace
from collections.abc import Hashable, Iterable
from pathlib import Path

import pandas as pd

from ensemblekit._analysis.compare import compare
from ensemblekit._blend.blend import blend
from ensemblekit._cli import in_options
from ensemblekit._cli.inputs import holds_numbers, is_quantity, load_plugin_folders, pools_by_target, read, scored_pool
from ensemblekit._combiners.combiner import Combiner
from ensemblekit._data.outputs import (
    LABELS,
)
from ensemblekit._io.prediction_files.collection import Collection
from ensemblekit._io.prediction_files.column_roles import unclear
from ensemblekit._io.prediction_files.names import named_paths, without_shared_ends
from ensemblekit._io.prediction_files.read import has_several_targets, make_pool
from ensemblekit._io.prediction_files.write import as_columns, check_output, write_sheet
from ensemblekit._utils.messages import count, listing

Outcome = tuple[Collection, dict[str, pd.Series], list[str]]  # the files, their blended columns, and what to say


def run(arguments: Namespace) -> None:
    load_plugin_folders(arguments)
    paths = named_paths(arguments.files)
    oof = _paired(named_paths(arguments.oof), paths) if arguments.oof else {}
    check_output(arguments.output, [*paths.values(), *oof.values(), *filter(None, [arguments.truth_file])])
    files, columns, lines = _learned(paths, oof, arguments) if oof else _fixed(paths, arguments)
    write_sheet(arguments.output, files.sheet, files.roles, columns)
    joined = f"joined by {listing(name or 'index' for name in files.roles.ids)}" if files.roles.ids else "by position"
    lines.append(f"Wrote {count(len(files.index), 'row')} to {arguments.output}, {joined}.")
    if copied := [name for name in files.sheet.columns if name not in (*columns, *files.roles.ids)]:
        lines.append(f"Copied from {files.sheet.path} as they are: {listing(copied, 10)}.")
    print("\n".join(lines))


def _fixed(paths: dict[str, Path], arguments: Namespace) -> Outcome:
    if arguments.metric or arguments.truth_file:
        raise ValueError("--metric and --truth-file are for learning a blend. Give the files to learn from with --oof.")
    combiner = _combiner(arguments, "mean")
    files = read(paths, arguments, arguments.task)
    if not holds_numbers(files):
        combiner = _combiner(arguments, "vote")
        _refuse_arithmetic(combiner, files, arguments)
    task = arguments.task or _task_for(combiner, files)
    columns: dict[str, pd.Series] = {}
    pools = pools_by_target(files.without_truth(), task)
    for target, pool in pools.items():
        fitted = blend(pool, combiner)
        gives_labels = task == "regression" or pool._kind is LABELS
        result = fitted.predict(pool) if gives_labels else fitted.predict_proba(pool)
        columns |= as_columns(result, files.sheet, files.roles.predictions if target is None else [target])
    each = f", each of {listing(pools)} on its own" if len(pools) > 1 else ""
    # A folder or a pattern may hold other files than the user thinks, or in another order.
    which = f"Members: {listing(paths, 20)}." if arguments.weights is None else _in_words(zip(paths, arguments.weights))
    return files, columns, [f"Blended {count(len(paths), 'file')} by {combiner.name}{each}.", which]


def _learned(paths: dict[str, Path], oof: dict[str, Path], arguments: Namespace) -> Outcome:
    combiner = _combiner(arguments, "auto")
    pool = scored_pool(oof, arguments, arguments.task)
    files = read(paths, arguments, pool.task if pool._kind is LABELS else None, optional=True)
    _refuse_arithmetic(combiner, files, arguments)
    if has_several_targets(files, pool.task):
        raise unclear(files.sheet, "the predictions are not of the kind that the --oof files hold")
    new = make_pool(files.without_truth(), pool.task, pool.classes)
    fitted = blend(pool, combiner, arguments.metric)
    gives_labels = pool.classes is None or new._kind is LABELS
    result = fitted.predict(new) if gives_labels else fitted.predict_proba(new)
    table = compare(pool, {"best": "best", "mean": "mean", combiner.name: combiner}, fitted.metric)
    lines = [f"{name}: learned from {oof[name]}, applied to {path}" for name, path in paths.items()]
    lines += ["", table.to_string(float_format="{:.5g}".format, na_rep=""), *map(in_options, table.attrs["notes"])]
    lines += ["", f"Blended {count(len(paths), 'file')} by {combiner.name}."]
    if fitted.weights is not None:
        lines.append(_in_words(fitted.weights.items()))
    return files, as_columns(result, files.sheet, files.roles.predictions), lines


def _in_words(weights: Iterable[tuple[Hashable, float]]) -> str:
    return "Weights: " + ", ".join(f"{name} {weight:.3g}" for name, weight in weights)


def _task_for(combiner: Combiner, files: Collection) -> str:
    """Numbers stay numbers, unless the combiner is only for classes and they could be labels or probabilities."""
    if not is_quantity(files):
        return "classification"
    if "regression" in combiner._traits.tasks:
        return "regression"
    columns = (column for own in files.members.values() for column in own)
    measured = any(((column % 1 > 0) & ((column < 0) | (column > 1))).any() for column in columns)
    return "regression" if measured else "classification"


def _combiner(arguments: Namespace, default: str) -> Combiner:
    params = dict(arguments.param)
    if arguments.weights is not None:
        if "weights" in params:
            raise ValueError("The weights are given twice, by --weights and by --param. Drop one.")
        params["weights"] = arguments.weights
    return Combiner(arguments.combiner or default, **params)


def _refuse_arithmetic(combiner: Combiner, files: Collection, arguments: Namespace) -> None:
    is_arithmetic = not combiner._is_object and "regression" in combiner._traits.tasks
    if is_arithmetic and not holds_numbers(files) and arguments.task != "classification":
        labels = pd.unique(next(iter(files.members.values()))[0])
        raise ValueError(
            f"{files.sheet.path} holds text labels ({listing(labels, 3)}), which have no {combiner.name}. "
            "Use --combiner vote."
        )


def _paired(oof: dict[str, Path], test: dict[str, Path]) -> dict[str, Path]:
    """Each test file's out-of-fold file: by name, or in order if the names say nothing."""
    if len(oof) != len(test):
        raise ValueError(
            f"There are {count(len(test), 'file')} to blend ({listing(test)}) but {len(oof)} after --oof "
            f"({listing(oof)}). Give each member one of each."
        )
    spellings = [(list(oof), list(test)), (without_shared_ends(list(oof)), without_shared_ends(list(test)))]
    for theirs, ours in spellings:
        if set(theirs) == set(ours) and len(set(ours)) == len(ours):
            by_name = dict(zip(theirs, oof.values()))
            return {member: by_name[name] for member, name in zip(test, ours)}
    if any(set(theirs) & set(ours) for theirs, ours in spellings):
        raise ValueError(
            f"Only some of the files to blend ({listing(test, 20)}) are named like the --oof files "
            f"({listing(oof, 20)}). Name each member's two files alike."
        )
    return dict(zip(test, oof.values()))
