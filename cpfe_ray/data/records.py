"""JSON Lines, and a JSON array of objects."""

import json
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any

import numpy as np

from cpfe_ray.data.table import BATCH_ROWS, Batch, Table, column_key, column_of
from cpfe_ray.errors import InputError, RowError, first_line, quoted

_FORM = 'Give one object on each line, or one array of objects (in pandas, orient="records").'
_CONFLICT = object()  # stands for the values of a key that a record has twice


def read_json(text: IO[str]) -> Table:
    """JSON Lines or one array: exports use either ending for both."""
    lines = enumerate(text, 1)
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
        return _DECODER.decode(text.rstrip())
    except json.JSONDecodeError as error:
        line, problem = first_line_number + error.lineno - 1, error.msg
    except (ValueError, RecursionError) as error:
        line, problem = first_line_number, first_line(error)
    raise InputError(f"line {line} is not valid JSON ({problem}). {_FORM}")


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
    if len(head) == 1 and all(isinstance(value, dict | list) for value in head[0][1].values()):
        raise InputError(f"it holds one object, and not one for each row. {_FORM}")
    names = list({column_key(name): name for name in reversed(names_in(head))}.values())
    names.sort(key=names_in(head).index)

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

    return Table(names, batches)


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        record |= {name: _CONFLICT for name, value in pairs if record[name] != value}
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_record)
