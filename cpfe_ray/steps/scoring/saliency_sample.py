"""Chooses the texts whose saliency is measured."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cpfe_ray.data.shards import Shard


class SaliencySample(NamedTuple):
    """The rows of one shard that get saliency, in ascending order, and their labels."""

    rows: np.ndarray
    labels: np.ndarray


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
