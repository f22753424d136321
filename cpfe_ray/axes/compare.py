"""From the platforms' summaries to a report. The job and the library both end here."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from cpfe_ray import axes
from cpfe_ray.axes import attribution, calibration, discrimination, suspicions
from cpfe_ray.axes.findings import findings
from cpfe_ray.axes.verdict import Pair, estimate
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
    results = [_platform(reference, platforms[reference], classes, settings, None)]
    n_checks = sum(len(axis.checks(classes, settings)) for axis in axes.AXES)
    for name, evidence in platforms.items():
        if name != reference:
            sides = evidence.summary, platforms[reference].summary
            pair = Pair(*sides, classes, settings, len(platforms) - 1, n_checks, evidence.tokens)
            results.append(_platform(name, evidence, classes, settings, _comparison(pair)))
    document = schema.Document(
        reference=reference,
        classes=list(classes),
        settings=settings.model_dump(),
        platforms=results,
        failed=list(failed),
        warnings=list(notices),
        provenance=provenance,
    )
    document.findings = findings(document)
    return document


def _comparison(pair: Pair) -> schema.Comparison:
    assessed = {axis.name: axis.assess(pair) for axis in axes.AXES}
    verdicts = {name: each.verdict for name, each in assessed.items()}
    gating = axes.gating(verdicts)
    return schema.Comparison(
        **{key: value for each in assessed.values() for key, value in each.measurements.items()},
        large_gaps=[gap for each in assessed.values() for gap in each.large_gaps],
        axes=verdicts,
        ready=all(verdict.passed is not False for verdict in gating),
        status=min((verdict.status for verdict in gating), key=schema.WORST_FIRST.index),
    )


def _platform(
    name: str,
    evidence: Evidence,
    classes: Sequence[str],
    settings: Settings,
    comparison: schema.Comparison | None,
) -> schema.Platform:
    summary, tokens, intake = evidence.summary, evidence.tokens, evidence.intake
    z, ranked = critical_value(settings.alpha), summary.aucs.classes
    performance = schema.Performance(
        n=summary.n,
        accuracy=summary.confusion.trace() / summary.n,
        macro_auc=discrimination.macro_auc(summary, classes, z),
        macro_auc_se=summary.aucs.error(ranked) if len(ranked) else None,
        macro_f1=discrimination.macro_f1(summary, z),
        ece=estimate(summary.bins.interval(z), summary.n),
        class_auc=discrimination.class_aucs(summary, z),
        class_f1=discrimination.class_f1s(summary, z),
        confusion=summary.confusion.tolist(),
        reliability=calibration.reliability(summary.bins),
        recalibration=schema.Recalibration(**asdict(summary.recalibration)),
        slices=[schema.Slice(**asdict(each)) for each in summary.slices],
    )
    notices = [
        *suspicions.about_scores(summary, classes, intake),
        *(suspicions.about_intake(intake, summary.n) if intake else ()),
        *evidence.notices,
    ]
    by_class = [attribution.class_attribution(each, comparison is None) for each in tokens or ()]
    return schema.Platform(
        name=name,
        fingerprint=evidence.fingerprint,
        performance=performance,
        attribution=by_class or None,
        comparison=comparison,
        intake=intake,
        warnings=[notice.about(name) for notice in notices],
    )
