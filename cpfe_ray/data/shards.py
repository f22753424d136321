"""Writes checked rows, with those of their texts that are needed, as shards for any worker.

The hashes of the texts decide where a shard ends. Adding or removing rows therefore changes only
the shards around them, and the other shards' scores are still found in the cache.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.rows import is_evaluated
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.parquet import read_parquet, write_parquet

_SCORE_SHARD_BYTES = 16 << 20
# A shard of texts is one to eight units in size, and three on average. The unit starts small, so
# that a small file still feeds every actor, and grows once a file has plenty of shards.
_UNIT, _LARGE_UNIT, _LARGE_FROM = 32 << 10, 256 << 10, 32 << 20
_MEAN_EXTRA_UNITS, _MAX_UNITS = 2, 8
_TEXT_OVERHEAD_BYTES = 8  # allows for a text's special tokens
SAMPLED_TEXTS = 10_000  # their words are counted, to show what is new on a platform


@dataclass(frozen=True, slots=True)
class Shard:
    """A Parquet file that holds some of a platform's rows, and what is known of them."""

    location: Location
    file: str  # the input file that the rows came from, for messages
    rows: int
    size: int  # in bytes; of the texts alone, if a model is to score them
    texts_digest: str | None  # identifies the texts in the score cache
    evaluated: int  # the number of its rows whose label is a class
    # A worker numbers a Dataset's block from 0, as only the driver learns how many rows precede it.
    row_offset: int = 0
    offset_columns: tuple[str, ...] = ()  # the columns to which `row_offset` is added

    def read(self, columns: Sequence[str] | None) -> pa.Table:
        """Read these columns of the shard's rows, or all of them if `columns` is None."""
        table = read_parquet(self.location, columns)
        for place, name in enumerate(table.column_names):
            if name in self.offset_columns:
                numbers = pc.add(table[name].cast(pa.int64()), self.row_offset)
                table = table.set_column(place, name, numbers.cast(table[name].type))
        return table

    def rewritten(self, table: pa.Table) -> "Shard":
        """Write a new version of the shard from a table with the same texts, and return it."""
        location = self.location.parent / f"again-{self.location.name}"
        write_parquet(location, table)
        evaluated = int(is_evaluated(table).sum())
        return replace(self, location=location, evaluated=evaluated, offset_columns=())


class ShardWriter:
    """Cuts a stream of row tables into shards, and writes their `staged_columns` (None is all)."""

    def __init__(self, file: str, folder: Location, staged_columns: Sequence[str] | None) -> None:
        self.shards: list[Shard] = []
        self._file, self._folder, self._staged_columns = file, folder, staged_columns
        self._parts: list[pa.Table] = []
        self._size = self._earlier_size = 0

    def add(self, table: pa.Table) -> None:
        """Append rows, and write each shard that they complete."""
        while len(table):
            total_sizes, may_end = self._boundaries(table)
            count = int(may_end.argmax()) + 1 if may_end.any() else len(table)
            self._parts.append(table.slice(0, count))
            self._size = int(total_sizes[count - 1])
            if may_end.any():
                self.flush()
            table = table.slice(count)

    def flush(self) -> None:
        if not self._parts:
            return
        table = pa.concat_tables(self._parts)
        digest = None
        if "scores" not in table.column_names:
            digest = hashlib.sha256(table["text_hash"].to_numpy().tobytes()).hexdigest()[:32]
        location = self._folder / f"{len(self.shards)}.parquet"
        if self._staged_columns != []:
            write_parquet(location, table.select(self._staged_columns or table.column_names))
        evaluated = int(is_evaluated(table).sum())
        self.shards.append(Shard(location, self._file, len(table), self._size, digest, evaluated))
        self._earlier_size += self._size
        self._parts, self._size = [], 0

    def _boundaries(self, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Return, for each row, the shard's size up to that row and whether it may end there."""
        if "scores" in table.column_names:
            total_sizes = self._size + np.arange(1, len(table) + 1) * (table.nbytes // len(table))
            return total_sizes, total_sizes >= _SCORE_SHARD_BYTES
        texts = [table[name] for name in ("text", "text_pair") if name in table.column_names]
        sizes = sum(pc.binary_length(each).to_numpy() for each in texts) + _TEXT_OVERHEAD_BYTES
        total_sizes = self._size + np.cumsum(sizes)
        unit = _UNIT if self._earlier_size < _LARGE_FROM else _LARGE_UNIT
        is_boundary = table["text_hash"].to_numpy() / 2**64 < sizes / (_MEAN_EXTRA_UNITS * unit)
        is_full = total_sizes >= _MAX_UNITS * unit
        return total_sizes, is_full | (is_boundary & (total_sizes >= unit))


class TextSample:
    """Keeps track of the lowest hashes among the texts that it has seen."""

    def __init__(self) -> None:
        self.hashes = np.empty(0, np.uint64)

    def add(self, hashes: np.ndarray) -> np.ndarray:
        """Note some more texts, and return a mask of those that are now in the sample."""
        is_full = len(self.hashes) == SAMPLED_TEXTS
        lower = hashes[hashes < self.hashes[-1]] if is_full else hashes
        if len(lower):
            merged = np.sort(np.append(self.hashes, lower))
            self.hashes = merged[np.append(True, merged[1:] != merged[:-1])][:SAMPLED_TEXTS]
        return hashes <= self.hashes[-1]

    def thinned(self, table: pa.Table) -> pa.Table:
        """Return a row table with its texts emptied, but for evaluated rows and sampled ones."""
        if "text" not in table.column_names or (is_kept := is_evaluated(table)).all():
            return table
        is_kept = is_kept | self.add(table["text_hash"].to_numpy())
        for place, name in enumerate(table.column_names):
            if name in ("text", "text_pair"):
                table = table.set_column(place, name, pc.if_else(is_kept, table[name], ""))
        return table
