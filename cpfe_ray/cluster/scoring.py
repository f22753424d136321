"""One pool of model actors for all platforms, over a Ray Dataset of the shards not yet cached."""

import logging
import pickle
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import ray
import ray.data

from cpfe_ray.cluster import resources
from cpfe_ray.cluster.shard_scores import ModelOutputs, Work, mark_twins
from cpfe_ray.config import Cluster, Inference
from cpfe_ray.data.staging import StagedPlatform
from cpfe_ray.errors import InputError, JobError
from cpfe_ray.report.progress import Progress

if TYPE_CHECKING:
    from cpfe_ray.model.card import ModelCard
    from cpfe_ray.model.scorer import Scorer

_FRUITLESS_ATTEMPTS = 3
_STALL_SECONDS = 1800  # room to download and load a large model


@dataclass
class Scoring:
    shards_scored: int = 0
    shards_reused: int = 0
    devices: set[str] = field(default_factory=set)
    gpu_unused: bool = False
    problems: dict[str, str] = field(default_factory=dict)  # by platform


class ModelActor:
    def __init__(self, card: "ModelCard", options: Inference, use_gpu: bool) -> None:
        self._arguments = card, options.precision, use_gpu, options.batch_tokens
        self._scorer: Scorer | None = None

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[Any]]:
        if self._scorer is None:  # not in __init__, from where Ray loses an error's cause
            from cpfe_ray.model import scorer

            self._scorer = scorer.Scorer(*self._arguments)
        problem = ""
        try:
            pickle.loads(batch["work"][0]).do(self._scorer)
        except InputError as error:
            problem = str(error)
        return {
            "index": [batch["index"][0]],
            "problem": [problem],
            "device": [self._scorer.device_name],
            "node": [resources.this_node()],
        }


def score(
    platforms: Sequence[StagedPlatform],
    outputs: ModelOutputs,
    card: "ModelCard",
    inference: Inference,
    cluster: Cluster,
    progress: Progress,
) -> Scoring:
    """Fill the cache. After a crash a new pool, sized to the nodes left, does what is missing."""
    result = Scoring()
    shards = [shard for platform in platforms for shard in platform.shards]
    mark_twins(shards)
    todo = _missing(platforms, outputs, cluster)
    result.shards_scored = len(todo)
    result.shards_reused = len(shards) - len(todo)
    progress.start(sum(work.texts for work in todo))
    fruitless = 0
    while todo:
        pool = resources.actor_pool(cluster, card.parameters)
        cause = "finished shards are missing from the cache, which every node must share"
        try:
            for done in _execute(todo, pool, card, inference, cluster):
                work = todo[done["index"]]
                if done["problem"]:
                    result.problems[work.platform] = done["problem"]
                result.devices.add(done["device"])
                result.gpu_unused |= bool(pool.gpus) and done["device"] == "cpu"
                progress.advance(work.texts, done["node"])
        except InputError as error:
            raise InputError(str(getattr(error, "cause", error))) from None
        except Exception as error:  # Ray hands on whatever the model raised
            cause = resources.cause_of(error)
            if isinstance(error, JobError | TimeoutError):
                raise JobError(f"scoring stopped: {cause}.") from None
        left = _missing([p for p in platforms if p.name not in result.problems], outputs, cluster)
        fruitless = 0 if len(left) < len(todo) else fruitless + 1
        if fruitless == _FRUITLESS_ATTEMPTS:
            raise JobError(
                f"scoring failed {fruitless} times in a row: {cause}. Finished shards are kept "
                "for the next run."
            )
        if todo := left:
            progress.note(f"Scoring was interrupted ({cause}); retrying {len(todo):,} shards.")
            resources.check_capacity(cluster, has_model=True)
    return result


def _missing(
    platforms: Sequence[StagedPlatform], outputs: ModelOutputs, cluster: Cluster
) -> list[Work]:
    """Costliest first, so that no actor is left with a large shard at the end."""
    tasks = [_missing_work.remote(platform, outputs) for platform in platforms]
    try:
        found = [ray.get(resources.next_done([task], cluster)) for task in tasks]
    except ray.exceptions.RayError as error:
        raise JobError(f"the cache cannot be read: {resources.cause_of(error)}.") from None
    return sorted((work for works in found for work in works), key=lambda work: -work.cost)


@ray.remote
def _missing_work(platform: StagedPlatform, outputs: ModelOutputs) -> list[Work]:
    return [work for shard in platform.shards if (work := outputs.missing(platform.name, shard))]


def _execute(
    todo: list[Work],
    pool: resources.ActorPool,
    card: "ModelCard",
    inference: Inference,
    cluster: Cluster,
) -> Iterator[dict[str, Any]]:
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # Nothing else sets max_restarts or names the actors.
    warnings.filterwarnings("ignore", "`ray_remote_args(_fn)?` is deprecated")
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.raise_original_map_exception = True
    context.execution_no_progress_timeout_s = _STALL_SECONDS + cluster.wait_s
    # A row stands for a shard, which the actor reads itself: batches then depend on the shard
    # alone, and no read task competes with the actors for a core.
    rows = [{"index": index, "work": pickle.dumps(work)} for index, work in enumerate(todo)]
    actors = _NamedActors()
    scored: Any = ray.data.from_items(rows, override_num_blocks=len(rows)).map_batches(
        ModelActor,
        fn_constructor_args=(card, inference, bool(pool.gpus)),
        batch_size=1,
        compute=ray.data.ActorPoolStrategy(
            size=min(pool.size, len(todo)), max_tasks_in_flight_per_actor=2 if pool.gpus else 1
        ),
        num_cpus=pool.cpus,
        num_gpus=pool.gpus,
        # Ray Data would retry a crash for ever, and wait for ever for a node that is gone.
        max_restarts=0,
        ray_remote_args_fn=actors.options,
    )
    batches = scored.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
    try:
        for batch in batches:
            yield from batch.to_pylist()
    finally:
        actors.kill()


class _NamedActors:
    """Ray Data leaves its actors to reference counting. After a node's death one can live on and
    hold the device that the next pool waits for.
    """

    def __init__(self) -> None:
        self._prefix = f"cpfe_ray-{uuid.uuid4().hex}-"

    def options(self) -> dict[str, Any]:
        return {"name": self._prefix + uuid.uuid4().hex}

    def kill(self) -> None:
        for name in ray.util.list_named_actors():
            if name.startswith(self._prefix):
                with suppress(ValueError):  # it has just ended by itself
                    ray.kill(ray.get_actor(name))
