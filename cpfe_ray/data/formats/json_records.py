"""Reads JSON Lines, or a JSON array of objects, in bounded memory."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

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
from cpfe_ray.limits import MAX_COLUMNS, MAX_LINE_CHARACTERS

_LAYOUT_ADVICE = (
    'Give one object on each line, or one array of objects (in pandas, orient="records").'
)
_CONFLICT = object()  # replaces the value of a key that an object has twice, with different values
_BLANK = re.compile(r"\s*")
_CHUNK_CHARACTERS = 1 << 20

Record = tuple[int, dict[str, Any]]  # a row's number, and its object


def read_json(open_text: Callable[[], IO[str]]) -> Table:
    """Open JSON Lines or a JSON array as a Table. The content decides which, not the ending.

    The file is read twice, first for its keys, as a writer may leave out those that are null.
    """
    records = _records(open_text(), json.JSONDecoder())
    head = list(islice(records, 2))
    first = head[0][1] if head else {}
    if len(head) == 1 and all(isinstance(value, dict | list) for value in first.values()):
        raise InputError(f"it holds one object, and not one for each row. {_LAYOUT_ADVICE}")
    keys: dict[str, Any] = {}
    for number, record in chain(head, records):
        keys |= record
        if len(keys) > MAX_COLUMNS:
            size_limits.check_columns(len(keys), f"by row {number} it")
    spellings = defaultdict(list)
    for key in keys:
        spellings[column_key(key)].append(key)
    columns = list(spellings.values())

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        rows = _records(open_text(), _CHECKING_DECODER)
        while chunk := list(islice(rows, BATCH_ROWS)):
            numbers = np.array([number for number, _ in chunk])
            yield numbers, [_column(chunk, columns[index]) for index in wanted]

    nested = [name for name in first if holds_objects(first[name])]
    return Table([each[0] for each in columns], batches, nested=nested)


def _records(text: IO[str], decoder: json.JSONDecoder) -> Iterator[Record]:
    """Yield each of the file's objects, with its row number."""
    lines = enumerate(size_limits.lines(text, cut_if_starts_with=("[",)), 1)
    non_blank = ((number, line) for number, line in lines if line.strip())
    first = next(non_blank, None)
    if first is None:
        raise InputError("the file is empty.")
    items: Iterator[Any] = ((n, _parse_line(n, s, decoder)) for n, s in chain([first], non_blank))
    if first[1].lstrip().startswith("["):
        items = enumerate(_array_items(*first, text, decoder), 1)
    for number, item in items:
        if not isinstance(item, dict):
            raise RowError('it is not a JSON object such as {"text": ..., "label": ...}', number)
        yield number, item


def _column(records: list[Record], keys: list[str]) -> pa.Array:
    """Return the records' values for one column, whose name `keys` spells in one way or more."""
    values = [record.get(keys[0]) for _, record in records]
    if len(keys) > 1:  # under one key, spellings with different values show as a conflict
        pairs = ([("", record[key]) for key in keys if key in record] for _, record in records)
        values = [_record(each).get("") for each in pairs]
    if _CONFLICT in values:
        number, _ = records[values.index(_CONFLICT)]
        raise RowError(f"it has two values for {quoted(keys[0])}. Keep one", number)
    return column_of(values)


def _parse_line(number: int, line: str, decoder: json.JSONDecoder) -> Any:
    try:
        return decoder.decode(line.rstrip())
    except (ValueError, RecursionError) as error:
        raise _invalid_json(number, error) from None


def _array_items(line: int, start: str, text: IO[str], decoder: json.JSONDecoder) -> Iterator[Any]:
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
            item, end = decoder.raw_decode(buffer, begin)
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
        extra = json.JSONDecodeError("Extra data", buffer, _after_blanks(buffer, begin + 1))
        raise _invalid_json(line, extra)


def _after_blanks(text: str, position: int) -> int:
    return next(_BLANK.finditer(text, position)).end()


def _invalid_json(line: int, error: Exception) -> InputError:
    problem = first_line(error)
    if isinstance(error, json.JSONDecodeError):
        line, problem = line + error.lineno - 1, error.msg
    return InputError(f"line {line} is not valid JSON ({problem}). {_LAYOUT_ADVICE}")


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a dict from a JSON object's pairs, with _CONFLICT for a key that has two values."""
    record = dict(pairs)
    if len(record) < len(pairs):
        record |= {name: _CONFLICT for name, value in pairs if record[name] != value}
    return record


_CHECKING_DECODER = json.JSONDecoder(object_pairs_hook=_record)
