"""One run of the job. docs/development.md walks through it."""

from cpfe_ray.cluster.choice import open_executor
from cpfe_ray.config import JobConfig
from cpfe_ray.errors import ExitCode
from cpfe_ray.model.protocol import Model
from cpfe_ray.report import terminal
from cpfe_ray.report.publish import publish
from cpfe_ray.steps.conclude import conclude, exit_code
from cpfe_ray.steps.dry_run import dry_run
from cpfe_ray.steps.keep import keep, new_run
from cpfe_ray.steps.plan import make_plan
from cpfe_ray.steps.read import read
from cpfe_ray.steps.score import score
from cpfe_ray.steps.summarise import summarise


def run(config: JobConfig, model: Model | None = None) -> ExitCode:
    """`model` stands in for the configured one. Raises where there is no report."""
    plan = make_plan(config, model)
    if config.dry_run:
        return dry_run(plan.inputs)
    with new_run(plan.output) as folder, open_executor(config.cluster, plan.demand) as executor:
        terminal.show_executor(executor.name)
        rows = read(plan.inputs, executor)
        scored = score(rows.roster, plan.model, plan.outputs, executor)  # tokenise, score, store
        platforms = scored.roster.platforms
        summarised = summarise(platforms, plan.outputs, plan.statistics, executor)
        kept = keep(platforms, plan.outputs, plan.keeping, folder, executor)
        document = conclude(plan, rows, scored, summarised, kept, executor)  # compare
        publish(document, folder, kept.checksums, kept.examples)
    terminal.show_report(document, str(folder))
    return exit_code(document, config.fail_on)
