"""Reads CSV, TSV and other delimited text, strictly, so that no row is lost in silence."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice, tee
from typing import IO, Any

import numpy as np

from cpfe_ray.config import FileOptions
from cpfe_ray.data.formats import size_limits
from cpfe_ray.data.formats.plain_lines import SEPARATORS, parse_if_plain
from cpfe_ray.data.formats.table import (
    BATCH_ROWS,
    HEADER_SEARCH_ROWS,
    SCORE_PREFIX_PATTERN,
    Batch,
    Header,
    Table,
    batch_of,
)
from cpfe_ray.errors import InputError, RowError
from cpfe_ray.limits import MAX_TEXT_CHARACTERS

_SNIFFED_CHARACTERS = 200_000
_MOST_LINES = 200  # of one text, in a file that has no other column to tell rows by
_LINE_BREAK = re.compile(r"[\r\n]+")
_NAMED_CHARACTERS = {"tab": "\t", "\\t": "\t", "backslash": "\\", "double": '"'}
_QUOTE_ADVICE = (
    "If the file does not quote its fields, so that quotation marks are part of the texts, set "
    "read.quote=none"
)


def read_delimited(text: IO[str], options: FileOptions) -> Table:
    """Open delimited text as a Table. The separator is guessed unless `options` sets it."""
    lines, for_dialect, for_header = tee(chain.from_iterable(size_limits.lines_in_blocks(text)), 3)
    dialect = _dialect(list(islice(for_dialect, HEADER_SEARCH_ROWS)), options)
    header = Header.of(_StrictReader(dialect).rows(for_header), options)
    return Table(header.names, partial(_batches, lines, dialect, header, not options.read.quote))


def _batches(
    lines: Iterator[str],
    dialect: dict[str, Any],
    header: Header,
    doubts_quotes: bool,
    wanted: Sequence[int],
) -> Iterator[Batch]:
    """Yield the rows below the header in batches, which are the same whichever parser reads them.

    pyarrow parses a batch of plain lines. The strict reader takes any other, and raises all errors.
    """
    strict = _StrictReader(dialect)
    list(islice(strict.rows(lines), header.skipped))
    while ahead := _next_lines(lines):
        first = strict.rows_read + 1
        if columns := parse_if_plain(ahead, dialect, len(header.names), wanted):
            strict.lines_read += len(ahead)
            strict.rows_read += len(ahead)
            yield np.arange(first, first + len(ahead)), columns
        else:
            # A row takes at least one line, so this uses up the lines that were read ahead.
            rows = list(islice(strict.rows(chain(ahead, lines)), BATCH_ROWS))
            rows, numbers = header.fitted(rows, first)
            if doubts_quotes:
                _refuse_swallowed_rows(dialect["delimiter"], rows, numbers, header.label)
            if rows:
                yield batch_of(rows, numbers, wanted)


def _next_lines(lines: Iterator[str]) -> list[str]:
    """Read a batch of lines, but stop at one that may be over the limit, to refuse it quickly."""
    ahead = []
    for line in islice(lines, BATCH_ROWS):
        ahead.append(line)
        if len(line) > MAX_TEXT_CHARACTERS:
            break
    return ahead


def _dialect(head: list[str], options: FileOptions) -> dict[str, Any]:
    """Return the `csv.reader` options that the settings give, with the rest guessed from `head`."""
    read, dialect = options.read, _guess_dialect(head, options)
    if read.separator:
        dialect["delimiter"] = _NAMED_CHARACTERS.get(read.separator, read.separator)
    if read.escape and read.escape != '"':
        dialect["escapechar"] = _NAMED_CHARACTERS.get(read.escape, read.escape)
    if read.quote == "none":
        dialect["quoting"] = csv.QUOTE_NONE
    elif read.quote:
        dialect["quotechar"] = _NAMED_CHARACTERS.get(read.quote, read.quote)
    return dialect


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
        sniffed = csv.Sniffer().sniff(sample[:_SNIFFED_CHARACTERS], SEPARATORS)
    except csv.Error:
        return {"delimiter": ","}
    return {"delimiter": sniffed.delimiter, "skipinitialspace": sniffed.skipinitialspace}


def _name_pattern(name: str) -> str:
    """Return a regular expression for a column's name that takes spaces and underscores alike."""
    return r"[ _]+".join(map(re.escape, re.split(r"[ _]+", name)))


def _name_with_separators(name: str, head: list[str]) -> str | None:
    """Return the first match of the pattern `name` with its separators, such as `;label;`."""
    beside = re.compile(rf"(^|[{SEPARATORS}]) *{name} *([{SEPARATORS}] ?|\s*$)", re.IGNORECASE)
    matches = (beside.search(re.sub("[\"'\ufeff]", "", line)) for line in head)
    return next((m[0] for m in matches if m and set(m[0]) & set(SEPARATORS)), None)


@dataclass
class _StrictReader:
    """Parses a file's lines with Python's `csv` module, and keeps count of lines and rows."""

    dialect: dict[str, Any]
    lines_read: int = 0
    rows_read: int = 0

    def rows(self, lines: Iterator[str]) -> Iterator[list[str]]:
        """Yield the rows in the file's next lines, taking no line before it is needed."""
        csv.field_size_limit(MAX_TEXT_CHARACTERS)
        reader, earlier = csv.reader(lines, strict=True, **self.dialect), self.lines_read
        try:
            for row in reader:
                self.lines_read = earlier + reader.line_num
                self.rows_read += 1
                yield row
        except csv.Error as error:
            raise self._error(is_too_long="field limit" in str(error)) from None

    def _error(self, is_too_long: bool) -> InputError:
        line, row = self.lines_read + 1, self.rows_read + 1
        where = f"line {line}" if line == row else f"line {line} (row {row})"
        limit = f", or has a field of over {MAX_TEXT_CHARACTERS:,} characters, the limit"
        return InputError(
            f"{where} opens a quotation that does not close at the end of a field"
            f"{limit if is_too_long else ''}. Mend that row: inside quotes, a quotation mark is "
            f'written twice. {_QUOTE_ADVICE}; if it writes them as \\", set read.escape=backslash.'
        )


def _refuse_swallowed_rows(
    separator: str, rows: list[list[str]], numbers: list[int], label: int | None
) -> None:
    """Raise RowError if a quoted text looks like several rows joined by stray quotation marks.

    A line of the text looks like a row if it has enough fields, and its label is one that the rows
    have. `label` is that column's index. If it is None, any other column may show the likeness.
    """
    form = str.strip if label is not None else _with_numbers_alike
    seen_in = cache(lambda column: {form(row[column]) for row in rows})
    for number, row in zip(numbers, rows, strict=True):
        joined, width = separator.join(row), len(row)
        if "\n" not in joined and "\r" not in joined:
            continue
        lines = [line.split(separator) for line in _LINE_BREAK.split(joined)]
        full = [line for line in lines if len(line) >= width]
        text = next(index for index, cell in enumerate(row) if _LINE_BREAK.search(cell))
        telling = set(range(width)) - {text} if label is None else {label}
        # Fields after the text count from the end, since the text may hold separators.
        matches = (
            sum(form(line[at if at < text else at - width]) in seen_in(at) for line in full)
            for at in telling
        )
        row_like_lines = max(matches, default=0)
        if separator == "\t" or (not telling and len(lines) > _MOST_LINES):
            row_like_lines = len(full)
        if row_like_lines >= max(2, len(lines) / 2):
            raise RowError(
                f"a quoted text spans {row_like_lines} lines that each look like a row. "
                f"{_QUOTE_ADVICE}; if it is one text, set read.quote=double",
                number,
            )


def _with_numbers_alike(cell: str) -> str:
    """Return a cell with each number as 0, so that any two scores, or ids, compare as equal."""
    return re.sub(r"-?\d[\d.,e-]*", "0", cell.strip())
