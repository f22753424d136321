"""Ends a Dataset's execution where Ray Data would go on for ever.

Ray Data retries a crashing task without limit, waits for an actor whose node is gone, and leaves
its actors to reference counting, so that one can live on and hold a device.
"""

import atexit
import math
import os
import queue
import signal
import threading
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.executor import Crash
from cpfe_ray.cluster.register import Register
from cpfe_ray.cluster.timeouts import POLL_SECONDS, NodeTimeout, StallTimeout

_ATTEMPTS = 4  # as many as Ray gives an ordinary task
_PULSE_SECONDS = 1
_EXIT_SECONDS = 10


class Supervisor:
    """Watches one execution of a Dataset. Its tasks and actors get a copy, to report through."""

    def __init__(self, register: Any) -> None:
        self._register, self._next_pulse = register, 0.0

    def count_attempt(self) -> None:
        """Count an attempt of the calling task, and raise a Crash if it has had too many."""
        task = ray.get_runtime_context().get_task_id()
        if not ray.get(self._register.may_attempt.remote(task)):
            raise Crash(f"a task's worker died {_ATTEMPTS} times, as when memory runs out")

    def enrol(self) -> None:
        """Register the calling actor, so that it can be killed afterwards and its device freed."""
        # Ray's destructors can deadlock after a worker has left its node, which then never ends it.
        atexit.register(signal.alarm, _EXIT_SECONDS)
        actor = ray.get_runtime_context().current_actor
        ray.get(self._register.enrol.remote(actor, resources.this_node()))

    def pulse(self) -> None:
        """Report that the calling actor has finished a batch, at most once a second."""
        if (now := time.monotonic()) >= self._next_pulse:
            self._next_pulse = now + _PULSE_SECONDS
            self._register.pulse.remote()

    def kill_actors(self, except_on: Container[str] = ()) -> None:
        """Kill every enrolled actor, except those on the nodes with these ids."""
        for actor, node in ray.get(self._register.actors.remote()):
            if node not in except_on:
                ray.kill(actor)

    def rows(
        self, dataset: Any, node_timeout: NodeTimeout, stall_seconds: float = math.inf
    ) -> Iterator[dict[str, Any]]:
        """Execute the Dataset and yield its rows, raising if it stalls or its nodes are gone.

        The Dataset runs in another thread, so that this one is free to watch it.
        """
        arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_drain, args=(dataset, arrivals), daemon=True).start()
        stall_timeout = StallTimeout(stall_seconds)
        while True:
            try:
                arrival = arrivals.get(timeout=POLL_SECONDS)
            except queue.Empty:
                self.kill_actors(except_on=resources.worker_nodes())  # those on lost nodes
                node_timeout.check()
                stall_timeout.check(ray.get(self._register.activity.remote()))
                continue
            if arrival is None:
                return
            if isinstance(arrival, Exception):
                raise arrival
            yield from arrival.to_pylist()


@contextmanager
def supervised() -> Iterator[Supervisor]:
    """Yield a Supervisor for one execution of a Dataset, and kill its actors afterwards."""
    # With a soft affinity, Ray puts an actor that needs no resources on any node, at random.
    beside_driver = NodeAffinitySchedulingStrategy(resources.this_node(), soft=False)
    # Ray prints a harmless error, once in each process, for the first restartable actor that has
    # an argument in the object store. Every actor pool would trigger it, and Ray Data's option to
    # avoid restarts is deprecated. So this actor triggers it first, with the output muted.
    with _native_stderr_muted():
        actor: Any = Register
        register = actor.options(scheduling_strategy=beside_driver, max_restarts=1).remote(
            ray.put(_ATTEMPTS)
        )
    supervisor = Supervisor(register)
    with resources.translated_errors():
        try:
            yield supervisor
        finally:
            supervisor.kill_actors()
            ray.kill(register)  # so that any task that starts later fails at once


@contextmanager
def _native_stderr_muted() -> Iterator[None]:
    """Discard what is written to file descriptor 2, as by Ray's C++ code, during the block."""
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _drain(dataset: Any, arrivals: queue.SimpleQueue[Any]) -> None:
    """Put each of the Dataset's batches on the queue, and then None or the error that ended it."""
    try:
        options = {"batch_size": None, "batch_format": "pyarrow", "prefetch_batches": 0}
        for batch in dataset.iter_batches(**options):
            arrivals.put(batch)
        arrivals.put(None)
    except Exception as error:
        arrivals.put(error)
