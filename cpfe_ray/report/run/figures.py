"""The first screen's tables: each platform's main figures, and its certified threshold."""

from dataclasses import dataclass

from cpfe_ray.report.wording.phrases import limit_percent, percent, texts_of
from cpfe_ray.report.wording.status import ShownStatus, shown_status
from cpfe_ray.result.accessors import status_row
from cpfe_ray.result.schema import Document, Platform, Policy
from cpfe_ray.stats.summary import MIN_CLASS_EXAMPLES


@dataclass(frozen=True)
class Row:
    """One platform's row in a table. A single cell is a remark, which spans the columns."""

    name: str
    cells: list[str]
    status: ShownStatus | None = None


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
            gaps = [""] * (len(self.columns) - len(row.cells))
            lines.append([row.name, *status, *row.cells, *gaps])
        return lines


def figures_table(document: Document) -> Table:
    """Return the main figures of the reference, and then of each platform, worst first."""
    if (index := document.positive) is None:
        columns, caption = ["Accuracy", "Worst class", "Right on that class"], ""
    else:
        columns = [*_flag_headings(document, index), "Flags that are right"]
        caption = f"A flag is a text that the model calls {document.classes[index]}."

    def cells(platform: Platform) -> list[str]:
        if index is None:
            return [percent(platform.performance.accuracy), *_worst_class(document, platform)]
        rates = platform.performance.class_rates
        return [percent(rates[each][index].value) for each in ("recall", "fpr", "precision")]

    rows = [Row(p.name, cells(p), status_of(document, p)) for p in _in_order(document)]
    return Table(columns, rows, caption)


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
        Row(p.name, _policy_cells(p.policy)[: len(columns)])
        for p in _in_order(document)
        if p.policy
    ]
    return Table(columns, rows, caption)


def status_of(document: Document, platform: Platform) -> ShownStatus:
    """Return how to show a platform's status under its report's gates."""
    return shown_status(status_row(platform), document.gates)


def _in_order(document: Document) -> list[Platform]:
    return [document.platforms[0], *(platform for platform, _ in document.worst_first)]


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


def _policy_cells(policy: Policy) -> list[str]:
    if policy.threshold is None:
        rows = (
            f" About {policy.rows_needed:,} labelled rows would do." if policy.rows_needed else ""
        )
        return [f"None: {policy.reason}.{rows}"]
    rates = map(percent, (policy.recall, policy.fpr, policy.precision))
    reviewed = f"{percent(policy.recall_with_review)} (down to {policy.review_from})"
    return [str(policy.threshold), *rates, reviewed]
