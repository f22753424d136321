"""Removes what a killed run left in an output, which may hold users' texts.

Whatever is still being written has a hidden file that names its owner: either the partial file
itself, or a mark for a run's folder. Nothing without such a file is ever deleted.
"""

import time
from contextlib import suppress

from cpfe_ray.storage.location import Location
from cpfe_ray.storage.owner import is_running
from cpfe_ray.storage.stores import PARTIAL_NAME, partial_name

MANIFEST = "manifest.json"
_DAY_SECONDS = 24 * 3600


def mark_unfinished(run: Location) -> None:
    """Claim a run's folder for this process, before anything is written into it."""
    _mark(run).write(b"")


def release(run: Location) -> None:
    """Remove this process's claim on a run's folder, and the folder too if it is unfinished."""
    with suppress(OSError):  # a later run tries again
        if _mark(run).is_file():
            _remove(_mark(run), run)


def is_being_written(run: Location) -> bool:
    names = (PARTIAL_NAME.fullmatch(each.name) for each in _mark(run).parent.children())
    return any(name["subject"] == run.name for name in names if name)


def clear_remains(output: Location) -> None:
    """Remove the files whose owner has ended or, where that is unknown, which are a day old."""
    # Only a disk has partial files.
    for folder in [_marks_folder(output), *[output / "to_label"] * output.is_local]:
        with suppress(OSError):  # as where deleting is denied
            for file in folder.children():
                name = PARTIAL_NAME.fullmatch(file.name)
                if name and _is_abandoned(file, name["owner"]):
                    _remove(file, output / "runs" / name["subject"])


def _marks_folder(output: Location) -> Location:
    # In a bucket, listing the output itself could take a request for each thousand files.
    return output if output.is_local else output / ".cpfe_ray-unfinished"


def _mark(run: Location) -> Location:
    return _marks_folder(run.parent.parent) / partial_name(run.name)


def _is_abandoned(file: Location, owner: str) -> bool:
    if (running := is_running(owner)) is not None:
        return not running
    return time.time() - (file.modified() or time.time()) > _DAY_SECONDS


def _remove(mark: Location, run: Location) -> None:
    if not (run / MANIFEST).size():  # on Azure, a new file is empty until it is whole
        run.delete()
    mark.delete()
