"""JSON Lines, and a JSON array of objects."""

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

_FORM = 'Give one object on each line, or one array of objects (in pandas, orient="records").'
_CONFLICT = object()  # stands for the values of a key that a record has twice
_BLANK = re.compile(r"\s*")
_CHUNK_CHARACTERS = 1 << 20


def read_json(text: IO[str]) -> Table:
    """JSON Lines or one array: exports use either ending for both."""
    lines = enumerate(size_limits.lines(text, may_run_on=("[",)), 1)
    filled = ((number, line) for number, line in lines if line.strip())
    first = next(filled, None)
    if first is None:
        raise InputError("the file is empty.")
    if first[1].lstrip().startswith("["):
        return _table_of_records(enumerate(_array(*first, text), 1))
    return _table_of_records((n, _parsed(n, line)) for n, line in chain([first], filled))


def _parsed(number: int, line: str) -> Any:
    try:
        return _DECODER.decode(line.rstrip())
    except (ValueError, RecursionError) as error:
        raise _invalid(number, error) from None


def _array(line: int, start: str, text: IO[str]) -> Iterator[Any]:
    """Item by item, as the whole of it is often one line. It starts on that `line`."""
    held, at, items = start, start.index("[") + 1, 0
    while True:
        try:
            begin = _after_blanks(held, at)
            if held.startswith("]", begin):  # also after a comma, which loses nothing
                break
            item, end = _DECODER.raw_decode(held, begin)
            end = _after_blanks(held, end)
            if not held.startswith((",", "]"), end):
                raise json.JSONDecodeError("Expecting ',' delimiter", held, end)
        except json.JSONDecodeError as error:
            is_cut = error.pos > len(held) - 16 or error.msg.startswith("Unterminated")
            if is_cut and len(held) - at > MAX_LINE_CHARACTERS:
                raise size_limits.too_long(f"row {items + 1}") from None
            if not (is_cut and (more := text.read(max(len(held) - at, _CHUNK_CHARACTERS)))):
                raise _invalid(line, error) from None
            line, held, at = line + held.count("\n", 0, at), held[at:] + more, 0
            continue
        except (ValueError, RecursionError) as error:
            raise _invalid(line + held.count("\n", 0, at), error) from None
        at, items = end + (held[end] == ","), items + 1
        yield item
    if held[begin + 1 :].strip() or any(map(str.strip, size_limits.lines(text))):
        raise _invalid(
            line, json.JSONDecodeError("Extra data", held, _after_blanks(held, begin + 1))
        )


def _after_blanks(text: str, at: int) -> int:
    return next(_BLANK.finditer(text, at)).end()


def _invalid(line: int, error: Exception) -> InputError:
    problem = first_line(error)
    if isinstance(error, json.JSONDecodeError):
        line, problem = line + error.lineno - 1, error.msg
    return InputError(f"line {line} is not valid JSON ({problem}). {_FORM}")


def _table_of_records(records: Iterator[tuple[int, Any]]) -> Table:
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
        raise InputError(f"it holds one object, and not one for each row. {_FORM}")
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
    record = dict(pairs)
    if len(record) < len(pairs):
        record |= {name: _CONFLICT for name, value in pairs if record[name] != value}
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_record)
