"""One run of the job: its steps in order. docs/reference/development.md walks through them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cpfe_ray import console
from cpfe_ray.cluster.choice import open_executor
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.config import JobConfig
from cpfe_ray.data.failure import Failure
from cpfe_ray.errors import ExitCode, InputError, LostWork, listed, worst
from cpfe_ray.judge.evidence import Evidence, with_input_notices
from cpfe_ray.labelling.strata import moved_rows_notices
from cpfe_ray.progress import Progress
from cpfe_ray.report.overview import Finished
from cpfe_ray.report.terminal import show_report
from cpfe_ray.runs.baseline.run import accepting
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.provenance import Provenance
from cpfe_ray.runs.series import SERIES_FILE
from cpfe_ray.runs.traffic import TRAFFIC_FILE
from cpfe_ray.steps.check_decisions import check_decisions
from cpfe_ray.steps.conclude import conclude, traffic_file
from cpfe_ray.steps.draw import draw, draw_command, stratify
from cpfe_ray.steps.dry_run import dry_run
from cpfe_ray.steps.plan import NO_SWEEP, Plan, Sweep, make_plans
from cpfe_ray.steps.publish import publish
from cpfe_ray.steps.read import SoFar, read
from cpfe_ray.steps.save_rows import Saved, save_rows
from cpfe_ray.steps.score import loading_early, score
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
    config: JobConfig,
    model: Any = None,
    sweep: Sweep = NO_SWEEP,
    command: str | None = None,
    finished: list[Finished] | None = None,
) -> ExitCode:
    """Run an audit, or one for each head, as the command does, and return the worst exit code.

    `model` takes the place of the configured one. If no report can be written, this raises.
    `command` is the one that started the run, for advice that involves running it again. Each run
    is added to `finished`.
    """
    plans, codes = make_plans(config, model, sweep=sweep, command=command), []
    if config.dry_run:
        return max(dry_run(plan.inputs) for plan in plans.values())
    shown: set[str] = set()
    with executor_of(plans) as executor:
        for head, plan in each_head(plans):
            done = Finished(head or "", plan.output)
            (finished if finished is not None else []).append(done)
            try:
                codes.append(_run_one(plan, executor, done))
            except InputError as error:
                if head is None:
                    raise
                for problem in (str(each) for each in error.args if str(each) not in shown):
                    console.show_error(problem)
                    shown.add(problem)
                codes.append(ExitCode.BAD_INPUT)
    return worst(codes)


@contextmanager
def executor_of(plans: Mapping[str | None, Plan]) -> Iterator[Executor]:
    """Yield one executor for all the heads, in whose staging folder they share any scores."""
    first = next(iter(plans.values()))
    with open_executor(first.config.cluster, first.demand) as executor:
        console.say(f"Running {console.PLACES[executor.name]}.")
        yield executor


def each_head(plans: Mapping[str | None, Plan]) -> Iterator[tuple[str | None, Plan]]:
    """Yield each head with its plan, and announce it. Only the first shows its stages."""
    for at, (head, plan) in enumerate(plans.items()):
        if head is not None:
            console.say(f"Head {at + 1} of {len(plans)}: {head}")
        console.activity.is_brief = at > 0
        yield head, plan


def _run_one(plan: Plan, executor: Executor, done: Finished) -> ExitCode:
    with new_run(plan.output) as folder:
        outcome = evaluate(plan, executor, folder)
        if document := outcome.document:
            publish(document, folder, outcome.saved.checksums, outcome.saved.examples)
            done.record(document, folder)
    if document and not done.name:
        show_report(document, str(folder))
    console.show_to_label(outcome.to_label)
    code = _exit_code(outcome, plan)
    if code == ExitCode.GATED:
        console.say(f"fail_on={plan.config.fail_on} is met, so the exit code is {code}.")
        if document and _lacks_only_labels(document):
            console.say(
                "Gates that need labels are inconclusive without them: see 'gates=[drift]'."
            )
    return code


def evaluate(plan: Plan, executor: Executor, folder: Location) -> Outcome:
    """Run the steps, starting again if a file that they wrote is lost. `folder` is the run's."""
    restarts = 0
    while True:
        try:
            with executor.ending_tasks():  # or a task could write rows after the run's clean-up
                return _steps(plan, executor, folder)
        except LostWork as lost:  # as when the cache is pruned
            if (restarts := restarts + 1) > _RESTARTS:
                raise
            console.say(f"{lost} Starting again, from what the cache still has.")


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

    evidence = summarise(run, survey(run, plan, executor), plan, executor)
    evidence = with_input_notices(evidence, plan.rules)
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
    stages, shown = [*executor.timings, *run.timings], plan.shown_config
    provenance = Provenance(config=shown, model=run.model, stages=stages, executor=executor.name)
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
