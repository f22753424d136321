"""Rows that are in no file: the driver reads a data frame, and workers a Dataset's blocks."""

import secrets
from functools import partial

import pyarrow as pa

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.discover.sources import Source, TableObject
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.reading import Parts, Piece, after_rows, read_piece, rows_read
from cpfe_ray.data.rules import Rules
from cpfe_ray.errors import InputError
from cpfe_ray.report.console.progress import Progress
from cpfe_ray.storage.location import Location


def read_held(
    source: Source, rules: Rules, folder: Location, executor: Executor, progress: Progress
) -> list[Parts]:
    held = source.origin
    assert isinstance(held, TableObject)
    if not held.is_dataset:
        parts = read_piece(source, Piece.in_memory(held, held.rows), rules, folder)
        progress.advance(rows_read(parts), steps=1)
        return [parts]
    blocks, earlier, has_ids = [], 0, bool(source.options.columns.id)
    try:
        for done in executor.map_blocks(partial(_read_block, source, rules, folder), held):
            rows, parts = done.result
            blocks.append(after_rows(parts, earlier, has_ids))
            earlier += rows
            progress.advance(rows, done.node, steps=0)
    except InputError as error:
        return [Failure.of(source.name, held, error)]
    progress.advance(0, steps=1)
    return blocks


def _read_block(
    source: Source, rules: Rules, folder: Location, block: pa.Table
) -> tuple[int, Parts]:
    piece = Piece.in_memory(source.origin, block)
    return len(block), read_piece(source, piece, rules, folder / secrets.token_hex(8))
