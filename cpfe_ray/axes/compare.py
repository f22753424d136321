"""From the platforms' summaries to a report. The job and the library both end here."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from cpfe_ray import axes
from cpfe_ray.axes import assumptions, attribution, suspicions
from cpfe_ray.axes.advice import advise, more_rows
from cpfe_ray.axes.axis import Assessment
from cpfe_ray.axes.findings import findings
from cpfe_ray.axes.gates import idle_limits, outlook_of
from cpfe_ray.axes.pair import Pair
from cpfe_ray.axes.performance import performance
from cpfe_ray.axes.refits import fix_of
from cpfe_ray.config import Settings
from cpfe_ray.notice import Notice
from cpfe_ray.result import schema
from cpfe_ray.result.baseline import Met
from cpfe_ray.stats.summary import Summary
from cpfe_ray.stats.tokens import ClassTokens


@dataclass(frozen=True)
class Evidence:
    summary: Summary
    fingerprint: str
    tokens: Sequence[ClassTokens] | None = None
    intake: schema.Intake | None = None
    notices: Sequence[Notice] = ()
    versus: Met | None = None
    rows: schema.KeptRows = field(default_factory=schema.KeptRows)


def compare(
    platforms: Mapping[str, Evidence],
    reference: str,
    classes: Sequence[str],
    settings: Settings,
    provenance: schema.Provenance,
    failed: Sequence[schema.FailedPlatform] = (),
    notices: Sequence[Notice] = (),
    model_name: str | None = None,
) -> schema.Document:
    """`settings` are those that `gates.settled` gives."""
    results: list[schema.Platform] = []
    on_reference: list[str] = []
    wanted = {reference: 0}  # more labels
    for name, pair in pairs(platforms, reference, classes, settings).items():
        assessed = {axis.name: axis.assess(pair) for axis in axes.judging(pair)}
        results.append(result := _platform(name, platforms[name], pair, assessed.values()))
        outlook, fix = outlook_of(pair, assessed), fix_of(pair)
        advice = advise(pair, outlook, assessed, fix, [*result.warnings, *results[0].warnings])
        if not pair.is_reference:
            result.comparison = _comparison(assessed, outlook.status, fix, advice)
        elif outlook.status in ("fail", "inconclusive"):
            result.advice = advice
        on_reference += [check.on_reference for check in outlook.outside]
        if advice.action == "label" and not outlook.obstacle:
            wanted[name], there, _ = more_rows(pair, outlook)
            wanted[reference] = max(wanted[reference], there)
    document = schema.Document(
        name=model_name,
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
    """The reference comes first, with itself, for the axes that judge it too."""
    base, n_compared = platforms[reference].summary, len(platforms) - 1
    n_checks = sum(
        len(axis.checks(classes, settings)) * (n_compared + axis.judges_reference)
        for axis in axes.in_force(settings)
    )
    shared = base, classes, settings, n_compared, n_checks
    return {
        name: Pair(each.summary, *shared, each.tokens, reference, each.versus)
        for name, each in {reference: platforms[reference], **platforms}.items()
    }


def _comparison(
    assessed: Mapping[str, Assessment],
    status: schema.Status,
    fix: schema.Fix,
    advice: schema.Advice,
) -> schema.Comparison:
    verdicts = {name: each.verdict for name, each in assessed.items()}
    for_ready = (each for name, each in verdicts.items() if axes.named(name).counts_for_ready)
    return schema.Comparison(
        **{key: value for each in assessed.values() for key, value in each.measurements.items()},
        large_gaps=[gap for each in assessed.values() for gap in each.large_gaps],
        axes=verdicts,
        ready=all(verdict.passed is not False for verdict in for_ready),
        status=status,
        fix=fix,
        advice=advice,
    )


def _platform(
    name: str, evidence: Evidence, pair: Pair, assessed: Collection[Assessment]
) -> schema.Platform:
    summary, tokens, intake, classes = pair.platform, pair.tokens, evidence.intake, pair.classes
    notices = [
        *suspicions.about_scores(summary, classes, intake),
        *(suspicions.about_intake(intake, summary) if intake else ()),
        *assumptions.notices(summary, classes),
        *evidence.notices,
        *(notice for each in assessed for notice in each.notices),
    ]
    by_class = [attribution.class_attribution(each, pair.is_reference) for each in tokens or ()]
    return schema.Platform(
        name=name,
        fingerprint=evidence.fingerprint,
        performance=performance(summary, classes, pair.z),
        attribution=by_class or None,
        intake=intake,
        sampling=assumptions.sampling(summary),
        warnings=[notice.about(name) for notice in notices],
        rows=evidence.rows,
        **{key: value for each in assessed for key, value in each.own.items()},
    )
