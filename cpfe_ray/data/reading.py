"""Reads one table, once and in bounded memory, into shards of the row table."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from cpfe_ray.config import FileOptions
from cpfe_ray.data.discover.folders import partitions
from cpfe_ray.data.discover.sources import File, Source
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.formats.arrow import table_in_memory
from cpfe_ray.data.formats.files import open_table
from cpfe_ray.data.formats.table import LabelNames, Table, column_key
from cpfe_ray.data.read_settings import ReadSettings
from cpfe_ray.data.shards import Shard, ShardWriter, TextSample
from cpfe_ray.data.tally import Contents, Tally
from cpfe_ray.data.validate import cells, slices
from cpfe_ray.data.validate.checking import CellBatch, checked_rows
from cpfe_ray.data.validate.columns import Form, LabelUse, find_layout, refuse_shared_scores
from cpfe_ray.data.validate.labels import LabelMatcher, spelling
from cpfe_ray.errors import InputError
from cpfe_ray.garbage import rarely_collected
from cpfe_ray.limits import MAX_PLATFORMS
from cpfe_ray.storage.location import Location

UNSPLIT_ADVICE = "or set columns.platform=false to read the file as one platform"
NO_ROWS = "it has a header but no rows."
# Checking a few rows costs as much as checking many, so batches are buffered before they are split.
_BUFFERED_ROWS_PER_PLATFORM = 1024
_MAX_BUFFERED_BYTES = 256 << 20


@dataclass(frozen=True)
class Piece:
    """One table to be read: a file, a data frame, or one block of a Ray Dataset."""

    place: str  # for messages
    path: str | None  # the file's path within its source; None for a data frame or a block
    open: Callable[[], AbstractContextManager[Table]]
    is_pool: bool = False  # all its rows are treated as unlabelled

    @classmethod
    def of_file(cls, file: File, options: FileOptions) -> "Piece":
        opened = partial(open_table, file.location, options)
        return cls(str(file.location), file.path, opened, file.is_pool)

    @classmethod
    def in_memory(cls, place: object, rows: Any) -> "Piece":
        """Return the piece for a data frame or a block. `place` describes it in messages."""
        return cls(str(place), None, lambda: nullcontext(table_in_memory(rows)))


@dataclass
class Part:
    """The rows that one table holds for one platform: their shards and counts, or a failure."""

    value: str  # in the platform column; empty without that column
    file: str
    first_row: int
    form: Form
    needs_only_scores: bool  # its rows come from a pool, and will never be evaluated
    contents: Contents
    tally: Tally = field(default_factory=Tally)
    shards: list[Shard] = field(default_factory=list)
    failure: Failure | None = None


# The result of reading one table: its parts, by normalised platform value, or its failure.
Parts = dict[str, Part] | Failure


@rarely_collected()
def read_piece(source: Source, piece: Piece, rules: ReadSettings, folder: Location) -> Parts:
    """Read and check a table, stage its rows in `folder`, and return a Part for each platform.

    A bad row fails only the platform that it belongs to. If the table as a whole cannot be read,
    the result is one Failure.
    """
    file = piece.place
    rules = replace(rules, decision=rules.decision.overridden(source.threshold))
    try:
        matcher = LabelMatcher(rules.classes, rules.own_part_of(source.options.label_map))
    except InputError as error:
        return Failure.of(source.name, source.origin, error)
    staged_columns = None
    # A dry run without labelling reads its shards back only to look for repeated ids.
    if rules.is_dry_run and not rules.is_labelling:
        staged_columns = ["id", "row"] if source.options.columns.id else []
    parts: dict[str, Part] = {}
    writers: dict[str, ShardWriter] = {}
    samples: dict[str, TextSample] = defaultdict(TextSample)
    needs_every_text = rules.has_model or rules.is_labelling
    try:
        for value, batch in _split_by_platform(cell_batches(source, piece, rules)):
            key = spelling(value)
            if key not in parts:
                if len(parts) == MAX_PLATFORMS:
                    raise InputError(
                        f"its platform column has over {MAX_PLATFORMS:,} values, the limit. "
                        f"Split the file, {UNSPLIT_ADVICE}."
                    )
                writers[key] = ShardWriter(file, folder / str(len(parts)), staged_columns)
                needs_only_scores = piece.is_pool and not rules.is_labelling
                first_row, contents = int(batch.numbers[0]), Contents(piece.path or file)
                parts[key] = Part(
                    value, file, first_row, batch.layout.form, needs_only_scores, contents
                )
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
                part.contents.add(table)
                writers[key].add(table if needs_every_text else samples[key].thinned(table))
    except InputError as error:
        return replace(Failure.of(source.name, file, error), is_about_format=piece.path is not None)
    for key, writer in writers.items():
        writer.flush()
        parts[key].shards = writer.shards
    return parts


def rows_read(parts: Parts) -> int:
    """Return how many rows were read from a table, or 0 if reading it failed."""
    return 0 if isinstance(parts, Failure) else sum(p.tally.rows_read for p in parts.values())


def renumber_block(parts: Parts, rows: int, has_ids: bool) -> Parts:
    """Return a Dataset block's parts with `rows`, the count of earlier rows, added to row numbers.

    Without `has_ids`, the ids are row numbers, so they are shifted too.
    """

    def renumbered(failure: Failure) -> Failure:
        return failure if failure.row is None else replace(failure, row=failure.row + rows)

    if isinstance(parts, Failure):
        return renumbered(parts)
    shifted = ("row",) if has_ids else ("row", "id")
    for part in parts.values():
        part.first_row += rows
        part.shards = [replace(s, row_offset=rows, offset_columns=shifted) for s in part.shards]
        part.failure = part.failure and renumbered(part.failure)
    return parts


def cell_batches(source: Source, piece: Piece, rules: ReadSettings) -> Iterator[CellBatch]:
    """Open a table, find its columns' roles, and yield the needed cells in batches."""
    options = source.options
    if piece.is_pool:
        labels: LabelUse = "ignored"
    else:
        labels = "optional" if options.unlabelled else "required"
    # As this is a generator, an error in writing a shard is not blamed on the file being read.
    with piece.open() as table:
        folders = _folder_columns(piece, table, options, rules)
        names, n_own = [*table.names, *folders], len(table.names)
        layout = find_layout(
            names,
            options.columns,
            rules.slices,
            rules.has_model,
            rules.head,
            labels,
            source.is_reference,
            table.nested,
            _own_label_column(source, labels, rules),
        )
        if rules.other_heads:
            refuse_shared_scores(layout, str(rules.head))
        wanted = [index for index in layout.wanted if index < n_own]
        label_column = "" if layout.label is None else names[layout.label]
        label_names = table.label_names.get(label_column, LabelNames())
        for numbers, columns in table.batches(wanted):
            by_index = dict(zip(wanted, columns, strict=True))
            for index, value in enumerate(folders.values(), n_own):
                by_index[index] = pa.repeat(value, len(numbers))
            yield CellBatch(piece.path, layout, numbers, by_index, label_names)


def _own_label_column(source: Source, labels: LabelUse, rules: ReadSettings) -> str | None:
    """Return the head's name, if a column of that name may hold its labels."""
    columns = source.options.columns
    # In traffic that needs no labels, such a column is as likely to hold the model's decisions.
    is_expected = labels == "required" or source.is_reference or rules.other_heads
    is_taken = column_key(rules.head or "") in map(column_key, columns.of_content)
    return rules.head if is_expected and columns.label == "label" and not is_taken else None


def _folder_columns(
    piece: Piece, table: Table, options: FileOptions, rules: ReadSettings
) -> dict[str, str]:
    """Return the label, platform, group and slice values that a file's `key=value` folders add.

    Folders never supply texts or scores, as one such as `prob=0.1` means something else.
    """
    columns = options.columns
    roles = [columns.label, columns.platform or "", columns.group or ""]
    roles += [name for entry in rules.slices for name in slices.columns_of(entry)]
    absent = set(map(column_key, roles)) - set(map(column_key, table.names))
    folders = partitions((piece.path or "").rpartition("/")[0])
    return {key: value for key, value in folders.items() if column_key(key) in absent}


def _split_by_platform(batches: Iterator[CellBatch]) -> Iterator[tuple[str, CellBatch]]:
    """Yield (platform value, batch) pairs that each hold one platform's rows, in file order."""
    buffered: list[CellBatch] = []
    seen: set[str] = set()
    rows = size = 0
    for batch in batches:
        if batch.layout.platform is None:
            yield "", batch
            continue
        seen.update(batch.read(batch.layout.platform, cells.distinct)[0])
        if buffered and _types(batch) != _types(buffered[0]):
            yield from _split(buffered)
            buffered, rows, size = [], 0, 0
        buffered.append(batch)
        rows += len(batch.numbers)
        size += sum(column.nbytes for column in batch.columns.values())
        is_enough = rows >= _BUFFERED_ROWS_PER_PLATFORM * len(seen)
        if is_enough or size > _MAX_BUFFERED_BYTES or len(seen) > MAX_PLATFORMS:
            yield from _split(buffered)
            buffered, rows, size = [], 0, 0
    if buffered:
        yield from _split(buffered)


def _split(batches: Sequence[CellBatch]) -> Iterator[tuple[str, CellBatch]]:
    whole = _concatenate(batches)
    assert whole.layout.platform is not None
    values, codes = whole.read(whole.layout.platform, cells.distinct)
    chosen = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for value, rows in zip(values, chosen, strict=True):
        yield value.strip(), whole.take(rows)


def _concatenate(batches: Sequence[CellBatch]) -> CellBatch:
    if len(batches) == 1:
        return batches[0]
    columns = {
        index: pa.concat_arrays([_decoded(batch.columns[index]) for batch in batches])
        for index in batches[0].columns
    }
    numbers = np.concatenate([batch.numbers for batch in batches])
    return replace(batches[0], numbers=numbers, columns=columns)


def _decoded(column: pa.Array) -> pa.Array:
    # Each batch may have its own dictionary, and their union may outgrow the codes' type.
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def _types(batch: CellBatch) -> list[pa.DataType]:
    return [column.type for column in batch.columns.values()]
