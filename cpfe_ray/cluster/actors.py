"""Scores bundles on Ray: tasks load them, a pool of actors runs the model, and tasks store them."""

import atexit
import math
import os
import signal
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import ray

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.executor import Bundles, Crash, Done, Flow, Probing
from cpfe_ray.cluster.placement import off_model_nodes
from cpfe_ray.cluster.sizing import TASK_CPUS, actor_pool, gpus_per_actor
from cpfe_ray.cluster.supervisor import (
    POLL_SECONDS,
    STALL_SECONDS,
    NodeTimeout,
    StallTimeout,
    Supervisor,
    supervised,
)
from cpfe_ray.config import Cluster
from cpfe_ray.errors import InputError, first_line
from cpfe_ray.model.probe import Tuning

_BUNDLES_PER_ACTOR = 8  # under way at once, which bounds the memory that loaded ones take
_PARTS = 8  # of a bundle, which loaders prepare side by side
_EXIT_SECONDS, _STORE_SECONDS = 10, 60

Ref = Any  # a Ray ObjectRef


class Place(NamedTuple):
    """The node and the device on which an actor runs."""

    node: str
    device: str


@ray.remote
class ModelActor:
    """Holds one copy of the model, and runs it on one bundle at a time."""

    def start(self, flow: Flow, gpus: float, supervisor: Supervisor) -> Place:
        end_if_exit_hangs()
        self._flow = flow
        return Place(resources.this_node(), flow.start(gpus, supervisor.pulse))

    def tune(self, place: Place, tuning: Tuning, probe: pa.Table) -> Place:
        self._flow.tune(tuning, probe)
        return place

    @ray.method(num_returns=2)
    def run(self, *parts: pa.Table) -> tuple[pa.Table, None]:
        """Return a bundle's outputs, and a second value by which the driver learns of the end."""
        return self._flow.run(pa.concat_tables(parts)), None


def end_if_exit_hangs() -> None:
    """Have this process killed if it hangs as it exits, so that it cannot go on holding a device.

    Ray's destructors can deadlock after a worker has left its node, which then never ends it.
    """
    atexit.register(signal.alarm, _EXIT_SECONDS)


@ray.remote(num_cpus=TASK_CPUS, num_returns=2, scheduling_strategy="SPREAD")
def _load(
    load: Callable[..., pa.Table], part: Any, supervisor: Supervisor
) -> tuple[pa.Table, None]:
    supervisor.count_attempt()
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # the loaders already share the cores
    return load(part), None


@ray.remote(num_cpus=TASK_CPUS)
def _store(store: Callable[..., Any], bundle: Any, table: pa.Table, supervisor: Supervisor) -> Any:
    supervisor.count_attempt()
    return store(bundle, table)


class Pool(ExitStack):
    """The model actors of one attempt at scoring. Leaving its context ends them."""

    def __init__(self, flow: Flow, options: Cluster) -> None:
        super().__init__()
        resources.check_capacity(options, has_model=True)
        try:
            ray.cloudpickle.dumps(flow)
        except Exception as error:  # pickling a user's object can raise anything
            raise InputError(
                f"the model cannot be sent to Ray's workers: {first_line(error)}. Name a function "
                "that makes it, as package.module:name, or run in process."
            ) from None
        nodes, self._where = resources.worker_nodes(), {}
        # Otherwise an autoscaler would start GPU nodes for actors that use no GPU.
        if options.wait_s and not gpus_per_actor(options, nodes.values()):
            nodes, self._where = resources.task_nodes(), {"label_selector": off_model_nodes()}
        free = resources.free_resources(nodes)
        self.size = actor_pool(options, flow.parameters, nodes.values(), free)
        self._flow, self._flow_ref, self._load_ref = flow, ray.put(flow), ray.put(flow.load)
        self._supervisor = self.enter_context(supervised())
        self._node_timeout = NodeTimeout(options, actor_resource="GPU" if self.size.gpus else "CPU")
        self._stall_timeout = StallTimeout(STALL_SECONDS + options.wait_s)
        self._starting: dict[Ref, Any] = {}

    def start_actors(self, bundles: int) -> None:
        """Start as many actors as so many bundles can use, counting those already started."""
        threads = {"OMP_NUM_THREADS": str(max(int(self.size.cores), 1))}
        for _ in range(len(self._starting), min(self.size.size, bundles)):
            actor = ModelActor.options(  # type: ignore[attr-defined]
                num_cpus=self.size.reserved_cpus,
                num_gpus=self.size.gpus,
                memory=self.size.reserved_memory or None,
                runtime_env={"env_vars": threads},
                scheduling_strategy="SPREAD",
                **self._where,
            ).remote()
            self.callback(ray.kill, actor)
            started = actor.start.remote(self._flow_ref, self.size.gpus, self._supervisor)
            self._starting[started] = actor

    def stream(self, bundles: Bundles, probing: Probing | None) -> Iterator[Done]:
        """Send every bundle through the flow's stages, and yield each result as it arrives."""
        self.start_actors(len(bundles))
        starting = self._tuned(probing) if probing else dict(self._starting)
        loaders = self.size.loaders(sum(map(len, bundles)))
        ahead = len(starting) * _BUNDLES_PER_ACTOR
        unloaded = deque(_parts(bundles, min(loaders, _PARTS)))
        inputs: dict[int, list[Ref]] = defaultdict(list)
        whole: deque[int] = deque()  # the bundles whose every part has gone to a loader
        idle: deque[tuple[Any, Place]] = deque()
        loading: set[Ref] = set()
        running: dict[Ref, tuple[int, Any, Place, Ref]] = {}
        storing: dict[Ref, tuple[int, Place]] = {}
        self.push(lambda _, error, __: _let_finish(storing, error))
        finished = 0
        while finished < len(bundles):
            while unloaded and len(loading) < loaders and unloaded[0][0] < finished + ahead:
                index, part, is_last = unloaded.popleft()
                table, loaded = self._load(part)
                inputs[index].append(table)
                loading.add(loaded)
                whole.extend([index] * is_last)
            while idle and whole:
                (actor, place), index = idle.popleft(), whole.popleft()
                outputs, ran = actor.run.remote(*inputs.pop(index))
                running[ran] = index, actor, place, outputs
            ref, value = self._next([*running, *loading, *storing, *starting])
            if ref in starting:  # a GPU's next bundle is waiting when one ends
                idle.extend([(starting.pop(ref), value)] * (2 if self.size.gpus else 1))
            elif ref in running:
                index, actor, place, outputs = running.pop(ref)
                idle.append((actor, place))
                storing[self._store(bundles[index], outputs)] = index, place
            elif ref in storing:
                index, place = storing.pop(ref)
                finished += 1
                yield Done(index, value, *place)
            loading.discard(ref)

    def _tuned(self, probing: Probing) -> dict[Ref, Any]:
        """Have each actor score the probe after its start, and return the actors by that call."""
        probe, _ = self._load(probing.bundle)
        share = replace(probing.tuning, text_bytes=probing.tuning.text_bytes / len(self._starting))
        return {
            actor.tune.remote(started, share, probe): actor
            for started, actor in self._starting.items()
        }

    def _load(self, part: Sequence[Any]) -> Any:
        task: Any = _load.options(**self._where)
        return task.remote(self._load_ref, part, self._supervisor)

    def _store(self, bundle: Sequence[Any], outputs: Ref) -> Ref:
        task: Any = _store.options(**self._where)
        return task.remote(self._flow.store, bundle, outputs, self._supervisor)

    def _next(self, refs: list[Ref]) -> tuple[Ref, Any]:
        """Wait for the first of the calls to end, and return it with its value."""
        while not (ended := ray.wait(refs, timeout=POLL_SECONDS)[0]):
            self._node_timeout.check()
            self._stall_timeout.check(self._supervisor.activity())
        try:
            return ended[0], ray.get(ended[0])
        except ray.exceptions.RayActorError:
            raise Crash("The actor that ran the model died, as when memory runs out") from None


def _parts(bundles: Bundles, count: int) -> Iterator[tuple[int, Sequence[Any], bool]]:
    """Yield up to `count` parts of each bundle, with its index and whether the part is its last."""
    for index, bundle in enumerate(bundles):
        size = math.ceil(len(bundle) / count)
        for start in range(0, len(bundle), size):
            yield index, bundle[start : start + size], start + size >= len(bundle)


def _let_finish(storing: dict[Ref, Any], error: BaseException | None) -> None:
    """After an error, wait for the outputs that are being stored, for a later attempt to use."""
    if storing and isinstance(error, Exception):
        ray.wait(list(storing), num_returns=len(storing), timeout=_STORE_SECONDS)
