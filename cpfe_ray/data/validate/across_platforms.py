"""Notices about a run's settings that only all its platforms together can show."""

from collections.abc import Iterator, Sequence

from cpfe_ray.data.discover.globs import identity
from cpfe_ray.data.discover.sources import partition_name
from cpfe_ray.data.formats.table import column_key
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import listed, quoted
from cpfe_ray.notice import NoPass, Notice


def oversights(platforms: Sequence[PlatformRows]) -> list[Notice]:
    return [*_unused_label_keys(platforms), *_unused_platform_columns(platforms)]


def sharing_rows(platforms: Sequence[PlatformRows], reference: str) -> Iterator[PlatformRows]:
    """Yield each platform that has the reference's rows or one of its files, with that doubt."""
    own = next((platform for platform in platforms if platform.name == reference), None)
    if own is None:
        return
    files = {identity(file.location) for file in own.listing.files}
    for other in (platform for platform in platforms if platform is not own):
        fix = "Give each side its own rows."
        if own.tally.rows and other.tally.fingerprint == own.tally.fingerprint:
            message = "Its rows are the reference's own, so no gap can show."
        elif not _are_apart(own, other) and any(
            identity(file.location) in files for file in other.listing.files
        ):
            message = "It reads a file of the reference, so its gaps may look smaller."
            fix += " For one platform a file, use a pattern such as folder/*.csv."
        else:
            continue
        cause = "it has rows of the reference"
        yield other.noting([NoPass(kind="shared_rows", message=message, cause=cause, fix=fix)])


def _are_apart(a: PlatformRows, b: PlatformRows) -> bool:
    """Whether they take different sheets of a file, or different values of one column."""
    sheets = {a.source.options.read.sheet, b.source.options.read.sheet}
    by_value = _platform_column(a) == _platform_column(b) and len({a.value, b.value} - {""}) == 2
    return by_value or len(sheets - {None}) == 2


def _platform_column(platform: PlatformRows) -> str:
    return column_key(platform.source.options.columns.platform or "platform")


def _unused_label_keys(platforms: Sequence[PlatformRows]) -> Iterator[Notice]:
    """A misspelt key does nothing, and the labels that it meant may then match by themselves."""
    keys = {spelling(key) for platform in platforms for key in platform.source.options.label_map}
    met = {key for platform in platforms for key in platform.tally.met_keys}
    if unused := sorted(keys - met - {"*"}):
        message = f"No row has these labels of label_map: {listed(unused)}. Check their spelling."
        yield Notice(kind="unused_label_map", message=message)


def _unused_platform_columns(platforms: Sequence[PlatformRows]) -> Iterator[Notice]:
    """A misspelt name pools a table's platforms. A reference in its own file needs no column."""
    split = (p for p in platforms if p.value or partition_name(p.source.origin, p.source.options))
    fine = {*map(_platform_column, split), "platform"}
    unused = {
        p.source.options.columns.platform for p in platforms if _platform_column(p) not in fine
    }
    for column in sorted(unused):
        yield Notice(
            kind="absent_platform",
            message=f"No file that was read is split by a {quoted(column)} column. Check the "
            "spelling of columns.platform, and that slices does not name it too.",
        )
