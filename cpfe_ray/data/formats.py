"""Opens a file of any supported format as a Table."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from cpfe_ray.config import FileOptions
from cpfe_ray.data.delimited import read_delimited
from cpfe_ray.data.records import read_json
from cpfe_ray.data.table import (
    BATCH_ROWS,
    HEADER_SEARCH_ROWS,
    Batch,
    Table,
    cell_text,
    find_header,
    table_of_rows,
)
from cpfe_ray.errors import InputError, first_line, listed, quoted
from cpfe_ray.storage.location import Location

FORMAT_OF_SUFFIX = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    ".json": "json",
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "xlsx"),
}


def split_name(name: str) -> tuple[str, str | None]:
    """A file's stem, and the format that its ending stands for."""
    path = PurePosixPath(name[:-3] if name.lower().endswith(".gz") else name)
    return path.stem, FORMAT_OF_SUFFIX.get(path.suffix.lower())


def plain_size(file: Location, size: int, options: FileOptions) -> int:
    """Roughly, the bytes of plain text that would take as long to read and summarise."""
    kind = options.read.format or split_name(file.name)[1]
    is_packed = kind in ("parquet", "xlsx") or file.name.lower().endswith(".gz")
    return 3 * size if is_packed else size


@contextmanager
def open_table(file: Location, options: FileOptions) -> Iterator[Table]:
    """Whatever goes wrong with the file while the table is open is raised as an InputError."""
    kind = options.read.format or split_name(file.name)[1] or "csv"
    try:
        with file.open() as stream:
            unzipped: Any = gzip.open(stream) if file.name.lower().endswith(".gz") else stream  # noqa: SIM115
            yield _READERS[kind](unzipped, options)
    except UnicodeError:
        unknown = not options.read.format and not split_name(file.name)[1]
        raise InputError(
            f"it is not {options.read.encoding.removesuffix('-sig').upper()} text. Set "
            "read.encoding: cp1252 for a CSV from Western Windows, utf-16 for Excel's Unicode text."
            + " If it is no text file, save it as CSV, JSON Lines, Parquet or xlsx."
            * unknown
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException, CalamineError) as error:
        raise InputError(
            f"it cannot be read as {kind}: {first_line(error).rstrip('.')}. Check that the file "
            "is whole and readable, or set read.format."
        ) from None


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
    names = file.schema_arrow.names

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        first, chosen = 1, [names[index] for index in wanted]
        for batch in file.iter_batches(8 * BATCH_ROWS, columns=set(chosen), use_threads=False):
            yield np.arange(first, first + len(batch)), [batch[name] for name in chosen]
            first += len(batch)

    return Table(names, batches)


def _read_workbook(stream: IO[bytes], options: FileOptions) -> Table:
    book = CalamineWorkbook.from_filelike(stream)

    def rows(sheet: str, limit: int | None = None) -> list[list[str]]:
        cells = book.get_sheet_by_name(sheet).to_python(skip_empty_area=False, nrows=limit)
        return [[cell_text(cell) for cell in row] for row in cells]

    names = book.sheet_names
    if options.read.sheet is not None:
        sheets = [name for name in names if name == options.read.sheet]
    else:
        heads = {name: rows(name, HEADER_SEARCH_ROWS) for name in names}
        sheets = [name for name in names if find_header(heads[name], options) is not None]
        sheets = sheets or [name for name in names if heads[name]] or names[:1]
    if len(sheets) != 1:
        raise InputError(f"set read.sheet to the sheet to read: one of {listed(names)}.")
    return table_of_rows(iter(rows(sheets[0])), options)


_READERS: dict[str, Callable[[IO[bytes], FileOptions], Table]] = {
    "csv": lambda stream, options: read_delimited(_decoded(stream, options), options),
    "json": lambda stream, options: read_json(_decoded(stream, options)),
    "jsonl": lambda stream, options: read_json(_decoded(stream, options)),
    "parquet": _read_parquet,
    "xlsx": _read_workbook,
}
