"""Reads one table, once and in bounded memory, into shards of the row table."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from cpfe_ray.config import MAX_PLATFORMS, FileOptions
from cpfe_ray.data.discover.folders import partitions
from cpfe_ray.data.discover.sources import File, Source
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.formats.arrow import table_in_memory
from cpfe_ray.data.formats.files import open_table
from cpfe_ray.data.formats.table import Coding, Table, column_key
from cpfe_ray.data.rules import Rules
from cpfe_ray.data.shards import Shard, ShardWriter
from cpfe_ray.data.tally import Tally
from cpfe_ray.data.validate import cells, scores
from cpfe_ray.data.validate.checking import Cells, checked_rows
from cpfe_ray.data.validate.columns import Form, find_layout
from cpfe_ray.data.validate.labels import LabelMatcher, check_classes, numbered_classes, spelling
from cpfe_ray.errors import InputError
from cpfe_ray.garbage import rarely_collected
from cpfe_ray.storage.location import Location

KEEP_WHOLE = "or set columns.platform=false to read the file as one platform"
NO_ROWS = "it has a header but no rows."
# Checking a few rows costs as much as checking many, so batches are buffered before they are split.
_BUFFERED_ROWS_PER_PLATFORM = 1024
_MAX_BUFFERED_BYTES = 256 << 20


@dataclass(frozen=True)
class Piece:
    """One table of a source: a file, a data frame, or a block of a Dataset."""

    place: str  # for messages
    path: str | None  # a file's, within its source
    open: Callable[[], AbstractContextManager[Table]]
    is_pool: bool = False

    @classmethod
    def of_file(cls, file: File, options: FileOptions) -> "Piece":
        opened = partial(open_table, file.location, options)
        return cls(str(file.location), file.path, opened, file.is_pool)

    @classmethod
    def in_memory(cls, place: object, rows: Any) -> "Piece":
        return cls(str(place), None, lambda: nullcontext(table_in_memory(rows)))


@dataclass
class Part:
    """A file's rows with one value in the platform column; all its rows if it has none."""

    value: str
    file: str
    first_row: int
    form: Form
    needs_only_scores: bool  # as its rows will not be evaluated
    tally: Tally = field(default_factory=Tally)
    shards: list[Shard] = field(default_factory=list)
    failure: Failure | None = None


Parts = dict[str, Part] | Failure  # by the spelling of their value


@rarely_collected()
def read_piece(source: Source, piece: Piece, rules: Rules, folder: Location) -> Parts:
    """A bad row fails its own part alone."""
    file = piece.place
    try:
        matcher = LabelMatcher(rules.classes, source.options.label_map)
    except InputError as error:
        return Failure.of(source.name, source.origin, error)
    kept = None
    # Without labelling, only a search for repeated ids reads anything back from a dry run.
    if rules.only_checks and not rules.is_labelling:
        kept = ["id", "row"] if source.options.columns.id else []
    parts: dict[str, Part] = {}
    writers: dict[str, ShardWriter] = {}
    try:
        for value, batch in _split_by_platform(_batches(source, piece, rules)):
            key = spelling(value)
            if key not in parts:
                if len(parts) == MAX_PLATFORMS:
                    raise InputError(
                        f"its platform column has over {MAX_PLATFORMS:,} values, the limit. "
                        f"Split the file, {KEEP_WHOLE}."
                    )
                writers[key] = ShardWriter(file, folder / str(len(parts)), kept)
                is_spare = piece.is_pool and not rules.is_labelling
                parts[key] = Part(value, file, int(batch.numbers[0]), batch.layout.form, is_spare)
            part = parts[key]
            if part.failure:
                continue
            try:
                table, tally = checked_rows(batch, matcher, rules, source.options)
                part.tally.add(tally)
            except InputError as error:
                part.failure = Failure.of(source.name, file, error)
                if batch.layout.platform is None:
                    return part.failure
                continue
            if table is not None:
                writers[key].add(table)
    except InputError as error:
        return replace(Failure.of(source.name, file, error), is_about_form=piece.path is not None)
    for key, writer in writers.items():
        writer.flush()
        parts[key].shards = writer.shards
    return parts


def rows_read(parts: Parts) -> int:
    return 0 if isinstance(parts, Failure) else sum(p.tally.rows_read for p in parts.values())


def after_rows(parts: Parts, rows: int, has_ids: bool) -> Parts:
    """A block's parts, numbered from its place in the whole Dataset."""

    def moved(failure: Failure) -> Failure:
        return failure if failure.row is None else replace(failure, row=failure.row + rows)

    if isinstance(parts, Failure):
        return moved(parts)
    numbered = ("row",) if has_ids else ("row", "id")
    return {
        key: replace(
            part,
            first_row=part.first_row + rows,
            shards=[replace(each, earlier_rows=rows, numbered=numbered) for each in part.shards],
            failure=part.failure and moved(part.failure),
        )
        for key, part in parts.items()
    }


def _batches(source: Source, piece: Piece, rules: Rules) -> Iterator[Cells]:
    options = source.options
    # A generator, so that a failure to write a shard is not blamed on the file being read.
    with piece.open() as table:
        folders = _folder_columns(piece, table, options, rules)
        names, own = [*table.names, *folders], len(table.names)
        layout = find_layout(
            names,
            options.columns,
            rules.slices,
            rules.has_model,
            rules.head,
            "ignored" if piece.is_pool else "optional" if options.unlabelled else "required",
            source.is_reference,
            table.nested,
        )
        wanted = [index for index in layout.wanted if index < own]
        coding = table.codings.get("" if layout.label is None else names[layout.label], Coding())
        for numbers, columns in table.batches(wanted):
            given = dict(zip(wanted, columns, strict=True))
            given |= {i: pa.repeat(v, len(numbers)) for i, v in enumerate(folders.values(), own)}
            yield Cells(piece.path, layout, numbers, given, coding)


def _folder_columns(
    piece: Piece, table: Table, options: FileOptions, rules: Rules
) -> dict[str, str]:
    """Never a text or a score: a folder such as `prob=0.1` is about something else."""
    columns = options.columns
    roles = [columns.label, columns.platform or "", columns.group or "", *rules.slices]
    lacking = set(map(column_key, roles)) - set(map(column_key, table.names))
    folders = partitions((piece.path or "").rpartition("/")[0])
    return {key: value for key, value in folders.items() if column_key(key) in lacking}


def classes_in(source: Source, piece: Piece) -> list[str] | Failure:
    """The classes that a table's scores name or, failing that, number."""
    try:
        batch = next(_batches(source, piece, Rules([], False, [])), None)
        if batch is None:
            raise InputError(NO_ROWS)
        columns = batch.layout.scores
        assert columns
        found: list[str] | int = columns.class_names or 2
        if columns.is_list:
            of_lists = partial(scores.classes_of_lists, beside=batch.beside_scores())
            found = batch.read(columns.indices[0], of_lists)
        classes = numbered_classes(found) if isinstance(found, int) else found
        if all(name.isdecimal() for name in classes):
            classes.sort(key=int)
        check_classes(classes)
    except InputError as error:
        return Failure.of(source.name, piece.place, error)
    return classes


def _split_by_platform(batches: Iterator[Cells]) -> Iterator[tuple[str, Cells]]:
    """Each value's rows keep their order, and values first come as they do in the table."""
    waiting: list[Cells] = []
    seen: set[str] = set()
    rows = size = 0
    for batch in batches:
        if batch.layout.platform is None:
            yield "", batch
            continue
        seen.update(batch.read(batch.layout.platform, cells.distinct)[0])
        if waiting and _types(batch) != _types(waiting[0]):
            yield from _split(waiting)
            waiting, rows, size = [], 0, 0
        waiting.append(batch)
        rows += len(batch.numbers)
        size += sum(column.nbytes for column in batch.columns.values())
        if (
            rows >= _BUFFERED_ROWS_PER_PLATFORM * len(seen)
            or size > _MAX_BUFFERED_BYTES
            or len(seen) > MAX_PLATFORMS
        ):
            yield from _split(waiting)
            waiting, rows, size = [], 0, 0
    if waiting:
        yield from _split(waiting)


def _split(batches: Sequence[Cells]) -> Iterator[tuple[str, Cells]]:
    whole = _joined(batches)
    assert whole.layout.platform is not None
    values, codes = whole.read(whole.layout.platform, cells.distinct)
    chosen = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for value, rows in zip(values, chosen, strict=True):
        yield value.strip(), whole.take(rows)


def _joined(batches: Sequence[Cells]) -> Cells:
    if len(batches) == 1:
        return batches[0]
    columns = {
        index: pa.concat_arrays([_decoded(batch.columns[index]) for batch in batches])
        for index in batches[0].columns
    }
    numbers = np.concatenate([batch.numbers for batch in batches])
    return replace(batches[0], numbers=numbers, columns=columns)


def _decoded(column: pa.Array) -> pa.Array:
    """Each batch may have a dictionary of its own, and their union may outgrow the codes' type."""
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _types(batch: Cells) -> list[pa.DataType]:
    return [column.type for column in batch.columns.values()]
