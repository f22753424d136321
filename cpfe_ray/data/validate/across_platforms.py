"""Finds the problems that show only when all of a run's platforms are seen together."""

from collections.abc import Iterator, Sequence

from cpfe_ray.data.discover.globs import canonical
from cpfe_ray.data.discover.sources import partition_name
from cpfe_ray.data.formats.table import column_key
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.validate.labels import spelling
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.notice import NoPass, Notice


def sharing_rows(platforms: Sequence[PlatformRows], reference: str) -> Iterator[PlatformRows]:
    """Yield each platform that shares rows or a file with the reference, with a doubt added."""
    reference_rows = next((platform for platform in platforms if platform.name == reference), None)
    if reference_rows is None:
        return
    files = {canonical(file.location) for file in reference_rows.listing.files}
    for other in (platform for platform in platforms if platform is not reference_rows):
        hint = ""
        if (
            reference_rows.tally.rows
            and other.tally.fingerprint == reference_rows.tally.fingerprint
        ):
            message = "Its rows are the reference's own, so no gap can show."
        elif not _are_apart(reference_rows, other) and any(
            canonical(file.location) in files for file in other.listing.files
        ):
            message = "It reads a file of the reference, so its gaps may look smaller."
            hint = " For one platform a file, use a pattern such as folder/*.csv."
        else:
            continue
        yield other.with_notices([shared_rows(message, hint)])


def shared_rows(evidence: str, hint: str = "") -> NoPass:
    """Return the doubt about a platform that has rows of the reference."""
    cause, fix = "it has rows of the reference", f"Give each side its own rows.{hint}"
    return NoPass(kind="shared_rows", message=evidence, cause=cause, fix=fix)


def _are_apart(a: PlatformRows, b: PlatformRows) -> bool:
    """Return whether two platforms take different sheets, or values of one platform column."""
    sheets = {a.source.options.read.sheet, b.source.options.read.sheet}
    by_value = _platform_column(a) == _platform_column(b) and len({a.value, b.value} - {""}) == 2
    return by_value or len(sheets - {None}) == 2


def _platform_column(platform: PlatformRows) -> str:
    return column_key(platform.source.options.columns.platform or "platform")


def unused_label_keys(platforms: Sequence[PlatformRows]) -> Iterator[Notice]:
    """Yield a warning about keys of label_map that match no row, as they may be misspelt."""
    keys = {spelling(key) for platform in platforms for key in platform.source.options.label_map}
    used = {key for platform in platforms for key in platform.tally.used_map_keys}
    if unused := sorted(keys - used - {"*"}):
        message = f"No row has these labels of label_map: {listed(unused)}. Check their spelling."
        yield Notice(kind="unused_label_map", message=message)


def refuse_unused_platform_column(platforms: Sequence[PlatformRows]) -> None:
    """Refuse a `columns.platform` that splits no file, as one platform could then hide another."""
    split = (p for p in platforms if p.value or partition_name(p.source.origin, p.source.options))
    expected = {*map(_platform_column, split), "platform"}
    unused = {
        p.source.options.columns.platform for p in platforms if _platform_column(p) not in expected
    }
    for column in sorted(unused):
        raise InputError(
            f"columns.platform is {quoted(column)}, but no file is split by such a column. Check "
            "its spelling, and that slices does not name it too."
        )
