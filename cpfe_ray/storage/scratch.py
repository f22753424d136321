"""Temporary folders, which may hold users' texts, and so must not outlast a killed run for good."""

import fcntl
import os
import secrets
import shutil
import socket
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# By machine, as a lock on a folder that several share is seen only where it was taken.
_PREFIX = f"cpfe_ray-run-{zlib.crc32(socket.gethostname().encode()):08x}"


@contextmanager
def scratch() -> Iterator[Path]:
    """A private folder with a name of its own, locked for as long as this process lives."""
    _clear_abandoned()
    unlocked = Path(tempfile.mkdtemp(prefix="cpfe_ray-new-"))
    with _locked(unlocked):
        folder = unlocked.rename(unlocked.with_name(_PREFIX + secrets.token_hex(8)))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(folder):  # unless it is in use, or another user's
            shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
