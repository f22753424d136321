"""Evaluates each platform in a task, and spreads its bootstrap over further tasks.

The rows stay on the workers, and only each platform's evidence comes back.
"""

import math
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cpfe_ray.cluster.executor import Crash, Executor, Task
from cpfe_ray.cluster.memory import evaluation_memory, replicate_memory, search_memory
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.errors import JobError, listed, quoted
from cpfe_ray.judge.evidence import Evidence, evaluate_platform
from cpfe_ray.progress import Progress
from cpfe_ray.runs.baseline.comparison import EarlierPlatform, EarlierRuns
from cpfe_ray.runs.baseline.run import Baseline
from cpfe_ray.runs.provenance import InputFile, Intake
from cpfe_ray.stats.bootstrap import replicate_aucs, split_replicates
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.read import SoFar
from cpfe_ray.steps.scoring.scored_rows import ScoredRows, load_platform
from cpfe_ray.steps.scoring.texts import TextSummary, gather_texts, search_texts, summarise_texts
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_CELLS_PER_CHUNK = 4e9  # rows x classes x replicates: a few seconds, and little to redo


@dataclass(frozen=True)
class _Tasks:
    """The tasks of one platform, and the most memory that any of them asks for."""

    platform: PlatformRows
    evidence: Task
    chunks: list[Task]  # of replicates
    texts: Task | None
    search: Task | None  # for weak spots
    memory: int


def summarise(
    run: SoFar, surveys: Iterable[tuple[str, Evidence]], plan: Plan, executor: Executor
) -> dict[str, Evidence]:
    """Return each platform's evidence by name: its survey, with what any labels add to that."""
    platforms, cpus = run.roster.labelled, executor.cpus()
    total_rows = sum(platform.tally.rows for platform in platforms)
    waiting = list(reversed(platforms))
    running: dict[str, _Tasks] = {}
    unfinished: dict[Task, str] = {}
    evidence = {}
    with Progress("Summarise", "replicates") as progress:
        progress.start(sum(_is_bootstrapped(each, run) for each in platforms) * plan.config.n_boot)
        # The chance of a false weak spot is shared among the platforms that are searched.
        theirs, n_searches = None, sum(each.form.has_texts for each in platforms)
        if platforms[0].form.has_texts:
            options = plan.config.attribution
            theirs = executor.submit(gather_texts, platforms[0], run.outputs, options)
        while waiting or running:
            # A window of platforms, so that their rankings do not pile up in the object store.
            while waiting and len(running) < 2 * cpus + 2:
                platform = waiting.pop()
                share = math.ceil(2 * cpus * platform.tally.rows / total_rows)
                submitted = _submit(platform, run, plan, theirs, n_searches, share, executor)
                running[platform.name] = submitted
                unfinished |= dict.fromkeys(submitted.chunks or [submitted.evidence], platform.name)
            tasks = list(unfinished)
            try:
                done = executor.next_done(tasks, max(each.memory for each in running.values()))
                name = unfinished.pop(tasks[done.item])
                progress.advance(len(done.result) if running[name].chunks else 0, done.node)
                if name not in unfinished.values():
                    evidence[name] = _completed(running[name], executor)
                    del running[name]
            except Crash as crash:
                names = listed(map(quoted, running), 4)
                raise JobError(f"summarising broke, on one of {names}: {crash}.") from None
        surveyed = dict(surveys)  # only now, so that they ran beside the tasks above
    run.timings.append(progress.record())
    for name, own in evidence.items():
        notices = [*own.notices, *surveyed[name].notices]
        surveyed[name] = replace(own, survey=surveyed[name].survey, notices=notices)
    return surveyed


def _submit(
    platform: PlatformRows,
    run: SoFar,
    plan: Plan,
    reference_texts: Task | None,
    n_searches: int,
    least_chunks: int,
    executor: Executor,
) -> _Tasks:
    (reference, classes, settings, *_), outputs, config = plan.rules, run.outputs, plan.config
    size, is_reference = (platform.tally.rows, len(classes)), platform.name == reference
    earlier = plan.baseline and _earlier_runs(platform, plan.baseline, executor)
    with_rows = [e for e in (earlier.baseline, earlier.anchor) if e and e.files] if earlier else []
    earlier_rows = max((each.without_rows.stored.n for each in with_rows), default=0)
    memory = evaluation_memory(platform, len(classes), earlier_rows)
    load = partial(load_platform, platform, outputs, len(classes), bool(with_rows))
    evidence, ranking = executor.submit_pair(
        evaluate_platform, load, settings, is_reference, earlier, memory=memory
    )
    texts = search = None
    if platform.form.has_texts and config.weak_spots:
        search = executor.submit(
            partial(search_texts, settings=settings, n_searches=n_searches),
            platform,
            outputs,
            evidence if platform.uses_unlabelled else None,  # or else they run side by side
            memory=int(min(search_memory(platform, len(classes)), executor.largest_memory())),
        )
    if platform.form.has_texts:
        step = partial(summarise_texts, options=config.attribution, seed=settings.seed)
        texts = executor.submit(step, platform, outputs, None if is_reference else reference_texts)
    chunks = config.cluster.replicate_chunks or max(
        least_chunks, math.ceil(math.prod(size) * settings.n_boot / _CELLS_PER_CHUNK)
    )
    each = replicate_memory(*size)
    replicates = [
        executor.submit(replicate_aucs, ranking, settings.seed, part, memory=each, spread=True)
        for part in split_replicates(settings.n_boot, chunks)
        if _is_bootstrapped(platform, run)
    ]
    return _Tasks(platform, evidence, replicates, texts, search, memory)


def _is_bootstrapped(platform: PlatformRows, run: SoFar) -> bool:
    return platform.is_plain and ScoredRows.of(platform, run.outputs).kind != "answers"


def _earlier_runs(platform: PlatformRows, baseline: Baseline, executor: Executor) -> EarlierRuns:
    """Return what a platform is compared with, in files that the workers can reach."""
    earlier = baseline.earlier(platform.name)
    if executor.shares_disk or baseline.is_beside_cache:
        return earlier
    folder = executor.staging / "baseline"
    copies = [each and _copied(each, folder) for each in (earlier.baseline, earlier.anchor)]
    return replace(earlier, baseline=copies[0], anchor=copies[1])


def _copied(earlier: EarlierPlatform, parent: Location) -> EarlierPlatform:
    """Copy an earlier platform's files into a new folder, one at a time, and point it at those."""
    folder = parent / secrets.token_hex(8)
    contents = ((str(at), read()) for at, read in enumerate(earlier.files))
    written = [(name, runs.write_file(folder, name, data)) for name, data in contents]
    return replace(earlier, files=[partial(runs.read_file, folder, *each) for each in written])


def _completed(tasks: _Tasks, executor: Executor) -> Evidence:
    """Wait for a platform's tasks, and return its evidence with all their results added."""
    evidence = executor.result(tasks.evidence)
    summary = evidence.summary
    if tasks.chunks:
        summary = summary.with_replicates(np.concatenate(list(map(executor.result, tasks.chunks))))
    texts = executor.result(tasks.texts) if tasks.texts else TextSummary()
    spots = executor.result(tasks.search) if tasks.search else None
    intake = intake_of(tasks.platform, texts)
    evidence = replace(evidence, text_overlap=texts.overlap)
    return replace(evidence, summary=summary, weak_spots=spots, tokens=texts.tokens, intake=intake)


def intake_of(platform: PlatformRows, texts: TextSummary) -> Intake:
    """Return what a report says of a platform's files, and of the rows that were read from them."""
    tally = platform.tally
    files = [InputFile(uri=str(f.location), bytes=f.size) for f in platform.listing.files]
    return Intake(
        files=files or [InputFile(uri=str(platform.source.origin), bytes=0)],
        rows_read=tally.rows_read,
        left_out=tally.left_out,
        label_classes=dict(sorted(tally.label_classes.items())),
        unlabelled=tally.unlabelled,
        has_drawn_labels=platform.drawn is not None,
        truncated=texts.truncated,
        shared_with_reference=texts.shared_with_reference,
        repeated_texts=texts.repeated,
    )
