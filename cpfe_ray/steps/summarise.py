"""A task for each platform's summary, and several for any replicates. The rows stay on workers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cpfe_ray.axes.compare import Evidence
from cpfe_ray.cluster.executor import Crash, Executor, Task
from cpfe_ray.cluster.memory import memory_for, replicate_memory
from cpfe_ray.config import Attribution, Settings
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.errors import JobError, listed, quoted
from cpfe_ray.report.console.progress import Progress
from cpfe_ray.result import schema
from cpfe_ray.scoring.cached import Outputs
from cpfe_ray.scoring.texts import TextSummary, gather_texts, summarise_texts
from cpfe_ray.stats.bootstrap import replicate_aucs, split_replicates
from cpfe_ray.steps import one_platform

_CELLS_PER_CHUNK = 4e9  # rows x classes x replicates: a few seconds, and little to redo


@dataclass(frozen=True)
class Statistics:
    """The settings of this step."""

    n_classes: int
    settings: Settings
    attribution: Attribution
    replicate_chunks: int | None


@dataclass(frozen=True)
class Summarised:
    evidence: dict[str, Evidence]
    timings: list[schema.Timing]


@dataclass(frozen=True)
class _Tasks:
    platform: PlatformRows
    summary: Task
    chunks: list[Task]
    texts: Task | None
    memory: int

    @property
    def awaited(self) -> list[Task]:
        return self.chunks or [self.summary]


def summarise(
    platforms: Sequence[PlatformRows], outputs: Outputs | None, how: Statistics, executor: Executor
) -> Summarised:
    """`platforms` starts with the reference."""
    with Progress("Summarise", "replicates") as progress:
        progress.start(sum(platform.is_plain for platform in platforms) * how.settings.n_boot)
        evidence = _evidence_of_all(platforms, outputs, how, executor, progress)
    in_order = {platform.name: evidence[platform.name] for platform in platforms}
    return Summarised(in_order, [progress.record()])


def _evidence_of_all(
    platforms: Sequence[PlatformRows],
    outputs: Outputs | None,
    how: Statistics,
    executor: Executor,
    progress: Progress,
) -> dict[str, Evidence]:
    reference, cpus = platforms[0], executor.cpus()
    reference_texts = None
    if reference.form.has_texts:
        reference_texts = executor.submit(gather_texts, reference, outputs, how.attribution)
    total_rows = sum(platform.tally.rows for platform in platforms)
    waiting = list(reversed(platforms))
    running: dict[str, _Tasks] = {}
    unfinished: dict[Task, str] = {}
    evidence = {}
    while waiting or running:
        # A window of platforms, so that their rankings do not pile up in the object store.
        while waiting and len(running) < 2 * cpus + 2:
            platform = waiting.pop()
            share = math.ceil(2 * cpus * platform.tally.rows / total_rows)
            running[platform.name] = _submit(
                platform, platform is reference, outputs, reference_texts, how, share, executor
            )
            unfinished |= dict.fromkeys(running[platform.name].awaited, platform.name)
        chunks = list(unfinished)
        try:
            done = executor.next_done(chunks, max(tasks.memory for tasks in running.values()))
            name = unfinished.pop(chunks[done.item])
            progress.advance(len(done.result) if running[name].chunks else 0, done.node)
            if name not in unfinished.values():
                evidence[name] = _evidence(running[name], executor)
                del running[name]
        except Crash as crash:
            names = listed(map(quoted, running), 4)
            raise JobError(f"summarising broke, on one of {names}: {crash}.") from None
    return evidence


def _submit(
    platform: PlatformRows,
    is_reference: bool,
    outputs: Outputs | None,
    reference_texts: Task | None,
    how: Statistics,
    least_chunks: int,
    executor: Executor,
) -> _Tasks:
    size, settings = (platform.tally.rows, how.n_classes), how.settings
    memory = memory_for(platform, how.n_classes)
    summary, ranking = executor.submit_pair(
        one_platform.summarise_platform,
        platform,
        how.n_classes,
        outputs,
        settings,
        is_reference,
        memory=memory,
    )
    texts = None
    if platform.form.has_texts:
        theirs = None if is_reference else reference_texts
        texts = executor.submit(
            summarise_texts, platform, outputs, theirs, how.attribution, settings.seed
        )
    chunks = how.replicate_chunks or max(
        least_chunks, math.ceil(math.prod(size) * settings.n_boot / _CELLS_PER_CHUNK)
    )
    each = replicate_memory(*size)
    replicates = [
        executor.submit(replicate_aucs, ranking, settings.seed, part, memory=each, spread=True)
        for part in split_replicates(settings.n_boot, chunks)
        if platform.is_plain
    ]
    return _Tasks(platform, summary, replicates, texts, memory)


def _evidence(tasks: _Tasks, executor: Executor) -> Evidence:
    summary = executor.result(tasks.summary)
    if tasks.chunks:
        summary = summary.with_replicates(np.concatenate(list(map(executor.result, tasks.chunks))))
    texts = executor.result(tasks.texts) if tasks.texts else TextSummary()
    platform, tally = tasks.platform, tasks.platform.tally
    files = [schema.InputFile(uri=str(f.location), bytes=f.size) for f in platform.listing.files]
    intake = schema.Intake(
        files=files or [schema.InputFile(uri=str(platform.source.origin), bytes=0)],
        rows_read=tally.rows_read,
        left_out=tally.left_out,
        label_classes=dict(sorted(tally.label_classes.items())),
        unlabelled=tally.unlabelled,
        truncated=texts.truncated,
        shared_with_reference=texts.shared_with_reference,
        repeated_texts=texts.repeated,
    )
    return Evidence(
        summary,
        tally.fingerprint,
        texts.tokens,
        intake,
        platform.notices,
        as_given=platform.as_given,
        round=platform.drawn.round if platform.drawn else None,
    )
