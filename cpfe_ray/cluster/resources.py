"""What the cluster has, and whether its nodes can reach what the job needs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cpfe_ray.cluster.executor import Crash
from cpfe_ray.cluster.staging import LEASE
from cpfe_ray.config import Cluster
from cpfe_ray.errors import InputError, JobError, first_line
from cpfe_ray.storage.location import Location

MODEL_ONLY = "cpfe-ray/only", "model"  # the label of a node that is to run no other step
_PROBE_SECONDS = 120
POLL_SECONDS = 2
_GRACE_SECONDS = 30  # for a node to come back


def worker_nodes() -> dict[str, dict[str, float]]:
    return {node["NodeID"]: node["Resources"] for node in _workers()}


def task_nodes() -> dict[str, dict[str, float]]:
    """Those that may read and resample."""
    return {
        n["NodeID"]: n["Resources"] for n in _workers() if MODEL_ONLY not in n["Labels"].items()
    }


def _workers() -> list[dict[str, Any]]:
    return [n for n in ray.nodes() if n["Alive"] and n["Resources"].keys() & {"CPU", "GPU"}]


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
    if not any(has.get("CPU") for has in task_nodes().values()):
        raise InputError(f"the cluster has no CPU for tasks. Add a worker node {advice}")


class Patience:
    """Work may take as long as it takes, but not for ever without a node that can run it."""

    def __init__(self, options: Cluster, lack: Callable[[], str | None]) -> None:
        """`lack` names the node that is missing, if one is."""
        self._limit, self._lack, self._alone_s = options.wait_s + _GRACE_SECONDS, lack, 0

    @classmethod
    def for_tasks(cls, options: Cluster, memory: int = 0) -> "Patience":
        def lack() -> str | None:
            if not task_nodes():
                return "worker node"
            is_too_small = largest_memory() < memory
            return f"worker node with {memory / 2**30:.1f} GiB" if is_too_small else None

        return cls(options, lack)

    @classmethod
    def for_actors(cls, options: Cluster, resource: str) -> "Patience":
        lack = f"worker node with a {resource}"
        return cls(options, lambda: None if ray.cluster_resources().get(resource) else lack)

    def check(self) -> None:
        """To be called after each POLL_SECONDS in which nothing finished."""
        lack = self._lack()
        self._alone_s = self._alone_s + POLL_SECONDS if lack else 0
        if self._alone_s > self._limit:
            raise JobError(f"the cluster has no {lack}. Add one, or raise cluster.wait_s.")


def largest_memory() -> float:
    return max((has.get("memory", 0) for has in task_nodes().values()), default=0)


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
