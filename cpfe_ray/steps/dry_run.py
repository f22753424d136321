"""Reads and checks every row, with neither Ray nor the model, and says what it found."""

from cpfe_ray.cluster.in_process import InProcess
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.validate.across_platforms import oversights, sharing_rows
from cpfe_ray.errors import ExitCode, InputError, listed
from cpfe_ray.notice import Notice
from cpfe_ray.report.console import terminal
from cpfe_ray.steps.join import strangers
from cpfe_ray.steps.read import Inputs, read_all, sort_out
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.scratch import scratch


def dry_run(inputs: Inputs) -> ExitCode:
    with scratch() as folder:
        results, _ = read_all(inputs, InProcess(Location.parse(folder)))
    readable = [result for result in results if isinstance(result, PlatformRows)]
    has_unlabelled = any(platform.tally.unlabelled for platform in readable)
    if readable:
        terminal.show_table(
            [
                "platform",
                "read",
                "evaluated",
                *["unlabelled"] * has_unlabelled,
                "left out",
                "columns",
                "classes",
            ],
            (_account(platform, inputs, has_unlabelled) for platform in readable),
        )
    sharing = {platform.name: platform for platform in sharing_rows(readable, inputs.reference)}
    terminal.show_notices(n for p in readable for n in sharing.get(p.name, p).warnings)
    terminal.show_notices(oversights(readable))
    terminal.show_notices(strangers(inputs.labels, [*(r.name for r in results), *inputs.skipped]))
    terminal.show_notices(
        Notice(
            kind="skipped", platform=name, message="A dry run starts no Ray, so it skips a dataset."
        )
        for name in inputs.skipped
    )
    if inputs.skipped:  # which may hold the reference, or a slice's column
        failures = [result for result in results if isinstance(result, Failure)]
    else:
        failures = sort_out(inputs, results).failures
    if failures:
        raise InputError(*map(str, failures))
    terminal.say("Dry run: no problem found in reading, and no report written.", stderr=False)
    return ExitCode.OK


def _account(platform: PlatformRows, inputs: Inputs, has_unlabelled: bool) -> list[str]:
    tally, classes = platform.tally, inputs.rules.classes
    return [
        platform.name + (" (reference)" if platform.name == inputs.reference else ""),
        f"{tally.rows_read:,}",
        f"{tally.rows:,}",
        *[f"{tally.unlabelled:,}"] * has_unlabelled,
        listed(f"{rows:,} {reason}" for reason, rows in tally.left_out.items()) or "0",
        listed(platform.form.columns),
        listed((f"{name} {tally.class_sizes[i]:,}" for i, name in enumerate(classes)), 100),
    ]
