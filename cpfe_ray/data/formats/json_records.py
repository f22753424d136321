"""Reads JSON Lines, or a JSON array of objects, in bounded memory."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from cpfe_ray.config import MAX_COLUMNS, MAX_LINE_CHARACTERS
from cpfe_ray.data.formats import size_limits
from cpfe_ray.data.formats.table import (
    BATCH_ROWS,
    Batch,
    Table,
    column_key,
    column_of,
    holds_objects,
)
from cpfe_ray.errors import InputError, RowError, first_line, quoted

_LAYOUT_ADVICE = (
    'Give one object on each line, or one array of objects (in pandas, orient="records").'
)
_CONFLICT = object()  # replaces the value of a key that an object has twice, with different values
_BLANK = re.compile(r"\s*")
_CHUNK_CHARACTERS = 1 << 20


def read_json(text: IO[str]) -> Table:
    """Open JSON Lines or a JSON array as a Table. The content decides which, not the ending."""
    lines = enumerate(size_limits.lines(text, cut_if_starts_with=("[",)), 1)
    non_blank = ((number, line) for number, line in lines if line.strip())
    first = next(non_blank, None)
    if first is None:
        raise InputError("the file is empty.")
    if first[1].lstrip().startswith("["):
        return _table_of_records(enumerate(_array_items(*first, text), 1))
    return _table_of_records((n, _parse_line(n, line)) for n, line in chain([first], non_blank))


def _parse_line(number: int, line: str) -> Any:
    try:
        return _DECODER.decode(line.rstrip())
    except (ValueError, RecursionError) as error:
        raise _invalid_json(number, error) from None


def _array_items(line: int, start: str, text: IO[str]) -> Iterator[Any]:
    """Yield a JSON array's items one at a time.

    `start` is the array's beginning, already read from line number `line`, and `text` has the rest.
    Unlike ijson, this accepts the NaN and -Infinity that Python writes, limits an item's size, and
    gives the line of a syntax error.
    """
    buffer, position, items = start, start.index("[") + 1, 0
    while True:
        try:
            begin = _after_blanks(buffer, position)
            if buffer.startswith("]", begin):  # a trailing comma is harmless, so it is allowed
                break
            item, end = _DECODER.raw_decode(buffer, begin)
            end = _after_blanks(buffer, end)
            if not buffer.startswith((",", "]"), end):
                raise json.JSONDecodeError("Expecting ',' delimiter", buffer, end)
        except json.JSONDecodeError as error:
            # The item may only be cut off by the end of the buffer. If so, read more and retry.
            is_cut = error.pos > len(buffer) - 16 or error.msg.startswith("Unterminated")
            if is_cut and len(buffer) - position > MAX_LINE_CHARACTERS:
                raise size_limits.too_long(f"row {items + 1}") from None
            more = text.read(max(len(buffer) - position, _CHUNK_CHARACTERS)) if is_cut else ""
            if not more:
                raise _invalid_json(line, error) from None
            line += buffer.count("\n", 0, position)
            buffer, position = buffer[position:] + more, 0
            continue
        except (ValueError, RecursionError) as error:
            raise _invalid_json(line + buffer.count("\n", 0, position), error) from None
        position = end + 1 if buffer[end] == "," else end
        items += 1
        yield item
    if buffer[begin + 1 :].strip() or any(map(str.strip, size_limits.lines(text))):
        raise _invalid_json(
            line, json.JSONDecodeError("Extra data", buffer, _after_blanks(buffer, begin + 1))
        )


def _after_blanks(text: str, position: int) -> int:
    return next(_BLANK.finditer(text, position)).end()


def _invalid_json(line: int, error: Exception) -> InputError:
    problem = first_line(error)
    if isinstance(error, json.JSONDecodeError):
        line, problem = line + error.lineno - 1, error.msg
    return InputError(f"line {line} is not valid JSON ({problem}). {_LAYOUT_ADVICE}")


def _table_of_records(records: Iterator[tuple[int, Any]]) -> Table:
    """Wrap (row number, JSON object) pairs as a Table, with the first batch's keys as columns."""

    def next_chunk() -> list[tuple[int, dict[str, Any]]]:
        chunk = []
        for number, record in islice(records, BATCH_ROWS):
            if not isinstance(record, dict):
                raise RowError(
                    'it is not a JSON object such as {"text": ..., "label": ...}', number
                )
            if len(record) > MAX_COLUMNS:
                size_limits.check_columns(len(record), f"row {number}")
            chunk.append((number, record))
        return chunk

    def names_in(chunk: list[tuple[int, dict[str, Any]]]) -> list[str]:
        return list(dict.fromkeys(name for _, record in chunk for name in record))

    head = next_chunk()
    if len(head) == 1 and all(isinstance(value, dict | list) for value in head[0][1].values()):
        raise InputError(f"it holds one object, and not one for each row. {_LAYOUT_ADVICE}")
    spellings: dict[str, str] = {}
    for name in names_in(head):
        spellings.setdefault(column_key(name), name)
    names = list(spellings.values())

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        chunk = head
        while chunk:
            keys = {name: column_key(name) for name in names_in(chunk)}
            keyed = [_record([(keys[name], v) for name, v in each.items()]) for _, each in chunk]
            numbers, columns = [number for number, _ in chunk], []
            for key in (column_key(names[index]) for index in wanted):
                values = [record.get(key) for record in keyed]
                if _CONFLICT in values:
                    row = numbers[values.index(_CONFLICT)]
                    raise RowError(f"it has two values for {quoted(key)}. Keep one", row)
                columns.append(column_of(values))
            yield np.array(numbers), columns
            chunk = next_chunk()

    first = head[0][1] if head else {}
    return Table(names, batches, nested=[name for name in first if holds_objects(first[name])])


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a dict from a JSON object's pairs, with _CONFLICT for a key that has two values."""
    record = dict(pairs)
    if len(record) < len(pairs):
        record |= {name: _CONFLICT for name, value in pairs if record[name] != value}
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_record)
