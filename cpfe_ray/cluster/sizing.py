"""How many copies of the model a cluster runs, what each is given, and where other tasks run."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from cpfe_ray.config import Cluster

Node = Mapping[str, float]  # a node's resources, such as "CPU", "GPU" and "memory"

# Tokenising this many shards takes about as long as a new process takes to import torch.
_SHARDS_PER_LOADER = 50
_LOADERS_PER_ACTOR = {"cpu": 1 / 8, "gpu": 8}
_ACTOR_BASE_BYTES = 1 << 30
# Actors that reserved every CPU would wait for ever for their input. So each leaves a few slivers
# of a CPU free, and the tasks that load and store its shards ask for only one sliver.
_CPU_SLIVER = 0.001
_ENOUGH_WITHOUT_GPUS = 0.25  # the share of a fixed cluster's CPUs that is enough for tasks


@dataclass(frozen=True)
class ActorPool:
    """The number of model actors to start, and the resources that each one gets."""

    size: int
    cores: float  # for each actor, as are the next two
    gpus: float
    memory: float  # in bytes
    task_cpus: float  # for each task that loads or stores a shard

    @property
    def reserved_cpus(self) -> float:
        """Return the CPUs that an actor reserves: just under its cores, so that tasks can run."""
        return max(round(self.cores - 4 * _CPU_SLIVER, 4), 0)

    def loaders(self, shards: int) -> int:
        """Return the most tasks that should load and tokenise shards at the same time."""
        wanted = self.size * _LOADERS_PER_ACTOR["gpu" if self.gpus else "cpu"]
        return math.ceil(min(wanted, shards / _SHARDS_PER_LOADER))


def actor_pool(options: Cluster, parameters: int, nodes: Collection[Node]) -> ActorPool:
    """Return the pool that fits these nodes, for a model with this many parameters."""
    gpus = options.gpus_per_actor
    if gpus is None:
        gpus = 1 if any(node.get("GPU") for node in nodes) else 0
    return _on_gpus(options, gpus, nodes) if gpus else _on_cpus(options, parameters, nodes)


def _on_gpus(options: Cluster, gpus: float, nodes: Collection[Node]) -> ActorPool:
    """Size a pool of GPU actors. Each gets one core, or less if a node has too few."""
    sizes = [(node.get("CPU", 0), int(node.get("GPU", 0)) * int(1 / gpus + 1e-9)) for node in nodes]
    cores = min((min(count / copies, 1) for count, copies in sizes if copies), default=gpus)
    is_core_free = not nodes or any(count - cores * copies >= 1 for count, copies in sizes)
    size = _size(options, sum(copies for _, copies in sizes))
    return ActorPool(size, cores, gpus, 0, 1 if is_core_free else _CPU_SLIVER)


def _on_cpus(options: Cluster, parameters: int, nodes: Collection[Node]) -> ActorPool:
    """Size a pool of CPU actors. Each gets one core, or more if memory limits their number."""
    sizes = [(node["CPU"], node.get("memory", 0)) for node in nodes if node.get("CPU")]
    memory = _ACTOR_BASE_BYTES + 8.0 * parameters
    memory = min(memory, max((size for _, size in sizes), default=0) or memory)
    fits = [(count, size // memory) for count, size in sizes if size >= memory]
    cores = min((math.ceil(count / copies) for count, copies in fits), default=1)
    capacity = sum(int(min(count // cores, copies)) for count, copies in fits)
    return ActorPool(_size(options, capacity), cores, 0, memory, _CPU_SLIVER)


def _size(options: Cluster, capacity: int) -> int:
    """Return the number of actors, which may exceed `capacity` only if the cluster autoscales."""
    wanted = options.actors or capacity
    return max(1, wanted if options.wait_s else min(wanted, capacity))


def gpu_nodes_to_avoid(nodes: Mapping[str, Node], autoscales: bool) -> list[str]:
    """Return the ids of the nodes with GPUs, which tasks should avoid.

    The list is empty if no other node has a CPU, or if the GPU nodes have most of the CPUs of a
    cluster that cannot grow.
    """
    with_gpus = [node_id for node_id, node in nodes.items() if node.get("GPU")]
    cpus = {node_id: node.get("CPU", 0) for node_id, node in nodes.items()}
    elsewhere = sum(cpus.values()) - sum(cpus[node_id] for node_id in with_gpus)
    is_enough = autoscales or elsewhere >= _ENOUGH_WITHOUT_GPUS * sum(cpus.values())
    return with_gpus if elsewhere and is_enough else []
