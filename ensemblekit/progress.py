"""A progress bar that appears only once work has proved long."""

import os
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")
PATIENCE_SECONDS = 2.0


def progress(items: Iterable[Item], total: int, description: str) -> Iterator[Item]:
    """Yield the items, with a bar if they take long. The variable ``TQDM_DISABLE`` switches it off."""
    start, remaining = monotonic(), iter(items)
    for done, item in enumerate(remaining, 1):
        yield item
        if done < total and monotonic() - start > PATIENCE_SECONDS and not os.environ.get("TQDM_DISABLE"):
            from tqdm.auto import tqdm  # in a notebook this loads the widget library

            yield from tqdm(remaining, description, total=total, initial=done, leave=False)
