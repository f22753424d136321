"""Shows a report's first screen as text: in the terminal, or as a report's `repr`."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console, RenderableType
from rich.text import Text

from cpfe_ray import console
from cpfe_ray.console import STYLES, safe_text, say
from cpfe_ray.errors import counted
from cpfe_ray.notice import grouped
from cpfe_ray.report.first_screen import Entries, Table, first_screen
from cpfe_ray.report.history import Point, leaning
from cpfe_ray.report.overview import Finished, Overview, tally
from cpfe_ray.report.wording.status import ShownStatus
from cpfe_ray.runs.document import Document

_SHOWN_WARNINGS, _SHOWN_PLATFORMS = 30, 4
_KINDS = {"headline": "bold", "note": "dim"}


def show_report(document: Document, run: str) -> None:
    say("")
    _print(console.screen(), document)
    show_warnings(document)
    say(document.notice, "dim", stderr=False)
    say(f"Report: {run}/report.html", "bold", stderr=False)


def show_overview(runs: Sequence[tuple[str, Sequence[Finished]]]) -> None:
    platforms, rows = Overview.of_sweep(runs)
    shown, others = platforms[:_SHOWN_PLATFORMS], platforms[_SHOWN_PLATFORMS:]
    is_roomy = len(platforms) <= 2

    def cell(point: Point | None) -> Text:
        if point is None:
            return Text()
        if not is_roomy:
            return _status(point.status)
        why, figure = point.why and f" {point.why}", point.figure and f"; {point.figure}"
        return _status(point.status._replace(note="")) + safe_text(why + figure)

    def cells(name: str, row: Mapping[str, Point]) -> list[str | Text]:
        if not row:
            return [name, safe_text("no report", STYLES["error"])]
        rest = [tally(row[each] for each in others if each in row)] if others else []
        return [name, *(cell(row.get(each)) for each in shown), *rest]

    say("", stderr=False)
    headings = ["Run, worst first", *shown, *([f"The other {len(others):,}"] if others else [])]
    console.screen().print(console.table(headings, (cells(*each) for each in rows.items())))
    points, lost = [x for row in rows.values() for x in row.values()], [*rows.values()].count({})
    total = f"In all: {tally(points)}" + (f", and {lost:,} without a report." if lost else ".")
    say(" ".join([total, *leaning(points)]), "bold", stderr=False)
    finished = [each for _, of_setting in runs for each in of_setting if each.summary]
    if warnings := sum(each.warnings for each in finished if each.name):
        say(f"The reports have {counted(warnings, 'data warning')}.", "yellow", stderr=False)
    for output in dict.fromkeys(str(each.output) for each in finished):
        say(f"Every report, with what to do: {output}/index.html", "bold", stderr=False)


def as_text(document: Document) -> str:
    """Return a report's first screen as plain text."""
    screen = Console(width=160, color_system=None, force_jupyter=False)
    with screen.capture() as captured:
        _print(screen, document)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def show_warnings(document: Document) -> None:
    notices = grouped(document.notices)
    console.show_notices(each for group in notices[:_SHOWN_WARNINGS] for each in group)
    if len(notices) > _SHOWN_WARNINGS:
        say(f"{len(notices) - _SHOWN_WARNINGS:,} more warnings are in the report.", stderr=False)


def _print(screen: Console, document: Document) -> None:
    for each in _renderables(document):
        screen.print(each, soft_wrap=isinstance(each, Text))


def _renderables(document: Document) -> Iterator[RenderableType]:
    for block in first_screen(document):
        if isinstance(block, Table):
            rows: list[list[str | Text]] = [
                [r.name, *map(_status, filter(None, [r.status])), *r.cells] for r in block.rows
            ]
            yield from (Text(), console.table(block.headings, rows), Text())
        elif isinstance(block, Entries):
            for entry in block.entries:
                yield Text.assemble(
                    "\n", safe_text(entry.name, "bold"), "  ", _status(entry.status)
                )
                yield from (safe_text(f"  {entry.says}"), safe_text(f"  To do: {entry.todo}"))
            yield Text()
        else:
            yield safe_text(block.text, _KINDS.get(block.kind, ""))


def _status(status: ShownStatus) -> Text:
    return safe_text(f"{status.word} {status.note}".strip(), STYLES.get(status.style, ""))
