"""One zip file: a manifest, plain arrays, and a pickle that is opened only on request."""

import json
import os
import pickle
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from ensemblekit._blend.blend import Blend
from ensemblekit._io.saving.blends import BlendPickler, blend_from, blend_parts, without_rows
from ensemblekit._io.saving.pools import read_pool, write_pool
from ensemblekit._plugins.pickling import Pickler
from ensemblekit._pool.pool import Pool
from ensemblekit._utils.atomic import atomic_write

FORMAT, VERSION = "ensemblekit", 1
MANIFEST, PICKLE = "manifest.json", "models.pickle"


def save(item: Pool | Blend, path: str | os.PathLike[str], models: bool = True) -> None:
    """Write a pool or a blend to one file. If anything fails, an older file there stays whole.

    A pool's predictions, target, index, classes, folds, groups and weights are stored without pickle. Its features
    and models follow in a pickle, unless `models` is false. A blend takes along its combiner and the models that it
    uses, refitting them first if need be, but not the training rows.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "pool.ek"
    >>> save(Pool.from_predictions({"a": [1.5, 2.5]}, y=[1.0, 3.0], task="regression"), path)
    >>> load(path).scores().to_dict()
    {'a': 0.5}
    """
    if isinstance(item, Blend):
        kind, pool, parts = "blend", without_rows(item.pool), blend_parts(item, models)
    elif isinstance(item, Pool):
        fitted = models and (item._members or item.X is not None)
        kind, pool, parts = "pool", item, {"_members": item._members, "_job": item._job, "X": item.X} if fitted else {}
    else:
        advice = " Pass its .blend_ or .pool_." if hasattr(item, "blend_") else " The path comes second."
        raise TypeError(f"ek.save takes a Pool or a Blend, not a {type(item).__name__}.{advice}")
    with atomic_write(path) as temporary, ZipFile(temporary, "w") as archive:
        manifest = {"format": FORMAT, "version": VERSION, "kind": kind, "pool": write_pool(archive, pool)}
        manifest["pickle"] = _write_pickle(archive, parts, kind) if parts else None
        archive.writestr(MANIFEST, json.dumps(manifest, indent=1))


def _write_pickle(archive: ZipFile, parts: dict[str, Any], kind: str) -> dict[str, Any]:
    with archive.open(PICKLE, "w", force_zip64=True) as file:
        pickler = BlendPickler(file) if kind == "blend" else Pickler(file)
        try:
            pickler.dump(parts)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            raise TypeError(
                f"A model or the combiner cannot be pickled ({error}), so nothing was saved. Remove what it holds "
                "open, or save a pool's predictions alone with models=False."
            ) from error
    libraries = sorted(pickler.libraries - sys.stdlib_module_names - {"ensemblekit", "cloudpickle"})
    return {"python": platform.python_version(), "libraries": {name: _version(name) for name in libraries}}


def _version(library: str) -> str:
    try:
        return str(getattr(import_module(library), "__version__", ""))
    except ImportError:
        return "not installed"


def load(path: str | os.PathLike[str], trusted: bool = False, check_libraries: bool = True) -> Any:
    """Open what `save` wrote.

    Parameters
    ----------
    trusted
        Also open the file's pickle, which can run any code. A blend needs this, as do a pool's features and models.
    check_libraries
        Refuse a pickle made with another minor release of a library that it uses. Python's own must always match.
    """
    with Path(path).expanduser().open("rb") as file:
        with _damage_reported(path):
            archive = ZipFile(file)
            manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] != FORMAT:
                raise ValueError("its manifest is another program's")
            newer = manifest["version"] > VERSION
        if newer:
            raise ValueError(
                f"{path} is in format {manifest['version']}, from a newer ensemblekit; this one reads up to format "
                f"{VERSION}. Upgrade ensemblekit."
            )
        with _damage_reported(path):
            pool, is_blend, made_with = (
                read_pool(archive, manifest["pool"]),
                manifest["kind"] == "blend",
                manifest["pickle"],
            )
        if is_blend and not trusted:
            raise ValueError(f"{path} holds a blend, and opening one runs code. If you trust it, pass trusted=True.")
        if not (trusted and made_with):
            return pool
        _check_versions(path, made_with, check_libraries, is_blend)
        with _damage_reported(path):
            payload = archive.read(PICKLE)
    parts = pickle.loads(payload)
    return blend_from(pool, parts) if is_blend else replace(pool, **parts)


@contextmanager
def _damage_reported(path: Any) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"{path} is damaged or was not written by ek.save ({error}). Use another copy.") from error


def _check_versions(path: Any, made_with: dict[str, Any], check_libraries: bool, is_blend: bool) -> None:
    def differ(saved: str, here: str) -> bool:
        return saved.split(".")[:2] != here.split(".")[:2]

    pairs = {"Python": (made_with["python"], platform.python_version())}
    pairs |= {name: (saved, _version(name)) for name, saved in made_with["libraries"].items() if check_libraries}
    if different := {name: pair for name, pair in pairs.items() if differ(*pair)}:
        versions = ", ".join(f"{name} {saved} (here: {here})" for name, (saved, here) in different.items())
        ways = ["Install those versions"]
        ways += [] if is_blend else ["leave out trusted=True to get the predictions alone"]
        ways += [] if "Python" in different else ["take the risk with check_libraries=False"]
        raise ValueError(f"The models in {path} were saved with {versions}, and may misbehave. {', or '.join(ways)}.")
