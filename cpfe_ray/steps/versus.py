"""A task for each platform meets its rows with the baseline's. Both stay on the workers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cpfe_ray.cluster.executor import Crash, Executor
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.errors import JobError, quoted
from cpfe_ray.report.progress import Progress
from cpfe_ray.result.baseline import Absent, Counterpart, Paired, Unpaired
from cpfe_ray.steps.baseline import Comparing
from cpfe_ray.steps.cached import Outputs
from cpfe_ray.steps.one_platform import versus_memory
from cpfe_ray.steps.scored_rows import ScoredRows
from cpfe_ray.steps.summarise import Summarised
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location


def versus(
    platforms: Sequence[PlatformRows],
    outputs: Outputs | None,
    summarised: Summarised,
    how: Comparing | None,
    executor: Executor,
) -> Summarised:
    if how is None:
        return summarised
    shared = [each for each in platforms if each.name in how.baseline.platforms]
    evidence = {name: replace(each, versus=Absent()) for name, each in summarised.evidence.items()}
    tasks = []
    with Progress("Match", "rows") as progress:
        progress.start(sum(platform.tally.rows for platform in shared))
        for index, platform in enumerate(shared):
            theirs = how.baseline.platforms[platform.name]
            if executor.name == "existing" and not how.is_beside_cache:
                theirs = _relayed(theirs, executor.staging / "baseline" / str(index))
            sizes = platform.tally.rows, theirs.without_rows.performance.n, len(theirs.classes)
            arguments = platform, outputs, theirs, how.threshold, how.n_bins, how.examples
            tasks.append(executor.submit(_meet, *arguments, memory=versus_memory(*sizes)))
        for platform, task in zip(shared, tasks, strict=True):
            try:
                met = executor.result(task)
            except Crash as crash:
                name = quoted(platform.name)
                raise JobError(f"comparing {name} with the baseline broke: {crash}.") from None
            evidence[platform.name] = replace(evidence[platform.name], versus=met)
            progress.advance(platform.tally.rows)
    return replace(summarised, evidence=evidence, timings=[*summarised.timings, progress.record()])


def _relayed(theirs: Counterpart, folder: Location) -> Counterpart:
    """A file at a time, to where a cluster's workers are known to reach."""
    written = [
        (str(i), runs.write_file(folder, str(i), read())) for i, read in enumerate(theirs.files)
    ]
    return replace(theirs, files=[partial(runs.read_file, folder, *each) for each in written])


def _meet(
    platform: PlatformRows,
    outputs: Outputs | None,
    theirs: Counterpart,
    threshold: float | None,
    n_bins: int,
    examples: int,
) -> Paired | Unpaired:
    if not theirs.files:
        return theirs.without_rows
    scored = ScoredRows.of(platform, outputs, threshold)
    keys = ["id"] * platform.has_ids + ["text_hash"] * platform.form.has_texts
    table, now = scored.gathered(keys)
    others = scored.others if platform.uses_unlabelled else None
    return theirs.meet(now, {key: table[key] for key in keys}, others, n_bins, examples)
