"""Checks and compares row ids, which spreadsheets may round or change from 1 to 1.0."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.data.formats.table import cell_text
from cpfe_ray.data.validate import cells
from cpfe_ray.errors import RowError, quoted

_SCIENTIFIC = r"\d([.,]\d+)?[eE]\+\d+"
_POINT_ZERO = r"^(-?\d+)\.0+$"
_KEPT_DIGITS = 15  # the significant digits that a spreadsheet keeps
_ENOUGH_LONG_IDS = 10  # fewer could all end in zeros by chance


def parse_ids(column: pa.Array) -> pa.Array:
    """Return a column of ids as text. Raise RowError at the first that is empty or was rounded."""
    if pa.types.is_floating(column.type):  # Arrow would write a large id as 1.2e+12
        column = pa.array(map(_written_out, column.to_pylist()), pa.large_string())
    ids = pc.utf8_trim_whitespace(cells.as_text(column))
    if (row := pc.index(ids, "").as_py()) >= 0:
        raise RowError("its id is empty. Fill it in, or leave columns.id out", row)
    if (row := _first_rounded(ids)) >= 0:
        raise RowError(
            f"its id {quoted(ids[row])} has been rounded, as a spreadsheet or a column of floats "
            "does to long ids. Export the ids again, as text",
            row,
        )
    return ids


def comparable(ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Normalise a column of ids for matching between files, so that `1.0` equals `1`."""
    ids = ids.cast(pa.large_string())
    has_any = pc.any(pc.match_substring(ids, ".0")).as_py()  # far quicker than the pattern
    return pc.replace_substring_regex(ids, _POINT_ZERO, r"\1") if has_any else ids


def comparable_id(text: str) -> str:
    """Normalise one id for matching between files, so that `1.0` equals `1`."""
    return re.sub(_POINT_ZERO, r"\1", text)


def looks_rounded(text: str) -> bool:
    """Return whether an id looks like a long number that a spreadsheet has rounded."""
    if re.fullmatch(rf"\d{{{_KEPT_DIGITS + 1},40}}", text):
        short = f"{int(text):.{_KEPT_DIGITS - 1}e}"
        return not text[_KEPT_DIGITS:].strip("0") or int(float(short)) == int(text)
    return bool(re.fullmatch(_SCIENTIFIC, text))


def _written_out(number: float | None) -> str:
    """Return a float id as text, in scientific notation only if it may have been rounded."""
    if number and abs(number) > 2**53:  # a float this large may have been rounded
        return f"{number:e}"
    return cell_text(number)


def _first_rounded(ids: pa.Array) -> int:
    """Return the index of the first id that was rounded, or -1 if none was."""
    if (row := pc.index(pc.match_substring_regex(ids, f"^{_SCIENTIFIC}$"), True).as_py()) >= 0:
        return row
    is_long = pc.and_(pc.utf8_is_decimal(ids), pc.greater(pc.binary_length(ids), _KEPT_DIGITS))
    long = ids.filter(is_long)
    if len(long) < _ENOUGH_LONG_IDS or not all(looks_rounded(each.as_py()) for each in long):
        return -1
    # Rounding keeps 15 digits, so ids that all have fewer, such as timestamps, were not rounded.
    if all(len(each.as_py().rstrip("0")) < _KEPT_DIGITS for each in long):
        return -1
    return pc.index(is_long, True).as_py()
