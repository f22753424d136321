"""Saves the time that Python spends searching for reference cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLD = 50_000  # well above the number of objects in a batch of rows


@contextmanager
def rarely_collected() -> Iterator[None]:
    """Make garbage collection rare during the block.

    It otherwise takes a third of the time spent in importing and in reading rows, and frees
    nothing.
    """
    before = gc.get_threshold()
    gc.set_threshold(_THRESHOLD)
    try:
        yield
    finally:
        # Blocks can overlap, on several threads. Only the first saw the caller's own threshold.
        if before[0] != _THRESHOLD:
            gc.set_threshold(*before)
