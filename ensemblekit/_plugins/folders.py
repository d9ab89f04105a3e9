"""Plugins from a folder of Python files."""

import importlib
import os
import sys
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType

from ensemblekit._plugins.origins import folder_of
from ensemblekit._plugins.registry import REGISTRIES, Source, all_or_nothing, failures
from ensemblekit._plugins.table import COLUMNS, PluginTable, row_of


def load_plugins(folder: str | os.PathLike[str]) -> PluginTable:
    """Run each ``.py`` file of a folder, so that the plugins in it register.

    A file that fails registers nothing, gives a warning and spares the rest. Loading the folder again picks up
    edits and removals; blends fitted earlier keep the code that they were fitted with. Subfolders, and files that
    start with ``_`` or ``.``, are not run, but the others may import them.

    Returns
    -------
    DataFrame
        By name, each plugin's `kind`, `tasks`, `origin` and `summary`; and each file that failed, with its `error`.

    Examples
    --------
    >>> folder = getfixture("tmp_path")
    >>> code = "import ensemblekit as ek; ek.combiners.register('first')(lambda predictions: predictions[0])"
    >>> _ = (folder / "first.py").write_text(code)
    >>> load_plugins(folder)["kind"].to_dict()
    {'first': 'combiner'}
    """
    given = Path(folder).expanduser()
    if not given.is_dir():
        advice = "Give the folder that holds it." if given.exists() else f"The working directory is {Path.cwd()}."
        raise (NotADirectoryError if given.exists() else FileNotFoundError)(f"{given} is not a folder. {advice}")
    home = str(given.resolve())

    def ours(source: Source | None) -> bool:
        return source is not None and source.folder == home

    for source in list(filter(ours, failures)):
        del failures[source]
    for registry in REGISTRIES:
        registry.rewrite(lambda entry: replace(entry, stale=True) if ours(entry.source) else entry)
    try:
        for path in sorted(given.glob("[!_.]*.py")):
            _run(path, home)
    finally:
        for registry in REGISTRIES:
            registry.rewrite(lambda entry: None if entry.stale and ours(entry.source) else entry)

    rows = [
        [registry.kind, *row_of(name, entry.plugin, entry.origin.place)]
        for registry in REGISTRIES
        for name, entries in sorted(registry.entries.items())
        for entry in entries
        if ours(entry.source)
    ]
    for source in filter(ours, failures):
        rows.append(["", source.name, "", source.name, "", failures[source]])
        warnings.warn(f"{source.name} failed to load: {failures[source]}", stacklevel=2)
    return PluginTable(rows, columns=["kind", *COLUMNS]).set_index("name")


def _run(path: Path, home: str) -> None:
    """Run a file as a new module, from its source: cached bytecode can miss an edit made within a second."""
    module = ModuleType(f"_plugin_{zlib.crc32(os.fsencode(home)):08x}_{path.stem.replace('.', '_')}")
    module.__file__ = os.path.join(home, path.name)
    with all_or_nothing(Source(path.as_posix(), home, module.__name__)), _importable(home):
        sys.modules[module.__name__] = module  # dataclasses look it up
        exec(compile(path.read_bytes(), module.__file__, "exec"), vars(module))


@contextmanager
def _importable(home: str) -> Iterator[None]:
    """Let a file import its neighbours, and then forget them all: what cannot be imported is pickled by value."""
    known, setting = set(sys.modules), sys.dont_write_bytecode
    sys.path.append(home)
    sys.dont_write_bytecode = True
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = setting
        sys.path.remove(home)
        new = set(sys.modules) - known
        local = {name for name in new if "." not in name and folder_of(name) == home}
        for name in (name for name in new if name.partition(".")[0] in local):
            del sys.modules[name]
