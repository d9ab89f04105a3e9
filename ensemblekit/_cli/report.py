"""``ensemblekit report``: write an HTML report on out-of-fold prediction files."""

from argparse import Namespace

from ensemblekit._cli.inputs import (
    chosen_metric,
    column_options,
    input_paths,
    load_plugin_folders,
    read_oof_files,
    scored_pool,
)
from ensemblekit._io.prediction_files.joining import check_names_occur
from ensemblekit._io.prediction_files.names import named_paths
from ensemblekit._io.prediction_files.read import has_several_targets
from ensemblekit._io.prediction_files.write import check_not_an_input
from ensemblekit._report.page import report


def run(arguments: Namespace) -> None:
    load_plugin_folders(arguments)
    paths = named_paths(arguments.files)
    check_not_an_input(arguments.output, input_paths(arguments, paths.values()))
    # `-o oof/*.csv` would otherwise put the page in place of the first file.
    if arguments.output.suffix.lower() not in (".html", ".htm"):
        raise ValueError(
            f"The report is a web page, but would be written to {arguments.output}. End the name in .html."
        )
    files = read_oof_files(paths, arguments)
    check_names_occur(column_options(arguments), files)
    if len(paths) == 1 and has_several_targets(files, arguments.task):
        files = files.columns_as_members()
    pool = scored_pool(files, arguments)
    written = report(pool, arguments.output, chosen_metric(arguments))
    print(f"Wrote {written}.")
