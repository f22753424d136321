"""What the cluster has, and whether its nodes can reach what the job needs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cpfe_ray.cluster.executor import Crash
from cpfe_ray.cluster.sizing import Node
from cpfe_ray.cluster.staging import LEASE
from cpfe_ray.config import Cluster
from cpfe_ray.errors import InputError, JobError, first_line
from cpfe_ray.storage.location import Location

MODEL_ONLY = "cpfe-ray/only", "model"  # the label of a node that is to run no other step
_PROBE_SECONDS = 120


def worker_nodes() -> dict[str, Node]:
    return {node["NodeID"]: node["Resources"] for node in _workers()}


def task_nodes() -> dict[str, Node]:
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
    advice = "or, on a cluster that autoscales, set cluster.wait_s."
    if has_model and options.gpus_per_actor and not ray.cluster_resources().get("GPU"):
        raise InputError(
            f"cluster.gpus_per_actor is {options.gpus_per_actor:g}, but the cluster has no GPU. "
            f"Set it to 0 to use CPUs {advice}"
        )
    if not any(has.get("CPU") for has in task_nodes().values()):
        raise InputError(f"the cluster has no CPU for tasks. Add a worker node {advice}")


def largest_memory() -> float:
    return max((has.get("memory", 0) for has in task_nodes().values()), default=0)


def check_reachable(staging: Location, others: Mapping[Location, str]) -> None:
    """`others` maps each file to what to tell the user if some node cannot see it."""
    unshared = (
        f"the cluster's workers cannot reach {staging.parent.parent}. Set output or cache to "
        "object storage, or a shared folder, that every node can use."
    )
    needs = {staging / LEASE: unshared, **others}
    probes = [_on(node, _first_unreachable).remote(list(needs)) for node in worker_nodes()]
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


def runs_as_this_user() -> bool:
    """Return whether every node's workers could read a file that only the driver's user may."""
    nodes = list(worker_nodes()) or [this_node()]  # an autoscaler's workers are like its head
    with plain_errors():
        users = ray.get([_on(node, _user_id).remote() for node in nodes], timeout=_PROBE_SECONDS)
    return set(users) == {os.getuid()}


def _on(node: str, task: Any) -> Any:
    return task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True))


@ray.remote(num_cpus=0)
def _user_id() -> int:
    return os.getuid()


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
