"""Saves the time that Python spends searching for reference cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLD = 50_000  # well above the number of objects in a batch of rows


@contextmanager
def rarely_collected() -> Iterator[None]:
    """Make garbage collection rare, as it takes a third of the time of importing and reading."""
    before = gc.get_threshold()
    if before[0] == _THRESHOLD:  # another block has raised it, perhaps on another thread
        yield
        return
    gc.set_threshold(_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*before)
