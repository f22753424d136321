"""The steps' results as one document, and the exit code that it earns."""

from collections.abc import Sequence
from dataclasses import replace

from cpfe_ray.axes.compare import compare
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.errors import ExitCode
from cpfe_ray.report.console.progress import Progress
from cpfe_ray.result.schema import Document, FailedPlatform, KeptRows, Provenance
from cpfe_ray.result.versions import versions
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.read import Read
from cpfe_ray.steps.save_rows import Kept
from cpfe_ray.steps.score import Scored
from cpfe_ray.steps.summarise import Summarised

_GATED_BY = {"never": (), "fail": ("fail",), "inconclusive": ("fail", "inconclusive")}


def conclude(
    plan: Plan, read: Read, scored: Scored, summarised: Summarised, kept: Kept, executor: Executor
) -> Document:
    baseline = plan.comparing.baseline if plan.comparing else None
    provenance = Provenance(
        versions=versions(),
        config=plan.shown_config,
        model=scored.model,
        stages=[
            *executor.timings,
            read.timing,
            *scored.timings,
            *summarised.timings,
            *kept.timings,
        ],
        executor=executor.name,
        baseline_run=baseline.run_id if baseline else None,
        continues_series=bool(plan.comparing and plan.comparing.continues_series),
    )
    evidence = {
        p.name: replace(
            summarised.evidence[p.name],
            rows=KeptRows(files=kept.files.get(p.name, 0), has_ids=p.has_ids),
        )
        for p in scored.roster.platforms
    }
    failures, settings = scored.roster.failures, plan.statistics.settings
    named = {*evidence, *(failure.name for failure in failures)}
    absent = baseline.notices(named, settings.as_given) if baseline else []
    with Progress("Compare", "platforms") as progress:
        document = compare(
            evidence,
            plan.inputs.reference,
            plan.inputs.rules.classes,
            settings,
            provenance,
            [FailedPlatform(name=f.name, cause=f.stored, doubts=list(f.doubts)) for f in failures],
            [*read.notices, *scored.notices, *absent],
            plan.name,
        )
        progress.advance(len(evidence) - 1)
    document.provenance.stages.append(progress.record())
    return document


def exit_code(document: Document | None, failures: Sequence[Failure], fail_on: str) -> ExitCode:
    if failures:
        return ExitCode.INCOMPLETE
    gated = document and set(document.statuses) & set(_GATED_BY[fail_on])
    return ExitCode.GATED if gated else ExitCode.OK
