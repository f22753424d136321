"""Turns the suite and the `reference` and `platform` settings into a list of sources."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from cpfe_ray.config import FileOptions, JobConfig, SuitePlatform
from cpfe_ray.data.discover.globs import canonical, expand
from cpfe_ray.data.discover.sources import Source, TableObject, looks_like_path, platform_name
from cpfe_ray.data.formats.files import check_encoding
from cpfe_ray.data.roster import ONLY_REFERENCE, check_names
from cpfe_ray.errors import CodeError, InputError, listed, quoted
from cpfe_ray.storage.location import Location
from cpfe_ray.user_code import IMPORT_PATH, USERS_ERRORS, cause_of, import_object


def choose_sources(
    config: JobConfig, frames: Mapping[str, TableObject], output_folders: Sequence[Location]
) -> tuple[str, list[Source]]:
    """Return the reference's name and the distinct sources. `frames` replace a suite's paths."""
    suite, options = config.suite, config.file_options
    dataset = cache(_dataset)  # entries that name the same function share one Dataset
    origins = {
        name: frames.get(name) or _origin(name, entry, dataset)
        for name, entry in suite.platforms.items()
    }
    entry_counts = Counter(origins.values())
    named = {}
    for name, entry in suite.platforms.items():
        named[name] = Source(
            name,
            origins[name],
            options.overlaid(entry),
            filter_by_name="always" if entry_counts[origins[name]] > 1 else "if_present",
            pool=Location.parse(entry.unlabelled) if isinstance(entry.unlabelled, str) else None,
            threshold=entry.threshold,
        )
    resolve = partial(_resolve, named=named, options=options, output_folders=output_folders)
    reference = config.reference or suite.reference
    if reference is None:
        raise InputError(
            "there is no reference. Add reference=PATH, the data that the others are compared with."
        )
    found = resolve(reference)
    if len(found) > 1:
        raise InputError(f"reference matches {len(found)} files. Give one file, or their folder.")
    if found:
        reference = found[0].name
    for name_or_path in named if config.platform is None else config.platform:
        matches = resolve(name_or_path)
        if not matches:
            known = f"the suite's platforms ({listed(named)})" if named else "any suite's platforms"
            raise InputError(
                f"platform {quoted(name_or_path)} is not a file, a folder or one of {known}."
            )
        found += matches
    distinct = {
        (s.name, s.origin if isinstance(s.origin, TableObject) else canonical(s.origin)): s
        for s in found
    }
    if not (sources := list(distinct.values())):
        raise InputError(ONLY_REFERENCE)
    check_names([(source.name, source.origin) for source in sources])
    for source in sources:
        check_encoding(source.options)
    sources = [
        replace(s, is_reference=s.name == reference, may_be_monitored=bool(s.options.unlabelled))
        for s in sources
    ]
    if config.to_label or config.labels:
        with_unlabelled = FileOptions(unlabelled=True)
        sources = [replace(s, options=s.options.overlaid(with_unlabelled)) for s in sources]
    return reference, sources


def _origin(
    name: str, entry: SuitePlatform, dataset: Callable[[str], TableObject]
) -> Location | TableObject:
    """Return the path or the Ray Dataset that an entry of a suite names."""
    if (entry.path is None) == (entry.dataset is None):
        raise InputError(f"give one of suite.platforms.{name}.path and .dataset.")
    if entry.dataset is None:
        return Location.parse(str(entry.path))
    if not IMPORT_PATH.fullmatch(entry.dataset):
        raise InputError(
            f"suite.platforms.{name}.dataset is {quoted(entry.dataset, 200)}. Give "
            "package.module:function, for a function that returns a Ray Dataset."
        )
    return dataset(entry.dataset)


def _dataset(path: str) -> TableObject:
    return TableObject(f"dataset {path}", partial(_load_dataset, path), is_dataset=True)


def _load_dataset(path: str) -> Any:
    function = import_object(path)
    try:
        return function()
    except USERS_ERRORS as error:
        raise CodeError("its function raised an error", cause_of(error)) from error


def _resolve(
    entry: str, named: dict[str, Source], options: FileOptions, output_folders: Sequence[Location]
) -> list[Source]:
    """Return the sources, if any, that `entry` stands for: a name in `named`, a path or a glob."""
    if entry in named:
        return [named[entry]]
    if not looks_like_path(entry):
        return []
    in_suite = {source.origin: source for source in named.values()}
    return [
        in_suite.get(at) or Source(platform_name(at, options), at, options)
        for at in expand(Location.parse(entry), output_folders)
    ]
