"""Names that files only imply: of their members, and of the classes behind their columns."""

import glob
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from ensemblekit._io.prediction_files.csv_reader import COMPRESSED
from ensemblekit._io.prediction_files.file_table import SUFFIXES, match
from ensemblekit._utils.messages import listing


def named_paths(paths: Any) -> dict[str, Path]:
    """Each member's file, from a dict, or from files, folders and patterns."""
    if isinstance(paths, Mapping):
        named = {str(name): Path(path).expanduser() for name, path in paths.items()}
        files = list(named.values())
    else:
        given = [paths] if isinstance(paths, str | os.PathLike) else paths
        files = [file for path in given for file in _expand(Path(path).expanduser())]
    if not files:
        raise ValueError("No prediction files were given.")
    if twice := [str(file) for file, times in Counter(file.resolve() for file in files).items() if times > 1]:
        raise ValueError(f"{listing(twice)} is given twice. Give it once, with a larger weight if that is the aim.")
    return named if isinstance(paths, Mapping) else dict(zip(_member_names(files), files))


def _expand(path: Path) -> list[Path]:
    if path.is_dir():
        found = [file for file in path.iterdir() if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")]
    elif path.exists() or not re.search(r"[*?[]", str(path)):
        return [path]
    else:
        found = [Path(file) for file in glob.glob(str(path))]
    if not found:
        raise FileNotFoundError(f"There are no prediction files in {path}.")
    return sorted(found)


def _member_names(files: list[Path]) -> list[str]:
    """The bare file names; those that clash get as many of their folders as tell them apart, or else their suffix."""
    wholes = [Path(os.path.abspath(file)) for file in files]
    bares = [(whole.with_suffix("") if whole.suffix in COMPRESSED else whole).with_suffix("") for whole in wholes]
    parts = [(bare if bares.count(bare) == 1 else whole).parts for bare, whole in zip(bares, wholes)]
    uses = Counter(path[-depth:] for path in parts for depth in range(1, len(path) + 1))
    return ["/".join(next(p[-d:] for d in range(1, len(p) + 1) if uses[p[-d:]] == 1)) for p in parts]


def without_shared_ends(names: Sequence[str]) -> list[str]:
    """What tells the names apart.

    >>> without_shared_ends(["oof_forest_v2", "oof_knn_v2"])
    ['forest', 'knn']
    """
    start = _shared_start(names)
    rests = [name.removeprefix(start) for name in names]
    end = _shared_start([rest[::-1] for rest in rests])[::-1]
    return [rest.removesuffix(end) for rest in rests]


def _shared_start(names: Sequence[str]) -> str:
    return "".join(letters[0] for letters in takewhile(lambda letters: len(set(letters)) == 1, zip(*names)))


def as_label(name: str) -> str | int:
    """The class that a column's name spells."""
    name = name.strip()
    return int(name.partition(".")[0]) if re.fullmatch(r"(0|-?[1-9]\d{0,17})(\.0)?", name) else name


def match_columns(columns: Sequence[str], labels: Sequence[Any]) -> list[int | None]:
    """For each column, the position of the label that it names, perhaps within words that all columns share.

    >>> match_columns([".pred_low", ".pred_Mid", ".pred_full"], ["full", "low", "mid"])
    [1, 2, 0]
    """
    texts = [str(label) for label in labels]
    attempts = []
    for ours, theirs in ((columns, texts), (_cores(columns), texts), (_cores(columns), _cores(texts))):
        spellings = [str(as_label(name)) for name in theirs]
        found = [match(as_label(name), spellings) for name in ours]
        attempts.append([None if name is None else spellings.index(name) for name in found])
    best = max(attempts, key=lambda positions: len(set(positions) - {None}))
    return [position if best.count(position) == 1 else None for position in best]


def _cores(names: Sequence[str]) -> list[str]:
    """The names without the whole words that they all start or end with."""
    names = [name.strip() for name in names]
    start = re.sub(r"(?<=[ _.(:])[^ _.(:]*$", "", _shared_start(names))
    end = re.sub(r"(?<=[ _)])[^ _)]*$", "", _shared_start([name[::-1] for name in names]))
    start = start if start[-1:] in " _.(:" or all(name[len(start) :].isdigit() for name in names) else ""
    end = end[::-1] if end[-1:] in " _)" else ""
    return [name.removeprefix(start).removesuffix(end) for name in names]
