"""Chooses the texts on which half precision is probed."""

from collections.abc import Sequence

import numpy as np

from cpfe_ray.cluster.executor import Probing
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.model.outputs import NO_TARGET
from cpfe_ray.model.probe import Tuning
from cpfe_ray.steps.scoring.cached import Outputs, Work

# A probe is a fiftieth of the run, within these bounds, so that it costs a small run little.
_SHARE, _LEAST_TEXTS, _MOST_TEXTS = 0.02, 200, 2000
_LEAST_SHARDS = 64  # reading every shard for a few of its texts would be slow


def probing(platforms: Sequence[PlatformRows], outputs: Outputs, text_bytes: int) -> Probing:
    """Draw a seeded probe from the platforms' texts, of which `text_bytes` are still to score."""
    shards = [(platform, shard) for platform in platforms for shard in platform.shards]
    shards.sort(key=lambda each: (each[0].name, each[1].texts_digest))
    sizes = np.array([shard.rows for _, shard in shards])
    count = min(np.clip(int(_SHARE * sizes.sum()), _LEAST_TEXTS, _MOST_TEXTS), sizes.sum())
    random = np.random.default_rng(outputs.seed)
    order = random.permutation(len(shards))
    chosen = order[: max(_LEAST_SHARDS, np.searchsorted(sizes[order].cumsum(), count) + 1)]
    counts = random.multivariate_hypergeometric(sizes[chosen], count)
    bundle, thresholds = [], []
    for index, count in zip(chosen[counts > 0], counts[counts > 0], strict=True):
        platform, shard = shards[index]
        rows, targets = random.choice(shard.rows, count, replace=False), np.full(count, NO_TARGET)
        bundle.append(Work(platform.name, platform.form.texts, shard, rows, targets, None, None))
        thresholds += [platform.rule.threshold] * count
    rule, has_heads = platforms[0].rule, outputs.head is not None
    positive = outputs.output_of_class[rule.positive] if rule.fallback is None else None
    return Probing(bundle, Tuning(text_bytes, np.array(thresholds, float), positive, has_heads))
