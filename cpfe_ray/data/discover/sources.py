"""Describes where a platform's rows come from, and lists the files there."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from cpfe_ray.config import FileOptions
from cpfe_ray.data.discover import globs
from cpfe_ray.data.discover.folders import Ending, choose_files, partitions, refuse_table_formats
from cpfe_ray.data.formats.table import column_key
from cpfe_ray.errors import InputError, faults_in, first_line
from cpfe_ray.notice import Notice
from cpfe_ray.storage.location import Location


class TableObject:
    """A data frame or a Ray Dataset, loaded on first use. Only its description is pickled."""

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
    """A path or table that supplies one platform or several, with its options for reading."""

    name: str
    origin: Location | TableObject  # a location may be a file, a folder or a glob
    options: FileOptions
    # Whether to take only the rows whose platform column holds `name`. A suite's entry does so if
    # there are such rows, and always if other entries name the same file.
    filter_by_name: Literal["never", "if_present", "always"] = "never"
    pool: Location | None = None  # files of further rows, all treated as unlabelled
    is_reference: bool = False
    threshold: float | None = None  # its own, in place of the run's
    may_be_monitored: bool = False  # the user set `unlabelled`, so it needs no labels at all

    @property
    def dataset(self) -> TableObject | None:
        """The source's Ray Dataset, or None if it reads files or a data frame."""
        if isinstance(self.origin, TableObject) and self.origin.is_dataset:
            return self.origin
        return None

    def listing(self, output_folders: Sequence[Location] = ()) -> "Listing":
        """List the source's data files, leaving out any in the job's own output folders."""
        try:
            own = Listing(self, [], [])
            if isinstance(self.origin, Location):
                own = self._listing(self.origin, output_folders)
            return own if self.pool is None else self._with_pool(own, self.pool, output_folders)
        except OSError as error:
            raise InputError(f"it cannot be reached: {first_line(error)}") from None

    def _with_pool(
        self, own: "Listing", pool: Location, output_folders: Sequence[Location]
    ) -> "Listing":
        """Return the listing `own`, plus the files at `pool`, whose rows count as unlabelled."""
        with faults_in(f"unlabelled ({pool})"):
            found = self._listing(pool, output_folders)
        known = {globs.canonical(file.location) for file in own.files}
        files = [
            File(file.location, f"unlabelled/{file.path}", file.size, is_pool=True)
            for file in found.files
            if globs.canonical(file.location) not in known
        ]
        return Listing(self, own.files + files, own.notices + found.notices)

    def _listing(self, location: Location, output_folders: Sequence[Location]) -> "Listing":
        if location.is_file():
            refuse_table_formats(location, [location], [])
            return Listing(self, [File(location, location.name, location.size())], [])
        root = globs.search_root(location)
        if not root.is_folder():
            raise InputError("there is no such file or folder. Check the path.")
        outputs = globs.outputs_below(root, output_folders)
        found = {
            (path := file.path_within(root)): File(file, path, size)
            for match in globs.expand(location, output_folders)
            for file, size in ([(match, match.size())] if match.is_file() else match.files())
            if not any(map(file.is_within, outputs))
        }
        sizes = {path: file.size for path, file in found.items()}
        paths, notices = choose_files(str(root), sizes, bool(self.options.read.format))
        files = [found[path] for path in paths]
        everything = [file.location for file in found.values()]
        refuse_table_formats(root, [file.location for file in files], everything)
        return Listing(self, files, notices)


@dataclass(frozen=True)
class File:
    """One data file of a source."""

    location: Location
    path: str  # within its source
    size: int
    is_pool: bool = False  # it comes from the source's pool of unlabelled rows


@dataclass(frozen=True)
class Listing:
    """A source, its data files, and the notices that came of listing them."""

    source: Source
    files: list[File]  # a data frame or Dataset has none, except those of its pool
    notices: list[Notice]


def looks_like_path(entry: str) -> bool:
    """Return whether an entry is a path rather than a platform's name, such as example.org."""
    return bool(re.search(r"[/\\*?]", entry) or Ending.of(entry).format) or Path(entry).exists()


def platform_name(location: Location, options: FileOptions) -> str:
    """Return the name that a platform takes from its file or folder."""
    ending = Ending.of(location.name)
    if ending.format or location.is_file():
        return ending.stem
    # The root of a bucket has no name, so the bucket's own name is used.
    return partition_name(location, options) or location.name or str(location).split("/")[-2]


def partition_name(origin: Location | TableObject, options: FileOptions) -> str | None:
    """Return `chat` for a folder named `<platform column>=chat`, or None for other names."""
    name = str(origin).rpartition("/")[2]
    values = {column_key(key): value for key, value in partitions(name).items()}
    return values.get(column_key(options.columns.platform)) if options.columns.platform else None
