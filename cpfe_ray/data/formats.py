"""Opens a file of any supported format as a Table."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from cpfe_ray.config import FileOptions
from cpfe_ray.data.delimited import read_delimited
from cpfe_ray.data.table import (
    BATCH_ROWS,
    HEADER_SEARCH_ROWS,
    Batch,
    Table,
    column_key,
    find_header,
    table_of_rows,
)
from cpfe_ray.errors import InputError, RowError, first_line, listed, quoted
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


@contextmanager
def open_table(file: Location, options: FileOptions) -> Iterator[Table]:
    """Whatever goes wrong with the file while the table is open is raised as an InputError."""
    kind = options.read.format or split_name(file.name)[1] or "csv"
    try:
        with file.open() as stream:
            unzipped: Any = gzip.open(stream) if file.name.lower().endswith(".gz") else stream  # noqa: SIM115
            yield _READERS[kind](unzipped, options)
    except UnicodeError:
        raise InputError(
            f"it is not {options.read.encoding.removesuffix('-sig').upper()} text. Set "
            "read.encoding: cp1252 for a CSV from Western Windows, utf-16 for Excel's Unicode text."
        ) from None
    except (OSError, EOFError, zlib.error, pa.ArrowException, CalamineError) as error:
        raise InputError(
            f"it cannot be read as {kind}: {first_line(error).rstrip('.')}. Check that the file "
            "is whole and readable, or set read.format."
        ) from None


def check_encoding(options: FileOptions) -> None:
    try:
        codecs.lookup(options.read.encoding)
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
        return [[_cell_text(cell) for cell in row] for row in cells]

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


def _read_json(stream: IO[bytes], options: FileOptions) -> Table:
    """JSON Lines or one array: exports use either ending for both."""
    lines = enumerate(_decoded(stream, options), 1)
    filled = ((number, line) for number, line in lines if line.strip())
    first = next(filled, None)
    if first is None:
        raise InputError("the file is empty.")
    if first[1].lstrip().startswith("["):
        whole = _parsed(first[0], first[1] + "".join(line for _, line in lines))
        return _table_of_records(enumerate(whole, 1))
    return _table_of_records((n, _parsed(n, line)) for n, line in chain([first], filled))


def _parsed(first_line_number: int, text: str) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {first_line_number + error.lineno - 1} is not valid JSON ({error.msg}). "
            "Give one object on each line, or one array of objects."
        ) from None


def _table_of_records(records: Iterator[tuple[int, Any]]) -> Table:
    def next_chunk() -> list[tuple[int, dict[str, Any]]]:
        chunk = list(islice(records, BATCH_ROWS))
        for number, record in chunk:
            if not isinstance(record, dict):
                raise RowError(
                    'it is not a JSON object such as {"text": ..., "label": ...}', number
                )
        return chunk

    def names_in(chunk: list[tuple[int, dict[str, Any]]]) -> list[str]:
        return list(dict.fromkeys(name for _, record in chunk for name in record))

    head = next_chunk()
    names = list({column_key(name): name for name in reversed(names_in(head))}.values())
    names.sort(key=names_in(head).index)

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        chunk = head
        while chunk:
            keys = {name: column_key(name) for name in names_in(chunk)}
            keyed = [{keys[name]: value for name, value in record.items()} for _, record in chunk]
            columns = [
                pa.array([_cell_text(record.get(key)) for record in keyed], pa.large_string())
                for key in (column_key(names[index]) for index in wanted)
            ]
            yield np.array([number for number, _ in chunk]), columns
            chunk = next_chunk()

    return Table(names, batches)


def _cell_text(value: Any) -> str:
    if isinstance(value, str):
        # JSON can hold half an emoji, cut by whatever shortened the text.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


_READERS: dict[str, Callable[[IO[bytes], FileOptions], Table]] = {
    "csv": lambda stream, options: read_delimited(_decoded(stream, options), options),
    "json": _read_json,
    "jsonl": _read_json,
    "parquet": _read_parquet,
    "xlsx": _read_workbook,
}
