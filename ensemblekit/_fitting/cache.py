"""Finished fits on disk, each in a file that is named by the fit's fingerprint."""

from __future__ import annotations

import hashlib
from pathlib import Path

from ensemblekit._utils.atomic import atomic_write
from ensemblekit._utils.messages import count
from ensemblekit._utils.types import FilePath

ENTRY_PATTERN = "[0-9a-f]" * 64 + ".fit"
PARTIAL_PATTERN = ".partial-*.fit"  # left by a process that was killed while writing
CHECKSUM_BYTES = 32


class Cache:
    """A folder of finished fits, so that a cell or a script can run again without fitting again.

    ``cross_fit(..., cache=folder)`` fills the folder. Use this class to count its fits with ``len``, to see its size
    or to empty it. Several kernels may share one folder.

    The entries are pickles, which can run code when read. Use only a folder that no untrusted person can write to.

    Parameters
    ----------
    folder : str or path-like
        Where the fits are stored. It is created when the first one is written.

    See Also
    --------
    cross_fit : Takes a folder or a `Cache` as ``cache``.

    Examples
    --------
    >>> import tempfile
    >>> import ensemblekit as ek
    >>> from sklearn.linear_model import Ridge
    >>> data = ek.datasets.load("concrete")
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     pool = ek.cross_fit([Ridge()], data.X, data.y, cv=3, cache=folder)
    ...     print(len(ek.Cache(folder)))
    3
    """

    def __init__(self, folder: FilePath) -> None:
        self.folder = Path(folder).expanduser().resolve()

    def __fspath__(self) -> str:
        return str(self.folder)

    def _all_files(self) -> list[Path]:
        return [*self.folder.glob(ENTRY_PATTERN), *self.folder.glob(PARTIAL_PATTERN)]

    def __len__(self) -> int:
        return len(list(self.folder.glob(ENTRY_PATTERN)))

    @property
    def size(self) -> int:
        """The bytes on disk, including partly written files that killed kernels left behind."""
        return sum(path.stat().st_size for path in self._all_files())

    def clear(self) -> None:
        """Delete the stored fits, and nothing else in the folder.

        See Also
        --------
        Cache.size : The disk space that this frees.

        Examples
        --------
        >>> import tempfile
        >>> import ensemblekit as ek
        >>> from sklearn.linear_model import Ridge
        >>> data = ek.datasets.load("concrete")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     cache = ek.Cache(folder)
        ...     pool = ek.cross_fit([Ridge()], data.X, data.y, cv=3, cache=cache)
        ...     cache.clear()
        ...     print(len(cache), cache.size)
        0 0
        """
        for path in self._all_files():
            path.unlink(missing_ok=True)

    def _read(self, key: str) -> bytes | None:
        """An entry; None if it is missing or damaged."""
        try:
            stored = (self.folder / f"{key}.fit").read_bytes()
        except FileNotFoundError:
            return None
        checksum = stored[:CHECKSUM_BYTES]
        payload = stored[CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        return payload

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
