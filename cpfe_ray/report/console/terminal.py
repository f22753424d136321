"""Prints the command's output. Users' text never acts as markup, and never shows a credential."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cpfe_ray.escapes import visible
from cpfe_ray.notice import Notice
from cpfe_ray.redaction import redact
from cpfe_ray.report.run import figures
from cpfe_ray.report.run.differences import HEADINGS
from cpfe_ray.report.run.first_screen import HOW_TO_DRAW, MOST_IN_TEXT, FirstScreen, describe
from cpfe_ray.report.wording.phrases import PLACES
from cpfe_ray.report.wording.status import ShownStatus
from cpfe_ray.result.schema import Document

_SHOWN_WARNINGS = 30
_QUIET_SECONDS = 7.0
_STYLES = {"fail": "bold red", "inconclusive": "yellow", "pass": "green", "error": "bold magenta"}


@dataclass
class _Activity:
    """What the job is doing and when it last printed, for the heartbeat."""

    doing: str = "Starting"
    is_animated: bool = False  # a live bar shows that the job is alive
    last_spoke: float = 0.0


activity = _Activity()


@cache
def console(stderr: bool = False) -> Console:
    """Return the shared console for standard output, or for standard error."""
    screen = Console(stderr=stderr, highlight=False)
    if not screen.is_terminal:
        screen.width = 160
    return screen


def _safe_text(text: str, style: str = "") -> Text:
    """Return text that is safe to print: no credentials, control or unencodable characters."""
    encoding = console().encoding
    return Text(visible(redact(text)).encode(encoding, "backslashreplace").decode(encoding), style)


def say(message: str, style: str = "", stderr: bool = True) -> None:
    """Print one message safely, by default on standard error."""
    activity.last_spoke = time.monotonic()
    console(stderr=stderr).print(_safe_text(message, style), soft_wrap=True)


@contextmanager
def heartbeat() -> Iterator[None]:
    """While in this context, print what the job is doing whenever it has been quiet for a while."""
    stopped, started = threading.Event(), time.monotonic()
    activity.doing, activity.last_spoke = "Starting", started

    def beat() -> None:
        while not stopped.wait(_QUIET_SECONDS / 20):
            now = time.monotonic()
            if now - activity.last_spoke > _QUIET_SECONDS and not activity.is_animated:
                say(f"{activity.doing} ({timedelta(seconds=round(now - started))} in all)")

    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def show_error(message: str) -> None:
    say(f"error: {message}", _STYLES["error"])


def show_warning(message: str, stderr: bool = True) -> None:
    say(f"warning: {message}", "yellow", stderr)


def show_executor(name: str) -> None:
    """Print where the job runs: in this process, on its own Ray, or on a cluster."""
    say(f"Running {PLACES[name]}.")


def show_left_out(failures: Iterable[object]) -> None:
    """Print each platform's failure, and that the audit goes on without that platform."""
    for failure in failures:
        show_error(f"{failure} The audit goes on without it.")


def show_notices(notices: Iterable[Notice]) -> None:
    for notice in notices:
        show_warning(str(notice), stderr=False)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        table.add_column(_safe_text(heading), overflow="fold")
    for row in rows:
        table.add_row(*(_safe_text(cell) if isinstance(cell, str) else cell for cell in row))
    console().print(table)


def show_report(document: Document, run: str) -> None:
    """Print a report's first screen, its warnings, and its path in the folder `run`."""
    screen = FirstScreen.of(document)
    say("")
    say(screen.answer, "bold", stderr=False)
    for table in screen.figures:
        _show_figures(table)
    for group in screen.groups:
        _show_line(_status(group.status), _safe_text(describe(group)))
    for entry in screen.entries[:MOST_IN_TEXT]:
        _show_line(Text("\n") + _safe_text(entry.name, "bold"), _status(entry.status))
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
            HEADINGS, ([r.name, Text(r.word, _STYLES.get(r.style, "")), *r.figures] for r in rows)
        )
        say(screen.differences.caption, "dim", stderr=False)
    show_warnings(document)
    say(document.notice, "dim", stderr=False)
    say(f"Report: {run}/report.html", "bold", stderr=False)


def show_to_label(message: str) -> None:
    """Print the message about the rows drawn for labelling, unless it is empty."""
    if message:
        say(message, "bold", stderr=False)


def show_warnings(document: Document) -> None:
    """Print a report's first warnings, and how many more it has."""
    notices = document.notices
    show_notices(notices[:_SHOWN_WARNINGS])
    if len(notices) > _SHOWN_WARNINGS:
        say(f"{len(notices) - _SHOWN_WARNINGS:,} more warnings are in the report.", stderr=False)


def _show_line(*parts: Text) -> None:
    console().print(Text("  ").join(parts), soft_wrap=True)


def _show_figures(table: figures.Table) -> None:
    headings, *lines = table.as_text(MOST_IN_TEXT)
    styles = (_STYLES.get(row.status.style, "") if row.status else "" for row in table.rows)
    rows = zip(lines, styles, strict=False)
    show_table(headings, ([name, _safe_text(cell, s), *rest] for (name, cell, *rest), s in rows))
    for note in table.notes(MOST_IN_TEXT):
        say(note, "dim", stderr=False)


def _status(status: ShownStatus) -> Text:
    return Text(status.word, _STYLES.get(status.style, ""))
