"""Where a plugin was registered, which decides whether a second one of its name is an edit or a clash."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

BUILT_IN = "built-in"


@dataclass(frozen=True)
class Origin:
    """The code that registered a plugin."""

    place: str  # for people to read
    module: str
    definition: str  # the name of the function or class
    cell: str | None = None  # the notebook cell, if the front end tells the kernel
    execution: str | None = None  # which run of that cell

    @classmethod
    def of(cls, plugin: Any, caller: FrameType) -> "Origin":
        module = caller.f_globals.get("__name__", "__main__")
        definition = getattr(plugin, "__qualname__", type(plugin).__qualname__)
        if module.startswith("ensemblekit."):
            return cls(BUILT_IN, module, definition)
        if module != "__main__":
            return cls(module, module, definition)
        request = _notebook_request()
        if request is None:
            script = caller.f_globals.get("__file__") or module
            return cls(Path(script).name, module, definition)
        cell = request.get("metadata", {}).get("cellId")
        execution = request.get("header", {}).get("msg_id")
        return cls("this notebook", module, definition, cell, execution)

    def repeats(self, earlier: "Origin") -> bool:
        """Whether this is the same definition made again, or the same cell run again, perhaps after a renaming."""
        if self.module != earlier.module:
            return False
        if self.cell and self.cell == earlier.cell and self.execution != earlier.execution:
            return True
        if self.cell and earlier.cell and self.definition.endswith("<lambda>"):
            return False
        return self.definition == earlier.definition

    def __str__(self) -> str:
        if self.place == BUILT_IN:
            return f"the built-in {self.definition}"
        return f"{self.definition} in {self.place}"


@dataclass(frozen=True)
class Source:
    """An installed package, or a plugin file with its `folder` and the name of the `module` that it runs as."""

    name: str
    folder: str | None = None
    module: str | None = None

    def contains(self, module: str) -> bool:
        return self.folder is None or folder_of(module.partition(".")[0]) == self.folder


def folder_of(name: str) -> str:
    """The folder in which a loaded top-level module or package was found."""
    module = sys.modules.get(name)
    package_path = next(iter(getattr(module, "__path__", ())), None)
    return os.path.dirname(package_path or getattr(module, "__file__", None) or "")


def _notebook_request() -> dict[str, Any] | None:
    """The message that IPython is carrying out, or None outside IPython."""
    if "IPython" not in sys.modules:
        return None
    shell = sys.modules["IPython"].get_ipython()
    if shell is None:
        return None
    return shell.get_parent() if hasattr(shell, "get_parent") else {}
