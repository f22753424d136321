"""The executor that uses Ray. It imports Ray only once `start` has set Ray's environment."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from cpfe_ray.cluster import session
from cpfe_ray.cluster.executor import Bundles, Done, Executor, Flow, Probing, Step, Task
from cpfe_ray.cluster.sizing import gpus_per_actor
from cpfe_ray.config import Cluster
from cpfe_ray.data.discover.sources import TableObject
from cpfe_ray.progress import Progress
from cpfe_ray.storage.location import Location


class OnRay(Executor):
    """Runs the steps on a private Ray on this machine, or on an existing cluster."""

    def __init__(
        self,
        options: Cluster,
        staging: Location,
        has_model: bool,
        required_files: Mapping[Location, str],
    ) -> None:
        """`required_files` maps each file that workers need to the error for a node without it."""
        self.name = "existing" if session.address(options) else "embedded"
        self.staging, self.timings = staging, []
        self._options, self._has_model, self._required_files = options, has_model, required_files
        self._early: Any = None  # a pool of actors that waits for `stream`

    def start(self) -> None:
        if self.timings:  # already started
            return
        with Progress("Connect", "nodes") as progress:
            session.connect(self._options)
            from cpfe_ray.cluster import placement, resources

            resources.check_capacity(self._options, self._has_model)
            if self.name == "existing":
                resources.check_reachable(self.staging, self._required_files)
                if resources.runs_as_this_user():
                    self.staging = self.staging.private()
                placement.note_other_jobs(self._options)
        self.timings = [progress.record()]

    def cpus(self) -> int:
        from cpfe_ray.cluster import resources

        return resources.total_cpus()

    def largest_memory(self) -> float:
        from cpfe_ray.cluster import resources

        return float("inf") if self._options.wait_s else resources.largest_memory()

    def map(self, step: Step, items: Sequence[Any]) -> Iterator[Done]:
        if session.is_client(self._options):  # Ray Data cannot run through a ray:// address
            tasks = [self.submit(step, item) for item in items]
            return (self.next_done([task])._replace(item=at) for at, task in enumerate(tasks))
        from cpfe_ray.cluster import datasets

        return datasets.mapped(step, items, self._options)

    def map_blocks(self, step: Step, dataset: TableObject) -> Iterator[Done]:
        from cpfe_ray.cluster import datasets

        return datasets.mapped_blocks(step, dataset, self._options)

    def actor_gpus(self) -> float:
        from cpfe_ray.cluster import resources

        return gpus_per_actor(self._options, resources.worker_nodes().values())

    @contextmanager
    def loading_early(self, flow: Flow, bundles: int) -> Iterator[None]:
        self.start()
        from cpfe_ray.cluster import actors

        # An autoscaler would start GPU nodes, which would then idle while the files are read.
        if self._options.wait_s or not self.actor_gpus():
            yield
            return
        with actors.Pool(flow, self._options) as self._early:
            if self._early.size.leaves_cores_for_reading:
                self._early.start_actors(bundles)
            try:
                yield
            finally:
                self._early = None

    def stream(self, flow: Flow, bundles: Bundles, probing: Probing | None) -> Iterator[Done]:
        from cpfe_ray.cluster import actors

        early, self._early = self._early, None
        with early or actors.Pool(flow, self._options) as pool:
            yield from pool.stream(bundles, probing)

    def submit(self, step: Step, *arguments: Any, memory: int = 0, spread: bool = False) -> Task:
        from cpfe_ray.cluster import tasks

        return tasks.submit(step, arguments, self._options, memory, spread)

    def submit_pair(self, step: Step, *arguments: Any, memory: int) -> tuple[Task, Task]:
        from cpfe_ray.cluster import tasks

        return tasks.submit(step, arguments, self._options, memory, is_pair=True)

    def next_done(self, tasks: Sequence[Task], memory: int = 0) -> Done:
        from cpfe_ray.cluster.tasks import next_done

        return next_done(tasks, self._options, memory)
