"""The findings on what weakens or qualifies the comparison with a baseline."""

from collections import defaultdict
from collections.abc import Iterator

from cpfe_ray.errors import counted
from cpfe_ray.report.wording.phrases import MOST_NAMED, some
from cpfe_ray.runs.document import Document
from cpfe_ray.storage.runs import run_time


def baseline_findings(document: Document) -> Iterator[str]:
    """Yield a sentence on each anchor that decided a status, and on rows that were not matched."""
    compared = [(p, p.versus.deciding) for p in document.platforms if p.versus]
    baseline, by_anchor = document.settings["baseline"], defaultdict(list)
    for platform, versus in compared:
        if versus.anchor_run:
            by_anchor[versus.anchor_run].append(platform.name)
    for run, names in list(by_anchor.items())[:MOST_NAMED]:
        yield (
            f"On {some(names)}, the loss shows only over several runs, so the verdict and the "
            f"figures are against the anchor: the run of {run_time(run)}."
        )
    if causes := {p.name: why for p, v in compared if (why := v.unpaired_because)}:
        name, why = next(iter(causes.items()))
        example = f" (on {name})" * (len(set(causes.values())) > 1)
        yield (
            f"The comparison is unpaired on {some(list(causes))}, as {why}{example}. That needs "
            "more labels, and a difference may come from the rows and not the model."
        )
    if changed := {p.name: v.relabelled for p, v in compared if v.relabelled}:
        yield (
            f"{counted(sum(changed.values()), 'label')} changed since the baseline's run, on "
            f"{some(list(changed))}. Both models are judged on today's."
        )
    if left := {p.name: p.n - v.n for p, v in compared if 0 < v.n < p.n}:
        yield (
            f"The comparison leaves out {counted(sum(left.values()), 'row')} of "
            f"{some(list(left))} that the baseline lacks."
        )
    if {p.status_on("regression") for p, v in compared if v.paired} - {"pass"} == {"inconclusive"}:
        yield f"For a verdict, label more rows, and audit {baseline} on them as well as this model."
