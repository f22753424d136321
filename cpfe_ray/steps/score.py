"""Fills the cache with the model's outputs for every shard that it lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

from cpfe_ray.cluster.executor import Crash, Done, Executor
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.roster import Roster
from cpfe_ray.errors import JobError, counted
from cpfe_ray.model.protocol import WITHOUT_BFLOAT16, Model
from cpfe_ray.notice import Notice
from cpfe_ray.report.console import terminal
from cpfe_ray.report.console.progress import Progress
from cpfe_ray.result.schema import NO_REVISION, ModelUsed, Timing
from cpfe_ray.scoring.bundles import bundles_of
from cpfe_ray.scoring.cached import Outputs, Work, missing_work
from cpfe_ray.scoring.flow import flow_of
from cpfe_ray.storage.location import Location

_MAX_FAILED_ATTEMPTS = 3


@dataclass(frozen=True)
class Scored:
    """The result of the score step: the platforms still in the audit, and the model that ran."""

    roster: Roster
    model: ModelUsed | None = None
    notices: Sequence[Notice] = ()
    timings: Sequence[Timing] = ()

    def with_roster(self, roster: Roster) -> "Scored":
        """Return a copy with this roster, and print each platform that has newly failed."""
        known = {failure.name for failure in self.roster.failures}
        terminal.show_left_out(each for each in roster.failures if each.name not in known)
        return replace(self, roster=roster)


def score(
    roster: Roster, model: Model | None, outputs: Outputs | None, executor: Executor
) -> Scored:
    """Run the model on every shard that the cache lacks. Without a model, do nothing."""
    if model is None or outputs is None:
        return Scored(roster)
    with Progress("Score", "texts") as progress:
        missing = _missing(roster.platforms, outputs, executor)
        todo = list(_each_file_once(missing))
        progress.start(sum(work.texts for work in todo))
        finished = _fill_cache(todo, roster.platforms, model, outputs, executor, progress)
    total = sum(len(platform.shards) for platform in roster.platforms)
    if reused := total - len(missing):
        terminal.say(f"Score: {reused:,} of {total:,} shards came from the cache")
    left = roster.without(failure for done in finished for failure in done.result)
    used = ModelUsed(
        name=model.name,
        revision=model.revision or NO_REVISION,
        max_length=model.options.get("max_length"),
        precision=model.options.get("precision"),
        devices=sorted({str(done.device) for done in finished}),
        shards_scored=len(todo),
        shards_reused=reused,
    )
    return Scored(roster, used, list(_notices(model, used)), [progress.record()]).with_roster(left)


def _fill_cache(
    todo: list[Work],
    platforms: Sequence[PlatformRows],
    model: Model,
    outputs: Outputs,
    executor: Executor,
    progress: Progress,
) -> list[Done]:
    """Score the shards in `todo`, retrying what is missing until attempts stop making progress.

    Each attempt gets a new pool of actors, sized to the nodes that are left.
    """
    finished: list[Done] = []
    failed_attempts = 0
    while todo:
        cause, bundles = None, bundles_of(todo, model.bundle_bytes(executor.actor_gpus()))
        try:
            for done in executor.stream(flow_of(model), bundles):
                finished.append(done)
                progress.advance(sum(work.texts for work in bundles[done.item]), done.node)
        except Crash as crash:
            cause = str(crash)
        failed = {failure.name for done in finished for failure in done.result}
        usable = [platform for platform in platforms if platform.name not in failed]
        left = list(_each_file_once(_missing(usable, outputs, executor)))
        if len(usable) < len(platforms) and not cause:
            # Other platforms must now make the files that they shared with a failed one.
            platforms, todo = usable, left
            continue
        cause = cause or "finished shards are gone: the cache was pruned, or nodes do not share it"
        failed_attempts = 0 if len(left) < len(todo) else failed_attempts + 1
        if failed_attempts == _MAX_FAILED_ATTEMPTS:
            raise JobError(
                f"scoring failed {failed_attempts} times in a row: {cause}. Finished shards are "
                "kept for the next run."
            )
        if todo := left:
            progress.expect(sum(work.texts for work in todo))
            terminal.say(
                f"Scoring was interrupted ({cause}); retrying {counted(len(todo), 'shard')}."
            )
    return finished


def _missing(platforms: Sequence[PlatformRows], outputs: Outputs, executor: Executor) -> list[Work]:
    """Have workers check the cache, and return the work that all the platforms still need."""
    step = partial(missing_work, outputs=outputs)
    return list(chain.from_iterable(executor.gather(step, platforms, "reading the cache")))


def _each_file_once(missing: Sequence[Work]) -> Iterator[Work]:
    """Yield the work without any cache file that earlier work makes: equal shards share files."""
    claimed: set[Location | None] = set()
    for work in missing:
        files = work.scores_file, work.saliency_file
        scores, saliency = (None if file in claimed else file for file in files)
        claimed.update(files)
        if scores or saliency:
            yield replace(work, scores_file=scores, saliency_file=saliency)


def _notices(model: Model, used: ModelUsed) -> Iterator[Notice]:
    if model.caution:
        yield Notice(kind="model", message=model.caution)
    if any(device.endswith(WITHOUT_BFLOAT16) for device in used.devices):
        yield Notice(
            kind="model",
            message="This GPU has no instructions for bfloat16, so it scored slowly. Set "
            "inference.precision=float16, which is fast on it.",
        )
    if used.precision not in (None, "float32"):
        yield Notice(
            kind="half_precision",
            message=f"Texts were scored in {used.precision}, which moves some models' scores far. "
            "Unless you deploy it so, confirm the result with inference.precision=float32.",
        )
