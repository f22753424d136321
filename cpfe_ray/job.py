"""One run of the job. docs/development.md walks through it."""

from dataclasses import dataclass, replace
from typing import Any

from cpfe_ray.axes.compare import examined
from cpfe_ray.cluster.choice import open_executor
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.config import Cluster, JobConfig
from cpfe_ray.data.failure import Failure
from cpfe_ray.errors import ExitCode, Lost, listed
from cpfe_ray.report.console import terminal
from cpfe_ray.report.publish import publish
from cpfe_ray.result.schema import Document
from cpfe_ray.steps.check_decisions import checked_decisions
from cpfe_ray.steps.conclude import conclude, exit_code
from cpfe_ray.steps.draw import draw
from cpfe_ray.steps.dry_run import dry_run
from cpfe_ray.steps.plan import NO_SWEEP, Plan, Sweep, make_plan
from cpfe_ray.steps.read import Read, read
from cpfe_ray.steps.save_rows import Kept, keep
from cpfe_ray.steps.score import Scored, score
from cpfe_ray.steps.stratify import stratify, unverified
from cpfe_ray.steps.summarise import summarise
from cpfe_ray.steps.versus import versus
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.remains import mark_unfinished
from cpfe_ray.storage.runs import new_run

_RESTARTS = 2


@dataclass(frozen=True)
class Outcome:
    document: Document | None  # None where the run could only draw rows to label
    kept: Kept
    failures: list[Failure]
    to_label: str = ""  # what to tell the user about such rows


def run(config: JobConfig, model: Any = None, sweep: Sweep = NO_SWEEP) -> ExitCode:
    """`model` stands in for the configured one. Raises where nothing is written."""
    plan = make_plan(config, model, sweep=sweep)
    if config.dry_run:
        return dry_run(plan.inputs)
    with new_run(plan.output) as folder:
        outcome = evaluate(plan, config.cluster, folder)
        if outcome.document:
            publish(outcome.document, folder, outcome.kept.checksums, outcome.kept.examples)
    if outcome.document:
        terminal.show_report(outcome.document, str(folder))
    terminal.show_to_label(outcome.to_label)
    code = exit_code(outcome.document, outcome.failures, config.fail_on)
    if code == ExitCode.GATED:
        terminal.say(f"fail_on={config.fail_on} is met, so the exit code is {code}.")
        if outcome.document and any(
            p.versus and p.versus.status == "fail" for p in outcome.document.platforms
        ):
            terminal.say(f"To accept the regression, run once with baseline={folder}")
    return code


def evaluate(plan: Plan, cluster: Cluster, folder: Location) -> Outcome:
    with open_executor(cluster, plan.demand) as executor:
        terminal.show_executor(executor.name)
        for _ in range(_RESTARTS):
            try:
                return _steps(plan, executor, folder)
            except Lost as lost:  # as when the cache is pruned
                terminal.say(f"{lost} Starting again, from what the cache still has.")
        return _steps(plan, executor, folder)


def _steps(plan: Plan, executor: Executor, folder: Location) -> Outcome:
    rows = read(plan.inputs, executor)
    if plan.comparing:
        plan.comparing.baseline.check_shares(each.name for each in rows.roster.platforms)
    outputs = plan.outputs and plan.outputs.staged_in(executor.staging)
    scored = score(rows.roster, plan.model, outputs, executor)  # tokenise, score, store
    classes, reference = plan.inputs.rules.classes, plan.inputs.reference
    checked = checked_decisions(scored.roster.platforms, plan.model, outputs, classes, executor)
    scored = scored.narrowed(scored.roster.updated(checked))
    strata, unready = stratify(scored.roster.platforms, outputs, classes, executor)
    if plan.drawing and not scored.roster.survives(unready):
        _explain_no_report(rows, scored, unready)
        to_label = draw(strata, {}, plan.drawing, folder, executor)
        return Outcome(None, Kept(), scored.roster.failures, to_label)
    verified = (each.platform.noting(unverified(each)) for each in strata)
    scored = scored.narrowed(scored.roster.without(unready).updated(verified))
    platforms = scored.roster.platforms
    summarised = summarise(platforms, outputs, plan.statistics, executor)
    summarised = versus(platforms, outputs, summarised, plan.comparing, executor)
    evidence = examined(summarised.evidence, reference, classes)
    refused = (f for p in platforms if (f := p.refusal(evidence[p.name].notices)))
    scored = scored.narrowed(scored.roster.without(refused))
    evidence = {each.name: evidence[each.name] for each in scored.roster.platforms}
    mark_unfinished(folder)
    kept = keep(scored.roster.platforms, outputs, evidence, plan.keeping, folder, executor)
    summarised = replace(summarised, evidence=evidence)
    document = conclude(plan, rows, scored, summarised, kept, executor)  # compare
    to_label = draw(strata, evidence, plan.drawing, folder, executor) if plan.drawing else ""
    return Outcome(document, kept, scored.roster.failures, to_label)


def _explain_no_report(rows: Read, scored: Scored, unready: list[Failure]) -> None:
    own = (notice for platform in scored.roster.platforms for notice in platform.warnings)
    terminal.show_notices([*rows.notices, *scored.notices, *own])
    terminal.say(f"No report yet, for want of labels on {listed(each.name for each in unready)}.")
