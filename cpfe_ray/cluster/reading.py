"""Ingest as Ray tasks, one for each file or folder."""

from collections.abc import Iterator, Mapping

import ray

from cpfe_ray.cluster.resources import cause_of, next_done
from cpfe_ray.config import Cluster
from cpfe_ray.data.ingest import Failure, ingest
from cpfe_ray.data.sources import Source
from cpfe_ray.data.staging import Rules, StagedPlatform
from cpfe_ray.errors import JobError, quoted
from cpfe_ray.storage.location import Location

_ingest = ray.remote(ingest)


def ingest_on_workers(
    sources: Mapping[int, Source], rules: Rules, staging: Location, options: Cluster
) -> Iterator[tuple[int, list[StagedPlatform | Failure]]]:
    pending = {
        _ingest.remote(source, rules, staging / str(index)): index
        for index, source in sources.items()
    }
    while pending:
        done = next_done(list(pending), options)
        index = pending.pop(done)
        try:
            yield index, ray.get(done)
        except ray.exceptions.RayError as error:
            name = quoted(sources[index].name)
            raise JobError(f"reading platform {name} broke: {cause_of(error)}.") from None
