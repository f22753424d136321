"""What the cluster has, and whether its nodes can reach what the job needs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cpfe_ray.cluster.executor import Crash
from cpfe_ray.cluster.staging import LEASE
from cpfe_ray.config import Cluster
from cpfe_ray.errors import InputError, JobError, first_line
from cpfe_ray.storage.location import Location

_PROBE_SECONDS = 120
POLL_SECONDS = 2
_GRACE_SECONDS = 30  # for a node to come back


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


class Patience:
    """Work may take as long as it takes, but not for ever without a worker of `memory` bytes."""

    def __init__(self, options: Cluster, memory: int = 0) -> None:
        self._limit, self._memory, self._alone_s = options.wait_s + _GRACE_SECONDS, memory, 0

    def check(self) -> None:
        """To be called after each POLL_SECONDS in which nothing finished."""
        has_worker = worker_nodes() and largest_memory() >= self._memory
        self._alone_s = 0 if has_worker else self._alone_s + POLL_SECONDS
        if self._alone_s > self._limit:
            size = f" with {self._memory / 2**30:.1f} GiB" if worker_nodes() else ""
            raise JobError(
                f"the cluster has no worker node{size}. Add one, or raise cluster.wait_s."
            )


def largest_memory() -> float:
    return max((has.get("memory", 0) for has in worker_nodes().values()), default=0)


def check_reachable(staging: Location, others: Mapping[Location, str]) -> None:
    """`others` maps each file to what to tell the user if some node cannot see it."""
    needs = {
        staging
        / LEASE: f"the cluster's workers cannot reach {staging.parent.parent}. Set output or cache "
        "to object storage, or a shared folder, that every node can use.",
        **others,
    }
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
            f"a node cannot run cpfe_ray: {_cause_of(error)}. Install this version on every node, "
            "or submit the job with its code; see docs/operations.md."
        ) from None
    for answer in answers:
        if answer is not None:
            raise InputError(needs[answer])


@contextmanager
def plain_errors() -> Iterator[None]:
    """Our own errors arrive as they were raised, and any other of a worker's as a Crash."""
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        if isinstance(cause, InputError | JobError):
            raise cause from None
        raise Crash(_cause_of(error)) from error


def _cause_of(error: BaseException) -> str:
    """Ray's account of a failure, without the remote traceback."""
    cause = getattr(error, "cause", None)
    if isinstance(cause, BaseException):
        return f"{type(cause).__name__}: {first_line(cause).rstrip('.')}"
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
