"""``ensemblekit lab``: copy the notebooks and example plugins to a folder, and start JupyterLab there."""

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from ensemblekit._utils.atomic import atomic_write
from ensemblekit._utils.messages import count, listing

TOUR = Path("notebooks/01_tour.ipynb")


def run(arguments: Namespace) -> None:
    folder = arguments.folder.resolve()
    n_copied = 0
    edited = []
    for name, content in _examples():
        target = folder / name
        if not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(target) as temporary:
                temporary.write_bytes(content)
            n_copied += 1
        elif not target.is_file() or target.read_bytes() != content:
            edited.append(name.as_posix())
    print(f"Copied {count(n_copied, 'file')} to {folder}.", flush=True)
    if edited:
        print(f"Kept your {listing(edited, 20)}. Delete a file to get the kit's version of it.", flush=True)
    if not arguments.no_start:
        from jupyterlab.labapp import main as start_jupyterlab

        start_jupyterlab([str(folder / TOUR), f"--ServerApp.root_dir={folder}", *arguments.jupyter])


def _examples() -> Iterator[tuple[Path, bytes]]:
    """The notebooks and plugins: inside the package if it came as a wheel, or else beside it in the checkout."""
    package = Path(__file__).parents[1]
    root = package / "examples"
    if not root.is_dir():
        root = package.parent
    if not (root / "notebooks").is_dir():
        raise FileNotFoundError(f"The notebooks are missing from {package}. Install ensemblekit again.")
    for path in sorted([*(root / "notebooks").rglob("*"), *(root / "plugins").rglob("*")]):
        name = path.relative_to(root)
        is_ignored = any(part.startswith(".") or part in ("__pycache__", "conftest.py") for part in name.parts)
        if path.is_file() and not is_ignored:
            yield name, path.read_bytes()
