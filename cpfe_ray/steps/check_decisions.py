"""Checks on a sample of texts that a model's own `predict` makes the decisions that are audited."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from cpfe_ray.cluster.executor import Executor
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.validate.unnamed_columns import OwnPredictions
from cpfe_ray.model.predictor import Predictor
from cpfe_ray.model.protocol import Text
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.steps.plan import Plan
from cpfe_ray.steps.read import SoFar
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.scored_rows import ScoredRows

# The driver calls `predict` itself, so that cached scores are checked too. Hence the small sample.
_TOTAL_TEXTS, _MIN_TEXTS, _MAX_TEXTS = 10_000, 200, 1000
_MAX_SHARDS = 8


def check_decisions(run: SoFar, plan: Plan, executor: Executor) -> Iterator[PlatformRows]:
    """Yield each platform that was checked, with a doubt if `predict` disagrees with the scores."""
    platforms, outputs, model = run.roster.platforms, run.outputs, plan.model
    if outputs is None or not isinstance(model, Predictor) or not model.decides:
        return
    size = min(max(_TOTAL_TEXTS // len(platforms), _MIN_TEXTS), _MAX_TEXTS)
    chosen = [each for each in platforms if each.rule.threshold is None]
    step = partial(_sample, outputs=outputs, size=size)
    samples = executor.gather(step, chosen, "sampling texts for the model's predict")
    order = outputs.output_of_class if outputs.head is None else [0, 1]
    class_of = {output: index for index, output in enumerate(order)}
    for platform, (texts, audited) in zip(chosen, samples, strict=True):
        decisions = model.decisions(texts, outputs.head)
        predicted = np.array([class_of.get(output, -1) for output in decisions])
        comparison = OwnPredictions.of(predicted, audited)
        source = "On a sample, the model's own predict"
        doubts = comparison.doubts(source, plan.rules.classes, platform.rule.positive)
        yield platform.with_notices(doubts)


def _sample(platform: PlatformRows, outputs: Outputs, size: int) -> tuple[list[Text], Predictions]:
    """Return up to `size` texts from all over the platform, with their scores."""
    shards = [platform.shards[index] for index in _evenly_spaced(len(platform.shards), _MAX_SHARDS)]
    scored = replace(ScoredRows.of(platform, outputs), shards=shards)
    tables, parts = zip(*scored.all_rows(platform.form.texts), strict=True)
    table = pa.concat_tables(tables)
    rows = _evenly_spaced(len(table), size)
    columns = [table[name].take(rows).to_pylist() for name in platform.form.texts]
    texts = list(zip(*columns, strict=True)) if len(columns) > 1 else columns[0]
    return texts, scored.predictions(table, np.concatenate([p.scores for p in parts])).take(rows)


def _evenly_spaced(total: int, count: int) -> np.ndarray:
    return np.linspace(0, total - 1, min(total, count)).round().astype(int)
