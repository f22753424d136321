"""Puts the owning process into a temporary file's name, so that a later run can tell if it ended.

A name works in a bucket, which has no locks, but only Linux can check it. The local temporary
folders of `scratch.py` use a lock instead, which also works on macOS.
"""

import os
import re
import zlib
from pathlib import Path

_OWNER = r"[0-9a-f]{8}_\d+_\d+"  # the machine, the process id, and when the process started
PARTIAL_NAME = re.compile(rf"\.cpfe_ray-(?P<owner>{_OWNER})-(?P<subject>\w[\w.-]*)\.partial")
_UNKNOWN = "00000000_0_0"


def this_process() -> str:
    """Return a name for this process that `is_running` can check later."""
    try:
        return f"{_machine()}_{os.getpid()}_{_start_time(os.getpid())}"
    except OSError:  # there is no /proc, as on macOS
        return _UNKNOWN


def is_running(owner: str) -> bool | None:
    """Return whether the process named `owner` still runs, or None if this machine cannot tell."""
    if owner == _UNKNOWN or not re.fullmatch(_OWNER, owner):
        return None
    machine, pid, started = owner.split("_")
    if machine != this_process().partition("_")[0]:
        return None
    try:
        return _start_time(int(pid)) == started
    except (FileNotFoundError, ProcessLookupError):
        return False


def partial_name(subject: str) -> str:
    """Return a hidden file name that marks `subject` as being written by this process."""
    return f".cpfe_ray-{this_process()}-{subject}.partial"


def _machine() -> str:
    """Return a value that two processes share only if they can see each other's process ids."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    view = f"{boot} {Path('/proc/self/ns/pid').readlink()} {os.uname().nodename} {os.getuid()}"
    return f"{zlib.crc32(view.encode()):08x}"


def _start_time(pid: int) -> str:
    """Return when a process started, in ticks since boot, which tells reused ids apart."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
