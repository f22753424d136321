"""The executor that needs no Ray."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from operator import itemgetter
from typing import Any

from threadpoolctl import threadpool_limits

from cpfe_ray import machine
from cpfe_ray.cluster.executor import Done, Executor, Flow, Item, Probing, Result, Task
from cpfe_ray.cluster.threads import Threads
from cpfe_ray.storage.location import Location


class InProcess(Executor):
    """Runs the steps in this process, with its tasks side by side on its cores."""

    name = "in_process"

    def __init__(
        self, staging: Location, gpus: float | None = None, cpus: int | None = None
    ) -> None:
        """By default, a model uses a GPU if there is one, and tasks use every core."""
        self.staging, self.timings, self._gpus, self._cpus = staging, [], gpus, cpus
        self._threads = Threads(cpus or machine.cores(), machine.memory_for_threads())

    def start(self) -> None:
        pass

    @contextmanager
    def ending_tasks(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self._threads.interrupt()
            raise
        finally:
            self._threads.clear()

    def cpus(self) -> int:
        return self._threads.cores

    def largest_memory(self) -> float:
        return machine.physical_memory()

    def map(self, step: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Done]:
        return map(Done, count(), self.gather(step, items))

    def map_blocks(self, step: Callable[[Any], Any], dataset: object) -> Iterator[Done]:
        raise AssertionError("the plan refuses a Dataset without Ray")

    def actor_gpus(self) -> float | None:
        return self._gpus

    def stream(
        self, flow: Flow, bundles: Sequence[Sequence[Any]], probing: Probing | None = None
    ) -> Iterator[Done]:
        device = flow.start(self._gpus, lambda: None)
        # While the model runs one bundle, the next is loaded and the one before is stored.
        loader, storer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
        with threadpool_limits(self._cpus), loader, storer:
            if probing:
                flow.tune(probing.tuning, flow.load(probing.bundle))
            loading, storing = loader.submit(flow.load, bundles[0]), None
            for index, bundle in enumerate(bundles):
                rows = loading.result()
                if index + 1 < len(bundles):
                    loading = loader.submit(flow.load, bundles[index + 1])
                earlier, storing = storing, storer.submit(flow.store, bundle, flow.run(rows))
                if earlier:
                    yield Done(index - 1, earlier.result(), device=device)
            assert storing
            yield Done(len(bundles) - 1, storing.result(), device=device)

    def submit(
        self, step: Callable[..., Any], *arguments: Any, memory: int = 0, spread: bool = False
    ) -> Task:
        return self._threads.submit(step, arguments, memory)

    def submit_pair(
        self, step: Callable[..., tuple[Any, Any]], *arguments: Any, memory: int
    ) -> tuple[Task, Task]:
        both = self.submit(step, *arguments, memory=memory)
        return self.submit(itemgetter(0), both), self.submit(itemgetter(1), both)

    def next_done(self, tasks: Sequence[Task], memory: int = 0) -> Done:
        index = self._threads.first_done(tasks)
        return Done(index, tasks[index].result())

    def gather(
        self,
        step: Callable[[Item], Result],
        items: Sequence[Item],
        doing: str = "",
        memory: int = 0,
    ) -> Iterator[Result]:
        if self.cpus() == 1:  # on one thread, each step reuses the memory that the last one freed
            return map(step, items)
        return map(self.result, [self.submit(step, item, memory=memory) for item in items])
