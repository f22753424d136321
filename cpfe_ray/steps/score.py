"""Fills the cache with the model's outputs for every shard that it lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cpfe_ray.cluster.executor import Crash, Done, Executor
from cpfe_ray.data.failure import Failure
from cpfe_ray.data.platforms import PlatformRows
from cpfe_ray.data.roster import Roster
from cpfe_ray.errors import JobError, counted
from cpfe_ray.model.protocol import Model
from cpfe_ray.notice import Notice
from cpfe_ray.report.console import terminal
from cpfe_ray.report.console.progress import Progress
from cpfe_ray.result.schema import ModelUsed, Timing
from cpfe_ray.scoring.cached import Outputs, Work, missing_work
from cpfe_ray.scoring.flow import flow_of
from cpfe_ray.storage.location import Location

_FRUITLESS_ATTEMPTS = 3
_NO_REVISION = "no stated revision"


@dataclass(frozen=True)
class Scored:
    roster: Roster
    model: ModelUsed | None = None
    notices: Sequence[Notice] = ()
    timings: Sequence[Timing] = ()

    def narrowed(self, roster: Roster) -> "Scored":
        """Return a copy with that roster, and print each platform that has newly failed."""
        known = {failure.name for failure in self.roster.failures}
        terminal.show_left_out(each for each in roster.failures if each.name not in known)
        return replace(self, roster=roster)


def score(
    roster: Roster, model: Model | None, outputs: Outputs | None, executor: Executor
) -> Scored:
    if model is None or outputs is None:
        return Scored(roster)
    with Progress("Score", "texts") as progress:
        missing = _missing(roster.platforms, outputs, executor)
        todo = _to_do(missing)
        progress.start(sum(work.texts for work in todo))
        finished = _fill(todo, roster.platforms, model, outputs, executor, progress)
    total = sum(len(platform.shards) for platform in roster.platforms)
    if reused := total - len(missing):
        terminal.say(f"Score: {reused:,} of {total:,} shards came from the cache")
    left = roster.without(done.result for done in finished if done.result)
    used = ModelUsed(
        name=model.name,
        revision=model.revision or _NO_REVISION,
        max_length=model.options.get("max_length"),
        precision=model.options.get("precision"),
        devices=sorted({str(done.device) for done in finished}),
        shards_scored=len(todo),
        shards_reused=reused,
    )
    return Scored(roster, used, list(_notices(model, used)), [progress.record()]).narrowed(left)


def _fill(
    todo: list[Work],
    platforms: Sequence[PlatformRows],
    model: Model,
    outputs: Outputs,
    executor: Executor,
    progress: Progress,
) -> list[Done]:
    """After a crash a new pool, sized to the nodes left, does what is missing."""
    finished: list[Done] = []
    fruitless = 0
    while todo:
        cause = None
        try:
            for done in executor.stream(flow_of(model), todo):
                finished.append(done)
                progress.advance(todo[done.item].texts, done.node)
        except Crash as crash:
            cause = str(crash)
        failed = {done.result.name for done in finished if isinstance(done.result, Failure)}
        usable = [platform for platform in platforms if platform.name not in failed]
        left = _to_do(_missing(usable, outputs, executor))
        if len(usable) < len(platforms) and not cause:  # what a failed one claimed falls to others
            platforms, todo = usable, left
            continue
        cause = cause or "finished shards are gone: the cache was pruned, or nodes do not share it"
        fruitless = 0 if len(left) < len(todo) else fruitless + 1
        if fruitless == _FRUITLESS_ATTEMPTS:
            raise JobError(
                f"scoring failed {fruitless} times in a row: {cause}. Finished shards are kept "
                "for the next run."
            )
        if todo := left:
            progress.expect(sum(work.texts for work in todo))
            terminal.say(
                f"Scoring was interrupted ({cause}); retrying {counted(len(todo), 'shard')}."
            )
    return finished


def _missing(platforms: Sequence[PlatformRows], outputs: Outputs, executor: Executor) -> list[Work]:
    tasks = [executor.submit(missing_work, platform, outputs) for platform in platforms]
    try:
        return [work for task in tasks for work in executor.result(task)]
    except Crash as crash:
        raise JobError(f"the cache cannot be read: {crash}.") from None


def _to_do(missing: Sequence[Work]) -> list[Work]:
    """Costliest first, so that no actor is left with a large shard at the end."""
    return sorted(_each_file_once(missing), key=lambda work: -work.cost)


def _each_file_once(found: Sequence[Work]) -> Iterator[Work]:
    """Shards with the same texts share their files, and the first that needs one makes it."""
    claimed: set[Location | None] = set()
    for work in found:
        files = work.scores_file, work.saliency_file
        scores, saliency = (None if file in claimed else file for file in files)
        claimed.update(files)
        if scores or saliency:
            yield replace(work, scores_file=scores, saliency_file=saliency)


def _notices(model: Model, used: ModelUsed) -> Iterator[Notice]:
    if model.caution:
        yield Notice(kind="model", message=model.caution)
    if used.precision not in (None, "float32"):
        yield Notice(
            kind="half_precision",
            message=f"Texts were scored in {used.precision}, which moves some models' scores far. "
            "Unless you deploy it so, confirm the result with inference.precision=float32.",
        )
