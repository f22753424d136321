"""Runs tasks on the threads of this process, as far as its cores and its memory allow."""

from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple


class _Queued(NamedTuple):
    """A task that has not started. Any Future among its arguments is an earlier task's result."""

    result: Future[Any]
    step: Callable[..., Any]
    arguments: Sequence[Any]
    memory: int

    @property
    def is_ready(self) -> bool:
        return all(each.done() for each in self.arguments if isinstance(each, Future))

    def run(self) -> None:
        try:
            values = (a.result() if isinstance(a, Future) else a for a in self.arguments)
            self.result.set_result(self.step(*values))
        except BaseException as error:
            self.result.set_exception(error)


class Threads:
    """A queue of tasks, which start in order while someone waits for a result.

    They gain from several cores because NumPy and the bootstrap's kernel release Python's lock.
    """

    def __init__(self, cores: int, memory: int) -> None:
        """Run at most `cores` tasks at once, which together need at most `memory` bytes."""
        self.cores, self._memory, self._pool = cores, memory, ThreadPoolExecutor(cores)
        self._queue: list[_Queued] = []
        self._running: dict[Future[None], int] = {}  # the memory that each needs

    def submit(
        self, step: Callable[..., Any], arguments: Sequence[Any], memory: int = 0
    ) -> Future[Any]:
        """Queue `step(*arguments)`, which needs `memory` bytes, and return its future result."""
        self._queue.append(task := _Queued(Future(), step, arguments, memory))
        return task.result

    def first_done(self, results: Sequence[Future[Any]]) -> int:
        """Run tasks until one of these results is there, and return its index."""
        while True:
            self._start_ready_tasks()
            for index, result in enumerate(results):
                if result.done():
                    return index
            for ended in wait(self._running, return_when=FIRST_COMPLETED).done:
                del self._running[ended]

    def close(self) -> None:
        """Drop the tasks that have not started, and wait for the others."""
        self._queue.clear()
        self._pool.shutdown()

    def _start_ready_tasks(self) -> None:
        started = []
        for place, task in enumerate(self._queue):
            if len(self._running) == self.cores:
                break
            if task.is_ready:
                # A task that is too large to have company runs alone.
                if self._running and sum(self._running.values()) + task.memory > self._memory:
                    break
                self._running[self._pool.submit(task.run)] = task.memory
                started.append(place)
        for place in reversed(started):
            del self._queue[place]
