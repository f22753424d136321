"""Workers write the evaluated rows into the run's folder, and pick the errors to show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.rows import slice_column
from cpfe_ray.judge.evidence import Evidence
from cpfe_ray.progress import Progress
from cpfe_ray.report.html import Example
from cpfe_ray.runs import rows
from cpfe_ray.runs.baseline.comparison import Paired
from cpfe_ray.runs.document import Document
from cpfe_ray.runs.platform import KeptRows, Platform
from cpfe_ray.stats.sample import Sampling, as_weighted
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.read import SoFar
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.examples import Topic, choose, examples_in, topics_of
from cpfe_ray.steps.scoring.scored_rows import ScoredRows
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_FILE_BYTES = 16 << 20  # of the shards that go into one file


@dataclass(frozen=True)
class Saved:
    """The checksums of the files of rows that were written, and each platform's errors to show."""

    checksums: dict[str, str] = field(default_factory=dict)
    examples: dict[str, list[Example]] = field(default_factory=dict)


class _Part(NamedTuple):
    """Those of a platform's shards that go into one file of rows."""

    platform: str
    texts: list[str]
    rows: ScoredRows
    sampling: Sampling | None
    broken: np.ndarray  # where the rows to show first are, counting from its own first
    topics: Sequence[Topic]


def save_rows(
    run: SoFar,
    evidence: Mapping[str, Evidence],
    document: Document,
    plan: Plan,
    run_folder: Location,
    executor: Executor,
) -> Saved:
    """Write the evaluated rows and pick examples, and record the files in `document`."""
    how, platforms, classes = plan.config, run.roster.labelled, document.classes
    if not (how.rows or how.examples):
        return Saved()
    # With a cache of its own, a cluster's workers need not be able to reach the output.
    folder = executor.staging if how.cache and not executor.shares_disk else run_folder
    parts: list[_Part] = []
    for platform, judged in zip(platforms, document.platforms, strict=True):
        own = list(_parts(platform, run.outputs, evidence[platform.name], judged, plan))
        judged.rows = KeptRows(files=len(own), has_ids=platform.has_ids)
        parts += own
    checksums: dict[str, str] = {}
    examples: dict[str, list[Example]] = {}
    with Progress("Save", "rows") as progress:
        progress.start(sum(platform.tally.rows for platform in platforms))
        names = [rows.file_name(index) for index in range(len(parts))]
        step = partial(_save_part, classes, how.rows, how.examples, folder)
        named = list(zip(names, parts, strict=True))
        results = executor.gather(step, named, f"writing rows to {folder}")
        for (name, part), (checksum, errors) in zip(named, results, strict=True):
            if checksum:
                checksums[name] = checksum
                if folder != run_folder:
                    runs.write_file(run_folder, name, runs.read_file(folder, name, checksum))
            if errors:
                found, titles = examples.get(part.platform, []), [t.title for t in part.topics]
                examples[part.platform] = choose([*found, *errors], how.examples, titles)
            progress.advance(sum(shard.evaluated for shard in part.rows.shards))
    document.provenance.stages.append(progress.record())
    return Saved(checksums, examples)


def _parts(
    platform: PlatformRows,
    outputs: Outputs | None,
    evidence: Evidence,
    judged: Platform,
    plan: Plan,
) -> Iterator[_Part]:
    """Split a platform's shards into parts of about one file's size each."""
    whole, classes = ScoredRows.of(platform, outputs), plan.rules.classes
    shards = [shard for shard in platform.shards if shard.evaluated]
    sizes = [(s.size + 8 * len(classes) * s.rows) * s.evaluated // s.rows for s in shards]
    numbers = (np.cumsum(sizes) - sizes) // _FILE_BYTES
    starts = np.cumsum([0, *(shard.evaluated for shard in shards)])
    broken = evidence.versus.worst if isinstance(evidence.versus, Paired) else np.empty(0, int)
    topics = topics_of(judged.slices, evidence.weak_spots, classes, plan.config.examples)
    for group in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(numbers)) + 1):
        some = replace(whole, shards=[shards[index] for index in group])
        sampling, own = evidence.sampling, broken - starts[group[0]]
        yield _Part(platform.name, platform.form.texts, some, sampling, own, topics)


def _save_part(
    classes: list[str], keeps_rows: bool, examples: int, folder: Location, named: tuple[str, _Part]
) -> tuple[str | None, list[Example]]:
    """Write one file of rows if rows are saved, and return its checksum and its errors to show."""
    name, part = named
    hashes = ["text_hash"] if part.texts else []
    texts = part.texts if examples else []
    sliced = {slice_column(topic.slice.column) for topic in part.topics if topic.slice}
    table, predictions = part.rows.all_evaluated(["id", *hashes, *texts, *sliced])
    predictions = as_weighted(predictions, part.sampling)
    checksum = None
    if keeps_rows:
        further = {column: table[column] for column in hashes}
        data = rows.to_parquet(part.platform, table["id"], predictions, classes, further)
        checksum = runs.write_file(folder, name, data)
    how = predictions, part.broken, part.topics, classes, examples
    return checksum, examples_in(table, texts, *how) if examples else []
