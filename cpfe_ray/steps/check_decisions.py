"""Checks on a sample that a user's model decides, in its `predict`, as the audit does."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from cpfe_ray.cluster.executor import Crash, Executor
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.validate.own_predictions import OwnPredictions
from cpfe_ray.errors import JobError
from cpfe_ray.model.protocol import Deciding, Model, Text
from cpfe_ray.scoring.cached import Outputs
from cpfe_ray.scoring.scored_rows import ScoredRows
from cpfe_ray.stats.predictions import Predictions

# The driver calls `predict` itself, so that cached scores are checked too. That limits the texts.
_TEXTS_IN_ALL, _LEAST_TEXTS, _MOST_TEXTS = 10_000, 200, 1000
_SHARDS = 8


def checked_decisions(
    platforms: Sequence[PlatformRows],
    model: Model | None,
    outputs: Outputs | None,
    classes: Sequence[str],
    executor: Executor,
) -> Iterator[PlatformRows]:
    """Yield each platform that was checked, with a doubt if the model decides otherwise there."""
    if outputs is None or not isinstance(model, Deciding) or not model.decides:
        return
    size = min(max(_TEXTS_IN_ALL // len(platforms), _LEAST_TEXTS), _MOST_TEXTS)
    chosen = [each for each in platforms if each.rule.threshold is None]
    tasks = [executor.submit(_sample, each, outputs, size) for each in chosen]
    class_of = {output: index for index, output in enumerate(outputs.output_of_class)}
    for platform, task in zip(chosen, tasks, strict=True):
        try:
            texts, ours = executor.result(task)
        except Crash as crash:
            raise JobError(f"sampling texts for the model's predict broke: {crash}.") from None
        theirs = np.array([class_of.get(output, -1) for output in model.decisions(texts)])
        found = OwnPredictions.of(theirs, ours)
        source = "On a sample, the model's own predict"
        yield platform.noting(found.doubts(source, classes, platform.rule.positive))


def _sample(platform: PlatformRows, outputs: Outputs, size: int) -> tuple[list[Text], Predictions]:
    """Return up to `size` texts from all over the platform, with their scores."""
    shards = [platform.shards[index] for index in _spread(len(platform.shards), _SHARDS)]
    scored = replace(ScoredRows.of(platform, outputs), shards=shards)
    tables, parts = zip(*scored.every(platform.form.texts), strict=True)
    table = pa.concat_tables(tables)
    rows = _spread(len(table), size)
    columns = [table[name].take(rows).to_pylist() for name in platform.form.texts]
    texts = list(zip(*columns, strict=True)) if columns[1:] else columns[0]
    return texts, scored.predictions(table, np.concatenate([p.scores for p in parts])).take(rows)


def _spread(total: int, count: int) -> np.ndarray:
    return np.linspace(0, total - 1, min(total, count)).round().astype(int)
