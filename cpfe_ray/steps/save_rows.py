"""Workers write the evaluated rows into the run's folder, and pick the errors to show."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.rows import slice_column
from cpfe_ray.judge.evidence import Evidence
from cpfe_ray.judge.pair import Pair
from cpfe_ray.progress import Progress, Timing
from cpfe_ray.report.examples import Example, choose
from cpfe_ray.runs import rows
from cpfe_ray.runs.baseline.comparison import Paired
from cpfe_ray.stats.sampling import Sampling, as_weighted
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.examples import Topic, examples_in, topics_of
from cpfe_ray.steps.scoring.scored_rows import ScoredRows
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_FILE_BYTES = 16 << 20  # of the shards that go into one file


@dataclass(frozen=True)
class SaveOptions:
    """The settings of the step that saves rows and picks examples."""

    classes: list[str]
    rows: bool
    examples: int
    has_own_cache: bool  # then a cluster's workers need not be able to reach the output


@dataclass(frozen=True)
class Saved:
    """The checksums of the files of rows that were written, and each platform's errors to show."""

    checksums: dict[str, str] = field(default_factory=dict)
    examples: dict[str, list[Example]] = field(default_factory=dict)
    timings: Sequence[Timing] = ()
    files: Mapping[str, int] = field(default_factory=dict)  # the number of files, by platform


class _Part(NamedTuple):
    """Those of a platform's shards that go into one file of rows."""

    platform: str
    texts: list[str]
    rows: ScoredRows
    sampling: Sampling | None
    broken: np.ndarray  # where the rows to show first are, counting from its own first
    topics: Sequence[Topic]


def save_rows(
    platforms: Sequence[PlatformRows],
    outputs: Outputs | None,
    evidence: Mapping[str, Evidence],
    pairs: Mapping[str, Pair],
    how: SaveOptions,
    run: Location,
    executor: Executor,
) -> Saved:
    """Write the evaluated rows into the run's folder, and pick examples, as far as `how` asks."""
    if not (how.rows or how.examples):
        return Saved()
    folder = executor.staging if how.has_own_cache and not executor.shares_disk else run
    parts = [
        part for p in platforms for part in _parts(p, outputs, evidence[p.name], pairs[p.name], how)
    ]
    checksums: dict[str, str] = {}
    examples: dict[str, list[Example]] = {}
    with Progress("Save", "rows") as progress:
        progress.start(sum(platform.tally.rows for platform in platforms))
        names = [rows.file_name(index) for index in range(len(parts))]
        step, named = partial(_save_part, how, folder), list(zip(names, parts, strict=True))
        results = executor.gather(step, named, f"writing rows to {folder}")
        for (name, part), (checksum, errors) in zip(named, results, strict=True):
            if checksum:
                checksums[name] = checksum
                if folder != run:
                    runs.write_file(run, name, runs.read_file(folder, name, checksum))
            if errors:
                found = [*examples.get(part.platform, []), *errors]
                examples[part.platform] = choose(
                    found, how.examples, [t.title for t in part.topics]
                )
            progress.advance(sum(shard.evaluated for shard in part.rows.shards))
    return Saved(checksums, examples, [progress.record()], Counter(part.platform for part in parts))


def _parts(
    platform: PlatformRows,
    outputs: Outputs | None,
    evidence: Evidence,
    pair: Pair,
    how: SaveOptions,
) -> Iterator[_Part]:
    """Split a platform's shards into parts of about one file's size each."""
    whole = ScoredRows.of(platform, outputs)
    shards = [shard for shard in platform.shards if shard.evaluated]
    sizes = [(s.size + 8 * len(how.classes) * s.rows) * s.evaluated // s.rows for s in shards]
    numbers = (np.cumsum(sizes) - sizes) // _FILE_BYTES
    starts = np.cumsum([0, *(shard.evaluated for shard in shards)])
    broken = evidence.versus.worst if isinstance(evidence.versus, Paired) else np.empty(0, int)
    topics = topics_of(pair, evidence.weak_spots, how.examples)
    for group in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(numbers)) + 1):
        some = replace(whole, shards=[shards[index] for index in group])
        sampling, own = evidence.summary.sampling, broken - starts[group[0]]
        yield _Part(platform.name, platform.form.texts, some, sampling, own, topics)


def _save_part(
    how: SaveOptions, folder: Location, named: tuple[str, _Part]
) -> tuple[str | None, list[Example]]:
    """Write one file of rows if rows are saved, and return its checksum and its errors to show."""
    name, part = named
    hashes = ["text_hash"] if part.texts else []
    texts = part.texts if how.examples else []
    sliced = {slice_column(topic.slice.column) for topic in part.topics if topic.slice}
    table, predictions = part.rows.all_evaluated(["id", *hashes, *texts, *sliced])
    predictions = as_weighted(predictions, part.sampling)
    checksum = None
    if how.rows:
        further = {column: table[column] for column in hashes}
        data = rows.to_parquet(part.platform, table["id"], predictions, how.classes, further)
        checksum = runs.write_file(folder, name, data)
    if not how.examples:
        return checksum, []
    return checksum, examples_in(
        table, texts, predictions, part.broken, part.topics, how.classes, how.examples
    )
