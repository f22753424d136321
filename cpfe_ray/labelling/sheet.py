"""Writes the file of rows to label, and reads it back after a spreadsheet has saved it."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.config import FileOptions, ReadOptions
from cpfe_ray.data.formats.files import WrongEncoding, open_table
from cpfe_ray.data.formats.table import Table, column_key, shown_columns
from cpfe_ray.data.platforms import SheetRow
from cpfe_ray.data.validate import cells, ids
from cpfe_ray.errors import InputError, RowError, first_line, listed, quoted
from cpfe_ray.escapes import visible
from cpfe_ray.storage.location import Location

COLUMNS = ("platform", "id", "text", "label", "stratum", "stratum_rows", "round")
_OPTIONAL = ("text", "round")
_MAX_CELL_CHARACTERS = 16_000  # a spreadsheet's cell holds 32,767, and an emoji counts twice
# What a spreadsheet would take for a date or round as a number. Lost zeros are handled on reading.
_ALTERED_BY_SPREADSHEETS = re.compile(r"(?!'|\d{1,11}$)[\W_]*\d[\d\W_]*(e[+-]?\d+)?", re.IGNORECASE)
_READ_ADVICE = re.compile(r"(, or set|\. Set) read\..*")  # those settings are for the platforms


@dataclass(frozen=True)
class Sheet:
    """The rows of a filled-in labels file, and the file's path for messages."""

    place: str
    entries: list[SheetRow]

    @classmethod
    def read(cls, file: Location, encoding: str) -> "Sheet":
        """Read a filled-in file: in UTF-8, as it was written, or else in the run's `encoding`."""
        try:
            if not file.is_file():
                raise InputError("there is no such file. Give the filled-in file of to_label.")
            try:
                sheet = cls(str(file), _read(file, ReadOptions().encoding))
            except WrongEncoding:
                sheet = cls(str(file), _read(file, encoding))
        except (InputError, OSError) as error:
            row = f", row {error.row}" if isinstance(error, RowError) else ""
            problem = f"{error.problem}." if isinstance(error, RowError) else first_line(error)
            problem = _READ_ADVICE.sub('. Save it as "CSV UTF-8" or xlsx.', problem)
            raise InputError(f"labels ({file}{row}): {problem}") from None
        if not any(entry.label for entry in sheet.entries):
            raise InputError(f"labels ({file}): no row has a label. Fill in the label column.")
        return sheet

    def by_platform(self, names: Sequence[str]) -> dict[str, list[SheetRow]]:
        """Group the entries by platform, using the spelling in `names` where one matches."""
        known = {normalised_name(visible(name, keep_layout=True)): name for name in names}
        known |= {name: name for name in names}
        found: dict[str, list[SheetRow]] = {}
        for entry in self.entries:
            name = known.get(entry.platform) or known.get(normalised_name(entry.platform))
            found.setdefault(name or entry.platform, []).append(entry)
        return found


def cells_of(entry: SheetRow) -> dict[str, object]:
    """Return an entry's cells by column. Those that a spreadsheet would alter get an apostrophe."""
    names = {key: visible(getattr(entry, key), True) for key in ("platform", "label", "stratum")}
    row: dict[str, object] = dict(zip(COLUMNS, entry, strict=False))
    row.update(names)
    for name, cell in row.items():
        if isinstance(cell, str) and _ALTERED_BY_SPREADSHEETS.fullmatch(cell):
            row[name] = f"'{cell}"
    return row


def normalised_name(name: str) -> str:
    """Normalise a name or id, so that it compares equal after a spreadsheet has saved it."""
    return ids.comparable_id(name.lower().lstrip("'")).lstrip("'0")


def normalised_ids(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_ltrim(ids.comparable(pc.utf8_ltrim(pc.utf8_lower(column), "'")), "'0")


def shown_text(texts: Sequence[str]) -> str | None:
    """Return a row's text, or pair of texts, cut to fit one cell; None if it has no text."""
    return "\n\n".join(texts)[:_MAX_CELL_CHARACTERS] if texts else None


def same_text(a: str, b: str) -> bool:
    """Return whether two texts are equal but for case, spacing and a spreadsheet's changes."""

    def normalised(text: str) -> str:
        words = unicodedata.normalize("NFKD", text).upper().split()
        return normalised_name("".join(filter(str.isprintable, "".join(words))))

    return a == b or normalised(a) == normalised(b)


def _read(file: Location, encoding: str) -> list[SheetRow]:
    options = FileOptions(read=ReadOptions(quote="double", encoding=encoding))
    with open_table(file, options) as table:
        return list(_entries(table))


def _parse_count(row_cells: Mapping[str, str], name: str, row: int) -> int:
    """Read a whole number as a spreadsheet may show it: 1200, 1,200, 1200.00 or 1.20E+03."""
    text = row_cells.get(name, "1")
    if re.fullmatch(r"\d([.,]\d+)?e\+?\d{1,2}", text, re.IGNORECASE):
        return round(float(text.replace(",", ".")))
    digits = re.sub(r"[.,'\s](?=\d{3}\b)|[.,]0+$", "", text)
    if not digits.isdecimal() or not int(digits):
        raise RowError(f"its {name}, {quoted(text)}, is no count. Restore it", row)
    return int(digits)


def _entries(table: Table) -> Iterator[SheetRow]:
    """Yield each row of a labels file, and refuse missing columns and empty required cells."""
    keys = list(map(column_key, table.names))
    names = [name for name in COLUMNS if name in keys or name not in _OPTIONAL]
    if wrong := [name for name in names if keys.count(name) != 1]:
        raise InputError(
            f"it needs one column each for {listed(wrong)}, and has: {shown_columns(table.names)}. "
            "Give the file that to_label wrote, with its columns."
        )
    required = [name for name in names if name not in ("text", "label")]
    for numbers, columns in table.batches([keys.index(name) for name in names]):
        rows = zip(*(cells.spelled_out(column).to_pylist() for column in columns), strict=True)
        for number, row in zip(numbers.tolist(), rows, strict=True):
            raw = dict(zip(names, row, strict=True))
            stripped = {name: cell.strip().removeprefix("'") for name, cell in raw.items()}
            if empty := [name for name in required if not stripped[name]]:
                raise RowError(f"its {empty[0]} is empty. Restore it, or remove the row", number)
            yield SheetRow(
                stripped["platform"],
                raw["id"].strip(),
                raw.get("text"),
                stripped["label"],
                stripped["stratum"],
                _parse_count(stripped, "stratum_rows", number),
                _parse_count(stripped, "round", number),
                number,
            )
