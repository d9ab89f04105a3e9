"""A progress bar that appears only when the work takes long."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")
Watcher = Callable[[str, int, int], None]
PATIENCE_SECONDS = 2.0

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Within the block no bar is shown: `watcher` is called with the description, the number done and the total."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Yield the items, with a bar if they take long. The variable ``TQDM_DISABLE`` switches it off."""
    start = monotonic()
    remaining = iter(items)
    watcher = _watcher.get()
    if watcher:
        watcher(description, 0, total)
    for done, item in enumerate(remaining, 1):
        yield item
        if watcher:
            watcher(description, done, total)
        elif done < total and monotonic() - start > PATIENCE_SECONDS and not os.environ.get("TQDM_DISABLE"):
            from tqdm.auto import tqdm  # in a notebook this loads the widget library

            yield from tqdm(remaining, description, total=total, initial=done, leave=False)
