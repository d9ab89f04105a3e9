"""Pickles that carry a notebook's own functions and classes."""

import io
import re
from typing import Any

import cloudpickle


class Pickler(cloudpickle.Pickler):
    """cloudpickle, with each class that it sends by value arriving as a class of its own.

    By default a class that returns to the process that defined it overwrites the original's methods with copies
    that see frozen globals, so that later edits in the notebook silently have no effect. `libraries` collects the
    top-level packages that loading will import.
    """

    def __init__(self, file: Any) -> None:
        super().__init__(file, protocol=5)
        self.libraries: set[str] = set()

    def reducer_override(self, obj: Any) -> Any:
        reduced = super().reducer_override(obj)
        if reduced is NotImplemented:
            if isinstance(obj, type):
                self.libraries.add(obj.__module__.partition(".")[0])
        elif isinstance(obj, type):
            build, arguments, *rest = reduced
            untracked = (None if isinstance(a, str) and re.fullmatch("[0-9a-f]{32}", a) else a for a in arguments)
            return (build, tuple(untracked), *rest)
        return reduced


def dumps(value: Any) -> bytes:
    buffer = io.BytesIO()
    Pickler(buffer).dump(value)
    return buffer.getvalue()
