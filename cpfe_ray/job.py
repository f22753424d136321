"""One run of the job: its steps in order. docs/development.md walks through them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cpfe_ray import console
from cpfe_ray.cluster.choice import open_executor
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.config import Cluster, JobConfig
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.roster import Roster
from cpfe_ray.errors import ExitCode, LostWork, listed, quoted
from cpfe_ray.judge.drift import traffic_file
from cpfe_ray.judge.evidence import Evidence, pairs_of, with_input_notices
from cpfe_ray.judge.monitored import Monitored
from cpfe_ray.labelling.strata import moved_rows_notices
from cpfe_ray.report.terminal import show_report
from cpfe_ray.runs.schema import Document
from cpfe_ray.runs.traffic import TRAFFIC_FILE
from cpfe_ray.steps.check_decisions import check_decisions
from cpfe_ray.steps.conclude import conclude
from cpfe_ray.steps.draw import draw, worth_labelling
from cpfe_ray.steps.dry_run import dry_run
from cpfe_ray.steps.monitor import monitor
from cpfe_ray.steps.plan import NO_SWEEP, Plan, Sweep, make_plan
from cpfe_ray.steps.publish import publish
from cpfe_ray.steps.read import Read, read, stored_bytes
from cpfe_ray.steps.save_rows import Saved, save_rows
from cpfe_ray.steps.score import Scored, loading_early, score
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
    plan = replace(make_plan(config, model, sweep=sweep), command=command)
    if config.dry_run:
        return dry_run(plan.inputs)
    with new_run(plan.output) as folder:
        outcome = evaluate(plan, config.cluster, folder)
        if outcome.document:
            publish(outcome.document, folder, outcome.saved.checksums, outcome.saved.examples)
    if outcome.document:
        show_report(outcome.document, str(folder))
    console.show_to_label(outcome.to_label)
    code = _exit_code(outcome, config.fail_on)
    if code == ExitCode.GATED:
        console.say(f"fail_on={config.fail_on} is met, so the exit code is {code}.")
        if outcome.document:
            _say_how_to_go_on(outcome.document, folder)
    return code


def evaluate(plan: Plan, cluster: Cluster, folder: Location) -> Outcome:
    """Run the steps on the chosen executor, starting again if a file that they wrote is lost.

    `folder` is the run's folder.
    """
    with open_executor(cluster, plan.demand) as executor:
        console.show_executor(executor.name)
        for _ in range(_RESTARTS):
            try:
                return _steps(plan, executor, folder)
            except LostWork as lost:  # as when the cache is pruned
                console.say(f"{lost} Starting again, from what the cache still has.")
        return _steps(plan, executor, folder)


def _steps(plan: Plan, executor: Executor, folder: Location) -> Outcome:
    classes, reference = plan.inputs.rules.classes, plan.inputs.reference
    outputs = plan.outputs and plan.outputs.staged_in(executor.staging)
    with loading_early(plan.model, outputs, stored_bytes(plan.inputs.listings), executor):
        rows = read(plan.inputs, executor)
        if chosen := plan.summarising.baseline:
            chosen.baseline.require_shared_platform([each.name for each in rows.roster.platforms])
        scored = score(rows.roster, plan.model, outputs, executor)
    outputs = scored.outputs
    checked = check_decisions(scored.roster.platforms, plan.model, outputs, classes, executor)
    scored = scored.with_roster(scored.roster.updated(checked))

    strata, unready = stratify(
        scored.roster.platforms, outputs, classes, bool(plan.drawing), executor
    )
    if plan.drawing and not scored.roster.survives(unready):
        _explain_no_report(rows, scored, unready)
        to_label = draw(strata, {}, plan.drawing, folder, executor)
        return Outcome(None, Saved(), scored.roster.failures, to_label)
    verified = (each.platform.with_notices(moved_rows_notices(each)) for each in strata)
    scored = scored.with_roster(scored.roster.without(unready).updated(verified))

    surveys, surveying = survey(scored.roster.platforms, outputs, plan, executor)
    monitored = monitor(scored.roster.monitored, surveys, outputs, chosen, executor)
    evidence, summarising = summarise(scored.roster.labelled, outputs, plan.summarising, executor)
    evidence = with_input_notices(evidence, reference, classes)
    roster = _without_doubtful(scored.roster, {**evidence, **monitored})
    scored = scored.with_roster(roster)
    evidence = {p.name: replace(evidence[p.name], survey=surveys[p.name]) for p in roster.labelled}
    monitored = {p.name: monitored[p.name] for p in roster.monitored}

    mark_unfinished(folder)
    pairs = pairs_of(evidence, reference, classes, plan.summarising.settings, monitored.values())
    saved = save_rows(roster.labelled, outputs, evidence, pairs, plan.saving, folder, executor)
    traffic = traffic_file({p.name: surveys[p.name] for p in roster.platforms})
    saved.checksums[TRAFFIC_FILE] = write_file(folder, TRAFFIC_FILE, traffic)
    notices = [*rows.notices, *scored.notices]
    timings = [rows.timing, *scored.timings, surveying, summarising, *saved.timings]
    document = conclude(
        plan, scored, evidence, monitored, pairs, saved.files, notices, timings, executor
    )
    to_label = ""
    if plan.drawing:
        to_label = draw(worth_labelling(strata, document), pairs, plan.drawing, folder, executor)
    return Outcome(document, saved, roster.failures, to_label)


def _without_doubtful(roster: Roster, found: Mapping[str, Evidence | Monitored]) -> Roster:
    refusals = (each.refusal(found[each.name].notices) for each in roster.platforms)
    return roster.without(filter(None, refusals))


def _say_how_to_go_on(document: Document, folder: Location) -> None:
    """Print how to accept the change that met `fail_on`, or how to gate on drift alone."""
    by_drift = document.drift_decides
    has_happened = {
        "regression": any(p.versus and p.versus.status == "fail" for p in document.platforms),
        "drift": any(document.drifts[name].status == "fail" for name in by_drift),
    }
    if changes := " and the ".join(kind for kind in has_happened if has_happened[kind]):
        name = quoted(document.settings["baseline"], 200)
        console.say(f"To accept the {changes}, run once with name={name} and baseline={folder}")
    elif document.monitored and document.gates != ["drift"] and "fail" not in document.statuses:
        console.say("Gates that need labels are inconclusive without them: see 'gates=[drift]'.")


def _exit_code(outcome: Outcome, fail_on: str) -> ExitCode:
    if outcome.failures:
        return ExitCode.INCOMPLETE
    statuses = outcome.document.statuses if outcome.document else ()
    return ExitCode.GATED if set(statuses) & set(_GATED_BY[fail_on]) else ExitCode.OK


def _explain_no_report(rows: Read, scored: Scored, unready: list[Failure]) -> None:
    own = (notice for platform in scored.roster.platforms for notice in platform.warnings)
    console.show_notices([*rows.notices, *scored.notices, *own])
    console.say(f"No report yet, for want of labels on {listed(each.name for each in unready)}.")
