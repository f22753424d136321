"""Reads every file, data frame and Dataset in parallel, and stages the rows of each platform."""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from cpfe_ray import console
from cpfe_ray.cluster.executor import Crash, Executor
from cpfe_ray.cluster.memory import holding_memory, too_large
from cpfe_ray.data.discover.sources import File, Listing, Source, TableObject
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows, platforms_of, repeated_id
from cpfe_ray.data.read_settings import ReadSettings
from cpfe_ray.data.reading import Parts, Piece, read_piece, renumber_block, rows_read
from cpfe_ray.data.roster import (
    Roster,
    refuse_unused_platform_column,
    sharing_rows,
    unused_label_keys,
)
from cpfe_ray.data.validate.slices import refuse_unused
from cpfe_ray.errors import InputError, JobError
from cpfe_ray.labelling.joining import check_any_to_draw, join, unknown_platform_notices
from cpfe_ray.labelling.sheet import Sheet
from cpfe_ray.labelling.strata import no_labels_failure
from cpfe_ray.notice import Notice
from cpfe_ray.progress import Progress, Timing
from cpfe_ray.runs.provenance import ModelUsed
from cpfe_ray.steps.group import group
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.storage.location import Location

SMALL_INPUT_BYTES = 8 << 20  # read before Ray starts, so that a typo is reported at once


@dataclass(frozen=True)
class Inputs:
    """What the read step is to read, and the rules that it reads by."""

    listings: list[Listing | Failure]
    reference: str
    rules: ReadSettings
    skipped: Sequence[str] = ()  # the names of the Ray Datasets that a dry run skips
    labels: Sheet | None = None
    may_lack_labels: bool = False  # true if rows are to be drawn for labelling
    needs_texts: bool = False  # true if examples are to be shown
    # Takes the names of the platforms found, and returns a failure for each that is missing.
    missing: Callable[[Collection[str]], list[Failure]] = lambda _: []


def stored_bytes(listings: Sequence[Listing | Failure]) -> int:
    return sum(file.size for each in listings if isinstance(each, Listing) for file in each.files)


@dataclass(frozen=True)
class SoFar:
    """A run after its first steps: the platforms still in it, and what the report must be told."""

    roster: Roster
    notices: list[Notice]
    timings: list[Timing]
    outputs: Outputs | None = None  # where a model's scores are, once it has run
    model: ModelUsed | None = None

    def with_roster(self, roster: Roster) -> "SoFar":
        """Return a copy with this roster, and print each platform that has newly failed."""
        known = {failure.name for failure in self.roster.failures}
        console.show_left_out(each for each in roster.failures if each.name not in known)
        return replace(self, roster=roster)


class _File(NamedTuple):
    source: Source
    file: File
    folder: Location  # where its shards are staged


def read(inputs: Inputs, executor: Executor) -> SoFar:
    results, timing = read_all(inputs, executor)
    notices = unknown_platform_notices(inputs.labels, [each.name for each in results])
    roster = make_roster(inputs, results)
    notices += unused_label_keys(roster.platforms)
    roster = roster.updated(sharing_rows(roster.platforms, inputs.reference))
    executor.start()
    memory, n_classes = executor.largest_memory(), len(inputs.rules.classes)
    roster = roster.without(f for p in roster.platforms if (f := too_large(p, n_classes, memory)))
    roster = roster.updated(group(roster.platforms, n_classes, executor))
    console.show_left_out(roster.failures)
    return SoFar(roster, notices, [timing])


def read_all(inputs: Inputs, executor: Executor) -> tuple[list[PlatformRows | Failure], Timing]:
    """Stage every source's rows, and return each platform or its failure, and the time taken."""
    if not executor.shares_disk:  # starting a cluster settles who may read the staged texts
        executor.start()
    listings = [each for each in inputs.listings if isinstance(each, Listing)]
    found = [(each.source, file) for each in listings for file in each.files]
    files = [_File(*file, executor.staging / str(index)) for index, file in enumerate(found)]
    results: list[PlatformRows | Failure] = []
    for_driver, for_workers = _assign_readers(files, executor)
    if any(each.source.dataset for each in listings):
        executor.start()
    with Progress("Ingest", "rows") as progress:
        n_objects = sum(isinstance(each.source.origin, TableObject) for each in listings)
        progress.start(len(files) + n_objects, "tables")
        parts = _read_files(for_driver, for_workers, inputs.rules, executor, progress)
        in_order = (parts[file.folder] for file in files)
        for index, listing in enumerate(inputs.listings):
            if isinstance(listing, Failure):
                results.append(listing)
                continue
            pieces = [next(in_order) for _ in listing.files]
            if isinstance(listing.source.origin, TableObject):
                folder = executor.staging / f"object-{index}"
                blocks = _read_object(listing.source, inputs.rules, folder, executor, progress)
                pieces = blocks + pieces
            results += platforms_of(listing, pieces, inputs.rules)
    results = _replace_failed(results, lambda platform: platform.refusal(platform.notices))
    results = _with_distinct_ids(results, executor)
    if inputs.labels:
        results = join(results, inputs.labels, inputs.rules.classes, executor)
    return results, progress.record()


def make_roster(inputs: Inputs, results: Sequence[PlatformRows | Failure]) -> Roster:
    """Separate usable platforms from failures, and refuse settings that no platform can meet."""
    if not inputs.may_lack_labels:
        results = _replace_failed(results, partial(no_labels_failure, reference=inputs.reference))
    missing = inputs.missing({each.name for each in results})
    roster = Roster.of([*results, *missing], inputs.reference)
    if inputs.may_lack_labels:
        check_any_to_draw(roster.platforms)
    refuse_unused(inputs.rules.slices, {each for p in roster.platforms for each in p.form.slices})
    if not roster.failures:  # a refused file may have had the column
        refuse_unused_platform_column(roster.platforms)
    if inputs.needs_texts and not any(p.form.has_texts for p in roster.platforms):
        raise InputError(
            "examples shows texts, but no file has any. Set columns.text, or leave examples out."
        )
    return roster


def _assign_readers(files: list[_File], executor: Executor) -> tuple[list[_File], list[_File]]:
    """Split the files between the driver and the workers, and start the workers if need be."""
    is_small = sum(f.file.size for f in files if f.file.location.is_local) <= SMALL_INPUT_BYTES
    for_driver: list[_File] = []
    for_workers: list[_File] = []
    for each in sorted(files, key=lambda each: -each.file.size):
        # Another machine's worker cannot see the driver's disk.
        by_driver = each.file.location.is_local and (is_small or not executor.shares_disk)
        (for_driver if by_driver else for_workers).append(each)
    if for_workers or not is_small:
        executor.start()
    return for_driver, for_workers


def _read_files(
    for_driver: list[_File],
    for_workers: list[_File],
    rules: ReadSettings,
    executor: Executor,
    progress: Progress,
) -> dict[Location, Parts]:
    step, parts = partial(_read_file, rules), {}

    def collect(file: _File, result: Parts, node: str | None = None) -> None:
        parts[file.folder] = result
        progress.advance(rows_read(result), node, steps=1)

    for file in for_driver:
        collect(file, step(file))
    if not for_workers:
        return parts
    try:
        for done in executor.map(step, for_workers):
            collect(for_workers[done.item], done.result, done.node)
    except Crash as crash:
        unread = next(each.file for each in for_workers if each.folder not in parts)
        raise JobError(f"reading broke, at or near {unread.location}: {crash}.") from None
    return parts


def _read_file(rules: ReadSettings, each: _File) -> Parts:
    piece = Piece.of_file(each.file, each.source.options)
    return read_piece(each.source, piece, rules, each.folder)


def _read_object(
    source: Source, rules: ReadSettings, folder: Location, executor: Executor, progress: Progress
) -> list[Parts]:
    table = source.origin
    assert isinstance(table, TableObject)
    if not table.is_dataset:
        parts = read_piece(source, Piece.in_memory(table, table.rows), rules, folder)
        progress.advance(rows_read(parts), steps=1)
        return [parts]
    blocks, earlier_rows, has_ids = [], 0, bool(source.options.columns.id)
    try:
        for done in executor.map_blocks(partial(_read_block, source, rules, folder), table):
            rows, parts = done.result
            blocks.append(renumber_block(parts, earlier_rows, has_ids))
            earlier_rows += rows
            progress.advance(rows, done.node, steps=0)
    except InputError as error:
        return [Failure.of(source.name, table, error)]
    progress.advance(0, steps=1)
    return blocks


def _read_block(
    source: Source, rules: ReadSettings, folder: Location, block: pa.Table
) -> tuple[int, Parts]:
    piece = Piece.in_memory(source.origin, block)
    return len(block), read_piece(source, piece, rules, folder / secrets.token_hex(8))


def _with_distinct_ids(
    results: list[PlatformRows | Failure], executor: Executor
) -> list[PlatformRows | Failure]:
    """Return the results, with a failure in place of each platform whose id column has a repeat."""
    with_ids = {i: r for i, r in enumerate(results) if isinstance(r, PlatformRows) and r.has_ids}
    chosen, doing = list(with_ids.values()), "the search for repeated ids"
    searches = executor.gather(repeated_id, chosen, doing, holding_memory(chosen))
    failures = dict(zip(with_ids, searches, strict=True))
    return [failures.get(index) or result for index, result in enumerate(results)]


def _replace_failed(
    results: Sequence[PlatformRows | Failure], check: Callable[[PlatformRows], Failure | None]
) -> list[PlatformRows | Failure]:
    """Return the results, with each platform replaced by its failure if `check` finds one."""
    return [each if isinstance(each, Failure) else check(each) or each for each in results]
