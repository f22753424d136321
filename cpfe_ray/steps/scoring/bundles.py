"""Joins small shards into *bundles*, which go through the model together and fill its batches."""

from collections.abc import Sequence

from cpfe_ray.steps.scoring.cached import Work

Bundle = Sequence[Work]


def bundles_of(todo: Sequence[Work], least_bytes: int) -> list[Bundle]:
    """Join the shards into bundles of at least `least_bytes` of texts. One may be smaller.

    The costliest come first, so that no large one is left until the end. Taking whole bundles out
    of `todo` leaves the others as they were, so a resumed run makes the same batches.
    """
    bundles: list[list[Work]] = []
    size = least_bytes
    for work in sorted(todo, key=lambda work: -work.shard.size):
        if size >= least_bytes:
            bundles.append([])
            size = 0
        bundles[-1].append(work)
        size += work.shard.size
    return sorted(bundles, key=lambda bundle: -sum(work.cost for work in bundle))
