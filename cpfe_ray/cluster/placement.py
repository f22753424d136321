"""Keeps tasks that need no GPU off the nodes with one, which an autoscaler can then release."""

import time
from functools import lru_cache
from typing import Any

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.sizing import spared_nodes
from cpfe_ray.config import Cluster


def off_gpu_nodes(options: Cluster) -> dict[str, Any]:
    """Ray's options for such a task."""
    return _options(bool(options.wait_s), int(time.monotonic()))


@lru_cache(maxsize=1)
def _options(autoscales: bool, _second: int) -> dict[str, Any]:
    key, value = resources.MODEL_ONLY
    allowed = {key: f"!{value}"}
    if not (spared := spared_nodes(resources.task_nodes(), autoscales)):
        return {"label_selector": allowed}
    return {
        "label_selector": allowed | {"ray.io/node-id": f"!in({','.join(spared)})"},
        "fallback_strategy": [{"label_selector": allowed}],  # if no other node could hold the task
    }
