"""What the cluster has, and whether its nodes can reach what the job needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cpfe_ray.config import Cluster
from cpfe_ray.errors import InputError, JobError, first_line
from cpfe_ray.storage.location import Location

_PROBE_SECONDS = 120
_POLL_SECONDS = 15
_ACTOR_BASE_BYTES = 1 << 30


@dataclass(frozen=True)
class ActorPool:
    size: int
    cpus: int
    gpus: float


def worker_nodes() -> dict[str, dict[str, float]]:
    nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    return {node: has for node, has in nodes.items() if has.get("CPU") or has.get("GPU")}


def total_cpus() -> int:
    return max(1, int(ray.cluster_resources().get("CPU", 0)))


def this_node() -> str:
    return ray.get_runtime_context().get_node_id()


def check_capacity(options: Cluster, has_model: bool) -> None:
    """Ray would wait for ever for a resource that no node has."""
    if options.wait_s:
        return
    available = ray.cluster_resources()
    advice = "or, on a cluster that autoscales, set cluster.wait_s."
    if has_model and options.gpus_per_actor and not available.get("GPU"):
        raise InputError(
            f"cluster.gpus_per_actor is {options.gpus_per_actor:g}, but the cluster has no GPU. "
            f"Set it to 0 to use CPUs {advice}"
        )
    if not available.get("CPU"):
        raise InputError(f"the cluster has no CPU for tasks. Add a worker node {advice}")


def next_done(tasks: list[Any], options: Cluster, memory: int = 0) -> Any:
    """Waits for as long as the work takes, but not for ever without a worker of `memory` bytes."""
    alone_s = 0
    while alone_s <= options.wait_s + _POLL_SECONDS:
        done, _ = ray.wait(tasks, timeout=_POLL_SECONDS)
        if done:
            return done[0]
        alone_s = 0 if worker_nodes() and largest_memory() >= memory else alone_s + _POLL_SECONDS
    size = f" with {memory / 2**30:.1f} GiB" if worker_nodes() else ""
    raise JobError(f"the cluster has no worker node{size}. Add one, or raise cluster.wait_s.")


def largest_memory() -> float:
    return max((has.get("memory", 0) for has in worker_nodes().values()), default=0)


def actor_pool(options: Cluster, parameters: int) -> ActorPool:
    nodes = worker_nodes().values()
    gpus = options.gpus_per_actor
    if gpus is None:
        gpus = 1 if any(has.get("GPU") for has in nodes) else 0
    if gpus:
        cpus, room = 0, sum(int(has.get("GPU", 0)) * int(1 / gpus + 1e-9) for has in nodes)
    else:
        # One core each, unless memory holds fewer copies of the model than there are cores.
        need = _ACTOR_BASE_BYTES + 8 * parameters
        cores = [(has.get("CPU", 0), max(1, has.get("memory", 0) // need)) for has in nodes]
        cpus = min((math.ceil(count / copies) for count, copies in cores if count), default=1)
        room = sum(int(count // cpus) for count, _ in cores)
    size = options.actors or room
    return ActorPool(max(1, size if options.wait_s else min(size, room)), cpus, gpus)


def check_reachable(needs: Mapping[Location, str]) -> None:
    """`needs` maps each file to what to tell the user if some node cannot see it."""
    probes = [
        _first_unreachable.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True)
        ).remote(list(needs))
        for node in worker_nodes()
    ]
    try:
        answers: list[Any] = ray.get(probes, timeout=_PROBE_SECONDS)
    except ray.exceptions.RayError as error:
        raise JobError(
            f"a node cannot run cpfe_ray: {cause_of(error)}. Install this version on every node, "
            "or submit the job with its code; see docs/operations.md."
        ) from None
    for answer in answers:
        if answer is not None:
            raise InputError(needs[answer])


def cause_of(error: BaseException) -> str:
    """Ray's account of a failure, without the remote traceback."""
    cause = getattr(error, "cause", None)
    if isinstance(cause, BaseException):
        named = "" if isinstance(cause, JobError | InputError) else f"{type(cause).__name__}: "
        return named + first_line(cause).rstrip(".")
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    details = [line for line in lines[1:] if "exit" in line.lower() or "memory" in line]
    return " ".join([*lines[:1], *details[:1]])[:600].rstrip(".") or type(error).__name__


@ray.remote(num_cpus=0)
def _first_unreachable(files: list[Location]) -> Location | None:
    for file in files:
        try:
            if not file.is_file():
                return file
        except OSError:
            return file
    return None
