"""What a worker does with one platform's texts: compare them with the reference's."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.config import Attribution
from cpfe_ray.data.cells import text_hashes
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.stats.tokens import ClassTokens, TokenSample, describe
from cpfe_ray.steps.cached import Outputs
from cpfe_ray.storage.parquet import read_parquet


@dataclass(frozen=True)
class Texts:
    hashes: np.ndarray
    by_class: list[TokenSample] | None


@dataclass(frozen=True)
class TextSummary:
    truncated: int | None = None
    shared_with_reference: int | None = None
    tokens: list[ClassTokens] | None = None
    repeated: int | None = None


def gather_texts(platform: PlatformRows, outputs: Outputs | None, options: Attribution) -> Texts:
    hashes = [shard.read(["text_hash"])[0].to_numpy() for shard in platform.shards]
    if outputs is None or not outputs.saliency_texts:
        return Texts(np.concatenate(hashes), None)
    samples = outputs.samples(platform)
    saliency = pa.concat_tables(
        read_parquet(outputs.saliency_file(shard, sample))
        for shard, sample in zip(platform.shards, samples, strict=True)
        if len(sample.rows)
    )
    labels = np.concatenate([sample.labels for sample in samples])
    sampled = [each[sample.rows] for each, sample in zip(hashes, samples, strict=True)]
    by_content = np.argsort(np.concatenate(sampled), kind="stable")
    return Texts(
        np.concatenate(hashes),
        [
            _token_sample(saliency.take(by_content[labels[by_content] == index]), options)
            for index in range(len(outputs.output_of_class))
        ],
    )


def summarise_texts(
    platform: PlatformRows,
    outputs: Outputs | None,
    reference: Texts | None,
    options: Attribution,
    seed: int,
) -> TextSummary:
    texts = gather_texts(platform, outputs, options)
    tokens = truncated = None
    if texts.by_class:
        theirs = reference.by_class if reference else None
        tokens = [
            describe(sample, theirs[index] if theirs else None, options, [seed, index])
            for index, sample in enumerate(texts.by_class)
        ]
    if outputs:
        flags = (read_parquet(outputs.scores_file(s), ["truncated"])[0] for s in platform.shards)
        truncated = sum(pc.sum(each).as_py() for each in flags)
    shared = int(np.isin(texts.hashes, reference.hashes).sum()) if reference else None
    written = np.sort(texts.hashes[texts.hashes != text_hashes(pa.array([""]))[0]])
    return TextSummary(truncated, shared, tokens, int((written[1:] == written[:-1]).sum()))


def _token_sample(saliency: pa.Table, options: Attribution) -> TokenSample:
    return TokenSample.of(
        pc.list_value_length(saliency["tokens"]).to_numpy(),
        pc.list_flatten(saliency["tokens"]).to_pylist(),
        pc.list_flatten(saliency["occurrences"]).to_numpy(),
        pc.list_flatten(saliency["relative"]).to_numpy(),
        saliency["mean"].to_numpy(),
        options.aggregation,
    )
