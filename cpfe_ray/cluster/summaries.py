"""Summaries and bootstrap replicates as Ray tasks. Only their small results reach the driver."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray

from cpfe_ray.cluster import platform_rows, resources
from cpfe_ray.cluster.platform_rows import TextFindings
from cpfe_ray.cluster.shard_scores import ModelOutputs
from cpfe_ray.config import Cluster, JobConfig
from cpfe_ray.data.staging import StagedPlatform
from cpfe_ray.errors import JobError, quoted
from cpfe_ray.report.progress import Progress
from cpfe_ray.stats.bootstrap import replicate_aucs, split_replicates
from cpfe_ray.stats.ranking import Ranking
from cpfe_ray.stats.summary import Summary

_CELLS_PER_CHUNK = 4e9  # rows x classes x replicates: a few seconds, and little to redo

_summarise: Any = ray.remote(num_returns=2)(platform_rows.summarise_platform)
_gather_texts: Any = ray.remote(platform_rows.gather_texts)
_examine_texts: Any = ray.remote(platform_rows.examine_texts)


@ray.remote(scheduling_strategy="SPREAD")
def _replicate(ranking: Ranking, seed: int, replicates: range) -> tuple[np.ndarray, str]:
    return replicate_aucs(ranking, seed, replicates), resources.this_node()


@dataclass(frozen=True)
class _Tasks:
    summary: Any
    chunks: list[Any]
    texts: Any | None
    memory: int


def too_large(platform: StagedPlatform, config: JobConfig) -> str | None:
    need = platform_rows.summary_memory(platform.rows, len(platform.class_sizes))
    have = resources.largest_memory()
    if need <= have or config.cluster.wait_s:
        return None
    return (
        f"its {platform.rows:,} rows need {need / 2**30:.1f} GiB on one worker, and the largest "
        f"node offers {have / 2**30:.1f} GiB. Sample the platform, or add a larger node."
    )


def summarise_all(
    platforms: Sequence[StagedPlatform],
    outputs: ModelOutputs | None,
    config: JobConfig,
    progress: Progress,
) -> dict[str, tuple[Summary, TextFindings]]:
    """`platforms` starts with the reference."""
    reference, cpus = platforms[0], resources.total_cpus()
    reference_texts = None
    if reference.has_texts:
        reference_texts = _gather_texts.remote(reference, outputs, config.attribution)
    total_rows = sum(platform.rows for platform in platforms)
    progress.start(len(platforms) * config.n_boot)
    waiting = list(reversed(platforms))
    running: dict[str, _Tasks] = {}
    unfinished: dict[Any, str] = {}
    results = {}
    while waiting or running:
        # A window of platforms, so that their rankings do not pile up in the object store.
        while waiting and len(running) < 2 * cpus + 2:
            platform = waiting.pop()
            theirs = None if platform is reference else reference_texts
            share = math.ceil(2 * cpus * platform.rows / total_rows)
            running[platform.name] = tasks = _submit(platform, outputs, theirs, config, share)
            unfinished |= dict.fromkeys(tasks.chunks, platform.name)
        memory = max(tasks.memory for tasks in running.values())
        done = resources.next_done(list(unfinished), config.cluster, memory)
        name = unfinished.pop(done)
        try:
            aucs, node = ray.get(done)
            progress.advance(len(aucs), node)
            if name not in unfinished.values():
                results[name] = _reduce(running.pop(name), config.cluster)
        except ray.exceptions.RayError as error:
            cause = resources.cause_of(error)
            raise JobError(f"summarising platform {quoted(name)} broke: {cause}.") from None
    return results


def _submit(
    platform: StagedPlatform,
    outputs: ModelOutputs | None,
    reference_texts: Any,
    config: JobConfig,
    least_chunks: int,
) -> _Tasks:
    size = platform.rows, len(platform.class_sizes)
    memory = platform_rows.summary_memory(*size)
    summary, ranking = _summarise.options(memory=memory).remote(platform, outputs, config.settings)
    chunks = config.cluster.replicate_chunks or max(
        least_chunks, math.ceil(math.prod(size) * config.n_boot / _CELLS_PER_CHUNK)
    )
    replicate = _replicate.options(memory=platform_rows.replicate_memory(*size))
    texts = None
    if platform.has_texts:
        texts = _examine_texts.remote(
            platform, outputs, reference_texts, config.attribution, config.seed
        )
    parts = split_replicates(config.n_boot, chunks)
    replicates = [replicate.remote(ranking, config.seed, part) for part in parts]
    return _Tasks(summary, replicates, texts, memory)


def _reduce(tasks: _Tasks, options: Cluster) -> tuple[Summary, TextFindings]:
    replicates = np.concatenate([aucs for aucs, _ in ray.get(tasks.chunks)])
    summary: Any = ray.get(tasks.summary)
    texts: Any = TextFindings()
    if tasks.texts:
        texts = ray.get(resources.next_done([tasks.texts], options))
    return summary.with_replicates(replicates), texts
