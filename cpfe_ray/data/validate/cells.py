"""Converts columns of cells to text, codes and hashes.

A RowError raised here holds the cell's index in the column, not its row number in the file.
"""

import ast
import hashlib
import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.formats.table import NESTED
from cpfe_ray.errors import RowError, may_be_a_text

_SHOWN_CHARACTERS = 160
# How databases, R, pandas and spreadsheets write a missing value, in lower case.
MISSING = ("\\n", "null", "na", "n/a", "#n/a", "<na>", "nan")
_PLACEHOLDERS = ("", "-", "none", "deleted", "removed", "redacted", "anonymous", "unknown")


class CellFormatError(RowError):
    """A cell is in a format that cannot be read. The message says which format would work."""


def as_text(column: pa.Array) -> pa.Array:
    """Return a column as text, with missing values empty. Refuse Arrow lists and structs."""
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)  # how pandas stores a missing value
    if pa.types.is_nested(column.type):
        raise _nested_cell_error(column)
    try:
        return column.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        raise CellFormatError("It is not UTF-8 text. Save it as text", 0) from None


def as_model_input(column: pa.Array) -> pa.Array:
    """Return a column as texts for a model, refusing lists and objects from any file format."""
    if column.type == NESTED:
        raise _nested_cell_error(column)
    return as_text(column)


def _nested_cell_error(column: pa.Array) -> CellFormatError:
    row = pc.index(pc.match_substring_regex(spelled_out(column), r"^[\[{]"), True).as_py()
    return CellFormatError("Give one plain value in each row, in a column of its own", max(row, 0))


def spelled_out(column: pa.Array) -> pa.Array:
    """Return a column as text, with any lists and objects written as Python literals."""
    if not pa.types.is_nested(column.type):
        return as_text(column)
    return pa.array(["" if cell is None else str(cell) for cell in column.to_pylist()])


def parse_literal(text: str) -> Any:
    """Parse a list or object that JSON, Python or NumPy wrote. Return any other text unchanged."""
    if not text.lstrip().startswith(("[", "{", "(")):
        return text
    # NumPy prints lists without commas, so they are put back before parsing.
    gaps = r"""(?<=['"}])\s+(?=['"{])""" if "'" in text else r"(?<=[\d.])\s+(?=[\d-])"
    with_commas = re.sub(gaps, ", ", text.strip())
    for parse, source in ((json.loads, text), (ast.literal_eval, with_commas)):
        try:
            return parse(source)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def describe(column: pa.Array, row: int, is_text: bool) -> str:
    """Return one cell for an error message, shortened and with any free text hidden.

    If `is_text` says that this is a text column, even short quoted strings are hidden, except keys.
    """

    def without_text(string: re.Match[str]) -> str:
        is_short = not may_be_a_text(string[0]) and len(string[0].encode()) <= 40
        is_key = string.string.startswith(":", string.end())
        return string[0] if is_short and (is_key or not is_text) else "(a text)"

    cell = str(column[row].as_py())[: 20 * _SHOWN_CHARACTERS]
    word = r"""[^\W\d_][^\s'"]*"""
    cell = re.sub(rf"""(['"])(?:\\.?|[^\\])*?(?:\1|$)|(?:{word} +){{3,}}.*""", without_text, cell)
    if may_be_a_text(cell, most_words=len(cell)):
        return "(a text)"
    return cell if len(cell) <= _SHOWN_CHARACTERS else cell[:_SHOWN_CHARACTERS] + "..."


def distinct(column: pa.Array) -> tuple[list[str], np.ndarray]:
    """Return a column's distinct values as text, and each row's index into them."""
    encoded = as_text(column).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def first_repeat(column: pa.Array) -> tuple[int, int, int] | None:
    """Return (index of the first repeat, index of its original, number of repeats), or None."""
    # Codes count up from 0 until the first repeat, whose code is the index of its original.
    codes = column.dictionary_encode().indices.to_numpy()
    repeats = np.flatnonzero(codes != np.arange(len(codes)))
    if not len(repeats):
        return None
    return int(repeats[0]), int(codes[repeats[0]]), len(codes) - int(codes.max()) - 1


def text_hashes(*texts: pa.Array) -> np.ndarray:
    """Return a 64-bit hash of each row's text, or of its pair of texts if given two columns."""
    encoded = [each.cast(pa.large_binary()).to_pylist() for each in texts]
    # No UTF-8 text has the byte 0xff, so it separates a pair's texts unambiguously.
    joined = encoded[0] if len(texts) == 1 else map(b"\xff".join, zip(*encoded, strict=True))
    digests = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in joined])
    return np.frombuffer(digests, "<u8")


EMPTY_TEXT = text_hashes(pa.array([""]))[0]  # the hash of an empty text
# The hashes of what exports put in place of a missing author or text. These never count as repeats.
PLACEHOLDER_HASHES = text_hashes(
    pa.array(
        form.format(case(word))
        for word in (*MISSING, *_PLACEHOLDERS, "NaN")
        for case in (str, str.upper, str.title)
        for form in ("{}", "[{}]", "<{}>", "({})")
    )
)
