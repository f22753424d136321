"""Steps as plain Ray tasks, which Ray tries four times if their worker dies."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import ray

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.executor import Done, Task
from cpfe_ray.cluster.node_wait import POLL_SECONDS, Patience
from cpfe_ray.cluster.placement import off_gpu_nodes
from cpfe_ray.config import Cluster


class _Result(NamedTuple):
    value: Any
    node: str


def _name(step: Callable[..., Any]) -> str:
    return getattr(step, "func", step).__name__


def _call(step: Callable[..., Any], arguments: Sequence[Any]) -> Any:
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
    where = off_gpu_nodes(options, memory) | {
        "scheduling_strategy": "SPREAD" if spread else "DEFAULT"
    }
    task: Any = _one.options(name=_name(step), memory=memory, **where)
    return task.remote(step, *arguments)


def submit_pair(
    step: Callable[..., Any], arguments: Sequence[Any], options: Cluster, memory: int
) -> Any:
    task: Any = _pair.options(name=_name(step), memory=memory, **off_gpu_nodes(options, memory))
    return task.remote(step, *arguments)


def mapped(step: Callable[[Any], Any], items: Sequence[Any], options: Cluster) -> Iterator[Done]:
    task: Any = _one.options(**off_gpu_nodes(options))
    for index, pending in enumerate([task.remote(step, item) for item in items]):
        yield next_done([pending], options, 0)._replace(item=index)


def next_done(tasks: Sequence[Task], options: Cluster, memory: int) -> Done:
    patience = Patience(options, memory)
    while not (done := ray.wait(list(tasks), timeout=POLL_SECONDS)[0]):
        patience.check()
    with resources.plain_errors():
        return Done(tasks.index(done[0]), *ray.get(done[0]))
