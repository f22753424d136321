"""One run of the job: check, ingest, score, summarise, compare, publish."""

from cpfe_ray.axes.compare import compare
from cpfe_ray.cluster.pipeline import open_pipeline
from cpfe_ray.config import JobConfig
from cpfe_ray.data.ingest import ingest
from cpfe_ray.data.staging import StagedPlatform
from cpfe_ray.errors import ExitCode, InputError, listed
from cpfe_ray.oversights import oversights
from cpfe_ray.plan import Plan, make_plan, sort_out
from cpfe_ray.redaction import redact, redact_values
from cpfe_ray.report import terminal
from cpfe_ray.report.progress import Progress
from cpfe_ray.report.publish import publish
from cpfe_ray.result.schema import FailedPlatform

_GATES = {"never": (), "fail": ("fail",), "inconclusive": ("fail", "inconclusive")}


def run(config: JobConfig) -> ExitCode:
    """Raises InputError or JobError where there is no report."""
    plan = make_plan(config)
    if config.dry_run:
        return _dry_run(plan)
    with open_pipeline(config, plan) as pipeline:
        pipeline.ingest()
        pipeline.score()
        evidence = pipeline.summarise()
    failed = [FailedPlatform(name=f.name, cause=redact(str(f))) for f in pipeline.failures]
    with Progress("Compare", "platforms") as comparing:
        document = compare(evidence, plan.reference, plan.rules.classes, config.settings, failed)
        comparing.advance(len(evidence) - 1)
    document.warnings = pipeline.warnings
    document.provenance.config = redact_values(config.model_dump(mode="json"))
    document.provenance.model = pipeline.model
    document.provenance.stages = [*pipeline.stages, comparing.record()]
    terminal.show_report(document, str(publish(document, plan.output)))
    if failed:
        return ExitCode.INCOMPLETE
    gated = any(comparison.status in _GATES[config.fail_on] for _, comparison in document.compared)
    return ExitCode.GATED if gated else ExitCode.OK


def _dry_run(plan: Plan) -> ExitCode:
    results = [result for source in plan.sources for result in ingest(source, plan.rules, None)]
    readable = [result for result in results if isinstance(result, StagedPlatform)]
    if readable:
        terminal.show_table(
            ["platform", "read", "evaluated", "left out", "columns", "classes"],
            (_account(platform, plan) for platform in readable),
        )
    for platform in readable:
        for warning in platform.warnings.values():
            terminal.say(f"warning: {platform.name}: {warning}", "yellow", stderr=False)
    for caution in oversights(plan, readable):
        terminal.say(f"warning: {caution.message}", "yellow", stderr=False)
    _, failures = sort_out(plan, results)
    if failures:
        raise InputError(*map(str, failures))
    terminal.say("Dry run: no problem found in reading, and no report written.", stderr=False)
    return ExitCode.OK


def _account(platform: StagedPlatform, plan: Plan) -> list[str]:
    sizes = zip(plan.rules.classes, platform.class_sizes, strict=True)
    return [
        platform.name + (" (reference)" if platform.name == plan.reference else ""),
        f"{platform.rows_read:,}",
        f"{platform.rows:,}",
        listed(f"{rows:,} {reason}" for reason, rows in platform.left_out.items()) or "0",
        listed(platform.columns),
        listed((f"{name} {size:,}" for name, size in sizes), 100),
    ]
