"""Defines the Table that every format's reader returns, and builds one from rows of text."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cpfe_ray.config import FileOptions
from cpfe_ray.data.formats.size_limits import check_columns
from cpfe_ray.errors import InputError, RowError, counted, listed, may_be_a_text
from cpfe_ray.stats.scores import ScoreKind

BATCH_ROWS = 4096
HEADER_SEARCH_ROWS = 100
# The prefixes of score columns' names, in order of preference, and the kind of score in each.
SCORE_PREFIXES: dict[str, ScoreKind] = {"prob": "probs", "logit": "logits", "logprob": "logits"}
SCORE_PREFIX_PATTERN = f"({'|'.join(SCORE_PREFIXES)})"
# The type of a text column in which some cells were lists or objects.
NESTED = pa.opaque(pa.large_string(), "nested", "cpfe_ray")

# The rows' numbers in the file, and the cells of each wanted column.
Batch = tuple[np.ndarray, list[pa.Array]]


class LabelNames(NamedTuple):
    """The names that a file's metadata gives to the integers in a label column."""

    names: Sequence[str] = ()
    is_current: bool = True  # False if the column may have changed since the names were stored


@dataclass(frozen=True)
class Table:
    """An open table: its columns' names, and a function that reads its rows in batches."""

    names: list[str]
    batches: Callable[[Sequence[int]], Iterator[Batch]]  # reads the columns with these indices
    label_names: Mapping[str, LabelNames] = field(default_factory=dict)  # by column
    nested: Sequence[str] = ()  # the columns that hold objects, or lists of them


def column_key(name: str) -> str:
    """Normalise a column's name for matching, so that `Prob Anxiety ` equals `prob_anxiety`."""
    folded = unicodedata.normalize("NFKC", name).strip("\ufeff \t\r\n").casefold()
    return re.sub(r"[\s_]+", "_", folded)


def cell_text(value: Any) -> str:
    """Return a Python value as text. None and NaN become empty, and 1.0 becomes `1`."""
    if isinstance(value, str):
        # JSON can hold half an emoji, cut by whatever shortened the text.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def column_of(values: Sequence[Any]) -> pa.Array:
    """Convert Python values to a text column, of the type NESTED if any is a list or a dict."""
    texts = pa.array(map(cell_text, values), pa.large_string())
    return NESTED.wrap_array(texts) if {dict, list} & set(map(type, values)) else texts


def holds_objects(cell: Any) -> bool:
    """Return whether a cell is a dict, or a list with a dict somewhere in it."""
    return isinstance(cell, dict) or (isinstance(cell, list) and any(map(holds_objects, cell)))


def shown_columns(names: Sequence[str]) -> str:
    """Join columns' names for a message, hiding any that is long enough to be a text."""
    # In a file without a header the names are somebody's texts, which no report may hold.
    return listed(n.strip() if len(n) <= 32 and len(n.split()) <= 2 else "(a text)" for n in names)


def find_header(head: Sequence[list[str]], options: FileOptions) -> int | None:
    """Return the index of the header, the row of `head` that names the label column, or None.

    A row that also names the text column or a score column is preferred. If the table may lack
    labels, naming one of those is enough.
    """
    label, text = column_key(options.columns.label), column_key(options.columns.text)
    keyed = [[column_key(cell) for cell in row] for row in head]
    candidates = [index for index, keys in enumerate(keyed) if label in keys]
    complete = (
        index
        for index in candidates
        if any(key == text or re.match(SCORE_PREFIX_PATTERN, key) for key in keyed[index])
    )
    unlabelled = (i for i, r in enumerate(head) if options.unlabelled and _is_header(r, options))
    return next(chain(complete, unlabelled, candidates), None)


@dataclass(frozen=True)
class Header:
    """The names of the columns in rows of text, and where the rows below them start."""

    names: list[str]
    skipped: int  # the number of rows above the first row of data
    label: int | None  # the index of the label column

    @classmethod
    def of(cls, rows: Iterator[list[str]], options: FileOptions) -> "Header":
        """Find the header among a table's first rows, or raise InputError."""
        head: list[list[str]] = []
        names, skipped = options.read.names, 0
        # Stop at the header, so that a fault further down is reported with its own row number.
        for row in islice(rows, HEADER_SEARCH_ROWS):
            head.append(row)
            check_columns(len(row), f"row {len(head)}")
            if names or (len(head) > 8 and find_header(head, options) is not None):
                break
        if names is None:
            found = find_header(head, options)
            if found is None and head and _is_header(head[0], options):
                found = 0  # the label may be in a folder's name
            if found is None:
                raise _no_header_error(head, options)
            names, skipped = head[found], found + 1
        elif head and list(map(column_key, head[0])) == list(map(column_key, names)):
            skipped = 1
        keys, label_key = [column_key(name) for name in names], column_key(options.columns.label)
        return cls(names, skipped, keys.index(label_key) if label_key in keys else None)

    def fitted(self, rows: list[list[str]], first: int) -> tuple[list[list[str]], list[int]]:
        """Return the rows that are not blank, at this header's width, numbered from `first`."""
        numbers, width = list(range(first, first + len(rows))), len(self.names)
        if all(len(row) == width and row[self.label or 0].strip() for row in rows):
            return rows, numbers
        return _without_blanks(rows, numbers, self.names)


def batch_of(rows: list[list[str]], numbers: list[int], wanted: Sequence[int]) -> Batch:
    """Return the `wanted` columns of some rows of text, with the rows' numbers."""
    columns = [pa.array([row[index] for row in rows], pa.large_string()) for index in wanted]
    return np.array(numbers), columns


def table_of_rows(rows: list[list[str]], options: FileOptions) -> Table:
    """Find the header in rows of text, and return a Table of the rows below it."""
    header = Header.of(iter(rows), options)

    def batches(wanted: Sequence[int]) -> Iterator[Batch]:
        for start in range(header.skipped, len(rows), BATCH_ROWS):
            kept, numbers = header.fitted(rows[start : start + BATCH_ROWS], start + 1)
            if kept:
                yield batch_of(kept, numbers, wanted)

    return Table(header.names, batches)


def _without_blanks(
    chunk: list[list[str]], numbers: list[int], names: list[str]
) -> tuple[list[list[str]], list[int]]:
    """Return the rows that are not blank, fitted to the header or refused, and their numbers."""
    width = len(names)
    named = max(index + 1 for index, name in enumerate(names) if name.strip())
    rows, kept_numbers = [], []
    if sum(map(bool, chunk)) > 1 and all(
        len(row) == width + 1 and row[-1].strip() for row in chunk if row
    ):
        raise InputError(
            "every row has one field more than the header, as when R writes row names. Save it "
            "with row.names=FALSE, or give that column a name in the header."
        )
    for number, row in zip(numbers, chunk, strict=True):
        if not "".join(row).strip():
            continue
        if len(row) < named or "".join(row[width:]).strip():
            raise RowError(
                f"it has {counted(len(row), 'field')} where {named} are expected. Mend or remove "
                "the row, put quotes around any text that holds a separator or a line break, or "
                "set read.separator or read.quote",
                number,
            )
        rows.append((row + [""] * width)[:width])
        kept_numbers.append(number)
    return rows, kept_numbers


def _is_header(row: list[str], options: FileOptions) -> bool:
    """Return whether a row names the text column or a score column."""
    named = "|".join(re.escape(column_key(name)) for name in options.columns.of_content)
    known = rf"{named}|{SCORE_PREFIX_PATTERN}(s|_\w+)?"
    return any(re.fullmatch(known, column_key(cell)) for cell in row)


def _no_header_error(head: list[list[str]], options: FileOptions) -> InputError:
    """Return the error for a file in which no header was found, with the likely fix."""
    non_blank = [row for row in head if "".join(row).strip()]
    if not non_blank:
        return InputError("the file is empty.")
    first = max(non_blank[:5], key=len)
    if "\0" in "".join(first):
        return InputError("it is not UTF-8 text. Set read.encoding (utf-16, say) or read.format.")
    role = "text" if options.unlabelled else "label"
    guess = [f"column{index + 1}" for index in range(max(len(first), 2))]
    text = max(range(len(first)), key=lambda index: len(first[index]))
    guess[text], guess[text + 1 if text + 1 < len(guess) else text - 1] = "text", "label"
    first = ["(a text)" if may_be_a_text(cell) else cell for cell in first]
    return InputError(
        f'there is no "{getattr(options.columns, role)}" column; the first row has: '
        f"{shown_columns(first)}. If one of those is the {role}, set columns.{role} to it. If the "
        "file has no header, name its columns in order, for example "
        f"'read.names=[{','.join(guess)}]'."
        + (" If the columns were not split, set read.separator." if len(first) == 1 else "")
    )
