"""Make the stop button stop, also in code that catches `KeyboardInterrupt` and carries on."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class _Stop(BaseException):
    """Passes through ``except KeyboardInterrupt``, with which networks end their training early and return."""


@contextmanager
def stoppable() -> Iterator[None]:
    """If the block is interrupted it ends in a `KeyboardInterrupt`, whatever the code inside does about it."""
    previous = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(previous):
        yield
        return
    interrupted = False

    def stop(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        try:
            previous(number, frame)
        except (KeyboardInterrupt, _Stop):
            interrupted = True
            raise _Stop from None

    signal.signal(signal.SIGINT, stop)
    try:
        yield
    except BaseException:
        if not interrupted:
            raise
    finally:
        signal.signal(signal.SIGINT, previous)
    if interrupted:
        raise KeyboardInterrupt
