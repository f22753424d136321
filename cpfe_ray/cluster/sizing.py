"""How many copies of the model a cluster runs, and what each is given."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from cpfe_ray.config import Cluster

_SHARDS_PER_LOADER = 50  # about as long to tokenise as a new process takes to import torch
_LOADERS_PER_ACTOR = {"cpu": 1 / 8, "gpu": 8}
_ACTOR_BASE_BYTES = 1 << 30


@dataclass(frozen=True)
class ActorPool:
    size: int
    cores: int
    gpus: float
    memory: float  # bytes for each
    exceeds_cluster: bool  # which is for an autoscaler to mend

    @property
    def reserved_cpus(self) -> float:
        """Less than it uses: actors that held every CPU would wait for ever for their input."""
        return max(self.cores - 1, 0.5) if self.cores else 0

    @property
    def task_cpus(self) -> float:
        """For each task on either side of the actors."""
        if self.cores and self.exceeds_cluster:  # the actors may take every CPU that there is
            return 0
        return 0.5 if self.cores == 1 else 1

    def loaders(self, shards: int) -> int:
        """The most tasks that tokenise at once."""
        wanted = self.size * _LOADERS_PER_ACTOR["gpu" if self.gpus else "cpu"]
        return math.ceil(min(wanted, shards / _SHARDS_PER_LOADER))


def actor_pool(
    options: Cluster, parameters: int, nodes: Collection[Mapping[str, float]]
) -> ActorPool:
    gpus = options.gpus_per_actor
    if gpus is None:
        gpus = 1 if any(has.get("GPU") for has in nodes) else 0
    memory = 0.0
    if gpus:
        cores, room = 0, sum(int(has.get("GPU", 0)) * int(1 / gpus + 1e-9) for has in nodes)
    else:
        # One core each, unless memory holds fewer copies of the model than there are cores.
        need = _ACTOR_BASE_BYTES + 8 * parameters
        sizes = [(has.get("CPU", 0), max(1, has.get("memory", 0) // need)) for has in nodes]
        cores = min((math.ceil(count / copies) for count, copies in sizes if count), default=1)
        room = sum(int(count // cores) for count, _ in sizes)
        memory = min([need, *(has.get("memory", 0) for has in nodes if has.get("CPU"))])
    wanted = options.actors or room
    size = max(1, wanted if options.wait_s else min(wanted, room))
    return ActorPool(size, cores, gpus, memory, size > room)
