"""What the command prints. Users' text is never markup, a control sequence or a credential."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cpfe_ray import axes
from cpfe_ray.notice import Notice
from cpfe_ray.redaction import redact
from cpfe_ray.report.words import PLACES, STATUS_WORDS, axis_figure, number
from cpfe_ray.result.schema import Document

_SHOWN_PLATFORMS = _SHOWN_WARNINGS = 30
_STYLES = {"fail": "bold red", "inconclusive": "yellow", "pass": "green", "not_evaluated": "dim"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@cache
def console(stderr: bool = False) -> Console:
    screen = Console(stderr=stderr, highlight=False)
    if not screen.is_terminal:
        screen.width = 160
    return screen


def plain(text: str, style: str = "") -> Text:
    visible = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], redact(text))
    encoding = console().encoding
    return Text(visible.encode(encoding, "backslashreplace").decode(encoding), style)


def say(message: str, style: str = "", stderr: bool = True) -> None:
    console(stderr=stderr).print(plain(message, style), soft_wrap=True)


def show_error(message: str) -> None:
    say(f"error: {message}", "red")


def show_executor(name: str) -> None:
    say(f"Running {PLACES[name]}.")


def show_left_out(failures: Iterable[object]) -> None:
    for failure in failures:
        show_error(f"{failure} The audit goes on without it.")


def show_notices(notices: Iterable[Notice]) -> None:
    for notice in notices:
        say(f"warning: {notice}", "yellow", stderr=False)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    console().print(table)


def show_report(document: Document, run: str) -> None:
    reference, ranked = document.platforms[0], axes.worst_first(document)
    held = axes.held_by(document)
    auc, ece = reference.performance.macro_auc.value, reference.performance.ece.value
    rows: list[Sequence[str | Text]] = [
        [
            f"{reference.name} ({reference.performance.n:,} rows)",
            f"reference, AUC {number(auc)}",
            f"ECE {number(ece)}",
        ]
    ]
    for platform, comparison in ranked[:_SHOWN_PLATFORMS]:
        cells = [
            _status(comparison.axes[axis.name].status, axis_figure(comparison, axis))
            for axis in held
        ]
        name = plain(f"{platform.name} ({platform.performance.n:,} rows)")
        rows.append([Text("\n").join([name, _status(comparison.status)]), *cells])
    headings = [axis.name + ("" if axis.gates else "\n(gates nothing)") for axis in held]
    show_table(["platform", *headings], rows)
    lines = [f"- {finding}" for finding in document.findings]
    if len(ranked) > _SHOWN_PLATFORMS:
        lines.insert(0, f"These are the worst {_SHOWN_PLATFORMS}; the report has all.")
    for line in lines:
        say(line, stderr=False)
    notices = sorted(document.notices, key=lambda notice: notice.severity != "grave")
    show_notices(notices[:_SHOWN_WARNINGS])
    if len(notices) > _SHOWN_WARNINGS:
        say(f"{len(notices) - _SHOWN_WARNINGS:,} more warnings are in the report.", stderr=False)
    say(document.notice, "dim", stderr=False)
    say(f"Report: {run}/report.html", "bold", stderr=False)


def _status(status: str, figure: str = "") -> Text:
    word = Text(STATUS_WORDS[status], _STYLES[status])
    return Text("\n").join([word, plain(figure)]) if figure else word
