"""Runs steps as ordinary Ray tasks, which Ray tries four times if their worker dies."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import ray

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.executor import Done, Task
from cpfe_ray.cluster.placement import off_gpu_nodes
from cpfe_ray.cluster.timeouts import POLL_SECONDS, NodeTimeout
from cpfe_ray.config import Cluster


class _Result(NamedTuple):
    """A step's return value, with the id of the node that computed it."""

    value: Any
    node: str


def _name(step: Callable[..., Any]) -> str:
    return getattr(step, "func", step).__name__


def _call(step: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Call the step, unwrapping any argument that is an earlier task's result."""
    return step(*(each.value if isinstance(each, _Result) else each for each in arguments))


@ray.remote
def _one(step: Callable[..., Any], *arguments: Any) -> _Result:
    return _Result(_call(step, arguments), resources.this_node())


@ray.remote(num_returns=2)
def _pair(step: Callable[..., Any], *arguments: Any) -> list[_Result]:
    return [_Result(value, resources.this_node()) for value in _call(step, arguments)]


def submit(
    step: Callable[..., Any], arguments: Sequence[Any], options: Cluster, memory: int, spread: bool
) -> Task:
    """Schedule `step(*arguments)` off the GPU nodes, and return a reference to its result."""
    where = off_gpu_nodes(options, memory) | {
        "scheduling_strategy": "SPREAD" if spread else "DEFAULT"
    }
    task: Any = _one.options(name=_name(step), memory=memory, **where)
    return task.remote(step, *arguments)


def submit_pair(
    step: Callable[..., Any], arguments: Sequence[Any], options: Cluster, memory: int
) -> Any:
    """Schedule a step that returns two values, and return a reference to each."""
    task: Any = _pair.options(name=_name(step), memory=memory, **off_gpu_nodes(options, memory))
    return task.remote(step, *arguments)


def mapped(step: Callable[[Any], Any], items: Sequence[Any], options: Cluster) -> Iterator[Done]:
    """Run `step` on every item in a task of its own, and yield the results in order."""
    task: Any = _one.options(**off_gpu_nodes(options))
    for index, pending in enumerate([task.remote(step, item) for item in items]):
        yield next_done([pending], options, 0)._replace(item=index)


def next_done(tasks: Sequence[Task], options: Cluster, memory: int) -> Done:
    """Wait for the first of the tasks to finish, or raise if no node can run them for too long."""
    node_timeout = NodeTimeout(options, memory)
    while not (done := ray.wait(list(tasks), timeout=POLL_SECONDS)[0]):
        node_timeout.check()
    with resources.translated_errors():
        return Done(tasks.index(done[0]), *ray.get(done[0]))
