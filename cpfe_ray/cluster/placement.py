"""Keeps tasks that need no GPU off the nodes with one, which an autoscaler can then release."""

import time
from functools import lru_cache
from typing import Any

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.sizing import Node, spared_nodes
from cpfe_ray.config import Cluster
from cpfe_ray.errors import Lost

_asked: set[tuple[tuple[str, ...], int]] = set()  # of Ray: the nodes to avoid, and the memory


def off_gpu_nodes(options: Cluster, memory: int = 0) -> dict[str, Any]:
    """Ray's options for such a task. Its own fallback would serve whenever the others are busy."""
    key, value = resources.MODEL_ONLY
    selector = {key: f"!{value}"}
    nodes = _large_enough(_nodes(int(time.monotonic())), memory)
    if spared := spared_nodes(nodes, bool(options.wait_s)):
        _asked.add((tuple(spared), memory))
        selector["ray.io/node-id"] = f"!in({','.join(spared)})"
    return {"label_selector": selector}


def is_stranded() -> bool:
    """Whether some tasks may be waiting although only the nodes that they avoid are left."""
    nodes = resources.task_nodes()
    return any(_large_enough(nodes, memory).keys() <= set(spared) for spared, memory in _asked)


def given_up() -> Lost:
    _asked.clear()
    return Lost("The nodes without a GPU were lost, with their work.")


def _large_enough(nodes: dict[str, Node], memory: int) -> dict[str, Node]:
    return {node: has for node, has in nodes.items() if has.get("memory", 0) >= memory}


@lru_cache(maxsize=1)
def _nodes(_second: int) -> dict[str, Node]:
    return resources.task_nodes()
