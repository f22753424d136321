"""A table's batches, split by its platform column."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cpfe_ray.config import MAX_PLATFORMS
from cpfe_ray.data.validate import cells
from cpfe_ray.data.validate.checking import Cells

# Checking a few rows costs as much as checking this many, so batches wait until each platform has.
_ROWS_A_PLATFORM = 1024
_MOST_BYTES = 256 << 20


def by_platform(batches: Iterator[Cells]) -> Iterator[tuple[str, Cells]]:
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
        if rows >= _ROWS_A_PLATFORM * len(seen) or size > _MOST_BYTES or len(seen) > MAX_PLATFORMS:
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
