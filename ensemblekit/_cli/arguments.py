"""The commands and their options. Each command names the module whose `run` carries it out."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from ast import literal_eval
from pathlib import Path
from typing import Any, NoReturn

from ensemblekit import __version__


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "required: FILE" in message:
            message += ". Put the files before --id, --columns and --oof, which take every word that follows them."
        super().error(message)


def parse(argv: list[str]) -> Namespace:
    parser = _Parser(prog="ensemblekit", description="Blend and compare prediction files, or open the lab.")
    parser.add_argument("--version", action="version", version=f"ensemblekit {__version__}")
    _add_plugins(parser, "plugins_first")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, module: str, purpose: str) -> ArgumentParser:
        own = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        own.set_defaults(module=module)
        own.add_argument("--traceback", action="store_true", help="show where an error arose")
        return own

    blend = command("blend", "blend", "combine prediction files into one, in the first file's shape")
    _add_files(blend)
    blend.add_argument("-o", "--output", type=_path, required=True, help="a .csv, .tsv, .csv.gz, .parquet or .npy file")
    blend.add_argument("--combiner", help="by default mean, vote for text labels, or auto with --oof")
    blend.add_argument("--weights", type=_weights, metavar="3,1,1", help="a weight for each file, in their order")
    blend.add_argument(
        "--param", type=_parameter, action="append", default=[], metavar="NAME=VALUE", help="a combiner's parameter"
    )
    blend.add_argument(
        "--oof", nargs="+", action="extend", metavar="FILE", help="each member's out-of-fold predictions, to learn from"
    )
    _add_scoring(blend)

    correlate = command("correlate", "correlate", "print Pearson, Spearman and Kendall correlations")
    _add_files(correlate)
    correlate.add_argument("--exact", action="store_true", help="never estimate Kendall's tau, however long it takes")

    report = command("report", "report", "write an HTML report on out-of-fold prediction files")
    _add_files(report)
    report.add_argument("-o", "--output", type=_path, default=Path("report.html"), help="by default report.html")
    _add_scoring(report)

    _add_plugins(command("plugins", "plugins", "list the combiners and samplers, and any that failed to load"))

    lab = command("lab", "lab", "copy the notebooks and example plugins to a folder, and start JupyterLab there")
    lab.add_argument(
        "folder", type=_path, nargs="?", default=Path("ensemblekit-lab"), help="by default ensemblekit-lab"
    )
    lab.add_argument("--no-start", action="store_true", help="only copy")
    lab.epilog = "Files that exist are left as they are. Options after -- go to JupyterLab."

    ours = argv.index("--") if argv[:1] == ["lab"] and "--" in argv else len(argv)
    arguments = parser.parse_args(argv[:ours] or ["--help"])
    arguments.jupyter = argv[ours + 1 :]
    arguments.plugins = arguments.plugins_first + getattr(arguments, "plugins", [])
    return arguments


def _add_files(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="CSV, Parquet or NPY files, or folders of them")
    group = parser.add_argument_group("columns, where they cannot be told from the files")
    ids, folds = group.add_mutually_exclusive_group(), group.add_mutually_exclusive_group()
    ids.add_argument("--id", nargs="+", action="extend", metavar="COL", help="what identifies a row")
    ids.add_argument("--no-id", dest="id", action="store_false", default=None, help="match rows by position")
    group.add_argument("--columns", nargs="+", action="extend", metavar="COL", help="the predictions")
    group.add_argument("--truth", metavar="COL", help="the true values")
    folds.add_argument("--folds", metavar="COL", help="the fold that held out each row")
    folds.add_argument("--no-folds", dest="folds", action="store_false", default=None, help="ignore a fold column")
    group.add_argument("--task", choices=["classification", "regression"])
    group.add_argument("--allow-absent", action="store_true", help="where a file has no value, use the others")


def _add_scoring(parser: ArgumentParser) -> None:
    parser.add_argument("--truth-file", type=_path, metavar="FILE", help="a table with the ids and the --truth column")
    parser.add_argument("--metric", help="by default log_loss, accuracy for labels, or rmse")
    _add_plugins(parser)


def _add_plugins(parser: ArgumentParser, dest: str = "plugins") -> None:
    parser.add_argument(
        "--plugins",
        dest=dest,
        type=_path,
        action="append",
        default=[],
        metavar="DIR",
        help="load this folder's plugins",
    )


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _weights(text: str) -> list[float]:
    try:
        return [float(weight) for weight in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of numbers such as 3,1,0.5") from None


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not of the form rounds=100")
    try:
        return name, literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value
