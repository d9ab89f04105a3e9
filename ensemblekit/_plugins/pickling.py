"""Pickles that carry a notebook's own functions and classes."""

import io
import pickle
import re
import uuid
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, ClassVar

import cloudpickle
import numpy as np
from scipy import special

PROCESS = uuid.uuid4().hex  # process ids repeat across machines


class Pickler(cloudpickle.Pickler):
    """cloudpickle, with each class that it sends by value arriving as a class of its own.

    By default a class that returns to the process that defined it overwrites the original's methods with copies
    that see frozen globals, so that later edits in the notebook silently have no effect. `libraries` collects the
    top-level packages that loading will import.
    """

    def __init__(self, file: Any, libraries: set[str] | None = None) -> None:
        super().__init__(file, protocol=5)
        self.libraries = set() if libraries is None else libraries

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, DeferredPickle):
            return obj.__reduce__(self.libraries)
        if isinstance(obj, PluginBundle):  # the kit's members and combiners hold the plugins that they name
            return PluginBundle, ({},)
        if isinstance(obj, np.ufunc):  # it names no module, and pickle's search may settle on the user's script
            for home in (home for home in (np, special) if getattr(home, obj.__name__, None) is obj):
                return getattr, (home, obj.__name__)
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented:
            if isinstance(obj, type):
                self.libraries.add(obj.__module__.partition(".")[0])
        elif isinstance(obj, type):
            build, arguments, *rest = reduced
            untracked = (None if isinstance(a, str) and re.fullmatch("[0-9a-f]{32}", a) else a for a in arguments)
            return (build, tuple(untracked), *rest)
        return reduced


def dumps(value: Any, libraries: set[str] | None = None) -> bytes:
    buffer = io.BytesIO()
    Pickler(buffer, libraries).dump(value)
    return buffer.getvalue()


@dataclass(eq=False)
class DeferredPickle:
    """A value that is pickled apart, so that if it cannot be, only whoever opens it fails. Errors call it `what`."""

    what: str
    value: Any = None
    payload: bytes | None = None
    error: str | None = None

    def open(self) -> Any:
        if self.error:
            raise pickle.PicklingError(self.error)
        if self.payload is not None and self.value is None:
            self.value = pickle.loads(self.payload)
        return self.value

    def _failure(self, error: Exception) -> str:
        return (
            f"{self.what} cannot be pickled ({error}), so it cannot go to a worker or into a file. Keep locks, open "
            "files and connections out of it and of the variables that it uses, or run with n_jobs=1."
        )

    def __reduce__(self, libraries: set[str] | None = None) -> Any:
        try:
            return DeferredPickle, (self.what, None, self.payload or dumps(self.value, libraries), self.error)
        except Exception as error:
            return DeferredPickle, (self.what, None, None, self._failure(error))

    def __deepcopy__(self, memo: dict[int, Any]) -> "DeferredPickle":
        return self


class RequiredPickle(DeferredPickle):
    """A parcel without which its holder is useless, and which therefore fails at once."""

    def __reduce__(self, libraries: set[str] | None = None) -> Any:
        try:
            return pickle.loads, (dumps(self.value, libraries),)
        except Exception as error:
            raise pickle.PicklingError(self._failure(error)) from error

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return deepcopy(self.value, memo)


class PluginPickleMixin:
    """Lets plain pickle and `joblib.dump` write a plugin that cannot be imported. `_holds` is (kind, attribute)."""

    _holds: ClassVar[tuple[str, str]]

    def __getstate__(self) -> dict[str, Any]:
        kind, attribute = self._holds
        plugin = getattr(self, attribute)
        if isinstance(plugin, tuple) or hasattr(plugin, "predict") or _is_built_in(plugin):
            return vars(self)
        return vars(self) | {attribute: RequiredPickle(f"The {kind} {self.name!r}", plugin)}  # type: ignore[attr-defined]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            {name: value.value if isinstance(value, RequiredPickle) else value for name, value in state.items()}
        )


def _is_built_in(plugin: Any) -> bool:
    return str(getattr(plugin, "__module__", "")).startswith("ensemblekit.")


@dataclass(frozen=True, eq=False)
class PluginBundle:
    """Parcels that an estimator carries in case it needs them, and the process that packed them."""

    parcels: Mapping[Any, DeferredPickle]
    process: str = PROCESS

    @property
    def at_home(self) -> bool:
        return self.process == PROCESS
