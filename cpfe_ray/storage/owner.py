"""Names the process that owns a temporary file, so that a later run can tell if it has ended."""

import os
import re
import zlib
from pathlib import Path

OWNER = r"[0-9a-f]{8}_\d+_\d+"  # the machine, the process id, and when the process started
_UNKNOWN = "00000000_0_0"


def this_process() -> str:
    try:
        return f"{_machine()}_{os.getpid()}_{_start_time(os.getpid())}"
    except OSError:  # there is no /proc, as on macOS
        return _UNKNOWN


def is_running(owner: str) -> bool | None:
    """Return whether that process still runs, or None if this machine cannot tell."""
    if owner == _UNKNOWN or not re.fullmatch(OWNER, owner):
        return None
    machine, pid, started = owner.split("_")
    if machine != this_process().partition("_")[0]:
        return None
    try:
        return _start_time(int(pid)) == started
    except (FileNotFoundError, ProcessLookupError):
        return False


def _machine() -> str:
    """Return a value that two processes share only if they can see each other's process ids."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    view = f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.uname().nodename} {os.getuid()}"
    return f"{zlib.crc32(view.encode()):08x}"


def _start_time(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
