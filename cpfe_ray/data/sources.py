"""From the paths, URIs and globs that users give to the files behind each platform."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from cpfe_ray.config import FileOptions
from cpfe_ray.data.formats import split_name
from cpfe_ray.errors import InputError, counted, first_line, listed
from cpfe_ray.notice import Notice
from cpfe_ray.storage.location import Location

_WILDCARD = re.compile(r"[*?[]")
_SKIPPED = re.compile(r"(^|/)[._~]")  # markers, checksums and editors' lock files


@dataclass(frozen=True)
class Source:
    """A file or folder. It is one platform, unless it has a platform column with several values."""

    name: str
    location: Location
    options: FileOptions
    # Whether it takes only the rows that have its name in the platform column. A suite's entry
    # does if there are any, and must where other entries name the same file.
    picks: Literal["never", "if_present", "always"] = "never"

    def path_of(self, file: Location) -> str:
        return file.path[len(self.location.path) :].lstrip("/") or file.name

    def listing(self) -> "Listing":
        try:
            if self.location.is_file():
                return Listing(self, [(self.location, self.location.size())], [])
            if not self.location.is_folder():
                raise InputError("there is no such file or folder. Check the path.")
            everything = self.location.files()
        except OSError as error:
            raise InputError(f"it cannot be reached: {first_line(error)}") from None
        files, others = [], []
        for file, size in everything:
            if _SKIPPED.search(self.path_of(file)):
                continue
            if self.options.read.format or split_name(file.name)[1]:
                files.append((file, size))
            else:
                others.append(self.path_of(file))
        if not files:
            raise InputError("the folder holds no file of a known format. Set read.format.")
        return Listing(self, files, [*_unread(others), *self._namesakes(files)])

    def _namesakes(self, files: Sequence[tuple[Location, int]]) -> Iterator[Notice]:
        names: dict[tuple[Location, str], list[str]] = {}
        for file, _ in files:
            stem, known_format = split_name(file.name)
            if known_format:
                names.setdefault((file.parent, stem), []).append(self.path_of(file))
        if copies := [name for alike in names.values() if len(alike) > 1 for name in alike]:
            yield Notice(
                kind="copied_files",
                message=f"Files in the folder differ only in their ending: {listed(copies, 6)}. If "
                "they hold the same rows, those count twice and the intervals are too narrow: "
                "keep one.",
            )


@dataclass(frozen=True)
class Listing:
    source: Source
    files: list[tuple[Location, int]]  # with their sizes
    notices: list[Notice]


def _unread(names: Sequence[str]) -> Iterator[Notice]:
    if names:
        yield Notice(
            kind="ignored_files",
            message=f"{counted(len(names), 'file')} of no known format in the folder went unread: "
            f"{listed(names, 5)}. Set read.format to read every file.",
        )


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
