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
from cpfe_ray.notice import Notice, grouped, of_group
from cpfe_ray.redaction import redact

_QUIET_SECONDS = 7.0
STYLES = {"fail": "bold red", "inconclusive": "yellow", "pass": "green", "error": "bold magenta"}
PLACES = {
    "in_process": "in one process, without Ray (in_process)",
    "embedded": "on a private Ray on one machine (embedded)",
    "existing": "on a Ray cluster (existing)",
}


@dataclass
class _Activity:
    """What the job is doing and when it last printed, for the heartbeat."""

    doing: str = "Starting"
    is_animated: bool = False  # a live bar shows that the job is alive
    is_brief: bool = False  # stages print no lines of their own
    last_spoke: float = 0.0


activity = _Activity()


@cache
def screen(stderr: bool = False) -> Console:
    found = Console(stderr=stderr, highlight=False)
    if not found.is_terminal:
        found.width = 160
    return found


def safe_text(text: str, style: str = "") -> Text:
    """Return text that is safe to print: no credentials, control or unencodable characters."""
    encoding = screen().encoding
    return Text(visible(redact(text)).encode(encoding, "backslashreplace").decode(encoding), style)


def say(message: str, style: str = "", stderr: bool = True) -> None:
    """Print one message safely, by default on standard error."""
    activity.last_spoke = time.monotonic()
    screen(stderr=stderr).print(safe_text(message, style), soft_wrap=True)


@contextmanager
def heartbeat() -> Iterator[None]:
    """While in this context, print what the job is doing whenever it has been quiet for a while."""
    stopped, started = threading.Event(), time.monotonic()
    activity.doing, activity.is_brief, activity.last_spoke = "Starting", False, started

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
    say(f"error: {message}", STYLES["error"])


def show_warning(message: str, stderr: bool = True) -> None:
    say(f"warning: {message}", "yellow", stderr)


def show_left_out(failures: Iterable[object]) -> None:
    """Print each platform's failure, and that the audit goes on without that platform."""
    for failure in failures:
        show_error(f"{failure} The audit goes on without it.")


def show_notices(notices: Iterable[Notice]) -> None:
    for group in grouped(notices):
        show_warning(of_group(group), stderr=False)


def table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    found = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        found.add_column(safe_text(heading), overflow="fold")
    for row in rows:
        found.add_row(*(safe_text(cell) if isinstance(cell, str) else cell for cell in row))
    return found


def show_to_label(message: str) -> None:
    if message:
        say(message, "bold", stderr=False)
