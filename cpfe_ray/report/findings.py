"""The report's conclusions in a few plain sentences, the most important first."""

from collections.abc import Iterator

from cpfe_ray.errors import counted, listed
from cpfe_ray.report.schema import GATING_AXES, GRAVE_WARNINGS, WORST_FIRST, Comparison, Document

_FAILURES = {
    "discrimination": "the model tells the classes apart much worse than on the reference",
    "calibration": "the model's confidence cannot be taken at face value",
    "equity": "some class is predicted differently, and label mix does not explain it",
    "attribution": "the model leans on different words than on the reference",
}
_NAMED = 4


def findings(document: Document) -> list[str]:
    return [
        *_distrust(document),
        _tally(document),
        *_failures(document),
        *_large_gaps(document),
        *_label_mix(document),
        *_next_steps(document),
    ]


def _distrust(document: Document) -> Iterator[str]:
    for kind, trouble in GRAVE_WARNINGS.items():
        names = [p.name for p in document.platforms if any(w.kind == kind for w in p.warnings)]
        if names:
            yield f"{trouble} on {listed(names, _NAMED)}. Check them before trusting anything here."
    if document.failed:
        yield f"Could not be evaluated: {listed((f.name for f in document.failed), _NAMED)}."


def _tally(document: Document) -> str:
    statuses = [comparison.status for _, comparison in document.compared]
    counts = ", ".join(f"{statuses.count(s):,} {s}" for s in WORST_FIRST if s in statuses)
    return f"{counted(len(statuses), 'platform')} compared with {document.reference}: {counts}."


def _failures(document: Document) -> Iterator[str]:
    for axis in GATING_AXES:
        names = [p.name for p, c in document.worst_first if c.axes[axis].status == "fail"]
        if names:
            yield f"{axis.capitalize()} fails on {listed(names, _NAMED)}: {_FAILURES[axis]}."


def _large_gaps(document: Document) -> Iterator[str]:
    gapped = [(p.name, c.large_gaps) for p, c in document.worst_first if c.large_gaps]
    if gapped:
        named = "; ".join(f"on {name}, {listed(gaps, 3)}" for name, gaps in gapped[:3])
        rest = listed((name for name, _ in gapped[3:]), _NAMED)
        yield f"Large, clear gaps from the reference: {named}{rest and f'; also on {rest}'}."


def _label_mix(document: Document) -> Iterator[str]:
    limit = document.settings["disparate_impact_min"] or 0
    effects: dict[str, list[str]] = {"causes the gap": [], "hides a gap": []}
    for platform, comparison in document.worst_first:
        verdict = comparison.axes["equity"]
        adjusted = [each.disparate_impact_adjusted.value for each in comparison.equity]
        raw = [each.disparate_impact.value for each in comparison.equity]
        lowest = [min((v for v in side if v is not None), default=None) for side in (raw, adjusted)]
        if verdict.status != "inconclusive" or lowest[0] is None or lowest[1] is None:
            continue
        if (lowest[0] < limit) != (lowest[1] < limit):
            effects["causes the gap" if lowest[0] < limit else "hides a gap"].append(platform.name)
    parts = [f"{effect} on {listed(names, _NAMED)}" for effect, names in effects.items() if names]
    if parts:
        yield (
            f"In prediction rates, label mix {' and '.join(parts)}, so equity is inconclusive "
            "there: read the adjusted disparate impact and the recall gaps."
        )


def _next_steps(document: Document) -> Iterator[str]:
    limit = document.settings["ece_max"] or 0
    mended, wanting = [], []
    for platform, comparison in document.worst_first:
        scaled = platform.performance.recalibration
        before, after = scaled.ece_before, scaled.ece_after
        missed = comparison.axes["calibration"].passed is False
        if missed and before and after and after < limit <= before:
            mended.append(f"{platform.name} ({before:.2f} to {after:.2f})")
        if comparison.status != "inconclusive":
            continue
        rows, likely = _rows_to_settle(comparison)
        if rows:
            wanting.append(f"{platform.name} (about {rows:,} in all, likely as a {likely})")
    if mended:
        yield (
            f"A temperature fitted per platform would bring the ECE under {limit:g} on "
            f"{listed(mended, _NAMED)}, judged on held-out rows. No predicted class changes."
        )
    if wanting:
        yield (
            f"More labelled rows would settle {listed(wanting, _NAMED)}. Each axis's reason says "
            "what it needs, of the reference too."
        )


def _rows_to_settle(comparison: Comparison) -> tuple[int | None, str]:
    """The rows and the likely status. One failure settles a platform; a pass needs every axis."""
    verdicts = [comparison.axes[axis] for axis in GATING_AXES]
    unsettled = [verdict for verdict in verdicts if verdict.status == "inconclusive"]
    if failing := [verdict for verdict in unsettled if not verdict.passed]:
        return min((v.rows_needed for v in failing if v.rows_needed), default=None), "fail"
    rows = [verdict.rows_needed or 0 for verdict in unsettled]
    return (max(rows) if all(rows) else None), "pass"
