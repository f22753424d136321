"""The files and folders that a pattern matches."""

import fnmatch
import re
from collections.abc import Sequence
from pathlib import Path

from cpfe_ray.data.discover.endings import Ending
from cpfe_ray.errors import InputError
from cpfe_ray.storage.location import Location

_WILDCARD = re.compile(r"[*?[]")
_TOOLS_FOLDERS = ("_delta_log", "_spark_metadata", "_temporary")


def identity(location: Location) -> Location:
    """The same for every path that leads to one file."""
    return Location(str(Path(location.path).resolve())) if location.is_local else location


def is_pattern(location: Location) -> bool:
    return bool(_WILDCARD.search(location.path)) and not location.exists()


def fixed_part(location: Location) -> Location:
    """The folder in which a pattern's search starts; any other location itself."""
    return fixed_part(location.parent) if is_pattern(location) else location


def expand(location: Location, written: Sequence[Location]) -> list[Location]:
    """The location itself, or each match if it is a pattern."""
    if not is_pattern(location):
        return [location]
    if location.name == "**":
        matches = [match for match in _matches(location / "*") if match.is_file()]
    else:
        matches = _matches(location)
    below = written_below(fixed_part(location), written)
    matches = [match for match in matches if not _is_only(match, below)]
    if not matches:
        raise InputError(f"{location} matches no file. Check the pattern and the folder.")
    return matches


def written_below(folder: Location, written: Sequence[Location]) -> list[Location]:
    """The job's own output is no input, unless the user points into it."""
    real = identity(folder)
    inside = (each for each in map(identity, written) if each != real and each.is_within(real))
    return [folder / each.path_within(real) for each in inside]


def _is_only(match: Location, written: Sequence[Location]) -> bool:
    """Whether it is the job's own, or a folder around that with nothing else in it."""
    if any(map(match.is_within, written)):
        return True
    is_around = any(each.is_within(match) for each in written)
    return is_around and all(_is_only(child, written) for child in match.children())


def _matches(pattern: Location) -> list[Location]:
    if not is_pattern(pattern):
        return [pattern]
    if pattern.name == "**":
        folders = [match for match in _matches(pattern.parent) if match.is_folder()]
        for folder in folders:  # grows as it goes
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
    """Editors' lock files, and what Spark and the like leave beside the data, as `_SUCCESS`."""
    if child.name.startswith((".", "~$")) or child.name in _TOOLS_FOLDERS:
        return True
    return child.name.startswith("_") and not Ending.of(child.name).format and child.is_file()
