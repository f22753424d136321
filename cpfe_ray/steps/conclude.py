"""Puts the steps' results together as one document."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cpfe_ray.checks.pair import Pair
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.notice import Notice
from cpfe_ray.report.console.progress import Progress
from cpfe_ray.report.document import build_document
from cpfe_ray.result.schema import Document, FailedPlatform, KeptRows, Provenance, Timing
from cpfe_ray.result.versions import versions
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.score import Scored
from cpfe_ray.verdicts.evidence import Evidence


def conclude(
    plan: Plan,
    scored: Scored,
    evidence: Mapping[str, Evidence],
    pairs: Mapping[str, Pair],
    row_files: Mapping[str, int],
    notices: Sequence[Notice],
    timings: Sequence[Timing],
    executor: Executor,
) -> Document:
    """Return the run's report. `row_files` says how many files of rows each platform has."""
    chosen, settings = plan.summarising.baseline, plan.summarising.settings
    provenance = Provenance(
        versions=versions(),
        config=plan.shown_config,
        model=scored.model,
        stages=[*executor.timings, *timings],
        executor=executor.name,
        baseline_run=chosen.baseline.run_id if chosen else None,
        continues_series=bool(chosen and chosen.continues_series),
    )
    platforms = {
        p.name: replace(
            evidence[p.name], rows=KeptRows(files=row_files.get(p.name, 0), has_ids=p.has_ids)
        )
        for p in scored.roster.platforms
    }
    failed = [
        FailedPlatform(name=each.name, cause=each.stored, doubts=list(each.doubts))
        for each in scored.roster.failures
    ]
    names = {*platforms, *(each.name for each in failed)}
    absent = chosen.baseline.notices(names, settings.as_given) if chosen else []
    with Progress("Compare", "platforms") as progress:
        document = build_document(
            platforms, pairs, provenance, failed, [*notices, *absent], plan.name
        )
        progress.advance(len(platforms) - 1)
    document.provenance.stages.append(progress.record())
    return document
