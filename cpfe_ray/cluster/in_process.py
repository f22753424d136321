"""The executor that needs no Ray: its tasks run on the threads of this process."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from operator import itemgetter
from queue import SimpleQueue
from threading import Thread
from typing import Any

from threadpoolctl import threadpool_limits

from cpfe_ray import machine
from cpfe_ray.cluster.executor import (
    Bundles,
    Done,
    Executor,
    Flow,
    Item,
    Probing,
    Result,
    Step,
    Task,
)
from cpfe_ray.storage.location import Location

_LEAST_MEMORY = 256 << 20  # assumed for a task that states less


class ThreadTask:
    """One call of a step. Any ThreadTask among its arguments stands for that task's result."""

    def __init__(self, step: Step, arguments: Sequence[Any], memory: int) -> None:
        self._step, self._arguments, self.memory = step, arguments, max(memory, _LEAST_MEMORY)
        self._value: Any = None
        self._error: BaseException | None = None
        self.is_done = False

    @property
    def is_ready(self) -> bool:
        return all(each.is_done for each in self._arguments if isinstance(each, ThreadTask))

    def run(self, ended: "SimpleQueue[ThreadTask]") -> None:
        """Call the step, keep its result or its error, and then put this task on the queue."""
        arguments, self._arguments = self._arguments, ()  # frees them afterwards: they may be large
        try:
            values = (each.result() if isinstance(each, ThreadTask) else each for each in arguments)
            self._value = self._step(*values)
        except BaseException as error:
            self._error = error
        ended.put(self)

    def result(self) -> Any:
        if self._error:
            raise self._error
        return self._value


class Threads:
    """A queue of tasks, which start in order while the caller waits for a result.

    They gain from several cores because NumPy, pyarrow and the bootstrap release Python's lock.
    """

    def __init__(self, cores: int, memory: int) -> None:
        """Run at most `cores` tasks at once, which together need at most `memory` bytes."""
        self.cores, self._memory = cores, memory
        self._waiting: list[ThreadTask] = []
        self._running: dict[ThreadTask, Thread] = {}
        self._ended: SimpleQueue[ThreadTask] = SimpleQueue()
        self._blas_limit: Any = None

    def submit(self, step: Step, arguments: Sequence[Any], memory: int) -> ThreadTask:
        self._waiting.append(task := ThreadTask(step, arguments, memory))
        return task

    def first_done(self, tasks: Sequence[ThreadTask]) -> int:
        """Run the queue until one of these tasks is done, and return its index."""
        while not any(task.is_done for task in tasks):
            self._start_ready_tasks()
            ended = self._ended.get()
            ended.is_done = True
            del self._running[ended]
        self._start_ready_tasks()
        if not self._running:
            self._lift_blas_limit()
        return next(index for index, task in enumerate(tasks) if task.is_done)

    def interrupt(self) -> None:
        """Stop the running tasks by raising SystemExit in their threads, which Ctrl-C misses."""
        for thread in self._running.values():
            ident, quiet_exit = ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, quiet_exit)

    def clear(self) -> None:
        for thread in filter(Thread.is_alive, self._running.values()):
            thread.join()
        self._waiting, self._running, self._ended = [], {}, SimpleQueue()
        self._lift_blas_limit()

    def _start_ready_tasks(self) -> None:
        while len(self._running) < self.cores:
            task = next((each for each in self._waiting if each.is_ready), None)
            reserved = sum(each.memory for each in self._running)
            if task is None or (reserved and reserved + task.memory > self._memory):
                return
            if self._blas_limit is None:  # BLAS's threads would spin on the other tasks' cores
                self._blas_limit = threadpool_limits(1, "blas")
            self._waiting.remove(task)
            self._running[task] = Thread(target=task.run, args=(self._ended,))
            self._running[task].start()

    def _lift_blas_limit(self) -> None:
        if self._blas_limit:
            self._blas_limit.restore_original_limits()
            self._blas_limit = None


class InProcess(Executor):
    """Runs the steps in this process, with its tasks side by side on its cores."""

    name = "in_process"

    def __init__(
        self, staging: Location, gpus: float | None = None, cpus: int | None = None
    ) -> None:
        """By default, a model uses a GPU if there is one, and tasks use every core."""
        self.staging, self.timings, self._gpus, self._cpus = staging, [], gpus, cpus
        self._threads = Threads(cpus or machine.cores(), machine.memory_for_threads())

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

    def map(self, step: Step, items: Sequence[Any]) -> Iterator[Done]:
        return map(Done, count(), self.gather(step, items))

    def actor_gpus(self) -> float | None:
        return self._gpus

    def stream(self, flow: Flow, bundles: Bundles, probing: Probing | None) -> Iterator[Done]:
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

    def submit(self, step: Step, *arguments: Any, memory: int = 0, spread: bool = False) -> Task:
        return self._threads.submit(step, arguments, memory)

    def submit_pair(self, step: Step, *arguments: Any, memory: int) -> tuple[Task, Task]:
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
