"""The versions of Python and of the libraries that a pickle needs."""

import platform
from collections.abc import Iterable
from importlib import import_module
from typing import Any

from ensemblekit._utils.types import FilePath


def versions_of(libraries: Iterable[str]) -> dict[str, Any]:
    """The manifest's entry for a pickle that uses these libraries."""
    return {"python": platform.python_version(), "libraries": {name: _installed(name) for name in sorted(libraries)}}


def check_versions(path: FilePath, saved: dict[str, Any], check_libraries: bool, opens_untrusted: bool) -> None:
    """Refuse a pickle that was made with another minor release."""
    pairs = {"Python": (saved["python"], platform.python_version())}
    if check_libraries:
        pairs |= {name: (version, _installed(name)) for name, version in saved["libraries"].items()}
    different = {name: (then, now) for name, (then, now) in pairs.items() if _minor(then) != _minor(now)}
    if not different:
        return
    versions = ", ".join(f"{name} {then} (here: {now})" for name, (then, now) in different.items())
    remedies = ["Install those versions"]
    if opens_untrusted:
        remedies.append("leave out trusted=True to open it without its models")
    if "Python" not in different:
        remedies.append("take the risk with check_libraries=False")
    raise ValueError(f"The models in {path} were saved with {versions}, and may misbehave. {', or '.join(remedies)}.")


def _installed(library: str) -> str:
    try:
        return str(getattr(import_module(library), "__version__", ""))
    except ImportError:
        return "not installed"


def _minor(version: str) -> list[str]:
    return version.split(".")[:2]
