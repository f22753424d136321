"""The first screen's sentences on how the model compares with its baseline."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cpfe_ray.errors import counted
from cpfe_ray.report.wording.phrases import broken_and_fixed, some
from cpfe_ray.report.wording.slices import where_and_on
from cpfe_ray.runs.schema import Document, Platform, Versus
from cpfe_ray.stats.grouping import SliceName
from cpfe_ray.stats.sampling import MIN_GROUPS
from cpfe_ray.storage.runs import run_time

_NAMED_ANCHORS = 3
_NOTABLE = 0.01  # a change in a rate that is worth naming, whatever the limits


def against_baseline(document: Document) -> list[str]:
    """Return one sentence that answers whether the model got worse, and then any caveats."""
    compared = [(p, p.versus.deciding) for p in document.platforms if p.versus]
    baseline = document.settings["baseline"]
    if not compared:
        return [f"Nothing was compared: this run of {baseline} is the baseline for the next."]
    answer = " ".join(
        [_answer(document, baseline), *_more_errors(document, compared), *_worse_slices(document)]
    )
    return [answer, *_anchors(compared), *_cautions(compared, baseline)]


def has_more_errors(measure: str, low: float | None, high: float | None) -> bool:
    """Return whether the interval of a rate's change shows clearly more false flags or misses."""
    return {"fpr": (low or 0) > _NOTABLE, "recall": (high or 0) < -_NOTABLE}.get(measure, False)


def _more_errors(document: Document, compared: Sequence[tuple[Platform, Versus]]) -> Iterator[str]:
    """Yield a sentence on where the model wrongly flags more than before, or misses more."""
    name = document.settings.get("positive")
    for measure, claim in (("fpr", "wrongly flags more"), ("recall", "misses more")):
        changes = ((p.name, v.classes[name][measure]) for p, v in compared if name in v.classes)
        if names := [each for each, d in changes if has_more_errors(measure, d.low, d.high)]:
            yield f"It {claim} on {some(names)}."


def _worse_slices(document: Document) -> Iterator[str]:
    worse = [
        (p.name, SliceName(each.column, each.value))
        for p in document.platforms
        for each in p.performance.slices
        if each.regressed
    ]
    if worse:
        yield f"It has become worse {where_and_on(worse)}."


def _answer(document: Document, baseline: str) -> str:
    passing, worse, unsure, absent = (
        [p for p in document.platforms if (p.versus.status if p.versus else None) == status]
        for status in ("pass", "fail", "inconclusive", None)
    )
    clauses = []
    if passing:
        where = f"{len(passing):,} platforms" if passing[1:] else passing[0].name
        clauses.append(f"no worse on {where}")
    if worse:
        clauses.append(f"worse on {_with_counts(worse)}")
    if unsure:
        clauses.append(f"no verdict yet on {some([p.name for p in unsure])}")
    if names := [p.name for p in absent] + [each.name for each in document.failed]:
        clauses.append(f"not compared on {some(names)}")
    return f"Against {baseline}: {'; '.join(clauses)}."


def _with_counts(worse: Sequence[Platform]) -> str:
    found = [p.versus.deciding for p in worse if p.versus and p.versus.deciding.paired]
    broken, fixed = sum(each.broken or 0 for each in found), sum(each.fixed or 0 for each in found)
    counts = f": {broken_and_fixed(broken, fixed)}" if len(found) == len(worse) else ""
    return some([p.name for p in worse]) + counts


def _anchors(compared: Sequence[tuple[Platform, Versus]]) -> Iterator[str]:
    """Yield a sentence for each anchor that decided some platform's status."""
    by_run = defaultdict(list)
    for platform, versus in compared:
        if versus.anchor_run:
            is_slip = platform.versus is not versus
            by_run[versus.anchor_run, is_slip].append(platform.name)
    for (run, is_slip), names in list(by_run.items())[:_NAMED_ANCHORS]:
        cause = "the baseline's result is missing or in doubt"
        if is_slip:
            cause = "the loss shows only over several runs"
        yield (
            f"On {some(names)}, {cause}, so the verdict and the figures are against the anchor: "
            f"the run of {run_time(run)}."
        )


def _cautions(compared: Sequence[tuple[Platform, Versus]], baseline: str) -> Iterator[str]:
    """Yield a sentence for each thing that weakens the comparison, such as unmatched rows."""
    if causes := {p.name: why for p, v in compared if (why := v.unpaired_because)}:
        name, why = next(iter(causes.items()))
        example = f" (on {name})" * (len(set(causes.values())) > 1)
        yield (
            f"The comparison is unpaired on {some(list(causes))}, as {why}{example}. That needs "
            "more labels, and a difference may come from the rows and not the model."
        )
    if unsliced := [p.name for p, v in compared if v.slices == 0]:
        yield (
            f"No slice of {some(unsliced)} was compared with {baseline}, so a loss in one would go "
            f"unseen. Audit {baseline} on the same rows. If rows come in groups, a slice "
            f"needs {MIN_GROUPS} of those."
        )
    if changed := {p.name: v.relabelled for p, v in compared if v.relabelled}:
        yield (
            f"{counted(sum(changed.values()), 'label')} changed since the baseline's run, on "
            f"{some(list(changed))}. Both models are judged on today's."
        )
    if left := {p.name: p.performance.n - v.n for p, v in compared if 0 < v.n < p.performance.n}:
        yield (
            f"The comparison leaves out {counted(sum(left.values()), 'row')} of "
            f"{some(list(left))} that the baseline lacks."
        )
    if {v.status for _, v in compared if v.paired} - {"pass"} == {"inconclusive"}:
        yield f"For a verdict, label more rows, and audit {baseline} on them as well as this model."
