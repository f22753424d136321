"""Summarises one platform's texts: repeats, overlap with the reference, tokens and weak spots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cpfe_ray.config import Attribution, Settings
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.shards import Shard
from cpfe_ray.data.validate import cells, design_columns
from cpfe_ray.judge.evidence import Evidence
from cpfe_ray.limits import MAX_SEARCHED_ROWS
from cpfe_ray.stats.fingerprint import scrambled
from cpfe_ray.stats.sample import as_weighted
from cpfe_ray.stats.tokens import ClassTokens, TokenSample, describe, private_tokens
from cpfe_ray.stats.weak_spots import TextFeatures, WeakSpots, find_weak_spots
from cpfe_ray.steps.scoring.cached import Outputs
from cpfe_ray.steps.scoring.scored_rows import ScoredRows
from cpfe_ray.storage.parquet import read_parquet


@dataclass(frozen=True)
class Repeats:
    """How many rows have a value in some column, and how many distinct values they have."""

    rows: int
    distinct: int

    @classmethod
    def among(cls, hashes: np.ndarray) -> "Repeats":
        """Count a column's hashed cells, without empty ones and placeholders like `[deleted]`."""
        values = np.sort(hashes[~np.isin(hashes, cells.PLACEHOLDER_HASHES)])
        return cls(len(values), len(values) - int((values[1:] == values[:-1]).sum()))

    @property
    def count(self) -> int:
        return self.rows - self.distinct

    def are_at_least(self, min_count: int, min_share: float) -> bool:
        return self.count >= max(min_count, min_share * self.rows)


@dataclass(frozen=True)
class Texts:
    """The hashes of a platform's evaluated texts, and each class's token saliency, if any."""

    hashes: np.ndarray
    by_class: list[TokenSample] | None


@dataclass(frozen=True)
class TextSummary:
    """What a report says about a platform's texts. A field is None where it does not apply."""

    truncated: int | None = None
    shared_with_reference: int | None = None
    tokens: list[ClassTokens] | None = None
    repeated: int | None = None
    overlap: float | None = None  # the share of its distinct texts that the reference has too


def cell_hashes(table: pa.Table, column: str) -> np.ndarray:
    """Return a hash of each cell in the column, as an array that may be modified."""
    if column not in table.column_names:  # some of a folder's files may lack it
        return np.full(len(table), cells.EMPTY_TEXT)
    values = table[column].combine_chunks()
    if pa.types.is_integer(values.type):
        return values.to_numpy().copy()
    return design_columns.group_hashes(values)


def joined_texts(table: pa.Table, columns: Sequence[str]) -> pa.Array:
    """Return each row's text, or its pair of texts with a space between them."""
    texts = (table[name].combine_chunks() for name in columns)
    return pc.binary_join_element_wise(*texts, pa.scalar(" ", pa.large_string()))


def gather_texts(platform: PlatformRows, outputs: Outputs | None, options: Attribution) -> Texts:
    """Read a platform's text hashes from its shards, and its saliency from the cache."""
    hashes = np.concatenate([_hashes(s) for s in platform.shards if s.evaluated])
    if outputs is None or not outputs.saliency_texts:
        return Texts(hashes, None)
    both = zip(platform.shards, outputs.samples(platform), strict=True)
    samples = [(shard, sample) for shard, sample in both if len(sample.rows)]
    saliency = pa.concat_tables(read_parquet(outputs.saliency_file(*each)) for each in samples)
    labels = np.concatenate([sample.labels for _, sample in samples])
    columns = platform.form.texts
    sampled = pa.concat_tables(
        shard.read(["text_hash", *columns]).take(sample.rows) for shard, sample in samples
    )
    saliency = saliency.append_column("text", joined_texts(sampled, columns))
    by_content = np.argsort(sampled["text_hash"].to_numpy(), kind="stable")
    classes = range(len(outputs.output_of_class) + platform.rule.adds_class)
    parts = (saliency.take(by_content[labels[by_content] == index]) for index in classes)
    return Texts(hashes, [_token_sample(part, options) for part in parts])


def summarise_texts(
    platform: PlatformRows,
    outputs: Outputs | None,
    reference: Texts | None,
    options: Attribution,
    seed: int,
) -> TextSummary:
    """Summarise a platform's texts, and compare them with the reference's if those are passed."""
    texts = gather_texts(platform, outputs, options)
    tokens = truncated = None
    if texts.by_class:
        theirs = (reference and reference.by_class) or []
        both = enumerate(zip_longest(texts.by_class, theirs))
        tokens = [describe(own, other, options, [seed, index]) for index, (own, other) in both]
    if outputs:
        truncated = sum(_truncated(shard, outputs) for shard in platform.shards if shard.evaluated)
    summary = TextSummary(truncated, None, tokens, Repeats.among(texts.hashes).count)
    if reference is None:
        return summary
    is_shared = np.isin(texts.hashes, reference.hashes)
    shared, distinct = (Repeats.among(h).distinct for h in (texts.hashes[is_shared], texts.hashes))
    overlap = shared / distinct if distinct else None
    return replace(summary, shared_with_reference=int(is_shared.sum()), overlap=overlap)


def _hashes(shard: Shard) -> np.ndarray:
    """Return the text's hash for each row of the shard whose label is a class."""
    hashes, labels = (each.to_numpy() for each in shard.read(["text_hash", "label"]).columns)
    return hashes[labels >= 0]


def _truncated(shard: Shard, outputs: Outputs) -> int:
    flags = read_parquet(outputs.scores_file(shard), ["truncated"])[0].to_numpy()
    if shard.evaluated < shard.rows:
        flags = flags[shard.read(["label"])[0].to_numpy() >= 0]
    return int(flags.sum())


def _token_sample(saliency: pa.Table, options: Attribution) -> TokenSample:
    sample = TokenSample.of(
        pc.list_value_length(saliency["tokens"]).to_numpy(),
        pc.list_flatten(saliency["tokens"]).to_pylist(),
        pc.list_flatten(saliency["occurrences"]).to_numpy(),
        pc.list_flatten(saliency["relative"]).to_numpy(),
        saliency["mean"].to_numpy(),
        options.aggregation,
    )
    private = private_tokens(saliency["text"].to_pylist(), saliency["tokens"].to_pylist())
    return replace(sample, private=private)


def search_texts(
    platform: PlatformRows,
    outputs: Outputs | None,
    evidence: Evidence | None,
    settings: Settings,
    n_searches: int,
) -> WeakSpots:
    """Return a platform's weak spots. A large one is sampled by the seeded hashes of its texts.

    `evidence` is needed only for a platform with unlabelled rows, which change the rows' weights.
    """
    scored, columns = ScoredRows.of(platform, outputs), platform.form.texts
    sizes, salt = platform.tally.class_sizes, np.uint64(settings.seed)
    shares = _sampled_shares(np.array([sizes[index] for index in range(max(sizes) + 1)]))
    collected, tables, scores = TextFeatures(), [], []
    for table, shard_scores in scored.evaluated(["text_hash", *columns]):
        draws = scrambled(table["text_hash"].to_numpy() ^ salt) / 2**64
        chosen = np.flatnonzero(draws <= shares[table["label"].to_numpy()])
        table = table.take(chosen).combine_chunks()
        if len(table):
            collected.add(joined_texts(table, columns))
            tables.append(table.drop_columns(columns))
            scores.append(shard_scores[chosen])
    if not tables:
        return WeakSpots(0, [])
    whole = pa.concat_tables(tables)
    sampling = evidence.sampling if evidence else None
    rows = as_weighted(scored.predictions(whole, np.concatenate(scores)), sampling)
    hashes = whole["text_hash"].to_numpy()
    return find_weak_spots(rows, hashes, *collected.table(), settings.alpha, n_searches)


def _sampled_shares(class_sizes: np.ndarray) -> np.ndarray:
    """Return the share of each class to search, so that only the largest classes lose rows."""
    ascending = np.sort(class_sizes)
    room = MAX_SEARCHED_ROWS - (ascending.cumsum() - ascending)
    most_per_class = (room / np.arange(len(ascending), 0, -1)).max()
    return np.minimum(most_per_class / np.maximum(class_sizes, 1), 1)
