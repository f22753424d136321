"""Removes what a killed run left in an output folder, which may hold users' texts.

Whatever is still being written has a hidden file that names its owner: either the partial file
itself, or a marker for a run's folder. Nothing without such a file is ever deleted.
"""

import time
from contextlib import suppress

from cpfe_ray.storage.location import Location
from cpfe_ray.storage.owner import PARTIAL_NAME, is_running, partial_name

MANIFEST = "manifest.json"
_DAY_SECONDS = 24 * 3600


def mark_unfinished(run: Location) -> None:
    """Mark a run's folder as being written by this process. Call this before writing to it."""
    _marker(run).write(b"")


def release(run: Location) -> None:
    """Remove this process's marker of a run's folder, and the folder too if it has no manifest."""
    with suppress(OSError):  # a later run tries again
        if _marker(run).is_file():
            _remove(_marker(run), run)


def is_being_written(run: Location) -> bool:
    names = (PARTIAL_NAME.fullmatch(each.name) for each in _marker(run).parent.children())
    return any(name["subject"] == run.name for name in names if name)


def clear_remains(output: Location) -> None:
    """Remove an output's unfinished runs and partial files that their processes abandoned."""
    folders = [_markers_folder(output)]
    if output.is_local:  # only a disk has partial files
        folders.append(output / "to_label")
    for folder in folders:
        with suppress(OSError):  # deleting may be denied
            for file in folder.children():
                name = PARTIAL_NAME.fullmatch(file.name)
                if name and _is_abandoned(file, name["owner"]):
                    _remove(file, output / "runs" / name["subject"])


def _markers_folder(output: Location) -> Location:
    # In a bucket, listing the output itself could take a request for each thousand files.
    return output if output.is_local else output / ".cpfe_ray-unfinished"


def _marker(run: Location) -> Location:
    return _markers_folder(run.parent.parent) / partial_name(run.name)


def _is_abandoned(file: Location, owner: str) -> bool:
    """Return whether the file's owner has ended or, if that is unknown, the file is a day old."""
    if (running := is_running(owner)) is not None:
        return not running
    return time.time() - (file.modified() or time.time()) > _DAY_SECONDS


def _remove(marker: Location, run: Location) -> None:
    """Delete a marker, and its run's folder unless the run has a manifest."""
    if not (run / MANIFEST).size():  # on Azure, a new file is empty until it is whole
        run.delete()
    marker.delete()
