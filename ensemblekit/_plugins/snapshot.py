"""Take members and plugins by value: with their code and the variables that it reads, as they are now."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, Generic, TypeVar

import numpy as np

from ensemblekit._plugins.own_code import (
    class_attributes_written,
    is_library,
    is_own_function,
    outside_input,
    usage_of,
    variables_of,
)
from ensemblekit._plugins.pickling import DeferredPickle, Pickler, dumps

Value = TypeVar("Value")
# Their objects are plain values, so there is no need to try whether they can be pickled.
PLAIN_PACKAGES = {"ensemblekit", "functools", "numpy", "pandas", "scipy", "sklearn"}
CODE_PARTS = (CellType, CodeType, MappingProxyType, MethodType, classmethod, property, staticmethod)
TYPE_TESTS = {"isinstance", "issubclass", "type"}


@dataclass(frozen=True)
class Snapshot(Generic[Value]):
    """A copy. It is `complete` if nothing that happens later can change what it does."""

    value: Value
    complete: bool


def snapshot(value: Value, apart: Sequence[Any] = ()) -> Snapshot[Value]:
    """A deep copy that includes the functions and classes of cells and scripts, with their globals and closures.

    The copy shares with the original what a copy could not stand for: imported code, locks and connections, and what
    the code writes to, such as a list of losses that the user will look at. The objects in `apart` are copied even if
    it writes to them.

    >>> columns = [0, 1]
    >>> copy = snapshot(lambda: len(columns)).value
    >>> columns.clear()
    >>> copy()
    2
    """
    shared: dict[int, Any] = {id(np.nan): np.nan}
    try:
        while True:
            copier = _Copier(shared, {id(obj) for obj in apart})
            copier.dump(value)
            if not copier.must_repeat:
                return Snapshot(copier.load(), copier.complete)
    except Exception:
        return Snapshot(value, complete=False)


class _Copier(Pickler):
    """Pickles within one process, so that the objects in `shared` can be passed by their ids."""

    def __init__(self, shared: dict[int, Any], apart: set[int]) -> None:
        self.buffer = io.BytesIO()
        super().__init__(self.buffer)
        self.apart = apart
        self.shared = shared
        self.boxes: dict[int, list[Any]] = {}  # they hold what is passed on as it is at one place only
        self.complete = len(shared) == 1
        self.must_repeat = False  # something that is to be shared may have been copied already

    def load(self) -> Any:
        self.buffer.seek(0)
        return _Loader(self.buffer, self.shared | self.boxes).load()

    def persistent_id(self, obj: Any) -> int | None:
        return id(obj) if id(obj) in self.shared or id(obj) in self.boxes else None

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, DeferredPickle):
            return type(obj), (obj.description, obj.value, obj.payload, obj.error)
        if isinstance(obj, _Same):
            return self._same(obj.value)
        if outside_input(obj):
            self.complete = False
        if isinstance(obj, FunctionType | type | ModuleType):
            return self._reduce_definition(obj)
        if type(obj) is object or isinstance(obj, Enum):  # they are compared by identity
            return self._same(obj)
        if not _can_be_copied(obj):
            self.complete = False
            return self._same(obj)
        return super().reducer_override(obj)

    def _reduce_definition(self, obj: Any) -> Any:
        if obj is _itself:
            return NotImplemented
        module = obj.__name__ if isinstance(obj, ModuleType) else obj.__module__
        if is_library(module) and not is_own_function(obj):
            wraps_others = isinstance(obj, FunctionType) and obj.__closure__
            return super().reducer_override(obj) if wraps_others else self._same(obj)
        if isinstance(obj, ModuleType) or (isinstance(obj, type) and issubclass(obj, Enum)):
            self.complete = False
            return self._same(obj)
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented:  # it is imported from a module of the user's
            self.complete = False
        elif isinstance(obj, type):
            written, _ = class_attributes_written(obj)
            if written:
                self._share(obj)
        elif is_own_function(obj):
            return self._reduce_function(obj, reduced)
        return reduced

    def _reduce_function(self, function: FunctionType, reduced: Any) -> Any:
        usage = usage_of(function.__code__)
        if usage.rebinds:
            raise pickle.PicklingError("Copies would not see the variables that this function assigns to.")
        tests_types = not usage.variables.isdisjoint(TYPE_TESTS) or usage.matches_classes
        for name, value in variables_of(function).items():
            if isinstance(value, ModuleType) or name == "__class__":
                continue
            is_tested = tests_types and isinstance(value, type) and name in usage.passed  # new rows have the original
            if name in usage.written or (is_tested and not is_library(value.__module__)):
                self._share(value)
        if usage.evaluates:  # it may name any global
            _, (_, namespace, *_), (_, slots), *_ = reduced
            unnamed = {name: value for name, value in function.__globals__.items() if name not in slots["__globals__"]}
            namespace.update({name: _Same(value) for name, value in unnamed.items()})
        return reduced

    def _share(self, obj: Any) -> None:
        if id(obj) not in self.shared and id(obj) not in self.apart:
            self.shared[id(obj)] = obj
            self.must_repeat = True

    def _same(self, obj: Any) -> Any:
        box = [obj]
        self.boxes[id(box)] = box
        return _itself, (box,)


class _Same:
    """Stands for a value that is passed on as it is."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Loader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: dict[int, Any]) -> None:
        super().__init__(file)
        self.shared = shared

    def persistent_load(self, key: int) -> Any:
        return self.shared[key]


def _itself(box: list[Any]) -> Any:
    return box[0]


def _can_be_copied(obj: Any) -> bool:
    """Estimators and the user's objects are copied part by part. A library's other objects go whole or not at all."""
    module = type(obj).__module__
    if isinstance(obj, io.IOBase):
        return False
    if hasattr(type(obj), "cache_info"):  # pickled by name, like lru_cache's
        return False
    if module.partition(".")[0] in PLAIN_PACKAGES or hasattr(type(obj), "get_params") or not is_library(module):
        return True
    if isinstance(obj, CODE_PARTS):
        return True
    try:
        dumps(obj)
    except Exception:
        return False
    return True
