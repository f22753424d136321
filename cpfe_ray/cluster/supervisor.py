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
from cpfe_ray.cluster.node_wait import POLL_SECONDS, Patience
from cpfe_ray.cluster.register import Register
from cpfe_ray.errors import JobError

_ATTEMPTS = 4  # as Ray gives a plain task
_PULSE_SECONDS = 1
_EXIT_SECONDS = 10


class Supervisor:
    """Goes to the workers with their functions."""

    def __init__(self, register: Any) -> None:
        self._register, self._next_pulse = register, 0.0

    def count_attempt(self) -> None:
        """In a task."""
        task = ray.get_runtime_context().get_task_id()
        if not ray.get(self._register.may_attempt.remote(task)):
            raise Crash(f"a task's worker died {_ATTEMPTS} times, as when memory runs out")

    def enrol(self) -> None:
        """Make sure that the calling actor ends with the job, and so frees its device."""
        # Ray's destructors can deadlock after a worker has left its node, which then never ends it.
        atexit.register(signal.alarm, _EXIT_SECONDS)
        actor = ray.get_runtime_context().current_actor
        ray.get(self._register.enrol.remote(actor, resources.this_node()))

    def pulse(self) -> None:
        """In an actor, after each batch."""
        if (now := time.monotonic()) >= self._next_pulse:
            self._next_pulse = now + _PULSE_SECONDS
            self._register.pulse.remote()

    def kill_actors(self, spared_nodes: Container[str] = ()) -> None:
        for actor, node in ray.get(self._register.actors.remote()):
            if node not in spared_nodes:
                ray.kill(actor)

    def rows(
        self, dataset: Any, patience: Patience, stall_seconds: float = math.inf
    ) -> Iterator[dict[str, Any]]:
        """The Dataset runs in a thread, so that this one can watch the nodes and the actors."""
        arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_drain, args=(dataset, arrivals), daemon=True).start()
        signs, still_seconds = None, 0
        while True:
            try:
                arrival = arrivals.get(timeout=POLL_SECONDS)
            except queue.Empty:
                self.kill_actors(spared_nodes=resources.worker_nodes())
                patience.check()
                before, signs = signs, ray.get(self._register.signs_of_life.remote())
                still_seconds = still_seconds + POLL_SECONDS if signs == before else 0
                if still_seconds > stall_seconds:  # no Crash, as another try would stall as long
                    raise JobError(
                        f"scoring stalled: no batch was finished in {stall_seconds / 60:.0f} "
                        "minutes. Check that the model answers, and that other jobs do not hold "
                        "the cluster. Finished shards are kept for the next run."
                    ) from None
                continue
            if arrival is None:
                return
            if isinstance(arrival, Exception):
                raise arrival
            yield from arrival.to_pylist()


@contextmanager
def supervised() -> Iterator[Supervisor]:
    # Given a soft affinity, Ray puts an actor that needs no resources on any node, at random.
    beside_driver = NodeAffinitySchedulingStrategy(resources.this_node(), soft=False)
    # Ray prints an error, once in a process, at the first restartable actor with an argument in the
    # object store. Every actor pool has one, harmlessly, so this actor takes that message unheard.
    with _native_stderr_muted():
        actor: Any = Register
        register = actor.options(scheduling_strategy=beside_driver, max_restarts=1).remote(
            ray.put(_ATTEMPTS)
        )
    supervisor = Supervisor(register)
    with resources.plain_errors():
        try:
            yield supervisor
        finally:
            supervisor.kill_actors()
            ray.kill(register)  # whatever starts later then fails at once


@contextmanager
def _native_stderr_muted() -> Iterator[None]:
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def _drain(dataset: Any, arrivals: queue.SimpleQueue[Any]) -> None:
    try:
        options = {"batch_size": None, "batch_format": "pyarrow", "prefetch_batches": 0}
        for batch in dataset.iter_batches(**options):
            arrivals.put(batch)
        arrivals.put(None)
    except Exception as error:
        arrivals.put(error)
