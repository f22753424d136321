"""The report's conclusions in a few plain sentences, the most important first."""

from collections.abc import Iterator

from cpfe_ray import axes
from cpfe_ray.axes.axis import NAMED, Axis, Ranked
from cpfe_ray.errors import counted, listed
from cpfe_ray.result.schema import WORST_FIRST, Comparison, Document

_TROUBLES = {
    "swapped_labels": "The labels look swapped",
    "misnamed_scores": "The scores look like another kind than they were given as",
}


def findings(document: Document) -> list[str]:
    held, ranked = axes.held_by(document), axes.worst_first(document)
    return [
        *_distrust(document),
        _tally(document),
        *(line for axis in held for line in _failures(axis, ranked)),
        *_large_gaps(ranked),
        *(line for axis in held for line in axis.causes(ranked, document.settings)),
        *(line for axis in held for line in axis.remedies(ranked, document.settings)),
        *_more_rows(ranked),
    ]


def _distrust(document: Document) -> Iterator[str]:
    grave = [notice for notice in document.notices if notice.severity == "grave"]
    for kind in dict.fromkeys(notice.kind for notice in grave):
        names = listed((notice.platform for notice in grave if notice.kind == kind), NAMED)
        trouble = _TROUBLES.get(kind, "The rows look wrong")
        yield f"{trouble} on {names}. Check them before trusting anything here."
    if document.failed:
        yield f"Could not be evaluated: {listed((f.name for f in document.failed), NAMED)}."


def _tally(document: Document) -> str:
    statuses = [comparison.status for _, comparison in document.compared]
    counts = ", ".join(f"{statuses.count(s):,} {s}" for s in WORST_FIRST if s in statuses)
    return f"{counted(len(statuses), 'platform')} compared with {document.reference}: {counts}."


def _failures(axis: Axis, ranked: Ranked) -> Iterator[str]:
    names = [p.name for p, comparison in ranked if comparison.axes[axis.name].status == "fail"]
    if names and axis.gates:
        yield f"{axis.name.capitalize()} fails on {listed(names, NAMED)}: {axis.failure}."


def _large_gaps(ranked: Ranked) -> Iterator[str]:
    gapped = [(p.name, c.large_gaps) for p, c in ranked if c.large_gaps]
    if gapped:
        named = "; ".join(f"on {name}, {listed(gaps, 3)}" for name, gaps in gapped[:3])
        rest = listed((name for name, _ in gapped[3:]), NAMED)
        yield f"Large, clear gaps from the reference: {named}{rest and f'; also on {rest}'}."


def _more_rows(ranked: Ranked) -> Iterator[str]:
    wanting = []
    for platform, comparison in ranked:
        rows, likely = _rows_to_settle(comparison)
        if rows and comparison.status == "inconclusive":
            wanting.append(f"{platform.name} (about {rows:,} in all, likely as a {likely})")
    if wanting:
        yield (
            f"More labelled rows would settle {listed(wanting, NAMED)}. Each axis's reason says "
            "what it needs, of the reference too."
        )


def _rows_to_settle(comparison: Comparison) -> tuple[int | None, str]:
    """The rows and the likely status. One failure settles a platform; a pass needs every axis."""
    verdicts = axes.gating(comparison.axes)
    unsettled = [verdict for verdict in verdicts if verdict.status == "inconclusive"]
    if failing := [verdict for verdict in unsettled if not verdict.passed]:
        return min((v.rows_needed for v in failing if v.rows_needed), default=None), "fail"
    rows = [verdict.rows_needed or 0 for verdict in unsettled]
    return (max(rows, default=None) if all(rows) else None), "pass"
