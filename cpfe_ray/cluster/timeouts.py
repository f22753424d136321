"""When to stop waiting for Ray, which would itself wait for ever.

Time is counted in polls and not read from a clock, so that a paused driver does not time out.
"""

import ray

from cpfe_ray.cluster import placement, resources
from cpfe_ray.config import Cluster
from cpfe_ray.errors import JobError, LostWork

POLL_SECONDS = 2
STALL_SECONDS = 1800  # long enough to download and load a large model
_GRACE_SECONDS = 30  # for a lost node to come back


class NodeTimeout:
    """Ends a wait once the cluster has had no node that can run the work for too long.

    The work is either tasks that ask for `memory` bytes, or actors that need `actor_resource`.
    """

    def __init__(
        self, options: Cluster, memory: int = 0, actor_resource: str | None = None
    ) -> None:
        self._limit, self._waited = options.wait_s + _GRACE_SECONDS, 0
        self._memory, self._actor_resource = memory, actor_resource

    def check(self) -> None:
        """Count one poll in which nothing finished, and raise if the limit has passed."""
        missing = self._missing_node()
        is_blocked = missing or (not self._actor_resource and placement.has_stranded_tasks())
        self._waited = self._waited + POLL_SECONDS if is_blocked else 0
        if self._waited <= self._limit:
            return
        if missing:
            raise JobError(f"the cluster has no {missing}. Add one, or raise cluster.wait_s.")
        placement.forget_tasks()
        raise LostWork("The nodes without a GPU were lost, with their work.")

    def _missing_node(self) -> str | None:
        """Describe the node that the work needs, or return None if the cluster has one."""
        if resource := self._actor_resource:
            is_present = ray.cluster_resources().get(resource)
            return None if is_present else f"worker node with a {resource}"
        if not resources.task_nodes():
            return "worker node"
        if resources.largest_memory() < self._memory:
            return f"worker node with {self._memory / 2**30:.1f} GiB"
        return None


class StallTimeout:
    """Ends scoring once no worker has shown any activity for `limit` seconds."""

    def __init__(self, limit: float) -> None:
        self._limit, self._idle_seconds = limit, 0
        self._activity: int | None = None

    def check(self, activity: int) -> None:
        """Count one poll, and raise if the `activity` counter has stood still for too long."""
        self._idle_seconds = self._idle_seconds + POLL_SECONDS if activity == self._activity else 0
        self._activity = activity
        if self._idle_seconds > self._limit:  # not a Crash, as a retry would stall just as long
            raise JobError(
                f"scoring stalled: no batch was finished in {self._limit / 60:.0f} minutes. "
                "Check that the model answers, and that other jobs do not hold the cluster. "
                "Finished shards are kept for the next run."
            )
