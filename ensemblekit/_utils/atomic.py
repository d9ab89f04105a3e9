"""Write a file so that readers see the old one or the new one, never a part."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path that replaces `path` if the block succeeds, and is removed if not.

    The temporary file is hidden, lies beside the target and has its last suffix, for writers that go by it.
    A replaced file keeps its permissions, and a symbolic link stays a link.

    Examples
    --------
    >>> target = getfixture("tmp_path") / "note.txt"
    >>> with atomic_write(target) as temporary:
    ...     _ = temporary.write_text("whole")
    >>> target.read_text()
    'whole'
    """
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "This is a folder or a device; give a file name", str(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "There is no folder for this file; create it first", str(path))
    temporary = target.with_name(f".partial-{uuid.uuid4().hex}{Path(path).suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())  # or a power cut could leave the new name with no content
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            error.filename = str(path)  # the user has never heard of the temporary name
        raise
    finally:
        temporary.unlink(missing_ok=True)
