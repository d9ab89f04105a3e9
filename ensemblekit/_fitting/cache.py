"""Finished fits on disk, each in a file named for all that decided it."""

import hashlib
import os
from pathlib import Path

from ensemblekit._utils.atomic import atomic_write
from ensemblekit._utils.messages import count

CHECKSUM_BYTES = 32


class Cache:
    """A folder of finished fits, as ``cross_fit(..., cache=folder)`` fills it. Several kernels may share one.

    Entries are pickles, so use only a folder that nobody whom you distrust can write to.

    Examples
    --------
    >>> cache = Cache(getfixture("tmp_path"))
    >>> len(cache), cache.size
    (0, 0)
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder).expanduser().resolve()

    def __fspath__(self) -> str:
        return str(self.folder)

    def _files(self, partial: bool = False) -> list[Path]:
        patterns = ["[0-9a-f]" * 64 + ".fit", *[".partial-*.fit"] * partial]
        return [path for pattern in patterns for path in self.folder.glob(pattern)]

    def __len__(self) -> int:
        return len(self._files())

    @property
    def size(self) -> int:
        """The bytes that it takes, with any that killed kernels left behind."""
        return sum(path.stat().st_size for path in self._files(partial=True))

    def clear(self) -> None:
        """Delete the fits, and nothing else in the folder."""
        for path in self._files(partial=True):
            path.unlink(missing_ok=True)

    def _read(self, key: str) -> bytes | None:
        """An entry; None if it is missing or damaged."""
        try:
            stored = (self.folder / f"{key}.fit").read_bytes()
        except FileNotFoundError:
            return None
        checksum, payload = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
        return payload if hashlib.sha256(payload).digest() == checksum else None

    def _write(self, key: str, payload: bytes) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic_write(self.folder / f"{key}.fit") as temporary, temporary.open("wb") as file:
                file.writelines([hashlib.sha256(payload).digest(), payload])
        except OSError as error:
            raise OSError(
                error.errno,
                f"Cannot store a fit in the cache {self.folder}: {error.strerror}. The fits stored so far are safe. "
                "Free some space or choose another folder, and run again.",
            ) from error

    def __repr__(self) -> str:
        return f"Cache({str(self.folder)!r}): {count(len(self), 'fit')}, {self.size / 1e6:,.1f} MB"
