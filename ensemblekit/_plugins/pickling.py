"""Pickles that carry a notebook's own functions and classes, for workers and the cache."""

import io
import pickle
import uuid
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from types import FunctionType, NoneType
from typing import IO, Any, ClassVar

import cloudpickle
import numpy as np
from scipy import special

from ensemblekit._plugins.own_code import variables_of

PROCESS = uuid.uuid4().hex  # process ids repeat across machines


class Pickler(cloudpickle.Pickler):
    """cloudpickle, except that a class that is sent by value always arrives as a new class.

    By default, a class that returns to the process that defined it overwrites the original's methods with copies that
    see frozen globals. Later edits in the notebook would then have no effect.
    """

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, protocol=5)

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, PluginBundle):  # members and combiners already hold the plugins that they name
            return NoneType, ()
        if isinstance(obj, np.ufunc):  # it names no module, and pickle's search may settle on the user's script
            name = obj.__name__
            for library in (np, special):
                if vars(library).get(name) is obj:
                    return getattr, (library, name)
        if type(obj) is cached_property:  # before Python 3.12 it holds a lock
            return cached_property, (obj.func,), {"attrname": obj.attrname}
        reduced = super().reducer_override(obj)
        if isinstance(obj, FunctionType) and reduced is not NotImplemented:
            # cloudpickle misses the globals that only a string names, as in "a > @limit".
            _, _, (_, slots), *_ = reduced
            named = variables_of(obj).keys() - obj.__code__.co_freevars
            slots["__globals__"].update({name: obj.__globals__[name] for name in sorted(named)})
        by_value = isinstance(obj, type) and reduced is not NotImplemented and len(reduced) > 2
        if by_value and not issubclass(obj, Enum):  # an enumeration's members are compared by identity
            namespace = {name: vars(obj)[name] for name in ("__module__", "__orig_bases__") if name in vars(obj)}
            return type(obj), (obj.__name__, obj.__bases__, namespace), *reduced[2:]
        return reduced


def dumps(value: Any) -> bytes:
    buffer = io.BytesIO()
    Pickler(buffer).dump(value)
    return buffer.getvalue()


@dataclass(eq=False)
class DeferredPickle:
    """A value in a pickle of its own. If it cannot be pickled, the error waits until someone opens it."""

    description: str  # what errors call it
    value: Any = None
    payload: bytes | None = None
    error: str | None = None

    def open(self) -> Any:
        if self.error:
            raise pickle.PicklingError(self.error)
        if self.payload is not None and self.value is None:
            self.value = pickle.loads(self.payload)
        return self.value

    def _error_message(self, error: Exception) -> str:
        return (
            f"{self.description} cannot be pickled ({error}), so it cannot go to a worker or into a file. Keep locks, "
            "open files and connections out of it and of the variables that it uses, or run with n_jobs=1."
        )

    def pickled(self) -> "DeferredPickle":
        """A copy that holds the pickle or the error, and not the value."""
        try:
            return DeferredPickle(self.description, payload=self.payload or dumps(self.value), error=self.error)
        except Exception as error:
            return DeferredPickle(self.description, error=self._error_message(error))

    def __reduce__(self) -> Any:
        pickled = self.pickled()
        return DeferredPickle, (self.description, None, pickled.payload, pickled.error)

    def __deepcopy__(self, memo: dict[int, Any]) -> "DeferredPickle":
        return self


class RequiredPickle(DeferredPickle):
    """A value without which its holder is useless. It fails at once, and is unpickled as the value itself."""

    def __reduce__(self) -> Any:
        try:
            return pickle.loads, (dumps(self.value),)
        except Exception as error:
            raise pickle.PicklingError(self._error_message(error)) from error

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return deepcopy(self.value, memo)


class RequiredPickleMixin:
    """Opens the `RequiredPickle`s in an object's state."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():  # a shallow copy gets the state without any pickling
            vars(self)[name] = value.value if isinstance(value, RequiredPickle) else value


class PluginPickleMixin(RequiredPickleMixin):
    """Lets plain pickle and `joblib.dump` write an object whose plugin cannot be imported."""

    _holds: ClassVar[tuple[str, str]]  # the kind of plugin, and the attribute that has it

    def __getstate__(self) -> dict[str, Any]:
        kind, attribute = self._holds
        plugin = getattr(self, attribute)
        if isinstance(plugin, tuple):  # several samplers, each of which pickles itself
            return vars(self)
        description = f"The {kind} {self.name!r}"  # type: ignore[attr-defined]
        with_code = vars(self).keys() & {attribute, "params", "settings"}  # a parameter or a metric may be code too
        return vars(self) | {name: RequiredPickle(description, vars(self)[name]) for name in with_code}


@dataclass(frozen=True, eq=False)
class PluginBundle:
    """The plugins that an estimator takes along in case it needs them, and the process that they came from."""

    plugins: Mapping[tuple[str, str], DeferredPickle]
    process: str = PROCESS
