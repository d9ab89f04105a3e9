"""A digest of everything that decides a fit: values, the user's own code, and the libraries' versions."""

import copyreg
import dis
import hashlib
import importlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemblekit._plugins.pickling import DeferredPickle, PluginBundle

PLAIN = {type(None), bool, int, float, complex, str, bytes, type(...), type(NotImplemented)}
# Names through which code reaches values that no reading of it can list.
OPAQUE = {"eval", "exec", "globals", "get_ipython", "__import__", "import_module"}
# What Python notes on a class by itself, partly as it is used.
BOOKKEEPING = {"__dict__", "__weakref__", "__doc__", "__slotnames__", "__firstlineno__", "_abc_impl", "__annotations__"}
BOOKKEEPING |= {"__dataclass_fields__", "__dataclass_params__", "__annotate_func__", "__annotations_cache__"}
KIT = __name__.partition(".")[0]


class NoFingerprint(Exception):
    """Something takes part in the fit whose state cannot be read."""


def fingerprint(value: Any) -> str:
    """The same for equal values in any process, and different after any edit to code that they reach.

    >>> fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 1), fingerprint([1]) == fingerprint([1.0])
    (True, False)
    """
    reader = _Reader()
    try:
        reader.read(value)
    except Exception as error:
        raise NoFingerprint(str(error)) from error
    return reader.digest.hexdigest()


@cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


@cache
def _release(package: str) -> str | None:
    """What identifies an installed package; None for the user's own code, editable installs included."""
    module = sys.modules.get(package)
    if module is None or package == "__main__":
        return None
    if package == KIT:
        sources = sorted(Path(module.__path__[0]).rglob("*.py"))
        return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    path = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", [])), None)
    if path is None:
        return "" if package in sys.stdlib_module_names else None
    if not os.path.realpath(path).startswith(_installed_folders()):
        return None
    # The time tells apart two installs of a package that does not count its versions.
    return f"{getattr(module, '__version__', '')} {os.stat(path).st_mtime_ns}"


def _library(module: str | None) -> str | None:
    return _release((module or "__main__").partition(".")[0])


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


class _Reader:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self.definitions: dict[int, tuple[int, Any]] = {}  # each is read once, and kept so that its id stays its own
        self.open: dict[int, int] = {}  # the values being read, which may contain themselves

    def note(self, *parts: Any) -> None:
        self.digest.update(repr(parts).encode(errors="backslashreplace"))

    def read(self, value: Any) -> None:
        if type(value) in PLAIN:
            self.note(value)
        elif id(value) in self.definitions:
            self.note("defined", self.definitions[id(value)][0])
        elif isinstance(value, type | FunctionType | ModuleType):
            self.definitions[id(value)] = len(self.definitions), value
            self.read(self._definition(value))
        elif id(value) in self.open:
            self.note("within", self.open[id(value)])
        else:
            self.open[id(value)] = len(self.open)
            parts = self._parts(value)
            self.note(type(value).__name__, len(parts))
            if set(map(type, parts)) <= PLAIN:
                self.note(parts)
            else:
                for part in parts:
                    self.read(part)
            del self.open[id(value)]

    def _parts(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return list(value)
        if kind in (dict, MappingProxyType):
            return list(value.items())
        if kind in (set, frozenset):
            return sorted(map(fingerprint, value))
        if kind in (np.ndarray, np.memmap):
            raw = np.ascontiguousarray(value).reshape(-1)
            content = raw.tolist() if value.dtype.kind in "OTV" else hashlib.sha256(raw.view(np.uint8).data).digest()
            return [str(value.dtype), value.shape, content]
        if kind is pd.DataFrame:  # not its pickle, which depends on how the frame was put together
            return [value.columns, value.index, *(_values(column) for _, column in value.items())]
        if kind is pd.Series:
            return [value.name, value.index, _values(value)]
        if isinstance(value, pd.Index):
            return [list(value.names), _values(value)]
        if sparse.issparse(value) and value.format in ("csr", "csc"):
            return [value.shape, value.data, value.indices, value.indptr]
        if kind is PluginBundle:  # plugins that it may never use; those that it names are read beside it
            return []
        if isinstance(value, DeferredPickle):
            return [value.open()]
        if kind is CodeType:
            calling = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags & 0x2AC
            names = value.co_names, value.co_varnames, value.co_freevars
            return [value.co_code, value.co_exceptiontable, value.co_consts, names, calling]
        if kind is CellType:
            return [value.cell_contents]
        if kind is property:
            return [value.fget, value.fset]
        if kind is cached_property:
            return [value.func]
        if kind in (staticmethod, classmethod):
            return [value.__func__]
        reduce: Any = copyreg.dispatch_table.get(kind)  # type: ignore[attr-defined]
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(reduced, str):  # pickled by name: a compiled function, or a wrapper such as lru_cache's
            module = getattr(value, "__module__", None)
            if not hasattr(value, "__wrapped__") and _library(module or kind.__module__) is None:
                raise NoFingerprint(f"{reduced} is compiled code outside any installed package")
            return [reduced, module, _library(module), getattr(value, "__wrapped__", None)]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _definition(self, value: Any) -> list[Any]:
        if isinstance(value, ModuleType):
            if (release := _library(value.__name__)) is not None:
                return [value.__name__, release]
            return sorted((name, item) for name, item in vars(value).items() if not name.startswith("__"))
        if isinstance(value, type):
            if (release := _library(value.__module__)) is not None and "<locals>" not in value.__qualname__:
                return [value.__module__, value.__qualname__, release]
            body = sorted((name, item) for name, item in vars(value).items() if name not in BOOKKEEPING)
            return [value.__qualname__, value.__bases__, body]
        code, module = value.__code__, value.__globals__.get("__name__")
        captured = [value.__defaults__, value.__kwdefaults__, value.__closure__]
        if (release := _library(module)) is not None:
            named = [module, code.co_qualname, code.co_firstlineno, release]
            return named + captured if "<locals>" in code.co_qualname else named
        steps = list(_instructions(code))
        if opaque := OPAQUE & {s.argval for s in steps if s.opname == "LOAD_GLOBAL" or s.argval == "import_module"}:
            raise NoFingerprint(f"{value.__qualname__} uses {opaque.pop()}")
        used = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        imported = [importlib.import_module(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
        reached = [(name, value.__globals__[name]) for name in used if name in value.__globals__]
        return [code, captured, vars(value), reached, imported]


def _values(values: pd.Series | pd.Index) -> list[Any]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return [values.dtype.categories, values.dtype.ordered, values.array.codes]
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        return [str(values.dtype), values.array.asi8]
    if pd.api.types.is_integer_dtype(values.dtype) and values.hasnans:  # as floats, large ones would be rounded
        return [repr(values.dtype), np.asarray(values.isna()), np.asarray(values.fillna(0))]
    return [repr(values.dtype), np.asarray(values)]
