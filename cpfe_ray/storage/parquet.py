"""The job's own Parquet files: written whole, and checked by their checksums when read."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from cpfe_ray.storage.location import Location


def write_parquet(location: Location, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(
        table, sink, use_dictionary=False, write_statistics=False, write_page_checksum=True
    )
    location.write(sink.getvalue())


def read_parquet(location: Location, columns: Sequence[str] | None = None) -> pa.Table:
    return _decoded(location.read(), columns)


def stored_rows(location: Location) -> int | None:
    """How many rows the file holds, or None if it is missing or damaged."""
    try:
        data = location.read()
    except FileNotFoundError:
        return None
    try:
        return len(_decoded(data, None))
    except (OSError, pa.ArrowException):
        return None


def _decoded(data: bytes, columns: Sequence[str] | None) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
    return file.read(columns, use_threads=False)
