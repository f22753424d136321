"""A file's checked rows, cut into Parquet shards that any worker can read.

A shard of texts ends at a text whose hash says so. Rows that are added or removed therefore change
only the shards around them, and the others' scores are found in the cache.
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
# A shard of texts has from one to eight units, and three on average. The unit is small, so that a
# small file still feeds every actor, until a file has enough shards for any cluster.
_UNIT, _LARGE_UNIT, _LARGE_FROM = 32 << 10, 256 << 10, 32 << 20
_MEAN_EXTRA_UNITS, _MAX_UNITS = 2, 8
_TEXT_OVERHEAD_BYTES = 8  # a text's special tokens


@dataclass(frozen=True, slots=True)
class Shard:
    location: Location
    file: str  # the user's, for messages
    rows: int
    size: int
    texts_digest: str | None
    evaluated: int  # of its rows, those whose label is a class
    # A worker numbers a Dataset's block from 0, as only the driver learns how many rows precede it.
    earlier_rows: int = 0
    numbered: tuple[str, ...] = ()  # the columns that hold those numbers

    def read(self, columns: Sequence[str] | None) -> pa.Table:
        table = read_parquet(self.location, columns)
        for place, name in enumerate(table.column_names):
            if name in self.numbered:
                numbers = pc.add(table[name].cast(pa.int64()), self.earlier_rows)
                table = table.set_column(place, name, numbers.cast(table[name].type))
        return table

    def rewritten(self, table: pa.Table) -> "Shard":
        """The same rows and texts, so that their scores are still found in the cache."""
        location = self.location.parent / f"again-{self.location.name}"
        write_parquet(location, table)
        return replace(
            self, location=location, evaluated=int(is_evaluated(table).sum()), numbered=()
        )


class ShardWriter:
    def __init__(self, file: str, folder: Location, kept: Sequence[str] | None) -> None:
        """Only the `kept` columns are written, or all if that is None."""
        self.shards: list[Shard] = []
        self._file, self._folder, self._kept = file, folder, kept
        self._parts: list[pa.Table] = []
        self._size = self._earlier_size = 0

    def add(self, table: pa.Table) -> None:
        while len(table):
            filled, ends = self._ends(table)
            count = int(ends.argmax()) + 1 if ends.any() else len(table)
            self._parts.append(table.slice(0, count))
            self._size = int(filled[count - 1])
            if ends.any():
                self.flush()
            table = table.slice(count)

    def flush(self) -> None:
        if not self._parts:
            return
        table = pa.concat_tables(self._parts)
        digest = None
        if "text" in table.column_names:
            digest = hashlib.sha256(table["text_hash"].to_numpy().tobytes()).hexdigest()[:32]
        location = self._folder / f"{len(self.shards)}.parquet"
        if self._kept != []:
            write_parquet(location, table.select(self._kept or table.column_names))
        self.shards.append(
            Shard(
                location, self._file, len(table), self._size, digest, int(is_evaluated(table).sum())
            )
        )
        self._earlier_size += self._size
        self._parts, self._size = [], 0

    def _ends(self, table: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """By row: the open shard's size with it, and whether the shard may end there."""
        if "text" not in table.column_names:
            filled = self._size + np.arange(1, len(table) + 1) * (table.nbytes // len(table))
            return filled, filled >= _SCORE_SHARD_BYTES
        texts = [table[name] for name in ("text", "text_pair") if name in table.column_names]
        sizes = sum(pc.binary_length(each).to_numpy() for each in texts) + _TEXT_OVERHEAD_BYTES
        filled = self._size + np.cumsum(sizes)
        unit = _UNIT if self._earlier_size < _LARGE_FROM else _LARGE_UNIT
        is_marked = table["text_hash"].to_numpy() / 2**64 < sizes / (_MEAN_EXTRA_UNITS * unit)
        return filled, (is_marked & (filled >= unit)) | (filled >= _MAX_UNITS * unit)
