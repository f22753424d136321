"""The executor that needs no Ray."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any

from cpfe_ray.cluster.executor import Done, Executor, Flow, Task
from cpfe_ray.storage.location import Location


class _Deferred:
    """A task that runs only when its value is first needed, so that progress shows steadily."""

    def __init__(self, step: Callable[..., Any], *arguments: Any) -> None:
        self._step, self._arguments = step, arguments

    @cached_property
    def value(self) -> Any:
        arguments, self._arguments = self._arguments, ()  # frees the arguments, which may be large
        return self._step(*(a.value if isinstance(a, _Deferred) else a for a in arguments))


class InProcess(Executor):
    """Runs the steps one after another in this process."""

    name = "in_process"

    def __init__(self, staging: Location, gpus: float | None = None) -> None:
        """If `gpus` is None, a model uses a GPU whenever the machine has one."""
        self.staging, self.timings, self._gpus = staging, [], gpus

    def start(self) -> None:
        pass

    def cpus(self) -> int:
        return 1

    def largest_memory(self) -> float:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def map(self, step: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Done]:
        return (Done(index, step(item)) for index, item in enumerate(items))

    def map_blocks(self, step: Callable[[Any], Any], dataset: object) -> Iterator[Done]:
        raise AssertionError("the plan refuses a Dataset without Ray")

    def stream(self, flow: Flow, items: Sequence[Any]) -> Iterator[Done]:
        device = flow.start(self._gpus, lambda: None)
        for index, item in enumerate(items):
            yield Done(index, flow.store(item, flow.run(flow.load(item))), device=device)

    def submit(
        self, step: Callable[..., Any], *arguments: Any, memory: int = 0, spread: bool = False
    ) -> Task:
        return _Deferred(step, *arguments)

    def submit_pair(
        self, step: Callable[..., tuple[Any, Any]], *arguments: Any, memory: int
    ) -> tuple[Task, Task]:
        both = _Deferred(step, *arguments)
        return _Deferred(itemgetter(0), both), _Deferred(itemgetter(1), both)

    def next_done(self, tasks: Sequence[Task], memory: int = 0) -> Done:
        return Done(0, tasks[0].value)
