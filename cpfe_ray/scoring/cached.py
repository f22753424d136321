"""A platform's model outputs in the cache: which files hold them, and which are still to make."""

from dataclasses import dataclass, replace

import numpy as np

from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.shards import Shard
from cpfe_ray.scoring.saliency_sample import Sample, sample_by_shard
from cpfe_ray.stats.scores import ScoreKind
from cpfe_ray.storage.cache import ScoreCache
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.parquet import is_whole

_GRADIENT_COST = 2.2  # a pass with gradients, in plain passes


@dataclass(frozen=True)
class Outputs:
    """One model's outputs, for one choice of the texts that get saliency."""

    cache: ScoreCache
    output_of_class: list[int]
    score_kind: ScoreKind
    saliency_texts: int  # for each class; 0 for none
    seed: int
    may_last: bool  # only a model with a revision can be known again

    def staged_in(self, staging: Location) -> "Outputs":
        return self if self.may_last else replace(self, cache=ScoreCache(staging / "scores"))

    def samples(self, platform: PlatformRows) -> list[Sample]:
        return sample_by_shard(platform.shards, self.saliency_texts, self.seed)

    def targets(self, sample: Sample) -> np.ndarray:
        return np.array(self.output_of_class)[sample.labels]

    def scores_file(self, shard: Shard) -> Location:
        return self.cache.scores(str(shard.texts_digest))

    def saliency_file(self, shard: Shard, sample: Sample) -> Location:
        return self.cache.saliency(str(shard.texts_digest), sample.rows, self.targets(sample))


@dataclass(frozen=True)
class Work:
    """What the model has to do for one shard. A file is None where it is not to be made."""

    platform: str
    text_columns: list[str]
    shard: Shard
    sampled_rows: np.ndarray
    targets: np.ndarray
    scores_file: Location | None
    saliency_file: Location | None

    @property
    def texts(self) -> int:
        return self.shard.rows if self.scores_file else len(self.sampled_rows)

    @property
    def cost(self) -> float:
        passes = self.texts + (_GRADIENT_COST - 1) * len(self.sampled_rows)
        return self.shard.size / self.shard.rows * passes


def missing_work(platform: PlatformRows, outputs: Outputs) -> list[Work]:
    found = []
    for shard, sample in zip(platform.shards, outputs.samples(platform), strict=True):
        scores = _if_missing(outputs.scores_file(shard))
        saliency = _if_missing(outputs.saliency_file(shard, sample)) if len(sample.rows) else None
        if scores or saliency:
            # With its sample even if that is cached: other batches would give other last bits.
            targets = outputs.targets(sample)
            name, texts = platform.name, platform.form.texts
            found.append(Work(name, texts, shard, sample.rows, targets, scores, saliency))
    return found


def _if_missing(file: Location) -> Location | None:
    return None if is_whole(file) else file
