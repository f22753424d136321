"""Prints a report's first screen and its warnings."""

from rich.text import Text

from cpfe_ray import console
from cpfe_ray.console import STYLES, safe_text, say, show_notices, show_table
from cpfe_ray.report import figures
from cpfe_ray.report.differences import HEADINGS
from cpfe_ray.report.first_screen import HOW_TO_DRAW, MOST_IN_TEXT, FirstScreen, describe
from cpfe_ray.report.wording.status import ShownStatus
from cpfe_ray.runs.schema import Document

_SHOWN_WARNINGS = 30


def show_report(document: Document, run: str) -> None:
    """Print a report's first screen, its warnings, and its path in the folder `run`."""
    screen = FirstScreen.of(document)
    say("")
    say(screen.answer, "bold", stderr=False)
    for table in screen.figures:
        _show_figures(table)
    for group in screen.groups:
        _show_line(_status(group.status), safe_text(describe(group)))
    for entry in screen.entries[:MOST_IN_TEXT]:
        _show_line(Text("\n") + safe_text(entry.name, "bold"), _status(entry.status))
        say(f"  {entry.says}", stderr=False)
        say(f"  To do: {entry.todo}", stderr=False)
    if screen.draw_command:
        _show_line(Text(f"\n{HOW_TO_DRAW}"))
        say(f"  {screen.draw_command}", stderr=False)
    if screen.policy:
        _show_figures(screen.policy)
    if len(document.all_platforms) > MOST_IN_TEXT:
        say("These are the worst platforms; the report has all.", stderr=False)
    say("", stderr=False)
    for finding in screen.findings:
        say(finding, stderr=False)
    if rows := screen.differences.rows[:MOST_IN_TEXT]:
        show_table(
            HEADINGS, ([r.name, Text(r.word, STYLES.get(r.style, "")), *r.figures] for r in rows)
        )
        say(screen.differences.caption, "dim", stderr=False)
    show_warnings(document)
    say(document.notice, "dim", stderr=False)
    say(f"Report: {run}/report.html", "bold", stderr=False)


def show_warnings(document: Document) -> None:
    """Print a report's first warnings, and how many more it has."""
    notices = document.notices
    show_notices(notices[:_SHOWN_WARNINGS])
    if len(notices) > _SHOWN_WARNINGS:
        say(f"{len(notices) - _SHOWN_WARNINGS:,} more warnings are in the report.", stderr=False)


def _show_line(*parts: Text) -> None:
    console.screen().print(Text("  ").join(parts), soft_wrap=True)


def _show_figures(table: figures.Table) -> None:
    headings, *lines = table.as_text(MOST_IN_TEXT)
    styles = (STYLES.get(row.status.style, "") if row.status else "" for row in table.rows)
    rows = zip(lines, styles, strict=False)
    show_table(headings, ([name, safe_text(cell, s), *rest] for (name, cell, *rest), s in rows))
    for note in table.notes(MOST_IN_TEXT):
        say(note, "dim", stderr=False)


def _status(status: ShownStatus) -> Text:
    return Text(status.word, STYLES.get(status.style, ""))
