"""How many copies of the model a cluster runs, what each is given, and where other tasks run."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from cpfe_ray.config import Cluster

Node = Mapping[str, float]  # a node's resources, such as "CPU", "GPU" and "memory"

_SHARDS_PER_LOADER = 10  # tokenising so many takes about as long as starting a process
_LOADERS_PER_CPU_ACTOR, _LOADERS_PER_GPU_ACTOR = 1 / 8, 16
_CPU_ACTOR_BYTES, _GPU_ACTOR_BYTES = 1 << 30, 2 << 30  # besides the weights
# The tasks that load and store an actor's shards ask for only a sliver of a CPU, and each actor
# leaves a few slivers free. So they need no whole core, and never make a cluster grow.
TASK_CPUS = 0.001
_SPARED_CPUS, _SPARED_MEMORY = 4 * TASK_CPUS, 0.05
_ENOUGH_WITHOUT_GPUS = 0.25  # the share of a fixed cluster's CPUs that is enough for tasks


@dataclass(frozen=True)
class ActorPool:
    """The number of model actors to start, and the resources that each one gets."""

    size: int
    cores: float  # for each actor, as are the next two
    gpus: float
    memory: float  # of its node, in bytes
    most_loaders: float

    @property
    def leaves_cores_for_reading(self) -> bool:
        """Return whether there are more cores for tasks than the actors hold."""
        return self.most_loaders > self.size * self.cores

    @property
    def reserved_cpus(self) -> float:
        """Return the CPUs that an actor reserves: just under its cores, so that tasks can run."""
        return max(round(self.cores - _SPARED_CPUS, 4), 0)

    @property
    def reserved_memory(self) -> int:
        """Return the bytes that an actor reserves. Tasks ask for a little too."""
        return int(self.memory * (1 - _SPARED_MEMORY))

    def loaders(self, shards: int) -> int:
        """Return the most tasks that should load and tokenise shards at the same time."""
        return math.ceil(min(self.most_loaders, shards / _SHARDS_PER_LOADER))


def gpus_per_actor(options: Cluster, nodes: Collection[Node]) -> float:
    """Return each actor's share of a GPU: as set, or else a whole one if any node has one."""
    if options.gpus_per_actor is None:
        return 1 if any(node.get("GPU") for node in nodes) else 0
    return options.gpus_per_actor


def actor_pool(
    options: Cluster, parameters: int, nodes: Collection[Node], free: Collection[Node]
) -> ActorPool:
    """Return a model's pool, given all that each node has and what other jobs left `free`."""
    if gpus := gpus_per_actor(options, nodes):
        return _on_gpus(options, gpus, _GPU_ACTOR_BYTES + 4.0 * parameters, nodes, free)
    return _on_cpus(options, _CPU_ACTOR_BYTES + 8.0 * parameters, nodes, free)


def _on_gpus(
    options: Cluster, gpus: float, memory: float, nodes: Collection[Node], free: Collection[Node]
) -> ActorPool:
    """Size a pool of GPU actors. Each gets a core and `memory`, or less where a node lacks it."""

    def gpu_shares(node: Node) -> int:
        whole, part = divmod(node.get("GPU", 0), 1)
        return int(whole) * int(1 / gpus + 1e-9) + int(part / gpus + 1e-9)

    def least_per_share(some: Collection[Node]) -> float:
        return min((n.get("memory", 0) // gpu_shares(n) for n in some if gpu_shares(n)), default=0)

    def copies(node: Node) -> int:
        return int(min(gpu_shares(node), node.get("memory", 0) // memory if memory else math.inf))

    # Until a GPU node is there, this is 0: an autoscaler may not know that node's memory.
    memory = min(memory, least_per_share(nodes), max(least_per_share(free), _GPU_ACTOR_BYTES))
    hosts = [node for node in free if copies(node)]
    cores = min((min(node.get("CPU", 0) / copies(node), 1) for node in hosts), default=gpus)
    size = _size(options, sum(map(copies, nodes)), sum(map(copies, free)))
    spare_cores = math.inf if options.wait_s else sum(n.get("CPU", 0) for n in free) - size * cores
    loaders = max(min(size * _LOADERS_PER_GPU_ACTOR, spare_cores), 1)
    return ActorPool(size, cores, gpus, memory, loaders)


def _on_cpus(
    options: Cluster, memory: float, nodes: Collection[Node], free: Collection[Node]
) -> ActorPool:
    """Size a pool of CPU actors. Each gets one core, or more if memory limits their number."""
    sizes = [(node["CPU"], node.get("memory", 0)) for node in nodes if node.get("CPU")]
    memory = min(memory, max((size for _, size in sizes), default=0) or memory)
    cores = min((math.ceil(n / (size // memory)) for n, size in sizes if size >= memory), default=1)

    def copies(node: Node) -> int:
        return int(min(node.get("CPU", 0) // cores, node.get("memory", 0) // memory))

    size = _size(options, sum(map(copies, nodes)), sum(map(copies, free)))
    return ActorPool(size, cores, 0, memory, size * _LOADERS_PER_CPU_ACTOR)


def _size(options: Cluster, capacity: int, free_capacity: int) -> int:
    """Return the number of actors: by default, as many as can start at once, or else one.

    A number that the user sets may exceed `capacity` only if the cluster autoscales.
    """
    wanted = options.actors or free_capacity
    return max(1, wanted if options.wait_s else min(wanted, capacity))


def gpu_nodes_to_avoid(nodes: Mapping[str, Node], autoscales: bool) -> list[str]:
    """Return the ids of the GPU nodes, if the other nodes have enough CPUs for the tasks."""
    with_gpus = [node_id for node_id, node in nodes.items() if node.get("GPU")]
    cpus = {node_id: node.get("CPU", 0) for node_id, node in nodes.items()}
    elsewhere = sum(cpus.values()) - sum(cpus[node_id] for node_id in with_gpus)
    is_enough = autoscales or elsewhere >= _ENOUGH_WITHOUT_GPUS * sum(cpus.values())
    return with_gpus if elsewhere and is_enough else []
