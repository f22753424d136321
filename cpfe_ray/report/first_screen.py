"""A report's first screen, as the blocks that the page, Markdown and the terminal all show."""

from collections import defaultdict
from collections.abc import Iterator

from cpfe_ray.errors import listed
from cpfe_ray.report import tables
from cpfe_ray.report.tables import Block, Entries, Entry, Paragraph, Row, Table
from cpfe_ray.report.wording.status import shown_status, status_of
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.platform import Platform

PLATFORMS_ON_SCREEN = 6  # more are also grouped by what to do about them
MOST_IN_TEXT = 30  # rows of a table, outside the page
_MOST_IN_A_GROUP = 200
_ACTIONS = {
    "check": "Check the inputs",
    "keep": "Keep the baseline",
    "retrain": "Retrain",
    "refit": "Refit the scores",
    "threshold": "Change the threshold",
    "label": "Label more rows",
    "nothing": "Nothing to do",
}


def first_screen(document: Document, most: int = MOST_IN_TEXT) -> Iterator[Block]:
    """Yield the answer, the main figures, what needs action, and then what else to know.

    No table or list has over `most` rows.
    """
    for block in _blocks(document, most):
        yield block._replace(rows=block.rows[:most]) if isinstance(block, Table) else block


def _blocks(document: Document, most: int) -> Iterator[Block]:
    answer, *findings = document.findings
    yield Paragraph(answer, "headline")
    yield from tables.main_figures(document)
    yield from tables.traffic(document)
    entries = list(_entries(document))
    if len(entries) > PLATFORMS_ON_SCREEN:
        yield _groups(entries, min(most, _MOST_IN_A_GROUP))
    yield Entries([entry for entry in entries if entry.says][:most])
    if len(document.all_platforms) > most:
        yield Paragraph("These are the worst platforms; report.html has all.", "note")
    if document.draw_command:
        yield Paragraph("This command draws the rows to label:", "note")
        yield Paragraph(document.draw_command, "command")
    yield from tables.thresholds(document, most)
    yield from map(Paragraph, findings)
    if document.accept_command:
        yield Paragraph("To accept all this, run once with:", "note")
        yield Paragraph(document.accept_command, "command")
    yield from tables.differences(document)


def _entries(document: Document) -> Iterator[Entry]:
    """Yield the platforms worst first, with the reference only if it has news of its own."""
    error = shown_status({"status": "error"}, ())
    for each in document.failed:
        yield Entry(each.name, error, "Could not be evaluated.", each.cause, _ACTIONS["check"])
    reference = document.platforms[0]
    advice = reference.advice
    has_news = reference.status != "not_evaluated" and advice and advice.observed
    platforms = [*document.worst_first, *([reference] if has_news else [])]
    for platform in sorted(platforms, key=lambda each: each.rank[0]):
        yield _entry(document, platform)


def _entry(document: Document, platform: Platform) -> Entry:
    status, advice = status_of(document, platform), platform.advice
    if platform.role == "reference":
        status = shown_status({"status": platform.status}, platform.deciding)
    if advice is None:
        return Entry(platform.name, status, "", "", "")
    says = " ".join(advice.observed) or ("" if advice.action == "nothing" else "It has no verdict.")
    return Entry(platform.name, status, says, advice.todo, _ACTIONS[advice.action])


def _groups(entries: list[Entry], most_named: int) -> Table:
    names = defaultdict(list)
    for entry in entries:
        names[entry.action, entry.status._replace(note="")].append(entry.name)
    rows = [
        Row(f"{action} ({len(members):,})", status, [listed(sorted(members), most_named)])
        for (action, status), members in names.items()
    ]
    return Table("groups", ["To do", "Status", "Platforms"], rows)
