"""Which files and folders a suite and the command line name."""

from collections import Counter

from cpfe_ray.config import FileOptions, JobConfig
from cpfe_ray.data.formats import check_encoding
from cpfe_ray.data.sources import Source, expand, identity, looks_like_path, platform_name
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.steps.roster import ONLY_REFERENCE, check_names
from cpfe_ray.storage.location import Location


def choose_sources(config: JobConfig) -> tuple[str, list[Source]]:
    """The reference's name, and every source once."""
    suite = config.suite
    options = suite.overlaid(config)
    places = {name: Location.parse(entry.path) for name, entry in suite.platforms.items()}
    users = Counter(places.values())
    named = {
        name: Source(
            name,
            place,
            options.overlaid(suite.platforms[name]),
            picks="always" if users[place] > 1 else "if_present",
        )
        for name, place in places.items()
    }
    reference = config.reference or suite.reference
    if reference is None:
        raise InputError(
            "there is no reference. Add reference=PATH, the data that the others are compared with."
        )
    found = _resolve(reference, named, options)
    if len(found) > 1:
        raise InputError(f"reference matches {len(found)} files. Give one file, or their folder.")
    if found:
        reference = found[0].name
    for entry in named if config.platform is None else config.platform:
        matches = _resolve(entry, named, options)
        if not matches:
            known = f"the suite's platforms ({listed(named)})" if named else "any suite's platforms"
            raise InputError(f"platform {quoted(entry)} is not a file, a folder or one of {known}.")
        found += matches
    sources = list({(source.name, identity(source.location)): source for source in found}.values())
    if not sources:
        raise InputError(ONLY_REFERENCE)
    check_names([source.name for source in sources])
    for source in sources:
        check_encoding(source.options)
    return reference, sources


def _resolve(entry: str, named: dict[str, Source], options: FileOptions) -> list[Source]:
    if entry in named:
        return [named[entry]]
    if not looks_like_path(entry):
        return []
    in_suite = {source.location: source for source in named.values()}
    return [in_suite.get(at) or Source(platform_name(at), at, options) for at in expand(entry)]
