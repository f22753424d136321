"""The steps' results as one document, and the exit code that it earns."""

from collections.abc import Sequence

from cpfe_ray.axes.compare import compare
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.errors import ExitCode
from cpfe_ray.report.progress import Progress
from cpfe_ray.result.schema import Document, FailedPlatform, Provenance
from cpfe_ray.result.versions import versions
from cpfe_ray.steps.keep import Kept
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.read import Read
from cpfe_ray.steps.score import Scored
from cpfe_ray.steps.summarise import Summarised

_GATED_BY = {"never": (), "fail": ("fail",), "inconclusive": ("fail", "inconclusive")}


def conclude(
    plan: Plan, read: Read, scored: Scored, summarised: Summarised, kept: Kept, executor: Executor
) -> Document:
    provenance = Provenance(
        versions=versions(),
        config=plan.shown_config,
        model=scored.model,
        stages=[*executor.timings, read.timing, *scored.timings, summarised.timing, *kept.timings],
        executor=executor.name,
        former_fingerprint=summarised.former_fingerprint,
    )
    with Progress("Compare", "platforms") as progress:
        document = compare(
            summarised.evidence,
            plan.inputs.reference,
            plan.inputs.rules.classes,
            plan.statistics.settings,
            provenance,
            [FailedPlatform(name=f.name, cause=f.stored) for f in scored.roster.failures],
            [*read.notices, *scored.notices],
        )
        progress.advance(len(summarised.evidence) - 1)
    document.provenance.stages.append(progress.record())
    return document


def exit_code(document: Document | None, failures: Sequence[Failure], fail_on: str) -> ExitCode:
    if failures:
        return ExitCode.INCOMPLETE
    compared = document.compared if document else []
    gated = any(comparison.status in _GATED_BY[fail_on] for _, comparison in compared)
    return ExitCode.GATED if gated else ExitCode.OK
