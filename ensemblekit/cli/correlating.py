"""``ensemblekit correlate``"""

from argparse import Namespace

from ensemblekit.analysis.pairs.measures import pairwise
from ensemblekit.cli.inputs import is_quantity, pools_by_target, read
from ensemblekit.pool.files.naming import named_paths

_OF_NUMBERS = {"pearson": "Pearson", "spearman": "Spearman", "kendall": "Kendall"}
_OF_LABELS = {"kappa": "Cohen's kappa", "label_disagreement": "Share of rows with different labels"}


def run(arguments: Namespace) -> None:
    if len(paths := named_paths(arguments.files)) < 2:
        raise ValueError("A correlation needs two files or more.")
    files = read(paths, arguments, arguments.task).without_truth()
    task = arguments.task or ("regression" if is_quantity(files) else "classification")
    blocks = []
    for target, pool in pools_by_target(files, task).items():
        for measure, title in (_OF_LABELS if pool.predictions.labels_only else _OF_NUMBERS).items():
            table = pairwise(pool, measure)
            # Numbers head the columns, as file names are long.
            table = table.set_axis([f"{i} {name}" for i, name in enumerate(pool.names, 1)])
            table = table.set_axis(range(1, len(table) + 1), axis=1)
            heading = title if target is None else f"{title}, {target}"
            blocks.append(f"{heading}\n{table.to_string(float_format='{:.4f}'.format)}")
    print("\n\n".join(blocks))
