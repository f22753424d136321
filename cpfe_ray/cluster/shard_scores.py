"""One shard through the model and into the cache, and back out again."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from cpfe_ray.data.shards import Shard
from cpfe_ray.errors import InputError
from cpfe_ray.storage.cache import ScoreCache
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.parquet import is_whole, read_parquet, write_parquet

if TYPE_CHECKING:
    from cpfe_ray.model.scorer import Scorer

_GRADIENT_COST = 2.2  # a pass with gradients, in plain passes
_SALIENCY = pa.schema(
    {
        "tokens": pa.list_(pa.string()),
        "occurrences": pa.list_(pa.int32()),
        "relative": pa.list_(pa.float64()),
        "mean": pa.float64(),
    }
)


def mark_twins(shards: Sequence[Shard]) -> None:
    """A sample decides the batches and so the last bits. Twins must not race for one file."""
    samples = {(shard.texts_digest, shard.saliency_rows.tobytes()) for shard in shards}
    count = Counter(digest for digest, _ in samples)
    for shard in shards:
        shard.has_twin = count[shard.texts_digest] > 1


@dataclass(frozen=True)
class ModelOutputs:
    """Where a model's work is kept, and which of its outputs is each class."""

    cache: ScoreCache
    output_of_class: list[int]

    def scores_file(self, shard: Shard) -> Location:
        if shard.has_twin:
            return self.cache.scores_beside_sample(str(shard.texts_digest), shard.saliency_rows)
        return self.cache.scores(str(shard.texts_digest))

    def saliency_file(self, shard: Shard) -> Location:
        return self.cache.saliency(
            str(shard.texts_digest), shard.saliency_rows, self.targets(shard)
        )

    def targets(self, shard: Shard) -> np.ndarray:
        return np.array(self.output_of_class)[shard.saliency_labels]

    def logits(self, shard: Shard) -> np.ndarray:
        columns = [f"logit_{output}" for output in self.output_of_class]
        table = read_parquet(self.scores_file(shard), columns)
        return np.column_stack([table[name].to_numpy() for name in columns])

    def truncated(self, shard: Shard) -> int:
        return int(read_parquet(self.scores_file(shard), ["truncated"])[0].to_numpy().sum())

    def missing(self, platform: str, shard: Shard) -> "Work | None":
        sampled = len(shard.saliency_rows)
        scores = not is_whole(self.scores_file(shard))
        saliency = bool(sampled) and not is_whole(self.saliency_file(shard))
        return Work(platform, shard, self, scores) if scores or saliency else None


@dataclass(frozen=True)
class Work:
    platform: str
    shard: Shard
    outputs: ModelOutputs
    needs_scores: bool

    @property
    def texts(self) -> int:
        return self.shard.rows if self.needs_scores else len(self.shard.saliency_rows)

    @property
    def cost(self) -> float:
        sampled = len(self.shard.saliency_rows)
        return self.shard.size / self.shard.rows * (self.texts + (_GRADIENT_COST - 1) * sampled)

    def do(self, scorer: "Scorer") -> None:
        """Safe to repeat: it writes the same files."""
        shard, outputs = self.shard, self.outputs
        texts, sampled = shard.read(["text"])[0].to_pylist(), shard.saliency_rows.tolist()
        if not self.needs_scores:
            texts, sampled = [texts[row] for row in sampled], list(range(len(sampled)))
        targets = dict(zip(sampled, outputs.targets(shard).tolist(), strict=True))
        # Even if its saliency is cached: without the sample, batches and so last bits would differ.
        scored = scorer.score(texts, targets)
        finite = np.isfinite(scored.logits).all(axis=1)
        for row, text in scored.saliency.items():
            finite[row] &= np.isfinite(text.mean)
        if not finite.all():
            row = int(finite.argmin())
            row = row if self.needs_scores else int(shard.saliency_rows[row])
            raise InputError(
                f"the model gives no finite result for text {shard.first_row + row + 1:,}. Use "
                "inference.precision=float32, and check that the tokenizer can read that text."
            )
        if sampled:
            rows = [vars(scored.saliency[row]) for row in sampled]
            write_parquet(outputs.saliency_file(shard), pa.Table.from_pylist(rows, _SALIENCY))
        if self.needs_scores:
            logits = {f"logit_{i}": column for i, column in enumerate(scored.logits.T.copy())}
            write_parquet(
                outputs.scores_file(shard), pa.table(logits | {"truncated": scored.truncated})
            )
