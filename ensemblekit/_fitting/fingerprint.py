"""A digest of everything that decides a fit: values, the user's own code, and the libraries' versions."""

import copyreg
import dis
import hashlib
import importlib
import inspect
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

SCALAR_TYPES = {type(None), bool, int, float, complex, str, bytes, type(...), type(NotImplemented)}
# Code that uses these names can reach values that its bytecode does not list.
DYNAMIC_NAMES = {"eval", "exec", "globals", "get_ipython", "__import__", "import_module"}
# Python sets these on a class by itself, some only when the class is used.
AUTOMATIC_ATTRIBUTES = {
    "__annotate_func__",
    "__annotations__",
    "__annotations_cache__",
    "__dataclass_fields__",
    "__dataclass_params__",
    "__dict__",
    "__doc__",
    "__firstlineno__",
    "__slotnames__",
    "__weakref__",
    "_abc_impl",
}
# The code flags that change how a function is called.
CALL_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)
THIS_PACKAGE = __name__.partition(".")[0]


class NoFingerprintError(Exception):
    """The fit depends on something whose state cannot be read."""


def fingerprint(value: Any) -> str:
    """A hash that is the same for equal values in any process, and changes with any code that they use.

    >>> fingerprint(lambda x: x + 1) == fingerprint(lambda x: x + 1), fingerprint([1]) == fingerprint([1.0])
    (True, False)
    """
    hasher = _Hasher()
    try:
        hasher.add(value)
    except Exception as error:
        raise NoFingerprintError(str(error)) from error
    return hasher.digest.hexdigest()


@cache
def _installed_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


@cache
def _package_version(package: str) -> str | None:
    """What identifies an installed package; None for the user's own code, editable installs included."""
    module = sys.modules.get(package)
    if module is None or package == "__main__":
        return None
    if package == THIS_PACKAGE:
        sources = sorted(Path(module.__path__[0]).rglob("*.py"))
        return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    path = getattr(module, "__file__", None)
    if not path:  # a namespace package has only folders
        path = next(iter(getattr(module, "__path__", [])), None)
    if path is None:
        return "" if package in sys.stdlib_module_names else None
    if not os.path.realpath(path).startswith(_installed_folders()):
        return None
    # The time tells apart two installs of a package that has no version number.
    return f"{getattr(module, '__version__', '')} {os.stat(path).st_mtime_ns}"


def _module_version(module: str | None) -> str | None:
    if not module:
        return None
    return _package_version(module.partition(".")[0])


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


class _Hasher:
    """Adds values to a SHA-256 digest, following everything that they refer to."""

    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        # Classes, functions and modules are hashed once. Each is kept here so that its id is not used again.
        self.definitions: dict[int, tuple[int, Any]] = {}
        self.in_progress: dict[int, int] = {}  # the depth of each value being hashed, as it may contain itself

    def add(self, value: Any) -> None:
        if type(value) in SCALAR_TYPES:
            self._update(value)
        elif id(value) in self.definitions:
            self._update("defined", self.definitions[id(value)][0])
        elif isinstance(value, type | FunctionType | ModuleType):
            self.definitions[id(value)] = len(self.definitions), value
            self.add(_definition_parts(value))
        elif id(value) in self.in_progress:
            self._update("within", self.in_progress[id(value)])
        else:
            self.in_progress[id(value)] = len(self.in_progress)
            parts = _object_parts(value)
            self._update(type(value).__name__, len(parts))
            if set(map(type, parts)) <= SCALAR_TYPES:
                self._update(parts)
            else:
                for part in parts:
                    self.add(part)
            del self.in_progress[id(value)]

    def _update(self, *parts: Any) -> None:
        self.digest.update(repr(parts).encode(errors="backslashreplace"))


def _object_parts(value: Any) -> list[Any]:
    """The values that make up an object's state."""
    kind = type(value)
    if kind in (list, tuple):
        return list(value)
    if kind in (dict, MappingProxyType):
        return list(value.items())
    if kind in (set, frozenset):
        return sorted(map(fingerprint, value))
    if kind is PluginBundle:  # it holds plugins that may never be used; those in use are hashed separately
        return []
    if isinstance(value, DeferredPickle):
        return [value.open()]
    for read in (_array_parts, _code_parts):
        parts = read(value)
        if parts is not None:
            return parts
    return _pickled_parts(value)


def _array_parts(value: Any) -> list[Any] | None:
    """The contents of an array or a table, whose pickle would depend on how it was built. None for other values."""
    kind = type(value)
    if kind in (np.ndarray, np.memmap):
        flat = np.ascontiguousarray(value).reshape(-1)
        if value.dtype.kind in "OTV":  # their bytes may be pointers or padding
            return [str(value.dtype), value.shape, flat.tolist()]
        return [str(value.dtype), value.shape, hashlib.sha256(flat.view(np.uint8).data).digest()]
    if kind is pd.DataFrame:
        return [value.columns, value.index, *(_pandas_values(column) for _, column in value.items())]
    if kind is pd.Series:
        return [value.name, value.index, _pandas_values(value)]
    if isinstance(value, pd.Index):
        return [list(value.names), _pandas_values(value)]
    if sparse.issparse(value) and value.format in ("csr", "csc"):
        return [value.shape, value.data, value.indices, value.indptr]
    return None


def _code_parts(value: Any) -> list[Any] | None:
    """The contents of bytecode, a closure cell or a decorated method, which cannot be pickled. None for others."""
    kind = type(value)
    if kind is CodeType:
        arguments = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags & CALL_FLAGS
        names = value.co_names, value.co_varnames, value.co_freevars
        return [value.co_code, value.co_exceptiontable, value.co_consts, names, arguments]
    if kind is CellType:
        return [value.cell_contents]
    if kind is property:
        return [value.fget, value.fset]
    if kind is cached_property:
        return [value.func]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    return None


def _pickled_parts(value: Any) -> list[Any]:
    """What pickle would store of an object."""
    reducer: Any = copyreg.dispatch_table.get(type(value))  # type: ignore[attr-defined]
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):  # pickled by name: a compiled function, or a wrapper such as lru_cache's
        module = getattr(value, "__module__", None)
        if not hasattr(value, "__wrapped__") and _module_version(module or type(value).__module__) is None:
            raise NoFingerprintError(f"{reduced} is compiled code outside any installed package")
        return [reduced, module, _module_version(module), getattr(value, "__wrapped__", None)]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _definition_parts(value: type | FunctionType | ModuleType) -> list[Any]:
    """The name and version of a library's module, class or function, or the contents of the user's own."""
    if isinstance(value, ModuleType):
        version = _module_version(value.__name__)
        if version is not None:
            return [value.__name__, version]
        return sorted((name, item) for name, item in vars(value).items() if not name.startswith("__"))
    if isinstance(value, type):
        version = _module_version(value.__module__)
        if version is not None and "<locals>" not in value.__qualname__:
            return [value.__module__, value.__qualname__, version]
        body = sorted((name, item) for name, item in vars(value).items() if name not in AUTOMATIC_ATTRIBUTES)
        return [value.__qualname__, value.__bases__, body]
    return _function_parts(value)


def _function_parts(function: FunctionType) -> list[Any]:
    code = function.__code__
    namespace = function.__globals__
    module = namespace.get("__name__")
    captured = [function.__defaults__, function.__kwdefaults__, function.__closure__]
    version = _module_version(module)
    if version is not None:
        identity = [module, code.co_qualname, code.co_firstlineno, version]
        if "<locals>" in code.co_qualname:
            return identity + captured
        return identity

    steps = list(_instructions(code))
    called = {step.argval for step in steps if step.opname == "LOAD_GLOBAL" or step.argval == "import_module"}
    dynamic = DYNAMIC_NAMES & called
    if dynamic:
        raise NoFingerprintError(f"{function.__qualname__} uses {dynamic.pop()}")
    global_names = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    imported = [importlib.import_module(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
    used_globals = [(name, namespace[name]) for name in global_names if name in namespace]
    return [code, captured, vars(function), used_globals, imported]


def _pandas_values(values: pd.Series | pd.Index) -> list[Any]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return [values.dtype.categories, values.dtype.ordered, values.array.codes]
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        return [str(values.dtype), values.array.asi8]
    if pd.api.types.is_integer_dtype(values.dtype) and values.hasnans:  # as floats, large ones would be rounded
        return [repr(values.dtype), np.asarray(values.isna()), np.asarray(values.fillna(0))]
    return [repr(values.dtype), np.asarray(values)]
