"""Makes temporary folders, and deletes those of killed runs, which may hold users' texts.

A folder is in use while its lock is held. The system releases a lock when its process dies, also on
macOS, where `owner.py` cannot tell whether a process has ended.
"""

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

# The prefix names the machine, as a lock on a shared disk is seen only where it was taken.
_PREFIX = f"cpfe_ray-run-{zlib.crc32(socket.gethostname().encode()):08x}"


@contextmanager
def scratch() -> Iterator[Path]:
    """Yield a new private temporary folder, which is locked while in use and deleted on exit."""
    _clear_abandoned()
    unlocked = Path(tempfile.mkdtemp(prefix="cpfe_ray-new-"))
    with _locked(unlocked):  # before it gets a name that other runs would clear
        folder = unlocked.rename(unlocked.with_name(_PREFIX + secrets.token_hex(8)))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def _clear_abandoned() -> None:
    """Delete this machine's temporary folders that no process has locked."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError), _locked(folder):  # unless it is in use, or another user's
            shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold an exclusive lock on a folder, or raise OSError if another process holds it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
