"""From the paths, URIs and globs that users give to the files behind each platform."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cpfe_ray.config import FileOptions
from cpfe_ray.data.formats import split_name
from cpfe_ray.errors import InputError, first_line
from cpfe_ray.storage.location import Location

_WILDCARD = re.compile(r"[*?[]")
_SKIPPED = re.compile(r"(^|/)[._~]")  # markers, checksums and editors' lock files


@dataclass(frozen=True)
class Source:
    """A file or folder. It is one platform, unless it has a platform column with several values."""

    name: str
    location: Location
    options: FileOptions
    named_by_suite: bool = False
    shares_table: bool = False  # with another entry of the suite

    def files(self) -> tuple[list[tuple[Location, int]], list[str]]:
        """The data files with their sizes, and the names of a folder's other files."""
        try:
            if self.location.is_file():
                return [(self.location, self.location.size())], []
            if not self.location.is_folder():
                raise InputError("there is no such file or folder. Check the path.")
            everything = self.location.files()
        except OSError as error:
            raise InputError(f"it cannot be reached: {first_line(error)}") from None
        files, others = [], []
        for file, size in everything:
            inner = _path_within(self.location, file)
            if _SKIPPED.search(inner):
                continue
            if self.options.read.format or split_name(file.name)[1]:
                files.append((file, size))
            else:
                others.append(inner)
        if not files:
            raise InputError("the folder holds no file of a known format. Set read.format.")
        return files, others


def namesakes(files: Sequence[Location], folder: Location) -> list[str]:
    """The names that differ from a neighbour's only in their format: posts.csv and posts.xlsx."""
    names: dict[tuple[Location, str], list[str]] = {}
    for file in files:
        stem, known_format = split_name(file.name)
        if known_format:
            names.setdefault((file.parent, stem), []).append(_path_within(folder, file))
    return [name for alike in names.values() if len(alike) > 1 for name in alike]


def identity(location: Location) -> object:
    """The same for every path that leads to one file."""
    return Path(location.path).resolve() if location.is_local else location


def looks_like_path(entry: str) -> bool:
    """Otherwise it is a platform's name, which may well have dots: example.org."""
    return bool(re.search(r"[/\\*?]", entry) or split_name(entry)[1]) or Path(entry).exists()


def platform_name(location: Location) -> str:
    if split_name(location.name)[1] or location.is_file():
        return split_name(location.name)[0]
    return location.name or str(location).split("/")[-2]  # a whole bucket


def expand(entry: str) -> list[Location]:
    """The entry itself, or each match if it is a glob."""
    location = Location.parse(entry)
    if location.name == "**":
        matches = [match for match in _matches(location / "*") if match.is_file()]
    else:
        matches = _matches(location) if _WILDCARD.search(entry) else [location]
    if not matches:
        raise InputError(f"{location} matches no file. Check the pattern and the folder.")
    return matches


def _path_within(folder: Location, file: Location) -> str:
    return file.path[len(folder.path) :].lstrip("/")


def _matches(pattern: Location) -> list[Location]:
    if not _WILDCARD.search(pattern.path) or pattern.is_file() or pattern.is_folder():
        return [pattern]
    if pattern.name == "**":
        folders = [match for match in _matches(pattern.parent) if match.is_folder()]
        for folder in folders:  # grows as it goes
            folders += [c for c in folder.children() if c.is_folder() and c.name[0] != "."]
        return folders
    return [
        child
        for folder in _matches(pattern.parent)
        if folder.is_folder()
        for child in folder.children()
        if fnmatch.fnmatchcase(child.name, pattern.name) and not child.name.startswith((".", "~$"))
    ]
