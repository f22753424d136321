"""Every file of every source, read in parallel into staged platforms."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from cpfe_ray.cluster.executor import Crash, Executor
from cpfe_ray.cluster.memory import too_large
from cpfe_ray.data.discover.sources import File, Listing, Source, TableObject
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows, platforms_of, repeated_id
from cpfe_ray.data.reading import Parts, Piece, read_piece, rows_read
from cpfe_ray.data.roster import Roster
from cpfe_ray.data.rules import Rules
from cpfe_ray.data.validate.across_platforms import oversights, sharing_rows
from cpfe_ray.errors import InputError, JobError, quoted
from cpfe_ray.labelling.sheet import Sheet
from cpfe_ray.notice import Notice
from cpfe_ray.report.console import terminal
from cpfe_ray.report.console.progress import Progress
from cpfe_ray.result.schema import Timing
from cpfe_ray.steps.group import group
from cpfe_ray.steps.held import read_held
from cpfe_ray.steps.join import check_any_to_draw, join, unknown_platform_notices
from cpfe_ray.steps.stratify import unlabelled
from cpfe_ray.storage.location import Location

_SMALL_INPUT_BYTES = 8 << 20  # read before Ray starts, so that a typo is reported at once


@dataclass(frozen=True)
class Inputs:
    listings: list[Listing | Failure]
    reference: str
    rules: Rules
    skipped: Sequence[str] = ()  # the Datasets, in a dry run
    labels: Sheet | None = None
    may_lack_labels: bool = False  # as rows are to be drawn for labelling
    # Given the names of the platforms that were found, it gives a failure for each that is missing.
    missing: Callable[[Collection[str]], list[Failure]] = lambda _: []


@dataclass(frozen=True)
class Read:
    roster: Roster
    notices: list[Notice]
    timing: Timing


class _File(NamedTuple):
    source: Source
    file: File
    folder: Location  # for its shards


def read(inputs: Inputs, executor: Executor) -> Read:
    results, timing = read_all(inputs, executor)
    notices = unknown_platform_notices(inputs.labels, [each.name for each in results])
    roster = make_roster(inputs, results)
    notices += oversights(roster.platforms)
    roster = roster.updated(sharing_rows(roster.platforms, inputs.reference))
    executor.start()
    memory, n_classes = executor.largest_memory(), len(inputs.rules.classes)
    roster = roster.without(f for p in roster.platforms if (f := too_large(p, n_classes, memory)))
    roster = roster.updated(group(roster.platforms, n_classes, executor))
    terminal.show_left_out(roster.failures)
    return Read(roster, notices, timing)


def read_all(inputs: Inputs, executor: Executor) -> tuple[list[PlatformRows | Failure], Timing]:
    if executor.name == "existing":  # which settles who may read the staged texts
        executor.start()
    listings = [each for each in inputs.listings if isinstance(each, Listing)]
    found = [(each.source, file) for each in listings for file in each.files]
    files = [_File(*file, executor.staging / str(index)) for index, file in enumerate(found)]
    results: list[PlatformRows | Failure] = []
    here, there = _by_reader(files, executor)
    if any(each.source.dataset for each in listings):
        executor.start()
    with Progress("Ingest", "rows") as progress:
        progress.start(
            len(files) + sum(isinstance(each.source.origin, TableObject) for each in listings),
            "tables",
        )
        parts = _read_files(here, there, inputs.rules, executor, progress)
        in_order = (parts[file.folder] for file in files)
        for index, listing in enumerate(inputs.listings):
            if isinstance(listing, Failure):
                results.append(listing)
                continue
            own = [next(in_order) for _ in listing.files]
            if isinstance(listing.source.origin, TableObject):
                folder = executor.staging / f"held-{index}"
                own = read_held(listing.source, inputs.rules, folder, executor, progress) + own
            results += platforms_of(listing, own, inputs.rules)
    results = [(isinstance(r, PlatformRows) and r.refusal(r.notices)) or r for r in results]
    results = _with_distinct_ids(results, executor)
    if inputs.labels:
        results = join(results, inputs.labels, inputs.rules.classes, executor)
    return results, progress.record()


def make_roster(inputs: Inputs, results: Sequence[PlatformRows | Failure]) -> Roster:
    if not inputs.may_lack_labels:
        results = [(isinstance(r, PlatformRows) and unlabelled(r)) or r for r in results]
    missing = inputs.missing({each.name for each in results})
    roster = Roster.of([*results, *missing], inputs.reference)
    if inputs.may_lack_labels:
        check_any_to_draw(roster.platforms)
    for column in inputs.rules.slices:
        if not any(column in platform.form.slices for platform in roster.platforms):
            raise InputError(f"slices names {quoted(column)}, but no platform has that column.")
    if inputs.rules.keeps_texts and not any(p.form.has_texts for p in roster.platforms):
        raise InputError(
            "examples shows texts, but no file has any. Set columns.text, or leave examples out."
        )
    return roster


def _by_reader(files: list[_File], executor: Executor) -> tuple[list[_File], list[_File]]:
    """Those for the driver, and those for workers, which are started if they will be needed."""
    is_small = sum(f.file.size for f in files if f.file.location.is_local) <= _SMALL_INPUT_BYTES
    here: list[_File] = []
    there: list[_File] = []
    for each in sorted(files, key=lambda each: -each.file.size):
        # Another machine's worker cannot see the driver's disk.
        by_driver = each.file.location.is_local and (is_small or executor.name == "existing")
        (here if by_driver else there).append(each)
    if there or not is_small:
        executor.start()
    return here, there


def _read_files(
    here: list[_File], there: list[_File], rules: Rules, executor: Executor, progress: Progress
) -> dict[Location, Parts]:
    step, parts = partial(_read_file, rules), {}

    def note(file: _File, result: Parts, node: str | None = None) -> None:
        parts[file.folder] = result
        progress.advance(rows_read(result), node, steps=1)

    for file in here:
        note(file, step(file))
    try:
        for done in executor.map(step, there) if there else ():
            note(there[done.item], done.result, done.node)
    except Crash as crash:
        unread = next(each.file for each in there if each.folder not in parts)
        raise JobError(f"reading broke, at or near {unread.location}: {crash}.") from None
    return parts


def _read_file(rules: Rules, each: _File) -> Parts:
    return read_piece(
        each.source, Piece.of_file(each.file, each.source.options), rules, each.folder
    )


def _with_distinct_ids(
    results: list[PlatformRows | Failure], executor: Executor
) -> list[PlatformRows | Failure]:
    """Default ids are distinct by their making."""
    searches = {}
    for index, result in enumerate(results):
        if isinstance(result, PlatformRows) and result.has_ids:
            executor.start()
            searches[index] = executor.submit(repeated_id, result)
    repeats = {index: executor.result(task) for index, task in searches.items()}
    return [repeats.get(index) or result for index, result in enumerate(results)]
