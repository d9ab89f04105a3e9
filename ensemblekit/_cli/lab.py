"""``ensemblekit lab``"""

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from ensemblekit._utils.atomic import atomic_write
from ensemblekit._utils.messages import count, listing

TOUR = Path("notebooks/01_tour.ipynb")


def run(arguments: Namespace) -> None:
    folder = arguments.folder.resolve()
    copied, edited = 0, []
    for name, content in _examples():
        if not os.path.lexists(target := folder / name):
            target.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(target) as temporary:
                temporary.write_bytes(content)
            copied += 1
        elif not target.is_file() or target.read_bytes() != content:
            edited.append(name.as_posix())
    print(f"Copied {count(copied, 'file')} to {folder}.", flush=True)
    if edited:
        print(f"Kept your {listing(edited, 20)}. Delete a file to get the kit's version of it.", flush=True)
    if not arguments.no_start:
        from jupyterlab.labapp import main as start_jupyterlab

        start_jupyterlab([str(folder / TOUR), f"--ServerApp.root_dir={folder}", *arguments.jupyter])


def _examples() -> Iterator[tuple[Path, bytes]]:
    """The notebooks and plugins: inside the package if it came as a wheel, or else beside it in the checkout."""
    package = Path(__file__).parents[1]
    home = package / "examples" if (package / "examples").is_dir() else package.parent
    if not (home / "notebooks").is_dir():
        raise FileNotFoundError(f"The notebooks are missing from {package}. Install ensemblekit again.")
    for path in sorted([*(home / "notebooks").rglob("*"), *(home / "plugins").rglob("*")]):
        name = path.relative_to(home)
        litter = any(part.startswith(".") or part in ("__pycache__", "conftest.py") for part in name.parts)
        if path.is_file() and not litter:
            yield name, path.read_bytes()
