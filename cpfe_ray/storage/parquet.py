"""Writes and reads the job's own Parquet files, each with a checksum of its name and bytes.

Parquet's own checksums leave out the footer, where one flipped bit can turn a column into other
numbers. Ours is stored in the footer's metadata, and is checked before anything is parsed.
"""

import hashlib
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from cpfe_ray.errors import LostWork
from cpfe_ray.storage.location import Location

_MARK, _DIGITS = b"sha256:", 64


def write_parquet(location: Location, table: pa.Table) -> None:
    """Write a table as Parquet, with a checksum in its footer."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink, table.schema, use_dictionary=False, write_statistics=False
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"checksum": _MARK + b"0" * _DIGITS})
    data = bytearray(sink.getvalue())
    place, checksum = _checksum(location, data)
    data[place] = checksum
    location.write(pa.py_buffer(data))


def read_parquet(location: Location, columns: Sequence[str] | None = None) -> pa.Table:
    """Read a file that `write_parquet` wrote, or raise LostWork if it is gone or damaged."""
    data = _verified(location)
    if data is None:
        raise LostWork(f"{location} was removed or damaged during the run.")
    return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)


def is_whole(location: Location) -> bool:
    return _verified(location) is not None


def metadata_if_whole(location: Location) -> dict[bytes, bytes] | None:
    """Return the metadata of a file's table, or None if the file is missing or damaged."""
    data = _verified(location)
    return None if data is None else pq.read_metadata(pa.BufferReader(data)).metadata


def _verified(location: Location) -> bytes | None:
    """Return the file's bytes, or None if it is missing or does not match its checksum."""
    try:
        data = location.read()
    except FileNotFoundError:
        return None
    place, checksum = _checksum(location, data)
    return data if data[place] == checksum else None


def _checksum(location: Location, data: bytes | bytearray) -> tuple[slice, bytes]:
    """Return the slice of `data` that holds the checksum, and the value that it should have."""
    start = data.rfind(_MARK) + len(_MARK)
    digest = hashlib.sha256(location.name.encode())
    digest.update(memoryview(data)[:start])
    digest.update(memoryview(data)[start + _DIGITS :])
    return slice(start, start + _DIGITS), digest.hexdigest().encode()
