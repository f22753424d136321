"""Parses lines of delimited text with pyarrow, where that is sure to give the strict reader's rows.

pyarrow is several times faster, but it accepts stray quotation marks, and drops blank lines without
counting them. So it only gets lines that are *plain*: each is one whole row, and none is blank.
"""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cpfe_ray.limits import MAX_TEXT_CHARACTERS

SEPARATORS = ",;\t|"
_BLOCK_BYTES = 4 * MAX_TEXT_CHARACTERS  # holds the longest line
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))  # what `str.strip` removes


def parse_if_plain(
    lines: list[str], dialect: Mapping[str, Any], width: int, wanted: Sequence[int]
) -> list[pa.Array] | None:
    """Return the `wanted` columns of lines of `width` fields, or None if they may not be plain."""
    separator, has_quoting = dialect["delimiter"], dialect.get("quoting") != csv.QUOTE_NONE
    if not _pyarrow_has(dialect) or max(map(len, lines)) > MAX_TEXT_CHARACTERS:
        return None
    if lines[0].startswith("\ufeff"):  # pyarrow would drop it from the cell
        return None
    data = "".join(lines).encode()
    if b"\0" in data:  # pyarrow 23 corrupts a quoted cell that holds one
        return None
    if has_quoting and b'"' in data and not _closes_every_quotation(data, separator):
        return None
    names = [str(index) for index in wanted]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=_BLOCK_BYTES,
                column_names=list(map(str, range(width))),
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, quote_char=has_quoting and '"'),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.large_string()),
                include_columns=sorted(set(names)),  # one column may have two roles
            ),
        )
    except pa.ArrowInvalid:  # some line has another number of fields
        return None
    columns = [table[name].combine_chunks() for name in names]
    has_no_blank_row = len(table) == len(lines) and any(map(_has_no_blank_cell, columns))
    return columns if has_no_blank_row else None


def _pyarrow_has(dialect: Mapping[str, Any]) -> bool:
    """Return whether pyarrow has options that mean the same as this dialect."""
    return (
        dialect["delimiter"] in SEPARATORS
        and dialect.get("quotechar", '"') == '"'
        and not (dialect.get("escapechar") or dialect.get("skipinitialspace"))
    )


def _closes_every_quotation(data: bytes, separator: str) -> bool:
    """Return whether each field that starts with a quotation mark ends with one, on its line."""
    ends = re.escape(separator) + r"\r\n"
    field = rf'(?:"(?:[^"\r\n]|"")*"|[^"{ends}][^{ends}]*)?'
    whole = pa.scalar(data, pa.large_binary())
    return pc.match_substring_regex(whole, rf"\A{field}(?:[{ends}]{field})*\z").as_py()


def _has_no_blank_cell(column: pa.Array) -> bool:
    return pc.min(pc.binary_length(pc.utf8_trim(column, _WHITESPACE))).as_py() > 0
