"""Puts the steps' results together as one document."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.judge.evidence import Evidence
from cpfe_ray.judge.monitored import Monitored
from cpfe_ray.judge.pair import Pair
from cpfe_ray.notice import Notice
from cpfe_ray.progress import Progress, Timing
from cpfe_ray.report.document import build_document
from cpfe_ray.report.wording.drift import rows_to_label
from cpfe_ray.runs.schema import Document, FailedPlatform, KeptRows, Provenance
from cpfe_ray.runs.versions import versions
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.score import Scored


def conclude(
    plan: Plan,
    scored: Scored,
    evidence: Mapping[str, Evidence],
    monitored: Mapping[str, Monitored],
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
        for p in scored.roster.labelled
    }
    failed = [
        FailedPlatform(name=each.name, cause=each.stored, doubts=list(each.doubts))
        for each in scored.roster.failures
    ]
    names = {*platforms, *monitored, *(each.name for each in failed)}
    absent = chosen.baseline.notices(names, settings.as_given) if chosen else []
    with Progress("Compare", "platforms") as progress:
        document = build_document(
            platforms,
            pairs,
            provenance,
            failed,
            [*notices, *absent],
            plan.name,
            monitored,
            plan.has_default_gates,
        )
        progress.advance(len(platforms) + len(monitored) - 1)
    drifted = (monitored[p.name] for p in document.monitored if p.drift.status == "fail")
    rows = sum(rows_to_label(each.survey.traffic) for each in drifted)
    if rows and plan.command and not plan.drawing:
        document.draw_command = f"{plan.command} to_label={rows}"
    document.provenance.stages.append(progress.record())
    return document
