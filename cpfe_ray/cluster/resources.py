"""What the cluster has, whether its nodes can reach what the job needs, and Ray's errors."""

import os
import time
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

MODEL_ONLY = "cpfe-ray/only", "model"  # the label of a node that is reserved for model actors
_PROBE_SECONDS, _RELEASE_SECONDS = 120, 3


def worker_nodes() -> dict[str, Node]:
    """Return the resources of each live node that has a CPU or a GPU, by node id."""
    return {node["NodeID"]: node["Resources"] for node in _workers()}


def task_nodes() -> dict[str, Node]:
    """Return the worker nodes that may run tasks, which are those not labelled MODEL_ONLY."""
    nodes = (node for node in _workers() if MODEL_ONLY not in node["Labels"].items())
    return {node["NodeID"]: node["Resources"] for node in nodes}


def free_resources(nodes: Mapping[str, Node]) -> list[Node]:
    """Return what no job holds of each of these nodes.

    Ray takes a moment to release what our own tasks held, so this waits for it briefly.
    """
    deadline = time.monotonic() + _RELEASE_SECONDS
    while True:
        by_node = ray._private.state.available_resources_per_node()  # Ray has no public way
        free = [by_node.get(node_id, {}) for node_id in nodes]
        is_idle = all(
            left.get(kind) == node.get(kind)
            for left, node in zip(free, nodes.values(), strict=True)
            for kind in ("CPU", "GPU")
        )
        if is_idle or time.monotonic() > deadline:
            return free
        time.sleep(0.1)


def _workers() -> list[dict[str, Any]]:
    return [n for n in ray.nodes() if n["Alive"] and n["Resources"].keys() & {"CPU", "GPU"}]


def total_cpus() -> int:
    return max(1, int(ray.cluster_resources().get("CPU", 0)))


def this_node() -> str:
    return ray.get_runtime_context().get_node_id()


def check_capacity(options: Cluster, has_model: bool) -> None:
    """Refuse a fixed cluster that lacks a needed CPU or GPU, as Ray would wait for ever."""
    if options.wait_s:
        return
    advice = "or, on a cluster that autoscales, set cluster.wait_s."
    if has_model and options.gpus_per_actor and not ray.cluster_resources().get("GPU"):
        raise InputError(
            f"cluster.gpus_per_actor is {options.gpus_per_actor:g}, but the cluster has no GPU. "
            f"Set it to 0 to use CPUs {advice}"
        )
    if not any(offered.get("CPU") for offered in task_nodes().values()):
        raise InputError(f"the cluster has no CPU for tasks. Add a worker node {advice}")


def largest_memory() -> float:
    """Return the bytes of memory on the largest node that may run tasks."""
    return max((offered.get("memory", 0) for offered in task_nodes().values()), default=0)


def check_reachable(staging: Location, required_files: Mapping[Location, str]) -> None:
    """Refuse a cluster whose workers cannot see the staging folder, or a file that they need.

    `required_files` has the error message for each such file.
    """
    unshared = (
        f"the cluster's workers cannot reach {staging.parent.parent}. Set output or cache to "
        "object storage, or a shared folder, that every node can use."
    )
    errors = {staging / LEASE: unshared, **required_files}
    probes = [_on_node(node, _first_unreachable).remote(list(errors)) for node in worker_nodes()]
    try:
        answers: list[Any] = ray.get(probes, timeout=_PROBE_SECONDS)
    except ray.exceptions.RayError as error:
        raise JobError(
            f"a node cannot run cpfe_ray: {_cause_of(error)}. Install this version on every node, "
            "or submit the job with its code; see docs/reference/operations.md."
        ) from None
    for answer in answers:
        if answer is not None:
            raise InputError(errors[answer])


def runs_as_this_user() -> bool:
    nodes = list(worker_nodes()) or [this_node()]  # an autoscaler's workers are like its head
    asked = [_on_node(node, _user_id).remote() for node in nodes]
    with translated_errors():
        return set(ray.get(asked, timeout=_PROBE_SECONDS)) == {os.getuid()}


def _on_node(node: str, task: Any) -> Any:
    return task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True))


@ray.remote(num_cpus=0)
def _user_id() -> int:
    return os.getuid()


@contextmanager
def translated_errors() -> Iterator[None]:
    """Raise a worker's InputError or JobError as it was, and any other error as a Crash."""
    try:
        yield
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        if isinstance(cause, InputError | JobError):
            raise cause from None
        raise Crash(_cause_of(error)) from error


def _cause_of(error: BaseException) -> str:
    """Return Ray's description of a failure on one line, without the remote traceback."""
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
