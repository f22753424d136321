"""A report's first screen, which the page, Markdown and the terminal all show."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from cpfe_ray.errors import listed
from cpfe_ray.report.differences import Differences
from cpfe_ray.report.figures import (
    Table,
    figures_table,
    monitored_table,
    policy_table,
    status_of,
)
from cpfe_ray.report.wording.findings import answer_and_caveats
from cpfe_ray.report.wording.phrases import STATUS_WORDS
from cpfe_ray.report.wording.status import ShownStatus, shown_status
from cpfe_ray.runs.schema import (
    WORST_FIRST,
    Advice,
    Comparison,
    Document,
    MonitoredPlatform,
    Platform,
)

PLATFORMS_ON_SCREEN = 6  # more are also grouped by what to do about them
MOST_IN_TEXT = 30  # platforms described, or named in one group, outside the page
HOW_TO_DRAW = "This command draws the rows to label:"
_ERROR = ShownStatus("error", STATUS_WORDS["error"])
_ACTIONS = {
    "check": "Check the inputs",
    "keep": "Keep the baseline",
    "retrain": "Retrain",
    "refit": "Refit the scores",
    "threshold": "Change the threshold",
    "label": "Label more rows",
    "nothing": "Nothing to do",
}


@dataclass(frozen=True)
class Entry:
    """One platform on the first screen: its status, what goes wrong, and what to do."""

    name: str
    status: ShownStatus
    says: str
    action: str = ""
    todo: str = ""


@dataclass(frozen=True)
class Group:
    """The platforms that share a status and a kind of action."""

    status: ShownStatus
    action: str
    names: list[str]


@dataclass(frozen=True)
class FirstScreen:
    """The answer, the main figures, what needs action, and then what else a reader should know."""

    answer: str
    figures: list[Table]  # of the platforms with labels, and then of any without
    platforms: list[Entry]  # the worst first
    draw_command: str | None
    policy: Table | None
    findings: list[str]
    differences: Differences

    @classmethod
    def of(cls, document: Document) -> "FirstScreen":
        platforms = [_entry(document, *each) for each in document.worst_first]
        reference = document.platforms[0]
        if reference.advice:
            own, rank = reference.statuses_as_reference, WORST_FIRST.index
            deciding = [axis for axis in own if axis in document.gates] or list(own)
            worst = min((own[axis] for axis in deciding), key=rank)
            worse = sum(rank(c.status) <= rank(worst) for _, c in document.compared)
            status = shown_status({"status": worst}, deciding)
            platforms.insert(worse, _advised(reference, status, reference.advice))
        drifted: list[Entry] = []
        for each in document.monitored_worst_first:
            entry = _advised(each, status_of(document, each), each.advice)
            (drifted if each.drift.status == "fail" else platforms).append(entry)
        broken = [
            Entry(f.name, _ERROR, "Could not be evaluated.", _ACTIONS["check"], f.cause)
            for f in document.failed
        ]
        # Format 1's findings did not start with an answer.
        opening = answer_and_caveats(document) if document.schema_version == 1 else []
        answer, *findings = *opening, *document.findings
        return cls(
            answer,
            list(filter(None, [figures_table(document), monitored_table(document)])),
            broken + drifted + platforms,
            document.draw_command,
            policy_table(document),
            findings,
            Differences.of(document),
        )

    @property
    def entries(self) -> list[Entry]:
        """Return the platforms of which there is more to say than the table does."""
        return [entry for entry in self.platforms if entry.says]

    @property
    def groups(self) -> list[Group]:
        """Return the platforms grouped by status and action, or [] if all fit on one screen."""
        names = defaultdict(list)
        for entry in self.platforms if len(self.platforms) > PLATFORMS_ON_SCREEN else ():
            names[entry.status._replace(note=""), entry.action].append(entry.name)
        return [Group(*key, sorted(members)) for key, members in names.items()]

    @property
    def lines(self) -> Iterator[str]:
        """Yield the first screen as lines of plain text."""
        yield self.answer
        for table in self.figures:
            yield from _aligned(table)
        for group in self.groups:
            yield f"{group.status.word}: {describe(group)}"
        for entry in self.entries[:MOST_IN_TEXT]:
            todo = entry.todo and f" To do: {entry.todo}"
            yield f"{entry.name}: {entry.status.word}. {entry.says}{todo}"
        yield from [f"{HOW_TO_DRAW} {self.draw_command}"] if self.draw_command else ()
        yield from _aligned(self.policy) if self.policy else ()
        yield from self.findings


def describe(group: Group) -> str:
    """Return a group's action and members as one sentence."""
    return f"{group.action} ({len(group.names):,}): {listed(group.names, MOST_IN_TEXT)}.".lstrip()


def _aligned(table: Table) -> Iterator[str]:
    """Yield a table as lines whose columns line up, and then its notes."""
    lines = table.as_text(MOST_IN_TEXT)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    yield from ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    yield from table.notes(MOST_IN_TEXT)


def _entry(document: Document, platform: Platform, comparison: Comparison) -> Entry:
    status = status_of(document, platform)
    if comparison.advice:
        return _advised(platform, status, comparison.advice)
    # Format 1 stored no advice.
    deciding = comparison.deciding(document.gates) if comparison.status != "pass" else []
    why = f"By the rules of its day, on {listed(deciding)}." if deciding else ""
    return Entry(platform.name, status, why)


def _advised(platform: Platform | MonitoredPlatform, status: ShownStatus, advice: Advice) -> Entry:
    says = " ".join(advice.observed)
    if not says and advice.action != "nothing":
        says = "It has no verdict."
    return Entry(platform.name, status, says, _ACTIONS[advice.action], advice.todo)
