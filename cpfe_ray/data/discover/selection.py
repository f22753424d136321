"""Which files, folders, frames and Datasets a suite and the command line name."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from cpfe_ray.config import FileOptions, JobConfig, SuitePlatform
from cpfe_ray.data.discover.globs import expand, identity
from cpfe_ray.data.discover.sources import Source, TableObject, looks_like_path, platform_name
from cpfe_ray.data.formats.files import check_encoding
from cpfe_ray.data.roster import ONLY_REFERENCE, check_names
from cpfe_ray.errors import CodeError, InputError, listed, quoted
from cpfe_ray.storage.location import Location
from cpfe_ray.user_code import IMPORT_PATH, USERS_ERRORS, cause_of, imported


def choose_sources(
    config: JobConfig, frames: Mapping[str, TableObject], written: Sequence[Location]
) -> tuple[str, list[Source]]:
    """The reference's name, and every source once. `frames` stand in for the suite's entries."""
    suite = config.suite
    options = suite.overlaid(config)
    dataset = cache(_dataset)  # one under several names is one table, as one file is
    places = {
        name: frames.get(name) or _origin(name, entry, dataset)
        for name, entry in suite.platforms.items()
    }
    users = Counter(places.values())
    named = {
        name: Source(
            name,
            place,
            options.overlaid(suite.platforms[name]),
            picks="always" if users[place] > 1 else "if_present",
            pool=Location.parse(pool) if isinstance(pool, str) else None,
        )
        for name, place in places.items()
        for pool in [suite.platforms[name].unlabelled]
    }
    resolve = partial(_resolve, named=named, options=options, written=written)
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
    for entry in named if config.platform is None else config.platform:
        matches = resolve(entry)
        if not matches:
            known = f"the suite's platforms ({listed(named)})" if named else "any suite's platforms"
            raise InputError(f"platform {quoted(entry)} is not a file, a folder or one of {known}.")
        found += matches
    distinct = {
        (s.name, s.origin if isinstance(s.origin, TableObject) else identity(s.origin)): s
        for s in found
    }
    if not (sources := list(distinct.values())):
        raise InputError(ONLY_REFERENCE)
    check_names([(source.name, source.origin) for source in sources])
    for source in sources:
        check_encoding(source.options)
    sources = [replace(each, is_reference=each.name == reference) for each in sources]
    if config.to_label or config.labels:
        every_row = FileOptions(unlabelled=True)
        sources = [replace(each, options=each.options.overlaid(every_row)) for each in sources]
    return reference, sources


def _origin(
    name: str, entry: SuitePlatform, dataset: Callable[[str], TableObject]
) -> Location | TableObject:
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
    return TableObject(f"dataset {path}", partial(_call, path), is_dataset=True)


def _call(path: str) -> Any:
    function = imported(path)
    try:
        return function()
    except USERS_ERRORS as error:
        raise CodeError("its function raised an error", cause_of(error)) from error


def _resolve(
    entry: str, named: dict[str, Source], options: FileOptions, written: Sequence[Location]
) -> list[Source]:
    if entry in named:
        return [named[entry]]
    if not looks_like_path(entry):
        return []
    in_suite = {source.origin: source for source in named.values()}
    return [
        in_suite.get(at) or Source(platform_name(at, options), at, options)
        for at in expand(Location.parse(entry), written)
    ]
