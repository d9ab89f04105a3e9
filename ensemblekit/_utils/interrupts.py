"""Make the stop button stop, also in code that catches `KeyboardInterrupt` and carries on."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType


class _Stop(BaseException):
    """Passes through ``except KeyboardInterrupt``, with which networks end their training early and return."""


class _Handler:
    """Wraps the handler of SIGINT, and remembers that it raised."""

    def __init__(self, previous: Callable[[int, FrameType | None], object]) -> None:
        self.previous = previous
        self.interrupted = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.previous(number, frame)
        except KeyboardInterrupt:
            self.interrupted = True
            raise _Stop from None


_handlers: list[_Handler] = []  # the one that is installed, if any. Installing one for each small fit would be slow


@contextmanager
def stoppable() -> Iterator[None]:
    """If the block is interrupted it ends in a `KeyboardInterrupt`, whatever the code inside does about it."""
    if threading.current_thread() is not threading.main_thread():
        yield
    elif _handlers:
        try:
            yield
        finally:
            if _handlers[0].interrupted:
                raise _Stop
    else:
        with _handling():
            yield


@contextmanager
def _handling() -> Iterator[None]:
    previous = signal.getsignal(signal.SIGINT)
    if not callable(previous):
        yield
        return
    handler = _Handler(previous)
    _handlers.append(handler)
    try:
        signal.signal(signal.SIGINT, handler)
        yield
    except BaseException:
        if not handler.interrupted:
            raise
    finally:
        _handlers.clear()
        signal.signal(signal.SIGINT, previous)
    if handler.interrupted:
        raise KeyboardInterrupt
