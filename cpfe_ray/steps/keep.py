"""Workers write the evaluated rows into the run's folder, and pick the errors to show."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cpfe_ray.cluster.executor import Crash, Executor
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.shards import Shard
from cpfe_ray.errors import JobError
from cpfe_ray.report.html import Example
from cpfe_ray.report.progress import Progress
from cpfe_ray.result import rows
from cpfe_ray.result.schema import Timing
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.scores import ScoreKind
from cpfe_ray.steps.cached import Outputs
from cpfe_ray.steps.one_platform import score_kind, scores_of
from cpfe_ray.storage import runs
from cpfe_ray.storage.location import Location

_FILE_BYTES = 16 << 20  # of the shards that go into one file
_SHOWN_CHARACTERS = 600


@dataclass(frozen=True)
class Keeping:
    """The settings of this step."""

    classes: list[str]
    threshold: float | None
    rows: bool
    examples: int
    has_own_cache: bool  # then a cluster's workers need not be able to reach the output


@dataclass(frozen=True)
class Kept:
    checksums: dict[str, str] = field(default_factory=dict)
    examples: dict[str, list[Example]] = field(default_factory=dict)
    timings: Sequence[Timing] = ()


class _Part(NamedTuple):
    platform: str
    kind: ScoreKind
    texts: list[str]
    shards: list[Shard]


@contextmanager
def new_run(output: Location) -> Iterator[Location]:
    """A run that is not finished leaves no rows behind."""
    run = runs.new_run(output)
    try:
        yield run
    except BaseException:
        with suppress(OSError):
            if runs.read_manifest(run) is None:
                run.delete()
        raise


def keep(
    platforms: Sequence[PlatformRows],
    outputs: Outputs | None,
    how: Keeping,
    run: Location,
    executor: Executor,
) -> Kept:
    if not (how.rows or how.examples):
        return Kept()
    folder = executor.staging if how.has_own_cache and executor.name == "existing" else run
    parts = [part for platform in platforms for part in _parts(platform, outputs, how)]
    checksums: dict[str, str] = {}
    examples: dict[str, list[Example]] = {}
    with Progress("Save", "rows") as progress:
        progress.start(sum(platform.tally.rows for platform in platforms))
        names = [rows.file_name(index) for index in range(len(parts))]
        step = partial(executor.submit, _keep_part)
        tasks = [step(*each, outputs, how, folder) for each in zip(parts, names, strict=True)]
        for part, name, task in zip(parts, names, tasks, strict=True):
            try:
                checksum, errors = executor.result(task)
            except Crash as crash:
                raise JobError(f"{folder / name} cannot be written: {crash}.") from None
            if checksum:
                checksums[name] = checksum
                if folder != run:
                    runs.write_file(run, name, runs.read_file(folder, name, checksum))
            if errors:
                found = [*examples.get(part.platform, []), *errors]
                examples[part.platform] = sorted(found, key=lambda e: -e.confidence)[: how.examples]
            progress.advance(sum(shard.rows for shard in part.shards))
    return Kept(checksums, examples, [progress.record()])


def _parts(platform: PlatformRows, outputs: Outputs | None, how: Keeping) -> Iterator[_Part]:
    sizes = [shard.size + 8 * len(how.classes) * shard.rows for shard in platform.shards]
    numbers = (np.cumsum(sizes) - sizes) // _FILE_BYTES
    for group in np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(numbers)) + 1):
        shards = [platform.shards[index] for index in group]
        yield _Part(platform.name, score_kind(platform, outputs), platform.form.texts, shards)


def _keep_part(
    part: _Part, name: str, outputs: Outputs | None, how: Keeping, folder: Location
) -> tuple[str | None, list[Example]]:
    hashes = ["text_hash"] if part.texts else []
    texts = part.texts if how.examples else []
    wanted = ["id", "label", *hashes, *texts, *([] if outputs else ["scores"])]
    tables = [shard.read(wanted) for shard in part.shards]
    scores = [scores_of(*each, outputs) for each in zip(part.shards, tables, strict=True)]
    table = pa.concat_tables(tables)
    predictions = Predictions.as_given(
        table["label"].to_numpy(), np.concatenate(scores), part.kind, how.threshold
    )
    checksum = None
    if how.rows:
        further = {column: table[column] for column in hashes}
        data = rows.to_parquet(part.platform, table["id"], predictions, how.classes, further)
        checksum = runs.write_file(folder, name, data)
    return checksum, list(_errors(table, texts, predictions, how)) if how.examples else []


def _errors(
    table: pa.Table, texts: list[str], predictions: Predictions, how: Keeping
) -> Iterator[Example]:
    wrong = np.flatnonzero(predictions.predicted != predictions.labels)
    confidence = predictions.probs[wrong, predictions.predicted[wrong]]
    for place in np.argsort(-confidence, kind="stable")[: how.examples]:
        row = int(wrong[place])
        text = (
            "\n\n".join(_shortened(table[name][row].as_py()) for name in texts) if texts else None
        )
        label, predicted = (
            how.classes[c[row]] for c in (predictions.labels, predictions.predicted)
        )
        yield Example(float(confidence[place]), table["id"][row].as_py(), label, predicted, text)


def _shortened(text: str) -> str:
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
