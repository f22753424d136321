"""Where a run's checked rows wait for workers. They hold users' texts, so none may be left there.

On a cluster that is a folder in the cache, where the driver keeps renewing a lease. Any run clears
away the folders whose driver is dead: at once if it ran on this machine, else when its lease ends.
"""

import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from cpfe_ray.errors import first_line
from cpfe_ray.report.console import terminal
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.owner import is_running, this_process
from cpfe_ray.storage.scratch import scratch

LEASE = "lease"
_RENEWAL_SECONDS, _LEASE_SECONDS = 60, 900
_UNLEASED_LIFE = timedelta(days=7)  # for a folder whose deletion was cut short


@contextmanager
def staged(cache: Location, is_shared: bool) -> Iterator[Location]:
    root = cache / "staging"
    with scratch() as local:
        could_clear = _clear_dead(root)
        if is_shared:
            name = (
                f"{datetime.now(UTC):%Y%m%d}-cpfe_ray-run-{this_process()}-{secrets.token_hex(4)}"
            )
            with _leased(root / name) as folder:
                yield folder
        else:
            yield Location.parse(local)
    if could_clear:  # a lease may have ended since, as when this run is the dead one's retry
        _clear_dead(root)


@contextmanager
def _leased(folder: Location) -> Iterator[Location]:
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(_RENEWAL_SECONDS):
            with suppress(OSError):
                (folder / LEASE).write(b"")

    (folder / LEASE).write(b"")
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield folder
    finally:
        ended.set()
        renewer.join()
        _remove(folder)


def _clear_dead(root: Location) -> bool:
    try:
        dead = (folder for folder in root.children() if _is_dead(folder))
        return all(_remove(folder) for folder in dead if folder.is_local or folder.files())
    except OSError:
        return False


def _is_dead(folder: Location) -> bool:
    name = re.fullmatch(r"(\d{8})-cpfe_ray-run-(\w+)(-\w+)?", folder.name)
    if name is None:  # not ours
        return False
    if (running := is_running(name[2])) is not None:
        return not running
    if renewed := (folder / LEASE).modified():
        return time.time() - renewed > _LEASE_SECONDS
    return name[1] < f"{datetime.now(UTC) - _UNLEASED_LIFE:%Y%m%d}"


def _remove(folder: Location) -> bool:
    try:
        folder.delete()
    except OSError as error:
        terminal.show_warning(
            f"the rows staged in {folder}, with their texts, could not be removed "
            f"({first_line(error)}). Delete them, and set cache to a place that allows it."
        )
        return False
    return True
