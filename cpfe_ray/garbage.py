"""Python's search for cycles costs a third of reading rows and of importing, and finds nothing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rarely_collected() -> Iterator[None]:
    before = gc.get_threshold()
    gc.set_threshold(50_000)  # well above what a batch of rows holds
    try:
        yield
    finally:
        gc.set_threshold(*before)
