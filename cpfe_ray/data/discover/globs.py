"""Expands glob patterns, on a local disk or in a bucket."""

import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path

from cpfe_ray.data.discover.folders import Ending
from cpfe_ray.errors import InputError
from cpfe_ray.storage.location import Location

_WILDCARD = re.compile(r"[*?[]")
_TOOL_FOLDERS = ("_delta_log", "_spark_metadata", "_temporary")


def canonical(location: Location) -> Location:
    """Return the location with symbolic links resolved, so that paths to one file are equal."""
    return Location(str(Path(location.path).resolve())) if location.is_local else location


def is_pattern(location: Location) -> bool:
    """Return whether the location has wildcards and is not the literal name of a file or folder."""
    return bool(_WILDCARD.search(location.path)) and not location.exists()


def search_root(location: Location) -> Location:
    """Return the folder above a pattern's first wildcard, or the location if it is no pattern."""
    return search_root(location.parent) if is_pattern(location) else location


def expand(location: Location, output_folders: Sequence[Location]) -> list[Location]:
    """Return a pattern's matches, without the job's own output. Any other path matches itself."""
    if not is_pattern(location):
        return [location]
    if location.name == "**":
        matches = [match for match in _matches(location / "*") if match.is_file()]
    else:
        matches = _matches(location)
    below = outputs_below(search_root(location), output_folders)
    matches = [match for match in matches if not _holds_only_output(match, below)]
    if not matches:
        raise InputError(f"{location} matches no file. Check the pattern and the folder.")
    return matches


def outputs_below(folder: Location, output_folders: Sequence[Location]) -> list[Location]:
    """Return those of the job's output folders that lie strictly inside `folder`."""
    real = canonical(folder)
    outputs = map(canonical, output_folders)
    inside = (each for each in outputs if each != real and each.is_within(real))
    return [folder / each.path_within(real) for each in inside]


def _holds_only_output(match: Location, output_folders: Sequence[Location]) -> bool:
    """Return whether a match is part of the job's output, or a folder with nothing else in it."""
    if any(map(match.is_within, output_folders)):
        return True
    if not any(each.is_within(match) for each in output_folders):
        return False
    return all(_holds_only_output(child, output_folders) for child in match.children())


def _matches(pattern: Location) -> list[Location]:
    if not is_pattern(pattern):
        return [pattern]
    if pattern.name == "**":
        folders = [match for match in _matches(pattern.parent) if match.is_folder()]
        for folder in folders:  # the loop also visits the subfolders that it appends
            folders += [c for c in folder.children() if c.is_folder() and not _is_hidden(c)]
        return folders
    return [
        child
        for folder in _matches(pattern.parent)
        if folder.is_folder()
        for child in folder.children()
        if fnmatch.fnmatchcase(child.name, pattern.name) and not _is_hidden(child)
    ]


def _is_hidden(child: Location) -> bool:
    """Return whether wildcards skip this entry, as they do dot files, lock files and `_SUCCESS`."""
    if child.name.startswith((".", "~$")) or child.name in _TOOL_FOLDERS:
        return True
    return child.name.startswith("_") and not Ending.of(child.name).format and child.is_file()
