"""``ensemblekit correlate``: print how similar the predictions in several files are."""

from argparse import Namespace

import pandas as pd

from ensemblekit._analysis.pairwise.kendall_sampled import DECIMALS
from ensemblekit._analysis.pairwise.measures import pairwise
from ensemblekit._cli import in_cli_terms
from ensemblekit._cli.inputs import holds_plain_numbers, pools_by_target, read_files
from ensemblekit._data.outputs import LABELS
from ensemblekit._io.prediction_files.names import named_paths
from ensemblekit._io.prediction_files.read import has_several_targets

_NUMBER_MEASURES = {"pearson": "Pearson", "spearman": "Spearman", "kendall": "Kendall"}
_LABEL_MEASURES = {"kappa": "Cohen's kappa", "label_disagreement": "Share of rows with different labels"}


def run(arguments: Namespace) -> None:
    paths = named_paths(arguments.files)
    files = read_files(paths, arguments).without_truth()
    if len(paths) == 1 and has_several_targets(files, arguments.task):
        files = files.columns_as_members()
    if len(files.members) < 2:
        raise ValueError("A correlation needs two files or more, or one with a column for each member.")
    task = arguments.task
    if task is None:
        task = "regression" if holds_plain_numbers(files) else "classification"
    blocks = []
    for target, pool in pools_by_target(files, task).items():
        measures = _LABEL_MEASURES if pool._kind is LABELS else _NUMBER_MEASURES
        for measure, title in measures.items():
            if target is not None:
                title += f", {target}"
            table = pairwise(pool, measure, arguments.exact)
            blocks.append(f"{title}\n{_format_table(table, pool.names)}")
    print("\n\n".join(blocks))


def _format_table(table: pd.DataFrame, names: list[str]) -> str:
    # File names are long, so the columns get only their numbers.
    numbers = range(1, len(names) + 1)
    numbered = table.set_axis([f"{number} {name}" for number, name in zip(numbers, names)]).set_axis(numbers, axis=1)
    if table.attrs["standard_error"] > 0:  # the values are estimates
        note = in_cli_terms(table.attrs["notes"][-1])  # the other notes were given as warnings
        return numbered.to_string(float_format=f"%.{DECIMALS}f") + f"\n{note}"
    return numbered.to_string(float_format="%.4f")
