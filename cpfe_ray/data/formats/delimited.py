"""Reads CSV, TSV and other delimited text, strictly, so that no row is lost in silence."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from cpfe_ray.config import MAX_TEXT_CHARACTERS, FileOptions
from cpfe_ray.data.formats import size_limits
from cpfe_ray.data.formats.table import (
    HEADER_SEARCH_ROWS,
    SCORE_PREFIX_PATTERN,
    Table,
    table_of_rows,
)
from cpfe_ray.errors import InputError, RowError

_SEPARATORS = ",;\t|"
_SNIFFED_CHARACTERS = 200_000
_NAMED_CHARACTERS = {"tab": "\t", "\\t": "\t", "backslash": "\\", "double": '"'}
_QUOTE_ADVICE = (
    "If the file does not quote its fields, so that quotation marks are part of the texts, set "
    "read.quote=none"
)


def read_delimited(text: IO[str], options: FileOptions) -> Table:
    """Open delimited text as a Table. The separator is guessed unless `options` sets it."""
    lines = size_limits.lines(text)
    head = list(islice(lines, HEADER_SEARCH_ROWS))
    read = options.read
    dialect = _guess_dialect(head, options)
    if read.separator:
        dialect["delimiter"] = _NAMED_CHARACTERS.get(read.separator, read.separator)
    if read.escape and read.escape != '"':
        dialect["escapechar"] = _NAMED_CHARACTERS.get(read.escape, read.escape)
    if read.quote == "none":
        dialect["quoting"] = csv.QUOTE_NONE
    elif read.quote:
        dialect["quotechar"] = _NAMED_CHARACTERS.get(read.quote, read.quote)
    check_batch = None if read.quote else partial(_refuse_swallowed_rows, dialect["delimiter"])
    return table_of_rows(_rows(chain(head, lines), dialect), options, check_batch)


def _guess_dialect(head: list[str], options: FileOptions) -> dict[str, Any]:
    """Guess the `csv.reader` options from a file's first lines.

    The separator next to a known column's name is preferred, as texts are full of commas.
    """
    head = [line[:MAX_TEXT_CHARACTERS] for line in head]
    header = _name_with_separators(_name_pattern(options.columns.label), head)
    if options.unlabelled:  # then there may be no label column
        named = "|".join(map(_name_pattern, options.columns.of_content))
        header = header or _name_with_separators(rf"({named}|{SCORE_PREFIX_PATTERN}\w*)", head)
    sample = header or re.sub(r'"[^"]*"|["\']', "", "\n".join(line.rstrip("\r\n") for line in head))
    try:
        sniffed = csv.Sniffer().sniff(sample[:_SNIFFED_CHARACTERS], _SEPARATORS)
    except csv.Error:
        return {"delimiter": ","}
    return {"delimiter": sniffed.delimiter, "skipinitialspace": sniffed.skipinitialspace}


def _name_pattern(name: str) -> str:
    """Return a regular expression for a column's name that takes spaces and underscores alike."""
    return r"[ _]+".join(map(re.escape, re.split(r"[ _]+", name)))


def _name_with_separators(name: str, head: list[str]) -> str | None:
    """Find a column's name in a file's first lines, and return it with its separators, or None.

    `name` is a regular expression. An example of the result is `;label;`.
    """
    beside = re.compile(rf"(^|[{_SEPARATORS}]) *{name} *([{_SEPARATORS}] ?|\s*$)", re.IGNORECASE)
    matches = (beside.search(re.sub("[\"'\ufeff]", "", line)) for line in head)
    return next((m[0] for m in matches if m and set(m[0]) & set(_SEPARATORS)), None)


def _rows(lines: Iterator[str], dialect: dict[str, Any]) -> Iterator[list[str]]:
    csv.field_size_limit(MAX_TEXT_CHARACTERS)
    reader = csv.reader(lines, strict=True, **dialect)
    finished_line = 0
    try:
        for row in reader:
            finished_line = reader.line_num
            yield row
    except csv.Error as error:
        if "field limit" in str(error):
            limit = f"{MAX_TEXT_CHARACTERS:,} characters, the limit"
            problem = f"has a field of over {limit} (shorten it), or "
        else:
            problem = ""
        raise InputError(
            f"line {finished_line + 1} {problem}opens a quotation that does not close at the end "
            f'of a field. {_QUOTE_ADVICE}; if it writes them as \\", set read.escape=backslash.'
        ) from None


def _refuse_swallowed_rows(
    separator: str, rows: list[list[str]], numbers: list[int], label: int
) -> None:
    """Raise RowError if a quoted text looks like several rows joined by stray quotation marks.

    `numbers` holds each row's number in the file, and `label` is the label column's index.
    """
    labels = None
    for number, row in zip(numbers, rows, strict=True):
        joined = separator.join(row)
        if "\n" not in joined and "\r" not in joined:
            continue
        lines = [line.split(separator) for line in re.split(r"[\r\n]+", joined)]
        labels = labels or {each[label].strip() for each in rows}
        # Counted from the nearer edge, since the text itself may hold separators.
        position = label if label < len(row) / 2 else label - len(row)
        row_like_lines = sum(
            len(line) >= len(row) and (separator == "\t" or line[position].strip() in labels)
            for line in lines
        )
        if row_like_lines >= max(2, len(lines) / 2):
            raise RowError(
                f"a quoted text spans {row_like_lines} lines that each look like a row. "
                f"{_QUOTE_ADVICE}; if it is one text, set read.quote=double",
                number,
            )
