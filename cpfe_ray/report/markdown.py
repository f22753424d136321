"""The first screen as Markdown, for a pull request or a chat message."""

import re
from collections.abc import Callable, Iterator, Sequence

from cpfe_ray.errors import counted
from cpfe_ray.escapes import visible
from cpfe_ray.report.first_screen import Block, Entries, Table, first_screen
from cpfe_ray.report.wording.phrases import shown_value
from cpfe_ray.report.wording.status import ShownStatus
from cpfe_ray.runs.document import Document

_MARKS = {"fail": "❌", "inconclusive": "❔", "pass": "✅", "error": "⚠️"}
_ORDINARY = re.compile(r"[^\W_]+([ _-][^\W_]+)*")
_MARKUP = re.compile(r"[\\`*\[\]<>&~|$]|(?<!\w)_|_(?!\w)")


def render_markdown(document: Document) -> str:
    text, model = _escaper(document), document.provenance.model
    parts = [part for block in first_screen(document) for part in _rendered(block, text)]
    is_named = document.name or model
    source = f"Model {_code(document.model_name)}" if is_named else "Precomputed scores"
    if model and model.precision and model.precision != "float32":
        source += f" in {text(model.precision)}"
    warnings = f"{counted(len(document.notices), 'data warning')} and " if document.notices else ""
    parts.append(
        f"{source}, against {text(document.reference)}. `report.html` has {warnings}the details. "
        f"{document.notice}"
    )
    return "\n\n".join(parts) + "\n"


def _rendered(block: Block, text: Callable[[str], str]) -> Iterator[str]:
    def status(shown: ShownStatus) -> str:
        return f"{_MARKS.get(shown.style, '⚪')} {shown.word} {text(shown.note)}".rstrip()

    if isinstance(block, Table):
        rows = (
            [text(r.name), *([status(r.status)] if r.status else []), *map(text, r.cells)]
            for r in block.rows
        )
        yield _table(list(map(text, block.headings)), *rows)
    elif isinstance(block, Entries):
        for entry in block.entries:
            todo = _code(entry.todo) if entry.status.style == "error" else text(entry.todo)
            line = f"- **{status(entry.status._replace(note=''))}** on {text(entry.name)}."
            yield f"{line} {text(entry.says)}  \n  **To do:** {todo}"
    elif block.kind == "command":
        yield _code(block.text)
    else:
        yield ("### " if block.kind == "headline" else "") + text(block.text)


def _escaper(document: Document) -> Callable[[str], str]:
    """Return a function that escapes a sentence.

    It puts the document's unusual names in code spans, as GitHub links even escaped text.
    """
    slices = [each for platform in document.platforms for each in platform.slices]
    names = {each.name for each in document.all_platforms} | {each.name for each in document.failed}
    names |= {*document.classes, *(each.column for each in slices)}
    names.add(document.settings.get("baseline") or "")
    odd = {name for name in names if not _ORDINARY.fullmatch(name)}
    odd |= {shown_value(each.value) for each in slices if not _ORDINARY.fullmatch(each.value)}
    any_odd = "|".join(map(re.escape, sorted(filter(None, odd), key=len, reverse=True))) or "(?!)"
    splitter = re.compile(rf"((?:{any_odd})+)(?!\.?\d)")  # a class -1 is not the start of -1.5

    def escaped(sentence: str) -> str:
        parts = enumerate(splitter.split(sentence))
        return "".join(_code(p) if i % 2 else _MARKUP.sub(r"\\\g<0>", visible(p)) for i, p in parts)

    return escaped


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
