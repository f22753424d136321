"""What this machine offers to the threads of a run in one process."""

import os


def cores() -> int:
    """Return how many cores this process may use, within any limit that its container sets."""
    from joblib import cpu_count  # here, as the model pass runs without joblib

    return cpu_count()


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def memory_for_threads() -> int:
    return physical_memory() // 2
