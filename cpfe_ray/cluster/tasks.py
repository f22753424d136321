"""Runs steps as ordinary Ray tasks, which Ray tries four times if their worker dies."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import ray

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.executor import Done, Step, Task
from cpfe_ray.cluster.placement import off_gpu_nodes
from cpfe_ray.cluster.supervisor import POLL_SECONDS, NodeTimeout
from cpfe_ray.config import Cluster


class _Result(NamedTuple):
    """A step's return value, with the id of the node that computed it."""

    value: Any
    node: str


@ray.remote
def _run(step: Step, is_pair: bool, *arguments: Any) -> Any:
    """Call the step, unwrapping any argument that is an earlier task's result."""
    found = step(*(each.value if isinstance(each, _Result) else each for each in arguments))
    node = resources.this_node()
    return [_Result(value, node) for value in found] if is_pair else _Result(found, node)


def submit(
    step: Step,
    arguments: Sequence[Any],
    options: Cluster,
    memory: int = 0,
    spread: bool = False,
    is_pair: bool = False,
) -> Any:
    """Schedule `step(*arguments)` off the GPU nodes, and return a reference to each result."""
    task: Any = _run.options(
        name=getattr(step, "func", step).__name__,
        memory=memory,
        num_returns=2 if is_pair else 1,
        scheduling_strategy="SPREAD" if spread else "DEFAULT",
        **off_gpu_nodes(options, memory),
    )
    return task.remote(step, is_pair, *arguments)


def next_done(tasks: Sequence[Task], options: Cluster, memory: int) -> Done:
    """Wait for the first of the tasks to finish, or raise if no node can run them for too long."""
    node_timeout = NodeTimeout(options, memory)
    while not (done := ray.wait(list(tasks), timeout=POLL_SECONDS)[0]):
        node_timeout.check()
    with resources.translated_errors():
        return Done(tasks.index(done[0]), *ray.get(done[0]))
