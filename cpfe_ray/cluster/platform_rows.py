"""What a worker does with one whole platform: gather its shards and summarise them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.cluster.shard_scores import ModelOutputs
from cpfe_ray.config import Attribution, Settings
from cpfe_ray.data.staging import StagedPlatform
from cpfe_ray.stats.predictions import Predictions
from cpfe_ray.stats.ranking import Ranking
from cpfe_ray.stats.summary import Grouping, Summary, summarise
from cpfe_ray.stats.tokens import ClassTokens, TokenSample, describe
from cpfe_ray.storage.parquet import read_parquet

_WORKER_BYTES, _MEMORY_STEP = 400 << 20, 128 << 20


@dataclass(frozen=True)
class Texts:
    """What is compared of a platform's texts."""

    hashes: np.ndarray
    samples: list[TokenSample] | None


@dataclass(frozen=True)
class TextFindings:
    truncated: int | None = None
    shared_with_reference: int | None = None
    tokens: list[ClassTokens] | None = None


def summary_memory(rows: int, n_classes: int) -> int:
    """Bytes that summarising a platform may take. Ray's scheduler is told this."""
    return _with_worker(rows * (80 + 28 * n_classes))


def replicate_memory(rows: int, n_classes: int) -> int:
    return _with_worker(rows * (72 + 4 * n_classes))


def _with_worker(data_bytes: int) -> int:
    # In steps, because Ray leases workers separately for each distinct request.
    return -(-(_WORKER_BYTES + data_bytes) // _MEMORY_STEP) * _MEMORY_STEP


def summarise_platform(
    platform: StagedPlatform, outputs: ModelOutputs | None, settings: Settings
) -> tuple[Summary, Ranking]:
    width = len(outputs.output_of_class if outputs else platform.score_columns)
    labels, scores = np.empty(platform.rows, np.int16), np.empty((platform.rows, width))
    codes = {column: np.empty(platform.rows, np.int16) for column in platform.slice_values}
    for shard in platform.shards:
        rows = slice(shard.first_row, shard.first_row + shard.rows)
        table = shard.read(["label", *platform.score_columns, *(f"slice_{c}" for c in codes)])
        labels[rows] = table["label"].to_numpy()
        if outputs:
            scores[rows] = outputs.logits(shard)
        for index, column in enumerate(platform.score_columns):
            scores[rows, index] = table[column].to_numpy()
        for column in codes:
            codes[column][rows] = table[f"slice_{column}"].to_numpy()
    predictions = Predictions.of(labels, scores, platform.score_kind or "logits")
    del scores
    groupings = {column: Grouping(platform.slice_values[column], codes[column]) for column in codes}
    return summarise(predictions, groupings, settings)


def gather_texts(
    platform: StagedPlatform, outputs: ModelOutputs | None, options: Attribution
) -> Texts:
    hashes = np.concatenate([shard.read(["text_hash"])[0].to_numpy() for shard in platform.shards])
    if outputs is None or not options.enabled:
        return Texts(hashes, None)
    sampled = [shard for shard in platform.shards if len(shard.saliency_rows)]
    saliency = pa.concat_tables(read_parquet(outputs.saliency_file(shard)) for shard in sampled)
    labels = np.concatenate([shard.saliency_labels for shard in sampled])
    rows = np.concatenate([shard.first_row + shard.saliency_rows.astype(int) for shard in sampled])
    by_content = np.argsort(hashes[rows], kind="stable")
    return Texts(
        hashes,
        [
            _sample(saliency.take(by_content[labels[by_content] == index]), options)
            for index in range(len(platform.class_sizes))
        ],
    )


def examine_texts(
    platform: StagedPlatform,
    outputs: ModelOutputs | None,
    reference: Texts | None,
    options: Attribution,
    seed: int,
) -> TextFindings:
    texts = gather_texts(platform, outputs, options)
    tokens = None
    if texts.samples:
        theirs = reference.samples if reference else None
        tokens = [
            describe(sample, theirs[index] if theirs else None, options, [seed, index])
            for index, sample in enumerate(texts.samples)
        ]
    return TextFindings(
        sum(map(outputs.truncated, platform.shards)) if outputs else None,
        int(np.isin(texts.hashes, reference.hashes).sum()) if reference else None,
        tokens,
    )


def _sample(saliency: pa.Table, options: Attribution) -> TokenSample:
    return TokenSample.of(
        pc.list_value_length(saliency["tokens"]).to_numpy(),
        pc.list_flatten(saliency["tokens"]).to_pylist(),
        pc.list_flatten(saliency["occurrences"]).to_numpy(),
        pc.list_flatten(saliency["relative"]).to_numpy(),
        saliency["mean"].to_numpy(),
        options.aggregation,
    )
