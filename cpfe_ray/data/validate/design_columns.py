"""Parses the columns that say how rows were sampled: their weights and their groups."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.validate import cells, scores
from cpfe_ray.errors import RowError, listed, quoted, quoted_cell
from cpfe_ray.notice import Notice

_WEIGHT_ADVICE = "Give the inverse of the row's chance of being labelled, or 1 for all"
_MAX_WEIGHT = 1e100


def parse_weights(column: pa.Array) -> np.ndarray:
    """Parse sampling weights. Raise RowError at the first that is missing, negative or infinite."""
    if not pa.types.is_floating(column.type) and not pa.types.is_integer(column.type):
        _refuse_thousands(cells.as_text(column))
    try:
        values = scores.parse_numbers(column)
    except RowError as error:
        raise _weight_error(column, error.row) from None
    if not (is_valid := (values >= 0) & (values < _MAX_WEIGHT)).all():
        raise _weight_error(column, int(is_valid.argmin()))
    return values


def parse_groups(column: pa.Array) -> np.ndarray:
    """Return a hash of each row's group. Raise RowError at the first group that is empty."""
    hashes = group_hashes(column)
    if (is_empty := hashes == cells.EMPTY_TEXT).any():
        raise RowError(
            "its group is empty. Fill it in; a row that stands alone gets a value of its own",
            int(is_empty.argmax()),
        )
    return hashes


def group_hashes(column: pa.Array) -> np.ndarray:
    """Return a hash of each row's group, so that no person's name has to be stored."""
    names, codes = cells.distinct(column)
    trimmed = pc.utf8_trim_whitespace(pc.utf8_normalize(pa.array(names, pa.large_string()), "NFKD"))
    return cells.text_hashes(trimmed)[codes]


def split_placeholders(groups: np.ndarray, ids: pa.Array | None = None) -> np.ndarray:
    """Return the groups' hashes, with a group of its own for each row whose group is missing.

    Taken as one group, the rows that say `NULL` or `[deleted]` could outweigh the rest. Without
    `ids`, a row goes by its position.
    """
    groups, alone = groups.copy(), np.flatnonzero(np.isin(groups, cells.PLACEHOLDER_HASHES))
    names = cells.as_text(pa.array(alone) if ids is None else ids.take(alone))
    groups[alone] = cells.text_hashes(names, names)  # as a pair, so that no group's name can match
    return groups


def placeholder_notices(groups: np.ndarray) -> Iterator[Notice]:
    """Yield a warning if some of these groups are placeholders, as NA may also be a country."""
    if np.isin(groups, cells.PLACEHOLDER_HASHES).any():
        yield Notice(
            kind="missing_groups",
            message="Rows whose group is a placeholder, such as NULL, NA or unknown, were each "
            "taken as a group of their own. If it is a real group, rename it.",
        )


def unseen_classes(names: Sequence[str]) -> str:
    """Return the message for classes that are predicted only on unlabelled rows."""
    return (
        f"no labelled row is predicted as {listed(names, 6)}, though unlabelled rows are, so "
        "nothing says how often those answers are right. Label some of them"
    )


def _weight_error(column: pa.Array, row: int) -> RowError:
    cell = cells.spelled_out(column.slice(row, 1))[0].as_py().strip()
    fault = f"{quoted_cell(cell, 20)} is not a finite number from 0 up" if cell else "is missing"
    return RowError(f"its weight {fault}. {_WEIGHT_ADVICE}", row)


def _refuse_thousands(texts: pa.Array) -> None:
    """Raise RowError if every comma in the weights could mark thousands as well as decimals."""
    commas = pc.match_substring(texts, ",")
    ambiguous = pc.match_substring_regex(texts, r"^\s*[1-9]\d{0,2},\d{3}\s*$")
    if 0 < commas.true_count == ambiguous.true_count:
        row = pc.index(commas, True).as_py()
        raise RowError(
            f"the comma in its weight {quoted(texts[row])} could mark thousands or decimals. "
            "Write the weights with a decimal point, and nothing between thousands",
            row,
        )
