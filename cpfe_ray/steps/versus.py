"""A task for each platform meets its rows with an earlier run's. Both stay on the workers."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cpfe_ray.baseline.comparison import Absent, Counterpart, Paired, Unpaired
from cpfe_ray.cluster.executor import Crash, Executor, Task
from cpfe_ray.cluster.memory import versus_memory
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.errors import JobError, quoted
from cpfe_ray.report.console.progress import Progress
from cpfe_ray.scoring.cached import Outputs
from cpfe_ray.scoring.scored_rows import ScoredRows
from cpfe_ray.steps.baseline import Comparing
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

    def submit(platform: PlatformRows, theirs: Counterpart) -> Task:
        if executor.name == "existing" and not how.is_beside_cache:
            theirs = _relayed(theirs, executor.staging / "baseline" / secrets.token_hex(8))
        sizes = platform.tally.rows, theirs.without_rows.performance.n, len(theirs.classes)
        arguments = platform, outputs, theirs, how.n_bins, how.examples
        return executor.submit(_meet, *arguments, memory=versus_memory(*sizes))

    evidence = {name: replace(each, versus=Absent()) for name, each in summarised.evidence.items()}
    tasks: list[tuple[PlatformRows, list[Task]]] = []
    with Progress("Match", "rows") as progress:
        for platform in platforms:
            if earlier := how.baseline.earlier(platform.name):
                tasks.append((platform, [submit(platform, theirs) for theirs in earlier]))
        progress.start(sum(platform.tally.rows for platform, _ in tasks))
        for platform, own in tasks:
            try:
                met = list(map(executor.result, own))
            except Crash as crash:
                name = quoted(platform.name)
                raise JobError(f"comparing {name} with the baseline broke: {crash}.") from None
            anchor = met[-1] if platform.name in how.baseline.anchors else None
            evidence[platform.name] = evidence[platform.name].compared(
                met[0], anchor, how.needs_every_row
            )
            progress.advance(platform.tally.rows)
    return replace(summarised, evidence=evidence, timings=[*summarised.timings, progress.record()])


def _relayed(theirs: Counterpart, folder: Location) -> Counterpart:
    """A file at a time, to where a cluster's workers are known to reach."""
    written = [
        (str(i), runs.write_file(folder, str(i), read())) for i, read in enumerate(theirs.files)
    ]
    return replace(theirs, files=[partial(runs.read_file, folder, *each) for each in written])


def _meet(
    platform: PlatformRows, outputs: Outputs | None, theirs: Counterpart, n_bins: int, examples: int
) -> Paired | Unpaired:
    if not theirs.files:
        return theirs.without_rows
    scored = ScoredRows.of(platform, outputs)
    keys = ["id"] * platform.has_ids + ["text_hash"] * platform.form.has_texts
    table, now = scored.gathered(keys)
    others = scored.others if platform.uses_unlabelled else None
    return theirs.meet(now, {key: table[key] for key in keys}, others, n_bins, examples)
