"""The commands and their options. The `run` function in the module of the same name carries a command out."""

import re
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

    def add_command(name: str, purpose: str) -> ArgumentParser:
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        command.set_defaults(module=name)
        command.add_argument("--traceback", action="store_true", help="show where an error arose")
        return command

    _define_blend(add_command("blend", "combine prediction files into one, in the first file's shape"))
    _define_correlate(add_command("correlate", "print Pearson, Spearman and Kendall correlations"))
    _define_report(add_command("report", "write an HTML report on out-of-fold prediction files"))
    _add_plugins(add_command("plugins", "list the combiners, samplers and metrics, and any that failed to load"))
    _define_lab(add_command("lab", "copy the notebooks and example plugins to a folder, and start JupyterLab there"))

    jupyter_options = []
    if argv[:1] == ["lab"] and "--" in argv:
        separator = argv.index("--")
        jupyter_options = argv[separator + 1 :]
        argv = argv[:separator]
    arguments = parser.parse_args(argv or ["--help"])
    arguments.jupyter = jupyter_options
    arguments.plugins = arguments.plugins_first + getattr(arguments, "plugins", [])
    return arguments


def _define_blend(parser: ArgumentParser) -> None:
    _add_files(parser)
    parser.add_argument(
        "-o", "--output", type=_path, required=True, help="a .csv, .tsv, .csv.gz, .parquet or .npy file"
    )
    parser.add_argument("--combiner", help="by default mean, vote for text labels, or auto with --oof")
    parser.add_argument("--weights", type=_weights, metavar="3,1,1", help="a weight for each file, in their order")
    parser.add_argument(
        "--param", type=_parameter, action="append", default=[], metavar="NAME=VALUE", help="a combiner's parameter"
    )
    parser.add_argument(
        "--oof", nargs="+", action="extend", metavar="FILE", help="each member's out-of-fold predictions, to learn from"
    )
    decision = parser.add_mutually_exclusive_group()
    decision.add_argument(
        "--threshold", type=float, metavar="P", help="write labels: the positive class from this probability"
    )
    decision.add_argument(
        "--probabilities", action="store_true", help="keep probabilities or numbers, though --metric is of labels"
    )
    _add_scoring(parser)


def _define_correlate(parser: ArgumentParser) -> None:
    _add_files(parser)
    parser.add_argument("--exact", action="store_true", help="never estimate Kendall's tau, however long it takes")


def _define_report(parser: ArgumentParser) -> None:
    _add_files(parser)
    parser.add_argument("-o", "--output", type=_path, default=Path("report.html"), help="by default report.html")
    _add_scoring(parser)


def _define_lab(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=_path, nargs="?", default=Path("ensemblekit-lab"), help="by default ensemblekit-lab"
    )
    parser.add_argument("--no-start", action="store_true", help="only copy")
    parser.epilog = "Files that exist are left as they are. Options after -- go to JupyterLab."


def _add_files(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="CSV, Parquet or NPY files, or folders of them")
    group = parser.add_argument_group("columns, where they cannot be told from the files")
    ids = group.add_mutually_exclusive_group()
    folds = group.add_mutually_exclusive_group()
    ids.add_argument("--id", nargs="+", action="extend", metavar="COL", help="each file's id columns")
    ids.add_argument("--no-id", dest="id", action="store_false", default=None, help="match rows by position")
    group.add_argument("--columns", nargs="+", action="extend", metavar="COL", help="each file's predictions")
    group.add_argument("--truth", metavar="COL", help="the true values in out-of-fold files")
    folds.add_argument("--folds", metavar="COL", help="the fold that held out each row")
    folds.add_argument("--no-folds", dest="folds", action="store_false", default=None, help="ignore a fold column")
    group.add_argument("--task", choices=["classification", "regression"])
    group.add_argument("--allow-absent", action="store_true", help="where a file has no value, use the others")


def _add_scoring(parser: ArgumentParser) -> None:
    parser.add_argument("--truth-file", type=_path, metavar="FILE", help="a table with the ids and the --truth column")
    parser.add_argument("--positive", metavar="CLASS", help="the positive class, which a single probability is of")
    parser.add_argument(
        "--metric", type=_metric, help="by default log_loss, accuracy for labels, or rmse; also pinball:quantile=0.9"
    )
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


def _metric(text: str) -> tuple[str, dict[str, Any]]:
    name, _, parameters = text.partition(":")
    return name, dict(_parameter(item) for item in re.split(r",(?=\s*\w+=)", parameters) if item)


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not of the form rounds=100")
    try:
        return name.strip(), literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value
