"""A report's first screen, which the page, Markdown and the terminal all show."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from cpfe_ray.errors import listed
from cpfe_ray.report.run.differences import Differences
from cpfe_ray.report.wording.findings import answers
from cpfe_ray.report.wording.phrases import STATUS_WORDS, percent
from cpfe_ray.result.schema import WORST_FIRST, Advice, Comparison, Document, Platform

PLATFORMS_ON_SCREEN = 6  # more are also grouped by what to do about them
MOST_IN_TEXT = 30  # platforms described, or named in one group, outside the page
_ACTIONS = {
    "check": "Check the inputs",
    "keep": "Keep the baseline",
    "retrain": "Retrain",
    "refit": "Refit the scores",
    "label": "Label more rows",
    "nothing": "Nothing to do",
}


@dataclass(frozen=True)
class Entry:
    """One platform on the first screen: its status, what goes wrong, and what to do."""

    name: str
    status: str
    says: str
    action: str = ""
    todo: str = ""


@dataclass(frozen=True)
class Group:
    """The platforms that share a status and a kind of action."""

    status: str
    action: str
    names: list[str]


@dataclass(frozen=True)
class FirstScreen:
    """The answer, the findings, any differences from a baseline, and each platform's entry."""

    answer: str
    findings: list[str]
    differences: Differences
    entries: list[Entry]  # the worst first
    legend: str  # how to refit, where that is advised

    @classmethod
    def of(cls, document: Document) -> "FirstScreen":
        entries = [_entry(document, *each) for each in document.worst_first]
        reference = document.platforms[0]
        if reference.advice and reference.versus:
            entries.append(
                _advised(reference, reference.versus.status, "The reference.", reference.advice)
            )
            entries.sort(key=lambda entry: WORST_FIRST.index(entry.status))
        broken = [
            Entry(each.name, "error", "Could not be evaluated.", _ACTIONS["check"], each.cause)
            for each in document.failed
        ]
        overall, *findings = dict.fromkeys([answers(document)[0], *document.findings])
        legend = (
            "To refit, replace the model's probabilities p by softmax(log p / temperature + bias). "
            f"The bias has a number for each class: {listed(document.classes, 6)}."
        )
        has_refit = any(each.advice and each.advice.mentions_refit for _, each in document.compared)
        return cls(
            overall,
            findings,
            Differences.of(document),
            broken + entries,
            legend if has_refit else "",
        )

    @property
    def groups(self) -> list[Group]:
        """Return the platforms grouped by status and action, or [] if all fit on one screen."""
        names = defaultdict(list)
        for entry in self.entries if len(self.entries) > PLATFORMS_ON_SCREEN else ():
            names[entry.status, entry.action].append(entry.name)
        return [Group(*key, sorted(members)) for key, members in names.items()]

    @property
    def lines(self) -> Iterator[str]:
        """Yield the first screen as lines of plain text."""
        yield from (self.answer, *self.findings)
        for group in self.groups:
            yield f"{STATUS_WORDS[group.status]}: {describe(group)}"
        for entry in self.entries[:MOST_IN_TEXT]:
            todo = entry.todo and f" To do: {entry.todo}"
            yield f"{entry.name}: {STATUS_WORDS[entry.status]}. {entry.says}{todo}"
        yield from filter(None, [self.legend])


def describe(group: Group) -> str:
    """Return a group's action and members as one sentence."""
    return f"{group.action} ({len(group.names):,}): {listed(group.names, MOST_IN_TEXT)}.".lstrip()


def _entry(document: Document, platform: Platform, comparison: Comparison) -> Entry:
    here, there = (percent(p.performance.accuracy) for p in (platform, document.platforms[0]))
    says = f"Right on {here} of texts ({document.reference}: {there})."
    if comparison.advice:
        return _advised(platform, comparison.status, says, comparison.advice)
    # Format 1 stored no advice.
    deciding = [
        g for g in document.gates if comparison.axes[g].status == comparison.status != "pass"
    ]
    why = f" By the rules of its day, on {listed(deciding)}." if deciding else ""
    return Entry(platform.name, comparison.status, says + why)


def _advised(platform: Platform, status: str, opening: str, advice: Advice) -> Entry:
    says = " ".join([opening, *advice.observed])
    return Entry(platform.name, status, says, _ACTIONS[advice.action], advice.todo)
