"""Ends the retries and the waits that Ray would go on with for ever."""

import queue
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cpfe_ray.cluster import placement, resources
from cpfe_ray.cluster.executor import Crash
from cpfe_ray.cluster.register import Register
from cpfe_ray.config import Cluster
from cpfe_ray.errors import JobError, LostWork

_ATTEMPTS = 4  # as many as Ray gives an ordinary task
_PULSE_SECONDS = 1
POLL_SECONDS = 2  # time is counted in polls, so that a paused driver does not time out
STALL_SECONDS = 1800  # long enough to download and load a large model
_GRACE_SECONDS = 30  # for a lost node to come back


class NodeTimeout:
    """Ends a wait once no node has had `memory` bytes, or `actor_resource`, for too long."""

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


class Supervisor:
    """Watches one step. Its tasks and actors get a copy, to report through."""

    def __init__(self, register: Any) -> None:
        self._register, self._next_pulse = register, 0.0

    def count_attempt(self) -> None:
        """Count an attempt of the calling task, and raise a Crash if it has had too many."""
        task = ray.get_runtime_context().get_task_id()
        if not ray.get(self._register.may_attempt.remote(task)):
            raise Crash(f"a task's worker died {_ATTEMPTS} times, as when memory runs out")

    def pulse(self) -> None:
        """Report that the calling actor has finished a batch, at most once a second."""
        if (now := time.monotonic()) >= self._next_pulse:
            self._next_pulse = now + _PULSE_SECONDS
            self._register.pulse.remote()

    def activity(self) -> int:
        """Return a number that grows when a task starts, or an actor reports a batch."""
        return ray.get(self._register.activity.remote())

    def rows(self, dataset: Any, node_timeout: NodeTimeout) -> Iterator[dict[str, Any]]:
        """Yield a Dataset's rows from another thread, so that this one can watch for lost nodes."""
        arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_drain, args=(dataset, arrivals), daemon=True).start()
        while True:
            try:
                arrival = arrivals.get(timeout=POLL_SECONDS)
            except queue.Empty:
                node_timeout.check()
                continue
            if arrival is None:
                return
            if isinstance(arrival, Exception):
                raise arrival
            yield from arrival.to_pylist()


@contextmanager
def supervised() -> Iterator[Supervisor]:
    """Yield a Supervisor for one step, with Ray's errors unwrapped."""
    # With a soft affinity, Ray puts an actor that needs no resources on any node, at random.
    beside_driver = NodeAffinitySchedulingStrategy(resources.this_node(), soft=False)
    actor: Any = Register
    register = actor.options(scheduling_strategy=beside_driver).remote(_ATTEMPTS)
    with resources.translated_errors():
        try:
            yield Supervisor(register)
        finally:
            ray.kill(register)  # so that any task that starts later fails at once


def _drain(dataset: Any, arrivals: queue.SimpleQueue[Any]) -> None:
    """Put each of the Dataset's batches on the queue, and then None or the error that ended it."""
    try:
        options = {"batch_size": None, "batch_format": "pyarrow", "prefetch_batches": 0}
        for batch in dataset.iter_batches(**options):
            arrivals.put(batch)
        arrivals.put(None)
    except Exception as error:
        arrivals.put(error)
