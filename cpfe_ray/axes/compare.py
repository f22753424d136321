"""From the platforms' summaries to a report. The job and the library both end here."""

import contextlib
import platform as host
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from importlib import metadata

from cpfe_ray import __version__
from cpfe_ray.axes import attribution, calibration, cautions, discrimination, equity, significance
from cpfe_ray.axes.verdict import Pair, estimate
from cpfe_ray.config import Settings
from cpfe_ray.report import schema
from cpfe_ray.report.findings import findings
from cpfe_ray.stats.intervals import critical_value
from cpfe_ray.stats.summary import Summary
from cpfe_ray.stats.tokens import ClassTokens

_PACKAGES = ("numpy", "scipy", "numba", "pyarrow", "ray", "torch", "transformers")


@dataclass(frozen=True)
class Evidence:
    summary: Summary
    fingerprint: str
    tokens: Sequence[ClassTokens] | None = None
    intake: schema.Intake | None = None
    warnings: Sequence[schema.Caution] = ()


def compare(
    platforms: Mapping[str, Evidence],
    reference: str,
    classes: Sequence[str],
    settings: Settings,
    failed: Sequence[schema.FailedPlatform] = (),
) -> schema.Document:
    results = [_platform(reference, platforms[reference], classes, settings, None)]
    for name, evidence in platforms.items():
        if name != reference:
            pair = Pair(
                evidence.summary,
                platforms[reference].summary,
                classes,
                settings,
                len(platforms) - 1,
            )
            comparison = _comparison(pair, evidence.tokens)
            results.append(_platform(name, evidence, classes, settings, comparison))
    document = schema.Document(
        reference=reference,
        classes=list(classes),
        settings=settings.model_dump(),
        platforms=results,
        failed=list(failed),
        provenance=schema.Provenance(versions=_versions()),
    )
    document.findings = findings(document)
    return document


def _comparison(pair: Pair, tokens: Sequence[ClassTokens] | None) -> schema.Comparison:
    test = significance.measure(pair)
    joint_gaps = equity.gaps(pair, pair.joint_z)
    axes = {
        "discrimination": discrimination.verdict(pair),
        "calibration": calibration.verdict(pair),
        "significance": significance.verdict(pair, test),
        "equity": equity.verdict(pair, joint_gaps),
        "attribution": attribution.verdict(pair, tokens),
    }
    gating = [axes[axis] for axis in schema.GATING_AXES]
    return schema.Comparison(
        delta_auc_pct=discrimination.delta_auc_pct(pair),
        f1_drop=discrimination.f1_drop(pair),
        significance=test,
        equity=equity.measure(pair),
        large_gaps=discrimination.large_gaps(pair) + equity.large_gaps(pair, joint_gaps),
        axes=axes,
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
    return schema.Platform(
        name=name,
        fingerprint=evidence.fingerprint,
        performance=performance,
        attribution=[attribution.measure(t, comparison is None) for t in tokens]
        if tokens
        else None,
        comparison=comparison,
        intake=intake,
        warnings=[
            *cautions.about_scores(summary, classes, intake),
            *(cautions.about_intake(intake, summary.n) if intake else ()),
            *evidence.warnings,
        ],
    )


@cache
def _versions() -> dict[str, str]:
    versions = {"cpfe_ray": __version__, "python": host.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
