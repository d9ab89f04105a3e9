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
    """`place` is for people to read; `home` identifies the module, or the file of a plugin folder.

    `cell` is the notebook cell and `run` the execution of it, where the front end tells the kernel.
    """

    place: str
    home: str
    definition: str
    cell: str | None = None
    run: str | None = None

    @classmethod
    def of(cls, plugin: Any, caller: FrameType) -> "Origin":
        module = caller.f_globals.get("__name__", "__main__")
        definition = getattr(plugin, "__qualname__", type(plugin).__qualname__)
        if module.startswith("ensemblekit."):
            return cls(BUILT_IN, module, definition)
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if module == "__main__" and shell is not None:
            request = shell.get_parent() if hasattr(shell, "get_parent") else {}
            cell, run = request.get("metadata", {}).get("cellId"), request.get("header", {}).get("msg_id")
            return cls("this notebook", module, definition, cell, run)
        script = caller.f_globals.get("__file__") if module == "__main__" else None
        return cls(Path(script).name if script else module, module, definition)

    def repeats(self, earlier: "Origin") -> bool:
        """Whether this is the same definition made again, or the same cell run again, perhaps after a renaming."""
        if self.home != earlier.home:
            return False
        if self.cell and self.cell == earlier.cell and self.run != earlier.run:
            return True
        nameless = self.definition.endswith("<lambda>") and self.cell and earlier.cell
        return self.definition == earlier.definition and not nameless

    def __str__(self) -> str:
        return f"the built-in {self.definition}" if self.place == BUILT_IN else f"{self.definition} in {self.place}"


def folder_of(name: str) -> str:
    """The folder in which a loaded top-level module or package was found."""
    module = sys.modules.get(name)
    return os.path.dirname(next(iter(getattr(module, "__path__", ())), None) or getattr(module, "__file__", None) or "")
