"""Keeps tasks that need no GPU off the nodes with one, which an autoscaler can then release."""

import time
from functools import lru_cache
from typing import Any

from cpfe_ray.cluster import resources, session
from cpfe_ray.cluster.sizing import Node, gpu_nodes_to_avoid
from cpfe_ray.config import Cluster

# For each kind of task submitted so far: the nodes that it avoids, and the memory that it needs.
_requests: set[tuple[tuple[str, ...], int]] = set()
_free_at_start: dict[str, Node] = {}  # what other jobs left of each node as the run began


def note_other_jobs(options: Cluster) -> None:
    """Remember what other jobs have left free, so that no task waits for the cores they hold."""
    _free_at_start.clear()
    _cached_nodes.cache_clear()
    # An autoscaler adds what is missing, and Ray's client cannot see what is free.
    if not (options.wait_s or session.is_client(options)):
        nodes = resources.task_nodes()
        _free_at_start.update(zip(nodes, resources.free_resources(nodes), strict=True))


def off_model_nodes() -> dict[str, str]:
    """Return a label selector for the nodes that are not reserved for model actors."""
    key, value = resources.MODEL_ONLY
    return {key: f"!{value}"}


def off_gpu_nodes(options: Cluster, memory: int = 0) -> dict[str, Any]:
    """Return Ray options that bar a task from model-only nodes and, where it can, from GPU nodes.

    GPU nodes are barred if the other nodes with `memory` bytes have enough CPUs that no other job
    holds. This reserves no memory. A soft preference would not do, as Ray ignores it whenever the
    other nodes are busy.
    """
    selector = off_model_nodes()
    nodes = _large_enough(_cached_nodes(int(time.monotonic())), memory)
    if avoided := gpu_nodes_to_avoid(nodes, bool(options.wait_s)):
        _requests.add((tuple(avoided), memory))
        selector["ray.io/node-id"] = f"!in({','.join(avoided)})"
    return {"label_selector": selector}


def has_stranded_tasks() -> bool:
    """Return whether some task may be waiting because only the nodes that it avoids are left."""
    nodes = resources.task_nodes()
    return any(_large_enough(nodes, memory).keys() <= set(avoided) for avoided, memory in _requests)


def forget_tasks() -> None:
    _requests.clear()


def _large_enough(nodes: dict[str, Node], memory: int) -> dict[str, Node]:
    return {node_id: node for node_id, node in nodes.items() if node.get("memory", 0) >= memory}


@lru_cache(maxsize=1)
def _cached_nodes(_second: int) -> dict[str, Node]:
    """Return the nodes for tasks, with the CPUs that other jobs left. It is kept for a second."""
    return {
        node_id: {**node, "CPU": _free_at_start.get(node_id, node).get("CPU", 0) // 1}
        for node_id, node in resources.task_nodes().items()
    }
