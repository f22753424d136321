"""One run of the job: its steps in order. docs/development.md walks through them."""

from dataclasses import dataclass
from typing import Any

from cpfe_ray import console
from cpfe_ray.cluster.choice import open_executor
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.config import JobConfig
from cpfe_ray.data.failure import Failure
from cpfe_ray.errors import ExitCode, LostWork, listed
from cpfe_ray.judge.evidence import Evidence, with_input_notices
from cpfe_ray.labelling.strata import moved_rows_notices
from cpfe_ray.progress import Progress
from cpfe_ray.report.terminal import show_report
from cpfe_ray.runs.baseline.run import accepting
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.provenance import Provenance
from cpfe_ray.runs.series import SERIES_FILE
from cpfe_ray.runs.traffic import TRAFFIC_FILE
from cpfe_ray.steps.check_decisions import check_decisions
from cpfe_ray.steps.conclude import conclude, traffic_file
from cpfe_ray.steps.draw import draw, draw_command
from cpfe_ray.steps.dry_run import dry_run
from cpfe_ray.steps.plan import NO_SWEEP, Plan, Sweep, make_plan
from cpfe_ray.steps.publish import publish
from cpfe_ray.steps.read import SoFar, read
from cpfe_ray.steps.save_rows import Saved, save_rows
from cpfe_ray.steps.score import loading_early, score
from cpfe_ray.steps.stratify import stratify
from cpfe_ray.steps.summarise import summarise
from cpfe_ray.steps.survey import survey
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.runs import new_run, write_file
from cpfe_ray.storage.unfinished import mark_unfinished

_RESTARTS = 2
_GATED_BY = {"never": (), "fail": ("fail",), "inconclusive": ("fail", "inconclusive")}


@dataclass(frozen=True)
class Outcome:
    """What the steps of a run produced, before its report is published."""

    document: Document | None  # None where the run could only draw rows to label
    saved: Saved
    failures: list[Failure]
    to_label: str = ""  # what to tell the user about the rows to label


def run(
    config: JobConfig, model: Any = None, sweep: Sweep = NO_SWEEP, command: str | None = None
) -> ExitCode:
    """Run one audit as the command does, publish its report, and return the exit code.

    `model` takes the place of the configured one. If no report can be written, this raises.
    `command` is the one that started the run, for advice that involves running it again.
    """
    plan = make_plan(config, model, sweep=sweep, command=command)
    if config.dry_run:
        return dry_run(plan.inputs)
    with new_run(plan.output) as folder:
        outcome = evaluate(plan, folder)
        if outcome.document:
            publish(outcome.document, folder, outcome.saved.checksums, outcome.saved.examples)
    if outcome.document:
        show_report(outcome.document, str(folder))
    console.show_to_label(outcome.to_label)
    code = _exit_code(outcome, plan)
    if code == ExitCode.GATED:
        console.say(f"fail_on={config.fail_on} is met, so the exit code is {code}.")
        if outcome.document and _lacks_only_labels(outcome.document):
            console.say(
                "Gates that need labels are inconclusive without them: see 'gates=[drift]'."
            )
    return code


def evaluate(plan: Plan, folder: Location) -> Outcome:
    """Run the steps on the chosen executor, starting again if a file that they wrote is lost.

    `folder` is the run's folder.
    """
    with open_executor(plan.config.cluster, plan.demand) as executor:
        console.show_executor(executor.name)
        for _ in range(_RESTARTS):
            try:
                return _steps(plan, executor, folder)
            except LostWork as lost:  # as when the cache is pruned
                console.say(f"{lost} Starting again, from what the cache still has.")
        return _steps(plan, executor, folder)


def _steps(plan: Plan, executor: Executor, folder: Location) -> Outcome:
    with loading_early(plan, executor):
        run = read(plan.inputs, executor)
        if plan.baseline:
            plan.baseline.require_shared_platform([each.name for each in run.roster.platforms])
        run = score(run, plan, executor)
    run = run.with_roster(run.roster.updated(check_decisions(run, plan, executor)))

    strata, unready = stratify(run, plan, executor)
    if plan.config.to_label and not run.roster.survives(unready):
        console.show_notices([*run.notices, *(n for p in run.roster.platforms for n in p.warnings)])
        console.say(f"No report yet, for want of labels on {listed(f.name for f in unready)}.")
        to_label = draw(strata, None, plan, folder, executor)
        return Outcome(None, Saved(), run.roster.failures, to_label)
    verified = (each.platform.with_notices(moved_rows_notices(each)) for each in strata)
    run = run.with_roster(run.roster.without(unready).updated(verified))

    evidence = survey(run, plan, executor)
    evidence |= summarise(run, evidence, plan, executor)
    evidence = with_input_notices(
        evidence, plan.rules.reference, plan.rules.classes, plan.rules.settings
    )
    refusals = (each.refusal(evidence[each.name].notices) for each in run.roster.platforms)
    run = run.with_roster(run.roster.without(filter(None, refusals)))
    evidence = {each.name: evidence[each.name] for each in run.roster.platforms}

    document = _conclude(run, evidence, plan, executor)
    document.accept_command = _accept_command(document, plan, folder)
    mark_unfinished(folder)
    saved = save_rows(run, evidence, document, plan, folder, executor)
    saved.checksums[TRAFFIC_FILE] = write_file(folder, TRAFFIC_FILE, traffic_file(evidence))
    if series := plan.baseline and plan.baseline.series:
        saved.checksums[SERIES_FILE] = write_file(folder, SERIES_FILE, series.to_file())
    to_label = draw(strata, document, plan, folder, executor) if plan.config.to_label else ""
    return Outcome(document, saved, run.roster.failures, to_label)


def _conclude(
    run: SoFar, evidence: dict[str, Evidence], plan: Plan, executor: Executor
) -> Document:
    provenance = Provenance(
        config=plan.shown_config,
        model=run.model,
        stages=[*executor.timings, *run.timings],
        executor=executor.name,
    )
    with Progress("Compare", "platforms") as progress:
        how = plan.rules, provenance, plan.config.name, plan.baseline
        document = conclude(evidence, *how, run.notices, run.roster.failures)
        progress.advance(len(evidence) - 1)
    provenance.stages.append(progress.record())
    document.draw_command = None if plan.config.to_label else draw_command(document, plan.command)
    return document


def _accept_command(document: Document, plan: Plan, folder: Location) -> str | None:
    """Return the command that accepts what would keep later runs failing, if anything would."""
    provenance, name = document.provenance, document.settings["baseline"]
    is_failing = provenance.continues_series and (document.open_failures or document.new_failures)
    is_worse = any(map(document.is_worse, document.platforms)) and not provenance.accepts_series
    is_stored = plan.shown_config["output"] is not None
    return accepting(plan.command, name, folder) if is_stored and (is_failing or is_worse) else None


def _lacks_only_labels(document: Document) -> bool:
    is_failing = document.open_failures or any(p.status == "fail" for p in document.all_platforms)
    return bool(document.monitored) and document.gates != ["drift"] and not is_failing


def _exit_code(outcome: Outcome, plan: Plan) -> ExitCode:
    if outcome.failures:
        return ExitCode.INCOMPLETE
    report = outcome.document
    statuses = {platform.status for platform in (report.all_platforms if report else ())}
    if report.open_failures if report else plan.rules.failures:  # even of a platform that is absent
        statuses.add("fail")
    return ExitCode.OK if statuses.isdisjoint(_GATED_BY[plan.config.fail_on]) else ExitCode.GATED
