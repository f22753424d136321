"""From the paths, URIs and objects that users give to the rows behind each platform."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from cpfe_ray.config import FileOptions
from cpfe_ray.data.discover import globs
from cpfe_ray.data.discover.endings import Ending
from cpfe_ray.data.discover.folders import choose_files, partitions
from cpfe_ray.data.discover.lakehouse import refuse_table_formats
from cpfe_ray.data.formats.table import column_key
from cpfe_ray.errors import InputError, first_line
from cpfe_ray.notice import Notice
from cpfe_ray.storage.location import Location


class TableObject:
    """A data frame or a Ray Dataset. Only the driver has it; a worker gets its description."""

    def __init__(self, description: str, load: Callable[[], Any], is_dataset: bool = False) -> None:
        self.description, self._load, self.is_dataset = description, load, is_dataset

    @cached_property
    def rows(self) -> Any:
        return self._load()

    def __str__(self) -> str:
        return self.description

    def __getstate__(self) -> dict[str, Any]:
        return {"description": self.description, "is_dataset": self.is_dataset}


@dataclass(frozen=True)
class Source:
    """One platform, unless it has a platform column with several values."""

    name: str
    origin: (
        Location | TableObject
    )  # a location is a file, a folder, or a pattern for all its matches
    options: FileOptions
    # Whether it takes only the rows that have its name in the platform column. A suite's entry
    # does if there are any, and must where other entries name the same file.
    picks: Literal["never", "if_present", "always"] = "never"
    pool: Location | None = None  # further rows, all taken as unlabelled
    is_reference: bool = False

    @property
    def dataset(self) -> TableObject | None:
        return (
            self.origin if isinstance(self.origin, TableObject) and self.origin.is_dataset else None
        )

    def listing(self, written: Sequence[Location] = ()) -> "Listing":
        """`written` is where the job puts its own files."""
        try:
            own = Listing(self, [], [])
            if isinstance(self.origin, Location):
                own = self._listing(self.origin, written)
            return own if self.pool is None else self._with_pool(own, self.pool, written)
        except OSError as error:
            raise InputError(f"it cannot be reached: {first_line(error)}") from None

    def _with_pool(self, own: "Listing", pool: Location, written: Sequence[Location]) -> "Listing":
        try:
            found = self._listing(pool, written)
        except InputError as error:
            raise InputError(f"unlabelled ({pool}): {error}") from None
        known = {globs.identity(file.location) for file in own.files}
        files = [
            File(file.location, f"unlabelled/{file.path}", file.size, is_pool=True)
            for file in found.files
            if globs.identity(file.location) not in known
        ]
        return Listing(self, own.files + files, own.notices + found.notices)

    def _listing(self, location: Location, written: Sequence[Location]) -> "Listing":
        if location.is_file():
            refuse_table_formats(location, [location], [])
            return Listing(self, [File(location, location.name, location.size())], [])
        root = globs.fixed_part(location)
        if not root.is_folder():
            raise InputError("there is no such file or folder. Check the path.")
        own = globs.written_below(root, written)
        found = {
            (path := file.path_within(root)): File(file, path, size)
            for match in globs.expand(location, written)
            for file, size in ([(match, match.size())] if match.is_file() else match.files())
            if not any(map(file.is_within, own))
        }
        sizes = {path: file.size for path, file in found.items()}
        paths, notices = choose_files(str(root), sizes, bool(self.options.read.format))
        files = [found[path] for path in paths]
        refuse_table_formats(
            root, [f.location for f in files], [f.location for f in found.values()]
        )
        return Listing(self, files, notices)


@dataclass(frozen=True)
class File:
    location: Location
    path: str  # within its source
    size: int
    is_pool: bool = False


@dataclass(frozen=True)
class Listing:
    source: Source
    files: list[File]  # where the rows are held, only those of the pool
    notices: list[Notice]


def looks_like_path(entry: str) -> bool:
    """Otherwise it is a platform's name, which may well have dots: example.org."""
    return bool(re.search(r"[/\\*?]", entry) or Ending.of(entry).format) or Path(entry).exists()


def platform_name(location: Location, options: FileOptions) -> str:
    ending = Ending.of(location.name)
    if ending.format or location.is_file():
        return ending.stem
    return (
        partition_name(location, options) or location.name or str(location).split("/")[-2]
    )  # the last for a whole bucket


def partition_name(origin: Location | TableObject, options: FileOptions) -> str | None:
    """`chat`, for the folder `platform=chat`."""
    name = str(origin).rpartition("/")[2]
    values = {column_key(key): value for key, value in partitions(name).items()}
    return values.get(column_key(options.columns.platform)) if options.columns.platform else None
