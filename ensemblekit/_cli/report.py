"""``ensemblekit report``"""

from argparse import Namespace

from ensemblekit._cli.inputs import load_plugin_folders, scored_pool
from ensemblekit._io.prediction_files.names import named_paths
from ensemblekit._io.prediction_files.write import refuse_overwriting
from ensemblekit._report.page import report


def run(arguments: Namespace) -> None:
    load_plugin_folders(arguments)
    paths = named_paths(arguments.files)
    refuse_overwriting(arguments.output, [*paths.values(), *filter(None, [arguments.truth_file])])
    # `-o oof/*.csv` would otherwise put the page in place of the first file.
    if arguments.output.suffix.lower() not in (".html", ".htm"):
        raise ValueError(
            f"The report is a web page, but would be written to {arguments.output}. End the name in .html."
        )
    print(f"Wrote {report(scored_pool(paths, arguments, arguments.task), arguments.output, arguments.metric)}.")
