"""``ensemblekit report``: write an HTML report on out-of-fold prediction files."""

from argparse import Namespace

from ensemblekit._cli.inputs import input_paths, load_plugin_folders, scored_pool
from ensemblekit._io.prediction_files.names import named_paths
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
    pool = scored_pool(paths, arguments, arguments.task)
    written = report(pool, arguments.output, arguments.metric)
    print(f"Wrote {written}.")
