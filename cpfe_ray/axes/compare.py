"""From the platforms' summaries to a report. The job and the library both end here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cpfe_ray import axes
from cpfe_ray.axes import assumptions, attribution, suspicions
from cpfe_ray.axes.advice import advise, more_rows
from cpfe_ray.axes.checks import Outlook
from cpfe_ray.axes.findings import findings
from cpfe_ray.axes.gates import idle_limits
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.performance import performance
from cpfe_ray.axes.refits import fix_of
from cpfe_ray.config import Settings
from cpfe_ray.notice import Notice
from cpfe_ray.result import schema
from cpfe_ray.stats.intervals import critical_value
from cpfe_ray.stats.summary import Summary
from cpfe_ray.stats.tokens import ClassTokens


@dataclass(frozen=True)
class Evidence:
    summary: Summary
    fingerprint: str
    tokens: Sequence[ClassTokens] | None = None
    intake: schema.Intake | None = None
    notices: Sequence[Notice] = ()


def compare(
    platforms: Mapping[str, Evidence],
    reference: str,
    classes: Sequence[str],
    settings: Settings,
    provenance: schema.Provenance,
    failed: Sequence[schema.FailedPlatform] = (),
    notices: Sequence[Notice] = (),
) -> schema.Document:
    """`settings` are those that `gates.settled` gives."""
    results = [_platform(reference, platforms[reference], classes, settings, is_reference=True)]
    on_reference: list[str] = []
    wanted = {reference: 0}  # more labels
    for name, pair in pairs(platforms, reference, classes, settings).items():
        result = _platform(name, platforms[name], classes, settings, is_reference=False)
        result.comparison, outlook = _comparison(pair, [*result.warnings, *results[0].warnings])
        on_reference += [check.on_reference for check in outlook.outside]
        advice = result.comparison.advice
        if advice and advice.action == "label" and not outlook.obstacle:
            wanted[name], there, _ = more_rows(pair, outlook)
            wanted[reference] = max(wanted[reference], there)
        results.append(result)
    document = schema.Document(
        reference=reference,
        classes=list(classes),
        settings=settings.model_dump(),
        platforms=results,
        failed=list(failed),
        warnings=[*notices, *idle_limits(settings)],
        provenance=provenance,
    )
    document.findings = [*findings(document, on_reference), *assumptions.said(document, wanted)]
    return document


def pairs(
    platforms: Mapping[str, Evidence], reference: str, classes: Sequence[str], settings: Settings
) -> dict[str, Pair]:
    base = platforms[reference].summary
    counts = len(platforms) - 1, sum(len(axis.checks(classes, settings)) for axis in axes.AXES)
    return {
        name: Pair(each.summary, base, classes, settings, *counts, each.tokens, reference)
        for name, each in platforms.items()
        if name != reference
    }


def _comparison(pair: Pair, notices: Sequence[Notice]) -> tuple[schema.Comparison, Outlook]:
    assessed = {axis.name: axis.assess(pair) for axis in axes.AXES}
    gating = [check for name in pair.settings.gates or () for check in assessed[name].checks]
    outlook, fix = Outlook.of(pair, gating), fix_of(pair)
    for_ready = (assessed[axis.name].verdict for axis in axes.AXES if axis.counts_for_ready)
    comparison = schema.Comparison(
        **{key: value for each in assessed.values() for key, value in each.measurements.items()},
        large_gaps=[gap for each in assessed.values() for gap in each.large_gaps],
        axes={name: each.verdict for name, each in assessed.items()},
        ready=all(verdict.passed is not False for verdict in for_ready),
        status=outlook.status,
        fix=fix,
        advice=advise(pair, outlook, assessed, fix, notices),
    )
    return comparison, outlook


def _platform(
    name: str, evidence: Evidence, classes: Sequence[str], settings: Settings, is_reference: bool
) -> schema.Platform:
    summary, tokens, intake = evidence.summary, evidence.tokens, evidence.intake
    notices = [
        *suspicions.about_scores(summary, classes, intake),
        *(suspicions.about_intake(intake, summary) if intake else ()),
        *assumptions.notices(summary, classes),
        *evidence.notices,
    ]
    by_class = [attribution.class_attribution(each, is_reference) for each in tokens or ()]
    return schema.Platform(
        name=name,
        fingerprint=evidence.fingerprint,
        performance=performance(summary, classes, critical_value(settings.alpha)),
        attribution=by_class or None,
        intake=intake,
        sampling=assumptions.sampling(summary),
        warnings=[notice.about(name) for notice in notices],
    )
