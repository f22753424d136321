"""How many copies of the model a cluster runs, what each is given, and where other tasks run."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from cpfe_ray.config import Cluster

Node = Mapping[str, float]  # its resources

_SHARDS_PER_LOADER = 50  # about as long to tokenise as a new process takes to import torch
_LOADERS_PER_ACTOR = {"cpu": 1 / 8, "gpu": 8}
_ACTOR_BASE_BYTES = 1 << 30
# Actors that held every CPU would wait for ever for their input, so each leaves a few of these.
_SLIVER = 0.001
_ENOUGH_WITHOUT_GPUS = 0.25  # of a fixed cluster's CPUs


@dataclass(frozen=True)
class ActorPool:
    size: int
    cores: float  # for each
    gpus: float
    memory: float  # bytes
    task_cpus: float  # for each task on either side of the actors

    @property
    def reserved_cpus(self) -> float:
        return max(round(self.cores - 4 * _SLIVER, 4), 0)

    def loaders(self, shards: int) -> int:
        """The most tasks that tokenise at once."""
        wanted = self.size * _LOADERS_PER_ACTOR["gpu" if self.gpus else "cpu"]
        return math.ceil(min(wanted, shards / _SHARDS_PER_LOADER))


def actor_pool(options: Cluster, parameters: int, nodes: Collection[Node]) -> ActorPool:
    gpus = options.gpus_per_actor
    if gpus is None:
        gpus = 1 if any(has.get("GPU") for has in nodes) else 0
    return _on_gpus(options, gpus, nodes) if gpus else _on_cpus(options, parameters, nodes)


def _on_gpus(options: Cluster, gpus: float, nodes: Collection[Node]) -> ActorPool:
    """A core each, to keep the GPU fed, unless a node has fewer cores than actors."""
    sizes = [(has.get("CPU", 0), int(has.get("GPU", 0)) * int(1 / gpus + 1e-9)) for has in nodes]
    cores = min((min(count / copies, 1) for count, copies in sizes if copies), default=gpus)
    is_core_free = not nodes or any(count - cores * copies >= 1 for count, copies in sizes)
    size = _size(options, sum(copies for _, copies in sizes))
    return ActorPool(size, cores, gpus, 0, 1 if is_core_free else _SLIVER)


def _on_cpus(options: Cluster, parameters: int, nodes: Collection[Node]) -> ActorPool:
    """A core each, or more where memory holds fewer copies than that on every node."""
    sizes = [(has["CPU"], has.get("memory", 0)) for has in nodes if has.get("CPU")]
    memory = _ACTOR_BASE_BYTES + 8.0 * parameters
    memory = min(memory, max((has for _, has in sizes), default=0) or memory)
    fits = [(count, has // memory) for count, has in sizes if has >= memory]
    cores = min((math.ceil(count / copies) for count, copies in fits), default=1)
    room = sum(int(min(count // cores, copies)) for count, copies in fits)
    return ActorPool(_size(options, room), cores, 0, memory, _SLIVER)


def _size(options: Cluster, room: int) -> int:
    wanted = options.actors or room
    return max(1, wanted if options.wait_s else min(wanted, room))


def spared_nodes(nodes: Mapping[str, Node], autoscales: bool) -> list[str]:
    """Those with GPUs, unless they have most of the CPUs of a cluster that cannot grow."""
    spared = [node for node, has in nodes.items() if has.get("GPU")]
    cpus = {node: has.get("CPU", 0) for node, has in nodes.items()}
    elsewhere = sum(cpus.values()) - sum(cpus[node] for node in spared)
    is_enough = autoscales or elsewhere >= _ENOUGH_WITHOUT_GPUS * sum(cpus.values())
    return spared if elsewhere and is_enough else []
