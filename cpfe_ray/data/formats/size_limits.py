"""Refuses a file that would exhaust a reader's memory, before it is read."""

import io
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import numpy as np

from cpfe_ray.errors import InputError
from cpfe_ray.limits import MAX_COLUMNS, MAX_LINE_CHARACTERS

# Compressed data may expand by this factor, and may always expand to this many bytes.
_MAX_EXPANSION, _ALWAYS_ALLOWED_BYTES = 200, 256 << 20
_MAX_SNAPPY_EXPANSION = 20  # Snappy's best ratio is 21, which takes one value repeated throughout
_CHUNK_BYTES, _BLOCK_CHARACTERS = 1 << 20, 1 << 16
_LZ4_AND_ZSTD = np.array([0x184D2204, 0xFD2FB528], "<u4")  # the magic numbers of their frames
_IMPOSSIBLE_BYTES = 1 << 40  # such a size is other data, which has a magic number by chance


def lines(text: IO[str], cut_if_starts_with: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield a text's lines, and raise InputError at one that is over the length limit.

    A long line that starts with one of `cut_if_starts_with` is cut at the limit instead.
    """
    read = partial(text.readline, MAX_LINE_CHARACTERS + 1)
    for number, line in enumerate(iter(read, ""), 1):
        if len(line) > MAX_LINE_CHARACTERS and not line.lstrip().startswith(cut_if_starts_with):
            raise too_long(f"line {number}")
        yield line


def lines_in_blocks(text: IO[str]) -> Iterator[list[str]]:
    """Yield a text's lines in lists, and raise InputError at one that is over the length limit.

    This is faster than `lines`, but reads ahead, so nothing else may read the text.
    """
    number = 0
    while block := text.read(_BLOCK_CHARACTERS):
        block += text.readline(MAX_LINE_CHARACTERS + 1)
        found = io.StringIO(block, newline="").readlines()
        number += len(found)
        if len(found[-1]) > MAX_LINE_CHARACTERS:
            raise too_long(f"line {number}")
        yield found


def too_long(what: str) -> InputError:
    return InputError(
        f"{what} has over {MAX_LINE_CHARACTERS:,} characters, the limit. Give one row on each line "
        "or, in JSON, one array of rows with nothing around it. Leave out any huge cell."
    )


def check_columns(columns: int, what: str = "it") -> None:
    """Raise InputError if this many columns are over the limit. `what` names the file or row."""
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{what} has {columns:,} columns or keys, and the limit is {MAX_COLUMNS:,}. Save it "
            "with only those that the audit needs."
        )


def _check_expansion(
    packed: int, unpacked: int, what: str = "it", limit: int = _MAX_EXPANSION
) -> None:
    if unpacked > max(limit * packed, _ALWAYS_ALLOWED_BYTES):
        raise InputError(
            f"{what} unpacks to over {limit} times its size, the limit. Leave out any huge "
            "cell, or save the file without compression."
        )


@contextmanager
def unpacked_to_disk(unpacking: IO[bytes], packed: IO[bytes]) -> Iterator[IO[bytes]]:
    """Yield a temporary copy of what `packed` decompresses to, unless that grows too large."""
    with tempfile.TemporaryFile() as copy:
        while chunk := unpacking.read(_CHUNK_BYTES):
            copy.write(chunk)
            _check_expansion(packed.tell(), copy.tell())
        copy.seek(0)
        yield copy


def check_workbook(stream: IO[bytes]) -> None:
    """Raise InputError if a part of a zipped workbook would expand too much when unpacked."""
    if zipfile.is_zipfile(stream):
        for part in zipfile.ZipFile(stream).infolist():
            _check_expansion(part.compress_size, part.file_size, "a part of it")
    stream.seek(0)


def check_parquet(metadata: Any, names: Collection[str]) -> None:
    """Raise InputError if a text column in `names` would expand too much, or has huge cells."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            name, size = chunk.path_in_schema.partition(".")[0], chunk.total_uncompressed_size
            if name in names and chunk.physical_type == "BYTE_ARRAY":
                limit = _MAX_SNAPPY_EXPANSION if chunk.compression == "SNAPPY" else _MAX_EXPANSION
                _check_expansion(chunk.total_compressed_size, size, f"its column {name}", limit)
                if size > 4 * MAX_LINE_CHARACTERS * max(group.num_rows, 1):
                    raise too_long(f"a cell of its column {name}")


def check_arrow(stream: IO[bytes]) -> None:
    """Raise InputError if the compressed buffers of an Arrow file would expand too much.

    pyarrow offers neither their sizes nor a limit. But each starts at a multiple of 8 bytes, with
    its unpacked size and then its codec's magic number.
    """
    unpacked, last_word = 0, b""
    while chunk := stream.read(_CHUNK_BYTES):
        words = np.frombuffer(last_word + chunk, "<i8", (len(last_word) + len(chunk)) // 8)
        sizes = words[:-1][np.isin(words[1:].astype("<u4"), _LZ4_AND_ZSTD, kind="sort")]
        unpacked += int(sizes[(sizes > 0) & (sizes < _IMPOSSIBLE_BYTES)].sum())
        last_word = chunk[-8:]
    _check_expansion(stream.tell(), unpacked)
    stream.seek(0)
