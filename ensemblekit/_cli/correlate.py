"""``ensemblekit correlate``"""

from argparse import Namespace

from ensemblekit._analysis.pairwise.kendall_sampled import DECIMALS
from ensemblekit._analysis.pairwise.measures import pairwise
from ensemblekit._cli import in_options
from ensemblekit._cli.inputs import is_quantity, pools_by_target, read
from ensemblekit._data.outputs import (
    LABELS,
)
from ensemblekit._io.prediction_files.names import named_paths

_OF_NUMBERS = {"pearson": "Pearson", "spearman": "Spearman", "kendall": "Kendall"}
_OF_LABELS = {"kappa": "Cohen's kappa", "label_disagreement": "Share of rows with different labels"}


def run(arguments: Namespace) -> None:
    if len(paths := named_paths(arguments.files)) < 2:
        raise ValueError("A correlation needs two files or more.")
    files = read(paths, arguments, arguments.task).without_truth()
    task = arguments.task or ("regression" if is_quantity(files) else "classification")
    blocks = []
    for target, pool in pools_by_target(files, task).items():
        for measure, title in (_OF_LABELS if pool._kind is LABELS else _OF_NUMBERS).items():
            table = pairwise(pool, measure, arguments.exact)
            estimated = table.attrs["standard_error"] > 0
            # The other notes were given as warnings.
            notes = [in_options(table.attrs["notes"][-1])] if estimated else []
            # Numbers head the columns, as file names are long.
            table = table.set_axis([f"{i} {name}" for i, name in enumerate(pool.names, 1)])
            table = table.set_axis(range(1, len(table) + 1), axis=1)
            heading = title if target is None else f"{title}, {target}"
            figures = table.to_string(float_format=f"%.{DECIMALS if estimated else 4}f")
            blocks.append("\n".join([heading, figures, *notes]))
    print("\n\n".join(blocks))
