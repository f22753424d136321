"""One run of the job. docs/development.md walks through it."""

from typing import Any

from cpfe_ray.cluster.choice import open_executor
from cpfe_ray.cluster.executor import Executor
from cpfe_ray.config import Cluster, JobConfig
from cpfe_ray.errors import ExitCode, Lost
from cpfe_ray.report import terminal
from cpfe_ray.report.publish import publish
from cpfe_ray.result.schema import Document
from cpfe_ray.steps.conclude import conclude, exit_code
from cpfe_ray.steps.dry_run import dry_run
from cpfe_ray.steps.keep import Kept, keep, new_run
from cpfe_ray.steps.plan import Plan, make_plan
from cpfe_ray.steps.read import read
from cpfe_ray.steps.score import score
from cpfe_ray.steps.summarise import summarise
from cpfe_ray.storage.location import Location

_RESTARTS = 2


def run(config: JobConfig, model: Any = None) -> ExitCode:
    """`model` stands in for the configured one. Raises where there is no report."""
    plan = make_plan(config, model)
    if config.dry_run:
        return dry_run(plan.inputs)
    with new_run(plan.output) as folder:
        document, kept = evaluate(plan, config.cluster, folder)
        publish(document, folder, kept.checksums, kept.examples)
    terminal.show_report(document, str(folder))
    return exit_code(document, config.fail_on)


def evaluate(plan: Plan, cluster: Cluster, folder: Location) -> tuple[Document, Kept]:
    with open_executor(cluster, plan.demand) as executor:
        terminal.show_executor(executor.name)
        for _ in range(_RESTARTS):
            try:
                return _steps(plan, executor, folder)
            except Lost as lost:  # as when the cache is pruned
                terminal.say(f"{lost} Starting again, from what the cache still has.")
        return _steps(plan, executor, folder)


def _steps(plan: Plan, executor: Executor, folder: Location) -> tuple[Document, Kept]:
    rows = read(plan.inputs, executor)
    outputs = plan.outputs and plan.outputs.staged_in(executor.staging)
    scored = score(rows.roster, plan.model, outputs, executor)  # tokenise, score, store
    platforms = scored.roster.platforms
    summarised = summarise(platforms, outputs, plan.statistics, executor)
    kept = keep(platforms, outputs, plan.keeping, folder, executor)
    return conclude(plan, rows, scored, summarised, kept, executor), kept  # compare
