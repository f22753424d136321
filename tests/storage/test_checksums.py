from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cpfe_ray.errors import JobError
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.parquet import is_whole, read_parquet, write_parquet

TABLE = pa.table({"score": [0.25, 0.5], "token": ["sha256:", "word"]})


@pytest.fixture
def shard(tmp_path):
    write_parquet(Location.parse(tmp_path / "a.parquet"), TABLE)
    return Location.parse(tmp_path / "a.parquet")


def test_a_shard_is_ordinary_parquet(shard):
    assert read_parquet(shard).equals(TABLE)
    assert pq.read_table(shard.path).equals(TABLE)


def test_every_flipped_bit_and_every_cut_is_found(shard, monkeypatch):
    data = shard.read()
    whole = int.from_bytes(data)
    flipped = [(whole ^ 1 << bit).to_bytes(len(data)) for bit in range(8 * len(data))]
    for damaged in (*flipped, *(data[:end] for end in range(len(data))), data + b"\0"):
        monkeypatch.setattr(Location, "read", lambda _, damaged=damaged: damaged)
        assert not is_whole(shard)
    with pytest.raises(JobError, match="damaged during the run"):
        read_parquet(shard)


def test_a_shard_under_another_name_or_without_a_checksum_is_not_whole(shard):
    other = shard.parent / "b.parquet"
    assert not is_whole(other)
    Path(shard.path).rename(other.path)
    pq.write_table(TABLE, shard.path, write_page_checksum=True)
    assert not is_whole(other)
    assert not is_whole(shard)
