"""A report's first screen, as the blocks that the page, Markdown and the terminal all show."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from cpfe_ray.errors import listed, texts_of
from cpfe_ray.report.wording.advice import most_errors
from cpfe_ray.report.wording.headline import has_news_on_baseline
from cpfe_ray.report.wording.phrases import limit_percent, percent
from cpfe_ray.report.wording.status import ShownStatus, shown_status, status_of
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.measures import HEADLINE, measure_of
from cpfe_ray.runs.platform import Platform, Versus
from cpfe_ray.runs.verdicts import WORST_FIRST, Estimate
from cpfe_ray.storage.runs import run_date, run_time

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
_FLAG_RATES = "recall", "fpr", "precision"
_VERDICTS = {"fail": "worse", "pass": "no worse", "inconclusive": "inconclusive"}


class Paragraph(NamedTuple):
    text: str
    kind: Literal["headline", "finding", "note", "command"] = "finding"


class Row(NamedTuple):
    name: str
    status: ShownStatus | None
    cells: list[str]
    # For the first cells: where a margin, a low end, a value and a high end lie, from 0 to 1.
    plots: tuple[tuple[float, ...], ...] = ()


class Table(NamedTuple):
    id: str
    headings: list[str]  # including those of the name and any status
    rows: list[Row]


class Entry(NamedTuple):
    """One platform's status, what goes wrong there, and what to do."""

    name: str
    status: ShownStatus
    says: str
    todo: str
    action: str


class Entries(NamedTuple):
    entries: list[Entry]


Block = Paragraph | Table | Entries


def first_screen(document: Document, most: int = MOST_IN_TEXT) -> Iterator[Block]:
    """Yield the answer, the main figures, what needs action and the rest, in up to `most` rows."""
    for block in _blocks(document, most):
        yield block._replace(rows=block.rows[:most]) if isinstance(block, Table) else block


def _blocks(document: Document, most: int) -> Iterator[Block]:
    answer, *findings = document.findings
    yield Paragraph(answer, "headline")
    yield from main_figures(document)
    yield from traffic(document)
    entries = list(_entries(document))
    if len(entries) > PLATFORMS_ON_SCREEN:
        yield _groups(entries, min(most, _MOST_IN_A_GROUP))
    yield Entries([entry for entry in entries if entry.says][:most])
    if len(document.all_platforms) > most:
        yield Paragraph("These are the worst platforms; report.html has all.", "note")
    if document.draw_command:
        yield Paragraph("This command draws the rows to label:", "note")
        yield Paragraph(document.draw_command, "command")
    yield from thresholds(document, most)
    yield from map(Paragraph, findings)
    if document.accept_command:
        yield Paragraph("To accept all this, run once with:", "note")
        yield Paragraph(document.accept_command, "command")
    yield from differences(document)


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


def main_figures(document: Document) -> Iterator[Block]:
    """Yield the main figures of the reference, and then of each labelled platform, worst first."""
    index, platforms = document.positive, _labelled(document)
    if index is None:
        columns = _of_classes(document, platforms)
    else:
        rates = ([percent(p.by_class[k][index].value) for p in platforms] for k in _FLAG_RATES)
        columns = dict(zip(_flag_headings(document, index), rates, strict=True))
    if fallback := document.settings.get("fallback"):
        columns[f"Falls back to {fallback}"] = _percents(platforms, "fallback_share")
    cells = zip(platforms, *columns.values(), strict=True)
    rows = [Row(each.name, status_of(document, each), own) for each, *own in cells]
    yield Table("figures", ["Platform", "Status", *columns], rows)
    if index is not None:
        yield Paragraph(f"A flag is a text that the model calls {document.classes[index]}.", "note")


def _of_classes(document: Document, platforms: list[Platform]) -> dict[str, list[str]]:
    """Return the columns of a run without a positive class, by their headings."""
    columns = {"Accuracy": _percents(platforms, "accuracy")}
    if document.has_many_classes:
        heading = f"On {document.reference}, for these classes"
        columns[heading] = _percents(platforms, "reference_accuracy")
    worst, recalls = [], []
    for platform in platforms:
        index, part = most_errors(platform) if any(platform.errors) else (None, "")
        worst.append("" if index is None else f"{document.classes[index]} ({part})")
        recalls.append("" if index is None else percent(platform.by_class["recall"][index].value))
    return columns | {"Most errors": worst, "Right on that class": recalls}


def _percents(platforms: list[Platform], key: str) -> list[str]:
    return [percent(p.estimates[key].value) if key in p.estimates else "" for p in platforms]


def traffic(document: Document) -> Iterator[Block]:
    positive = document.positive

    def row(platform: Platform) -> Row:
        both = platform, document.platforms[0]
        now, theirs = ([each.value or 0 for each in p.by_class["share"]] for p in both)
        before = platform.drift.shares_before if platform.drift else []
        gains = [ours - earlier for ours, earlier in zip(now, before or theirs, strict=True)]
        index = gains.index(max(gains)) if positive is None else positive
        shares = map(percent, (now[index], before[index] if before else None, theirs[index]))
        cells = [f"{platform.by_class['share'][0].n:,}", document.classes[index], *shares]
        return Row(platform.name, status_of(document, platform), cells)

    if rows := [row(each) for each in document.worst_first if each.role == "monitored"]:
        headings = "Texts", "Answer", "Share of texts", "At the origin", "On the reference"
        yield Table("traffic", ["Platform", "Status", *headings], rows)
        meaning = "Steady means that the model does what it did at the origin, right or wrong."
        yield Paragraph(f"The origin is the first run, or the last one accepted. {meaning}", "note")


def thresholds(document: Document, most: int) -> Iterator[Block]:
    """Yield each platform's certified threshold and what it gives, or why it has none."""
    budget, index = document.fpr_budget, document.positive
    share = document.settings.get("review_share")
    if budget is None or index is None:
        return
    rows, remarks = [], []
    for name, policy in ((p.name, p.policy) for p in _labelled(document) if p.policy):
        if policy.threshold is None:
            needed = policy.rows_needed
            remedy = f" About {needed:,} labelled rows in all would give one." if needed else ""
            remarks.append(f"{name}: No threshold, as {policy.reason}.{remedy}")
            continue
        rates = map(percent, (policy.recall.value, policy.fpr, policy.precision))
        review = f"{percent(policy.recall_with_review)} (down to {policy.review_from})"
        rows.append(Row(name, None, [str(policy.threshold), *rates, *([review] if share else [])]))
    if rows:
        headings = ["Platform", "Threshold", *_flag_headings(document, index)]
        yield Table("policy", [*headings, *(["Finds with review"] if share else [])], rows)
        caption = (
            f"The lowest thresholds that wrongly flag at most {limit_percent(budget)} of "
            f"{texts_of(document.classes[1 - index])}, each with "
            f"{limit_percent(1 - document.settings['alpha'] / 2)} confidence."
        )
        if share:
            caption += f" In review, people read the next {limit_percent(share)} of all texts."
        yield Paragraph(caption, "note")
    yield from (Paragraph(remark, "note") for remark in remarks[:most])


def differences(document: Document) -> Iterator[Block]:
    """Yield each platform's differences from the baseline, worst first."""
    compared = [(p, p.versus.deciding) for p in document.platforms if p.versus]
    if not (compared and has_news_on_baseline(document)):
        return
    compared.sort(key=lambda each: each[1].changes["macro_f1"].value or 0)
    compared.sort(key=lambda each: WORST_FIRST.index(each[0].status_on("regression")))
    settings, run = document.settings, document.provenance.baseline_run
    margin = settings["regression_margin"]
    judged, keys = ["macro_auc", "macro_f1"], list(HEADLINE)
    if document.has_many_classes:  # macro F1 is then mostly the noise of rare classes
        judged, keys = ["accuracy"], ["accuracy", "macro_auc", "ece"]
    keys = [key for key in keys if any(versus.changes[key].ends for _, versus in compared)]
    n_judged = sum(key in judged for key in keys)
    rows = [_difference_row(*each, keys, n_judged, margin, run) for each in compared]
    titles = [measure_of(key).title for key in keys]
    yield Table("differences", ["Platform", "Verdict", *titles, "Broken", "Fixed"], rows)
    dated, level = f" of {run_time(run)}" if run else "", limit_percent(1 - settings["alpha"])
    yield Paragraph(
        f"This run minus {settings['baseline']}{dated}, in points out of 100, with {level} "
        f"intervals. {' and '.join(titles[:n_judged]).replace(' Macro', '')} may fall by "
        f"{100 * margin:g} (regression_margin={margin:g}). "
        + "A lower ECE is better. " * ("ece" in keys)
        + "Broken texts are those that only the baseline gets right.",
        "note",
    )


def signed_points(change: Estimate) -> str:
    """Format a difference of shares and its interval in points, as in "+1.2 (-0.1 to +2.5)"."""
    if not change.ends:
        return "n/a"
    return "{} ({} to {})".format(*(f"{round(100 * end, 1) + 0.0:+.1f}" for end in change.ends))


def _difference_row(
    platform: Platform,
    versus: Versus,
    keys: list[str],
    n_judged: int,
    margin: float,
    usual_run: str | None,
) -> Row:
    verdict, changes = platform.axes["regression"], [versus.changes[key] for key in keys]
    run, role = versus.run_id or versus.anchor_run, "anchor" if versus.anchor_run else "run"
    note = f"({role} of {run_date(run)})" if run and run != usual_run else ""
    word = "better" if platform.is_better else _VERDICTS[verdict.status]
    style = verdict.status if verdict.is_gate else "information"
    status = ShownStatus(style, "still failing" if verdict.is_held else word, note)
    counts = ["unpaired" if each is None else f"{each:,}" for each in (versus.broken, versus.fixed)]
    reach = max(5 * margin, 0.05)  # of the plots, on each side of zero
    plots = tuple(
        tuple(min(max(0.5 + x / reach / 2, 0), 1) for x in (-margin, *sorted(ends)))
        for each in changes[:n_judged]
        if (ends := each.ends) and changes[0].ends
    )
    return Row(platform.name, status, [*map(signed_points, changes), *counts], plots)


def _labelled(document: Document) -> list[Platform]:
    return [document.platforms[0], *(p for p in document.worst_first if p.role == "labelled")]


def _flag_headings(document: Document, positive: int) -> list[str]:
    wanted, others = (texts_of(document.classes[each]) for each in (positive, 1 - positive))
    return [f"Finds, of {wanted}", f"Wrongly flags, of {others}", "Flags that are right"]
