"""The first screen's tables: each platform's main figures, and its certified threshold."""

from dataclasses import dataclass

from cpfe_ray.report.wording.phrases import limit_percent, percent, texts_of
from cpfe_ray.report.wording.status import ShownStatus, shown_status
from cpfe_ray.runs.accessors import status_row
from cpfe_ray.runs.schema import Document, MonitoredPlatform, Platform, Policy
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES


@dataclass(frozen=True)
class Row:
    """One platform's row in a table."""

    name: str
    cells: list[str]
    status: ShownStatus | None = None
    remark: str = ""  # why it has no cells


@dataclass(frozen=True)
class Table:
    """A table that the page, Markdown and the terminal all show."""

    columns: list[str]  # the headings after those of the platform and its status
    rows: list[Row]
    caption: str = ""

    def as_text(self, most_rows: int) -> list[list[str]]:
        """Return the headings and then the first rows, each as a full list of cells."""
        has_status = any(row.status for row in self.rows)
        lines = [["Platform", *["Status"] * has_status, *self.columns]]
        for row in self.rows[:most_rows]:
            status = [f"{row.status.word} {row.status.note}".strip()] if row.status else []
            lines.append([row.name, *status, *(row.cells or ["n/a"] * len(self.columns))])
        return lines

    def notes(self, most_rows: int) -> list[str]:
        """Return the sentences to put below `as_text`: any caption, and those rows' remarks."""
        remarks = (f"{row.name}: {row.remark}" for row in self.rows[:most_rows] if row.remark)
        return list(filter(None, [self.caption, *remarks]))


def figures_table(document: Document) -> Table:
    """Return the main figures of the reference, and then of each platform, worst first."""
    if (index := document.positive) is None:
        columns, caption = ["Accuracy", "Worst class", "Right on that class"], ""
    else:
        columns = [*_flag_headings(document, index), "Flags that are right"]
        caption = "" if document.monitored else _flag_meaning(document, index)

    def cells(platform: Platform) -> list[str]:
        if index is None:
            return [percent(platform.performance.accuracy), *_worst_class(document, platform)]
        rates = platform.performance.class_rates
        return [percent(rates[each][index].value) for each in ("recall", "fpr", "precision")]

    rows = [Row(p.name, cells(p), status_of(document, p)) for p in _in_order(document)]
    return Table(columns, rows, caption)


def monitored_table(document: Document) -> Table | None:
    """Return what the model does on each platform without labels, or None if all have some."""
    if not document.monitored:
        return None
    reference, positive = document.platforms[0], document.positive

    def cells(platform: MonitoredPlatform) -> list[str]:
        shares = list(platform.drift.shares.values())
        theirs = [each.value or 0 for each in reference.shares]
        earlier = [r if s.before is None else s.before for s, r in zip(shares, theirs, strict=True)]
        index = positive
        if index is None:
            index = max(range(len(shares)), key=lambda at: shares[at].now - earlier[at])
        figures = map(percent, (shares[index].now, shares[index].before, theirs[index]))
        name = [document.classes[index]] if positive is None else []
        return [f"{platform.shares[0].n:,}", *name, *figures]

    own = ["Answer to watch", "Its share"] if positive is None else ["Flags"]
    flag = "" if positive is None else _flag_meaning(document, positive) + " "
    return Table(
        ["Texts", *own, "In the first run", "On the reference"],
        [Row(p.name, cells(p), status_of(document, p)) for p in document.monitored_worst_first],
        f"{flag}Steady means that the model does what it did in the first run, right or wrong.",
    )


def policy_table(document: Document) -> Table | None:
    """Return each platform's certified threshold and what it gives, or None without a budget."""
    budget, index, share = (
        document.fpr_budget,
        document.positive,
        document.settings.get("review_share"),
    )
    if budget is None or index is None:
        return None
    columns = ["Threshold", *_flag_headings(document, index), "Flags that are right"]
    caption = (
        f"The lowest thresholds that wrongly flag at most {limit_percent(budget)} of "
        f"{texts_of(document.classes[1 - index])}, each with "
        f"{limit_percent(1 - document.settings['alpha'] / 2)} confidence."
    )
    if share is not None:
        columns += ["Finds with review"]
        caption += f" In review, people read the next {limit_percent(share)} of all texts."
    rows = [
        _policy_row(p.name, p.policy, share is not None) for p in _in_order(document) if p.policy
    ]
    return Table(columns, sorted(rows, key=lambda row: not row.cells), caption)


def status_of(document: Document, platform: Platform | MonitoredPlatform) -> ShownStatus:
    """Return how to show a platform's status under its report's gates."""
    row = status_row(platform)
    if isinstance(platform, Platform) and platform.versus:
        row["versus_status"] = platform.versus.status
    return shown_status(row, document.gates)


def _in_order(document: Document) -> list[Platform]:
    return [document.platforms[0], *(platform for platform, _ in document.worst_first)]


def _flag_meaning(document: Document, positive: int) -> str:
    return f"A flag is a text that the model calls {document.classes[positive]}."


def _flag_headings(document: Document, positive: int) -> list[str]:
    wanted, others = (texts_of(document.classes[each]) for each in (positive, 1 - positive))
    return [f"Finds, of {wanted}", f"Wrongly flags, of {others}"]


def _worst_class(document: Document, platform: Platform) -> list[str]:
    """Return the name and recall of the class most often missed, if possible a common one."""
    _, recall, index = min(
        (each.n < MIN_CLASS_EXAMPLES, each.value, index)
        for index, each in enumerate(platform.performance.class_recall)
        if each.value is not None
    )
    return [document.classes[index], percent(recall)]


def _policy_row(name: str, policy: Policy, has_review: bool) -> Row:
    if policy.threshold is None:
        rows = policy.rows_needed
        remedy = f" About {rows:,} labelled rows in all would give one." if rows else ""
        return Row(name, [], remark=f"No threshold, as {policy.reason}.{remedy}")
    cells = [str(policy.threshold), *map(percent, (policy.recall, policy.fpr, policy.precision))]
    if has_review:
        cells.append(f"{percent(policy.recall_with_review)} (down to {policy.review_from})")
    return Row(name, cells)
