"""Puts the labels of a filled-in labels file on the staged platforms."""

from collections.abc import Sequence
from functools import partial

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows, SheetRow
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
    """Return the results, with the labels file's labels on each platform that it has any for.

    A fault in the file stops the whole run, as the next round's file would lose those labels.
    """
    entries = sheet.by_platform([each.name for each in results])
    chosen = {}
    for index, each in enumerate(results):
        own_entries = entries.get(each.name, [])
        if isinstance(each, PlatformRows) and any(entry.label for entry in own_entries):
            _check_drawable(each, "labels")
            chosen[index] = each, own_entries
    step = partial(_join_one, sheet.place, classes)
    outcomes = list(executor.gather(step, list(chosen.values()), "joining the labels"))
    if failures := [str(each) for each in outcomes if isinstance(each, Failure)]:
        raise InputError(*failures)
    labelled = dict(zip(chosen, outcomes, strict=True))
    return [labelled.get(index, each) for index, each in enumerate(results)]


def _join_one(
    file: str, classes: Sequence[str], item: tuple[PlatformRows, list[SheetRow]]
) -> PlatformRows | Failure:
    platform, entries = item
    return joined(platform, entries, file, classes)


def unknown_platform_notices(sheet: Sheet | None, names: Sequence[str]) -> list[Notice]:
    """Return a warning if the labels file has platforms that are not among `names`.

    Refuse the file if none of its platforms is among them.
    """
    if sheet is None:
        return []
    in_file = sheet.by_platform(names)
    others = listed(quoted(name) for name in in_file if name not in names)
    if not others:
        return []
    if in_file.keys().isdisjoint(names):
        raise InputError(
            f"labels ({sheet.place}) is for {others}, but the platforms are {listed(names)}. Give "
            "them the names that they had when the rows were drawn."
        )
    message = f"The labels file has rows of {others}, which this run does not have."
    return [Notice(kind="other_labels", message=message)]


def check_any_to_draw(platforms: Sequence[PlatformRows]) -> None:
    """Refuse `to_label` if no platform has unlabelled rows, or if one cannot be drawn from.

    That is so if it has its own weights, no stable ids, or other rows than in the earlier rounds.
    """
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
    """Refuse a platform that has its own weights or no stable ids. `setting` is what needs them."""
    columns = platform.source.options.columns
    if columns.weight:
        problem = f"{setting} gives its rows weights of its own. Leave columns.weight out."
    elif platform.source.dataset and not columns.id:
        problem = f"{setting} needs ids that last, and a dataset has none. Set columns.id."
    else:
        return
    raise InputError(str(platform.failure(problem)))
