"""Warnings about a run's settings that only all its platforms together can show."""

from collections.abc import Iterator, Sequence

from cpfe_ray.data.ingest import column_pick
from cpfe_ray.data.sources import identity
from cpfe_ray.data.staging import StagedPlatform
from cpfe_ray.errors import listed, quoted
from cpfe_ray.notice import Notice
from cpfe_ray.plan import Plan


def oversights(plan: Plan, platforms: Sequence[StagedPlatform]) -> list[Notice]:
    return [
        *_shared_rows(platforms, plan.reference),
        *_unused_label_keys(platforms),
        *_unused_platform_columns(plan, platforms),
    ]


def _shared_rows(platforms: Sequence[StagedPlatform], reference: str) -> Iterator[Notice]:
    """Forgetting /*.csv pools a folder's files, the other side's among them."""
    own = next((platform for platform in platforms if platform.name == reference), None)
    if own is None:
        return
    files = {identity(file) for file, _ in own.files}
    copies, readers = [], []
    for other in platforms:
        if other is own:
            continue
        apart = any(other.picked_by.get(by, ours) != ours for by, ours in own.picked_by.items())
        if other.fingerprint == own.fingerprint:
            copies.append(quoted(other.name))
        elif not apart and any(identity(file) in files for file, _ in other.files):
            readers.append(quoted(other.name))
    if copies:
        yield Notice(
            kind="shared_rows",
            message=f"The reference's own rows are evaluated again as {listed(copies)}, so no gap "
            "can show there. Give each side its own rows.",
        )
    if readers:
        yield Notice(
            kind="shared_rows",
            message=f"A file of the reference is also read for {listed(readers)}, so rows may be "
            "on both sides and the gaps look smaller. Give each side its own rows. For one "
            "platform a file, use a pattern such as folder/*.csv.",
        )


def _unused_label_keys(platforms: Sequence[StagedPlatform]) -> Iterator[Notice]:
    """A misspelt key does nothing, and the labels that it meant may then match by themselves."""
    used = {key for platform in platforms for key, met in platform.label_keys.items() if met}
    if unused := sorted({key for platform in platforms for key in platform.label_keys} - used):
        message = f"No row has these labels of label_map: {listed(unused)}. Check their spelling."
        yield Notice(kind="unused_label_map", message=message)


def _unused_platform_columns(plan: Plan, platforms: Sequence[StagedPlatform]) -> Iterator[Notice]:
    """A misspelt name pools a table's platforms. A reference in its own file needs no column."""
    used = {means for platform in platforms for means in platform.picked_by}
    named = {source.options.columns.platform or "platform" for source in plan.sources}
    for column in sorted(named - {"platform"}):
        if platforms and column_pick(column) not in used:
            yield Notice(
                kind="absent_platform",
                message=f"No file that was read is split by a {quoted(column)} column. Check the "
                "spelling of columns.platform, and that slices does not name it too.",
            )
