"""The kinds of block that a first screen is made of, which each renderer must be able to show."""

from typing import Literal, NamedTuple

from cpfe_ray.report.wording.status import ShownStatus


class Paragraph(NamedTuple):
    text: str
    kind: Literal["headline", "finding", "note", "command"] = "finding"


class Row(NamedTuple):
    name: str
    status: ShownStatus | None
    cells: list[str]
    # For the first cells: where a margin, a low end, a value and a high end lie, from 0 to 1.
    plots: tuple[tuple[float, ...], ...] = ()


class Table(NamedTuple):
    id: str
    headings: list[str]  # including those of the name and any status
    rows: list[Row]


class Entry(NamedTuple):
    """One platform's status, what goes wrong there, and what to do."""

    name: str
    status: ShownStatus
    says: str
    todo: str
    action: str


class Entries(NamedTuple):
    entries: list[Entry]


Block = Paragraph | Table | Entries
