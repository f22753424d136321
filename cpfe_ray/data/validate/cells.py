"""Columns of cells as texts, codes and Python values. A RowError holds an index into the batch."""

import ast
import hashlib
import json
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.formats.table import NESTED
from cpfe_ray.errors import RowError

NO_VALUE = "(empty)"
_SHOWN_CHARACTERS = 160


class WrongForm(RowError):
    """A cell in a form that is not read. The problem says what form would work."""


def as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)  # how pandas stores a missing value
    if pa.types.is_nested(column.type):
        raise _not_single(column)
    try:
        return column.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        raise WrongForm("It is not UTF-8 text. Save it as text", 0) from None


def as_single_texts(column: pa.Array) -> pa.Array:
    """For a model, which would otherwise score a list's brackets and quotes."""
    if column.type == NESTED:
        raise _not_single(column)
    return as_text(column)


def _not_single(column: pa.Array) -> WrongForm:
    row = pc.index(pc.match_substring_regex(spelled_out(column), r"^[\[{]"), True).as_py()
    return WrongForm("Give one plain value in each row, in a column of its own", max(row, 0))


def spelled_out(column: pa.Array) -> pa.Array:
    """As text, with lists and objects written as a text file would hold them."""
    if not pa.types.is_nested(column.type):
        return as_text(column)
    return pa.array(["" if cell is None else str(cell) for cell in column.to_pylist()])


def parsed(text: str) -> Any:
    """The list or object that JSON, Python or NumPy wrote; any other text as it is."""
    if not text.lstrip().startswith(("[", "{", "(")):
        return text
    # NumPy leaves the commas out, and Python would join two strings into one.
    gaps = r"(?<=['}])\s+(?=['{])" if "'" in text else r"(?<=[\d.])\s+(?=[\d-])"
    with_commas = re.sub(gaps, ", ", text.strip())
    for parse, source in ((json.loads, text), (ast.literal_eval, with_commas)):
        try:
            return parse(source)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return text


def shown(column: pa.Array, row: int, is_text: bool) -> str:
    """A cell for a message. No report may hold a text, so only keys and short names are kept."""

    def without_text(string: re.Match[str]) -> str:
        is_short = len(string[0].split()) <= 3 and len(string[0].encode()) <= 40
        is_key = string.string.startswith(":", string.end())
        return string[0] if is_short and (is_key or not is_text) else "(a text)"

    cell = str(column[row].as_py())[: 20 * _SHOWN_CHARACTERS]
    word = r"""[^\W\d_][^\s'"]*"""
    cell = re.sub(rf"""(['"])(?:\\.?|[^\\])*?(?:\1|$)|(?:{word} +){{3,}}.*""", without_text, cell)
    return cell if len(cell) <= _SHOWN_CHARACTERS else cell[:_SHOWN_CHARACTERS] + "..."


def distinct(column: pa.Array) -> tuple[list[str], np.ndarray]:
    """The column's values, and each row's index into them."""
    encoded = as_text(column).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def first_repeat(column: pa.Array) -> tuple[int, int, int] | None:
    """The first cell that repeats an earlier one, that earlier one, and how many cells repeat."""
    # Codes count up from 0 until the first repeat, whose code is the place of its original.
    codes = column.dictionary_encode().indices.to_numpy()
    repeats = np.flatnonzero(codes != np.arange(len(codes)))
    if not len(repeats):
        return None
    return int(repeats[0]), int(codes[repeats[0]]), len(codes) - int(codes.max()) - 1


def slice_values(column: pa.Array) -> pa.Array:
    values, codes = distinct(column)
    return pa.array([value.strip() or NO_VALUE for value in values], pa.large_string()).take(codes)


def text_hashes(*texts: pa.Array) -> np.ndarray:
    """Of one column, or of a pair's two, joined by a byte that no UTF-8 text has."""
    encoded = [each.cast(pa.large_binary()).to_pylist() for each in texts]
    joined = encoded[0] if len(texts) == 1 else map(b"\xff".join, zip(*encoded, strict=True))
    digests = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in joined])
    return np.frombuffer(digests, "<u8")


EMPTY_TEXT = text_hashes(pa.array([""]))[0]
