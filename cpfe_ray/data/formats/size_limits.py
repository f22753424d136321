"""Refuses a file that would swamp a reader, before it has been read into memory."""

import struct
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any

import pyarrow as pa

from cpfe_ray.config import MAX_COLUMNS, MAX_LINE_CHARACTERS
from cpfe_ray.errors import InputError

# A part that must be unpacked whole may swell this many times, or up to this size in any case.
_MAX_SWELLING, _ANY_SWELLING_BYTES = 200, 256 << 20
_SNAPPY_SWELLING = 20  # it reaches 21 only on one repeated value
_CHUNK_BYTES = 1 << 20


def lines(text: IO[str], may_run_on: tuple[str, ...] = ()) -> Iterator[str]:
    """A line that starts with one of `may_run_on` is cut at the limit, and not refused."""
    read = partial(text.readline, MAX_LINE_CHARACTERS + 1)
    for number, line in enumerate(iter(read, ""), 1):
        if len(line) > MAX_LINE_CHARACTERS and not line.lstrip().startswith(may_run_on):
            raise too_long(f"line {number}")
        yield line


def too_long(what: str) -> InputError:
    return InputError(
        f"{what} has over {MAX_LINE_CHARACTERS:,} characters, the limit. Give one row on each line "
        "or, in JSON, one array of rows with nothing around it. Leave out any huge cell."
    )


def check_columns(columns: int, what: str = "it") -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{what} has {columns:,} columns or keys, and the limit is {MAX_COLUMNS:,}. Save it "
            "with only those that the audit needs."
        )


def check_swelling(packed: int, unpacked: int, what: str = "it", most: int = _MAX_SWELLING) -> None:
    if unpacked > max(most * packed, _ANY_SWELLING_BYTES):
        raise InputError(
            f"{what} unpacks to over {most} times its size, the limit. Leave out any huge "
            "cell, or save the file without compression."
        )


@contextmanager
def spooled(unpacking: IO[bytes], packed: IO[bytes]) -> Iterator[IO[bytes]]:
    """For a format whose reader seeks."""
    with tempfile.TemporaryFile() as copy:
        while chunk := unpacking.read(_CHUNK_BYTES):
            copy.write(chunk)
            check_swelling(packed.tell(), copy.tell())
        copy.seek(0)
        yield copy


def check_workbook(stream: IO[bytes]) -> None:
    if zipfile.is_zipfile(stream):
        for part in zipfile.ZipFile(stream).infolist():
            check_swelling(part.compress_size, part.file_size, "a part of it")
    stream.seek(0)


def check_parquet(metadata: Any, names: Collection[str]) -> None:
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            name, size = chunk.path_in_schema.partition(".")[0], chunk.total_uncompressed_size
            if name in names and chunk.physical_type == "BYTE_ARRAY":
                most = _SNAPPY_SWELLING if chunk.compression == "SNAPPY" else _MAX_SWELLING
                check_swelling(chunk.total_compressed_size, size, f"its column {name}", most)
                if size > 4 * MAX_LINE_CHARACTERS * max(group.num_rows, 1):
                    raise too_long(f"a cell of its column {name}")


def check_arrow(stream: IO[bytes]) -> None:
    """From its first message on. pyarrow does not say how large a compressed batch will be."""
    with suppress(pa.ArrowException, struct.error):  # the reader itself judges a damaged file
        for message in pa.ipc.MessageReader.open_stream(stream):
            if message.type != "schema":
                if (unpacked := _unpacked_size(message)) is None:
                    return
                check_swelling(message.body.size, unpacked, "a batch of it")


def _unpacked_size(message: Any) -> int | None:
    """None if it is not compressed. The fields' numbers are those of Arrow's Message.fbs."""
    header = message.metadata

    def number(form: str, at: int) -> int:
        return struct.unpack_from(form, header, at)[0]

    def field(table: int, index: int) -> int:
        slots, slot = table - number("<i", table), 4 + 2 * index
        offset = number("<H", slots + slot) if slot < number("<H", slots) else 0
        return offset and table + offset + number("<I", table + offset)

    batch = field(number("<I", 0), 2)
    batch = field(batch, 1) if message.type == "dictionary" else batch
    if not field(batch, 3):
        return None
    start = field(batch, 2) + 4
    buffers = struct.iter_unpack("<qq", header[start : start + 16 * number("<I", start - 4)])
    return sum(struct.unpack_from("<q", message.body, at)[0] for at, size in buffers if size)
