"""Columns of cells as numbers, texts and codes. A RowError here holds an index into the batch."""

import hashlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.errors import InputError, RowError, quoted

NO_VALUE = "(empty)"
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"


def as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)  # how pandas stores a missing value
    if pa.types.is_nested(column.type):
        raise InputError(f"a column that must hold single values holds {column.type}.")
    try:
        return column.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        raise InputError(f"a column of {column.type} is not UTF-8 text. Save it as text.") from None


def distinct(column: pa.Array) -> tuple[list[str], np.ndarray]:
    """The column's values, and each row's index into them."""
    encoded = as_text(column).dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def slice_values(column: pa.Array) -> pa.Array:
    values, codes = distinct(column)
    return pa.array([value.strip() or NO_VALUE for value in values], pa.large_string()).take(codes)


def text_hashes(texts: pa.Array) -> np.ndarray:
    encoded = texts.cast(pa.large_binary()).to_pylist()
    digests = b"".join([hashlib.blake2b(text, digest_size=8).digest() for text in encoded])
    return np.frombuffer(digests, "<u8")


def score_matrix(columns: Sequence[pa.Array], is_list: bool, n_classes: int) -> np.ndarray:
    if not is_list:
        return np.column_stack([_numbers(column) for column in columns])
    lists = as_lists(columns[0])
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if (wrong := lengths != n_classes).any():
        row = int(wrong.argmax())
        raise RowError(
            f"its list holds {lengths[row]} scores, but there are {n_classes} classes. "
            "Give one score for each class",
            row,
        )
    try:
        return _numbers(lists.flatten()).reshape(-1, n_classes)
    except RowError as error:
        raise RowError(error.problem, error.row // n_classes) from None


def as_lists(column: pa.Array) -> pa.Array:
    """A list column as it is, or one written as `[0.1, 0.9]` or, by NumPy, `[0.1 0.9]`."""
    if isinstance(column, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
        return column
    return pc.split_pattern_regex(pc.utf8_trim(as_text(column), "[]() \t\r\n"), r"[\s,;]+")


def _numbers(column: pa.Array) -> np.ndarray:
    try:
        return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowException:
        typed = as_text(column)
    # As spreadsheets write them. No score reaches a thousand, so a comma is a decimal mark.
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(typed, "NFKC"))
    for pattern, plain in ((",", "."), ("−", "-"), (r"\s*%$", "e-2"), (r"^\((.*)\)$", r"-\1")):
        text = pc.replace_substring_regex(text, pattern, plain)
    row = pc.index(pc.match_substring_regex(text, _NUMBER), False).as_py()
    if row >= 0:
        value = typed[row].as_py()
        problem = f"the score {quoted(value, 20)} is not a number" if value else "a score is empty"
        raise RowError(f"{problem}. Correct it or remove the row", row)
    return text.cast(pa.float64()).to_numpy()
