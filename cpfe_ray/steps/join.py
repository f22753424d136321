"""Puts a filled-in file's labels on the staged platforms, and refuses those that can take none."""

from collections.abc import Sequence

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.errors import InputError, listed, quoted
from cpfe_ray.labelling.joining import joined
from cpfe_ray.labelling.sheet import Sheet
from cpfe_ray.notice import Notice


def join(
    results: Sequence[PlatformRows | Failure],
    sheet: Sheet,
    classes: Sequence[str],
    executor: Executor,
) -> list[PlatformRows | Failure]:
    """A fault in the file stops the run, as the next round's file would lose those labels."""
    entries, tasks = sheet.by_platform([each.name for each in results]), {}
    executor.start()
    for index, each in enumerate(results):
        own = entries.get(each.name, [])
        if isinstance(each, PlatformRows) and any(entry.label for entry in own):
            _check_drawable(each, "labels")
            tasks[index] = executor.submit(joined, each, own, sheet.place, classes)
    done = {index: executor.result(task) for index, task in tasks.items()}
    if failures := [str(each) for each in done.values() if isinstance(each, Failure)]:
        raise InputError(*failures)
    return [done.get(index, each) for index, each in enumerate(results)]


def unknown_platform_notices(sheet: Sheet | None, names: Sequence[str]) -> list[Notice]:
    found = sheet.by_platform(names) if sheet else {}
    if sheet is None or not (others := listed(quoted(name) for name in found if name not in names)):
        return []
    if not found.keys() & set(names):
        raise InputError(
            f"labels ({sheet.place}) is for {others}, but the platforms are {listed(names)}. Give "
            "them the names that they had when the rows were drawn."
        )
    message = f"The labels file has rows of {others}, which this run does not have."
    return [Notice(kind="other_labels", message=message)]


def check_any_to_draw(platforms: Sequence[PlatformRows]) -> None:
    if not (drawable := [each for each in platforms if each.has_strata]):
        raise InputError(
            "to_label draws rows without a label, and every row has one. Give a platform whose "
            "label column has empty cells or is missing, or leave to_label out."
        )
    for platform in drawable:
        _check_drawable(platform, "to_label")
        if platform.drawn and not platform.drawn.is_current:
            problem = (
                f"its {platform.tally.staged:,} rows are not what the labels file's strata add up "
                "to, and every round must be drawn from the same rows. Give its files as they were "
                "and the whole labels file, or audit the new rows as a platform of their own."
            )
            raise InputError(str(platform.failure(problem)))


def _check_drawable(platform: PlatformRows, setting: str) -> None:
    columns = platform.source.options.columns
    if columns.weight:
        problem = f"{setting} gives its rows weights of its own. Leave columns.weight out."
    elif platform.source.dataset and not columns.id:
        problem = f"{setting} needs ids that last, and a dataset has none. Set columns.id."
    else:
        return
    raise InputError(str(platform.failure(problem)))
