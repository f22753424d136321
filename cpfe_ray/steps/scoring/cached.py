"""Works out which outputs a platform needs of the model, and which of those the cache lacks."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.shards import Shard
from cpfe_ray.model.probe import Probe
from cpfe_ray.stats.scores import ScoreKind
from cpfe_ray.storage.location import Location
from cpfe_ray.storage.parquet import is_whole, metadata_if_whole

_GRADIENT_COST = 2.2  # the time of a pass with gradients, relative to one without
_PROBE = b"probe"
_LAYOUT = 4  # raise it when a change to the model pass would alter what is stored


class SaliencySample(NamedTuple):
    """The rows of one shard that get saliency, in ascending order, and their labels."""

    rows: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Outputs:
    """Where one model's scores and saliency are cached, and which texts get saliency."""

    folder: Location
    output_of_class: list[int]  # the model's output for each of the audit's classes
    score_kind: ScoreKind
    saliency_texts: int  # how many texts of each class get saliency; may be 0
    seed: int
    is_reusable: bool  # later runs may reuse the files, which needs a model with a revision
    head: int | None = None  # of a multi-label model, the one output that both classes have

    def class_scores(self, outputs: np.ndarray) -> np.ndarray:
        """Return the model's cached outputs as scores with a column for each of its classes."""
        scores = outputs[:, self.output_of_class]
        if self.head is not None:
            scores[:, 0] = 1 - scores[:, 1] if self.score_kind == "probs" else 0
        return scores

    def staged_in(self, staging: Location) -> "Outputs":
        """Return self if later runs may reuse the files, or else a copy cached in `staging`."""
        return self if self.is_reusable else replace(self, folder=staging / "scores")

    def in_auto_precision(self) -> "Outputs":
        """Return a copy with a cache of its own, for scores that `auto` may give in float16."""
        return replace(self, folder=self.folder.parent / f"{self.folder.name}-auto")

    def may_be_cached(self) -> bool:
        """Return whether an earlier run has left any scores of this model."""
        return any(each.folder.is_folder() for each in (self, self.in_auto_precision()))

    def samples(self, platform: PlatformRows) -> list[SaliencySample]:
        """Return the rows that get saliency in each of the platform's shards."""
        n_classes = len(self.output_of_class)
        return sample_by_shard(platform.shards, self.saliency_texts, self.seed, n_classes)

    def targets(self, sample: SaliencySample) -> np.ndarray:
        """Return, for each sampled row, the index of the model's output for the row's label."""
        return np.array(self.output_of_class)[sample.labels]

    def scores_file(self, shard: Shard) -> Location:
        return self.folder / f"{shard.texts_digest}.parquet"

    def saliency_file(self, shard: Shard, sample: SaliencySample) -> Location:
        chosen = np.concatenate([sample.rows, self.targets(sample)]).astype("<i8").tobytes()
        return self.folder / f"{shard.texts_digest}-saliency-{_digest(chosen)}.parquet"


@dataclass(frozen=True)
class Work:
    """What the model has to do for one shard. A file is None if its results are not needed."""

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


class Lookup(NamedTuple):
    """The work that the cache lacks, and the probes behind the scores that it has."""

    missing: list[Work]
    probes: set[Probe | None]  # None stands for scores that came without one


def cache_folder(root: Location, revision: str | None, options: Mapping[str, Any]) -> Location:
    """Return a model's folder, named by a hash of everything that determines its scores."""
    key = json.dumps([_LAYOUT, revision, options], sort_keys=True)
    return root / "scores" / _digest(key.encode())


def look_up(platform: PlatformRows, outputs: Outputs) -> Lookup:
    """Check a platform's cached scores and saliency. A damaged file counts as missing."""
    found = Lookup([], set())
    for shard, sample in zip(platform.shards, outputs.samples(platform), strict=True):
        scores: Location | None = outputs.scores_file(shard)
        if (metadata := metadata_if_whole(outputs.scores_file(shard))) is not None:
            found.probes.add(Probe(*json.loads(metadata[_PROBE])) if _PROBE in metadata else None)
            scores = None
        saliency = _if_missing(outputs.saliency_file(shard, sample)) if len(sample.rows) else None
        if scores or saliency:
            # Include the sample even if it is cached: without it, the batches would differ.
            targets = outputs.targets(sample)
            name, texts = platform.name, platform.form.texts
            found.missing.append(Work(name, texts, shard, sample.rows, targets, scores, saliency))
    return found


def probe_metadata(probe: Probe | None) -> dict[bytes, str]:
    """Return the metadata with which a file of scores records the probe that came before them."""
    return {_PROBE: json.dumps(probe)} if probe else {}


def _if_missing(file: Location) -> Location | None:
    return None if is_whole(file) else file


def sample_by_shard(
    shards: Sequence[Shard], per_class: int, seed: int, n_classes: int
) -> list[SaliencySample]:
    """Choose up to `per_class` labelled texts of each class, and return each shard's part.

    The texts with the lowest seeded hashes are chosen, so the order of rows does not matter. Only
    the first `n_classes` have an output of the model to explain.
    """
    salt, multiplier = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    chosen = np.empty(0, [("label", "i2"), ("priority", "u8"), ("shard", "i4"), ("row", "i4")])
    for index, shard in enumerate(shards if per_class else ()):
        if not shard.evaluated:
            continue
        table = shard.read(["label", "text_hash"])
        new = np.empty(shard.rows, chosen.dtype)
        new["label"], new["shard"], new["row"] = table["label"], index, np.arange(shard.rows)
        new["priority"] = (table["text_hash"].to_numpy() ^ salt) * (multiplier | np.uint64(1))
        rows = np.concatenate([chosen, new[(new["label"] >= 0) & (new["label"] < n_classes)]])
        rows = rows[np.lexsort((rows["priority"], rows["label"]))]
        place_in_class = np.arange(len(rows)) - np.searchsorted(rows["label"], rows["label"])
        chosen = rows[place_in_class < per_class]
    chosen = chosen[np.lexsort((chosen["row"], chosen["shard"]))]
    parts = np.split(chosen, np.searchsorted(chosen["shard"], np.arange(1, len(shards))))
    return [SaliencySample(part["row"].copy(), part["label"].copy()) for part in parts]


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
