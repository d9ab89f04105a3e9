"""Telling the user's own code from a library's, and reading from its bytecode what it depends on."""

import dis
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import pairwise
from types import BuiltinFunctionType, CodeType, FunctionType
from typing import Any

THIS_PACKAGE = __name__.partition(".")[0]
VARIABLE_LOADS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF"}
ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD"}
STORES = {"STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF"}
WRITING_METHODS = {"append", "extend", "add", "update", "setdefault", "put", "write"}
WRITING_MODES = {"w", "a", "x", "wb", "ab", "xb"}
# Calls that find variables by a name that is known only when they run.
EVALUATING = {"eval", "exec", "query", "numexpr", "globals", "get_ipython", "__import__", "import_module"}
# Calls that read files, databases, the network or the environment.
READING = re.compile(
    r"open|environb?|getenvb?|expandvars|argv|(im|mm)?read(lines?|er)?|load(txt|mat)?|"
    r"(read|scan|fetch)_\w+|load_(?!state_dict)\w+|"
    r"genfromtxt|from_?file|from_pretrained|memmap|File|ZipFile|ExcelFile|ParquetFile|listdir|scandir|iterdir|r?glob|"
    r"getsize|getmtime|connect|execute|sql|urlopen|requests|httpx|socket|subprocess|popen"
)


@cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


@cache
def _is_installed(path: str) -> bool:
    return os.path.realpath(path).startswith(_installed_folders())


def package_path(package: str) -> str | None:
    module = sys.modules.get(package)
    return getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", [])), None)


def is_library(module: str | None) -> bool:
    """Whether a module is installed. Cells, scripts, their neighbours and editable installs are the user's own."""
    package = str(module).partition(".")[0]
    if package in (THIS_PACKAGE, "__main__"):
        return package == THIS_PACKAGE
    path = package_path(package)
    if path is None:
        return package in sys.stdlib_module_names
    return _is_installed(path)


def is_own_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and not is_library(value.__globals__.get("__name__"))


@dataclass(frozen=True)
class Usage:
    """What some code does with the variables and attributes that it names."""

    variables: frozenset[str]
    attributes: frozenset[str]
    written: frozenset[str]  # changed in place, as by `history.append(loss)` or `Model.fits += 1`
    read: frozenset[str]  # used in any other way than that, or than `len(history)`
    passed: frozenset[str]  # the variables that are used whole, and not only for their attributes
    rebinds: bool  # whether it assigns to a global or nonlocal variable
    matches_classes: bool
    imports: tuple[str, ...]
    words: frozenset[str]  # those in its strings, if it evaluates strings
    evaluates: str | None  # the call by which it evaluates strings
    reads: str | None  # the call by which it reads from outside the process

    @property
    def outputs(self) -> frozenset[str]:
        """The names that it only writes to, so that their values decide nothing."""
        return self.written - self.read


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from (step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _start(step: dis.Instruction) -> tuple[int | None, int | None]:
    """Where its expression starts in the source. `a.b[c]` starts where `a` does."""
    assert step.positions is not None
    return step.positions.lineno, step.positions.col_offset


def _is_write(step: dis.Instruction) -> bool:
    return step.opname in STORES or (step.opname in ATTRIBUTE_LOADS and step.argval in WRITING_METHODS)


@lru_cache(maxsize=1024)
def usage_of(code: CodeType) -> Usage:
    steps = list(_instructions(code))
    loads = [(step, after) for step, after in pairwise(steps) if step.opname in VARIABLE_LOADS | ATTRIBUTE_LOADS]
    writes = {_start(step) for step in steps if _is_write(step)}
    counts = {_start(after) for step, after in loads if step.argval == "len"}
    not_reading = writes | counts
    variables = [(step, after) for step, after in loads if step.opname in VARIABLE_LOADS]
    strings = [step.argval for step in steps if step.opname == "LOAD_CONST" and isinstance(step.argval, str)]
    names = [step.argval for step, _ in loads] + [step.argval for step in steps if step.opname == "IMPORT_FROM"]
    if names.count("open") <= sum(string in WRITING_MODES for string in strings):
        names = [name for name in names if name != "open"]
    # A network's `eval()` takes no argument, and a table's takes an expression.
    calls = [step.argval for step, after in loads if step.argval != "eval" or "CALL" not in after.opname]
    # Networks evaluate data, and numexpr evaluates strings.
    numexpr = ["numexpr" for step, after in loads if step.argval == "evaluate" and after.opname == "LOAD_CONST"]
    evaluates = next((name for name in [*calls, *numexpr] if name in EVALUATING), None)
    attributes = frozenset(step.argval for step, _ in loads if step.opname in ATTRIBUTE_LOADS)
    word = r"@(\w+)" if evaluates in attributes & {"eval", "query"} else r"\w+"  # pandas marks its variables
    stored_cells = {step.argval for step in steps if step.opname == "STORE_DEREF"}
    return Usage(
        variables=frozenset(step.argval for step, _ in variables),
        attributes=attributes,
        written=frozenset(step.argval for step, _ in loads if _start(step) in writes),
        read=frozenset(step.argval for step, _ in loads if _start(step) not in not_reading),
        passed=frozenset(step.argval for step, after in variables if after.opname not in ATTRIBUTE_LOADS),
        rebinds=any(step.opname == "STORE_GLOBAL" for step in steps) or not stored_cells.isdisjoint(code.co_freevars),
        matches_classes=any(step.opname == "MATCH_CLASS" for step in steps),
        imports=tuple(step.argval for step in steps if step.opname == "IMPORT_NAME"),
        words=frozenset(re.findall(word, " ".join(strings)) if evaluates else ()),
        evaluates=evaluates,
        reads=next((name for name in names if READING.fullmatch(name)), None),
    )


def variables_of(function: FunctionType, with_globals: bool = True) -> dict[str, Any]:
    """The global and enclosing variables that a function names, with their present values."""
    code = function.__code__
    usage = usage_of(code)
    namespace = function.__globals__ if with_globals else {}
    found = {name: namespace[name] for name in sorted(usage.variables | usage.words) if name in namespace}
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        with suppress(ValueError):  # it has no value yet
            found[name] = cell.cell_contents
    return found


def class_attributes_written(cls: type) -> tuple[set[str], set[str]]:
    """The class's own attributes that its methods change in place, and those of them that no method reads."""
    usages = [usage_of(method.__code__) for method in vars(cls).values() if isinstance(method, FunctionType)]
    written = {name for usage in usages for name in usage.written if name in vars(cls)}
    return written, written.difference(*(usage.read for usage in usages))


def _names_a_file(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and os.path.isfile(value)


def outside_input(value: Any) -> str | None:
    """How a function or an estimator depends on something that is not among its values, or None if it does not."""
    if is_own_function(value):
        return _outside_input_of_code(value)
    if value is os.environ:
        return "it reads the environment"
    if isinstance(value, FunctionType | BuiltinFunctionType):
        is_reader = "." not in value.__qualname__ and READING.fullmatch(value.__name__)
        return f"it uses {value.__name__}" if is_reader else None
    if hasattr(type(value), "get_params") and is_library(type(value).__module__):
        for name, setting in getattr(value, "__dict__", {}).items():
            is_text = isinstance(setting, str)
            if (is_text and setting == "filename") or (is_text and "." in setting and _names_a_file(setting)):
                return f"its parameter {name} names a file"
    return None


def _outside_input_of_code(function: FunctionType) -> str | None:
    usage = usage_of(function.__code__)
    call = usage.evaluates or usage.reads
    if call:
        return f"{function.__qualname__} uses {call}"
    if usage.attributes.isdisjoint({"write", "write_text", "touch"}) and "open" not in usage.read:
        for value in [*function.__code__.co_consts, *variables_of(function).values()]:
            if _names_a_file(value):
                return f"{function.__qualname__} names the file {value}"
    return None
