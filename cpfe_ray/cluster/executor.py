"""The interface through which the steps run work, whether on Ray or in this process."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import pyarrow as pa

from cpfe_ray.data.discover.sources import TableObject
from cpfe_ray.errors import JobError
from cpfe_ray.model.probe import Tuning
from cpfe_ray.progress import Timing
from cpfe_ray.storage.location import Location

Task = Any  # a handle on a future result, which may be passed as an argument to a later task
Step = Callable[..., Any]
Bundles = Sequence[Sequence[Any]]
Item = TypeVar("Item")
Result = TypeVar("Result")


class Crash(JobError):
    """A worker died or raised an error, so a retry may succeed. The message is only the cause."""


@dataclass(frozen=True)
class Flow:
    """The stages of scoring a bundle: a task loads it, an actor runs it, and a task stores it."""

    load: Callable[[Sequence[Any]], pa.Table]  # it may get a bundle in several consecutive parts
    # Loads the model, once in each actor, and returns the name of its device. It takes the actor's
    # share of a GPU, and a function to call after each batch to show progress.
    start: Callable[[float | None, Callable[[], None]], str]
    tune: Callable[[Tuning, pa.Table], None]  # takes a loaded probe, before the actor's first run
    run: Callable[[pa.Table], pa.Table]
    store: Callable[[Any, pa.Table], Any]
    parameters: int  # the model's size, which decides how much memory an actor reserves


class Probing(NamedTuple):
    """The probe that each actor scores first, as a bundle, and what it must know of the run."""

    bundle: Sequence[Any]
    tuning: Tuning  # whose bytes of text the actors share


class Done(NamedTuple):
    """One finished piece of work: its result, and the node and device on which it ran."""

    item: int  # the index of the item or task in the sequence that was passed in
    result: Any
    node: str | None = None
    device: str | None = None


class Executor(Protocol):
    """Runs the heavy parts of a job. Every executor runs the same functions."""

    name: Literal["in_process", "embedded", "existing"]
    staging: Location  # where workers leave rows for one another
    timings: list[Timing]

    @property
    def shares_disk(self) -> bool:
        """Return whether the workers are sure to see the files on the driver's own disk."""
        return self.name != "existing"

    def ending_tasks(self) -> AbstractContextManager[None]:
        """Return a context whose end waits for running threads, and drops the tasks not begun."""
        return nullcontext()

    def start(self) -> None:
        """Get ready to run work. Call this before the methods below; a second call is harmless."""
        return

    def cpus(self) -> int:
        """Return how many CPUs the workers have in all."""

    def largest_memory(self) -> float:
        """Return the most bytes of memory that one task can be given."""

    def map(self, step: Step, items: Sequence[Any]) -> Iterator[Done]:
        """Run `step` on every item, and yield the results in any order."""

    def map_blocks(self, step: Step, dataset: TableObject) -> Iterator[Done]:
        """Run `step` on every block of a user's Ray Dataset, and yield the results in order."""
        raise AssertionError("the plan refuses a Dataset without Ray")

    def actor_gpus(self) -> float | None:
        """Return the share of a GPU that `stream` would pass to `Flow.start`."""

    def loading_early(self, flow: Flow, bundles: int) -> AbstractContextManager[None]:
        """Return a context in which the actors of the first `stream` may load the model already."""
        return nullcontext()

    def stream(self, flow: Flow, bundles: Bundles, probing: Probing | None) -> Iterator[Done]:
        """Send every bundle through the stages of `flow`, and yield the results in any order."""

    def submit(self, step: Step, *arguments: Any, memory: int = 0, spread: bool = False) -> Task:
        """Schedule `step(*arguments)` with `memory` bytes reserved, and return its task at once."""

    def submit_pair(self, step: Step, *arguments: Any, memory: int) -> tuple[Task, Task]:
        """Return a task for each of a step's two values, so that one can bypass the driver."""

    def next_done(self, tasks: Sequence[Task], memory: int = 0) -> Done:
        """Wait until one of the tasks has finished, and return its index and result.

        `memory` is the most bytes asked for by these tasks, or by any task that they depend on.
        """

    def result(self, task: Task) -> Any:
        return self.next_done([task]).result

    def gather(
        self, step: Callable[[Item], Result], items: Sequence[Item], doing: str, memory: int = 0
    ) -> Iterator[Result]:
        """Schedule `step` for every item at once, and return the results in order as they end.

        If a worker crashes, the JobError says "<doing> broke", with the cause. `memory` is the most
        bytes that one call holds. Ray is not asked for them, as model actors may have them already.
        """
        if items:
            self.start()
        return self._results([self.submit(step, item) for item in items], doing)

    def _results(self, tasks: Sequence[Task], doing: str) -> Iterator[Any]:
        try:
            yield from map(self.result, tasks)
        except Crash as crash:
            raise JobError(f"{doing} broke: {crash}.") from None
