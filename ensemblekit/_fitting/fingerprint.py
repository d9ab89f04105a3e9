"""A digest of everything that decides a fit: values, the user's own code, and the libraries' versions."""

import copyreg
import hashlib
import importlib
import inspect
import os
import sys
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ensemblekit._plugins.own_code import (
    THIS_PACKAGE,
    class_attributes_written,
    is_library,
    outside_input,
    package_path,
    usage_of,
    variables_of,
)
from ensemblekit._plugins.pickling import DeferredPickle, PluginBundle

SCALAR_TYPES = {type(None), bool, int, float, complex, str, bytes, type(...), type(NotImplemented)}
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
def _package_version(package: str) -> str:
    """What identifies an installed package."""
    path = package_path(package)
    if path is None:
        return ""
    if package == THIS_PACKAGE:
        sources = sorted(Path(path).parent.rglob("*.py"))
        return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    # The time tells apart two installs of a package that has no version number.
    return f"{getattr(sys.modules[package], '__version__', '')} {os.stat(path).st_mtime_ns}"


def _module_version(module: str | None) -> str | None:
    """None for the user's own code."""
    if not module or not is_library(module):
        return None
    return _package_version(module.partition(".")[0])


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
        elif outside_input(value):
            raise NoFingerprintError(outside_input(value))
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
    """The contents of bytecode or a decorated method, which cannot be pickled. None for others."""
    kind = type(value)
    if kind is CodeType:
        arguments = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags & CALL_FLAGS
        names = value.co_names, value.co_varnames, value.co_freevars
        return [value.co_code, value.co_exceptiontable, value.co_consts, names, arguments]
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
        _, outputs = class_attributes_written(value)
        body = sorted((name, item) for name, item in vars(value).items() if name not in AUTOMATIC_ATTRIBUTES | outputs)
        return [value.__qualname__, value.__bases__, body]
    return _function_parts(value)


def _function_parts(function: FunctionType) -> list[Any]:
    code = function.__code__
    namespace = function.__globals__
    module = namespace.get("__name__")
    captured = [function.__defaults__, function.__kwdefaults__]
    version = _module_version(module)
    if version is not None:
        identity = [module, code.co_qualname, code.co_firstlineno, version]
        if "<locals>" in code.co_qualname:
            return [*identity, *captured, variables_of(function, with_globals=False)]
        return identity

    usage = usage_of(code)
    variables = {name: value for name, value in variables_of(function).items() if name not in usage.outputs}
    for name, value in variables.items():
        if isinstance(value, ModuleType) and not is_library(value.__name__) and name not in usage.passed:
            variables[name] = {key: item for key, item in vars(value).items() if key in usage.attributes}
    imported = [importlib.import_module(name) for name in usage.imports]
    return [code, captured, vars(function), variables, imported]


def _pandas_values(values: pd.Series | pd.Index) -> list[Any]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        return [values.dtype.categories, values.dtype.ordered, values.array.codes]
    if isinstance(values.dtype, pd.DatetimeTZDtype):
        return [str(values.dtype), values.array.asi8]
    if pd.api.types.is_integer_dtype(values.dtype) and values.hasnans:  # as floats, large ones would be rounded
        return [repr(values.dtype), np.asarray(values.isna()), np.asarray(values.fillna(0))]
    return [repr(values.dtype), np.asarray(values)]
