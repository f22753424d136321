"""Reads and checks every row, with neither Ray nor the model, and says what it found."""

from collections.abc import Sequence

from cpfe_ray import console
from cpfe_ray.cluster.in_process import InProcess
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.roster import sharing_rows, unused_label_keys
from cpfe_ray.errors import ExitCode, InputError, listed
from cpfe_ray.labelling.joining import unknown_platform_notices
from cpfe_ray.notice import Notice
from cpfe_ray.steps.read import Inputs, make_roster, read_all
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.scratch import scratch


def dry_run(inputs: Inputs) -> ExitCode:
    """Read all the inputs in this process, print what was found, and raise if any is unusable."""
    with scratch() as folder:
        # One file at a time, as a dry run may be on a small machine that only submits the job.
        results, _ = read_all(inputs, InProcess(Location.parse(folder), cpus=1))
    readable = [result for result in results if isinstance(result, PlatformRows)]
    if readable:
        _show_table(readable, inputs)
    sharing = {platform.name: platform for platform in sharing_rows(readable, inputs.reference)}
    console.show_notices(n for p in readable for n in sharing.get(p.name, p).warnings)
    console.show_notices(unused_label_keys(readable))
    names = [*(each.name for each in results), *inputs.skipped]
    console.show_notices(unknown_platform_notices(inputs.labels, names))
    skipped = Notice(kind="skipped", message="A dry run starts no Ray, so it skips a dataset.")
    console.show_notices(map(skipped.about, inputs.skipped))
    if inputs.skipped:  # a skipped Dataset may hold the reference, or a slice's column
        failures = [result for result in results if isinstance(result, Failure)]
    else:
        failures = make_roster(inputs, results).failures
    if failures:
        raise InputError(*map(str, failures))
    console.say("Dry run: no problem found in reading, and no report written.", stderr=False)
    return ExitCode.OK


def _show_table(platforms: Sequence[PlatformRows], inputs: Inputs) -> None:
    rows = [_table_row(platform, inputs) for platform in platforms]
    headings = list(rows[0])
    if not any(platform.tally.unlabelled for platform in platforms):
        headings.remove("unlabelled")
    cells = ([row[heading] for heading in headings] for row in rows)
    console.screen().print(console.table(headings, cells))


def _table_row(platform: PlatformRows, inputs: Inputs) -> dict[str, str]:
    tally, classes = platform.tally, inputs.rules.classes
    class_sizes = (f"{name} {tally.class_sizes[index]:,}" for index, name in enumerate(classes))
    return {
        "platform": platform.name + (" (reference)" if platform.name == inputs.reference else ""),
        "read": f"{tally.rows_read:,}",
        "evaluated": f"{tally.rows:,}",
        "unlabelled": f"{tally.unlabelled:,}",
        "left out": listed(f"{rows:,} {reason}" for reason, rows in tally.left_out.items()) or "0",
        "columns": listed(platform.form.columns),
        "classes": listed(class_sizes, 100),
    }
