"""What the steps ask of whatever runs them. Every executor runs the same functions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from cpfe_ray.data.discover.sources import TableObject
from cpfe_ray.errors import JobError
from cpfe_ray.result.schema import Timing
from cpfe_ray.storage.location import Location

Task = Any  # stands for a result to come, also as an argument of a later task
Item = TypeVar("Item")
Result = TypeVar("Result")


class Crash(JobError):
    """A worker died or raised. The message is the cause alone, and another try may succeed."""


@dataclass(frozen=True)
class Flow:
    """Each item's rows go from a CPU task through an actor to another CPU task."""

    load: Callable[[Any], pa.Table]
    # Once in each actor. Given its share of a GPU and a way to show life, it names the device.
    start: Callable[[float | None, Callable[[], None]], str]
    run: Callable[[pa.Table], pa.Table]
    store: Callable[[Any, pa.Table], Any]
    parameters: int


class Done(NamedTuple):
    item: int  # its place among those given
    result: Any
    node: str | None = None
    device: str | None = None


class Executor(Protocol):
    name: Literal["in_process", "embedded", "existing"]
    staging: Location  # where workers leave rows for one another
    timings: list[Timing]

    @property
    def shares_disk(self) -> bool:
        """Return whether the workers are sure to see the files on the driver's own disk."""
        return self.name != "existing"

    def start(self) -> None:
        """Comes before all that follows, and may come more than once."""

    def cpus(self) -> int: ...

    def largest_memory(self) -> float:
        """The most bytes that a task can be given."""

    def map(self, step: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Done]:
        """In any order."""

    def map_blocks(self, step: Callable[[pa.Table], Any], dataset: TableObject) -> Iterator[Done]:
        """In the Dataset's order."""

    def stream(self, flow: Flow, items: Sequence[Any]) -> Iterator[Done]:
        """In any order."""

    def submit(
        self, step: Callable[..., Any], *arguments: Any, memory: int = 0, spread: bool = False
    ) -> Task: ...

    def submit_pair(
        self, step: Callable[..., tuple[Any, Any]], *arguments: Any, memory: int
    ) -> tuple[Task, Task]:
        """For a step with two results, of which one is to stay on the workers."""

    def next_done(self, tasks: Sequence[Task], memory: int = 0) -> Done:
        """`memory` is the most that the tasks, or those that they wait for, have asked for."""

    def result(self, task: Task) -> Any:
        return self.next_done([task]).result

    def gather(
        self, step: Callable[[Item], Result], items: Sequence[Item], doing: str
    ) -> Iterator[Result]:
        """Run `step` on every item in parallel, and yield the results in the items' order.

        If a worker crashes, the JobError says "<doing> broke", with the cause.
        """
        if items:
            self.start()
        tasks = [self.submit(step, item) for item in items]
        try:
            yield from map(self.result, tasks)
        except Crash as crash:
            raise JobError(f"{doing} broke: {crash}.") from None
