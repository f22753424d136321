"""Opens a file of any supported format as a Table."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from cpfe_ray.config import FileOptions
from cpfe_ray.data.discover.folders import Ending
from cpfe_ray.data.formats import size_limits
from cpfe_ray.data.formats.arrow import ARROW_ROWS, table_of_batches
from cpfe_ray.data.formats.delimited import read_delimited
from cpfe_ray.data.formats.json_records import read_json
from cpfe_ray.data.formats.table import (
    HEADER_SEARCH_ROWS,
    Table,
    cell_text,
    find_header,
    table_of_rows,
)
from cpfe_ray.errors import InputError, first_line, listed, quoted
from cpfe_ray.storage.location import Location

_BINARY_FORMATS = ("parquet", "arrow", "xlsx")  # compact, and read from a file that can seek
_UNREADABLE = (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException, CalamineError)


class WrongEncoding(InputError):
    """A file's bytes are not text in the encoding that they were read with."""


def text_equivalent_size(file: Location, size: int, options: FileOptions) -> int:
    """Estimate the size in bytes that a file would have as uncompressed text."""
    ending = Ending.of(file.name)
    is_compact = ending.codec or (options.read.format or ending.format) in _BINARY_FORMATS
    return 3 * size if is_compact else size


@contextmanager
def open_table(file: Location, options: FileOptions) -> Iterator[Table]:
    """Open a file as a Table. Any failure to read it, now or later, is raised as an InputError."""
    ending = Ending.of(file.name)
    if ending.is_archive and options.read.format != "xlsx":  # a workbook is a zip archive
        raise InputError("it is an archive. Unpack it, and give the file or folder that it holds.")
    kind = options.read.format or ending.format or "csv"
    try:
        with ExitStack() as streams:

            def from_start() -> IO[bytes]:
                stream = streams.enter_context(file.open())
                return streams.enter_context(_unpacked(stream, ending.codec, kind))

            if kind in ("json", "jsonl"):
                yield read_json(lambda: _decoded(from_start(), options))
            else:
                yield _READERS[kind](from_start(), options)
    except UnicodeError:
        message = (
            f"it is not {options.read.encoding.removesuffix('-sig').upper()} text. Set "
            "read.encoding: cp1252 for a CSV from Western Windows, utf-16 for Excel's Unicode text."
        )
        if not options.read.format and not ending.format:
            message += " If it is no text file, save it as CSV, JSON Lines, Parquet or xlsx."
        raise WrongEncoding(message) from None
    except _UNREADABLE as error:
        raise InputError(
            f"it cannot be read as {kind}: {first_line(error).rstrip('.')}. Check that the file "
            "is whole and readable, or set read.format."
        ) from None


def _unpacked(stream: Any, codec: str | None, kind: str) -> AbstractContextManager[Any]:
    """Return a context that gives the stream, decompressed by any `codec` that its name shows."""
    start = stream.peek(4)
    if codec in (None, "gzip"):  # an object store may add or remove gzip, whatever the name
        codec = "gzip" if start.startswith(b"\x1f\x8b") else None
    # In a name such as posts.parquet.zst, the codec is often that of the columns within.
    if codec is None or (kind == "parquet" and start.startswith(b"PAR1")):
        return nullcontext(stream)
    unpacked: Any = (
        gzip.GzipFile(fileobj=stream)  # unlike Arrow's, it allows padding at the end
        if codec == "gzip"
        else io.BufferedReader(pa.CompressedInputStream(stream, codec))
    )
    if kind in _BINARY_FORMATS:
        return size_limits.unpacked_to_disk(unpacked, stream)
    return nullcontext(unpacked)


def check_encoding(options: FileOptions) -> None:
    try:
        _decoded(io.BytesIO(), options)
    except LookupError:
        raise InputError(
            f"read.encoding {quoted(options.read.encoding)} is not an encoding. "
            "Try utf-8, cp1252 or utf-16."
        ) from None


def _decoded(stream: IO[bytes], options: FileOptions) -> IO[str]:
    return io.TextIOWrapper(stream, options.read.encoding, newline="")


def _read_parquet(stream: IO[bytes], options: FileOptions) -> Table:
    file = pq.ParquetFile(stream, pre_buffer=False)
    size_limits.check_columns(file.metadata.num_columns)

    def batches(names: list[str]) -> Iterator[pa.RecordBatch]:
        size_limits.check_parquet(file.metadata, names)
        return file.iter_batches(ARROW_ROWS, columns=set(names), use_threads=False)

    return table_of_batches(file.schema_arrow, batches)


def _read_arrow(stream: IO[bytes], options: FileOptions) -> Table:
    """Open either form of Arrow: the file form that pandas writes, or the stream of `datasets`."""
    size_limits.check_arrow(stream)
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    if not is_file:
        reader = pa.ipc.open_stream(stream)
        return table_of_batches(reader.schema, lambda _: reader)
    file = pa.ipc.open_file(stream)
    indices = range(file.num_record_batches)
    return table_of_batches(file.schema, lambda _: map(file.get_batch, indices))


def _read_workbook(stream: IO[bytes], options: FileOptions) -> Table:
    """Open the sheet that `read.sheet` names, or else the only sheet that has a label column."""
    size_limits.check_workbook(stream)
    book = CalamineWorkbook.from_filelike(stream)

    def rows(sheet: str, limit: int | None = None) -> list[list[str]]:
        cells = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False, nrows=limit)
        return [[cell_text(cell) for cell in row] for row in cells]

    names = book.sheet_names
    if options.read.sheet is not None:
        sheets = [name for name in names if name == options.read.sheet]
    else:
        heads = {name: rows(name, HEADER_SEARCH_ROWS) for name in names}
        by_label = options.changed(unlabelled=False)
        sheets = [name for name in names if find_header(heads[name], by_label) is not None]
        sheets = sheets or [name for name in names if heads[name]] or names[:1]
    if len(sheets) != 1:
        raise InputError(f"set read.sheet to the sheet to read: one of {listed(names)}.")
    return table_of_rows(rows(sheets[0]), options)


_READERS: dict[str, Callable[[IO[bytes], FileOptions], Table]] = {
    "csv": lambda stream, options: read_delimited(_decoded(stream, options), options),
    "parquet": _read_parquet,
    "arrow": _read_arrow,
    "xlsx": _read_workbook,
}
