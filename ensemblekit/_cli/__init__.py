"""The ``ensemblekit`` command."""

import gc
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from ensemblekit._cli.arguments import parse

# The library's messages name Python parameters; here the user types options.
_AS_OPTIONS = {
    r"\b(id|folds)=False\b": r"--no-\1",
    r"\ballow_absent=True\b": "--allow-absent",
    r"\bexact=True\b": "--exact",
    r'\btask="(\w+)"': r"--task \1",
    r'\bmetric="(\w+)"': r"--metric \1",
    r"\by= \(truth= for files\)": "out-of-fold files with --oof and --truth",
    r"(?<= )(id|columns|truth|folds)=(?=[ ,.]|$)": r"--\1",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. A failure is one message, never a traceback."""
    if argv is None:  # the process is ours: spare it a fifth of a second of searching the libraries for garbage
        gc.freeze()
    arguments = parse(list(sys.argv[1:] if argv is None else argv))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _tell("warning", str(message))
            return import_module(f"ensemblekit._cli.{arguments.module}").run(arguments) or 0
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if arguments.traceback:
            raise
        _tell("error", _message(error))
        return 1


def in_options(message: str) -> str:
    """A message of the library in the command line's terms.

    >>> in_options('Pass task="regression", or name it with truth=.')
    'Pass --task regression, or name it with --truth.'
    """
    for parameter, option in _AS_OPTIONS.items():
        message = re.sub(parameter, option, message)
    return message


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, ValueError | TypeError | OSError | RuntimeError):
        return str(error)
    return f"{type(error).__name__}: {error} (--traceback shows where)"


def _tell(kind: str, message: str) -> None:
    print(f"ensemblekit: {kind}: {in_options(message)}", file=sys.stderr)
