"""The first screen as Markdown, for a pull request or a chat message."""

import re
from collections.abc import Sequence

from cpfe_ray.errors import counted
from cpfe_ray.escapes import visible
from cpfe_ray.report.differences import HEADINGS
from cpfe_ray.report.figures import Table
from cpfe_ray.report.first_screen import HOW_TO_DRAW, MOST_IN_TEXT, FirstScreen, describe
from cpfe_ray.report.wording.slices import shown_value
from cpfe_ray.report.wording.status import ShownStatus
from cpfe_ray.runs.schema import Document

_MARKS = {"fail": "❌", "inconclusive": "❔", "pass": "✅", "error": "⚠️"}
_ORDINARY = re.compile(r"[^\W_]+([ _-][^\W_]+)*")
_MARKUP = re.compile(r"[\\`*\[\]<>&~|$]|(?<!\w)_|_(?!\w)")


def render_markdown(document: Document) -> str:
    screen, model = FirstScreen.of(document), document.provenance.model
    names = {document.reference, *document.classes, *(entry.name for entry in screen.platforms)}
    names.add(document.settings.get("baseline") or "")
    names |= _slice_names(document, "\n".join(screen.lines))
    odd = sorted((name for name in names if not _ORDINARY.fullmatch(name)), key=len, reverse=True)
    any_odd = "|".join(map(re.escape, filter(None, odd))) or "(?!)"
    splitter = re.compile(rf"((?:{any_odd})+)(?!\.?\d)")  # a class -1 is not the start of -1.5

    def text(sentence: str) -> str:
        """Escape a sentence. Unusual names go in code spans, as GitHub links even escaped text."""
        parts = enumerate(splitter.split(sentence))
        return "".join(_code(p) if i % 2 else _MARKUP.sub(r"\\\g<0>", visible(p)) for i, p in parts)

    def status(shown: ShownStatus) -> str:
        return f"{_MARKS.get(shown.style, '⚪')} **{shown.word}**"

    def table(found: Table) -> list[str]:
        lines = [list(map(text, line)) for line in found.as_text(MOST_IN_TEXT)]
        return [_table(*lines), *map(text, found.notes(MOST_IN_TEXT))]

    blocks = [
        f"### {text(screen.answer)}",
        *(block for each in screen.figures for block in table(each)),
    ]
    blocks += [f"{status(group.status)}: {text(describe(group))}" for group in screen.groups]
    for entry in screen.entries[:MOST_IN_TEXT]:
        todo = _code(entry.todo) if entry.status.style == "error" else text(entry.todo)
        line = f"- {status(entry.status)} on {text(entry.name)}. {text(entry.says)}"
        blocks.append(line + (todo and f"  \n  **To do:** {todo}"))
    blocks += [f"{HOW_TO_DRAW} {_code(screen.draw_command)}"] if screen.draw_command else []
    blocks += table(screen.policy) if screen.policy else []
    blocks += map(text, screen.findings)
    if rows := screen.differences.rows[:MOST_IN_TEXT]:
        lines = ([text(r.name), f"{_MARKS.get(r.style, '')} {r.word}", *r.figures] for r in rows)
        blocks += [_table(HEADINGS, *lines), text(screen.differences.caption)]
    rest = [
        counted(count, noun)
        for count, noun in (
            (len(document.all_platforms) - MOST_IN_TEXT, "more platform"),
            (len(document.notices), "data warning"),
        )
        if count > 0
    ]
    source = (
        f"Model {_code(document.model_name)}" if document.name or model else "Precomputed scores"
    )
    if model and model.precision and model.precision != "float32":
        source += f" in {text(model.precision)}"
    blocks.append(
        f"{source}, against {text(document.reference)}. `report.html` has "
        f"{' and '.join([*rest, 'the details'])}. {document.notice}"
    )
    return "\n\n".join(blocks) + "\n"


def _slice_names(document: Document, said: str) -> set[str]:
    """Return the slices' columns, and those unusual values, in their quotes, that are in `said`."""
    slices = [each for platform in document.platforms for each in platform.performance.slices]
    odd = {each.value for each in slices if not _ORDINARY.fullmatch(each.value)}
    return {each.column for each in slices} | {v for v in map(shown_value, odd) if v in said}


def _table(headings: Sequence[str], *rows: Sequence[str]) -> str:
    """Return cells that are already escaped as a table, in which even a code span ends at a bar."""
    lines = headings, ["---"] * len(headings), *rows
    escaped = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)


def _code(text: str) -> str:
    """Return the text as a Markdown code span, whatever backticks it holds."""
    shown = visible(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    pad = " " if shown.strip() and shown.strip("` ") != shown else ""
    return f"{fence}{pad}{shown}{pad}{fence}"
