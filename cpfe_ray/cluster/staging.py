"""The folder in which a run's checked rows wait for workers. It holds users' texts, so it must not
outlive the run.

On a cluster it is in the cache, and the driver keeps renewing a lease file in it. Every run removes
the folders of drivers that have died: at once if they ran on this machine, and otherwise when the
lease ends.
"""

import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from cpfe_ray import console
from cpfe_ray.errors import first_line
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.owner import is_running, this_process
from cpfe_ray.storage.scratch import scratch

LEASE = "lease"
_RENEWAL_SECONDS, _LEASE_SECONDS = 60, 900
_UNLEASED_LIFE = timedelta(days=7)  # for a folder whose deletion was cut short


@contextmanager
def staged(cache: Location, is_shared: bool) -> Iterator[Location]:
    """Yield a staging folder, in `cache` if other machines share it, and then remove it."""
    root = cache / "staging"
    with scratch() as local:
        could_clear = _clear_abandoned(root)
        if is_shared:
            day = f"{datetime.now(UTC):%Y%m%d}"
            name = f"{day}-cpfe_ray-run-{this_process()}-{secrets.token_hex(4)}"
            with _leased(root / name) as folder:
                yield folder
        else:
            yield Location.parse(local)
    if could_clear:  # a lease may have ended meanwhile, as when this run retries a killed one
        _clear_abandoned(root)


@contextmanager
def _leased(folder: Location) -> Iterator[Location]:
    """Yield the folder while a thread renews its lease, and then remove it."""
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


def _clear_abandoned(root: Location) -> bool:
    """Remove the staging folders whose driver has died, and return whether that worked."""
    try:
        abandoned = (folder for folder in root.children() if _is_abandoned(folder))
        return all(_remove(folder) for folder in abandoned if folder.is_local or folder.files())
    except OSError:
        return False


def _is_abandoned(folder: Location) -> bool:
    name = re.fullmatch(r"(\d{8})-cpfe_ray-run-(\w+)(-\w+)?", folder.name)
    if name is None:  # not ours
        return False
    if (running := is_running(name[2])) is not None:
        return not running
    if renewed := (folder / LEASE).modified():
        return time.time() - renewed > _LEASE_SECONDS
    return name[1] < f"{datetime.now(UTC) - _UNLEASED_LIFE:%Y%m%d}"


def _remove(folder: Location) -> bool:
    """Delete a staging folder, or warn that it remains. Return whether it was deleted."""
    try:
        folder.delete()
    except OSError as error:
        console.show_warning(
            f"the rows staged in {folder}, with their texts, could not be removed "
            f"({first_line(error)}). Delete them, and set cache to a place that allows it."
        )
        return False
    return True
