"""The texts whose saliency is measured: for each class, those with the lowest seeded hashes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cpfe_ray.data.shards import Shard


class Sample(NamedTuple):
    """Of one shard: the chosen rows, in order, and their labels."""

    rows: np.ndarray
    labels: np.ndarray


def sample_by_shard(shards: Sequence[Shard], per_class: int, seed: int) -> list[Sample]:
    salt, multiplier = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    kept = np.empty(0, [("label", "i2"), ("priority", "u8"), ("shard", "i4"), ("row", "i4")])
    for index, shard in enumerate(shards if per_class else ()):
        if not shard.evaluated:
            continue
        table = shard.read(["label", "text_hash"])
        new = np.empty(shard.rows, kept.dtype)
        new["label"], new["shard"], new["row"] = table["label"], index, np.arange(shard.rows)
        new["priority"] = (table["text_hash"].to_numpy() ^ salt) * (multiplier | np.uint64(1))
        rows = np.concatenate([kept, new[new["label"] >= 0]])
        rows = rows[np.lexsort((rows["priority"], rows["label"]))]
        place_in_class = np.arange(len(rows)) - np.searchsorted(rows["label"], rows["label"])
        kept = rows[place_in_class < per_class]
    kept = kept[np.lexsort((kept["row"], kept["shard"]))]
    parts = np.split(kept, np.searchsorted(kept["shard"], np.arange(1, len(shards))))
    return [Sample(part["row"].copy(), part["label"].copy()) for part in parts]
