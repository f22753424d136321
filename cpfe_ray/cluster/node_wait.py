"""Work may take as long as it takes, but not for ever without a node that can run it."""

import ray

from cpfe_ray.cluster import placement, resources
from cpfe_ray.config import Cluster
from cpfe_ray.errors import JobError

POLL_SECONDS = 2
_GRACE_SECONDS = 30  # for a node to come back


class Patience:
    def __init__(self, options: Cluster, memory: int = 0, resource: str | None = None) -> None:
        """For tasks with `memory`, or else for actors that need a `resource`."""
        self._limit, self._alone_s = options.wait_s + _GRACE_SECONDS, 0
        self._memory, self._resource = memory, resource

    def check(self) -> None:
        """To be called after each POLL_SECONDS in which nothing finished."""
        lack = self._lack()
        is_waiting = lack or (not self._resource and placement.is_stranded())
        self._alone_s = self._alone_s + POLL_SECONDS if is_waiting else 0
        if self._alone_s <= self._limit:
            return
        if lack:
            raise JobError(f"the cluster has no {lack}. Add one, or raise cluster.wait_s.")
        raise placement.given_up()

    def _lack(self) -> str | None:
        if self._resource:
            has_it = ray.cluster_resources().get(self._resource)
            return None if has_it else f"worker node with a {self._resource}"
        if not resources.task_nodes():
            return "worker node"
        if resources.largest_memory() < self._memory:
            return f"worker node with {self._memory / 2**30:.1f} GiB"
        return None
