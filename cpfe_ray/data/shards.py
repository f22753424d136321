"""A platform's checked rows, cut into Parquet shards that any worker can read.

The cuts depend on the rows alone, never on the number of workers, so the same file gives the same
shards on any cluster, and rows added at its end leave the earlier shards as they were.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.storage.location import Location
from cpfe_ray.storage.parquet import read_parquet, write_parquet

_SCORE_SHARD_BYTES = 16 << 20
# Shards of texts start small, so that a small file still feeds every actor, and then double.
_FIRST_TEXT_BYTES, _MAX_TEXT_BYTES, _SHARDS_PER_DOUBLING = 64 << 10, 4 << 20, 8
_TEXT_OVERHEAD_BYTES = 8  # a text's special tokens


@dataclass
class Shard:
    location: Location | None  # None in a dry run
    first_row: int  # a row's id is its place among the platform's evaluated rows
    rows: int
    size: int
    texts_digest: str | None
    saliency_rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    saliency_labels: np.ndarray = field(default_factory=lambda: np.empty(0, np.int16))
    has_twin: bool = False  # another shard of this run has the same texts and another sample

    def read(self, columns: Sequence[str]) -> pa.Table:
        assert self.location, "a dry run stages nothing"
        return read_parquet(self.location, columns)


class ShardWriter:
    def __init__(self, folder: Location | None) -> None:
        self.shards: list[Shard] = []
        self.rows = 0
        self._folder = folder
        self._parts: list[pa.Table] = []
        self._size = 0

    def add(self, table: pa.Table) -> None:
        if "text" in table.column_names:
            sizes = pc.binary_length(table["text"]).to_numpy() + _TEXT_OVERHEAD_BYTES
        else:
            sizes = np.full(len(table), 8 * table.num_columns)
        while len(table):
            filled = self._size + np.cumsum(sizes)
            count = min(int(np.searchsorted(filled, self._budget(table))) + 1, len(table))
            self._parts.append(table.slice(0, count))
            self._size = int(filled[count - 1])
            self.rows += count
            if self._size >= self._budget(table):
                self.flush()
            table, sizes = table.slice(count), sizes[count:]

    def flush(self) -> None:
        if not self._parts:
            return
        table = pa.concat_tables(self._parts)
        digest = None
        if "text" in table.column_names:
            digest = hashlib.sha256(table["text_hash"].to_numpy().tobytes()).hexdigest()[:32]
        location = self._folder / f"{len(self.shards)}.parquet" if self._folder else None
        if location:
            write_parquet(location, table)
        self.shards.append(Shard(location, self.rows - len(table), len(table), self._size, digest))
        self._parts, self._size = [], 0

    def _budget(self, table: pa.Table) -> int:
        if "text" not in table.column_names:
            return _SCORE_SHARD_BYTES
        doublings = min(len(self.shards) // _SHARDS_PER_DOUBLING, 16)
        return min(_FIRST_TEXT_BYTES << doublings, _MAX_TEXT_BYTES)


class SaliencySample:
    """For each class, the rows whose texts have the lowest seeded hashes."""

    def __init__(self, per_class: int, seed: int) -> None:
        self._per_class = per_class
        self._salt, self._multiplier = np.random.SeedSequence(seed).generate_state(2, np.uint64)
        self._kept = np.empty(0, [("label", "i2"), ("priority", "u8"), ("row", "i8")])

    def add(self, first_row: int, labels: np.ndarray, hashes: np.ndarray) -> None:
        new = np.empty(len(labels), self._kept.dtype)
        new["label"], new["row"] = labels, first_row + np.arange(len(labels))
        new["priority"] = (hashes ^ self._salt) * (self._multiplier | np.uint64(1))
        rows = np.concatenate([self._kept, new])
        rows = rows[np.lexsort((rows["priority"], rows["label"]))]
        place_in_class = np.arange(len(rows)) - np.searchsorted(rows["label"], rows["label"])
        self._kept = rows[place_in_class < self._per_class]

    def assign(self, shards: Sequence[Shard]) -> None:
        kept = self._kept[np.argsort(self._kept["row"])]
        cuts = np.searchsorted(kept["row"], [shard.first_row for shard in shards[1:]])
        for shard, part in zip(shards, np.split(kept, cuts), strict=True):
            shard.saliency_rows = (part["row"] - shard.first_row).astype(np.int32)
            shard.saliency_labels = part["label"].copy()
